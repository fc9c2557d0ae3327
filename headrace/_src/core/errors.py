"""TensorFlow's exception classes, with its status codes."""

from __future__ import annotations

from typing import Any

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16
CODE_NAMES = {code: name for name, code in list(globals().items()) if type(code) is int}


class OpError(Exception):
    """An op failed while it ran. `op` is that op, where it is known."""

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int, *args: Any) -> None:
        super().__init__(message)
        self.node_def = node_def
        self.op = op
        self.message = message
        self.error_code = error_code

    def __str__(self) -> str:
        return self.message

    def __reduce__(self) -> tuple[Any, ...]:
        # The op stays behind: it would drag its whole graph into the pickle.
        return type(self), (None, None, self.message, self.error_code)


class _CodedError(OpError):
    code: int

    def __init__(self, node_def: Any, op: Any, message: str, *args: Any) -> None:
        super().__init__(node_def, op, message, self.code)


class CancelledError(_CodedError):
    """The step was cancelled."""

    code = CANCELLED


class UnknownError(_CodedError):
    """An error of no other kind, such as an exception in a `py_func`."""

    code = UNKNOWN


class InvalidArgumentError(_CodedError):
    """An op got a value that it cannot take."""

    code = INVALID_ARGUMENT


class DeadlineExceededError(_CodedError):
    """The step ran past its timeout."""

    code = DEADLINE_EXCEEDED


class NotFoundError(_CodedError):
    """A file or other named thing does not exist."""

    code = NOT_FOUND


class AlreadyExistsError(_CodedError):
    """The thing to be made exists already."""

    code = ALREADY_EXISTS


class PermissionDeniedError(_CodedError):
    """The caller may not do this."""

    code = PERMISSION_DENIED


class ResourceExhaustedError(_CodedError):
    """Memory or another resource ran out."""

    code = RESOURCE_EXHAUSTED


class FailedPreconditionError(_CodedError):
    """The state is wrong for this op, as when a variable is read before it is initialised."""

    code = FAILED_PRECONDITION


class AbortedError(_CodedError):
    """A concurrent action stopped the op."""

    code = ABORTED


class OutOfRangeError(_CodedError):
    """An input ran past its end."""

    code = OUT_OF_RANGE


class UnimplementedError(_CodedError):
    """The op does not support this case."""

    code = UNIMPLEMENTED


class InternalError(_CodedError):
    """An invariant of the system was broken."""

    code = INTERNAL


class UnavailableError(_CodedError):
    """The runtime cannot be reached just now."""

    code = UNAVAILABLE


class DataLossError(_CodedError):
    """Data is truncated or corrupt."""

    code = DATA_LOSS


class UnauthenticatedError(_CodedError):
    """The request has no valid credentials."""

    code = UNAUTHENTICATED


def error_of(code: int, message: str) -> OpError:
    """The error that has a status code. For any other number, an UnknownError."""
    kinds = (kind for kind in _CodedError.__subclasses__() if kind.code == code)
    return next(kinds, UnknownError)(None, None, message)


class OperatorNotAllowedInGraphError(TypeError):
    """A symbolic tensor was used where Python needs its value."""
