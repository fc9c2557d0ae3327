"""What a library's functions return."""

from __future__ import annotations

import enum
from typing import NamedTuple


class Status(enum.IntEnum):
    OK = 0
    NULL_POINTER = 1
    BAD_SIZE = 2
    OUT_OF_RANGE = 3
    INVALID_VALUE = 4
    OUT_OF_MEMORY = 5
    WRONG_CPU = 6
    BUSY = 7


class Failure(NamedTuple):
    status: Status
    message: str


def meanings(cpu: str) -> dict[Status, str]:
    return {
        Status.OK: "Success.",
        Status.NULL_POINTER: "A pointer is null.",
        Status.BAD_SIZE: "A size does not fit the model.",
        Status.OUT_OF_RANGE: "An index is out of range.",
        Status.INVALID_VALUE: "An op refuses a value.",
        Status.OUT_OF_MEMORY: "There is not enough memory.",
        Status.WRONG_CPU: f"This CPU is less than {cpu}, which the model was compiled for.",
        Status.BUSY: "The model is running on another thread.",
    }
