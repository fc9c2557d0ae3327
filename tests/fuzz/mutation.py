"""Ways to change a file. Each is a function of a random generator and bytes, which gives bytes.

Most keep the framing and the checksums sound, so that a change reaches the code behind them.
"""

import contextlib
import gzip
import io
import json
import re
import struct
import zlib

from google.protobuf import text_format
from google.protobuf.message import DecodeError

from headrace._src.formats import crc32c, varints
from headrace._src.formats.checkpoints import table
from tests import image_files

INTEGERS = [0, 1, 2, 3, 5, 7, 9, 20, 21, 64, 65, 101, -1, -2, 255, 1 << 16, 1 << 28]
INTEGERS += [2**31 - 1, -(2**31), 2**32 - 1, 1 << 36, 1 << 62, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -1.0, 0.5, 1e30, float("inf"), float("nan")]
TOKENS = [
    *(bytes([x]) for x in b"[]{}()<>,;:/*^=\"'\\-.e01 \t\r\n\x00\x80\xff"),
    *rb'[] [1] ,[] ], ,1 null true NaN -Infinity 1e999 "" \ud800 "b64" {"x":1} "inputs":'.split(),
    *(b"...", b"->", b"\xff\xfe", b"\xef\xbb\xbf", b"\xff" * 4, b"\xff\xff\xff\x7f", bytes(4)),
    *(x * 5000 for x in (b"9", b"a", b"[", b"(", b"a ")),
]
_RAW_SHARE = 0.15
"""Of the changes to a structured file, those that pay its structure no heed."""


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 2)):
        at, other = rng.randrange(len(data) + 1), rng.randrange(len(data) + 1)
        new = rng.choice([b"", rng.choice(TOKENS), data[other : other + 8], rng.randbytes(1)])
        data[at : at + rng.choice([0, 1, len(new), len(new)])] = new
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.05 else data)


def _structured(change):
    """A file whose structure is already lost can only be damaged further."""

    def mutate(rng, data):
        if rng.random() > _RAW_SHARE:
            lost = ValueError, LookupError, RecursionError, struct.error, zlib.error, DecodeError
            with contextlib.suppress(*lost, text_format.ParseError):
                return change(rng, data)
        return damaged(rng, data)

    return mutate


def message(message_class, as_text=False):
    def change(rng, data):
        root = message_class()
        text_format.Merge(data, root) if as_text else root.MergeFromString(data)
        words = re.findall(rb"[\w/:^.]{3,}", data[rng.randrange(len(data) + 1) :][:2000]) or [b""]
        for _ in range(rng.choice([1, 1, 2, 3])):
            _change_field(rng, root, words)
        return text_format.MessageToBytes(root) if as_text else root.SerializeToString()

    return _structured(change)


def _change_field(rng, owner, words):
    """Walks down from `owner`, mostly by its larger parts, and changes what it comes to."""
    present = owner.ListFields()
    if present and rng.random() < 0.92:
        weights = [_weight(*pair) for pair in present]
        field = rng.choices(present, weights)[0][0]
    elif owner.DESCRIPTOR.fields:
        field = rng.choice(owner.DESCRIPTOR.fields)
    else:
        return
    value = getattr(owner, field.name)
    if rng.random() < 0.03:
        owner.ClearField(field.name)
    elif hasattr(value, "keys"):
        _change_map(rng, value, field.message_type.fields_by_name, words)
    elif hasattr(value, "append"):
        _change_list(rng, value, field, words)
    elif field.message_type:
        value.SetInParent()
        _change_field(rng, value, words)
    else:
        setattr(owner, field.name, _scalar(rng, field, value, words))


def _weight(field, value):
    if hasattr(value, "ByteSize"):
        return 1 + value.ByteSize() ** 0.4
    return 1 + 2 * len(value) ** 0.7 if hasattr(value, "append") or field.message_type else 1


def _change_map(rng, entries, fields, words):
    key = rng.choice(sorted(entries) or [fields["key"].default_value])
    if rng.random() < 0.1:
        entries.pop(key, None)
        key = _scalar(rng, fields["key"], key, words)
    if fields["value"].message_type:
        _change_field(rng, entries[key], words)
    else:
        entries[key] = _scalar(rng, fields["value"], entries[key], words)


def _change_list(rng, items, field, words):
    if not items:
        items.add() if field.message_type else items.append(_scalar(rng, field, None, words))
    at, choice = rng.randrange(len(items)), rng.random()
    if choice < 0.07:
        del items[at]
    elif choice < 0.14:
        items.extend([items[at]] * rng.choice([1, 1, 2, 70]))
    elif field.message_type:
        _change_field(rng, items[at], words)
    else:
        items[at] = _scalar(rng, field, items[at], words)


def _scalar(rng, field, old, words):
    if field.cpp_type == field.CPPTYPE_STRING:
        old = old.encode() if isinstance(old, str) else old or b""
        new = rng.choice([b"", rng.choice(words), rng.choice(words), damaged(rng, old)])
        return new if field.type == field.TYPE_BYTES else new.decode(errors="replace")
    if field.cpp_type == field.CPPTYPE_BOOL:
        return not old
    if field.cpp_type in (field.CPPTYPE_FLOAT, field.CPPTYPE_DOUBLE):
        return rng.choice(FLOATS)
    if field.enum_type:
        return rng.choice(field.enum_type.values).number
    bits = 64 if field.cpp_type in (field.CPPTYPE_INT64, field.CPPTYPE_UINT64) else 32
    least = 0 if field.cpp_type in (field.CPPTYPE_UINT32, field.CPPTYPE_UINT64) else -1 << bits - 1
    number = rng.choice([rng.choice(INTEGERS), (old or 0) + rng.randint(-3, 3)])
    return (number - least) % (1 << bits) + least


def _changed_value(rng, value, root):
    if isinstance(value, (list, dict)) and value and rng.random() < 0.93:
        keys = list(value) if isinstance(value, dict) else range(len(value))
        (key,) = rng.choices(keys, [len(str(value[x])) ** 0.7 for x in keys])
        if rng.random() < 0.04:
            del value[key]
        else:
            value[key] = _changed_value(rng, value[key], root)
        return value
    if type(value) is int and rng.random() < 0.7:
        return rng.choice([rng.choice(INTEGERS), value + rng.randint(-3, 3)])
    if type(value) is str and rng.random() < 0.7:
        words = re.findall(r"\w+", root) + ["int8", "bool", "float32"] * 3
        return rng.choice(
            [rng.choice(words), damaged(rng, ascii(value)[1:-1].encode()).decode("l1")]
        )
    return rng.choice([None, True, "", [], {}, [value], ["list"], *FLOATS[:4], *INTEGERS[::3]])


@_structured
def json_text(rng, data):
    return json.dumps(_changed_value(rng, json.loads(data), data.decode())).encode()


@_structured
def dataset_state(rng, data):
    magic, size = struct.unpack_from("<16sQ", data)
    outline = json_text(rng, data[24 : 24 + size])
    return struct.pack("<16sQ", magic, len(outline)) + outline + data[24 + size :]


def framed(records):
    parts = (part for record in records for part in (struct.pack("<Q", len(record)), record))
    return b"".join(part + struct.pack("<I", crc32c.masked(part)) for part in parts)


def unframed(data):
    records, at = [], 0
    while at + 16 <= len(data):
        size = int.from_bytes(data[at : at + 8], "little")
        records.append(data[at + 12 : at + 12 + size])
        at += size + 16
    return records


def records(mutate_record):
    def change(rng, data):
        found = unframed(data)
        at = rng.choice(range(len(found)))
        if rng.random() < 0.05:  # A length that is wrong, but has the right checksum.
            length = struct.pack("<q", rng.choice(INTEGERS))
            return framed(found[:at]) + framed([length])[12:] + data[12:]
        found[at] = mutate_record(rng, found[at])
        return framed(found)

    return _structured(change)


def gzipped(mutate):
    return _structured(lambda rng, x: gzip.compress(mutate(rng, zlib.decompress(x, 47)), mtime=0))


@_structured
def image(rng, data):
    if not data.startswith(b"\x89PNG"):
        return damaged(rng, data[:48]) + data[48:] if rng.random() < 0.5 else damaged(rng, data)
    chunks, at = [], 8
    while at < len(data):
        size, kind = struct.unpack_from(">I4s", data, at)
        chunks.append([kind, data[at + 8 : at + 8 + size]])
        at += size + 12
    if rng.random() < 0.2:
        chunks.insert(1, [rng.choice([b"gAMA", b"tRNS", b"PLTE", b"IHDR"]), rng.randbytes(4)])
    chunk = rng.choice(chunks)
    is_packed = chunk[0] == b"IDAT"
    chunk[1] = damaged(rng, zlib.decompress(chunk[1]) if is_packed else chunk[1])
    chunk[1] = zlib.compress(chunk[1]) if is_packed else chunk[1]
    return data[:8] + b"".join(image_files.chunk(*x) for x in chunks)


def sorted_table(first_class, other_class):
    """For a table of one plain block, whose first record and whose others are these messages."""

    def change(rng, data):
        (*_, start, size), _ = varints.decode(data, len(data) - 48, 4)
        place = next(table._parse(bytearray(data[start : start + size])), (b"", b""))[1]
        (_, length), _ = varints.decode(place, 0, 2)
        if rng.random() < 0.3:
            start, size = rng.choice([(start, size), (0, length)])
            block = damaged(rng, data[start : start + size + 1]).ljust(size + 1)[: size + 1]
            return data[:start] + block + framed([block])[-4:] + data[start + size + 5 :]
        found = dict(x[:2] for x in table._parse(bytearray(data[:length])))
        key = rng.choice(list(found))
        value = message(other_class if key else first_class)(rng, found.pop(key))
        found[damaged(rng, key) if rng.random() < 0.1 else key] = value
        return table_of(found)

    return _structured(change)


def table_of(values):
    table.write(file := io.BytesIO(), sorted(values.items()))
    return file.getvalue()
