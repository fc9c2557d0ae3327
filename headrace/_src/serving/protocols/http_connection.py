"""One client's HTTP/1.1 connection. httptools parses it, and requests are answered in order."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import time
from collections import deque
from collections.abc import AsyncGenerator
from http import HTTPStatus
from typing import Any

import httptools

from headrace._src.serving.protocols.http_messages import (
    ARRIVAL_SECONDS,
    LATE,
    Headers,
    Reply,
    Request,
)
from headrace._src.serving.protocols.rest import GiveUp, RestApi

MAX_HEAD_BYTES = 1 << 16
_IDLE_SECONDS = 620
"""Longer than load balancers keep an idle connection, so that they are the ones to close it."""
_PHRASES = {status.value: status.phrase.encode() for status in HTTPStatus}
_LINGER_SECONDS = 2
_HEAD_TOO_LARGE = f"The request's line and headers are over {MAX_HEAD_BYTES:,} bytes."


class Connection(asyncio.Protocol):
    def __init__(self, api: RestApi, connections: set[Connection]) -> None:
        self._api, self._connections = api, connections
        self._parser: Any = httptools.HttpRequestParser(self)
        self._url, self._headers = b"", dict[bytes, bytes]()
        self._unused_bytes = 0
        """Read since the parser last gave us a whole head or part of a body."""
        self._arriving: Request | None = None
        self._is_arriving = self._is_draining = False
        self._queue: deque[Request] = deque()
        """The first is being answered."""
        self._give_up: GiveUp | None = None
        self._is_ending = False
        """Whether the requests in the queue are the last."""
        self._writable = asyncio.Event()
        self._expiry = time.monotonic() + ARRIVAL_SECONDS
        """When we stop waiting for the client."""

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        self._connections.add(self)
        self._writable.set()

    def connection_lost(self, error: Exception | None) -> None:
        self._connections.discard(self)
        if self._give_up:
            self._give_up()
        for request in filter(None, (self._arriving, *self._queue)):
            request.release()
        self._queue.clear()
        self._parser = self._give_up = None

    def pause_writing(self) -> None:
        self._writable.clear()

    def resume_writing(self) -> None:
        self._writable.set()
        asyncio.get_running_loop().call_soon(self._answer_next)

    def data_received(self, data: bytes) -> None:
        while data and not self._is_ending:
            data = self._parse(data)
        if self._unused_bytes > MAX_HEAD_BYTES:
            self._refuse(431, _HEAD_TOO_LARGE)
        self._answer_next()
        if len(self._queue) > 1:
            self._transport.pause_reading()

    def on_message_begin(self) -> None:
        self._url, self._headers, self._is_arriving = b"", {}, True
        self._expiry = time.monotonic() + ARRIVAL_SECONDS

    def on_url(self, part: bytes) -> None:
        self._url += part

    def on_header(self, name: bytes, value: bytes) -> None:
        if self._arriving is None:  # Or it is a trailer.
            self._headers[name.lower()] = value.rstrip()

    def on_headers_complete(self) -> None:
        if self._is_ending or self._parser.should_upgrade():
            return
        headers, method = self._headers, self._parser.get_method().decode()
        if self._unused_bytes > MAX_HEAD_BYTES and len(self._plain_head()) > MAX_HEAD_BYTES:
            return self._refuse(431, _HEAD_TOO_LARGE)
        path = (httptools.parse_url(self._url).path or b"/").decode(errors="replace")
        self._arriving = request = Request(method, path, headers, self._api.room)
        self._unused_bytes = 0
        if request.refusal:
            self._end_with(request)
        elif headers.get(b"expect", b"").lower() == b"100-continue" and not self._queue:
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def on_body(self, part: bytes) -> None:
        if request := self._arriving:
            self._unused_bytes = 0
            request.add(part)
            if request.refusal:
                self._end_with(request)

    def on_message_complete(self) -> None:
        if request := self._arriving:
            self._queue.append(request)
            self._arriving, self._is_arriving = None, False
            parser = self._parser
            is_kept = parser.should_keep_alive() and parser.get_http_version() == "1.1"
            self._is_ending = self._is_draining or not is_kept

    def drain(self) -> None:
        """Closes, once the requests that have begun are answered."""
        self._is_draining = True
        if not self._is_arriving:
            self._is_ending = True
            if not self._queue:
                self._transport.close()

    def abort(self) -> None:
        self._transport.abort()

    def check_expiry(self, now: float) -> None:
        if now < self._expiry or (self._queue and self._writable.is_set()):
            return
        if self._is_arriving and not self._queue:
            self._refuse(408, LATE)
            self._answer_next()
        else:
            self.abort()

    def _parse(self, data: bytes) -> bytes:
        """Gives what is to be parsed again."""
        self._unused_bytes += len(data)
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserError as error:
            self._refuse(400, f"The request is not valid HTTP: {error.__context__ or error}.")
        except httptools.HttpParserUpgrade as upgrade:
            # Java's client offers HTTP/2 with a request, and the parser then skips the body.
            if self._parser.get_method() == b"CONNECT":
                self._refuse(400, "This is not a proxy.")
            head, self._parser = self._plain_head(), httptools.HttpRequestParser(self)
            self._unused_bytes = 0
            return head + data[upgrade.args[0] :]
        return b""

    def _plain_head(self) -> bytes:
        """The request so far, with no offer of an upgrade."""
        method, version = self._parser.get_method(), self._parser.get_http_version().encode()
        lines = [b"%b: %b\r\n" % item for item in self._headers.items() if item[0] != b"upgrade"]
        return b"%b %b HTTP/%b\r\n%b\r\n" % (method, self._url, version, b"".join(lines))

    def _refuse(self, status: int, message: str) -> None:
        if not self._is_ending:
            request = self._arriving or Request("", "", {}, self._api.room)
            request.refuse(status, message)
            self._end_with(request)

    def _end_with(self, request: Request) -> None:
        self._queue.append(request)
        self._arriving, self._is_arriving, self._is_ending = None, False, True

    def _answer_next(self) -> None:
        if self._queue and not self._give_up and self._writable.is_set():
            give_up = self._api.answer(self._queue[0], self._respond)
            self._give_up = give_up or self._give_up

    def _respond(self, reply: Reply) -> None:
        status, body, headers = reply
        head = _reply_head(status, headers, self._api.headers)
        if self._is_ending and len(self._queue) == 1:
            head += b"connection: close\r\n"
        if not isinstance(body, bytes):
            self._give_up = asyncio.create_task(self._stream(head, body)).cancel
            return
        sent = b"" if self._queue[0].method == "HEAD" else body
        self._write(b"%bcontent-length: %d\r\n\r\n%b" % (head, len(body), sent))
        self._end_reply()

    async def _stream(self, head: bytes, parts: AsyncGenerator[bytes]) -> None:
        is_chunked = len(self._queue) > 1 or self._parser.get_http_version() != "1.0"
        async with contextlib.aclosing(parts):
            self._write(head + b"transfer-encoding: chunked\r\n" * is_chunked + b"\r\n")
            async for part in parts:
                self._write(b"%x\r\n%b\r\n" % (len(part), part) if is_chunked else part)
                self._expiry = time.monotonic() + _IDLE_SECONDS
                await self._writable.wait()
        self._write(b"0\r\n\r\n" * is_chunked)
        self._end_reply()

    def _write(self, data: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(data)

    def _end_reply(self) -> None:
        request, self._give_up = self._queue.popleft(), None
        request.release()
        self._expiry = time.monotonic() + (ARRIVAL_SECONDS if self._is_arriving else _IDLE_SECONDS)
        if self._queue:  # They were sent without waiting, and take turns with other clients'.
            asyncio.get_running_loop().call_soon(self._answer_next)
            if len(self._queue) == 1:
                self._transport.resume_reading()
        elif request.refusal and not self._transport.is_closing():
            # Closing on a client that is still sending would make it lose our reply.
            self._transport.write_eof()
            self._expiry = time.monotonic() + _LINGER_SECONDS
        elif self._is_ending:
            self._transport.close()


@functools.cache
def _reply_head(status: int, own: Headers, shared: Headers) -> bytes:
    line = b"HTTP/1.1 %d %b\r\n" % (status, _PHRASES.get(status, b""))
    return line + b"".join(b"%b: %b\r\n" % header for header in (*own, *shared))
