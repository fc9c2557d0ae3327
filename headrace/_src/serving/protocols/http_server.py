"""uvicorn, with the limits that it lacks."""

from __future__ import annotations

import asyncio
import contextlib
import re
from collections.abc import Iterator
from typing import Any

import uvicorn
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MAX_HEAD_BYTES = 1 << 16
_HEAD_SECONDS = 30
_KEEP_ALIVE_SECONDS = 620
"""Longer than load balancers keep an idle connection, so that they are the ones to close it."""
_UPGRADE = re.compile(rb"\r\nupgrade: *h2c(?=\r\n)", re.IGNORECASE)


class _Protocol(HttpToolsProtocol):
    """Bounds the size of a request's line and headers, and the time that they take to arrive."""

    _is_in_body = False
    _head_bytes = _heads = 0
    _head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: Any) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._head_timer = self.loop.call_later(_HEAD_SECONDS, transport.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_timer()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        was_in_body, heads = self._is_in_body, self._heads
        if not was_in_body and (at := data.find(b"h2c\r\n", 0, data.find(b"\r\n\r\n") + 2)) > 0:
            # Java's client offers HTTP/2 this way, and the parser would then drop the body.
            data = _UPGRADE.sub(b"", data[: at + 5]) + data[at + 5 :]
        super().data_received(data)
        if was_in_body or heads != self._heads:
            return
        self._head_bytes += len(data)
        if self._head_bytes > MAX_HEAD_BYTES and not self.transport.is_closing():
            self.send_400_response(f"The headers are larger than {MAX_HEAD_BYTES:,} bytes.")
        elif self._head_timer is None:
            self._head_timer = self.loop.call_later(_HEAD_SECONDS, self.transport.close)

    def on_headers_complete(self) -> None:
        self._is_in_body, self._head_bytes, self._heads = True, 0, self._heads + 1
        self._stop_timer()
        super().on_headers_complete()

    def on_message_complete(self) -> None:
        self._is_in_body = False
        super().on_message_complete()

    def _stop_timer(self) -> None:
        if self._head_timer is not None:
            self._head_timer.cancel()
            self._head_timer = None


class HttpServer(uvicorn.Server):
    def __init__(self, app: Any, drain_seconds: float) -> None:
        config = uvicorn.Config(
            app,
            http=_Protocol,
            ws="none",
            lifespan="off",
            interface="asgi3",
            log_config=None,
            log_level="error",
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=drain_seconds,  # type: ignore[arg-type]
        )
        super().__init__(config)

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They are for the server as a whole to handle."""
        yield
