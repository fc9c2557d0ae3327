"""Case as If, and While as Loop."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export.model import body_ops
from headrace._src.export.onnx.writer import OPS, Value, Writer, value_info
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
    specs = [x.spec for x in op.outputs]
    count = len(specs)
    initial, captured = inputs[:count], inputs[count:]
    (starts,) = _results(out, condition, inputs)
    with out.nested():
        parameters = [Spec(dtypes.int64, ()), _FLAG, *specs]
        infos = [value_info(out.fresh_name(), spec) for spec in parameters]
        results = _results(out, body, [*(info.name for info in infos[2:]), *captured])
        (goes_on,) = _results(out, condition, [*results, *captured])
        graph = out.subgraph(infos, [goes_on, *results], [_FLAG, *specs])
    return out.node_of(count, "Loop", None, starts, *initial, body=graph)
