"""HTTP requests and replies, whichever server carries them."""

from __future__ import annotations

import zlib
from collections.abc import AsyncGenerator, Mapping
from typing import NamedTuple

from headrace._src.core import errors
from headrace._src.serving.protocols import statuses
from headrace._src.serving.protocols.json_replies import encode
from headrace._src.serving.servables import invalid

Headers = tuple[tuple[bytes, bytes], ...]

JSON: Headers = ((b"content-type", b"application/json"),)
ARRIVAL_SECONDS = 60
LATE = f"The request did not arrive within {ARRIVAL_SECONDS} s of its first byte."

_HELD_BODIES = 16
"""All the requests in progress may hold as much as this many of the largest."""
_MAX_GZIP_MEMBERS = 64
_SMALL_BODY = 1024


class Reply(NamedTuple):
    status: int
    body: bytes | AsyncGenerator[bytes]
    headers: Headers = JSON


def refusal(status: int, message: str) -> Reply:
    return Reply(status, encode({"error": statuses.brief(message)}))


def failure(error: errors.OpError) -> Reply:
    return refusal(statuses.HTTP_STATUS.get(error.error_code, 500), error.message)


class Room:
    """The memory for bodies."""

    def __init__(self, max_bytes: int) -> None:
        self.max_bytes, self.free_bytes = max_bytes, _HELD_BODIES * max_bytes
        self.too_large = f"The body is over {max_bytes:,} bytes, the rest_api_max_body_bytes."


class Request:
    """Its body takes from the room until `release`. Once it has a `refusal`, it keeps no body."""

    __slots__ = ("_data", "_room", "headers", "method", "path", "refusal")

    def __init__(self, method: str, path: str, headers: Mapping[bytes, bytes], room: Room) -> None:
        self.method, self.path, self.headers = method, path, headers
        self.refusal: Reply | None = None
        self._room, self._data = room, bytearray()
        length = headers.get(b"content-length", b"")
        if length.isdigit() and int(length[-30:]) > room.max_bytes:
            self.refuse(413, room.too_large)

    def add(self, part: bytes) -> None:
        if self.refusal:
            return
        room = self._room
        self._data += part
        room.free_bytes -= len(part)
        if len(self._data) > room.max_bytes:
            self.refuse(413, room.too_large)
        elif room.free_bytes < 0:
            self.refuse(503, "The server holds too many large requests already.")

    def refuse(self, status: int, message: str) -> None:
        self.refusal = refusal(status, message)
        self.release()

    def release(self) -> None:
        self._room.free_bytes += len(self._data)
        self._data = bytearray()

    @property
    def is_small(self) -> bool:
        return len(self._data) <= _SMALL_BODY and b"content-encoding" not in self.headers

    def body(self) -> bytes:
        body, encoding = bytes(self._data), self.headers.get(b"content-encoding")
        if encoding is None or encoding.lower() == b"identity":
            return body
        if encoding.lower() not in (b"gzip", b"x-gzip"):
            raise invalid(f"Content-Encoding must be gzip, not {encoding.decode('latin-1')!r}.")
        try:
            return self._gunzipped(body)
        except zlib.error as error:
            raise invalid(f"The body is not valid gzip: {error}.") from None

    def _gunzipped(self, body: bytes) -> bytes:
        parts: list[bytes] = []
        room = self._room.max_bytes
        while body:
            if len(parts) == _MAX_GZIP_MEMBERS:
                raise zlib.error(f"it has more than {_MAX_GZIP_MEMBERS} members")
            stream = zlib.decompressobj(16 + zlib.MAX_WBITS)
            parts.append(stream.decompress(body, room + 1))
            if (room := room - len(parts[-1])) < 0:
                raise invalid(f"Once it is unzipped: {self._room.too_large}")
            if not stream.eof:
                raise zlib.error("it is cut short")
            body = stream.unused_data
        return b"".join(parts)
