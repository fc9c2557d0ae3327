"""Getting this process onto Ray: a cluster that exists, or one that the tasks start themselves."""

from __future__ import annotations

import contextlib
import importlib.util
import json
import logging
import os
import socket
import subprocess
import sys
import threading
import time
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from headrace._src.core import errors, locks, settings
from headrace._src.distribute import keeper, rendezvous

NAMESPACE = "headrace"
LOOPBACK = "127.0.0.1"
_SOURCE_ROOT = Path(__file__).parents[3]
_QUIETENING = ("RAY_IGNORE_UNHANDLED_ERRORS", "RAY_DISABLE_FAILURE_SIGNAL_HANDLER")
"""Ray would print each further error of a step that has failed, and a native stack on SIGTERM."""
_LAUNCHERS_HEAD = "HEADRACE_RAY_KEEPER"
"""The variable in which a launcher tells its tasks of the head that it has started."""


class Location(NamedTuple):
    """Where a Ray cluster is."""

    address: str
    is_ours: bool
    """If so the address is that of the head's keeper, and if not, Ray's own."""


class _Membership:
    location: Location | None = None
    lock = locks.new_lock()


_joined = _Membership()


def current() -> Location | None:
    """The cluster that this process is on, or has been told to use."""
    if _joined.location is None and (ray := sys.modules.get("ray")) is not None:
        if getattr(ray, "is_initialized", bool)() and not _joined.lock.locked():
            return Location(ray.get_runtime_context().gcs_address, False)
    given = os.environ.get("RAY_ADDRESS")
    return _joined.location or (Location(given, False) if given else None)


def launchers_head() -> Location | None:
    address = os.environ.get(_LAUNCHERS_HEAD)
    return Location(address, True) if address else None


def require_ray() -> None:
    if importlib.util.find_spec("ray") is None:
        advice = 'In headrace\'s folder, run: pip install ".[distributed]"'
        raise errors.UnimplementedError(None, None, f"A cluster needs Ray. {advice}")


def require_token() -> None:
    """Anyone who can reach a Ray cluster without a token can run code on all of its machines."""
    default = Path.home() / ".ray" / "auth_token"
    path = os.environ.get("RAY_AUTH_TOKEN_PATH") or str(default)
    if os.environ.get("RAY_AUTH_MODE", "token") != "token" or not (
        os.environ.get("RAY_AUTH_TOKEN") or os.path.isfile(path)
    ):
        problem = (
            "A cluster that spans machines needs Ray's token authentication. Give every task the "
            "same secret in RAY_AUTH_TOKEN, and leave RAY_AUTH_MODE unset or set it to token."
        )
        raise errors.FailedPreconditionError(None, None, problem)
    os.environ["RAY_AUTH_MODE"] = "token"
    if not os.environ.get("RAY_AUTH_TOKEN"):
        os.environ["RAY_AUTH_TOKEN_PATH"] = path  # Our nodes have homes of their own.


def start_head(ip: str) -> Location:
    """Returns at once. Joining waits until the head is up."""
    with socket.create_server((ip, 0), backlog=1024) as listener:
        _start_keeper(listener, ip)
        return Location(f"{ip}:{listener.getsockname()[1]}", True)


@contextlib.contextmanager
def kept_head() -> Iterator[dict[str, str]]:
    """A head on loopback that lasts just as long as the block, and the variables that name it."""
    require_ray()
    with socket.create_server((LOOPBACK, 0), backlog=1024) as listener:
        process, address = _start_keeper(listener, LOOPBACK), listener.getsockname()
        lease = socket.create_connection(address)
    try:
        lease.sendall(keeper.USER.encode())
        yield {_LAUNCHERS_HEAD: f"{LOOPBACK}:{address[1]}"}
    finally:
        lease.close()
        process.terminate()
        process.wait()


def _start_keeper(given: socket.socket, ip: str, *head_address: str) -> subprocess.Popen[bytes]:
    paths = filter(None, [str(_SOURCE_ROOT), os.environ.get("PYTHONPATH")])
    environment = {**os.environ, **_settings(ip), "PYTHONPATH": os.pathsep.join(paths)}
    for name in ("RAY_ADDRESS", *["RAY_AUTH_TOKEN"] * (ip == LOOPBACK)):
        environment.pop(name, None)
    process = subprocess.Popen(
        [sys.executable, "-P", keeper.__file__, str(given.fileno()), ip, *head_address],
        env=environment,
        pass_fds=[given.fileno()],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    threading.Thread(target=process.wait, daemon=True).start()
    return process


def _settings(ip: str) -> dict[str, str]:
    return {
        "RAY_AUTH_MODE": "token",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if ip == LOOPBACK else "1",  # 0 binds loopback.
    }


def join(location: Location) -> None:
    """Raises ConnectionError if that cluster has gone."""
    with _joined.lock:
        if (own := _joined.location) is not None:
            if own.is_ours and location.is_ours and own != location:
                problem = (
                    "This process is on the Ray of another cluster, and cannot join a second. "
                    "Start it again, or give both clusters one RAY_ADDRESS."
                )
                raise errors.FailedPreconditionError(None, None, problem)
            return
        if location.is_ours:
            _join_ours(location.address)
        else:
            _join_given(location.address)
        _joined.location = location


def _join_ours(head: str) -> None:
    lease, greeting = _greet(head, keeper.USER)
    ip = LOOPBACK if rendezvous.is_loopback(head) else lease.getsockname()[0]
    if greeting["token_path"]:
        os.environ.pop("RAY_AUTH_TOKEN", None)
        os.environ["RAY_AUTH_TOKEN_PATH"] = greeting["token_path"]
    else:
        require_token()
    os.environ.update(_settings(ip))
    with lease, _imported_ray(greeting["address"]) as ray:
        _get_node(ray, head, greeting["address"], ip)
        _initialize(ray, greeting["address"], ip)
        lease.detach()  # It stays open until this process ends.


def _greet(head: str, role: str) -> tuple[socket.socket, dict[str, Any]]:
    connection = socket.create_connection(rendezvous.split(head), settings.cluster_wait())
    try:
        keeper.notice_silence(connection)
        connection.sendall(role.encode())
        with connection.makefile("rb") as file:
            greeting = json.loads(file.readline() or "null")
        if greeting is None:
            raise ConnectionResetError("Ray's head has stopped")
        if greeting["fault"]:
            raise errors.UnavailableError(None, None, greeting["fault"])
    except BaseException:
        connection.close()
        raise
    return connection, greeting


def _join_given(address: str) -> None:
    if address != "auto" and ("://" in address or ":" not in address):
        problem = f"RAY_ADDRESS must be the host:port of Ray's head, or auto, but is {address!r}."
        raise errors.InvalidArgumentError(None, None, problem)
    if address != "auto":
        _wait_for_head(address)
    if os.environ.get("RAY_AUTH_TOKEN") or os.environ.get("RAY_AUTH_TOKEN_PATH"):
        os.environ.setdefault("RAY_AUTH_MODE", "token")
    try:
        with _imported_ray(address) as ray:
            _initialize(ray, address)
    except ConnectionError as error:
        problem = f"Cannot join the Ray cluster at {address}: {error}"
        raise errors.UnavailableError(None, None, problem) from None


def _wait_for_head(address: str) -> None:
    """Ray would blame the token for a head that is not there."""
    start, wait = time.monotonic(), rendezvous.Wait()
    while True:
        with contextlib.suppress(OSError), socket.create_connection(rendezvous.split(address), 3):
            return
        wait.note(f"Ray's head at {address}, which RAY_ADDRESS names", time.monotonic() - start)
        time.sleep(0.1)


@contextlib.contextmanager
def _imported_ray(address: str) -> Iterator[Any]:
    """Ray's refusal of a token is a ConnectionError, which would pass for a head that has gone."""
    require_ray()
    for name in _QUIETENING:
        os.environ.setdefault(name, "1")
    ray = importlib.import_module("ray")
    try:
        yield ray
    except ray.exceptions.AuthenticationError:
        problem = f"The token for Ray at {address} is wrong or missing. Set RAY_AUTH_TOKEN."
        raise errors.UnauthenticatedError(None, None, problem) from None


def _initialize(ray: Any, address: str, ip: str | None = None) -> None:
    if ray.is_initialized():
        return
    with warnings.catch_warnings(action="ignore"):
        ray.init(address, logging_level=logging.ERROR, log_to_driver=False, _node_ip_address=ip)


def _get_node(ray: Any, head: str, address: str, ip: str) -> None:
    """Returns once this machine has a node. One that was cut off may have to end first."""
    client, start = ray._raylet.GcsClient(address=address), time.monotonic()
    has_started_one = False
    while not any(
        node.node_manager_address == ip and node.state == node.ALIVE
        for node in client.get_all_node_info().values()
    ):
        if time.monotonic() - start > settings.cluster_wait():
            raise errors.UnavailableError(None, None, f"Ray's node at {ip} did not start.")
        if not has_started_one:
            connection, greeting = _greet(head, f"{keeper.NODE} {ip}")
            with connection:
                if has_started_one := greeting["is_new"]:
                    _start_keeper(connection, ip, address)
        time.sleep(0.1)


def end_with_node(task: str) -> None:
    """Ends this process if its Ray node dies, as one does that was cut off for too long.

    Ray cannot take the process back, and its calls would wait for ever. A new process can join.
    """
    ray = importlib.import_module("ray")
    node = socket.socket(socket.AF_UNIX)
    node.connect(ray._private.worker._global_node.raylet_socket_name)

    def watch() -> None:
        with contextlib.suppress(OSError), node:
            node.recv(1)
        time.sleep(1)  # A program may be shutting down a Ray of its own.
        if ray.is_initialized():
            os.write(2, f"{task} has lost its Ray node, and must be started again.\n".encode())
            os._exit(1)

    threading.Thread(target=watch, name="headrace node", daemon=True).start()
