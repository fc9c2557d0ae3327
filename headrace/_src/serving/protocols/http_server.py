"""The REST port and its connections."""

from __future__ import annotations

import asyncio
import socket
import time
from functools import partial

from headrace._src.core import errors
from headrace._src.serving.core import ServerCore
from headrace._src.serving.manager import log
from headrace._src.serving.protocols.http_connection import Connection
from headrace._src.serving.protocols.options import NetworkOptions
from headrace._src.serving.protocols.rest import RestApi

_BACKLOG = 2048
_SWEEP_SECONDS = 1.0
_POLL_SECONDS = 0.01


class HttpServer:
    """It is made, started and drained on one event loop."""

    def __init__(self, core: ServerCore, options: NetworkOptions) -> None:
        self._api, self._options = RestApi(core, options), options
        self._connections: set[Connection] = set()

    async def start(self) -> None:
        self._server = await asyncio.get_running_loop().create_server(
            partial(Connection, self._api, self._connections),
            sock=_listen(self._options),
            backlog=_BACKLOG,
        )
        self._sweeper = asyncio.create_task(self._sweep())
        log.info("REST is at http://%s/", self._options.address(self._options.rest_api_port))

    async def drain(self) -> None:
        self._server.close()
        deadline = time.monotonic() + self._options.drain_timeout_seconds
        await asyncio.sleep(0)  # For those that were just accepted to join the rest.
        for connection in list(self._connections):
            connection.drain()
        while self._connections:
            for connection in list(self._connections) if time.monotonic() > deadline else ():
                connection.abort()
            await asyncio.sleep(_POLL_SECONDS)
        self._sweeper.cancel()

    async def _sweep(self) -> None:
        """One timer for all the connections costs less than one that each request resets."""
        while True:
            await asyncio.sleep(_SWEEP_SECONDS)
            now = time.monotonic()
            for connection in list(self._connections):
                connection.check_expiry(now)


def _listen(options: NetworkOptions) -> socket.socket:
    host, port = options.host.strip("[]"), options.rest_api_port
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        problem = f"Cannot listen at {options.address(port)}: {cause}."
        raise errors.UnavailableError(None, None, problem) from None
