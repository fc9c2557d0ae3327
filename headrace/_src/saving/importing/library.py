"""What all the graphs and functions of one file share as they are imported."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np

from headrace._src.formats import op_signatures
from headrace._src.formats.growth import Growth
from headrace._src.formats.op_signatures import Signature
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.saving import translation
from headrace._src.saving.importing import frames, guards
from headrace._src.saving.importing.calls import CALLS
from headrace._src.saving.importing.nodes import BadGraphError, Edge, Node, Nodes

MAX_EXPANSION = 200
"""How many ops there may be for each node of a file, since every call is inlined..."""
FREE_EXPANSION = 200_000
"""...beyond this many."""


class Source(NamedTuple):
    """A graph or a function, ready to be built any number of times."""

    nodes: Nodes
    root: frames.Frame
    analysis: guards.Analysis
    results: list[Edge]
    effects: tuple[Node, ...]


class Library:
    def __init__(self, graph_def: Any, op_defs: Iterable[Any] = ()) -> None:
        """`op_defs` are what the file says of op types, which counts for those that we lack."""
        translation.load_all()
        self.graph_def = graph_def
        self.functions = {each.signature.name: each for each in graph_def.library.function}
        self.resources: dict[tuple[bytes, bytes], Tensor] = {}
        """The variables and tables that nodes share, by container and name."""
        self.gradients: dict[str, Callable[..., Any]] = {}
        """Custom gradients by name. Each takes what finds a tensor by name, then an op's usual."""
        self.trusts_shapes = True
        """Whether the shapes that nodes are marked with still hold."""
        self._op_defs = {each.name: each for each in op_defs}
        self._op_defs |= {name: each.signature for name, each in self.functions.items()}
        self._sources: dict[Any, Source] = {}
        size = len(graph_def.node) + sum(len(each.node_def) for each in self.functions.values())
        self._allowance = FREE_EXPANSION + MAX_EXPANSION * size
        self._inlined_sizes: dict[str, int] = {}
        self._depth = 0
        self.renew_allowance()

    def signature(self, op_type: str) -> Signature | None:
        found = op_signatures.find(op_type)
        if found is None and op_type in self._op_defs:
            try:
                return op_signatures.from_op_def(self._op_defs[op_type])
            except ValueError as error:
                raise BadGraphError(f"{error}.") from None
        return found

    def graph(self) -> Source:
        nodes = Nodes(self.graph_def.node, self.signature)
        root = frames.find_frames(nodes)
        return Source(nodes, root, guards.Analysis(root, named=True), [], ())

    def function(self, name: str, given: Mapping[str, Any]) -> Source:
        """A function, with those values of its attributes that a call gives."""
        if name not in self.functions:
            raise BadGraphError(f"The graph calls a function {name!r} that its library lacks.")
        declared = self.functions[name].signature.attr
        bindings = {x.name: given[x.name] if x.name in given else x.default_value for x in declared}
        key = name, *(value.SerializeToString() for value in bindings.values())
        if key not in self._sources:
            if self._inlined_size(name) > self._allowance:
                raise self._too_large()
            self._sources[key] = self._parsed(self.functions[name], bindings)
        return self._sources[key]

    def _inlined_size(self, name: str, depth: int = 0) -> int:
        """Counting is far quicker than building, so most graphs that are too large stop here."""
        if name not in self.functions or depth > frames.MAX_NESTING:
            return 0
        if name not in self._inlined_sizes:
            self._inlined_sizes[name] = 0  # One that calls itself is refused as it is built.
            nodes = self.functions[name].node_def
            called = (x for node in nodes for x in _called_by(node))
            inner = sum(self._inlined_size(x, depth + 1) for x in called)
            self._inlined_sizes[name] = len(nodes) + inner
        return self._inlined_sizes[name]

    def _parsed(self, function: Any, bindings: Mapping[str, Any]) -> Source:
        signature = function.signature
        arguments = [argument.name for argument in signature.input_arg]
        nodes = Nodes(function.node_def, self.signature, arguments, bindings)
        try:
            results = [nodes.edge(function.ret.get(x.name, "")) for x in signature.output_arg]
            effects = [nodes.node(name) for name in function.control_ret.values()]
        except LookupError as error:
            problem = f"The function {signature.name!r} is malformed: {error.args[0]}."
            raise BadGraphError(problem) from None
        root = frames.find_frames(nodes)
        analysis = guards.Analysis(root, named=False)
        results = list(map(analysis.resolved, results))
        return Source(nodes, root, analysis, results, analysis.awaited(effects))

    def functions_under(self, attrs: Mapping[str, Any]) -> list[Any]:
        """The FunctionDefs that some attributes name, and all that those call."""
        found: dict[str, Any] = {}
        pending = list(_function_names(attrs))
        while pending:
            name = pending.pop()
            if name in self.functions and name not in found:
                found[name] = self.functions[name]
                for node in found[name].node_def:
                    pending += [node.op, *_function_names(node.attr)]
        return list(found.values())

    def spend(self, output_count: int) -> None:
        """Counts a node that is built, once for each of its outputs."""
        self._left -= output_count or 1
        if self._left < 0:
            raise self._too_large()

    def count_arrays(self, op: Operation) -> None:
        try:
            for value in op.attrs.values():
                if type(value) is np.ndarray:
                    self._growth.add(value)
        except ValueError as error:
            raise BadGraphError(f"The graph is too large: {error}.") from None

    def _too_large(self) -> BadGraphError:
        return BadGraphError(
            f"The graph's calls and loops expand to more than {self._allowance:,} nodes or tensors."
        )

    @contextmanager
    def nested(self) -> Iterator[None]:
        """One more level of calls, branches or loops."""
        if self._depth >= frames.MAX_NESTING:
            raise frames.too_deep()
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1

    def renew_allowance(self) -> None:
        self._left = self._allowance
        self._growth = Growth(stored_sizes(self.graph_def))


def stored_sizes(graph_def: Any) -> Iterator[int]:
    for function in graph_def.library.function:
        yield from (node.ByteSize() for node in function.node_def)
    yield from (node.ByteSize() for node in graph_def.node)


def _called_by(node: Any) -> Iterable[str]:
    """A node's type may itself be a function."""
    return _function_names(node.attr) if node.op in CALLS else [node.op]


def _function_names(attrs: Mapping[str, Any]) -> Iterator[str]:
    for value in attrs.values():
        yield from (each.name for each in (value.func, *value.list.func) if each.name)
