"""A stand-in for an ndarray that records, as nodes, what NumPy code does with it.

An op's NumPy kernel is therefore also its lowering. Whatever does not depend on a tracer stays a
plain array, so constants and shape arithmetic fold by themselves.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from headrace._src.ir import build, scalar_functions
from headrace._src.ir.nodes import Extents, Node
from headrace._src.ir.scalar_functions import NotTraceableError

ARRAY_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {}
"""The traced version of each NumPy function that has one. `numpy_functions` fills it."""


def _method(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self, *args, **kwargs)


class Tracer(NDArrayOperatorsMixin):
    __slots__ = ("node",)

    def __init__(self, node: Node) -> None:
        self.node = node

    @property
    def shape(self) -> Extents:
        return self.node.shape

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return self.node.ndim

    @property
    def size(self) -> int:
        return self.node.size

    @property
    def T(self) -> Any:  # noqa: N802
        return np.transpose(self)

    sum, prod, mean = _method(np.sum), _method(np.prod), _method(np.mean)
    max, min, any, all = _method(np.max), _method(np.min), _method(np.any), _method(np.all)
    squeeze, swapaxes, ravel = _method(np.squeeze), _method(np.swapaxes), _method(np.ravel)

    def astype(self, dtype: Any, copy: bool = True) -> Tracer:
        return Tracer(build.cast(self.node, scalar_functions.native(dtype)))

    def view(self, dtype: Any) -> Tracer:
        if scalar_functions.native(dtype).itemsize != self.dtype.itemsize:
            raise NotTraceableError("a view that changes the item size")
        if np.bool_ in (self.dtype, dtype):
            raise NotTraceableError("the bits of a bool")
        return Tracer(build.elementwise("bitcast", [self.node], dtype))

    def reshape(self, *shape: Any) -> Tracer:
        extents = [operator.index(n) for n in np.ravel(shape[0] if len(shape) == 1 else shape)]
        if -1 in extents and (others := -math.prod(extents)) > 0:
            extents[extents.index(-1)] = self.size // others
        return Tracer(build.reshape(self.node, tuple(extents)))

    def transpose(self, *axes: Any) -> Any:
        return np.transpose(self, (axes[0] if len(axes) == 1 else axes) if axes else None)

    def __getitem__(self, key: Any) -> Tracer:
        """Basic indexing: integers, slices, None and an ellipsis."""
        items = list(key) if isinstance(key, tuple) else [key]
        if not all(_is_basic(item) for item in items):
            raise NotTraceableError("indexing with an array")
        spare = self.ndim - sum(item is not None and item is not ... for item in items)
        if spare < 0:
            raise IndexError(f"too many indices for shape {list(self.shape)}")
        at = items.index(...) if ... in items else len(items)
        items[at : at + 1] = [slice(None)] * spare
        ranges: list[range] = []
        shape: list[int] = []
        for item in items:
            if item is None:
                shape.append(1)
                continue
            chosen = range(self.shape[len(ranges)])[item]
            ranges.append(chosen if isinstance(chosen, range) else range(chosen, chosen + 1))
            shape += [len(chosen)] if isinstance(chosen, range) else []
        return Tracer(build.reshape(build.sliced(self.node, ranges), tuple(shape)))

    def __len__(self) -> int:
        return self.shape[0]

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *args: Any, **kwargs: Any) -> Any:
        if method != "__call__" or kwargs:
            raise NotTraceableError(f"np.{ufunc.__name__}.{method} with {sorted(kwargs)}")
        if ufunc in ARRAY_FUNCTIONS:
            return ARRAY_FUNCTIONS[ufunc](*args)
        if ufunc.__name__ in scalar_functions.COMPARISONS and _outranges(*args):
            # NumPy compares such an integer exactly, so every element gives what zero does.
            zeros = (arg.dtype.type(0) if isinstance(arg, Tracer) else arg for arg in args)
            return Tracer(build.full(self.shape, ufunc(*zeros), np.bool_))
        *operand_types, result_type = ufunc.resolve_dtypes((*map(_weak_type, args), None))
        operands = [as_node(arg, dtype) for arg, dtype in zip(args, operand_types, strict=True)]
        return Tracer(scalar_functions.apply(ufunc.__name__, operands, result_type))

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in ARRAY_FUNCTIONS:
            raise NotTraceableError(f"np.{function.__name__}")
        return ARRAY_FUNCTIONS[function](*args, **kwargs)

    def _no_value(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotTraceableError("reading a value that is known only when the step runs")

    __array__ = __bool__ = __int__ = __float__ = __index__ = item = tolist = _no_value

    # `x += y` rebinds the name, since a node never changes.
    __iadd__, __isub__ = _method(np.add), _method(np.subtract)
    __imul__, __itruediv__ = _method(np.multiply), _method(np.divide)

    def __repr__(self) -> str:
        return f"Tracer({self.node})"


def _is_basic(item: Any) -> bool:
    return item is None or item is ... or isinstance(item, (int, np.integer, slice))


def _outranges(x: Any, y: Any) -> bool:
    """Whether one is a Python integer that the other's integer type cannot hold."""
    number, tracer = (x, y) if isinstance(y, Tracer) else (y, x)
    if type(number) is not int or tracer.dtype.kind not in "iu":
        return False
    return not np.iinfo(tracer.dtype).min <= number <= np.iinfo(tracer.dtype).max


def _weak_type(value: Any) -> Any:
    """Python numbers take the other operand's precision, as they do in NumPy."""
    if isinstance(value, Tracer):
        return value.dtype
    return type(value) if type(value) in (int, float) else np.asarray(value).dtype


def as_node(value: Any, dtype: Any = None) -> Node:
    if isinstance(value, Tracer):
        return build.cast(value.node, scalar_functions.native(dtype or value.dtype))
    node = build.constant(value, dtype)
    scalar_functions.native(node.dtype)
    return node


def is_traced(*values: Any) -> bool:
    return any(isinstance(value, Tracer) for value in values)
