"""A core behind its ports, from the first connection to the last."""

from __future__ import annotations

import asyncio
import threading
from concurrent.futures import Future
from typing import Any, Self

import uvloop

from headrace._src.serving.core import ServerCore
from headrace._src.serving.protocols.grpc_server import GrpcServer
from headrace._src.serving.protocols.http_server import HttpServer
from headrace._src.serving.protocols.options import NetworkOptions
from headrace._src.serving.servables import invalid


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
        options, started = self._options, []
        wanted: dict[Any, Any] = {
            HttpServer: options.rest_api_port,
            GrpcServer: options.port or options.grpc_socket_path,
        }
        try:
            for server in [kind(self._core, options) for kind in wanted if wanted[kind]]:
                await server.start()
                started.append(server)
            self._started.set_result(None)
            await asyncio.wrap_future(self._stopping)
        finally:
            await asyncio.gather(*(server.drain() for server in started))
