"""Case and While ops from callbacks that build their bodies, for both of TensorFlow's systems.

A file does not say which of a loop's variables keep their shapes, or never change, or only collect
values for a gradient. So the body is built, looked at, and built again until nothing new is learnt.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.function_graph import FunctionGraph
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control, lists
from headrace._src.ops.imported import list_editing

Builder = Callable[[list[Tensor], Tensor], Sequence[Tensor]]
"""(the loop's variables, its counter) to results, in the default graph."""


def _origin(tensor: Tensor) -> Tensor:
    """What `tensor` is a copy of. The default graph must still wait for all that the copy did."""
    graph: Any = get_default_graph()
    tensor = graph.capture(tensor)
    while tensor.op.type == "Identity" or tensor.op.definition.renames:
        graph.effects += tensor.op.control_inputs
        tensor = tensor.op.inputs[tensor.value_index]
    return tensor


def _as_list_like(x: Tensor, model: Tensor) -> Tensor:
    """An empty list in place of TF1's zero gradient for one, or of a TF2 optional with no value."""
    if model.spec.element is None or not (x.spec.element is None or list_editing.is_empty(x)):
        return x
    return lists.reserve(0, model.spec.element)


def _check_alike(first: Tensor | Spec, second: Tensor, what: str) -> None:
    if first.dtype is not second.dtype:
        raise TypeError(f"{what} is both {first.dtype.name} and {second.dtype.name}")


def make_case(
    index: Any, branches: Sequence[Callable[[], Sequence[Tensor]]], name: str
) -> tuple[Operation, list[Tensor]]:
    """The op, and the results. One that every branch just passes on does not go through it."""
    graphs = [FunctionGraph(f"{name}/branch_{n}") for n in range(len(branches))]
    results = []
    for graph, build in zip(graphs, branches, strict=True):
        with graph.as_default():
            results.append(build())
    if len({len(each) for each in results}) != 1:
        raise ValueError("its branches have different numbers of results")
    columns = list(zip(*results, strict=True))
    passed = [_passed_on(graphs, column) for column in columns]
    rows: list[list[Tensor]] = [[] for _ in graphs]
    for column in (column for column, same in zip(columns, passed, strict=True) if same is None):
        listed = [x for x in column if x.spec.element is not None]
        model = min(listed, key=list_editing.is_empty, default=column[0])
        for graph, row, x in zip(graphs, rows, column, strict=True):
            with graph.as_default():
                row.append(graph.capture(_as_list_like(x, model)))
            _check_alike(model, row[-1], "a result")
    op = control.make_case(index, list(zip(graphs, rows, strict=True)), name=name)
    outputs = iter(op.outputs)
    return op, [next(outputs) if same is None else same for same in passed]


def _passed_on(graphs: Sequence[FunctionGraph], column: Sequence[Tensor]) -> Tensor | None:
    """The variable's handle that each branch gives, if they give handles."""
    if not any(x.is_handle for x in column):
        return None
    outside = []
    for graph, x in zip(graphs, column, strict=True):
        with graph.as_default():
            origin = _origin(x)
        outside += [source for source, inside in graph.captures if inside is origin]
    if len(outside) != len(column) or any(x is not outside[0] for x in outside):
        raise NotImplementedError("it chooses between resources")
    return outside[0]


class _Use(enum.Enum):
    CARRIED = enum.auto()
    FIXED = enum.auto()
    PUSHED = enum.auto()
    """A list that starts empty and gets an item in each iteration: a history."""
    POPPED = enum.auto()


class _Variable:
    def __init__(self, initial: Tensor) -> None:
        self.initial = initial
        self.spec = initial.spec._replace(value=None)
        self.use = _Use.FIXED if initial.is_handle else _Use.CARRIED

    def at(self, iteration: Tensor) -> Tensor:
        """Its value in a body or a condition."""
        if self.use is _Use.CARRIED:
            return get_default_graph().add_argument(self.spec)  # type: ignore[attr-defined]
        return self.final(iteration, None, None) if self.use is _Use.POPPED else self.initial

    def final(self, count: Tensor, op: Any, result: Any) -> Tensor:
        if self.use is _Use.POPPED:
            return list_editing.prefix(self.initial, list_editing.length(self.initial) - count)
        if self.use is _Use.PUSHED:
            return list_editing.prefix(control.history(op, result), count)
        return self.initial

    def learn_use(self, argument: Tensor, result: Tensor, is_used_elsewhere: bool) -> bool:
        if self.use is not _Use.CARRIED:
            return False
        origin = _origin(result)
        edits = any(x is argument for x in origin.op.inputs[:1])
        if origin is argument:
            self.use = _Use.FIXED
        elif edits and origin.op.definition is list_editing.POP:
            self.use = _Use.POPPED
        elif edits and origin.op.definition is list_editing.PUSH:
            is_private = len(argument.consumers()) == 1 and not is_used_elsewhere
            if is_private and list_editing.is_empty(self.initial):
                self.use = _Use.PUSHED
        return self.use is not _Use.CARRIED

    def learn_spec(self, result: Tensor) -> bool:
        before = self.spec
        if self.use is _Use.CARRIED:
            if before.element is None and result.spec.element is not None:
                with self.initial.graph.as_default():
                    self.__init__(lists.reserve(0, result.spec.element))  # type: ignore[misc]
            elif result.spec.element is not None or before.element is None:
                _check_alike(before, result, "a loop variable")
                self.spec = control.common_spec([before, result.spec])
        return self.spec != before

    def kept(self, result: Tensor) -> Tensor:
        """What the body must give of `result`, as a tensor of its own."""
        graph = get_default_graph()
        if self.use is _Use.CARRIED:
            return graph.capture(_as_list_like(result, self.initial))
        origin = _origin(result)
        if self.initial.is_handle and origin is not graph.capture(self.initial):
            raise NotImplementedError("a loop variable is one resource and then another")
        return origin.op.inputs[1] if self.use is _Use.PUSHED else origin


def make_loop(
    initial: Sequence[Tensor], condition: Builder, body: Builder, name: str
) -> tuple[Operation, list[Tensor]]:
    """The op, and the variables' last values. The last body that was built is the op's."""
    variables = [_Variable(x) for x in initial]
    while True:
        test, tested, (holds,) = _attempt(f"{name}/cond", variables, condition)
        step, arguments, results = _attempt(f"{name}/body", variables, body)
        if len(results) != len(variables):
            raise ValueError(f"its body gives {len(results)} of {len(variables)} variables")
        with step.as_default():
            if not _learn(variables, tested, arguments, results):
                kept = [x.kept(result) for x, result in zip(variables, results, strict=True)]
                following = step.arguments[0] + 1
                break
    carried = [n for n, variable in enumerate(variables) if variable.use is _Use.CARRIED]
    op = control.make_while(
        (test, control.finish(test, [holds])),
        (step, [following, *(kept[n] for n in carried)]),
        [0, *(variables[n].initial for n in carried)],
        name,
    )
    outputs = dict(zip(carried, op.outputs[1:], strict=True))
    finals = enumerate(zip(variables, kept, strict=True))
    return op, [
        outputs[n] if n in outputs else x.final(op.outputs[0], op, y) for n, (x, y) in finals
    ]


def _attempt(
    name: str, variables: Sequence[_Variable], build: Builder
) -> tuple[FunctionGraph, list[Tensor], Sequence[Tensor]]:
    graph = FunctionGraph(name)
    with graph.as_default():
        counter = graph.add_argument(Spec(dtypes.int32, ()))
        arguments = [variable.at(counter) for variable in variables]
        return graph, arguments, build(arguments, counter)


def _learn(
    variables: Sequence[_Variable],
    tested: Sequence[Tensor],
    arguments: Sequence[Tensor],
    results: Sequence[Tensor],
) -> bool:
    """Shapes are loosened last, since knowing what is fixed may show that they need not be."""
    returned = set(results)
    rows = list(zip(variables, tested, arguments, results, strict=True))
    uses = [
        variable.learn_use(
            x, y, x in returned or (t is not variable.initial and bool(t.consumers()))
        )
        for variable, t, x, y in rows
    ]
    return any(uses) or any([variable.learn_spec(y) for variable, _, _, y in rows])  # noqa: C419
