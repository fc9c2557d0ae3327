"""The variables that a model changes, which a frozen one cannot."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

from headrace._src.export import notes
from headrace._src.export.model import ExportError, Signature, bodies, ops_between
from headrace._src.graph.function_graph import Body
from headrace._src.graph.operation import Operation, needed_by, variable_behind
from headrace._src.graph.registry import Effect

Writers = dict[Operation | None, Operation]
"""For each variable that is changed, an op that changes it."""


def among(ops: Iterable[Operation], taken: Mapping[Operation, Body] = {}) -> Writers:
    """`taken` has the one branch that runs, for each Case where that is known."""
    return dict(_pairs(ops, taken))


def _pairs(
    ops: Iterable[Operation], taken: Mapping[Operation, Body]
) -> Iterator[tuple[Operation | None, Operation]]:
    for op in ops:
        for body in [taken[op]] if op in taken else bodies(op):
            outside = {x.op: op.inputs[at] for at, x in body.parameters.items()}
            for variable, writer in _pairs(needed_by(body.results, body.graph.effects), taken):
                if variable in outside:
                    yield variable_behind(outside[variable]), writer
        if op.definition.writes and not bodies(op):
            pairs = zip(op.definition.arguments_for(len(op.inputs)), op.inputs, strict=True)
            yield from ((variable_behind(x), op) for argument, x in pairs if argument.is_variable)


def report_dropped(name: str, frozen: Signature, writers: Writers) -> None:
    """If the outputs are constants, the changes were the purpose of the signature."""
    left = list(frozen.all_ops())
    if not writers or any(op.definition.unrunnable for op in left):
        return  # Lowering lists the changes that the outputs read, among its other obstacles.
    changes = notes.listed(op.name for op in writers.values())
    needed = set(ops_between((), frozen.outputs.values()))
    is_constant = needed.isdisjoint(x.op for x in frozen.inputs.values())
    if is_constant and not any(op.definition.effect is Effect.RANDOM for op in left):
        raise ExportError(
            f"The signature {name!r} does nothing but change variables, in {changes}, and an "
            "export has none. Choose the others with --signature."
        )
    notes.add(f"An export has no variables, so {name!r} no longer changes any, in {changes}.")
