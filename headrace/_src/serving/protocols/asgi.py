"""The REST API as an ASGI app, for another server to run or another app to mount."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any
from urllib.parse import quote, unquote

from headrace._src.serving.core import ServerCore
from headrace._src.serving.protocols.http_messages import ARRIVAL_SECONDS, LATE, Reply, Request
from headrace._src.serving.protocols.options import NetworkOptions
from headrace._src.serving.protocols.rest import RestApi

Receive = Callable[[], Awaitable[Any]]
Send = Callable[[Any], Awaitable[None]]


class RestApp:
    """Serves a core's models. Starting and closing the core is left to its owner."""

    def __init__(self, core: ServerCore, options: NetworkOptions | None = None) -> None:
        self._core, self._options = core, options or NetworkOptions()
        self._apis: dict[asyncio.AbstractEventLoop, RestApi] = {}

    async def __call__(self, scope: Mapping[str, Any], receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        api = self._api()
        request = Request(scope["method"], _local_path(scope), dict(scope["headers"]), api.room)
        try:
            if await _receive_body(request, receive):
                await _unless_client_leaves(_exchange(api, request, send), receive)
        finally:
            request.release()

    def _api(self) -> RestApi:
        """Each event loop has its own, and test clients make a loop for each request."""
        loop = asyncio.get_running_loop()
        if (api := self._apis.get(loop)) is None:
            api = RestApi(self._core, self._options)
            self._apis = {x: y for x, y in self._apis.items() if not x.is_closed()} | {loop: api}
        return api


async def _receive_body(request: Request, receive: Receive) -> bool:
    """Says whether the client is still there."""
    try:
        async with asyncio.timeout(ARRIVAL_SECONDS):
            while not request.refusal:
                if (message := await receive())["type"] != "http.request":
                    return False
                request.add(message.get("body", b""))
                if not message.get("more_body"):
                    break
    except TimeoutError:
        request.refuse(408, LATE)
    return True


async def _unless_client_leaves(work: Any, receive: Receive) -> None:
    async def listen() -> None:
        while (await receive())["type"] != "http.disconnect":
            pass

    tasks = asyncio.create_task(work), asyncio.create_task(listen())
    try:
        for task in (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0]:
            task.result()
    finally:
        for task in tasks:
            task.cancel()


async def _exchange(api: RestApi, request: Request, send: Send) -> None:
    replies: asyncio.Queue[Reply] = asyncio.Queue()
    give_up = api.answer(request, replies.put_nowait)
    try:
        status, body, headers = await replies.get()
    finally:
        if give_up:
            give_up()
    start = {"type": "http.response.start", "status": status}
    if isinstance(body, bytes):
        length = b"content-length", b"%d" % len(body)
        await send({**start, "headers": [*headers, *api.headers, length]})
        await send({"type": "http.response.body", "body": body})
        return
    async with contextlib.aclosing(body):
        await send({**start, "headers": [*headers, *api.headers]})
        async for part in body:
            await send({"type": "http.response.body", "body": part, "more_body": True})
    await send({"type": "http.response.body"})


def _local_path(scope: Mapping[str, Any]) -> str:
    """The path below where the app is mounted, with its percent signs."""
    path, root = scope["path"], scope.get("root_path")
    if root and (path + "/").startswith(root.rstrip("/") + "/"):
        path = path[len(root.rstrip("/")) :]
    raw = scope.get("raw_path")
    if raw is None:
        return quote(path, safe="/:")
    if b"%" not in raw:
        return path
    text = raw.decode("latin-1").partition("?")[0]
    prefix = unquote(text).removesuffix(path)
    return "/" + "/".join(text.split("/")[prefix.count("/") + 1 :])
