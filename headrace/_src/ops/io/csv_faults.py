"""What is wrong with a row of CSV, and what has most likely caused it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, Self

from headrace._src.core.text import shortened
from headrace._src.formats.text_lines import MAX_QUOTED_BYTES

_SEPARATORS = (b";", b"\t", b"|", b",")
_SHOWN_BYTES = 60
_NUMBER_WITH_COMMA = re.compile(rb"\s*[+-]?[0-9.]*[0-9](,[0-9]+)+(\.[0-9]+)?([eE][+-]?[0-9]+)?\s*")
_FRACTION = re.compile(rb"\s*[+-]?[0-9]*\.[0-9]*\s*")
_WHOLE_NUMBER = re.compile(rb"\s*[+-]?[0-9]+\s*")
_MARKS_OF_ABSENCE = (b"", b"?", b"-", b"na", b"n/a", b"#n/a", b"null", b"none", b"nan", b"\\n")

TITLE = "a title or comment line, which must be removed or skipped"
DECIMAL_COMMA = "a decimal comma or a thousands separator: numbers must be written as 1234.5"


class CsvError(ValueError):
    """`row` and `column` count from 0."""

    def __init__(self, column: int, problem: str, cause: str = "") -> None:
        super().__init__(problem := shortened(problem))
        self.row, self.column, self.problem, self.cause = 0, column, problem, cause

    def in_row(self, row: int) -> Self:
        self.row = row
        return self

    def describe(self, place: str) -> str:
        cause = f" The likely cause is {self.cause}." if self.cause else ""
        return f"{place}, column {self.column + 1}: {self.problem}.{cause}"


def shown(text: bytes) -> str:
    return repr(text[:_SHOWN_BYTES].decode(errors="replace")) + "..." * (len(text) > _SHOWN_BYTES)


def names_separator(row: bytes, other_than: bytes = b"") -> bool:
    found = re.match(rb'"?sep=(.)', row, re.IGNORECASE)
    return found is not None and found[1] != other_than


def foreign_format(row: bytes, delimiter: bytes) -> str:
    """Why a row looks like something other than CSV with this delimiter, if it does."""
    if names_separator(row):
        return "Excel's line that names the separator. Remove it, and pass that as field_delim"
    if row.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "a zip archive or a workbook in place of CSV"
    if b"\0" in row:
        return "a binary file, or UTF-16 with no byte-order mark. Save it as UTF-8"
    other = max((mark for mark in _SEPARATORS if mark != delimiter), key=row.count)
    if row.count(other) >= max(1, row.count(delimiter) - 1):
        return f"another separator: pass field_delim={other.decode()!r}"
    return ""


def has_comma_in_number(text: bytes) -> bool:
    return _NUMBER_WITH_COMMA.fullmatch(text) is not None


def absence(field: bytes) -> str:
    """The advice for a field that looks like a mark of a missing value, if it does."""
    is_mark = field.strip().lower() in _MARKS_OF_ABSENCE
    return f"a mark for a missing value: pass na_value={shown(field)}" if is_mark else ""


def looks_like_title(fields: Sequence[bytes]) -> bool:
    return not any(fields[1:]) or fields[0].startswith(b"#")


def wrong_count(row: bytes, fields: Sequence[bytes], needed: int, delimiter: bytes) -> CsvError:
    count = len(fields)
    problem = f"expected {needed} fields, but there are {count} in {shown(row)}"
    if not row.strip():
        cause = "an empty line"
    elif cause := foreign_format(row, delimiter):
        pass
    elif count < needed:
        cause = TITLE if looks_like_title(fields) else "a row that is cut short"
    elif not any(fields[needed:]):
        cause = "a separator at the end of the row"
    elif delimiter == b"," and re.search(rb"[0-9],[0-9]", row):
        cause = "decimal commas, or too few record_defaults"
    else:
        cause = "a separator in a field that is not quoted, or too few record_defaults"
    return CsvError(min(count, needed), problem, cause)


def bad_quoting(row: bytes, field: bytes, column: int, delimiter: bytes, closes: bool) -> CsvError:
    cause = "a quote that is text: double it inside a quoted field, or pass use_quote_delim=False"
    if closes:
        problem = f"there is text after the closing quote of {shown(field)}"
    elif field.startswith(b'"'):
        limit = f"{MAX_QUOTED_BYTES >> 20} MiB"
        problem = f"the quote that opens {shown(field)} does not close (the limit is {limit})"
        cause = f"a file that is cut short, a row that was split at a line break, or {cause}"
    elif b'"' in field:
        problem = f"the field {shown(field)} has a quote, but does not start with one"
    else:
        problem, cause = (
            f"{shown(field)} has a line break, but is not quoted",
            "several rows as one",
        )
    return CsvError(column, problem, foreign_format(row, delimiter) or cause)


def missing_field(column: int) -> CsvError:
    return CsvError(column, "the field is empty, but is required since it has no default")


def bad_number(row: bytes, field: bytes, column: int, dtype: Any, delimiter: bytes) -> CsvError:
    problem = f"{shown(field)} is not a valid {dtype.name}"
    if has_comma_in_number(field):
        cause = DECIMAL_COMMA
    elif absence(field):
        cause = absence(field)
    elif _WHOLE_NUMBER.fullmatch(field):
        cause = "a number that is too large for the column's type"
    elif dtype.kind == "i" and _FRACTION.fullmatch(field):
        cause = "an integer default for a column of fractions: write 0.0 in place of 0"
    elif not (cause := foreign_format(row, delimiter)):
        is_mangled = re.match(rb"\W*[0-9]", field)
        cause = (
            "a date, or a number with a unit or an unusual sign"
            if is_mangled
            else "a header or title row, or other text"
        )
    return CsvError(column, problem, cause)


def check_header(
    row: bytes, fields: Sequence[bytes], delimiter: bytes, needed: int, following: int = 0
) -> None:
    """Raises CsvError unless a row could name `needed` columns, above a row of `following`."""
    cause = foreign_format(row, delimiter)
    is_lone = not any(fields[1:])
    is_padded = is_lone and (len(fields) > 2 or (len(fields) == 2 and len(fields[0].split()) > 1))
    is_narrow = len(fields) < needed or (len(fields) < following and looks_like_title(fields))
    if is_narrow or is_padded or (cause and (is_lone or b"\0" in row)):
        problem = f"{shown(row)} does not name each column"
        raise CsvError(min(len(fields), 1), problem, cause or TITLE)
