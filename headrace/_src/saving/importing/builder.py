"""Building the nodes of one graph, or of one call of a function, each in the scope it runs in."""

from __future__ import annotations

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from functools import partial
from operator import attrgetter
from typing import Any

from headrace._src.core import dtypes
from headrace._src.frontend.control_flow import truth
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, sources
from headrace._src.ops.imported import predicates
from headrace._src.saving.importing import control
from headrace._src.saving.importing.calls import Made
from headrace._src.saving.importing.frames import LOOP, Frame
from headrace._src.saving.importing.guards import Choice
from headrace._src.saving.importing.library import Library, Source
from headrace._src.saving.importing.nodes import ARGUMENT, BadGraphError, Edge, Node
from headrace._src.saving.importing.ops import Built, NodeBuilder
from headrace._src.saving.importing.scopes import Scope

Results = Callable[[Scope], list[Tensor]]


def inline(library: Library, function: Any, arguments: Sequence[Tensor]) -> Made:
    """Builds the function that a NameAttrList names, in the default graph and name scope."""
    source = library.function(function.name, function.attr)
    if len(arguments) != len(source.nodes.arguments):
        raise BadGraphError(
            f"The function {function.name!r} takes {len(source.nodes.arguments)} arguments, "
            f"but is called with {len(arguments)}."
        )
    scope = get_default_graph().get_name_scope()
    builder = Builder(library, source, f"{scope or 'call'}/")
    with library.nested():
        for node, tensor in zip(source.nodes.arguments, arguments, strict=True):
            builder.bind(node, builder.root, [tensor])
        builder.build_all()
        results = [builder.result(edge, builder.root) for edge in source.results]
        return results, builder.awaited(source.effects, builder.root)


class Builder:
    def __init__(self, library: Library, source: Source, prefix: str) -> None:
        self.root = Scope(get_default_graph(), source.root)
        self.names: Mapping[Node, str] = {}
        """The exact names of the nodes that keep theirs."""
        self.replaced: Mapping[Edge, Tensor] = {}
        """What is to be used in place of some outputs."""
        self._library, self._source, self._prefix = library, source, prefix
        self._built: dict[Node, list[tuple[Scope, Built]]] = defaultdict(list)

    def bind(self, node: Node, scope: Scope, outputs: Sequence[Tensor]) -> None:
        self._built[node].append((scope, Built(outputs)))

    def build_all(self) -> None:
        """Builds every node that always runs, and so all that those need."""
        self._ensure((x for x in self._source.root.nodes if not x.guard), self.root)

    def build_by_name(self, node: Node) -> None:
        """Makes an op for a node that has none, since it is in a branch or only routes."""
        self._library.renew_allowance()
        count = len(node.output_types())
        edges = [node.passes or Edge(node, output) for output in range(count)]

        def results(scope: Scope) -> list[Tensor]:
            scope.graph.effects += self._effects([node], scope)  # type: ignore[attr-defined]
            return [self.result(edge, scope) for edge in edges]

        def make() -> Made:
            if not node.guard:
                return [self.result(edge, self.root) for edge in edges], []
            return self._if_live(node, self.root, results)

        NodeBuilder(self._library, node, self.names[node], True).attempt([], make)

    # Finding what is built

    def _find(self, node: Node, scope: Scope) -> Built | None:
        for owner, built in reversed(self._built.get(node, ())):
            if owner is scope or owner is self.root:
                return built
            if scope.can_use(owner) and not (node.op == "Const" and owner.apart_from(scope)):
                return built
        return None

    def _need(self, node: Node, scope: Scope) -> Built:
        if (built := self._find(node, scope)) is None:
            self._ensure([node], scope)
            built = self._find(node, scope)
        if built is None:
            raise NotImplementedError(f"it needs {node.name!r}, which may not have run")
        return built

    def value(self, edge: Edge, scope: Scope) -> Tensor:
        if self.replaced and edge._replace(after=()) in self.replaced:
            return self.replaced[edge._replace(after=())]
        outputs = self._need(edge.node, scope).outputs
        if edge.output >= len(outputs):
            raise NotImplementedError(f"it needs output {edge.output} of {edge.node.name!r}")
        return scope.reach(outputs[edge.output])

    def awaited(self, nodes: Iterable[Node], scope: Scope) -> list[Operation]:
        return [scope.awaitable(op) for node in nodes for op in self._need(node, scope).after]

    def _effects(self, nodes: Iterable[Node], scope: Scope) -> list[Operation]:
        ops = self.awaited(self._source.analysis.awaited(nodes), scope)
        return list(filter(None, map(scope.graph._awaited, ops)))

    def result(self, edge: Edge, scope: Scope) -> Tensor:
        """A value that leaves a scope, and so must itself wait for what its edge does."""
        tensor, awaited = self.value(edge, scope), self.awaited(edge.after, scope)
        if not awaited:
            return tensor
        with scope.graph.control_dependencies(awaited):
            return sources.identity(tensor)

    # Building

    def _ensure(self, targets: Iterable[Node], scope: Scope) -> None:
        """Builds those of the targets and their ancestors that run whenever `scope` does."""
        missing, pending = set(), list(targets)
        while pending:
            node = pending.pop()
            if node not in missing and node.frame is scope.frame and not self._find(node, scope):
                missing.add(node)
                pending += node.needs
        for node in sorted(missing, key=attrgetter("position")):
            is_due = node.passes is None and node.guard.keys() <= scope.holds
            if is_due and node.op != ARGUMENT and not self._find(node, scope):
                self._built[node].append((scope, built := self._build(node, scope)))
                self._library.spend(len(built.outputs))

    def _build(self, node: Node, scope: Scope) -> Built:
        graph, is_named = scope.graph, scope is self.root and node in self.names
        with graph.name_scope(None):
            name = self.names[node] if is_named else graph.unique_name(self._prefix + node.name)
        maker = NodeBuilder(self._library, node, name, is_named)
        edges = [] if node.op == "Merge" else node.inputs
        try:
            inputs = [self.value(edge, scope) for edge in edges]
            awaited = self.awaited([*node.controls, *(x for e in edges for x in e.after)], scope)
        except NotImplementedError as error:
            return maker.attempt([], partial(_raise, error))
        device = graph.device(node.device) if node.device and is_named else nullcontext()
        with graph.control_dependencies(awaited) if awaited else nullcontext(), device:
            if node.op == LOOP:
                return maker.attempt([], partial(self._loop, node.detail, scope))
            if node.op == "Merge":
                return maker.attempt([], partial(self._merge, node, node.detail, scope))
            if node.op == "StackPopV2":
                return maker.attempt([], lambda: ([self.value(node.detail, scope)], []))
            built = maker.build(inputs, partial(inline, self._library))
        for op in built.after if "_gradient_op_type" in node.attrs else ():
            self._attach_gradient(op, scope)
        return built

    def _attach_gradient(self, op: Operation, scope: Scope) -> None:
        """A custom gradient may use any tensor of the call that its op was built for."""

        def find(name: str) -> Tensor:
            return self.value(self._source.nodes.edge(name), scope)

        if gradient := self._library.gradients.get(op.gradient_name):
            op.definition = dataclasses.replace(op.definition, gradient=partial(gradient, find))
            op.gradient_name = op.type

    # Branches

    def _branch(
        self, scope: Scope, key: Edge, predicate: Edge, if_true: Results, if_false: Results
    ) -> Made:
        sides: list[Scope] = []

        def build(value: bool, results: Results) -> list[Tensor]:
            sides.append(
                scope.child(get_default_graph(), scope.frame, {*scope.holds, (key, value)})
            )
            return results(sides[-1])

        index = casts.cast(~truth(self.result(predicate, scope), "A predicate"), dtypes.int32)
        branches = [partial(build, True, if_true), partial(build, False, if_false)]
        with self._library.nested():
            op, outputs = control.make_case(index, branches, "Case")
        for side in sides:
            side.op = op
        return outputs, [op]

    def _merge(self, node: Node, choice: Choice | int, scope: Scope) -> Made:
        """Each Merge has a Case of its own, so that fetching one runs no more than in TF1."""
        if isinstance(choice, int):
            return [self.result(node.inputs[choice], scope), convert(choice)], []

        def side(inner: Choice | int, scope: Scope) -> list[Tensor]:
            return self._merge(node, inner, scope)[0]

        sides = partial(side, choice.if_true), partial(side, choice.if_false)
        return self._branch(scope, choice.key, choice.predicate, *sides)

    def _if_live(self, node: Node, scope: Scope, results: Results) -> Made:
        """Runs `results` if the node's guard holds. If not, to use one of them is an error."""
        unknown = [(key, edge) for key, edge in node.guard.items() if key not in scope.holds]
        if not unknown:
            return results(scope), []
        (key, value), predicate = min(unknown, key=lambda item: len(item[1].node.guard))
        types: list[dtypes.DType] = []

        def live(inner: Scope) -> list[Tensor]:
            return self._if_live(node, inner, results)[0]

        def dead(inner: Scope) -> list[Tensor]:
            return [predicates.dead(dtype, node.name) for dtype in types]

        if node.op != "StackPushV2":
            types = [dtypes.as_dtype(number) for number in node.output_types()]
        return self._branch(scope, key, predicate, *((live, dead) if value else (dead, live)))

    # Loops

    def _loop(self, frame: Frame, outer: Scope) -> Made:
        if frame.condition is None or frame.condition.passes is None:
            raise NotImplementedError("the loop has no LoopCond")
        holds, bodies = frame.condition.passes, []

        def enter(arguments: list[Tensor], counter: Tensor) -> Scope:
            scope = outer.child(get_default_graph(), frame, outer.holds, counter)
            for merge, argument in zip(frame.merges, arguments, strict=True):
                self.bind(merge, scope, [argument])
            return scope

        def condition(arguments: list[Tensor], counter: Tensor) -> list[Tensor]:
            return [truth(self.result(holds, enter(arguments, counter)), "A loop's condition")]

        def body(arguments: list[Tensor], counter: Tensor) -> list[Tensor]:
            bodies.append(scope := enter(arguments, counter))
            edges = [merge.inputs[1] for merge in frame.merges]
            self._ensure((x for edge in edges for x in (edge.node, *edge.after)), scope)
            results = [self.result(edge, scope) for edge in edges]
            self._build_pushed(scope)
            return results

        initial = [self.result(merge.inputs[0], outer) for merge in frame.merges]
        with self._library.nested():
            op, outputs = control.make_loop(initial, condition, body, "While")
        bodies[-1].op = op
        return outputs, [op]

    def _build_pushed(self, scope: Scope) -> None:
        """What is pushed must be in the body by now, though only a pop will make it run."""

        def build(node: Node, inner: Scope) -> list[Tensor]:
            self._ensure([node], inner)
            return []

        for push in scope.frame.nodes:
            if push.op == "StackPushV2" and push.passes is not None:
                node = push.passes.node
                owners = (owner for owner, _ in self._built.get(node, ()))
                if node.frame is scope.frame and not any(scope in x.lineage() for x in owners):
                    self._if_live(push, scope, partial(build, node))


def _raise(error: Exception) -> Made:
    raise error
