"""The variables that are made in a strategy's scope.

A process's replicas share its memory, so a mirrored variable is one plain variable, which they
update together. A sync-on-read variable has a copy for each.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import Any

from headrace._src.distribute.strategies.options import ReduceOp
from headrace._src.distribute.strategies.replicas import Replicas
from headrace._src.distribute.strategies.values import DistributedValues, PerReplica, by_replica
from headrace._src.frontend import initial_values, replication
from headrace._src.frontend.tracking import VARIABLE_VALUE
from headrace._src.frontend.variable_options import VariableAggregation, VariableSynchronization
from headrace._src.frontend.variables import Variable, VariableV1
from headrace._src.graph.building import convert
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.scopes import init_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assignments, gathering, grouping
from headrace._src.ops.assignments import Writer

_DENSE = (assignments.ASSIGN, assignments.ASSIGN_ADD, assignments.ASSIGN_SUB)
_ADDING_ROWS = (assignments.SCATTER_ADD, assignments.SCATTER_SUB)


class DistributedVariable(Variable, DistributedValues):
    def __repr__(self) -> str:
        return by_replica(self, map(Variable.__repr__, self.values))

    @property
    def distribute_strategy(self) -> Any:
        return self._distribute_strategy

    @property
    def _replicas(self) -> Replicas:
        return self._distribute_strategy.extended._replicas

    def _replica(self) -> Any:
        """The context of the replica that is running, if it is one of this variable's."""
        mode = replication.current.mode
        return mode.replica if mode.strategy is self._distribute_strategy else None

    def _aggregated(self, value: Any) -> Any:
        if self.aggregation is VariableAggregation.ONLY_FIRST_REPLICA:
            return self._replicas.first([value])[0]
        if self.aggregation is VariableAggregation.NONE:
            raise ValueError(f"{self.name!r} has no aggregation, so only a replica can read it.")
        if self.aggregation is VariableAggregation.MEAN and self.dtype.is_integer:
            raise ValueError(f"{self.name!r} holds integers, so its aggregation cannot be MEAN.")
        return self._replicas.reduce(ReduceOp[self.aggregation.name], [value])[0]


class MirroredVariable(DistributedVariable):
    """The replicas' updates are combined by its `aggregation`, and applied once."""

    @property
    def values(self) -> tuple[Any, ...]:
        return (self,) * self._replicas.local_count

    def _write(self, writer: Writer, *inputs: Any, **attrs: Any) -> Any:
        replica = self._replica()
        if replica is None or self._replicas.count == 1:
            return super()._write(writer, *inputs, **attrs)
        if self.aggregation is VariableAggregation.NONE and not replica._turns.can_meet:
            # Only the first replica's update counts, so it need not wait for the others.
            if replica._index:
                writer, inputs, attrs = assignments.ASSIGN, (self.read_value(),), {}
            return super()._write(writer, *inputs, **attrs)

        def write_once(strategy: Any, *given: Any) -> Any:
            return self._write(writer, *self._one_update(writer, given), **attrs)

        tensors = [*map(convert, inputs[:-1]), convert(inputs[-1], self.dtype)]
        return replica.merge_call(write_once, tensors)

    def _one_update(self, writer: Writer, inputs: Sequence[Any]) -> Sequence[Any]:
        replicas = self._replicas
        if self.aggregation is VariableAggregation.NONE:
            return [replicas.parts_of(x)[0] for x in inputs]
        if self.aggregation is VariableAggregation.ONLY_FIRST_REPLICA:
            return replicas.first(inputs)
        if writer in _DENSE:
            return [self._aggregated(inputs[0])]
        if writer not in _ADDING_ROWS:
            raise NotImplementedError(
                f"The replicas' {writer.reference.name} updates of {self.name!r} have no "
                f"{self.aggregation.name}. Only scatter_add and scatter_sub can be aggregated."
            )
        indices, rows = map(replicas.parts_of, inputs)
        total = self._aggregated(PerReplica(list(map(IndexedSlices, rows, indices))))
        return [total.indices, total.values]


class SyncOnReadVariable(DistributedVariable):
    """A replica has its own copy. Anywhere else, the value is the copies' `aggregation`."""

    _is_combined = True
    _copies: tuple[Variable, ...]

    @property
    def values(self) -> tuple[Any, ...]:
        return self._copies

    def _own_copy(self) -> Variable | None:
        if replication.current.mode is replication.SAVING:
            return self._copies[0]
        replica = self._replica()
        return None if replica is None else self._copies[replica._index]

    @property
    def handle(self) -> Tensor:  # type: ignore[override]
        own = self._own_copy()
        return (self._copies[0] if own is None else own).handle

    def _combined(self) -> Tensor:
        with self._following_writes():
            return self._aggregated(PerReplica([x.read_value() for x in self._copies]))

    def read_value(self) -> Tensor:
        own = self._own_copy()
        return self._combined() if own is None else own.read_value()

    def sparse_read(self, indices: Any, name: str | None = None) -> Tensor:
        return gathering.gather(self.read_value(), indices, name=name)

    def _now(self) -> Any:
        return self.read_value() if self._is_eager and executing_eagerly() else super()._now()

    def _write(self, writer: Writer, *inputs: Any, **attrs: Any) -> Any:
        if (own := self._own_copy()) is not None:
            return own._write(writer, *inputs, **attrs)
        return self._write_all(writer, *inputs, **attrs)

    def _write_all(self, writer: Writer, *inputs: Any, **attrs: Any) -> Any:
        each = [inputs] * len(self._copies)
        if self.aggregation is VariableAggregation.SUM and self._replicas.count > 1:
            if writer is not assignments.ASSIGN:
                raise ValueError(f"{self.name!r} is a SUM, so outside a replica use only assign.")
            each = [(share,) for share in self._shares(convert(inputs[0], self.dtype))]
        done = [x._write(writer, *own, **attrs) for x, own in zip(self._copies, each, strict=True)]
        later = object.__new__(type(self))
        vars(later).update(vars(self), _written_by=[])
        if not executing_eagerly():
            later._written_by = [grouping.group([x.op for x in done])]
        return later

    def _shares(self, total: Tensor) -> list[Tensor]:
        count, ids = self._replicas.count, self._replicas.ids
        if total.dtype.is_integer:
            return [(total + (count - 1 - id_)) // count for id_ in ids]
        return [total / count] * len(ids)

    def _as_graph_element(self) -> Tensor:
        if self._is_eager:
            return super()._as_graph_element()
        with self.graph.as_default():
            return self._combined() if self._written_by else self._snapshot

    def _serialize_to_tensors(self) -> dict[str, Any]:
        return {VARIABLE_VALUE: self._combined()}

    def _restore_from_tensors(self, restored_tensors: dict[str, Tensor]) -> Any:
        written = self._write_all(assignments.ASSIGN, restored_tensors[VARIABLE_VALUE])
        return written._written_by

    def _keep(self, copies: Sequence[Variable]) -> None:
        self._copies = tuple(copies)
        for each in copies:
            each.handle.owner = weakref.ref(self)
        replication.on_read_variables[id(self)] = self

    def __reduce_ex__(self, protocol: Any) -> Any:
        return object.__new__, (type(self),), {**vars(self), "_written_by": []}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._keep(self._copies)


def create(strategy: Any, next_creator: Callable[..., Any], **kwargs: Any) -> Any:
    """The variable creator of a strategy's scope."""
    synchronization = VariableSynchronization(kwargs.get("synchronization") or 0)
    if synchronization is VariableSynchronization.NONE:
        raise ValueError("Under a strategy, a variable's synchronization cannot be NONE.")
    replicas = strategy.extended._replicas
    if "use_resource" in kwargs:
        kwargs["use_resource"] = True
    if replicas.workers and kwargs.get("initial_value") is not None:
        kwargs["initial_value"] = _from_chief(replicas, kwargs["initial_value"], kwargs["dtype"])
    made = next_creator(**kwargs)
    if type(made) not in (Variable, VariableV1):
        return made  # An outer creator has made something of its own.
    made._distribute_strategy = strategy
    if synchronization is VariableSynchronization.ON_READ:
        _give_copies(made, replicas.local_count)
    else:
        made.__class__ = MirroredVariable  # In place, since collections hold it already.
    return made


def _from_chief(replicas: Replicas, initial_value: Any, dtype: Any) -> Callable[[], Tensor]:
    lifted = initial_values.lifted(initial_value, dtype)

    def value() -> Tensor:
        own = initial_values.as_tensor(lifted, dtype, use_resource=True)
        return replicas.first([own if executing_eagerly() else initial_values.guarded(own)])[0]

    return value


def _give_copies(made: Any, count: int) -> None:
    first = object.__new__(type(made))
    vars(first).update(vars(made))
    with init_scope():
        copies = [first, *(_copy_of(first, index) for index in range(1, count))]
        made.__class__ = SyncOnReadVariable
        del vars(made)["handle"]
        made._keep(copies)
        if not made._is_eager:
            made.initializer = grouping.group([x.initializer for x in copies])
            if made.aggregation is not VariableAggregation.NONE:
                made._snapshot = made._combined()


def _copy_of(first: Variable, index: int) -> Variable:
    return type.__call__(  # No creator is asked, since the program made only one variable.
        VariableV1,
        first.read_value() if first._is_eager else first.initial_value,
        trainable=False,
        collections=[],
        name=f"{first._shared_name}/replica_{index}/",
        use_resource=True,
        shape=first.shape,
    )
