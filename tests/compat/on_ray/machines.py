"""A second machine: network and process namespaces at the other end of a veth pair."""

import contextlib
import os
import subprocess
import sys
import textwrap
from pathlib import Path

NEAR, FAR = "10.77.0.1", "10.77.0.2"
NOBODY = "02:00:00:00:00:99"
IDLE = "echo up; while :; do sleep 1000 & wait; done"


def ip(command, prefix=()):
    subprocess.run([*prefix, "ip", *command.split()], check=True)


class FarMachine:
    def __init__(self, pid):
        self.prefix = ["nsenter", f"--target={pid}", "--net", "--pid", "--mount"]
        self.prefix.append(f"--wd={os.getcwd()}")
        ip(f"link add near type veth peer name far netns {pid}")
        self._ends = [("near", NEAR, FAR, ()), ("far", FAR, NEAR, self.prefix)]
        for device, own, _, prefix in self._ends:
            ip(f"address add {own}/24 dev {device}", prefix)
            ip(f"link set {device} up", prefix)
        ip("link set lo up", self.prefix)

    @contextlib.contextmanager
    def cut_off(self):
        """Packets go to a hardware address that nobody has, so they vanish without an error."""
        for device, _, other, prefix in self._ends:
            ip(f"neighbour replace {other} lladdr {NOBODY} dev {device}", prefix)
        yield
        for device, _, other, prefix in self._ends:
            ip(f"neighbour delete {other} dev {device}", prefix)


@contextlib.contextmanager
def far_machine():
    unshare = ["unshare", "--net", "--pid", "--mount-proc", "--kill-child", "bash", "-c", IDLE]
    with subprocess.Popen(unshare, stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
            yield FarMachine(int(children.read_text()))
        finally:
            subprocess.run(["ip", "link", "delete", "near"])
            process.kill()


def python(code, prefix=(), **options):
    command = [*prefix, sys.executable, "-c", textwrap.dedent(code)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
