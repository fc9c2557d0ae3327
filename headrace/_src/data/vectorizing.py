"""Rewriting the graph of a function of one element into one of a whole chunk.

What is the same for every element, such as a shape, is computed once. Each other op becomes an op
whose shape rule is the original's, on one row, and whose kernel is its batching rule.
"""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.data.batching_rules import RULES, Call, require_even
from headrace._src.data.sparse_variants import PACK_SPARSE
from headrace._src.graph.building import make_op
from headrace._src.graph.function_graph import Body, FunctionGraph
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation, needed_by
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import control, philox, random

_TRANSFORMS: dict[OpDef, Any] = {
    random.UNIFORM: philox.uniform,
    random.NORMAL: philox.normal,
    random.UNIFORM_INT: random.integers_between,
}


class _Value(NamedTuple):
    tensor: Tensor
    is_batched: bool


class _NoRuleError(Exception):
    pass


def counters(op: Operation) -> int | None:
    """How far each run of a random op moves its stream, if that is known."""
    size = shapes.size(op.outputs[0].spec.shape)
    is_plain = op.definition in (*_TRANSFORMS, random.TRUNCATED_NORMAL)
    return size and size * philox.COUNTERS_PER_ELEMENT if is_plain else None


def vectorize(
    graph: FunctionGraph, results: Sequence[Tensor], strides: Mapping[Operation, int]
) -> tuple[FunctionGraph, list[Tensor]] | None:
    """A graph and its results, or None if an op has no rule.

    Its arguments are the numbers of the calls, the start of the stream of each random op in
    `strides`, and the columns. It has the same captures.
    """
    with Graph().as_default():
        target = FunctionGraph(f"{graph.name}_vectorized", ordered=True)
        with target.as_default():
            try:
                return target, _Rewriter(target, strides).function(graph, results)
            except _NoRuleError:
                return None


def _row(spec: Spec, is_batched: bool) -> Spec:
    return Spec(spec.dtype, spec.shape and spec.shape[1:]) if is_batched else spec


def _rows(spec: Spec, count: int | None) -> Spec:
    return Spec(spec.dtype, None if spec.shape is None else (count, *spec.shape))


class _Rewriter:
    def __init__(self, target: FunctionGraph, strides: Mapping[Operation, int]) -> None:
        self._target, self._strides = target, strides
        self._numbers = target.add_argument(Spec(dtypes.uint64, (None,)))
        self._streams = {op: target.add_argument(Spec(dtypes.uint64, (3,))) for op in strides}

    def function(self, graph: FunctionGraph, results: Sequence[Tensor]) -> list[Tensor]:
        target = self._target
        values = {
            x: _Value(target.add_argument(_rows(x.spec, None)), True) for x in graph.arguments
        }
        for _, inside in graph.captures:
            values[inside] = _Value(target._add_capture(inside, inside.is_handle), False)
        return list(map(self._batched, self._body(values, results, graph.effects)))

    def _body(
        self, values: dict[Tensor, _Value], results: Sequence[Tensor], effects: Iterable[Operation]
    ) -> list[_Value]:
        for op in needed_by(results, effects):
            if not (op.outputs and op.outputs[0] in values):
                made = self._op(op, [values[x] for x in op.inputs])
                values.update(zip(op.outputs, made, strict=False))
        return [values[x] for x in results]

    def _batched(self, value: _Value) -> Tensor:
        if value.is_batched:
            return value.tensor
        repeated = make_op(_REPEAT, self._numbers, value.tensor)
        repeated.line = value.tensor.op.line
        return repeated.outputs[0]

    def _op(self, op: Operation, inputs: Sequence[_Value]) -> list[_Value]:
        if op.type == "Reshape" and inputs[1].is_batched:  # As to a size that a record holds.
            inputs = [inputs[0], _Value(make_op(_COMMON, inputs[1].tensor).outputs[0], False)]
        tensors, flags = [x.tensor for x in inputs], [x.is_batched for x in inputs]
        if op.type == control.CASE:
            return self._case(op, inputs)
        makes_variant = any(x.dtype is dtypes.variant for x in op.outputs)
        if "bodies" in op.attrs or (makes_variant and op.definition is not PACK_SPARSE):
            raise _NoRuleError
        if op.definition.effect is Effect.RANDOM:
            if any(flags) or op.definition not in _TRANSFORMS or op not in self._streams:
                raise _NoRuleError
            definition = _drawing(op.definition, op.attrs, self._strides[op])
            drawn = make_op(definition, self._numbers, self._streams.pop(op), *tensors)
            drawn.line = op.line
            return [_Value(drawn.outputs[0], True)]
        definition, varies = op.definition, [False] * len(op.outputs)
        if any(flags):
            varies = _varying_outputs(op, flags)
            definition = _on_rows(definition, flags, varies)
        pairs = zip(op.outputs, varies, strict=True)
        specs = [_rows(x.spec, None) if is_batched else x.spec for x, is_batched in pairs]
        name = self._target.unique_name(op.name)
        made = self._target.add_op(name, definition, tensors, op.attrs, specs)
        made.line = op.line
        return list(map(_Value, made.outputs, varies))

    def _case(self, op: Operation, inputs: Sequence[_Value]) -> list[_Value]:
        """Every branch runs, which is safe since they have no effects but to fail."""
        bodies: Sequence[Body] = op.attrs["bodies"]
        branches = [
            self._body({x: inputs[n] for n, x in b.parameters.items()}, b.results, b.graph.effects)
            for b in bodies
        ]
        if len(branches) == 1:
            return branches[0]
        index = self._batched(inputs[0])
        columns = ([self._batched(x) for x in choices] for choices in zip(*branches, strict=True))
        chosen = [make_op(_CHOOSE, index, choices) for choices in columns]
        for made in chosen:
            made.line = op.line
        return [_Value(made.outputs[0], True) for made in chosen]


def _varying_outputs(op: Operation, flags: Sequence[bool]) -> list[bool]:
    """Which outputs have a row for each element, if the inputs that `flags` marks do."""
    if op.definition.reads_shape_only:
        return [False] * len(op.outputs)
    if (rule := RULES.get(op.type)) is None or (shared := rule.shared_outputs(op)) is None:
        raise _NoRuleError
    arguments = op.definition.arguments_for(len(flags))
    for position in np.flatnonzero(flags).tolist():
        if arguments[position].is_static or position not in (rule.positions or [position]):
            raise _NoRuleError
    return [position not in shared for position in range(len(op.outputs))]


def _on_rows(definition: OpDef, flags: Sequence[bool], varies: Sequence[bool]) -> OpDef:
    rule = RULES.get(definition.name)

    def infer(*specs: Spec, **attrs: Any) -> Sequence[Spec]:
        outputs = definition.output_specs(list(map(_row, specs, flags)), attrs)
        count = _count_in(specs[flags.index(True)])
        return [_rows(x, count) if flag else x for x, flag in zip(outputs, varies, strict=True)]

    def kernel(*inputs: Any, **attrs: Any) -> Any:
        call = Call(definition, inputs, flags, attrs)
        if rule is not None:
            return rule.run(call)
        return call.run(*(x[0, ...] if flag else x for x, flag in zip(inputs, flags, strict=True)))

    return dataclasses.replace(definition, infer=infer, kernel=kernel, renames=False)


def _count_in(spec: Spec) -> int | None:
    return spec.shape[0] if spec.shape else None


def _drawing(definition: OpDef, attrs: Mapping[str, Any], stride: int) -> OpDef:
    """A random op that gives each row what the call of that number would draw."""

    def infer(numbers: Spec, stream: Spec, *inputs: Spec) -> Spec:
        return _rows(definition.output_specs(inputs, attrs)[0], _count_in(numbers))

    def kernel(numbers: Array, stream: Array, shape: np.ndarray, *bounds: Array) -> Array:
        dtype = bounds[0].dtype if bounds else attrs["dtype"].numpy
        rows, size = numbers.shape[0], math.prod(shape.tolist())
        if not size:
            return np.zeros((rows, *shape.tolist()), dtype)
        width = -(-size // philox.per_counter(dtype))
        starts = numbers.reshape(rows, 1) * np.uint64(stride)
        offsets = (starts + primitives.iota(width, np.uint64, like=stream)).reshape(-1)
        columns = _TRANSFORMS[definition](philox.words_at(stream, offsets), dtype, *bounds)
        return np.stack(columns, -1).reshape(rows, -1)[:, :size].reshape(rows, *shape.tolist())

    return OpDef(
        definition.name, f"numbers: uint64, stream: uint64, {definition.inputs}", infer, kernel
    )


def _infer_choice(index: Spec, *choices: Spec) -> Spec:
    return control.common_spec(choices)


def _choose(index: Array, *choices: Array) -> Array:
    result = choices[-1]
    if any(choice.shape != result.shape for choice in choices):
        raise ValueError("the branches' results differ in shape")
    index = index.reshape(index.shape + (1,) * (result.ndim - 1))
    for position, choice in enumerate(choices[:-1]):
        result = np.where(index == position, choice, result)
    return result


def _common_row(rows: np.ndarray) -> np.ndarray:
    require_even(rows.reshape(len(rows), -1))
    return rows[0, ...]


_COMMON = OpDef("CommonRow", "rows: T", lambda rows: _row(rows, True), _common_row, compiles=False)
_REPEAT = OpDef(
    "RepeatForEachElement",
    "numbers: uint64, value: T",
    lambda numbers, value: _rows(value, _count_in(numbers)),
    lambda numbers, value: np.broadcast_to(value, (*numbers.shape, *value.shape)),
    moves_data=True,
)
_CHOOSE = OpDef(
    "ChooseBranch", "index: int32, choices: list T", _infer_choice, _choose, moves_data=True
)
