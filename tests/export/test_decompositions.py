"""Every shared decomposition against the op that it stands for, on the op table's rows."""

import itertools

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.export import freezing, lowering, rewriting, sources, transposes
from headrace._src.export.model import DEFAULT_SIGNATURE
from headrace._src.export.tables import DECOMPOSITIONS
from headrace._src.graph import signatures
from headrace._src.graph.registry import Effect
from tests.export.harness import assert_matches
from tests.op_table import FAMILIES, rows_of
from tests.row_graph import RowGraph

QUICK = ("activations", "rearranging")
APART = ("strings", "records", "updates", "random")


def _decomposed(signature, choice):
    """With each op replaced by one of its decompositions, or None if none has so many."""
    changed = []

    def rule(old, inputs):
        op = rewriting.like(old, inputs)[0].op
        rows = [] if op.definition.effect is Effect.RANDOM else DECOMPOSITIONS.matches(op)
        if (row := next(itertools.islice(rows, choice, None), None)) is None:
            return None
        made = row(op, *signatures.regroup(op.definition, op.inputs), **op.attrs)
        changed.append(op)
        return None if made is NotImplemented else made

    result = rewriting.rewrite(signature, rule)
    return transposes.cancel(result) if changed else None


def _check(row, dtype, known):
    """Gives the number of rewritten graphs that were compared."""
    graph = RowGraph(tf, row, dtype, known)
    inputs = {f"x{n}": x for n, x in enumerate(graph.feeds)}
    outputs = {f"y{n}": y for n, y in enumerate(graph.outputs)}
    source = sources.open_model(graph.session(), inputs=inputs, outputs=outputs)
    feeds = {name: np.asarray(graph.feeds[x]) for name, x in inputs.items()}
    frozen = freezing.freeze(source)[DEFAULT_SIGNATURE]
    if any(op.definition.effect not in (Effect.PURE, Effect.READS) for op in frozen.all_ops()):
        return 0
    wanted = source[DEFAULT_SIGNATURE].run(feeds)
    for choice in itertools.count():
        if (signature := _decomposed(frozen, choice)) is None:
            return choice
        try:
            assert_matches(signature.run(feeds), wanted)
        except Exception as error:
            error.add_note(f"In the row {row.name}, with {dtype} and decomposition {choice}.")
            raise


@pytest.mark.parametrize(
    "family",
    [
        pytest.param(x, marks=[] if x in QUICK else pytest.mark.slow)
        for x in FAMILIES
        if x not in APART
    ],
)
def test_a_family_s_decompositions_give_the_same_results(family, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    lowering.load_decompositions()
    compared = 0
    for row in rows_of(family):
        compared += _check(row, row.dtypes[0], "shape")
        if row.needs_static != "shape":
            compared += _check(row, "int32" if "int32" in row.dtypes else row.dtypes[0], "rank")
    assert compared or family in ("sources", "grouping")
