"""The real TensorFlow.js, which the tests install into an ignored folder."""

import fcntl
import functools
import shutil
import subprocess

import pytest

from tests.processes import ROOT

PACKAGE = "@tensorflow/tfjs@4.22.0"
HOME = ROOT / ".node"


@functools.cache
def _install():
    """Why it cannot be had, or None."""
    if not (shutil.which("node") and shutil.which("npm")):
        return "TensorFlow.js needs node and npm."
    HOME.mkdir(exist_ok=True)
    with (HOME / "installed").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)  # Other workers wait for the first.
        stamp.seek(0)
        if PACKAGE not in stamp.read().split():
            command = [
                "npm",
                "install",
                "--prefix",
                HOME,
                "--ignore-scripts",
                "--no-audit",
                PACKAGE,
            ]
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL, timeout=300)
            print(PACKAGE, file=stamp)
    return None


def modules():
    """The node_modules folder that has it. Without node, the test is skipped."""
    if reason := _install():
        pytest.skip(reason)
    return HOME / "node_modules"
