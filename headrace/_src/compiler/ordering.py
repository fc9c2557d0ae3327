"""Which ops a step needs, and the one order that they run in.

Where the graph leaves a read and a write of a variable unordered, the read comes first.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from headrace._src.core import errors, shapes
from headrace._src.graph.operation import Operation, describe_failure, is_alias, variable_behind
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor


def _invalid(op: Operation, problem: str) -> errors.InvalidArgumentError:
    return errors.InvalidArgumentError(
        None, op, describe_failure(op.type, op.name, op.line, problem)
    )


class Dataflow:
    """A graph as it looks once some of its tensors are fed."""

    def __init__(self, feeds: Sequence[Tensor]) -> None:
        self._fed = set(feeds)

    def resolve(self, tensor: Tensor) -> Tensor:
        while tensor not in self._fed and (tensor.op.definition.renames or is_alias(tensor.op)):
            tensor = tensor.op.inputs[tensor.value_index]
        return tensor

    def variable(self, op: Operation, reference: Tensor) -> Operation:
        variable = variable_behind(reference)
        assert variable is not None
        if variable.outputs[0] in self._fed:
            raise _invalid(op, f"it needs the variable {variable.name!r} itself, but that is fed")
        return variable

    def dependencies(self, op: Operation) -> list[Operation]:
        return self._needed_for(op.inputs, op.control_inputs)

    def _needed_for(self, tensors: Iterable[Tensor], ops: Iterable[Operation]) -> list[Operation]:
        """What makes `tensors`, and `ops`, seeing through the ops that only rename."""
        found, seen = [], set()
        pending: list[Tensor | Operation] = [*tensors, *ops]
        while pending:
            item = pending.pop()
            if item in self._fed or item in seen:
                continue
            seen.add(item)
            op = item.op if isinstance(item, Tensor) else item
            if op.definition.renames:
                pending += [op.inputs[item.value_index]] if isinstance(item, Tensor) else op.inputs
                pending += op.control_inputs
            elif not self._is_fed_source(op):
                found.append(op)
        return found

    def _is_fed_source(self, op: Operation) -> bool:
        return op.type == "Placeholder" and op.outputs[0] in self._fed

    def prune(self, fetches: Sequence[Tensor], targets: Sequence[Operation]) -> list[Operation]:
        """The ops that the fetches and targets need, in the order they were made."""
        needed = set(self._needed_for(fetches, targets))
        pending = list(needed)
        while pending:
            fresh = set(self.dependencies(pending.pop())) - needed
            needed |= fresh
            pending += fresh
        ops = sorted(needed, key=lambda op: op.serial)
        for op in ops:
            if op.type == "Placeholder" and not any(x.definition.unrunnable for x in ops):
                dtype, shape = op.outputs[0].dtype.name, shapes.describe(op.outputs[0].spec.shape)
                problem = f"You must feed a value for placeholder tensor {op.name!r}"
                raise _invalid(op, f"{problem} with dtype {dtype} and shape {shape}")
        return ops

    def variables_read(self, op: Operation) -> set[Operation]:
        """The variables whose values `op` takes, leaving out those that it writes."""
        if is_alias(op):
            return set()
        sources = [self.resolve(tensor) for tensor in op.inputs]
        read = {t.op for t in sources if t.op.definition.effect is Effect.VARIABLE}
        return read - self.variables_written(op)

    def variables_written(self, op: Operation) -> set[Operation]:
        if not op.definition.writes:
            return set()
        pairs = zip(op.definition.arguments_for(len(op.inputs)), op.inputs, strict=True)
        return {self.variable(op, tensor) for argument, tensor in pairs if argument.is_variable}

    def order(self, ops: list[Operation]) -> list[Operation]:
        return _Ordering(self, ops).run()


class _Ordering:
    """A topological sort that takes a write only when nothing else is ready."""

    def __init__(self, dataflow: Dataflow, ops: list[Operation]) -> None:
        self._dataflow = dataflow
        self._users: dict[Operation, list[Operation]] = defaultdict(list)
        self._waiting: dict[Operation, int] = {}
        self._readers: dict[Operation, set[Operation]] = defaultdict(set)
        self._ready: list[tuple[bool, int, Operation]] = []
        for op in ops:
            dependencies = set(dataflow.dependencies(op))
            self._waiting[op] = len(dependencies)
            for dependency in dependencies:
                self._users[dependency].append(op)
            for variable in dataflow.variables_read(op):
                self._readers[variable].add(op)
            if not dependencies:
                self._make_ready(op)

    def run(self) -> list[Operation]:
        order = []
        while self._ready:
            op = self._take()
            order.append(op)
            for variable in self._dataflow.variables_read(op):
                self._readers[variable].discard(op)
            for user in self._users[op]:
                self._waiting[user] -= 1
                if self._waiting[user] == 0:
                    self._make_ready(user)
        return order

    def _make_ready(self, op: Operation) -> None:
        heapq.heappush(self._ready, (op.definition.effect is Effect.WRITES, op.serial, op))

    def _take(self) -> Operation:
        """The earliest ready op that overtakes no read, or if each would, the earliest."""
        passed = []
        while self._ready and self._overtakes_a_read(self._ready[0][2]):
            passed.append(heapq.heappop(self._ready))
        chosen = heapq.heappop(self._ready) if self._ready else passed.pop(0)
        for entry in passed:
            heapq.heappush(self._ready, entry)
        return chosen[2]

    def _overtakes_a_read(self, op: Operation) -> bool:
        written = self._dataflow.variables_written(op)
        readers = {reader for variable in written for reader in self._readers[variable]}
        seen, pending = {op}, [op]
        while readers and pending:
            fresh = set(self._users[pending.pop()]) - seen
            readers -= fresh
            seen |= fresh
            pending += fresh
        return bool(readers)
