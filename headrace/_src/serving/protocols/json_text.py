"""JSON as TensorFlow Serving reads it, which allows NaN and Infinity, and within our limits.

msgspec does the parsing. A part of a request stays as text, a `Raw`, until its type is known.
"""

from __future__ import annotations

import base64
import math
import re
import secrets
from typing import Any

import msgspec

from headrace._src.serving.servables import invalid

MAX_OBJECTS = 1 << 21
"""The most Python objects that one part of a request may become. Numeric tensors become none."""

# A quote that is never closed matches too, or else each later one would start another search.
_STRING = rb'"(?:[^"\\]++|\\.)*+"?'
_STRINGS = re.compile(_STRING, re.S)
# Each choice starts with a letter, and only then looks behind, which makes the search quick.
_SPECIAL = rb"NaN(?<![\w.]NaN)(?![\w.])|Inf(?<![\w.]Inf)(?:inity)?(?![\w.])"
_STRING_OR_SPECIAL = re.compile(_STRING + b"|" + _SPECIAL, re.S)

# The parser knows no NaN, so it and Infinity pass as numbers out of range that no one can guess.
SPECIAL_EXPONENT = f"e9{secrets.randbits(64):020}".encode()
_NAN, _INFINITY = b"2" + SPECIAL_EXPONENT, b"1" + SPECIAL_EXPONENT
_NUMBERS = {b"NaN": _NAN, b"Inf": _INFINITY, b"Infinity": _INFINITY}
_NAN_TEXTS = _NAN.decode(), f"-{_NAN.decode()}"

_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_VALUES = msgspec.json.Decoder(float_hook=lambda x: math.nan if x in _NAN_TEXTS else float(x))
_URL_SAFE = bytes.maketrans(b"-_", b"+/")


def read_request(body: bytes) -> dict[str, msgspec.Raw]:
    """The fields of the object that is a request's body."""
    if not body:
        raise invalid("JSON Parse error: The document is empty")
    if body.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise invalid("JSON Parse error: The document is in UTF-16, and must be in UTF-8")
    body = body.removeprefix(b"\xef\xbb\xbf")
    # A search for one letter is quick, and a tensor's digits have neither.
    if (b"N" in body and b"NaN" in body) or (b"I" in body and b"Inf" in body):
        body, count = _STRING_OR_SPECIAL.subn(_as_number, body, MAX_OBJECTS + 1)
        if count > MAX_OBJECTS:
            raise invalid(f"A request may have at most {MAX_OBJECTS:,} strings and NaNs.")
    return fields(body, "The request")


def _as_number(found: re.Match[bytes]) -> bytes:
    return _NUMBERS.get(found[0], found[0])


def fields(text: bytes, what: str) -> dict[str, msgspec.Raw]:
    check_size(text, b":")
    return decode(_FIELDS, text, f"{what} must be a JSON object")


def values(text: bytes) -> Any:
    """Lists, dicts and scalars."""
    check_size(text, b",:[{")
    return decode(_VALUES, text, "A value cannot be read")


def decode(decoder: msgspec.json.Decoder[Any], text: bytes, need: str) -> Any:
    try:
        return decoder.decode(text)
    except msgspec.ValidationError as error:
        raise invalid(f"{need}: {error}.") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise invalid(f"JSON Parse error: {error}") from None
    except RecursionError:
        raise invalid("JSON Parse error: The document is nested too deeply") from None


def check_size(text: bytes, marks: bytes) -> None:
    """Refuses a text that has too many of these characters outside its strings."""
    if len(text) <= MAX_OBJECTS or not any(mark in text for mark in marks):
        return
    if sum(map(text.count, marks)) <= MAX_OBJECTS:
        return
    outside, strings = _STRINGS.subn(b"", text, MAX_OBJECTS + 1)
    if max(strings, sum(map(outside.count, marks))) > MAX_OBJECTS:
        raise invalid(f"A request may have at most {MAX_OBJECTS:,} values besides numeric tensors.")


def is_binary(value: Any) -> bool:
    return type(value) is dict and len(value) == 1 and type(value.get("b64")) is str


def as_bytes(value: Any) -> bytes | None:
    """What a string or a `{"b64": ...}` holds. It is None for any other value."""
    if type(value) is str:
        return value.encode()
    if not is_binary(value):
        return None
    text = value["b64"].encode().translate(_URL_SAFE, b" \t\r\n").rstrip(b"=")
    try:
        return base64.b64decode(text + b"=" * (-len(text) % 4), validate=True)
    except ValueError:
        raise invalid(f"Unable to base64 decode {value['b64'][:40]!r}.") from None
