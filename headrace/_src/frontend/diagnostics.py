"""The switches of `tf.debugging`, and checks for a whole graph."""

from __future__ import annotations

import sys
import threading

from headrace._src.core import activity, devices, tracebacks
from headrace._src.core.settings import behavior
from headrace._src.graph import eager
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assertions, grouping

_ran = threading.local()
"""Its `device` is the GPU that the op in progress has used, if any."""


def _log_placement(span: activity.Span) -> None:
    if span.subject.kind is activity.Kind.NATIVE and span.subject.note:
        _ran.device = span.subject.note
    elif span.subject.kind in (activity.Kind.EAGER, activity.Kind.STEP):
        device = vars(_ran).pop("device", devices.LOCAL_CPU)
        print(f"Executing op {span.subject.name} in device {device}", file=sys.stderr)


def set_log_device_placement(enabled: bool) -> None:
    """Chooses whether each eager op, and each call of a function, says where it ran."""
    activity.stop_listening(_log_placement)
    if enabled:
        activity.listen(_log_placement)


def get_log_device_placement() -> bool:
    """What `set_log_device_placement` last set."""
    return _log_placement in activity.listeners


def enable_traceback_filtering() -> None:
    """Leaves the library's own frames out of tracebacks, which is the default."""
    tracebacks.filtering = True


def disable_traceback_filtering() -> None:
    """Keeps them."""
    tracebacks.filtering = False


def is_traceback_filtering_enabled() -> bool:
    """Which of those was last chosen."""
    return tracebacks.filtering


def enable_check_numerics(stack_height_limit: int = 30, path_length_limit: int = 50) -> None:
    """Makes the first op that gives a NaN or an infinity raise InvalidArgumentError.

    Steps that have not run yet will be interpreted, and checked. The error has one line of the
    program and no stack, so the limits have nothing to shorten.
    """
    behavior.checks_numerics = True
    eager.forget_signatures()


def disable_check_numerics() -> None:
    """Ends those checks. The steps that had them stay interpreted."""
    behavior.checks_numerics = False
    eager.forget_signatures()


def add_check_numerics_ops() -> Operation:
    """An op that fails, at the earliest such op, if any float of the graph is not finite."""
    if executing_eagerly():
        raise RuntimeError("add_check_numerics_ops needs a graph. Use tf.debugging.check_numerics.")
    graph = get_default_graph()
    checks: list[Tensor] = []
    computed = (op for op in graph.get_operations() if op.definition.effect is not Effect.VARIABLE)
    for tensor in [x for op in computed for x in op.outputs if x.dtype.is_floating]:
        with graph.control_dependencies(checks[-1:]):
            checks.append(assertions.check_numerics(tensor, tensor.name))
    return grouping.group(checks[-1:])
