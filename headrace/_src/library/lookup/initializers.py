"""What fills a static table."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.frontend.tracking import Trackable
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.default_graph import executing_eagerly_outside_functions
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys, add_to_collection, get_collection, init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.resources import Asset
from headrace._src.ops import grouping
from headrace._src.ops.lookup import access, vocabulary


class TextFileIndex:
    """What a key or a value may be, other than a numbered field of its line."""

    WHOLE_LINE = vocabulary.WHOLE_LINE
    LINE_NUMBER = vocabulary.LINE_NUMBER


class TableInitializer(Trackable):
    """A subclass defines `initialize(table)`."""

    _needs_function = False
    """Whether its contents are computed by the function being traced, so it must run in there."""

    def __init__(self, key_dtype: Any, value_dtype: Any) -> None:
        self._key_dtype = dtypes.as_dtype(key_dtype)
        self._value_dtype = dtypes.as_dtype(value_dtype)

    @property
    def key_dtype(self) -> DType:
        return self._key_dtype

    @property
    def value_dtype(self) -> DType:
        return self._value_dtype

    def _check(self, table: Any) -> None:
        if (table.key_dtype, table.value_dtype) != (self.key_dtype, self.value_dtype):
            raise TypeError(
                f"The table maps {table.key_dtype.name} to {table.value_dtype.name}, but its "
                f"initializer maps {self.key_dtype.name} to {self.value_dtype.name}."
            )


class KeyValueTensorInitializer(TableInitializer):
    """Fills a table from a tensor of keys and one of values."""

    def __init__(
        self,
        keys: Any,
        values: Any,
        key_dtype: Any = None,
        value_dtype: Any = None,
        name: str | None = None,
    ) -> None:
        self._keys = lifted(keys, key_dtype, "keys")
        self._values = lifted(values, value_dtype, "values")
        self._name = name or "key_value_init"
        self._needs_function = _in_function(self._keys) or _in_function(self._values)
        super().__init__(self._keys.dtype, self._values.dtype)

    def initialize(self, table: Any) -> Operation | None:
        """Fills `table`, or in a graph gives the op that will."""
        self._check(table)
        with op_scope(self._name, "", table.resource_handle):
            return _listed(apply(access.IMPORT, table.resource_handle, self._keys, self._values))


class TextFileInitializer(TableInitializer):
    """Fills a table from a file with a line for each key. An index is a column or a TextFileIndex.

    A byte-order mark, the CR of a line's ending, and empty lines at the file's end are left out.
    """

    def __init__(
        self,
        filename: Any,
        key_dtype: Any,
        key_index: int,
        value_dtype: Any,
        value_index: int,
        vocab_size: int | None = None,
        delimiter: str = "\t",
        name: str | None = None,
        value_index_offset: int = 0,
    ) -> None:
        super().__init__(key_dtype, value_dtype)
        if isinstance(filename, (str, bytes, type(None))) and not filename:
            raise ValueError("A TextFileInitializer needs a filename.")
        if vocab_size is not None and vocab_size <= 0:
            raise ValueError(f"vocab_size must be positive, but is {vocab_size}.")
        _check_index("key", key_index, self.key_dtype)
        _check_index("value", value_index, self.value_dtype)
        if isinstance(filename, Tensor):
            filename = lifted(filename, dtypes.string, "asset_path")
        self._needs_function = _in_function(filename)
        is_ready = self._needs_function or isinstance(filename, Asset)
        self._filename = filename if is_ready else Asset(filename)
        if isinstance(self._filename, Asset):
            self._track_trackable(self._filename, "_filename")
        self._name = name or "text_file_init"
        self._attrs: dict[str, Any] = {
            "key_index": int(key_index),
            "value_index": int(value_index),
            "vocab_size": int(vocab_size or -1),
            "delimiter": delimiter,
            "offset": int(value_index_offset),
        }

    def initialize(self, table: Any) -> Operation | None:
        """Fills `table`, or in a graph gives the op that will."""
        self._check(table)
        handle, path = table.resource_handle, convert(self._filename)
        if not executing_eagerly_outside_functions() and path.op.type == "Const":
            if not any(path is other for other in get_collection(GraphKeys.ASSET_FILEPATHS)):
                add_to_collection(GraphKeys.ASSET_FILEPATHS, path)
        with op_scope(self._name, "", handle):
            return _listed(apply(access.INITIALIZE_FROM_FILE, handle, path, **self._attrs))


def _check_index(role: str, index: int, dtype: DType) -> None:
    if index < TextFileIndex.WHOLE_LINE:
        raise ValueError(f"{role}_index must be at least -2, but is {index}.")
    if index == TextFileIndex.LINE_NUMBER and dtype is not dtypes.int64:
        raise ValueError(f"Line numbers are int64, but {role}_dtype is {dtype.name}.")
    if index == TextFileIndex.WHOLE_LINE and not (dtype.is_integer or dtype is dtypes.string):
        raise ValueError(f"A whole line is a string or an integer, not {dtype.name}.")


def _in_function(value: Any) -> bool:
    return isinstance(value, Tensor) and hasattr(value, "graph") and value.graph.building_function


def lifted(value: Any, dtype: Any, name: str) -> Tensor:
    """A tensor that is outside all functions, unless the one being traced has to compute it."""
    if _in_function(value):
        if value.spec.constant is None:
            return convert(value, dtype)
        value = convert(value, dtype).spec.constant
    with init_scope():
        return convert(value, dtype, name)


def _listed(op: Operation | None) -> Operation | None:
    if op is not None and not op.graph.building_function:
        op.graph.add_to_collection(GraphKeys.TABLE_INITIALIZERS, op)
    return op


def tables_initializer(name: str = "init_all_tables") -> Operation | None:
    """An op that fills the static tables that have been made so far."""
    if executing_eagerly():
        return None
    return grouping.group(*get_collection(GraphKeys.TABLE_INITIALIZERS), name=name)
