"""Synchronous training: workers deliver gradients, and a thread of the chief applies their mean."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable
from typing import Any

from headrace._src.core import devices, dtypes, errors
from headrace._src.frontend import variable_functions
from headrace._src.frontend.variables import Variable, VariableV1
from headrace._src.graph.building import apply, convert, graph_of, op_scope
from headrace._src.graph.indexed_slices import IndexedSlices
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys, colocate_with, control_dependencies
from headrace._src.graph.tensor import Tensor
from headrace._src.library.accumulators import (
    ConditionalAccumulator,
    SparseConditionalAccumulator,
    as_int64,
)
from headrace._src.library.optimizer import Optimizer
from headrace._src.library.queues.runners import QueueRunner, refuse_eager
from headrace._src.ops import grouping, sources
from headrace._src.ops.replicas import accumulators, barrier
from headrace._src.ops.resources import new_resource
from headrace._src.ops.variables import is_variable_initialized
from headrace._src.training.hooks import SessionRunHook


class SyncReplicasOptimizer(Optimizer):
    """Makes each update from `replicas_to_aggregate` gradients of the same weights.

    If that is all the workers, each gives exactly one, and they are summed in the order of the
    workers' devices. Any further workers are backups, and the slowest gradients are dropped.
    """

    def __init__(
        self,
        opt: Optimizer,
        replicas_to_aggregate: int,
        total_num_replicas: int | None = None,
        variable_averages: Any = None,
        variables_to_average: Any = None,
        use_locking: bool = False,
        name: str = "sync_replicas",
    ) -> None:
        super().__init__(use_locking, name)
        self._opt, self._required = opt, replicas_to_aggregate
        self._replicas = replicas_to_aggregate if total_num_replicas is None else total_num_replicas
        self._averages, self._averaged = variable_averages, variables_to_average
        self._barrier: Any = None

    def compute_gradients(self, *args: Any, **kwargs: Any) -> list[tuple[Any, Variable]]:
        return self._opt.compute_gradients(*args, **kwargs)

    def apply_gradients(  # type: ignore[override]
        self,
        grads_and_vars: Iterable[tuple[Any, Variable]],
        global_step: Variable | None = None,
        name: str | None = None,
    ) -> Any:
        """What a worker runs: it delivers the gradients, and waits until there are new weights."""
        refuse_eager("SyncReplicasOptimizer")
        pairs = [(grad, var) for grad, var in grads_and_vars if grad is not None]
        if not pairs:
            raise ValueError("No gradients provided for any variable.")
        if global_step is None:
            raise ValueError("SyncReplicasOptimizer needs a global_step.")
        with graph_of(global_step).as_default():
            self._global_step = global_step
            self._add_state(pairs)
            with op_scope(name, self._name):
                train_op = self._add_delivery(pairs)
            self._add_update()
            self._add_initializers()
            trained = graph_of().get_collection_ref(GraphKeys.TRAIN_OP)
            trained[trained.index(self._update_op)] = train_op.op
            graph_of().synchronous_ops.update([train_op.op, self._sync_op])
        return train_op

    def _add_state(self, pairs: list[tuple[Any, Variable]]) -> None:
        anchor = sources.no_op()
        self._worker = anchor.device
        with colocate_with(anchor):
            self._local_step = _local_variable(-1, "sync_rep_local_step")
            has_turns = self._required > self._replicas
            self._turn = _local_variable(0, "sync_rep_turn") if has_turns else None
        self._accumulators = [(_accumulator_for(grad, var), var) for grad, var in pairs]
        with colocate_with(self._global_step):
            self._barrier = new_resource(
                barrier.BARRIER,
                "sync_token_q",
                shared_name=f"{min(var.name for _, var in pairs)}/sync_token_q",
                required=self._required,
                replicas=self._replicas,
            )

    def _add_delivery(self, pairs: list[tuple[Any, Variable]]) -> Any:
        """All that follows the gradients is on the servers, but for noting the next round."""
        with colocate_with(self._local_step):
            place = [
                sources.identity(self._local_step),
                as_int64(0 if self._turn is None else self._turn),
            ]
        deliveries = [
            apply(
                accumulators.APPLY_FROM,
                x.accumulator_ref,
                *place,
                _parts(grad),
                worker=self._worker,
            )
            for (x, _), (grad, _) in zip(self._accumulators, pairs, strict=True)
        ]
        with control_dependencies(deliveries):
            arrival = apply(barrier.ARRIVE, self._barrier, *place, worker=self._worker)
        next_round, self._next_turn, self._cut_is_due = arrival
        return self._move_to(next_round, self._next_turn)

    def _local_ops(self) -> list[Operation]:
        return [x.op for x in (self._local_step, self._turn) if x is not None]

    def _move_to(self, round_: Tensor, turn: Any) -> Any:
        with control_dependencies([] if self._turn is None else [self._turn.assign(turn)]):
            return self._local_step.assign(round_)

    def _add_update(self) -> None:
        """No weight changes until the gradients of a whole round are all in."""
        step, tokens = self._global_step, max(self._required, self._replicas)
        with colocate_with(step):
            round_ = self._collected = apply(barrier.COLLECT, self._barrier, as_int64(step))
        with control_dependencies([round_]):
            means = [(self._take(accumulator, var), var) for accumulator, var in self._accumulators]
        with graph_of().device(None), graph_of().device(step.device):
            done = self._update_op = self._opt.apply_gradients(means, step)
            if self._averages is not None:
                with control_dependencies([done]), graph_of().name_scope(None):
                    done = self._averages.apply(self._averaged)
        with control_dependencies([done]):
            self._sync_op = apply(barrier.ADVANCE, self._barrier, round_, tokens=tokens).op
        self._end, self._abort = (
            apply(barrier.CLOSE, self._barrier, is_final=is_final) for is_final in (True, False)
        )
        self._chief_queue_runner = _ChiefRunner(self._barrier.op, [self._sync_op], *[self._end] * 2)

    def _take(self, accumulator: Any, var: Variable) -> Any:
        with colocate_with(var):
            if isinstance(accumulator, ConditionalAccumulator):
                return accumulator.take_grad(self._required)
            return accumulator.take_indexed_slices_grad(self._required)

    def _add_initializers(self) -> None:
        with colocate_with(self._global_step):
            step = as_int64(self._global_step)
            joined = apply(barrier.JOIN, self._barrier, step, worker=self._worker)
            self.local_step_init_op = self._move_to(joined, 0)
            round_ = apply(barrier.PAUSE, self._barrier, step)
            resets = [x.set_global_step(round_) for x, _ in self._accumulators]
            with control_dependencies(resets):
                self.chief_init_op = self._opening(round_, tokens=0)
        global_variables = variable_functions.global_variables()
        self.ready_for_local_init_op = variable_functions.report_uninitialized_variables(
            global_variables
        )

    def _opening(self, step: Any, tokens: int) -> Operation:
        round_ = apply(barrier.OPEN, self._barrier, as_int64(step), tokens=tokens)
        return grouping.group(self._move_to(round_, 0))

    def _check_applied(self, method: str) -> None:
        if self._barrier is None:
            raise ValueError(f"Call apply_gradients or minimize before {method}.")

    def _check_tokens(self, count: int) -> None:
        if count != -1 and count < (needed := max(0, self._required - self._replicas)):
            raise ValueError(f"num_tokens must be -1 or at least {needed}, but is {count}.")

    def get_chief_queue_runner(self) -> QueueRunner:
        """What makes the updates, for the chief to start. When it stops, so do the workers."""
        self._check_applied("get_chief_queue_runner")
        return self._chief_queue_runner

    def get_init_tokens_op(self, num_tokens: int = -1) -> Operation:
        """An op for the chief that lets the workers start, if `chief_init_op` has not.

        No worker ever runs ahead, so `num_tokens` matters only to the graph that a file has.
        """
        self._check_applied("get_init_tokens_op")
        self._check_tokens(num_tokens)
        with self._barrier.graph.as_default(), colocate_with(self._global_step):
            tokens = self._required if num_tokens == -1 else num_tokens
            return self._opening(self._global_step, tokens)

    def make_session_run_hook(self, is_chief: bool, num_tokens: int = -1) -> SessionRunHook:
        """The hook that each worker's monitored session needs."""
        return SyncHook(self, is_chief, num_tokens)

    def get_slot(self, *args: Any, **kwargs: Any) -> Variable | None:
        return self._opt.get_slot(*args, **kwargs)

    def get_slot_names(self, *args: Any, **kwargs: Any) -> list[str]:
        return self._opt.get_slot_names(*args, **kwargs)

    def variables(self) -> list[Variable]:
        return self._opt.variables()


def _local_variable(value: int, name: str) -> Variable:
    return VariableV1(value, False, [GraphKeys.LOCAL_VARIABLES], name=name, dtype=dtypes.int64)


def _accumulator_for(grad: Any, var: Variable) -> Any:
    is_sparse = isinstance(grad, IndexedSlices)
    kind = SparseConditionalAccumulator if is_sparse else ConditionalAccumulator
    with colocate_with(var):
        return kind(var.dtype, var.shape, shared_name=f"{var.name}/grad_accum")


def _parts(grad: Any) -> list[Tensor]:
    if isinstance(grad, IndexedSlices):
        return [as_int64(grad.indices), grad.values]
    return [convert(grad)]


def watch_servers(wait: Operation, but_those_of: Iterable[Variable]) -> list[Operation]:
    """Ops that follow `wait` on each task with variables, so that losing one ends the wait.

    A worker that loses a server waits for the chief to fill it, so the chief must learn of it too.
    """
    variables = {devices.task_of(x.device): x for x in variable_functions.global_variables()}
    needed = {"", *(devices.task_of(x.device) for x in but_those_of)}
    with control_dependencies([wait]):
        return [is_variable_initialized(x).op for at, x in variables.items() if at not in needed]


class _ChiefRunner(QueueRunner):
    def _store_in(self, sess: Any) -> None:
        """The barrier is no queue, and has no elements to fail with."""


class SyncHook(SessionRunHook):
    def __init__(self, optimizer: SyncReplicasOptimizer, is_chief: bool, num_tokens: int) -> None:
        self.optimizer, self._is_chief, self._num_tokens = optimizer, is_chief, num_tokens
        self._watches: list[Operation] = []

    def begin(self) -> None:
        optimizer = self.optimizer
        optimizer._check_applied("the session is made")
        optimizer._check_tokens(self._num_tokens)
        if self._is_chief:
            updated = [optimizer._global_step, *(var for _, var in optimizer._accumulators)]
            self._watches = watch_servers(optimizer._collected.op, updated)
        else:
            self._leave = apply(barrier.LEAVE, optimizer._barrier, worker=optimizer._worker)

    def after_create_session(self, session: Any, coord: Any) -> None:
        optimizer = self.optimizer
        if not self._is_chief:
            session.run(optimizer.local_step_init_op)
            return
        session.run(optimizer.chief_init_op)
        # Unless `end` comes first, a stop means that the chief will be back, so the workers wait.
        update = [optimizer._sync_op, *self._watches]
        runner = _ChiefRunner(optimizer._barrier.op, [update], *[optimizer._abort] * 2)
        runner.create_threads(session, coord, daemon=True, start=True)

    def end(self, session: Any) -> None:
        if self._is_chief:
            session.run(self.optimizer._end)
            return
        with contextlib.suppress(errors.UnavailableError, errors.AbortedError):
            session.run(self._leave)  # The servers may have gone already.
