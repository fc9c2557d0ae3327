"""`py_function`: an op that runs Python on eager tensors, and is differentiated by a tape."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from headrace._src.autodiff.tape import GradientTape
from headrace._src.core import dtypes, nest
from headrace._src.core.dtypes import DType
from headrace._src.graph import recording
from headrace._src.graph.building import convert, make_op
from headrace._src.graph.default_graph import eager_context
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import eager_tensor
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec, define
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec, TypeSpec
from headrace._src.ops import callbacks

_RECORDING = Spec(dtypes.variant, ())
"""The op's last output holds its tape, so that the gradient need not call the function again."""


@contextmanager
def _eagerly() -> Iterator[None]:
    with eager_context().as_default(), recording.paused():
        yield


def _listed(returned: Any, count: int) -> Sequence[Any]:
    is_several = isinstance(returned, (list, tuple)) and (count > 1 or len(returned) == 1)
    returned = returned if is_several else [returned]
    if len(returned) != count:
        raise ValueError(f"it returned {len(returned)} values, but Tout has {count}")
    return returned


def _results(func: Callable[..., Any], inputs: Sequence[Any], types: Sequence[DType]) -> list[Any]:
    with callbacks.as_op_errors():
        returned = func(*inputs)
        return list(map(convert, _listed(returned, len(types)), types)) if types else []


def _call(*values: np.ndarray, func: Callable[..., Any], Tout: Sequence[DType]) -> list[Any]:  # noqa: N803
    inputs = [eager_tensor(np.array(value, order="C")) for value in values]
    with _eagerly(), GradientTape(persistent=True, watch_accessed_variables=False) as tape:
        tape.watch(inputs)
        outputs = _results(func, inputs, Tout)
    kept = np.empty((), object)
    kept[()] = functools.partial(_gradients, tape, inputs, outputs)
    return [*(output.value for output in outputs), kept]


def _gradients(tape: GradientTape, inputs: list[Any], outputs: list[Any], *grads: Any) -> list[Any]:
    with _eagerly(), callbacks.as_op_errors():
        weights = [eager_tensor(grad) for grad in grads]
        found = tape.gradient(_inexact(outputs), _inexact(inputs), weights, "zero")
        return [np.asarray(convert(grad)) for grad in found]


def _inexact(tensors: Sequence[Any]) -> list[Any]:
    return [x for x in tensors if x is not None and x.dtype in dtypes.INEXACT]


def _gradient(op: Operation, *grads: Any) -> list[Any]:
    types = tuple(x.dtype for x in _inexact(op.inputs))
    found = iter(make_op(GRADIENT, op.outputs[-1], _inexact(grads), Tout=types).outputs)
    return [next(found) if x.dtype in dtypes.INEXACT else None for x in op.inputs]


_define = functools.partial(OpDef, effect=Effect.EXTERNAL, compiles=False, moves_data=True)

PY_FUNCTION = define(
    _define(
        "EagerPyFunc",
        "input: list any",
        lambda *inputs, **attrs: [*(Spec(dtype, None) for dtype in attrs["Tout"]), _RECORDING],
        _call,
        _gradient,
    )
)
GRADIENT = define(
    _define(
        "EagerPyFuncGrad",
        "recording: variant, grads: list any",
        lambda *inputs, **attrs: [Spec(dtype, None) for dtype in attrs["Tout"]],
        lambda kept, *grads, **attrs: kept[()](*grads),
    )
)


def _dtype_of(result: Any) -> DType:
    is_spec = hasattr(result, "shape") and not isinstance(result, (type, np.dtype))
    return dtypes.as_dtype(result.dtype if is_spec else result)


def _is_composite(result: Any) -> bool:
    return isinstance(result, TypeSpec) and not isinstance(result, TensorSpec)


def _with_composite_results(
    func: Callable[..., Any], inputs: Sequence[Any], results: Sequence[Any], name: str | None
) -> list[Any]:
    """The op gives the tensors that the results are made of."""
    specs = [x if _is_composite(x) else TensorSpec(None, _dtype_of(x)) for x in results]

    def flattening(*args: Any) -> list[Any]:
        values = []
        for spec, value in zip(specs, _listed(func(*args), len(specs)), strict=True):
            values.append(spec._convert(value))
            if not spec.is_compatible_with(values[-1]):
                raise ValueError(f"it returned a value that is not a {spec}")
        return nest.flatten(values, expand_composites=True)

    groups = [spec._component_specs() for spec in specs]
    parts = [part for group in groups for part in group]
    tensors = py_function(flattening, inputs, [part.dtype for part in parts], name)
    for tensor, part in zip(tensors, parts, strict=True):
        tensor.set_shape(part.shape)
    rest = iter(tensors)
    return [
        spec._assemble([next(rest) for _ in group])
        for spec, group in zip(specs, groups, strict=True)
    ]


def py_function(
    func: Callable[..., Any] | None = None,
    inp: Sequence[Any] | None = None,
    Tout: Any = None,  # noqa: N803
    name: str | None = None,
) -> Any:
    """Calls `func` on eager tensors, even from a graph. `Tout` has a dtype or spec per result.

    Without `inp` it wraps `func` to take tensors, and without `func` it decorates.
    """
    if Tout is None:
        raise TypeError("py_function needs Tout, the dtypes of the results.")
    if func is None:
        return functools.partial(py_function, inp=inp, Tout=Tout, name=name)
    if inp is None:
        return functools.wraps(func)(lambda *args: py_function(func, args, Tout, name))
    if not callable(func):
        raise ValueError(f"func must be callable, but is {func!r}.")
    several = isinstance(Tout, (list, tuple))
    declared = Tout if several else [Tout]
    if any(map(_is_composite, declared)):
        results = _with_composite_results(func, inp, declared, name)
        return results if several else results[0]
    types = tuple(map(_dtype_of, declared))
    inputs = [x if hasattr(x, "_components") else convert(x) for x in inp]
    if executing_eagerly():
        results = _results(func, inputs, types)
        return results if several else results[0]

    def rebuilding(*flat: Tensor) -> Any:
        return func(*nest.pack_sequence_as(inputs, flat, expand_composites=True))

    flat = nest.flatten(inputs, expand_composites=True)
    op = make_op(PY_FUNCTION, flat, name=name, func=rebuilding, Tout=types)
    return (op.outputs[:-1] or op) if several else op.outputs[0]
