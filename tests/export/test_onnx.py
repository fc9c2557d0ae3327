"""The ONNX target, in ONNX Runtime."""

import pytest

from tests.export.cases import CASES
from tests.export.harness import check_case


@pytest.mark.parametrize("name", CASES)
def test_model(name, tmp_path):
    check_case(CASES[name], "onnx", tmp_path)
