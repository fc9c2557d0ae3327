"""The real TensorFlow.js, which the tests install into an ignored folder.

`python -m tests.export.tfjs_package` does so ahead of them.
"""

import fcntl
import os
import subprocess
import sys
import uuid

from tests import outside
from tests.processes import ROOT

PACKAGE = "@tensorflow/tfjs@4.22.0"
HOME = ROOT / ".node"
FAILED_IN_THIS_RUN = f"failed:{os.environ.get('PYTEST_XDIST_TESTRUNUID') or uuid.uuid4()}"


def _npm_installs():
    command = ["npm", "install", "--prefix", HOME, "--ignore-scripts", "--no-audit", PACKAGE]
    try:
        return not subprocess.run(command, stdout=subprocess.DEVNULL, timeout=180).returncode
    except subprocess.TimeoutExpired:
        return False


def install():
    """Whether it is there. A run of the tests tries once."""
    HOME.mkdir(exist_ok=True)
    with (HOME / "installed").open("a+") as stamp:
        fcntl.flock(stamp, fcntl.LOCK_EX)  # Other workers wait for the first.
        stamp.seek(0)
        outcomes = stamp.read().split()
        if not {PACKAGE, FAILED_IN_THIS_RUN} & {*outcomes}:
            outcomes.append(PACKAGE if _npm_installs() else FAILED_IN_THIS_RUN)
            print(outcomes[-1], file=stamp)
    return PACKAGE in outcomes


def modules():
    """The node_modules folder that has it."""
    outside.require("node", "npm")
    if not install():
        outside.lacking(f"{PACKAGE} from npm's registry")
    return HOME / "node_modules"


if __name__ == "__main__":
    sys.exit(not install())
