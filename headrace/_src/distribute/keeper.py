"""The process that keeps a Ray node alive for as long as it is needed, and no longer.

Each process that uses Ray holds a connection to the head's keeper, which stops Ray soon after the
last one has closed. So Ray outlives any one task, and a kill leaves nothing behind. The keeper of
another machine's node holds one too, and stops its node when the head's keeper hangs up.
"""

from __future__ import annotations

import contextlib
import json
import os
import secrets
import selectors
import shutil
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from importlib import import_module
from pathlib import Path
from typing import Any

USER, NODE = "user", "node"
"""What a connection may say that it is for. A node adds its address."""
_GRACE_SECONDS = 2
_LONGEST_FOLDER = 30
"""Ray's sockets are deep in its folder, and a socket's path has at most 107 bytes."""
_SYSTEM_CONFIG = {"health_check_period_ms": 1000, "health_check_timeout_ms": 4000}


def notice_silence(connection: socket.socket) -> None:
    """Makes a connection to a machine that is gone fail within about a minute."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for option, value in {"TCP_KEEPIDLE": 10, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 10}.items():
        if hasattr(socket, option):
            connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, option), value)


@contextlib.contextmanager
def _private_folder() -> Iterator[Path]:
    is_short = len(tempfile.gettempdir()) < _LONGEST_FOLDER - len("/headrace-12345678")
    folder = tempfile.mkdtemp(prefix="headrace-", dir=None if is_short else "/tmp")
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


@contextlib.contextmanager
def _running_ray(folder: Path, ip: str, head_address: str | None) -> Iterator[Any]:
    """`ray start` would add a dashboard, an autoscaler and a server for Ray's remote clients."""
    # Without this file in its home, Ray's dashboard asks cloud metadata addresses where it is.
    (folder / "ray_bootstrap_config.yaml").write_text("{}")
    os.environ.update(HOME=str(folder), RAY_TMPDIR=str(folder))
    nodes, parameters = (import_module(f"ray._private.{x}") for x in ("node", "parameter"))
    without_dashboard = type("Node", (nodes.Node,), {"start_api_server": lambda *_, **__: None})
    given = parameters.RayParams(
        node_ip_address=ip,
        gcs_address=head_address,
        num_cpus=0,
        num_gpus=0,
        no_monitor=True,
        include_dashboard=False,
        include_log_monitor=False,
        dashboard_agent_listen_port=0,
        _system_config=None if head_address else _SYSTEM_CONFIG,
    )
    try:
        yield without_dashboard(given, head=head_address is None)
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        _kill_own_session()


def _kill_own_session() -> None:
    """Ray itself stops only what it started directly, and leaves agents and new workers behind."""
    psutil = import_module("psutil")  # Ray brings it.

    def is_ours(pid: int) -> bool:
        with contextlib.suppress(OSError, psutil.Error):
            return os.getsid(pid) == os.getpid() != pid and psutil.Process(pid).status() != "zombie"
        return False

    while found := list(filter(is_ours, psutil.pids())):
        for pid in found:
            with contextlib.suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.02)


def _has_stopped(node: Any) -> bool:
    return any(kind in ("gcs_server", "raylet") for kind, _ in node.dead_processes())


def keep_head(listener: socket.socket, ip: str) -> None:
    with _private_folder() as folder, contextlib.ExitStack() as stack, listener:
        greeting: dict[str, Any] = dict.fromkeys(["address", "token_path", "fault"])
        if ip.startswith("127."):  # Other users of this machine can reach loopback too.
            (folder / "token").write_text(secrets.token_hex(32))
            os.environ["RAY_AUTH_TOKEN_PATH"] = greeting["token_path"] = str(folder / "token")
        try:
            node = stack.enter_context(_running_ray(folder, ip, None))
        except Exception as error:
            fault = f"Ray did not start: {error}"
            return _Users(listener, greeting | {"fault": fault}, ip).serve(lambda: True)
        users = _Users(listener, greeting | {"address": node.gcs_address}, ip)
        users.serve(lambda: _has_stopped(node))


class _Users:
    def __init__(self, listener: socket.socket, greeting: dict[str, Any], ip: str) -> None:
        self._listener, self._greeting, self._ip = listener, greeting, ip
        self._selector = selectors.DefaultSelector()
        self._selector.register(listener, selectors.EVENT_READ)
        self._roles: dict[socket.socket, list[str]] = {}

    def serve(self, has_stopped: Callable[[], bool]) -> None:
        needed_at = time.monotonic()
        while time.monotonic() - needed_at < _GRACE_SECONDS:
            for key, _ in self._selector.select(0.1):
                self._accept() if key.fileobj is self._listener else self._hear(key.fileobj)  # type: ignore[arg-type]
            if [USER] in self._roles.values() and not has_stopped():
                needed_at = time.monotonic()

    def _accept(self) -> None:
        with contextlib.suppress(OSError):
            connection = self._listener.accept()[0]
            notice_silence(connection)
            self._selector.register(connection, selectors.EVENT_READ)

    def _hear(self, connection: socket.socket) -> None:
        with contextlib.suppress(OSError):
            if role := connection.recv(100).decode(errors="replace").split():
                is_new = role != [NODE, self._ip] and role not in self._roles.values()
                self._roles[connection] = role
                connection.sendall(json.dumps(self._greeting | {"is_new": is_new}).encode() + b"\n")
                return
        self._selector.unregister(connection)
        self._roles.pop(connection, None)
        connection.close()


def keep_node(head: socket.socket, ip: str, address: str) -> None:
    with _private_folder() as folder, _running_ray(folder, ip, address) as node:
        head.settimeout(0.2)
        while not _has_stopped(node):
            try:
                if not head.recv(1):
                    return
            except OSError as error:
                if error.errno is not None:  # Our own timeout has none.
                    return


def main(descriptor: str, ip: str, head_address: str | None = None) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    given = socket.socket(fileno=int(descriptor))
    keep_head(given, ip) if head_address is None else keep_node(given, ip, head_address)


if __name__ == "__main__":
    main(*sys.argv[1:])
