"""Reports on checkpoints and record files."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

from google.protobuf.message import DecodeError

from headrace._src.cli.layout import count, section, size
from headrace._src.core import dtypes, errors, shapes
from headrace._src.formats import example, records, tensors
from headrace._src.formats.checkpoints import locations
from headrace._src.formats.checkpoints.stored import Stored


def checkpoint(prefix: str) -> Iterator[str]:
    stored = sorted(locations.open_reader(prefix).tensors.items())
    numbers = sum(math.prod(x.shape) for _, x in stored if _bytes_of(x) is not None)
    total = size(sum(_bytes_of(x) or 0 for _, x in stored))
    yield f"Checkpoint: {count(len(stored), 'tensor')}, {count(numbers, 'number')}, {total}"
    yield from section("Tensors", (_tensor_row(*pair) for pair in stored))
    locations.check_complete(prefix)


def _bytes_of(tensor: Stored) -> int | None:
    try:
        dtype = tensors.to_dtype(tensor.dtype_number)
    except tensors.UnsupportedDTypeError:
        return None
    is_sized = dtype in dtypes.NUMBERS or dtype is dtypes.bool_
    return math.prod(tensor.shape) * dtype.size if is_sized else None


def _tensor_row(name: str, tensor: Stored) -> list[str]:
    length, pieces = _bytes_of(tensor), len(tensor.pieces)
    return [
        name,
        tensors.dtype_name(tensor.dtype_number),
        shapes.describe(tensor.shape),
        "" if length is None else size(length),
        f"in {pieces} slices" if pieces > 1 else "",
    ]


def record_file(path: str, compression: str) -> Iterator[str]:
    """It reads every record, so every CRC is checked."""
    first, number, total, failure = None, 0, 0, None
    try:
        for record in records.tf_record_iterator(path, compression):
            first, number, total = first or record, number + 1, total + len(record)
    except errors.DataLossError as error:
        failure = error
    kind = f"TFRecord file ({compression})" if compression else "TFRecord file"
    yield f"{kind}: {count(number, 'record')}, {size(total)}"
    yield from section("Features of the first record", _features(first or b""))
    if failure is not None:
        raise failure


def _features(record: bytes) -> Iterator[list[str]]:
    """An Example reads as the context of a SequenceExample."""
    try:
        parsed = example.SequenceExample.FromString(record)
    except DecodeError:
        return
    for name, feature in sorted(parsed.context.feature.items()):
        yield [name, _kind(feature), count(_length(feature), "value")]
    for name, steps in sorted(parsed.feature_lists.feature_list.items()):
        yield [
            name,
            _kind(steps.feature[0]) if steps.feature else "",
            count(len(steps.feature), "step"),
        ]


def _kind(feature: Any) -> str:
    return (feature.WhichOneof("kind") or "").removesuffix("_list")


def _length(feature: Any) -> int:
    kind = feature.WhichOneof("kind")
    return len(getattr(feature, kind).value) if kind else 0
