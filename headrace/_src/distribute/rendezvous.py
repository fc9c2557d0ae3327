"""What a task says at its host:port: who it is, and where to find it on Ray. No data goes here."""

from __future__ import annotations

import base64
import contextlib
import ipaddress
import json
import socket
import threading
import time
from collections.abc import Callable, Iterable
from typing import Any

from google.protobuf.message import DecodeError

from headrace._src.core import errors, settings, text, waiting
from headrace._src.formats.config import ConfigProto
from headrace._src.frontend.logs import get_logger

Status = dict[str, Any]

LOOK, WAKE, FILLED = b"headrace look\n", b"headrace wake\n", b"headrace full\n"
"""The questions. WAKE readies the task for messages, and FILLED adds `is_filled` to its status."""
_LONGEST_ANSWER = 1 << 24
_ANSWER_SECONDS = 3
_POLL_SECONDS = 0.05
_REPORT_SECONDS = 10


def split(address: str) -> tuple[str, int]:
    host, _, port = address.strip().removeprefix("grpc://").rpartition(":")
    if not (host and port.isdecimal() and int(port) < 1 << 16):
        problem = f"A task's address must be host:port, but is {address!r}."
        raise errors.InvalidArgumentError(None, None, problem)
    return host.strip("[]"), int(port)


def is_loopback(address: str) -> bool:
    """By its spelling: a machine's own name may resolve to loopback there, and nowhere else."""
    host = split(address)[0]
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def own_ip(peers: Iterable[str]) -> str:
    """This machine's address on the route to the first of `peers` that has one."""
    for host, port in map(split, peers):
        with contextlib.suppress(OSError), socket.socket(type=socket.SOCK_DGRAM) as probe:
            probe.connect((host, port or 1))  # This sends nothing.
            if not ipaddress.ip_address(found := probe.getsockname()[0]).is_loopback:
                return found
    problem = "This machine has no route to any of the cluster's addresses."
    raise errors.UnavailableError(None, None, problem)


def listen(address: str, everywhere: bool) -> socket.socket:
    host, port = split(address)
    family = socket.AF_INET6 if ":" in host and not everywhere else socket.AF_INET
    try:
        return socket.create_server(("" if everywhere else host, port), family=family, backlog=1024)
    except OSError as error:
        problem = f"Cannot listen at {address}: {error.strerror.partition(' (')[0]}."  # type: ignore[union-attr]
        raise errors.UnknownError(None, None, problem) from None


def serve(listener: socket.socket, status: Callable[[bytes], Status]) -> None:
    """Answers in the background. `status` is given the question."""

    def answer(connection: socket.socket) -> None:
        with contextlib.suppress(OSError), connection, connection.makefile("rb") as file:
            connection.settimeout(_ANSWER_SECONDS)
            if (question := file.readline(len(LOOK))) in (LOOK, WAKE, FILLED):
                connection.sendall(json.dumps(status(question)).encode() + b"\n")

    def accept() -> None:
        while listener.fileno() >= 0:
            with contextlib.suppress(OSError, RuntimeError):
                threading.Thread(target=answer, args=listener.accept()[:1], daemon=True).start()

    threading.Thread(target=accept, name="headrace rendezvous", daemon=True).start()


def ask(address: str, question: bytes) -> Status | None:
    """A task's status, or None if no task answers."""
    try:
        with socket.create_connection(split(address), _ANSWER_SECONDS) as connection:
            connection.sendall(question)
            with connection.makefile("rb") as file:
                status = json.loads(file.readline(_LONGEST_ANSWER))
        return status if _is_status(status) else None
    except (OSError, ValueError, RecursionError, DecodeError):
        return None


def _is_status(answer: Any) -> bool:
    """Some other program may have the port."""
    match answer:
        case {
            "task": str(),
            "addresses": dict(addresses),
            "config": str(config),
            "cpus": int(),
            "ray": None | [str(), bool()],
            "is_electing": bool(),
            "actor": None | str(),
            "fault": None | str(),
        }:
            ConfigProto.FromString(base64.b64decode(config))
            return all(type(x) is str for x in addresses.values())
    return False


class Wait:
    """One wait for a task: what it says as time passes, and when it gives up."""

    def __init__(self) -> None:
        self._limit, self._reported = settings.cluster_wait(), 0.0

    def note(self, what: str, waited: float) -> None:
        if waited >= self._limit:
            problem = f"Waited {self._limit:g} s for {what}. HEADRACE_CLUSTER_WAIT sets how long."
            raise errors.UnavailableError(None, None, problem)
        if waited - self._reported >= min(_REPORT_SECONDS, self._limit / 2):
            self._reported = waited
            get_logger().warning("Waiting for %s (%.0f s of %g).", what, waited, self._limit)


def wait_for(address: str, name: str, awake: bool) -> Status:
    """A task's status once it answers, and if `awake`, once it has an actor."""
    if split(address)[1] == 0:
        problem = f"Cannot reach {name} at {address}: only a task's own port can be left as 0."
        raise errors.InvalidArgumentError(None, None, problem)
    start, wait = time.monotonic(), Wait()
    while True:
        status = ask(address, WAKE if awake else LOOK)
        if status and not (awake and status["actor"] is None):
            return status
        if status and status["fault"]:
            problem = f"{name} cannot start: {text.shortened(status['fault'])}"
            raise errors.UnavailableError(None, None, problem)
        what = f"{name} at {address}, which {'is joining Ray' if status else 'does not answer'}"
        wait.note(what, time.monotonic() - start)
        waiting.check_limits()
        time.sleep(_POLL_SECONDS)
