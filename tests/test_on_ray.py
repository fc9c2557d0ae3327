import pytest

from tests import isolated
from tests.processes import ROOT

SLOW = "test_life_cycle", "test_manual"
FILES = [
    pytest.param(file, marks=[pytest.mark.slow] * (file.stem in SLOW))
    for file in sorted((ROOT / "tests" / "on_ray").glob("test_*.py"))
]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_in_a_network_of_its_own(file):
    isolated.run(file, seconds=360)  # Sooner than `make test` gives up, which would say less.
