"""Programs that some tests need and pip does not bring. Without one, such a test is skipped.

`.ci/run` installs them all and sets REQUIRE_PROGRAMS, and then it fails instead.
"""

import os
import shutil

import pytest


def lacking(what):
    """Ends the test that is running."""
    if os.environ.get("REQUIRE_PROGRAMS"):
        pytest.fail(f"It needs {what}, which .ci/run must install.", pytrace=False)
    pytest.skip(f"It needs {what}.")


def require(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        lacking(" and ".join(missing))


needs = pytest.mark.needs
"""Marks a test with the programs that must be on the PATH."""
