"""Receiving the body of an HTTP request, within limits."""

from __future__ import annotations

import zlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from headrace._src.serving.servables import invalid

Receive = Callable[[], Awaitable[Any]]

_HELD_BODIES = 16
"""All the requests in progress may hold as much as this many of the largest."""
_MAX_GZIP_MEMBERS = 64


class HttpError(Exception):
    """A refusal that none of TensorFlow's codes stands for."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Bodies:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._free_bytes = _HELD_BODIES * max_bytes

    async def receive(self, headers: Mapping[bytes, bytes], receive: Receive) -> bytes:
        """It counts against the total until it is given to `release`."""
        length = headers.get(b"content-length", b"")
        if length.isdigit() and int(length[-30:]) > self._max_bytes:
            raise self._too_large()
        parts, size = [], 0
        try:
            while (message := await receive())["type"] == "http.request":
                parts.append(part := message.get("body", b""))
                size += len(part)
                self._free_bytes -= len(part)
                if size > self._max_bytes:
                    raise self._too_large()
                if self._free_bytes < 0:
                    raise HttpError(503, "The server holds too many large requests already.")
                if not message.get("more_body"):
                    return b"".join(parts)
            raise HttpError(499, "The client left before it had sent its request.")
        except BaseException:
            self._free_bytes += size
            raise

    def release(self, body: bytes) -> None:
        self._free_bytes += len(body)

    def decoded(self, body: bytes, headers: Mapping[bytes, bytes]) -> bytes:
        encoding = headers.get(b"content-encoding")
        if encoding is None or encoding.lower() == b"identity":
            return body
        if encoding.lower() not in (b"gzip", b"x-gzip"):
            raise invalid(f"Content-Encoding must be gzip, not {encoding.decode('latin-1')!r}.")
        try:
            return self._gunzipped(body)
        except zlib.error as error:
            raise invalid(f"The body is not valid gzip: {error}.") from None

    def _gunzipped(self, body: bytes) -> bytes:
        parts, room = [], self._max_bytes
        while body:
            if len(parts) == _MAX_GZIP_MEMBERS:
                raise zlib.error(f"it has more than {_MAX_GZIP_MEMBERS} members")
            stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
            parts.append(stream.decompress(body, room + 1))
            if (room := room - len(parts[-1])) < 0:
                raise invalid(f"Once it is unzipped: {self._too_large()}")
            if not stream.eof:
                raise zlib.error("it is cut short")
            body = stream.unused_data
        return b"".join(parts)

    def _too_large(self) -> HttpError:
        limit = f"{self._max_bytes:,} bytes, which --rest_api_max_body_bytes sets"
        return HttpError(413, f"The body is larger than {limit}.")
