"""The samples in the manual run, and print what their comments say."""

import os
import re

import pytest

from tests.manual import PAGES, blocks, expected_lines
from tests.processes import ROOT, output, python

SAMPLES = {
    f"{page.name}-{number}": code
    for page in PAGES
    for number, code in enumerate(blocks(page, "python"))
    if not code.startswith("# train.py")  # A task of a cluster: see tests/on_ray/test_manual.py.
}


def test_the_tables_of_op_types_and_symbols_are_fresh():
    code = "from tools import write_coverage as w; print(w.PAGE.read_text().endswith(w.tables()))"
    assert output(python("-c", code, cwd=ROOT)) == "True\n", "Run `make docs`."


def test_each_link_to_a_page_leads_somewhere():
    links = [(x, to) for x in PAGES for to in re.findall(r"\]\(([\w/-]+\.md)", x.read_text())]
    assert [(page.name, to) for page, to in links if not (page.parent / to).exists()] == []
    assert {(ROOT / to) for page, to in links if page.name == "README.md"} == set(PAGES[1:])


def test_each_block_is_output_or_in_a_language_that_is_run():
    languages = {x for page in PAGES for x in re.findall(r"```(.*)", page.read_text())[::2]}
    assert languages == {"text", "python", "sh", "c", "js", "protobuf"}


def printed_by(code, folder):
    (folder / "sample.py").write_text(code)
    return output(python(folder / "sample.py", env={**os.environ, "PYTHONPATH": str(ROOT)}))


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_runs(name, tmp_path):
    assert printed_by(SAMPLES[name], tmp_path).splitlines() == expected_lines(SAMPLES[name])


def test_the_new_op_passes_its_rows_tests(tmp_path):
    checks = """
import pytest
from tests import test_ops
tf.compat.v1.disable_eager_execution()
tf.compat.v1.nn.hard_tanh = hard_tanh
test_ops.test_gradients(row, "float64")
test_ops.check_compiled(row, "float32", pytest.MonkeyPatch())
"""
    printed_by("".join(blocks(ROOT / "CONTRIBUTING.md", "python")) + checks, tmp_path)
