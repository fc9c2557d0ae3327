"""Running an op at once. Its checks are made once for each signature, and then remembered."""

from __future__ import annotations

import contextvars
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import activity, dtypes, errors, user_line
from headrace._src.core.settings import behavior
from headrace._src.graph import evaluation, recording, seeds, signatures
from headrace._src.graph.cells import call_locked
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.operation import EagerOperation
from headrace._src.graph.registry import Effect, OpDef, Spec

Kernel = Callable[..., Any]

ACCELERATORS: dict[str, Callable[[OpDef, Sequence[Spec], Mapping[str, Any]], Kernel | None]] = {}
"""By op type, what may offer a faster kernel for one signature. The frontend fills it."""
ELSEWHERE: list[Callable[[OpDef, Sequence[EagerTensor], dict[str, Any]], Any]] = []
"""If there may be a GPU, what runs an op there, or gives None. The frontend fills it."""

_KEPT_SIGNATURES = 8192

_quiet = contextvars.Context()
"""Where NumPy ignores floating-point errors. Entering a copy costs far less than `np.errstate`."""
_quiet.run(np.seterr, all="ignore")


class _Prepared(NamedTuple):
    """An op that has been checked against one signature."""

    kernel: Kernel
    outputs: Sequence[Spec]
    dtype: np.dtype[Any] | None
    """That of the only output, if the kernel gives it as one array."""


_prepared: dict[tuple[Any, ...], _Prepared] = {}


def run(
    definition: OpDef, inputs: Sequence[EagerTensor], attrs: dict[str, Any], timed: bool = False
) -> Any:
    """The op's one output, a list of several, or None."""
    if activity.listeners and not timed:
        kind = activity.Kind.INPUT if definition.waits else activity.Kind.EAGER
        with activity.call(kind, definition.name):
            return run(definition, inputs, attrs, True)
    if definition.attrs:
        attrs = {**definition.attrs, **attrs}
    if ELSEWHERE and (results := ELSEWHERE[0](definition, inputs, attrs)) is not None:
        _record(definition, inputs, attrs, results)
        return results[0] if len(results) == 1 else results or None
    key: list[Any] = [definition]
    if attrs:
        key += attrs.items() if definition.new_state is None else _without_seeds(attrs)
    values = []
    for tensor in inputs:
        key.append(tensor.signature)
        values.append(tensor.value)
    if definition.has_static_inputs:
        key += [values[position].tobytes() for position in definition.static_positions(len(values))]
    try:
        kernel, outputs, dtype = _prepared[tuple(key)]
    except (KeyError, TypeError):
        kernel, outputs, dtype = _prepare(definition, inputs, attrs, tuple(key))
    try:
        result = _quiet.copy().run(kernel, *values, **attrs)
        if dtype is None:
            results = list(map(EagerTensor, result, outputs))
        else:
            results = [EagerTensor(np.asarray(result, dtype), outputs[0])]
    except evaluation.KERNEL_ERRORS as error:
        raise _failure(definition, error) from error.__cause__
    if recording.active.recorders:
        _record(definition, inputs, attrs, results)
    return results[0] if len(results) == 1 else results or None


def _record(
    definition: OpDef, inputs: Sequence[EagerTensor], attrs: dict[str, Any], results: Any
) -> None:
    for recorder in recording.interested(None, inputs):
        recorder.add(EagerOperation(definition, inputs, attrs, results))


def _without_seeds(attrs: Mapping[str, Any]) -> list[tuple[str, Any]]:
    """Seeds are new each time, and choose nothing but a random op's stream."""
    return [item for item in attrs.items() if item[0] not in ("seed", "seed2")]


def _prepare(
    definition: OpDef, inputs: Sequence[EagerTensor], attrs: Mapping[str, Any], key: Any
) -> _Prepared:
    if definition.kernel is None:
        raise RuntimeError(
            f"A {definition.name} op is not compatible with eager execution. Make it in a "
            "tf.Graph, or call tf.compat.v1.disable_eager_execution() first."
        )
    try:
        specs = checked_specs(definition, inputs)
        inferred = definition.infer(*specs, **attrs)
    except (TypeError, ValueError) as error:
        raise _failure(definition, error) from None
    prepared = _choose_kernel(definition, specs, attrs, inferred)
    if behavior.checks_numerics:
        prepared = prepared._replace(kernel=partial(_checked, prepared.kernel))
    if definition.effect is not Effect.EXTERNAL:  # Its attributes hold a new function each time.
        if len(_prepared) >= _KEPT_SIGNATURES:
            _prepared.clear()
        try:
            _prepared[key] = prepared
        except TypeError:
            pass  # An attribute is not hashable, so the op is checked whenever it runs.
    return prepared


def forget_signatures() -> None:
    _prepared.clear()


def _checked(kernel: Kernel, /, *values: Any, **attrs: Any) -> Any:
    result = kernel(*values, **attrs)
    evaluation.require_finite(result if isinstance(result, (list, tuple)) else [result], values)
    return result


def checked_specs(definition: OpDef, inputs: Sequence[EagerTensor]) -> list[Spec]:
    bound: signatures.Bindings = {}
    specs = []
    for argument, label, x in signatures.flatten(
        definition, signatures.regroup(definition, inputs)
    ):
        spec = x.cpu().spec if argument.is_static else x.spec._replace(value=None)
        if argument.is_variable:
            if spec.held is None:
                raise TypeError(f"{label} must be a variable, but is {x!r}")
            spec = spec.held._replace(shape=x.value.shape)
        signatures.check_dtype(definition, argument, label, spec.dtype, bound)
        specs.append(spec)
    return specs


def _choose_kernel(
    definition: OpDef, specs: Sequence[Spec], attrs: Mapping[str, Any], inferred: Any
) -> _Prepared:
    is_single = isinstance(inferred, Spec)
    outputs = [spec._replace(value=None) for spec in ([inferred] if is_single else inferred)]
    accelerator = ACCELERATORS.get(definition.name)
    if accelerator and (kernel := accelerator(definition, specs, attrs)):
        return _Prepared(kernel, outputs, None)
    is_plain = all(x.element is None and x.dtype not in dtypes.HALVES for x in (*specs, *outputs))
    if definition.effect is Effect.PURE and is_single and is_plain:
        assert definition.kernel is not None
        return _Prepared(definition.kernel, outputs, inferred.dtype.numpy)
    return _Prepared(partial(_run_kernel, definition, outputs), outputs, None)


def _run_kernel(definition: OpDef, outputs: Sequence[Spec], /, *values: Any, **attrs: Any) -> Any:
    if definition.effect is Effect.RANDOM:
        values = (seeds.eager_stream(definition, attrs), *values)
    if definition.waits:
        return evaluation.run_kernel(definition, values, attrs, outputs)
    return call_locked(values, evaluation.run_kernel, definition, values, attrs, outputs)


def _failure(definition: OpDef, problem: Exception) -> errors.OpError:
    message = describe_failure(definition, problem)
    return evaluation.error_class(problem)(None, None, message, errors.UNKNOWN)


def describe_failure(definition: OpDef, problem: Exception) -> str:
    return f"{definition.name}: {str(problem).rstrip('.')}.\n  Made at {user_line.current()}"
