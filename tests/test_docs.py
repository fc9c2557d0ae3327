"""The samples in the manual run, and print what their comments say."""

import re

import pytest

from tests.processes import ROOT, output, python

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs(name, tmp_path):
    script = tmp_path / "sample.py"
    script.write_text(SAMPLES[name])
    expected = re.findall(r"^print\(.*\)  # (.*)$", SAMPLES[name], re.M)
    assert output(python(script)).splitlines() == expected
