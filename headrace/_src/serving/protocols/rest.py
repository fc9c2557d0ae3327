"""The REST API, the health routes and the page, as an ASGI app."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, NamedTuple

from headrace._src.core import errors
from headrace._src.serving.core import ServerCore
from headrace._src.serving.protocols import descriptions, page, rest_methods, routes, statuses
from headrace._src.serving.protocols.bodies import Bodies, HttpError, Receive
from headrace._src.serving.protocols.calls import Call, Calls
from headrace._src.serving.protocols.json_replies import encode
from headrace._src.serving.protocols.options import NetworkOptions
from headrace._src.serving.protocols.routes import Target
from headrace._src.serving.protocols.vigil import Vigil
from headrace._src.serving.servables import invalid

Send = Callable[[Any], Awaitable[None]]
Headers = Sequence[tuple[bytes, bytes]]

_JSON = [(b"content-type", b"application/json")]
_METRICS = [(b"content-type", b"text/plain; version=0.0.4")]
_CORS = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"POST, GET"),
    (b"access-control-allow-headers", b"Content-Type, Content-Encoding"),
]


class Reply(NamedTuple):
    status: int
    body: bytes
    headers: Headers = _JSON


class RestApp:
    """Serves a core's models. Starting and closing the core is left to its owner."""

    def __init__(self, core: ServerCore, options: NetworkOptions | None = None) -> None:
        options = options or NetworkOptions()
        self.is_draining = False
        """While it is set, calls are refused."""
        self._core = core
        self._calls = Calls(core, "REST", options.rest_api_num_threads, options.max_queued_requests)
        self._bodies = Bodies(options.rest_api_max_body_bytes)
        self._timeout = options.rest_api_timeout_in_ms / 1000
        self._cors = _CORS if options.rest_api_enable_cors_support else []

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        try:
            status, body, headers = await self._answer(scope, receive)
        except (errors.OpError, HttpError) as error:
            status, body, headers = _refusal(error)
        headers = [*headers, (b"content-length", b"%d" % len(body)), *self._cors]
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _answer(self, scope: Mapping[str, Any], receive: Receive) -> Reply:
        method, path, headers = scope["method"], routes.local_path(scope), dict(scope["headers"])
        if method in ("GET", "HEAD"):
            return await self._get(path)
        if method == "OPTIONS" and self._cors:
            if b"origin" not in headers:
                raise invalid("Origin header is missing in CORS preflight")
            return Reply(200, b"")
        target, action = routes.model_route(method, path)
        if self.is_draining:
            raise errors.UnavailableError(None, None, "The server is shutting down.")
        api, method = rest_methods.METHODS[action]
        deadline = time.monotonic() + self._timeout
        with Vigil(self._timeout) as vigil:
            body = await self._bodies.receive(headers, receive)
            vigil.body_has_arrived(receive)
            try:
                with Call(self._calls, target, api, deadline) as call:
                    decoded = self._bodies.decoded
                    return Reply(
                        200, await call.run(lambda x: method(x, decoded(body, headers), call))
                    )
            finally:
                self._bodies.release(body)

    async def _get(self, path: str) -> Reply:
        if path == self._core.metrics_path:
            return Reply(200, await asyncio.to_thread(self._core.metrics.exposition), _METRICS)
        if path in ("", "/"):
            return Reply(200, *page.content())
        if path == "/livez":
            return Reply(200, b'{"live":true}')
        if path == "/readyz":
            is_ready = self._core.ready and not self.is_draining
            return Reply(200 if is_ready else 503, encode({"ready": is_ready}))
        if path.lower() in ("/v1/models", "/v1/models/"):
            return Reply(200, encode(descriptions.every_model(self._core)))
        target, action = routes.model_route("GET", path)
        return Reply(200, encode(self._described(target, action)))

    def _described(self, target: Target, action: str) -> dict[str, Any]:
        if not action:
            return descriptions.status(self._core, target)
        with self._calls.handle(target) as handle:
            return descriptions.metadata(handle)


def _refusal(error: errors.OpError | HttpError) -> Reply:
    is_ours = isinstance(error, HttpError)
    status = error.status if is_ours else statuses.HTTP_STATUS.get(error.error_code, 500)
    return Reply(status, encode({"error": statuses.brief(str(error))}))
