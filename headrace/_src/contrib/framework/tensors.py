"""Small functions of tensors and graphs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, nest
from headrace._src.frontend.control_flow import case
from headrace._src.graph.building import convert, is_tensor, op_scope
from headrace._src.graph.graph import Graph
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.library import checks
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops import callbacks
from headrace._src.ops.assertions import require
from headrace._src.ops.binary import add_n
from headrace._src.ops.casts import cast
from headrace._src.ops.logic import equal
from headrace._src.ops.reductions import reduce_all, reduce_sum
from headrace._src.ops.shaping import ensure_shape, reshape, shape, size
from headrace._src.tf1.internals.branches import smart_constant_value, with_dependencies
from headrace._src.tf1.internals.nests import flatten_up_to
from headrace._src.tf1.metrics.state import same_rank


def reduce_sum_n(tensors: Any, name: str | None = None) -> Tensor:
    """The sum of all the items of several tensors."""
    if not tensors:
        raise ValueError("reduce_sum_n needs at least one tensor.")
    with op_scope(name, "reduce_sum_n", tensors) as scope:
        return add_n([reduce_sum(x) for x in tensors], scope)


def remove_squeezable_dimensions(
    predictions: Any, labels: Any, name: str | None = None
) -> tuple[Tensor, Tensor]:
    """Both, without a last axis of size 1 that only one of them has."""
    with op_scope(name, "remove_squeezable_dimensions", predictions, labels):
        return same_rank(predictions, labels)


def with_shape(expected_shape: Any, tensor: Any) -> Tensor:
    """`tensor`, once it is checked to have the shape."""
    if isinstance(tensor, SparseTensor):
        raise ValueError("with_shape does not take a SparseTensor.")
    if not is_tensor(expected_shape):
        return ensure_shape(tensor, expected_shape)
    found, wanted = shape(tensor), reshape(cast(expected_shape, dtypes.int32), [-1])
    same = equal(size(found), size(wanted)) & reduce_all(equal(found, wanted))
    check = require(same, ["Expected the shape", wanted, "but got", found])
    return with_dependencies([check], convert(tensor))


def with_same_shape(expected_tensor: Any, tensor: Any) -> Tensor:
    """`tensor`, once it is checked to have the shape of the other."""
    known = convert(expected_tensor).shape
    return with_shape(known if known.is_fully_defined() else shape(expected_tensor), tensor)


def assert_scalar_int(tensor: Any, name: str | None = None) -> Tensor:
    """`tensor`, if it is one integer."""
    if not (tensor := convert(tensor)).dtype.is_integer:
        raise ValueError(f"Expected an integer, but got {tensor.dtype.name}.")
    return checks.assert_scalar_v1(tensor, name)


def get_placeholders(graph: Graph) -> list[Tensor]:
    """The graph's placeholders."""
    if not isinstance(graph, Graph):
        raise TypeError(f"Expected a graph, but got {graph!r}.")
    return [op.outputs[0] for op in graph.get_operations() if op.type == "Placeholder"]


def smart_case(
    pred_fn_pairs: Any, default: Any = None, exclusive: bool = False, name: str = "smart_case"
) -> Any:
    """A `case` that builds no branch whose condition is known to be false, or to come too late."""
    pairs = list(pred_fn_pairs.items() if isinstance(pred_fn_pairs, dict) else pred_fn_pairs)
    possible = [pair for pair in pairs if smart_constant_value(pair[0]) is not False]
    if possible and smart_constant_value(possible[0][0]) and not (exclusive and possible[1:]):
        return possible[0][1]()
    if not possible and default is not None:
        return default()
    pairs = possible or pairs[-1:]  # With no default, `case` fails if no condition holds.
    return case([(convert(pred), branch) for pred, branch in pairs], default, exclusive, name=name)


def py_func(
    func: Callable[..., Any],
    args: Any = (),
    kwargs: dict[str, Any] | None = None,
    output_types: Any = None,
    output_shapes: Any = None,
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """`tf.py_func` for nests. The types and shapes may be functions of the arguments."""
    inputs = (tuple(args), kwargs or {})
    types, dims = (
        x(*inputs[0], **inputs[1]) if callable(x) else x for x in (output_types, output_shapes)
    )

    def flat_func(*arrays: Any) -> list[Any]:
        given, named = nest.pack_sequence_as(inputs, arrays)
        return flatten_up_to(types, func(*given, **named))

    outputs = callbacks.py_func(
        flat_func, nest.flatten(inputs), nest.flatten(types), stateful, name
    )
    if dims is not None:
        for output, known in zip(outputs, flatten_up_to(types, dims), strict=True):
            output.set_shape(known)
    return nest.pack_sequence_as(types, outputs)


class BoundedTensorSpec(TensorSpec):
    """The type of a tensor whose items lie between two bounds."""

    def __init__(
        self, shape: Any, dtype: Any, minimum: Any, maximum: Any, name: str | None = None
    ) -> None:
        super().__init__(shape, dtype, name)
        if minimum is None or maximum is None:
            raise ValueError("A BoundedTensorSpec needs a minimum and a maximum.")
        self.minimum, self.maximum = (np.array(x, self.dtype.numpy) for x in (minimum, maximum))
        if self.shape.is_fully_defined():
            np.broadcast_shapes(tuple(map(int, self.shape)), self.minimum.shape, self.maximum.shape)

    @classmethod
    def from_spec(cls, spec: Any, name: str | None = None) -> BoundedTensorSpec:
        bounds = getattr(spec, "minimum", spec.dtype.min), getattr(spec, "maximum", spec.dtype.max)
        return cls(spec.shape, spec.dtype, *bounds, name or spec.name)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, BoundedTensorSpec) or not super().__eq__(other):
            return False
        return bool(np.all(self.minimum == other.minimum) and np.all(self.maximum == other.maximum))

    __hash__ = TensorSpec.__hash__
