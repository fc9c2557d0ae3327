"""If, Loop and Scan."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.table import maps
from headrace._src.export.onnx_import.tracing import Body, tensors_only
from headrace._src.export.onnx_import.values import Length
from headrace._src.frontend import control_flow
from headrace._src.frontend.tensor_array import TensorArray
from headrace._src.graph.function_graph import FunctionGraph
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, filling, gathering, rearranging, shaping

Ints = Sequence[int] | None


@maps("If")
def _if(condition: Tensor, then_branch: Body, else_branch: Body) -> tuple[Any, ...]:
    # Exporters guard ops with tests of a shape, and the other branch need not be valid.
    if (settled := values.known(condition)) is not None:
        return tuple(then_branch() if settled else else_branch())
    return tuple(
        control_flow.cond(
            condition,
            lambda: tensors_only(then_branch(), "its results"),
            lambda: tensors_only(else_branch(), "its results"),
        )
    )


def repeat(
    body: Callable[..., Sequence[Tensor]],
    states: Sequence[Tensor],
    stacked: int,
    count: Length | None,
    while_first: bool = False,
) -> list[Tensor]:
    """The last states, and then the other `stacked` results of `body(step, *states)`, stacked.

    It runs `count` times, or with `while_first`, no more and only while the first state holds.
    """
    kept = len(states)
    start = filling.zeros([], dtypes.int64)
    size = 0 if while_first else casts.cast(values.tensor_of(count), dtypes.int32)
    arrays = [
        TensorArray(x.dtype, size, dynamic_size=while_first, element_shape=x.shape)
        for x in (_trial(body, start, states)[kept:] if stacked else ())
    ]

    def goes_on(step: Tensor, *carried: Any) -> Tensor:
        if not while_first:
            return step < count
        return carried[0] if count is None else (step < count) & carried[0]

    def advance(step: Tensor, *carried: Any) -> list[Any]:
        results, place = body(step, *carried[:kept]), casts.cast(step, dtypes.int32)
        pairs = zip(carried[kept:], results[kept:], strict=True)
        return [step + 1, *results[:kept], *(array.write(place, x) for array, x in pairs)]

    _, *final = control_flow.loop(goes_on, advance, [start, *states, *arrays], loosen=True)
    return [*final[:kept], *(array.stack() for array in final[kept:])]


def _trial(body: Callable[..., Sequence[Tensor]], step: Tensor, states: Sequence[Tensor]) -> Any:
    """The body's results in a graph that is thrown away, to learn their types and shapes."""
    graph = FunctionGraph("trial")
    with graph.as_default():
        return body(*(graph.add_argument(x.spec._replace(value=None)) for x in (step, *states)))


@maps("Loop")
def _loop(count: Tensor | None, condition: Tensor | None, *states: Any, body: Body) -> Any:
    carried = tensors_only(states, "the values that it carries")
    stacked = len(body.graph.outputs) - 1 - len(carried)
    limit = None if count is None else values.larger(values.items(count, "trip count")[0], 0)
    if limit is None and condition is None:
        raise ValueError("it has no trip count and no condition, so it would never end")
    always = values.tensor_of(True)
    if condition is None or (limit is not None and values.known(condition) and body.keeps_going()):
        return tuple(repeat(lambda n, *xs: body(n, always, *xs)[1:], carried, stacked, limit))

    def step(n: Tensor, going: Tensor, *xs: Tensor) -> list[Tensor]:
        goes_on, *rest = body(n, shaping.reshape(going, shaping.shape(condition)), *xs)
        return [values.scalar_of(goes_on), *rest]

    first = [values.scalar_of(condition), *carried]
    return tuple(repeat(step, first, stacked, limit, while_first=True)[1:])


@maps("Scan")
def _scan(
    *inputs: Tensor,
    body: Body,
    num_scan_inputs: int,
    opset: int,
    scan_input_axes: Ints = None,
    scan_input_directions: Ints = None,
    scan_output_axes: Ints = None,
    scan_output_directions: Ints = None,
) -> tuple[Tensor, ...]:
    if opset < 9:
        raise NotImplementedError("opset 9 or later is needed")
    kept = len(inputs) - num_scan_inputs
    scanned = [
        _directed(values.moved(x, _item(scan_input_axes, n), 0), _item(scan_input_directions, n))
        for n, x in enumerate(inputs[kept:])
    ]
    results = repeat(
        lambda n, *states: body(*states, *(gathering.gather(x, n) for x in scanned)),
        inputs[:kept],
        len(body.graph.outputs) - kept,
        values.length_of(scanned[0], 0),
    )
    stacks = [
        values.moved(_directed(x, _item(scan_output_directions, n)), 0, _item(scan_output_axes, n))
        for n, x in enumerate(results[kept:])
    ]
    return *results[:kept], *stacks


def _item(numbers: Ints, position: int) -> int:
    return numbers[position] if numbers else 0


def _directed(x: Tensor, is_reversed: int) -> Tensor:
    return rearranging.reverse(x, [0]) if is_reversed else x
