"""The manual's samples, and a way to run those that are for the shell."""

import os
import re
import subprocess
import sys
from pathlib import Path

from tests.processes import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def commands(page):
    joined = (re.sub(r"\\\n|\n(?= )", " ", block) for block in blocks(page, "sh"))
    return [line for block in joined for line in block.splitlines() if line]


def command(page, beginning):
    (found,) = (x for x in commands(ROOT / "docs" / page) if x.startswith(beginning))
    return found


def expected_lines(code):
    return re.findall(r"^ *print\(.*\)  # (.*)$", code, re.M)


def start(command, folder, **variables):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, **variables}
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, shell=True, cwd=folder, env=environment, **streams)


def finish(process):
    printed, complaints = process.communicate()
    assert process.returncode == 0, (process.args, printed, complaints)
    return printed


def run(command, folder, **variables):
    return finish(start(command, folder, **variables))


def check_launch(command, folder, workers):
    """Each worker of the classic script prints what its comment says."""
    (script,) = (x for x in blocks(ROOT / "docs/distributed.md", "python") if "Server(" in x)
    (folder / "train.py").write_text(script)
    printed = re.findall(r"^worker \d \| (.*)", run(command, folder), re.M)
    assert printed == expected_lines(script) * workers
