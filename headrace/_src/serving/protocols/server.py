"""A core behind its ports, from the first connection to the last."""

from __future__ import annotations

import asyncio
import contextlib
import socket
import threading
from concurrent.futures import Future
from typing import Any, Self

import uvloop

from headrace._src.core import errors
from headrace._src.serving.core import ServerCore
from headrace._src.serving.manager import log
from headrace._src.serving.protocols.grpc_server import GrpcServer, address
from headrace._src.serving.protocols.http_server import HttpServer
from headrace._src.serving.protocols.options import NetworkOptions
from headrace._src.serving.protocols.rest import RestApp
from headrace._src.serving.servables import invalid

_BACKLOG = 2048


class Server:
    """Serves REST and gRPC on a thread of its own. Starting and closing the core is not its job."""

    def __init__(self, core: ServerCore, options: NetworkOptions) -> None:
        if not (options.port or options.grpc_socket_path or options.rest_api_port):
            raise invalid("Give at least one of port, grpc_socket_path and rest_api_port.")
        self._core, self._options = core, options
        self._started: Future[None] = Future()
        self._stopping: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, name="serving network", daemon=True)

    def start(self) -> Self:
        """Returns once it listens, or raises why it cannot."""
        self._thread.start()
        self._started.result()
        return self

    def stop(self) -> None:
        """Refuses new requests, and returns once those in flight are answered."""
        if not self._stopping.done():
            self._stopping.set_result(None)
        self._thread.join()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *exception: object) -> None:
        self.stop()

    def _run(self) -> None:
        try:
            uvloop.run(self._serve())
        except BaseException as error:
            if self._started.done():
                raise
            self._started.set_exception(error)

    async def _serve(self) -> None:
        options, drains = self._options, []
        try:
            if options.rest_api_port:
                drains.append(self._start_rest())
            if options.port or options.grpc_socket_path:
                grpc_server = GrpcServer(self._core, options)
                await grpc_server.start()
                drains.append(grpc_server.drain)
            self._started.set_result(None)
            await asyncio.wrap_future(self._stopping)
        finally:
            await asyncio.gather(*(drain() for drain in drains))

    def _start_rest(self) -> Any:
        """Gives the function that drains it."""
        options = self._options
        listener = _listen(options.host, options.rest_api_port)
        app = RestApp(self._core, options)
        http_server = HttpServer(app, options.drain_timeout_seconds)
        serving = asyncio.create_task(http_server.serve([listener]))
        log.info("REST is at http://%s/", address(options.host, options.rest_api_port))

        async def drain() -> None:
            app.is_draining = http_server.should_exit = True
            with contextlib.closing(listener):
                await serving

        return drain


def _listen(host: str, port: int) -> socket.socket:
    try:
        host = host.strip("[]")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        both = host == "::"
        return socket.create_server(
            (host, port), family=family, backlog=_BACKLOG, dualstack_ipv6=both
        )
    except (OSError, ValueError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        problem = f"Cannot listen at {address(host, port)}: {cause}."
        raise errors.UnavailableError(None, None, problem) from None
