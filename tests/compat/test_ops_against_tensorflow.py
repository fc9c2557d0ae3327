"""The op table's values, dtypes, static shapes and gradients are TensorFlow's."""

import re

import pytest

import headrace
from headrace._src.core import shapes
from tests.compat import probes
from tests.row_graph import assert_close

CASES = [(key, dtype) for key, row in probes.all_rows().items() for dtype in row.dtypes]
NO_KERNEL = re.compile(
    "No OpKernel was registered|not in (the )?list of allowed values|Could not find device for node"
    "|No registered '\\w+' OpKernel|^UnimplementedError"
)


@pytest.fixture(scope="module")
def tensorflow_results(request, ask_tensorflow):
    selected = [item for item in request.session.items if item.module is request.module]
    return ask_tensorflow("results", [item.callspec.params["case"] for item in selected])


def available(answer, what):
    if isinstance(answer, str) and (NO_KERNEL.search(answer) or answer.startswith("LookupError")):
        pytest.skip(f"TensorFlow cannot compute the {what}: {answer[:200]}")
    assert not isinstance(answer, str), f"TensorFlow failed on the {what}: {answer}"
    return answer


@pytest.mark.parametrize("case", CASES, ids="-".join)
def test_row(case, tensorflow_results, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")
    row, dtype = probes.all_rows()[case[0]], case[1]
    values, gradients, static = probes.results(headrace, case)
    their_values, their_gradients, their_static = tensorflow_results[case]
    assert not isinstance(values, str), values
    assert not isinstance(gradients, str), gradients

    their_dtypes, their_values = available(their_values, "values")
    assert values[0] == their_dtypes
    for n, pair in enumerate(zip(values[1], their_values, strict=True)):
        assert_close(*pair, row, dtype, f"output {n}")

    for known, theirs in their_static.items():
        if not isinstance(theirs, str):
            assert not isinstance(static[known], str), static[known]
            for pair in zip(static[known], theirs, strict=True):
                ours, other = (None if shape is None else tuple(shape) for shape in pair)
                assert shapes.merge(ours, other) == ours, f"less sharp, with the {known} known"

    for n, pair in enumerate(zip(gradients, available(their_gradients, "gradients"), strict=True)):
        assert_close(*pair, row, dtype, f"gradient {n}")
