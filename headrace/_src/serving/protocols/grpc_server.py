"""Setting up gRPC: addresses, TLS, channel arguments and the health service."""

from __future__ import annotations

import asyncio
import re
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from headrace._src.core import errors
from headrace._src.formats import message_files
from headrace._src.formats.serving_config import SSLConfig
from headrace._src.serving import config
from headrace._src.serving.core import ServerCore
from headrace._src.serving.manager import log
from headrace._src.serving.protocols.grpc_services import PACKAGE, Services
from headrace._src.serving.protocols.options import NetworkOptions
from headrace._src.serving.servables import invalid

_DEFAULT_ARGUMENTS = {
    "grpc.max_receive_message_length": message_files.MAX_BYTES,
    "grpc.max_send_message_length": message_files.MAX_BYTES,
    "grpc.so_reuseport": 0,  # Or a second server would quietly take half of the connections.
}
_SERVICES = "PredictionService", "ModelService"
_HEALTH_NAMES = "", *_SERVICES, *(f"{PACKAGE}.{name}" for name in _SERVICES)
_POLL_SECONDS = 0.02
_SENDING_SECONDS = 1.0


class GrpcServer:
    """It is made, started and drained on one event loop."""

    def __init__(self, core: ServerCore, options: NetworkOptions) -> None:
        self._core, self._options = core, options
        self._credentials = _credentials(options.ssl_config_file)
        arguments = _DEFAULT_ARGUMENTS | channel_arguments(options.grpc_channel_arguments)
        self._services = Services(core, options)
        self._server = grpc.aio.server(None, self._services.handlers(), None, [*arguments.items()])
        self._health = health.aio.HealthServicer()
        if options.enable_grpc_healthcheck_service:
            health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)

    async def start(self) -> None:
        options = self._options
        if options.port:
            self._listen(options.address(options.port))
        if options.grpc_socket_path:
            self._listen(f"unix:{options.grpc_socket_path}")
        await self._set_health(health_pb2.HealthCheckResponse.NOT_SERVING)
        await self._server.start()
        self._watcher = asyncio.create_task(self._report_when_ready())

    async def drain(self) -> None:
        self._watcher.cancel()
        await self._health.enter_graceful_shutdown()
        stopping = asyncio.create_task(self._server.stop(self._options.drain_timeout_seconds))
        if self._options.enable_grpc_healthcheck_service:  # A watch of it would never end.
            while self._services.in_flight and not stopping.done():
                await asyncio.sleep(_POLL_SECONDS)
            await self._server.stop(_SENDING_SECONDS)
        await stopping

    def _listen(self, where: str) -> None:
        try:
            if self._credentials:
                self._server.add_secure_port(where, self._credentials)
            else:
                self._server.add_insecure_port(where)
        except RuntimeError:
            keys = ", or the key or a certificate is not valid" if self._credentials else ""
            problem = f"Cannot listen at {where}: it is in use or not this machine's{keys}."
            raise errors.UnavailableError(None, None, problem) from None
        log.info("gRPC is at %s%s", where, ", with TLS" if self._credentials else "")

    async def _report_when_ready(self) -> None:
        while not self._core.ready:
            await asyncio.sleep(_POLL_SECONDS)
        await self._set_health(health_pb2.HealthCheckResponse.SERVING)

    async def _set_health(self, status: int) -> None:
        for name in _HEALTH_NAMES:
            await self._health.set(name, status)


def channel_arguments(text: str) -> dict[str, int | str]:
    arguments: dict[str, int | str] = {}
    for item in filter(None, map(str.strip, text.split(","))):
        key, _, value = item.partition("=")
        if not (key and value):
            raise invalid(
                f"Each of grpc_channel_arguments must be NAME=VALUE, but one is {item!r}."
            )
        is_int32 = re.fullmatch("-?[0-9]{1,10}", value) and -(1 << 31) <= int(value) < 1 << 31
        arguments[key] = int(value) if is_int32 else value
    return arguments


def _credentials(path: str) -> Any:
    if not path:
        return None
    ssl = config.read_text_message(path, SSLConfig)
    if not (ssl.server_key and ssl.server_cert):
        raise invalid(f"{path} must have a server_key and a server_cert, as PEM text.")
    if ssl.client_verify and not ssl.custom_ca:
        raise invalid(f"{path} has client_verify, so it must have a custom_ca.")
    pair = ssl.server_key.encode(), ssl.server_cert.encode()
    return grpc.ssl_server_credentials([pair], ssl.custom_ca.encode() or None, ssl.client_verify)
