"""A client of the REST API, which needs nothing from the serving extra."""

from __future__ import annotations

import base64
import http.client
import json
import selectors
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Self
from urllib.parse import quote, urlsplit

import numpy as np

from headrace._src.core import errors
from headrace._src.core.text import shortened
from headrace._src.serving.protocols.statuses import HTTP_STATUS

_CODES = {status: code for code, status in reversed(HTTP_STATUS.items())} | {
    408: errors.DEADLINE_EXCEEDED,
    413: errors.RESOURCE_EXHAUSTED,
    500: errors.INTERNAL,
}
_CONNECTIONS = {"http": http.client.HTTPConnection, "https": http.client.HTTPSConnection}
_MISFITS = AttributeError, LookupError, OverflowError, RecursionError, TypeError, ValueError
"""What taking a reply apart raises, if it is not JSON of the right form."""


class Client:
    """Calls one model, of a headrace server or of TensorFlow Serving. Threads may share it.

    A refusal raises the `tf.errors` class that is nearest to its HTTP status.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        version: int | None = None,
        label: str | None = None,
        timeout: float = 30,
    ) -> None:
        self._url = urlsplit(url if "://" in url else f"http://{url}")
        if self._url.scheme not in _CONNECTIONS or not self._url.hostname or self._url.username:
            raise ValueError(f"Expected a URL such as http://localhost:8501, but got {url!r}.")
        if version is not None and label is not None:
            raise ValueError("Give a version or a label, not both.")
        self._path = f"{self._url.path.rstrip('/')}/v1/models/{quote(model, safe='')}"
        if version is not None:
            self._path += f"/versions/{version:d}"
        if label is not None:
            self._path += f"/labels/{quote(label, safe='')}"
        self._timeout = timeout
        self._idle: list[http.client.HTTPConnection] = []

    def predict(self, inputs: Any, signature_name: str = "") -> Any:
        """Takes a tensor or a dict of them. Gives an array, or a dict if there are several."""
        with self._call(":predict", {"signature_name": signature_name, "inputs": inputs}) as reply:
            return _arrays(reply["outputs"])

    def stream(self, inputs: Any, signature_name: str = "") -> Iterator[Any]:
        """Like `predict`, but gives each result of a streaming signature as it comes."""
        with self._reply(":stream", {"signature_name": signature_name, "inputs": inputs}) as reply:
            for line in map(_parse, reply):
                if "error" in line:
                    raise errors.error_of(
                        getattr(errors, line["error_code"]), shortened(line["error"])
                    )
                yield _arrays(line["outputs"])

    def classify(
        self,
        examples: Sequence[Mapping[str, Any]],
        signature_name: str = "",
        context: Mapping[str, Any] | None = None,
    ) -> list[list[tuple[str, float]]]:
        """The labels and scores of each example."""
        with self._call(":classify", _with_examples(examples, signature_name, context)) as reply:
            return [[(label, score) for label, score in result] for result in reply["results"]]

    def regress(
        self,
        examples: Sequence[Mapping[str, Any]],
        signature_name: str = "",
        context: Mapping[str, Any] | None = None,
    ) -> np.ndarray:
        with self._call(":regress", _with_examples(examples, signature_name, context)) as reply:
            return np.array(reply["results"])

    def status(self) -> dict[int, str]:
        """The state of each version."""
        with self._call("") as reply:
            return {int(x["version"]): x["state"] for x in reply["model_version_status"]}

    def signatures(self) -> dict[str, Any]:
        """Each SignatureDef, as the server's JSON has it."""
        with self._call("/metadata") as reply:
            return reply["metadata"]["signature_def"]["signature_def"]

    def close(self) -> None:
        while self._idle:
            self._idle.pop().close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @contextmanager
    def _call(self, action: str, request: Any = None) -> Iterator[Any]:
        with self._reply(action, request) as reply:
            yield _parse(reply.read())

    @contextmanager
    def _reply(self, action: str, request: Any) -> Iterator[http.client.HTTPResponse]:
        body = None if request is None else json.dumps(request, default=_plain).encode()
        method, headers = ("POST", {"Content-Type": "application/json"}) if body else ("GET", {})
        connection, is_reusable = self._connection(), False
        try:
            connection.request(method, self._path + action, body, headers)
            with connection.getresponse() as reply:
                if reply.status != 200:
                    raise _refusal(reply.status, reply.read())
                try:
                    yield reply
                except _MISFITS as error:
                    problem = f"{self._url.netloc} answered, but not as a model server does."
                    raise errors.UnknownError(None, None, problem) from error
            is_reusable = True
        except TimeoutError:
            problem = f"{self._url.netloc} did not answer within {self._timeout} s."
            raise errors.DeadlineExceededError(None, None, problem) from None
        except (OSError, http.client.HTTPException) as error:
            problem = f"{self._url.netloc} did not answer: {error}."
            raise errors.UnavailableError(None, None, problem) from None
        finally:
            if is_reusable:
                self._idle.append(connection)
            else:
                connection.close()

    def _connection(self) -> http.client.HTTPConnection:
        try:
            connection = self._idle.pop()
        except IndexError:
            return _CONNECTIONS[self._url.scheme](self._url.netloc, timeout=self._timeout)
        # Trying again after a failure could run a request twice, so look before sending it.
        if connection.sock is not None:
            with selectors.DefaultSelector() as selector:
                selector.register(connection.sock, selectors.EVENT_READ)
                if selector.select(0):  # The server has hung up. The next request reconnects.
                    connection.close()
        return connection


def _with_examples(examples: Any, signature_name: str, context: Any) -> dict[str, Any]:
    shared = {} if context is None else {"context": context}
    return {"signature_name": signature_name, "examples": examples, **shared}


def _plain(value: Any) -> Any:
    if isinstance(value, bytes | bytearray):
        return {"b64": base64.b64encode(value).decode()}
    if not hasattr(value, "__array__"):
        raise TypeError(f"A {type(value).__name__} cannot be sent to a model.")
    return np.asarray(value).tolist()


def _parse(data: bytes) -> Any:
    def binary(fields: dict[str, Any]) -> Any:
        return base64.b64decode(fields["b64"]) if fields.keys() == {"b64"} else fields

    return json.loads(data, object_hook=binary)


def _arrays(outputs: Any) -> Any:
    if isinstance(outputs, dict):
        return {name: _arrays(value) for name, value in outputs.items()}
    first = outputs
    while isinstance(first, list) and first:
        first = first[0]
    return np.array(outputs, object if isinstance(first, str | bytes) else None)


def _refusal(status: int, body: bytes) -> errors.OpError:
    try:
        message = str(json.loads(body)["error"])
    except _MISFITS:  # A proxy's own page.
        message = f"HTTP {status}: {body[:200].decode(errors='replace')}"
    return errors.error_of(_CODES.get(status, errors.UNKNOWN), message)
