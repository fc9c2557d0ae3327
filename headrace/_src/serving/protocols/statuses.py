"""Errors as clients see them."""

from __future__ import annotations

from headrace._src.core import errors

MAX_MESSAGE = 2000
"""gRPC clients drop a reply whose status passes 8 kB, and an error may quote the request."""

HTTP_STATUS = {
    errors.INVALID_ARGUMENT: 400,
    errors.FAILED_PRECONDITION: 400,
    errors.OUT_OF_RANGE: 400,
    errors.UNAUTHENTICATED: 401,
    errors.PERMISSION_DENIED: 403,
    errors.NOT_FOUND: 404,
    errors.ALREADY_EXISTS: 409,
    errors.ABORTED: 409,
    errors.RESOURCE_EXHAUSTED: 429,
    errors.CANCELLED: 499,
    errors.UNIMPLEMENTED: 501,
    errors.UNAVAILABLE: 503,
    errors.DEADLINE_EXCEEDED: 504,
}
"""Any other code is a 500."""


def expired() -> errors.OpError:
    return errors.DeadlineExceededError(None, None, "The request's deadline has passed.")


def brief(message: str) -> str:
    """The start of a message, as text that can be encoded, without lines of the server's code."""
    encoded = message.partition("\n  Made at ")[0].encode(errors="replace")
    return encoded[:MAX_MESSAGE].decode(errors="ignore") + "..." * (len(encoded) > MAX_MESSAGE)
