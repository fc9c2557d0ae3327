"""Decomposing a model's ops until only those are left that a target has."""

from __future__ import annotations

import importlib
import pkgutil
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.export import decompositions, dense_lists, notes, rewriting, transposes, widening
from headrace._src.export.model import (
    ExportError,
    Model,
    Signature,
    bodies,
    ops_between,
    with_inner_ops,
)
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.export.targets import Target
from headrace._src.graph import signatures
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.graph.tensor import Tensor


class UnsupportedOpsError(ExportError):
    """A target cannot express some ops."""

    def __init__(self, target: Target, ops: Iterable[Operation]) -> None:
        groups: dict[tuple[str, str], list[Operation]] = defaultdict(list)
        for op in ops:
            groups[op.type, _form(op, target)].append(op)
        self.op_types = sorted({op_type for op_type, _ in groups})
        lines = [
            f"  {kind}{form}: {notes.listed(op.name for op in found)}"
            for (kind, form), found in sorted(groups.items())
        ]
        if "TensorListReserve" in self.op_types and "TensorListReserve" not in target.ops:
            lines.append("A TensorArray's items must be known to have one shape. --shape may help.")
        super().__init__("\n".join([f"{target.title} cannot express these ops:", *lines]))


def lower(model: Model, target: Target) -> Model:
    """A model all of whose ops, but for constants, have a row in the target's table."""
    load_decompositions()
    lowered = {name: _lower(signature, target) for name, signature in model.items()}
    if left := [op for x in lowered.values() for op in x.all_ops() if not _has(target, op)]:
        raise UnsupportedOpsError(target, left)
    return lowered


@cache
def load_decompositions() -> None:
    for module in pkgutil.iter_modules(decompositions.__path__, f"{decompositions.__name__}."):
        importlib.import_module(module.name)


def _lower(signature: Signature, target: Target) -> Signature:
    if "TensorListReserve" not in target.ops:
        signature = dense_lists.without_lists(signature)
    signature = rewriting.rewrite(signature, _Decomposer(target).rule)
    if any(op.type == "Transpose" for op in signature.all_ops()):
        # Moving a transpose may leave an op in a form that the target lacks.
        moved = rewriting.rewrite(transposes.cancel(signature), _Decomposer(target).rule)
        signature = moved if all(_has(target, op) for op in moved.all_ops()) else signature
    return rewriting.rewrite(signature)


def _has(target: Target, op: Operation) -> bool:
    if op.definition.unrunnable or op.definition.effect is Effect.VARIABLE:
        return False
    return op.type == "Const" or target.ops.find(op) is not None


class _Decomposer:
    """Takes the first decomposition that leads, perhaps through others, to the target's ops."""

    def __init__(self, target: Target) -> None:
        self._target = target
        self._active: set[tuple[Any, ...]] = set()

    def rule(self, old: Operation, inputs: list[Tensor]) -> list[Any]:
        outputs = rewriting.like(old, inputs)
        op = outputs[0].op
        if _has(self._target, op) or op.definition.unrunnable:
            return outputs
        for new, before in zip(outputs, old.outputs, strict=True):
            rewriting.refined(new, before)
        for decompose in self._candidates(op):
            key = decompose, op.type, *((x.dtype, x.spec.rank) for x in inputs)
            if key not in self._active:
                self._active.add(key)
                try:
                    if (results := self._attempt(decompose, op)) is not None:
                        return results
                finally:
                    self._active.remove(key)
        return outputs

    def _candidates(self, op: Operation) -> Iterator[Callable[..., Any]]:
        """Arithmetic is widened whole, so that it is rounded once. Moving data needs no casts."""
        computes = not op.definition.moves_data and op.outputs[0].dtype is not dtypes.bool_
        yield from self._target.decompositions.matches(op)
        yield from [widening.widened] * computes
        yield from DECOMPOSITIONS.matches(op)
        yield from [widening.widened] * (not computes)
        yield from self._target.last_resorts.matches(op)

    def _attempt(self, decompose: Callable[..., Any], op: Operation) -> list[Any] | None:
        try:
            made = decompose(op, *signatures.regroup(op.definition, op.inputs), **op.attrs)
        except TypeError:  # One of the simpler ops does not take this dtype.
            return None
        if made is NotImplemented:
            return None
        results = rewriting.as_results(made)
        given = _earlier_tensors(results, op)
        lowered = rewriting.copy_ops(results, {x: x for x in given}, self.rule)
        left = with_inner_ops(ops_between(given, lowered))
        is_new = (x for x in left if x.graph is not op.graph or x.serial >= op.serial)
        return lowered if all(_has(self._target, x) for x in is_new) else None


def _earlier_tensors(results: list[Tensor], op: Operation) -> set[Tensor]:
    """Where the ops that stand for `op` join the rest of the graph."""
    found, seen, pending = set(op.inputs), set(), list(results)
    while pending:
        tensor = pending.pop()
        if tensor.op.serial < op.serial or tensor.op.type == "Placeholder":
            found.add(tensor)
        elif tensor.op not in seen:
            seen.add(tensor.op)
            pending += tensor.op.inputs
    return found


def _form(op: Operation, target: Target) -> str:
    """Why an op is refused, if the reason may be more than its type."""
    if op.definition.unrunnable:
        return f" ({op.definition.unrunnable})"
    if bodies(op) or not (op.type in target.ops or op.type in DECOMPOSITIONS):
        return ""
    inputs = (
        f"{x.dtype.name} {shapes.describe(x.spec.shape)}" for x in op.inputs[: notes.MOST_LISTED]
    )
    return f" in this form, of {', '.join(inputs)}"
