"""The samples in the manual run, and print what their comments say."""

import re

import pytest

from tests.processes import ROOT, output, python

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]
SAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(re.findall(r"```python\n(.*?)```", page.read_text(), re.S))
}


def test_the_tables_of_op_types_and_symbols_are_fresh():
    code = "from tools import write_coverage as w; print(w.PAGE.read_text().endswith(w.tables()))"
    assert output(python("-c", code, cwd=ROOT)) == "True\n", "Run `make docs`."


def test_each_link_to_a_page_leads_somewhere():
    links = [(x, to) for x in PAGES for to in re.findall(r"\]\(([\w/-]+\.md)", x.read_text())]
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []
    assert {(ROOT / to) for page, to in links if page.name == "README.md"} == set(PAGES[1:])


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs(name, tmp_path):
    script = tmp_path / "sample.py"
    script.write_text(SAMPLES[name])
    expected = re.findall(r"^print\(.*\)  # (.*)$", SAMPLES[name], re.M)
    assert output(python(script)).splitlines() == expected
