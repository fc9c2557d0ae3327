"""Files that hold one message, in binary or as text."""

from __future__ import annotations

import codecs
import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from google.protobuf import message as protobuf, message_factory, text_format

from headrace._src.core import errors
from headrace._src.core.text import shortened
from headrace._src.formats import files, varints

MAX_BYTES = (1 << 31) - 1
"""Protobuf's own limit."""

_BINARY = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_WIDE_MARKS = codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE
_OTHER_FORMATS = {
    b"version https://git-lfs": "a Git LFS pointer, so run `git lfs pull`",
    b"PK\x03\x04": "a zip archive",
    b"\x1f\x8b": "compressed with gzip",
    b"\x89HDF": "an HDF5 file",
    b"<!DOCTYPE": "a web page",
    b"<html": "a web page",
}


def read(path: Any, message_class: Any) -> Any:
    """Raises DataLossError, with the offset, for a file that is not such a message."""
    if (size := files.status(path).length) > MAX_BYTES:
        problem = f"{files.as_path(path)} has {size:,} bytes, and a message can have only 2 GiB."
        raise errors.ResourceExhaustedError(None, None, problem)
    return parse(files.read(path), message_class, files.as_path(path))


def parse(data: bytes, message_class: Any, path: str) -> Any:
    damaged = functools.partial(_damaged, path, message_class)
    if not data:
        raise damaged(0, "the file is empty")
    for magic, kind in _OTHER_FORMATS.items():
        if data.lstrip()[: len(magic)] == magic:
            raise damaged(0, f"it is {kind}")
    text = _as_text(data)
    try:
        if text is not None:
            return text_format.Merge(text, message_class(), allow_unknown_field=True)
    except (text_format.ParseError, RecursionError, ValueError) as error:
        if (message := _binary(data, message_class)) is not None:
            return message
        raise damaged(*_text_fault(text or "", error)) from None
    return parse_binary(data, message_class, path)


def parse_binary(data: bytes, message_class: Any, path: str) -> Any:
    if (message := _binary(data, message_class)) is None:
        fault = _binary_fault(data, 0, len(data), message_class.DESCRIPTOR, 0)
        raise _damaged(path, message_class, *fault)
    return message


@contextmanager
def blaming(path: str, fault: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turns errors of these kinds into a DataLossError that names the file."""
    try:
        yield
    except kinds as error:
        words = error.args[0] if isinstance(error, KeyError) else error
        problem = f"{path} {fault}: {shortened(words).rstrip('.')}."
        raise errors.DataLossError(None, None, problem) from None


def _damaged(path: str, message_class: Any, offset: int, problem: str) -> errors.DataLossError:
    what = f"{path} is not a whole {message_class.__name__}"
    return errors.DataLossError(None, None, f"{what}: at offset {offset}, {problem}.")


def _binary(data: bytes, message_class: Any) -> Any:
    try:
        return message_class.FromString(data)
    except (protobuf.DecodeError, RecursionError):
        return None


def decode_text(data: bytes) -> str:
    """UTF-8, or whatever an editor's byte-order mark says."""
    return data.decode("utf-16" if data.startswith(_WIDE_MARKS) else "utf-8-sig")


def _as_text(data: bytes) -> str | None:
    if not data.startswith(_WIDE_MARKS) and _BINARY.search(data, 0, 1 << 16):
        return None
    try:
        return decode_text(data).replace("\r\n", "\n")
    except UnicodeDecodeError:
        return None


def _text_fault(text: str, error: Exception) -> tuple[int, str]:
    line = getattr(error, "GetLine", lambda: None)()
    if isinstance(error, RecursionError) or line is None:
        problem = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        return len(text.encode()), problem[:200].rstrip(".")
    offset = sum(len(each.encode()) + 1 for each in text.split("\n")[: line - 1])
    return offset, f"on line {line}, {str(error).rpartition(': ')[2][:200].rstrip('.')}"


def _varint(data: bytes, at: int, end: int) -> tuple[int, int]:
    """A number and the position after it, which is past `end` if the number is not whole."""
    try:
        (value,), after = varints.decode(data, at, 1)
    except ValueError:
        return 0, end + 1
    return (value, after) if after <= end else (0, end + 1)


def _binary_fault(data: bytes, at: int, end: int, descriptor: Any, depth: int) -> tuple[int, str]:
    """Where the innermost field that does not parse starts, and what is wrong with it."""
    while at < end:
        start = at
        tag, at = _varint(data, at, end)
        if at <= end and (tag < 8 or tag & 7 not in (0, 1, 2, 5)):
            return start, "there is no valid field"
        size, body = _varint(data, at, end) if tag & 7 in (0, 2) else (0, at)
        at = body + {0: 0, 1: 8, 2: size, 5: 4}[tag & 7]
        field = descriptor.fields_by_number.get(tag >> 3)
        if at > end:
            cut = f"is cut short by the file's end, at {end}"
            name = field.name if field else tag >> 3
            return start, f"the field {name!r} {cut if end == len(data) else 'has a wrong size'}"
        if tag & 7 == 2 and field and field.message_type and depth < 100:
            if _binary(data[body:at], message_factory.GetMessageClass(field.message_type)) is None:
                return _binary_fault(data, body, at, field.message_type, depth + 1)
    return end, "the message that ends there is not valid, or is nested too deeply"


def serialized(message: Any, as_text: bool = False) -> bytes:
    if as_text:
        return text_format.MessageToString(message).encode()
    try:
        return message.SerializeToString(deterministic=True)
    except (protobuf.EncodeError, ValueError):
        raise ValueError(
            f"A {type(message).__name__} cannot be larger than 2 GiB. "
            "Keep large arrays in variables, and not in constants."
        ) from None


def write(path: Any, message: Any, as_text: bool = False) -> None:
    files.write_atomically(path, serialized(message, as_text))
