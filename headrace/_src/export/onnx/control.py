"""Case as If, and While as Loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.liveness import live_tensors
from headrace._src.export.model import body_ops, constant
from headrace._src.export.onnx.writer import OPS, Value, Writer, int64s, value_info
from headrace._src.graph.function_graph import Body
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor

_FLAG = Spec(dtypes.bool_, ())


def _results(out: Writer, body: Body, inputs: Sequence[Value]) -> list[str]:
    """Writes a body's nodes where the writer now is."""
    out.values.update({parameter: inputs[at] for at, parameter in body.parameters.items()})
    out.write(body_ops(body))
    return [out.name(x) for x in body.results]


@OPS.row("Case")
def _case(out: Writer, op: Operation, *inputs: Tensor, bodies: Any, **attrs: Any) -> list[str]:
    specs = [x.spec for x in op.outputs]

    def choice(position: int) -> list[str]:
        if position == len(bodies) - 1:
            return _results(out, bodies[position], inputs)
        with out.nested():
            taken = out.subgraph([], _results(out, bodies[position], inputs), specs)
        with out.nested():
            others = out.subgraph([], choice(position + 1), specs)
        is_taken = out.node("Equal", inputs[0], np.int32(position))
        return out.node_of(len(specs), "If", is_taken, then_branch=taken, else_branch=others)

    return choice(0)


@OPS.row("While")
def _while(out: Writer, op: Operation, *inputs: Tensor, bodies: Any, **attrs: Any) -> list[str]:
    """A Loop's body says whether to go on, so the condition is written before it and inside it."""
    condition, body = bodies
    filled = _filled_arrays(op)
    carried = [at for at in range(len(op.outputs)) if at not in filled]
    specs = [op.outputs[at].spec for at in carried]
    parts = [x for write in filled.values() for x in write.inputs[1:]]
    (starts,) = _results(out, condition, inputs)
    with out.nested():
        parameters = [Spec(dtypes.int64, ()), _FLAG, *specs]
        infos = [value_info(out.fresh_name(), spec) for spec in parameters]
        before = _with(inputs, carried, [info.name for info in infos[2:]])
        kept = body._replace(results=[*(body.results[at] for at in carried), *parts])
        results = _results(out, kept, before)
        (goes_on,) = _results(out, condition, _with(inputs, carried, results))
        graph = out.subgraph(infos, [goes_on, *results], [_FLAG, *specs, *(x.spec for x in parts)])
    initial = [inputs[at] for at in carried]
    finals = out.node_of(len(results), "Loop", None, starts, *initial, body=graph)
    outputs, stacks = _with(op.outputs, carried, finals), iter(finals[len(carried) :])
    for at in filled:
        outputs[at] = _written(out, inputs[at], next(stacks), next(stacks), op.outputs[at].spec)
    return outputs


def _with(
    values: Sequence[Value], positions: Sequence[int], others: Sequence[Value]
) -> list[Value]:
    changes = dict(zip(positions, others, strict=False))
    return [changes.get(at, value) for at, value in enumerate(values)]


# A runtime copies a loop variable at each write. So if a loop only fills an array, as it does with
# an RNN's outputs, it gives the rows and their indices, and they are all written afterwards.


def _filled_arrays(loop: Operation) -> dict[int, Operation]:
    """The write of each loop variable that gets a new row in each iteration, and is never read."""
    condition, body = loop.attrs["bodies"]
    tested, found = live_tensors(condition.results, ()), {}
    for at, result in enumerate(body.results):
        write, array = result.op, body.parameters[at]
        if write.type != "TensorScatterUpdate" or write.inputs[1].spec.shape != (1, 1):
            continue
        base = write.inputs[0]
        is_fitted = base.op.type == "BroadcastTo" and base.op.inputs[0] is array
        others = [*body.results[:at], *body.results[at + 1 :], *write.inputs[1:]]
        is_read = array in live_tensors(others, ()) or condition.parameters[at] in tested
        if (base is array or is_fitted) and not is_read and _counts(write.inputs[1], body):
            found[at] = write
    return found


def _counts(index: Tensor, body: Body) -> bool:
    """Whether an index is a loop variable that moves by a constant, and so never comes again."""
    while index.op.type in ("Reshape", "ExpandDims"):
        index = index.op.inputs[0]
    steps = (y.op for at, y in enumerate(body.results) if body.parameters[at] is index)
    step = next(steps, None)
    if step is None or step.type not in ("AddV2", "Sub") or step.inputs[0] is not index:
        return False
    return bool(np.any(constant(step.inputs[1])))


def _written(out: Writer, array: Tensor, indices: str, rows: str, spec: Spec) -> str:
    with out.nested():
        items = out.node("Squeeze", rows, int64s(1))
        sizes = out.node("Shape", array, end=1), out.node("Shape", items, start=1)
        fitted = out.node("Expand", array, out.node("Concat", *sizes, axis=0))
        places = out.cast(out.reshaped(indices, [-1, 1]), dtypes.int64)
        some = out.subgraph([], [out.node("ScatterND", fitted, places, items)], [spec])
    with out.nested():
        none = out.subgraph([], [out.name(array)], [spec])
    has_run = out.node("Greater", out.node("Size", indices), np.int64(0))
    return out.node("If", has_run, then_branch=some, else_branch=none)
