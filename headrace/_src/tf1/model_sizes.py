"""Of TF1's `tf.profiler`, the counts that need no run: parameters, and arithmetic."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple, Self

from headrace._src.formats import files
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor

_ONE_FOR_EACH_RESULT = """
    Add AddV2 BiasAdd Equal Greater GreaterEqual Less LessEqual Log Maximum Minimum Mul Neg NotEqual
    Pow RealDiv Reciprocal Square Sub
"""
_COUNTS = ("params", "float_ops")


def _size(tensor: Tensor) -> int:
    """As in TensorFlow, an op with a shape that is not known counts for nothing."""
    return tensor.shape.num_elements() or 0


def _products(op: Operation, operand: int, axes: slice) -> int:
    """A multiplication and an addition for each term of each result."""
    terms = (op.inputs[operand].spec.shape or (0, 0))[axes]
    return 2 * _size(op.outputs[0]) * math.prod(size or 0 for size in terms)


def _matmul(op: Operation) -> int:
    is_flipped = op.attrs.get("transpose_a") or op.attrs.get("adj_x")
    return _products(op, 0, slice(-2, -1) if is_flipped else slice(-1, None))


def _pooling(op: Operation) -> int:
    return _size(op.outputs[0]) * math.prod(op.get_attr("ksize"))


_FLOAT_OPS: dict[str, Callable[[Operation], int]] = {
    **dict.fromkeys(_ONE_FOR_EACH_RESULT.split(), lambda op: _size(op.outputs[0])),
    **dict.fromkeys(("MatMul", "BatchMatMul", "BatchMatMulV2"), _matmul),
    **dict.fromkeys(("AvgPool", "MaxPool"), _pooling),
    "Conv2D": lambda op: _products(op, 1, slice(3)),
    "DepthwiseConv2dNative": lambda op: _products(op, 1, slice(2)),
    "Mean": lambda op: _size(op.inputs[0]),
    "Softmax": lambda op: 5 * _size(op.outputs[0]),
    "Sum": lambda op: max(_size(op.inputs[0]) - _size(op.outputs[0]), 0),
}


class ProfileOptionBuilder:
    """Makes the `options` of `profile`."""

    def __init__(self, options: dict[str, Any] | None = None) -> None:
        self._options = dict(options or {})

    @staticmethod
    def trainable_variables_parameter() -> dict[str, Any]:
        return {"select": ["params"], "output": "stdout"}

    @staticmethod
    def float_operation() -> dict[str, Any]:
        return {"select": ["float_ops"], "output": "stdout"}

    def _with(self, **options: Any) -> Self:
        self._options |= options
        return self

    def select(self, attributes: list[str]) -> Self:
        return self._with(select=list(attributes))

    def with_empty_output(self) -> Self:
        return self._with(output="none")

    def with_stdout_output(self) -> Self:
        return self._with(output="stdout")

    def with_file_output(self, outfile: Any) -> Self:
        return self._with(output=f"file:outfile={outfile}")

    def build(self) -> dict[str, Any]:
        return dict(self._options)


class Totals(NamedTuple):
    name: str
    total_parameters: int
    total_float_ops: int


def profile(
    graph: Any = None,
    run_meta: Any = None,
    op_log: Any = None,
    cmd: str = "scope",
    options: Any = 0,
) -> Totals:
    """Prints and gives the trainable parameters, or the arithmetic of every op of a graph."""
    options = options or ProfileOptionBuilder.trainable_variables_parameter()
    chosen = options.get("select", _COUNTS[:1])
    others = (set(chosen) - set(_COUNTS)) | (options.keys() - {"select", "output"})
    if others or op_log is not None or cmd not in ("scope", "op", "graph"):
        raise NotImplementedError(
            f"tf.profiler.profile counts {_COUNTS} only, and does not take "
            f"{sorted(others) or 'op_log or this cmd'}. For times, use `headrace profile`."
        )
    graph = graph or get_default_graph()
    counts: dict[str, Counter[str]] = {kind: Counter() for kind in _COUNTS}
    for variable in graph.get_collection(GraphKeys.TRAINABLE_VARIABLES):
        counts["params"][variable.op.name] = _size(variable)
    for op in graph.get_operations():
        if op.type in _FLOAT_OPS:
            counts["float_ops"][op.type if cmd == "op" else op.name] += _FLOAT_OPS[op.type](op)
    _report({kind: +counts[kind] for kind in chosen}, options.get("output", "stdout"))
    return Totals("_TFProfRoot", *(counts[kind].total() for kind in _COUNTS))


TRAINABLE_VARS_PARAMS_STAT_OPTIONS = ProfileOptionBuilder.trainable_variables_parameter()
FLOAT_OPS_OPTIONS = ProfileOptionBuilder.float_operation()


def print_model_analysis(
    graph: Any,
    run_meta: Any = None,
    op_log: Any = None,
    tfprof_cmd: str = "scope",
    tfprof_options: Any = 0,
) -> Totals:
    """`profile`, as `tf.contrib.tfprof` spelled it."""
    return profile(graph, run_meta, op_log, tfprof_cmd, tfprof_options)


def _report(counts: dict[str, Counter[str]], output: str) -> None:
    lines = [
        f"{count:>15,}  {name}\n"
        for kind, by_name in counts.items()
        for name, count in [(f"{kind} in all", by_name.total()), *by_name.most_common()]
    ]
    if output.startswith("file:outfile="):
        files.write_atomically(output.removeprefix("file:outfile="), "".join(lines).encode())
    elif output != "none":
        print(end="".join(lines))
