"""The arguments of `padded_batch`, as a shape and a value for each component."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, nest, shapes
from headrace._src.core.tensor_shape import as_shape
from headrace._src.data import structure
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.ops import assertions, casts, gathering


def padded_shapes(element_spec: Any, given: Any) -> list[Tensor]:
    """Vectors in which -1 stands for the greatest size in a batch."""
    specs = nest.flatten(element_spec)
    if not all(isinstance(spec, TensorSpec) for spec in specs):
        raise TypeError(f"Only dense tensors can be padded, but the elements are {element_spec}.")
    wanted = (
        [x.shape for x in specs] if given is None else structure.flatten_up_to(element_spec, given)
    )
    return list(map(_padded_shape, specs, wanted))


def _padded_shape(spec: TensorSpec, wanted: Any) -> Tensor:
    if not any(map(is_tensor, nest.flatten(wanted) if type(wanted) in (list, tuple) else [wanted])):
        is_list = isinstance(wanted, (list, tuple, np.ndarray))
        dims = as_shape([None if x == -1 else x for x in wanted] if is_list else wanted)
        if dims is None:
            raise ValueError("padded_shapes must be given for a component of unknown rank.")
        wanted = np.array([-1 if dim is None else dim for dim in dims], np.int64)
    vector = convert(wanted)
    if not vector.dtype.is_integer or vector.spec.rank not in (None, 1):
        raise TypeError(f"A padded shape must be a vector of integers, but is {vector!r}.")
    known, own = known_dims(vector), spec._shape
    if known is not None and own is not None and not shapes.compatible(known, own):
        raise ValueError(f"The padded shape {shapes.describe(known)} does not fit {spec.shape}.")
    return casts.cast(vector, dtypes.int64)


def known_dims(vector: Tensor) -> shapes.Shape:
    items = vector.spec.items()
    return items and tuple(None if dim is None or dim < 0 else dim for dim in items)


def padding_values(element_spec: Any, given: Any) -> list[Tensor]:
    """One value may serve all the components, and None stands for zero or the empty string."""
    specs = nest.flatten(element_spec)
    values = structure.flatten_up_to(element_spec, given) if nest.is_nested(given) else None
    return list(map(_padding_value, specs, values or [given] * len(specs)))


def _padding_value(spec: TensorSpec, value: Any) -> Tensor:
    if value is None:
        value = b"" if spec.dtype is dtypes.string else np.zeros((), spec.dtype.numpy)
    tensor = convert(value, hint=spec.dtype)
    if tensor.spec.rank not in (None, 0):
        raise ValueError(f"A padding value must be a scalar, but has shape {tensor.shape}.")
    if tensor.dtype is not spec.dtype:
        raise TypeError(f"A padding value is {tensor.dtype.name}, but must be {spec.dtype.name}.")
    return tensor


def up_to_boundary(element_spec: Any, given: Any, limits: np.ndarray, key: Tensor) -> Any:
    """Padded shapes that have the greatest length of a bucket in place of each None."""
    problem = "With pad_to_bucket_boundary, every length must be below the last boundary."
    assertions.require(key < len(limits), [problem])
    length = gathering.gather(np.append(limits, 1) - 1, key)

    def filled(vector: Tensor) -> Tensor:
        dims = known_dims(vector) or ()
        return convert([length if dim is None else dim for dim in dims], dtypes.int64)

    return nest.pack_from(element_spec, map(filled, padded_shapes(element_spec, given)))
