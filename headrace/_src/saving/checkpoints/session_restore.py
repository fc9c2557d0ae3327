"""Running a graph's restore ops, ours or TensorFlow's, without holding the checkpoint in memory.

A RestoreV2 op makes all of its values before any is assigned. So where a value only goes to a
variable, it is loaded there directly. The session runs whatever else the ops do.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace._src.core import confinement, errors
from headrace._src.formats.checkpoints import locations, slices, stored
from headrace._src.formats.checkpoints.stored import Reader
from headrace._src.frontend.session import Session
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assignments, sources, variables
from headrace._src.ops.checkpoints.files import RESTORE_V2, read_as
from headrace._src.saving.checkpoints.loading import Target, loading

Requests = dict[Tensor, tuple[str, str]]
"""The key and the slice that each output of a RestoreV2 op is."""


@confinement.forbidding()
def run_restore(
    session: Any,
    ops: Sequence[Operation],
    filename: Tensor,
    path: str,
    other_keys: Callable[[Reader], Mapping[str, str]] = lambda reader: {},
) -> None:
    """Does what `ops` would with `path` fed to `filename`. `other_keys` renames keys."""
    steps = _steps(ops)
    requests = _requests(steps, filename)
    if not requests or not isinstance(session, Session):
        session.run(list(ops), {filename: path})
        return
    direct = [
        op for op in steps if _assigned_value(op) in requests and session._cell(op.inputs[0].op)
    ]
    others = sorted(set(steps) - set(direct), key=lambda op: op.serial)
    if not set(direct).isdisjoint(_ancestors(others)):
        direct, others = [], steps
    with locations.open_reader(path) as reader:
        renamed = other_keys(reader)
        requests = {x: (renamed.get(key, key), spec) for x, (key, spec) in requests.items()}
        try:
            targets = [_target(session, op, *requests[_assigned_value(op)]) for op in direct]
            with loading(reader, targets):
                needed = {x for op in _ancestors(others) for x in op.inputs if x in requests}
                feeds = {x: read_as(reader, *requests[x], x.dtype) for x in needed}
                session.run(others, {filename: path, **feeds})
        except ValueError as error:
            raise errors.InvalidArgumentError(None, None, str(error)) from None


def _steps(ops: Sequence[Operation]) -> list[Operation]:
    """The ops, with each group replaced by what it groups."""
    seen: set[Operation] = set()
    pending = list(ops)
    while pending:
        if (op := pending.pop()) not in seen:
            seen.add(op)
            pending += op.control_inputs if op.definition is sources.NO_OP else ()
    return sorted((op for op in seen if op.definition is not sources.NO_OP), key=lambda x: x.serial)


def _ancestors(ops: Sequence[Operation]) -> set[Operation]:
    """The ops, and all that they wait for."""
    seen: set[Operation] = set()
    pending = list(ops)
    while pending:
        if (op := pending.pop()) not in seen:
            seen.add(op)
            pending += [*(tensor.op for tensor in op.inputs), *op.control_inputs]
    return seen


def _requests(steps: Sequence[Operation], filename: Tensor) -> Requests:
    requests: Requests = {}
    for op in _ancestors(steps):
        if op.definition is RESTORE_V2 and op.inputs[0] is filename and not op.control_inputs:
            names, specs = (tensor.spec.constant for tensor in op.inputs[1:])
            if names is not None and specs is not None:
                texts = [map(stored.name_text, x.ravel().tolist()) for x in (names, specs)]
                requests.update(zip(op.outputs, zip(*texts, strict=True), strict=True))
    return requests


def _assigned_value(op: Operation) -> Any:
    """The tensor that `op` gives a variable, if it does just that."""
    if op.definition not in assignments.ASSIGN or op.control_inputs:
        return None
    handle, value = op.inputs
    while value.op.definition is sources.IDENTITY and not value.op.control_inputs:
        value = value.op.inputs[0]
    return value if handle.op.definition.effect is Effect.VARIABLE else None


def _target(session: Session, assignment: Operation, key: str, spec: str) -> Target:
    handle = assignment.inputs[0]
    cell = session._cell(handle.op)
    assert cell is not None
    if variables.is_resource(handle):
        shape = handle.spec.content.shape
    else:
        shape = cell.shape if assignment.attrs["validate_shape"] else None
    return Target(cell, key, slices.parse(spec), shape)
