"""Copying into a function the part of a graph that leads from some tensors to others."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from headrace._src.graph.building import CONST
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import Operation, is_alias, variable_behind
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import variables

Outside = Callable[[Operation], Tensor | None]
"""For an op with no kernel, such as a variable, what the function is to capture in its place."""


def copy(
    feeds: Mapping[Tensor, Tensor],
    fetches: Sequence[Tensor],
    targets: Sequence[Operation],
    outside: Outside,
) -> list[Tensor]:
    """The default graph's tensors for `fetches`. It runs just what a Session would."""
    excerpt = _Excerpt(feeds, outside)
    needed = _needed(feeds, [*fetches, *targets])
    for op in sorted({getattr(x, "op", x) for x in needed}, key=lambda op: op.serial):
        excerpt.add(op, needed)
    effects = excerpt.copies_of(targets)
    excerpt.graph.effects += effects
    writes = [op for op in excerpt.graph.get_operations() if op.definition.writes]
    with excerpt.graph.control_dependencies(writes):  # A fetched variable is read at the end.
        return list(map(excerpt.value, fetches))


def _needed(feeds: Mapping[Tensor, Tensor], wanted: list[Any]) -> set[Any]:
    found, pending = set(), list(wanted)
    while pending:
        item = pending.pop()
        if item in feeds or item in found:
            continue
        op = getattr(item, "op", item)
        if op.type == "Placeholder" and op.outputs[0] in feeds:
            continue
        found.add(item)
        if op.definition.effect is not Effect.VARIABLE:
            is_one_name = op.definition.renames and item is not op
            pending += [op.inputs[item.value_index]] if is_one_name else op.inputs
            pending += op.control_inputs
    return found


class _Excerpt:
    def __init__(self, feeds: Mapping[Tensor, Tensor], outside: Outside) -> None:
        self.graph: Any = get_default_graph()
        self.graph.ordered = False
        self._outside = outside
        self._tensors = dict(feeds)
        self._ops: dict[Operation, Operation] = {}
        self._keeps_values = all(x.spec.value is None for x in feeds)

    def copies_of(self, ops: Iterable[Operation]) -> list[Operation]:
        return [self._ops[op] for op in ops if op in self._ops]

    def add(self, op: Operation, needed: set[Any]) -> None:
        if op.definition.effect is Effect.VARIABLE or op.type == "Placeholder":
            if (source := self._outside(op)) is None:
                raise ValueError(f"The fetches need {op.outputs[0].name!r}, which is not fed.")
            self._tensors[op.outputs[0]] = self.graph.capture(source)
        elif is_alias(op) and not op.outputs[0].is_handle:
            self._tensors.setdefault(op.outputs[0], self._tensors[op.inputs[0]])
        elif op.definition.renames and op not in needed:
            self._copy(op, [n for n, x in enumerate(op.outputs) if x in needed])
        else:
            self._copy(op, None)

    def _copy(self, op: Operation, kept: list[int] | None) -> None:
        """Of an op that only renames, just the `kept` positions are copied."""
        sources = op.inputs if kept is None else [op.inputs[n] for n in kept]
        outputs = op.outputs if kept is None else [op.outputs[n] for n in kept]
        pairs = list(zip(op.definition.arguments_for(len(sources)), sources, strict=True))
        passing = [x.op for argument, x in pairs if argument.is_variable]
        attrs = dict(op.attrs)
        if "histories" in attrs:
            attrs["histories"] = list(attrs["histories"])
        keeps_values = self._keeps_values or op.definition is CONST
        specs = [x.spec if keeps_values else x.spec._replace(value=None) for x in outputs]
        with self.graph.control_dependencies(self.copies_of([*op.control_inputs, *passing])):
            inputs = [self._handle(x) if a.is_variable else self.value(x) for a, x in pairs]
            name = self.graph.reserve_name(op.name)
            made = self._ops[op] = self.graph.add_op(name, op.definition, inputs, attrs, specs)
        made.gradient_name, made.line = op.gradient_name, op.line
        for old, new in zip(outputs, made.outputs, strict=True):
            self._tensors.setdefault(old, new)

    def _handle(self, reference: Tensor) -> Tensor:
        variable = variable_behind(reference)
        assert variable is not None
        handle = self._tensors.get(variable.outputs[0])
        if handle is None or not handle.is_handle:
            raise ValueError(f"The fetches need the variable {variable.name!r}, but it is fed.")
        return handle

    def value(self, tensor: Tensor) -> Tensor:
        """A reference variable is read where it is used."""
        found = self._tensors[tensor]
        return variables.read(found) if found.is_handle and not tensor.is_handle else found
