"""The tests on Ray that are too slow for `make test`, and TensorFlow's reading of a cut."""

import pytest

from tests import isolated, test_cuts
from tests.processes import ROOT

FILES = sorted((ROOT / "tests" / "compat" / "on_ray").glob("test_*.py"))


@pytest.mark.needs("ip")
@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_in_a_network_of_its_own(file):
    isolated.run(file, seconds=1200)


def test_tensorflow_reads_a_cut(ask_tensorflow, tmp_path):
    values, _ = test_cuts.trained(tmp_path, steps=4)
    assert ask_tensorflow("checkpoint_bytes", [str(tmp_path)]) == {str(tmp_path): values}
