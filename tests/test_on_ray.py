import subprocess

import pytest

from tests import isolated
from tests.processes import ROOT

FILES = [
    pytest.param(file, marks=[pytest.mark.slow] * (file.stem == "test_life_cycle"))
    for file in sorted((ROOT / "tests" / "on_ray").glob("test_*.py"))
]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_in_a_network_of_its_own(file):
    isolated.require()
    done = subprocess.run(
        isolated.command(file), cwd=ROOT, capture_output=True, text=True, timeout=500
    )
    assert done.returncode == 0, done.stdout + done.stderr
