"""Lookup tables as servables."""

from __future__ import annotations

import csv
import io
import os
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors, text
from headrace._src.formats import files, message_files
from headrace._src.serving.models import DEFAULT_SIGNATURE, Model
from headrace._src.serving.plain_files import PlainFiles
from headrace._src.serving.servables import Loader
from headrace._src.serving.signatures import Arrays, Port, Signature

TABLE_FILENAME = "table.csv"
_BYTES_PER_FILE_BYTE = 12
"""An entry's objects take about 150 bytes, and its line seldom less than 12."""


class LookupTable(Model):
    """Strings by string. Its signature takes `keys`, and gives `values` and `found`."""

    def __init__(self, entries: Mapping[Any, Any] = {}) -> None:
        self._entries = {text.as_bytes(key): text.as_bytes(x) for key, x in entries.items()}
        strings, flags = Port(dtypes.string, (None,)), Port(dtypes.bool_, (None,))
        outputs = {"values": strings, "found": flags}
        signature = Signature.of(self._look_up, {"keys": strings}, outputs, is_batchable=True)
        super().__init__({DEFAULT_SIGNATURE: signature})

    def __len__(self) -> int:
        return len(self._entries)

    def get(self, key: str | bytes, default: Any = None) -> Any:
        return self._entries.get(text.as_bytes(key), default)

    def updated(self, changed: Mapping[Any, Any] = {}, removed: Iterable[Any] = ()) -> LookupTable:
        """Another table, which shares the keys and values that it has in common with this one."""
        table = LookupTable(changed)
        table._entries = self._entries | table._entries
        for key in removed:
            table._entries.pop(text.as_bytes(key), None)
        return table

    def _look_up(self, keys: np.ndarray) -> Arrays:
        found = list(map(self._entries.get, keys.ravel().tolist()))
        return {
            "values": np.array([value or b"" for value in found], object).reshape(keys.shape),
            "found": np.array([value is not None for value in found], bool).reshape(keys.shape),
        }


class LookupTableLoader(Loader):
    """Reads `table.csv` in a folder: a key and a value on each line, with no heading."""

    def __init__(self, path: Any) -> None:
        self._path = os.path.join(files.as_path(path), TABLE_FILENAME)
        self._files = PlainFiles()

    def estimate_memory(self) -> int:
        if not (length := files.status(self._path).length):
            raise errors.DataLossError(None, None, f"{self._path} is empty.")
        return _BYTES_PER_FILE_BYTE * length

    def load(self) -> LookupTable:
        self._files = PlainFiles([self._path])
        with message_files.blaming(self._path, "is not a table", ValueError, csv.Error):
            table = LookupTable(_entries(message_files.decode_text(files.read(self._path))))
        self._files.settle([self._path])
        return table

    def is_outdated(self) -> bool:
        return self._files.have_grown()


def _entries(lines: str) -> dict[str, str]:
    entries: dict[str, str] = {}
    rows = csv.reader(io.StringIO(lines, newline=""), strict=True)
    for row in rows:
        if row == ["", ""] or not (len(row) == 2 or "".join(row).strip()):
            continue  # A spreadsheet saves an empty row as its commas.
        if len(row) != 2:
            problem = f"line {rows.line_num} has {len(row)} fields, not a key and a value"
            raise ValueError(f"{problem} with a comma between: {row!r:.80}")
        if entries.setdefault(*row) != row[1]:
            raise ValueError(f"line {rows.line_num} gives {row[0]!r:.80} a second value")
    return entries
