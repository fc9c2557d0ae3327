"""What Python's operators do to tensors."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import shapes
from headrace._src.core.settings import behavior
from headrace._src.core.user_line import is_in_keras
from headrace._src.graph import dispatch
from headrace._src.graph.building import convert, convert_all, is_tensor, op_scope
from headrace._src.graph.default_graph import executing_eagerly_outside_functions
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.operand import OPERATORS
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, logic, matmul, segments, subscripts, unary

Function = Callable[..., Tensor]

_VALUES = (int, float, complex, str, bytes, list, tuple, np.ndarray, np.generic)


def _compares_elements(x: Any) -> bool:
    """In a TF1 graph, and outside its function, a tensor is equal only to itself."""
    if executing_eagerly():
        return behavior.tensor_equality and isinstance(getattr(x, "handle", x), EagerTensor)
    return (behavior.tensor_equality and executing_eagerly_outside_functions()) or is_in_keras()


def _compare(compare: Function, when_unlike: bool, x: Any, y: Any) -> Any:
    if not _compares_elements(x):
        return (x is y) != when_unlike
    if not (is_tensor(y) or isinstance(y, _VALUES)):
        return NotImplemented
    x, y = convert_all(x, y, names="xy")
    try:
        shapes.broadcast(x.spec.shape, y.spec.shape)
    except ValueError:
        return convert(when_unlike)
    return compare(x, y)


@dispatch.elementwise
def _logical_or_bitwise(name: str, logical: Function, bitwise: Function, x: Any, y: Any) -> Tensor:
    with op_scope(None, name, x, y) as scope:
        x, y = convert_all(x, y, names="xy")
        return logical(x, y, scope) if x.dtype.is_bool else bitwise(x, y)


@dispatch.elementwise
def _invert(x: Any) -> Tensor:
    x = convert(x)
    return logic.logical_not(x) if x.dtype.is_bool else logic.invert(x)


# The lambdas put off looking into the other families until all are imported.
OPERATORS.update(
    {
        "add": lambda x, y: binary.add(x, y, "add"),
        "sub": lambda x, y: binary.subtract(x, y, "sub"),
        "mul": lambda x, y: binary.multiply(x, y, "mul"),
        "truediv": lambda x, y: binary.truediv(x, y),
        "floordiv": lambda x, y: binary.floordiv(x, y),
        "mod": lambda x, y: binary.floormod(x, y, "mod"),
        "pow": lambda x, y: binary.pow(x, y, "pow"),
        "matmul": lambda x, y: matmul.matmul(x, y, name="matmul"),
        "and": lambda x, y: _logical_or_bitwise("and", logic.logical_and, logic.bitwise_and, x, y),
        "or": lambda x, y: _logical_or_bitwise("or", logic.logical_or, logic.bitwise_or, x, y),
        "xor": lambda x, y: _logical_or_bitwise("xor", logic.logical_xor, logic.bitwise_xor, x, y),
        "eq": lambda x, y: _compare(logic.equal, False, x, y),
        "ne": lambda x, y: _compare(logic.not_equal, True, x, y),
        "lt": lambda x, y: logic.less(x, y),
        "le": lambda x, y: logic.less_equal(x, y),
        "gt": lambda x, y: logic.greater(x, y),
        "ge": lambda x, y: logic.greater_equal(x, y),
        "neg": lambda x: unary.negative(x),
        "abs": lambda x: unary.abs(x),
        "invert": _invert,
        "getitem": lambda x, key: subscripts.getitem(x, key),
        "densify": lambda slices: segments.densify(slices),
    }
)
