"""Ops that call a user's Python function on NumPy arrays."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from headrace._src.core import conversion, dtypes, errors
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import convert, make_op
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient

_ERROR_CLASSES: dict[type[Exception], Any] = {
    ValueError: errors.InvalidArgumentError,
    TypeError: errors.InvalidArgumentError,
    StopIteration: errors.OutOfRangeError,
    MemoryError: errors.ResourceExhaustedError,
    NotImplementedError: errors.UnimplementedError,
    Exception: errors.UnknownError,
}


@contextmanager
def as_op_errors() -> Iterator[None]:
    """Turns what a user's function raises into the error that an op would."""
    try:
        yield
    except Exception as error:
        kind = next(ours for python, ours in _ERROR_CLASSES.items() if isinstance(error, python))
        raise kind(None, None, f"the function raised {type(error).__name__}: {error}") from error


def _call(*inputs: np.ndarray, func: Callable[..., Any], **attrs: Any) -> list[np.ndarray]:
    """Arrays are copied both ways, so that the function may keep or change any that it sees."""
    arguments = [x.copy() if x.ndim else x[()] for x in inputs]
    with as_op_errors():
        returned = func(*arguments)
    if not isinstance(returned, (list, tuple)):
        returned = [] if returned is None else [returned]
    expected = attrs["Tout"]
    if len(returned) != len(expected):
        raise ValueError(
            f"the function returned {len(returned)} values, but Tout has {len(expected)}"
        )
    return [_result(n, *pair) for n, pair in enumerate(zip(returned, expected, strict=True))]


def _result(position: int, value: Any, dtype: DType) -> np.ndarray:
    array = np.array(value, order="C")
    try:
        if dtype is dtypes.string:
            return conversion.to_array(value, dtype)
    except TypeError:
        pass
    else:
        if array.dtype == dtype.numpy:
            return array
    raise ValueError(f"result {position} is {array.dtype}, but Tout says {dtype.name}")


def _define(name: str) -> OpDef:
    return define(
        OpDef(
            name,
            "input: list any",
            lambda *inputs, **attrs: [Spec(dtype, None) for dtype in attrs["Tout"]],
            _call,
            no_gradient,
            effect=Effect.EXTERNAL,
            compiles=False,
            moves_data=True,  # So that half-precision arguments arrive as they are.
        )
    )


PY_FUNC = _define("PyFunc")
PY_FUNC_STATELESS = _define("PyFuncStateless")


def py_func(
    func: Callable[..., Any],
    inp: Sequence[Any],
    Tout: Any,  # noqa: N803
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """An op that calls `func` on the values of `inp`. `Tout` is a dtype, or a list of them."""
    if not callable(func):
        raise ValueError(f"func must be callable, but is {func!r}.")
    if executing_eagerly():
        return _call_now(func, inp)
    several = isinstance(Tout, (list, tuple))
    types = tuple(map(dtypes.as_dtype, Tout if several else [Tout]))
    op = make_op(PY_FUNC if stateful else PY_FUNC_STATELESS, inp, name=name, func=func, Tout=types)
    return (list(op.outputs) or op) if several else op.outputs[0]


def _call_now(func: Callable[..., Any], inputs: Sequence[Any]) -> Any:
    """In eager mode errors pass as they are, and the results keep their own dtypes."""
    returned = func(*[convert(x).numpy() for x in inputs])
    results = returned if isinstance(returned, (list, tuple)) else [returned]
    tensors = [None if result is None else convert(result) for result in results]
    return tensors[0] if len(tensors) == 1 else tensors


def numpy_function(
    func: Callable[..., Any] | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,  # noqa: N803
    stateful: bool = True,
    name: str | None = None,
) -> Any:
    """`py_func`. Without `inp` it wraps `func` to take tensors, and without `func` it decorates."""
    if Tout is None:
        raise TypeError("numpy_function needs Tout, the dtypes of the results.")
    if func is None:
        return functools.partial(numpy_function, inp=inp, Tout=Tout, stateful=stateful, name=name)
    if inp is None:
        return functools.wraps(func)(lambda *args: py_func(func, args, Tout, stateful, name))
    return py_func(func, inp, Tout, stateful, name)
