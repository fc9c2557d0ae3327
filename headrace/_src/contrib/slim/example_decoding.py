"""Turning an Example into items, each by a handler that reads some of its features."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.contrib.slim.reading import DataDecoder
from headrace._src.core import dtypes, nest
from headrace._src.frontend.control_flow import cond
from headrace._src.frontend.mapping import map_fn
from headrace._src.library.images import files as image_files
from headrace._src.library.parsing.examples import parse_single_example
from headrace._src.library.sparse import tensor as sparse
from headrace._src.library.sparse.layout import reshape as sparse_reshape
from headrace._src.ops.casts import cast
from headrace._src.ops.io.decoding import decode_raw
from headrace._src.ops.joining import concat, stack
from headrace._src.ops.logic import equal
from headrace._src.ops.shaping import reshape, size

Features = dict[str, Any]


def _values(feature: Any) -> Any:
    return feature.values if isinstance(feature, sparse.SparseTensor) else feature


def _dense(feature: Any, default: Any = None) -> Any:
    is_sparse = isinstance(feature, sparse.SparseTensor)
    return sparse.to_dense(feature, default) if is_sparse else feature


class ItemHandler:
    """Makes one item of the features that are named in `keys`."""

    def __init__(self, keys: Any) -> None:
        self._keys = list(keys) if isinstance(keys, (list, tuple)) else [keys]

    @property
    def keys(self) -> list[str]:
        return self._keys

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        raise NotImplementedError(f"{type(self).__name__} does not define tensors_to_item.")


class ItemHandlerCallback(ItemHandler):
    """What a function makes of the features."""

    def __init__(self, keys: Any, func: Callable[[Features], Any]) -> None:
        super().__init__(keys)
        self._func = func

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        return self._func(keys_to_tensors)


class BoundingBox(ItemHandler):
    """Four features as the columns of a matrix of boxes."""

    def __init__(self, keys: Any = None, prefix: str = "") -> None:
        keys = ["ymin", "xmin", "ymax", "xmax"] if keys is None else keys
        if len(keys) != 4:
            raise ValueError(f"A box has four keys, but got {keys}.")
        super().__init__([prefix + key for key in keys])

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        return stack([_values(keys_to_tensors[key]) for key in self.keys], -1)


class DenseItem(ItemHandler):
    """One feature as a dense tensor, in a fixed shape or in one that other features give."""

    def __init__(
        self, tensor_key: str, shape_keys: Any = None, shape: Any = None, default_value: Any = 0
    ) -> None:
        if shape_keys and shape is not None:
            raise ValueError("Give shape_keys or shape, but not both.")
        super().__init__([tensor_key, *nest.flatten(shape_keys or [])])
        self._shape, self._default_value = shape, default_value

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        feature, *sizes = (keys_to_tensors[key] for key in self.keys)
        dims = reshape(stack([_dense(size) for size in sizes]), [-1]) if sizes else self._shape
        if dims is not None and isinstance(feature, sparse.SparseTensor):
            feature = sparse_reshape(feature, cast(dims, dtypes.int64))
        feature = _dense(feature, self._default_value)
        return feature if dims is None else reshape(feature, dims)


class LookupTensor(DenseItem):
    """One feature, looked up in a table."""

    def __init__(
        self,
        tensor_key: str,
        table: Any,
        shape_keys: Any = None,
        shape: Any = None,
        default_value: Any = "",
    ) -> None:
        super().__init__(tensor_key, shape_keys, shape, default_value)
        self._table = table

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        return self._table.lookup(super().tensors_to_item(keys_to_tensors))


class BackupHandler(ItemHandler):
    """What one handler gives, or if that is empty, what another does."""

    def __init__(self, handler: ItemHandler, backup: ItemHandler) -> None:
        super().__init__(handler.keys + backup.keys)
        self._handler, self._backup = handler, backup

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        item = self._handler.tensors_to_item(keys_to_tensors)
        return cond(
            size(item) > 0, lambda: item, lambda: self._backup.tensors_to_item(keys_to_tensors)
        )


class SparseItem(ItemHandler):
    """A sparse tensor from a feature of places and one of values."""

    def __init__(
        self,
        indices_key: str | None = None,
        values_key: str | None = None,
        shape_key: str | None = None,
        shape: Any = None,
        densify: bool = False,
        default_value: Any = 0,
    ) -> None:
        super().__init__(
            [indices_key or "indices", values_key or "values", *filter(None, [shape_key])]
        )
        self._shape, self._densify, self._default_value = shape, densify, default_value

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        places, values, *given = (keys_to_tensors[key] for key in self.keys)
        dims = _dense(given[0]) if given else self._shape or places.dense_shape
        indices = concat([places.indices[:, :-1], cast(places.values, dtypes.int64)[:, None]], 1)
        item = sparse.SparseTensor(indices, values.values, dims)
        return _dense(item, self._default_value) if self._densify else item


class Image(ItemHandler):
    """An image from its file's bytes, or from its pixels' if the format is "raw"."""

    def __init__(
        self,
        image_key: str | None = None,
        format_key: str | None = None,
        shape: Any = None,
        channels: int = 3,
        dtype: Any = dtypes.uint8,
        repeated: bool = False,
        dct_method: str = "",
    ) -> None:
        super().__init__([image_key or "image/encoded", format_key or "image/format"])
        self._shape, self._channels, self._dtype = shape, channels, dtype
        self._repeated, self._dct_method = repeated, dct_method

    def tensors_to_item(self, keys_to_tensors: Features) -> Any:
        data, kind = (keys_to_tensors[key] for key in self.keys)
        if self._repeated:
            return map_fn(lambda each: self._decoded(each, kind), data, dtype=self._dtype)
        return self._decoded(data, kind)

    def _decoded(self, data: Any, kind: Any) -> Any:
        def from_file() -> Any:
            jpeg = partial(
                image_files.decode_jpeg, data, self._channels, dct_method=self._dct_method
            )
            other = partial(image_files.decode_image, data, self._channels)
            return cast(cond(image_files.is_jpeg(data), jpeg, other), self._dtype)

        is_raw = equal(kind, "raw") | equal(kind, "RAW")
        image = cond(is_raw, lambda: decode_raw(data, self._dtype), from_file)
        if self._shape is not None:
            return reshape(image, self._shape)
        image.set_shape([None, None, self._channels])
        return image


class TFExampleDecoder(DataDecoder):
    """Parses an Example, and makes each item with its handler."""

    def __init__(
        self, keys_to_features: Features, items_to_handlers: dict[str, ItemHandler]
    ) -> None:
        self._keys_to_features, self._items_to_handlers = keys_to_features, items_to_handlers

    def list_items(self) -> list[str]:
        return list(self._items_to_handlers)

    def decode(self, serialized_example: Any, items: Any = None) -> list[Any]:
        features = parse_single_example(serialized_example, self._keys_to_features)
        handlers = [self._items_to_handlers[item] for item in items or self.list_items()]
        return [
            each.tensors_to_item({key: features[key] for key in each.keys}) for each in handlers
        ]
