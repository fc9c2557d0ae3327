"""ONNX's own cases: each passes, or is refused by name."""

import re

import pytest

from tests.onnx_import import node_cases

EXPECTED_TO_DIFFER = re.compile(
    "bernoulli|training_dropout"  # They record NumPy's random numbers.
    "|small_log_probability|sce_small_loss"  # They want log(1 + 1e-9) to three digits.
    "|attention_4d_causal_fp16"  # Off by two in the last place.
    "|dilations_large_count_include_pad_is_1_ceil_mode_is_True"  # ONNX Runtime agrees with us.
)


@pytest.mark.slow
def test_no_case_gives_a_wrong_result():
    verdicts = {
        name: node_cases.verdict_on(case)
        for name, case in node_cases.cases().items()
        if not EXPECTED_TO_DIFFER.search(name)
    }
    assert {name: why for name, (kind, why) in verdicts.items() if kind == "wrong"} == {}
    assert sum(kind.startswith("passed") for kind, _ in verdicts.values()) > 0.85 * len(verdicts)
