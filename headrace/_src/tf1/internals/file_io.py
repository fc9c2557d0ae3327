"""Whole files at once, and the event writer under `tf.summary`."""

from __future__ import annotations

import os
from typing import Any

from headrace._src.core import errors, text
from headrace._src.formats import files
from headrace._src.formats.event_files import EventFile
from headrace._src.formats.file_object import GFile


def read_file_to_string(filename: files.Path, binary_mode: bool = False) -> Any:
    """A file's text, or its bytes."""
    with GFile(filename, "rb" if binary_mode else "r") as file:
        return file.read()


def write_string_to_file(filename: files.Path, file_content: Any) -> None:
    """Replaces a file's contents in one step."""
    files.write_atomically(filename, text.as_bytes(file_content))


def atomic_write_string_to_file(
    filename: files.Path, contents: Any, overwrite: bool = True
) -> None:
    """The same, but it can refuse to replace a file."""
    if not overwrite and files.exists(filename):
        raise errors.AlreadyExistsError(None, None, f"{files.as_path(filename)} already exists.")
    write_string_to_file(filename, contents)


class EventsWriter:
    """Writes events to a new file, in the folder of `file_prefix`."""

    def __init__(self, file_prefix: Any) -> None:
        folder, name = os.path.split(text.as_text(file_prefix))
        self._file = EventFile(folder or ".", "" if name == "events" else f".{name}", 120)

    def FileName(self) -> bytes:  # noqa: N802
        return text.as_bytes(self._file.path)

    def WriteEvent(self, event: Any) -> None:  # noqa: N802
        self._file.write(event)

    def Flush(self) -> None:  # noqa: N802
        self._file.flush()

    def Close(self) -> None:  # noqa: N802
        self._file.close()
