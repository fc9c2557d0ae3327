"""Running tests that start Ray, in a network that has only loopback.

They get process ids of their own too, so whatever they start ends with them.

    python -m tests.isolated tests/on_ray/test_sessions.py -k queue
"""

import fcntl
import os
import socket
import struct
import subprocess
import sys

import pytest

from tests import outside
from tests.processes import ROOT

UNSHARE = ["unshare", "--map-root-user", "--net", "--pid", "--mount-proc", "--kill-child"]
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


def require():
    """Skips the test that is running, where it cannot have a network of its own."""
    outside.require("unshare")
    if subprocess.run([*UNSHARE, sys.executable, "-V"], capture_output=True).returncode:
        pytest.skip("This system does not allow network namespaces.")


def command(*pytest_arguments):
    return [*UNSHARE, sys.executable, "-m", "tests.isolated", *map(str, pytest_arguments)]


def run(file, seconds):
    """Runs a file of tests. If one hangs, the failure has its stack and all that was printed."""
    require()
    arguments = command(file, "--capture=no", "-o", f"faulthandler_timeout={seconds // 2}")
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    try:
        done = subprocess.run(arguments, cwd=ROOT, timeout=seconds, **streams)
    except subprocess.TimeoutExpired as error:
        done = subprocess.CompletedProcess(arguments, "timed out", error.output or b"")
    if done.returncode:
        pytest.fail(f"{done.stdout.decode(errors='replace')}\nStatus: {done.returncode}", False)


def run_as_first_process(pytest_arguments):
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
    os.environ["IN_OWN_NETWORK"] = "1"
    arguments = [sys.executable, "-u", "-m", "pytest", "-q", "-p", "no:cacheprovider"]
    tests = os.posix_spawn(sys.executable, [*arguments, *pytest_arguments], os.environ)
    while (ended := os.wait())[0] != tests:  # Orphans are this process's to reap.
        pass
    return os.waitstatus_to_exitcode(ended[1])


if __name__ == "__main__":
    if os.getpid() == 1:
        sys.exit(run_as_first_process(sys.argv[1:]))
    os.execvp("unshare", command(*sys.argv[1:]))
