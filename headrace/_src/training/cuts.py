"""Checkpoints of a synchronous job that are a cut through all of its tasks, and going back to one.

A cut lies just before the workers' training runs for one global step. The chief asks for it a step
ahead, and each worker hands its private state in as it gets there. No weight can change before the
chief has given its own gradient, so it saves the variables in peace.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors, nest, settings
from headrace._src.data import stored
from headrace._src.formats import files
from headrace._src.formats.config import RunOptions
from headrace._src.graph.building import apply, op_scope
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import colocate_with
from headrace._src.ops import sources
from headrace._src.ops.replicas import cuts, roster
from headrace._src.saving.checkpoints.state import workers_path
from headrace._src.training.checkpoint_hook import CheckpointSaverHook
from headrace._src.training.hooks import (
    SessionRunArgs,
    SessionRunContext,
    SessionRunHook,
    SessionRunValues,
)
from headrace._src.training.periods import PacedHook
from headrace._src.training.private_state import PrivateState
from headrace._src.training.steering_hooks import StopAtStepHook
from headrace._src.training.sync_replicas import SyncHook, SyncReplicasOptimizer, watch_servers


def with_cuts(hooks: Sequence[Any], is_chief: bool, folder: Any) -> list[SessionRunHook]:
    """The hooks, with one for cuts if the job can have them. A chief restores from `folder`."""
    found = [hook for hook in hooks if isinstance(hook, SyncHook)]
    if len(found) != 1 or (optimizer := found[0].optimizer)._barrier is None:
        return list(hooks)
    has_backups = optimizer._required < optimizer._replicas
    if has_backups or roster.sender_key(optimizer._worker, 0) is None:
        return list(hooks)
    if not is_chief:
        return [_WorkerHook(optimizer, hooks), *hooks]
    own = [x for x in hooks if isinstance(x, CheckpointSaverHook) and _saves_in(x, folder)]
    return [_ChiefHook(optimizer, hooks, own[0]), *hooks] if own else list(hooks)


def _saves_in(hook: CheckpointSaverHook, folder: Any) -> bool:
    own = os.path.abspath(hook._checkpoint_dir)
    return bool(folder) and own == os.path.abspath(files.as_path(folder))


class _WorkerHook(SessionRunHook):
    def __init__(self, optimizer: SyncReplicasOptimizer, others: Sequence[Any]) -> None:
        self._optimizer, self._others = optimizer, others
        self._paced = [hook for hook in others if isinstance(hook, PacedHook)]
        self._private: PrivateState | None = None
        self._first_state = b""
        """Where this process began, which is where it goes back to until there is a cut."""

    def begin(self) -> None:
        with op_scope("cuts", "cuts"), colocate_with(self._optimizer._global_step):
            self._add_ops(self._optimizer._barrier, self._optimizer._worker)

    def _add_ops(self, handle: Any, worker: str) -> None:
        self._resume = apply(cuts.RESUME, handle, worker=worker)
        self._state = sources.placeholder(dtypes.string, ())
        self._hand_in = apply(cuts.HAND_IN, handle, self._state, worker=worker)
        self._linger = apply(cuts.LINGER, handle, worker=worker)

    def after_create_session(self, session: Any, coord: Any) -> None:
        if self._private is None:
            self._private = PrivateState(session.graph, self._optimizer._local_ops())
            self._training_ops = _and_dependents(self._optimizer._cut_is_due.op)
        self._private.move_to(session)
        self._has_resumed = self._takes_cuts = self._is_due = self._is_mid_step = False

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """State is restored this late to follow whatever a program does to prepare a session."""
        if not self._trains(run_context):
            return None
        if not self._has_resumed:
            self._go_back(run_context.session)
        if self._takes_cuts:
            self._before_step(run_context)
        self._is_mid_step = True
        return SessionRunArgs(self._optimizer._cut_is_due)

    def _trains(self, run_context: SessionRunContext) -> bool:
        graph, fetches = run_context.session.graph, nest.leaves(run_context.original_args.fetches)
        elements = (graph.as_graph_element(x) if isinstance(x, str) else x for x in fetches)
        ops = (getattr(element, "op", element) for element in elements)
        return any(isinstance(op, Operation) and op in self._training_ops for op in ops)

    def _go_back(self, session: Any) -> None:
        self._takes_cuts, state = session.run(self._resume)
        if self._takes_cuts and (state or self._first_state):
            self._restore(state or self._first_state)
        elif self._takes_cuts:
            self._first_state = self._save()
        self._has_resumed = True

    def _before_step(self, run_context: SessionRunContext) -> None:
        if self._is_due:
            run_context.session.run(self._hand_in, {self._state: self._save()})

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            self._is_due, self._is_mid_step = bool(run_values.results), False

    def end(self, session: Any) -> None:
        """It stays until the last checkpoint is written, as the job may yet have to go back."""
        if self._takes_cuts:
            self._hand_in_at_end(session)
            with contextlib.suppress(errors.DeadlineExceededError):
                session.run(self._linger, options=_patiently())

    def _hand_in_at_end(self, session: Any) -> None:
        session.run(self._hand_in, {self._state: b"" if self._is_mid_step else self._save()})

    def _save(self) -> bytes:
        assert self._private is not None
        paces = [[type(hook).__name__, hook._pace()] for hook in self._paced]
        return stored.dumps({"session": self._private.save(), "hooks": paces})

    def _restore(self, data: bytes) -> None:
        assert self._private is not None
        state = stored.loads(data)
        self._private.restore(state["session"])
        for hook, (kind, pace) in zip(self._paced, state["hooks"], strict=False):
            if kind == type(hook).__name__:
                hook._resume_pace(*pace)


class _ChiefHook(_WorkerHook):
    def __init__(
        self, optimizer: SyncReplicasOptimizer, others: Sequence[Any], saver: CheckpointSaverHook
    ) -> None:
        super().__init__(optimizer, others)
        self._saver = saver

    def _add_ops(self, handle: Any, worker: str) -> None:
        super()._add_ops(handle, worker)
        self._roll = [sources.placeholder(dtypes.string, (None,)) for _ in range(2)]
        call = apply(cuts.CALL_ROLL, handle, *self._roll)
        self._call_roll = [call, *watch_servers(call, [self._optimizer._global_step])]
        self._request, self._gather = apply(cuts.REQUEST, handle), apply(cuts.GATHER, handle)

    def after_create_session(self, session: Any, coord: Any) -> None:
        super().after_create_session(session, coord)
        self._step = self._saver._read_step(session)
        stops = (hook._last_step for hook in self._others if isinstance(hook, StopAtStepHook))
        is_at_end = any(last is not None and last <= self._step for last in stops)
        self._had_finished = is_at_end or not self._find_workers(session)
        if self._had_finished:
            coord.request_stop()

    def _find_workers(self, session: Any) -> bool:
        """False if they had finished the job, and do not come back."""
        states = _read_states(self._path(session))
        columns = [np.array(list(x), object) for x in (states, states.values())]
        try:
            session.run(self._call_roll, dict(zip(self._roll, columns, strict=True)))
        except errors.OutOfRangeError:
            return False
        return True

    def _before_step(self, run_context: SessionRunContext) -> None:
        super()._before_step(run_context)
        self._saver.is_driven = True
        session = run_context.session
        if self._is_due and self._take_cut(session, session.run(self._gather)):
            run_context.request_stop()
        self._is_due = False
        if self._saver._timer.should_trigger_for_step(self._step + 1):
            session.run(self._request)

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        if self._had_finished and self._trains(run_context):
            raise errors.OutOfRangeError(None, None, "The job had already finished.")
        request = super().before_run(run_context)
        return request and SessionRunArgs([request.fetches, self._optimizer._next_turn])

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        if run_values.results is not None:
            is_due, turn = run_values.results
            self._step += not turn
            super().after_run(run_context, run_values._replace(results=is_due))

    def end(self, session: Any) -> None:
        """The last checkpoint has the workers' state only if they have all stopped here too."""
        if not self._takes_cuts or self._step == self._saver._timer.last_triggered_step():
            return
        self._hand_in_at_end(session)
        try:
            gathered = session.run(self._gather, options=_patiently())
        except (errors.AbortedError, errors.DeadlineExceededError):
            gathered = [(), ()]
        self._take_cut(session, gathered)

    def _take_cut(self, session: Any, gathered: Sequence[Any]) -> bool:
        """The folder's list, which the saver writes last, is what makes a checkpoint count."""
        self._step = self._saver._read_step(session)
        _write_states(self._path(session), dict(zip(*gathered, strict=True)))
        return self._saver._save(session)

    def _path(self, session: Any) -> str:
        saver = self._saver._get_saver()
        return workers_path(saver._prefix(session, self._saver._save_path, self._step, None))


def _patiently() -> Any:
    return RunOptions(timeout_in_ms=int(settings.cluster_wait() * 1000))


def _and_dependents(first: Operation) -> set[Operation]:
    found = {first}
    for op in first.graph.get_operations():
        if not found.isdisjoint([*(tensor.op for tensor in op.inputs), *op.control_inputs]):
            found.add(op)
    return found


def _write_states(path: str, states: Mapping[bytes, bytes]) -> None:
    if not states:
        return files.remove(path, missing_ok=True)
    files.write_atomically(path, stored.dumps(np.array(list(states.items()), object)))


def _read_states(path: str) -> dict[bytes, bytes]:
    if not files.exists(path):
        return {}
    try:
        states = dict(stored.loads(files.read(path)))
        if all(type(name) is type(x) is bytes and _is_state(x) for name, x in states.items()):
            return states
    except (errors.DataLossError, *stored.FAULTS):
        pass
    problem = f"{path} is damaged. Delete it to restore only the checkpoint's variables."
    raise errors.DataLossError(None, None, problem)


def _is_state(data: bytes) -> bool:
    """Whether it has the form that a worker hands in. One that stopped mid-step has none."""
    if not data:
        return True
    state = stored.loads(data)
    steps = [step for _, (position, last) in state["hooks"] for step in (position, last)]
    has_arrays = all(type(x) is np.ndarray for x in state["session"].values())
    return has_arrays and all(x is None or type(x) is int for x in steps)
