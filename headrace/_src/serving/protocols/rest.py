"""The REST API, the health routes and the page.

A call goes by callbacks, because a task and a timer of its own cost as much as a small model.
"""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing
from functools import partial
from typing import Any

from headrace._src.core import errors
from headrace._src.serving.core import ServerCore
from headrace._src.serving.protocols import descriptions, page, rest_methods, routes, statuses
from headrace._src.serving.protocols.calls import Call, Calls
from headrace._src.serving.protocols.http_messages import Headers, Reply, Request, Room, failure
from headrace._src.serving.protocols.json_replies import encode
from headrace._src.serving.protocols.options import NetworkOptions
from headrace._src.serving.protocols.routes import Target
from headrace._src.serving.servables import as_op_error, invalid

Respond = Callable[[Reply], None]
GiveUp = Callable[[], Any]

_METRICS: Headers = ((b"content-type", b"text/plain; version=0.0.4"),)
_JSON_LINES: Headers = ((b"content-type", b"application/x-ndjson"),)
_CORS: Headers = (
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"POST, GET"),
    (b"access-control-allow-headers", b"Content-Type, Content-Encoding"),
)


class RestApi:
    """It belongs to the event loop on which it is made."""

    def __init__(self, core: ServerCore, options: NetworkOptions) -> None:
        self.room = Room(options.rest_api_max_body_bytes)
        self._timeout = options.rest_api_timeout_in_ms / 1000
        self.headers = _CORS if options.rest_api_enable_cors_support else ()
        """For every reply."""
        self._core, self._loop = core, asyncio.get_running_loop()
        self._calls = Calls(core, "REST", options.rest_api_num_threads, options.max_queued_requests)
        self._pending: dict[Call, Respond] = {}
        """In order of arrival, which is that of their deadlines."""
        self._has_timer = False

    def answer(self, request: Request, respond: Respond) -> GiveUp | None:
        """Calls `respond` once. If that is yet to come, it gives a function that prevents it."""
        try:
            if request.refusal:
                reply = request.refusal
            elif request.method not in ("GET", "HEAD", "OPTIONS"):
                return self._call(request, respond)
            elif request.method == "OPTIONS":
                reply = self._preflight(request)
            elif request.path == self._core.metrics_path:
                return self._scrape(respond)
            else:
                reply = self._get(request.path)
        except Exception as error:
            reply = failure(as_op_error(error))
        respond(reply)
        return None

    def _call(self, request: Request, respond: Respond) -> GiveUp:
        target, action = routes.model_route(request.method, request.path)
        if action == ":stream":
            return self._loop.create_task(self._stream(request, target, respond)).cancel
        api, method = rest_methods.METHODS[action]
        call = Call(self._calls, target, api, time.monotonic() + self._timeout)
        is_brief = action == ":predict" and request.is_small
        call.submit(partial(method, request, call), partial(self._finish, call), is_brief)
        self._pending[call] = respond
        if not self._has_timer:
            self._has_timer = True
            self._loop.call_later(self._timeout, self._expire)
        return partial(self._give_up, call)

    def _finish(self, call: Call, body: bytes, error: errors.OpError | None) -> None:
        call.end(error.error_code if error else errors.OK)
        self._pending.pop(call)(failure(error) if error else Reply(200, body))

    def _give_up(self, call: Call) -> None:
        if self._pending.pop(call, None):
            call.end(errors.CANCELLED)

    def _expire(self) -> None:
        while call := next(iter(self._pending), None):
            if (seconds := call.deadline - time.monotonic()) > 0:
                self._loop.call_later(seconds, self._expire)
                return
            self._finish(call, b"", statuses.expired())
        self._has_timer = False

    async def _stream(self, request: Request, target: Target, respond: Respond) -> None:
        """An error before the first result has its own status. A later one is the last line."""

        async def results() -> AsyncGenerator[bytes]:
            with Call(self._calls, target, "PredictStreamed", math.inf) as call:
                work = partial(rest_methods.stream, request, call)
                async for result in call.stream(work, self._timeout):
                    yield result

        rest = results()
        try:
            respond(Reply(200, _lines(await anext(rest, None), rest), _JSON_LINES))
        except errors.OpError as error:
            respond(failure(error))

    def _preflight(self, request: Request) -> Reply:
        if not self.headers:
            raise invalid("OPTIONS needs --rest_api_enable_cors_support.")
        if b"origin" not in request.headers:
            raise invalid("Origin header is missing in CORS preflight")
        return Reply(200, b"")

    def _scrape(self, respond: Respond) -> GiveUp:
        async def scrape() -> None:
            respond(Reply(200, await asyncio.to_thread(self._core.metrics.exposition), _METRICS))

        return self._loop.create_task(scrape()).cancel

    def _get(self, path: str) -> Reply:
        if path in ("", "/"):
            return Reply(200, *page.content())
        if path == "/livez":
            return Reply(200, encode({"live": True}))
        if path in ("/readyz", "/healthz", "/health"):
            is_ready = self._core.ready
            return Reply(200 if is_ready else 503, encode({"ready": is_ready}))
        if path.lower() in ("/v1/models", "/v1/models/"):
            return Reply(200, encode(descriptions.every_model(self._core)))
        target, action = routes.model_route("GET", path)
        if not action:
            return Reply(200, encode(descriptions.status(self._core, target)))
        with self._calls.handle(target) as handle:
            return Reply(200, encode(descriptions.metadata(handle)))


async def _lines(first: bytes | None, rest: AsyncGenerator[bytes]) -> AsyncGenerator[bytes]:
    result = first
    async with aclosing(rest):
        try:
            while result is not None:
                yield result + b"\n"
                result = await anext(rest, None)
        except errors.OpError as error:
            code = errors.CODE_NAMES[error.error_code]
            yield encode({"error": statuses.brief(error.message), "error_code": code}) + b"\n"
