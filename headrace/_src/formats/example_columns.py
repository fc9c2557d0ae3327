"""The values that a batch of serialized examples has for some features. Faults raise ValueError."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from google.protobuf import message

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.formats import example_scan
from headrace._src.formats.example import Example, SequenceExample
from headrace._src.formats.example_scan import Column, Wanted

KINDS = {dtypes.string: "bytes_list", dtypes.float32: "float_list", dtypes.int64: "int64_list"}

_SCANNED_MESSAGES = 12
"""A batch needs this many records and features for a scan to be faster."""


class ListColumn(NamedTuple):
    """One feature list of many examples."""

    lengths: np.ndarray
    """How many steps each has, or -1 if it lacks the list."""
    steps: Column


class Batch(NamedTuple):
    """Serialized examples, and any names that errors should call them by."""

    records: Sequence[bytes]
    names: Sequence[bytes] = ()

    def label(self, index: int) -> str:
        name = f" ({self.names[index].decode(errors='replace')})" if self.names else ""
        return f"example {index}{name}"

    def step_label(self, lengths: np.ndarray, step: int) -> str:
        """The label of one of all the steps of a feature list."""
        limits = np.maximum(lengths, 0).cumsum()
        index = int(limits.searchsorted(step, "right"))
        return f"step {step - limits[index] + lengths[index]} of {self.label(index)}"


def fault(key: bytes, place: str, problem: str) -> ValueError:
    return ValueError(f"in {place}, the feature {key.decode(errors='replace')!r} {problem}")


def read_examples(batch: Batch, wanted: Wanted) -> list[Column]:
    count = len(batch.records)
    if wanted and count * (1 + len(wanted)) >= _SCANNED_MESSAGES:
        if columns := example_scan.scan(batch.records, wanted):
            return columns
    maps = [example.features.feature for example in _messages(Example, batch)]
    return [_column(_found(maps, key), key, dtype, batch.label) for key, dtype in wanted]


def read_sequence_examples(
    batch: Batch, context: Wanted, feature_lists: Wanted
) -> tuple[list[Column], list[ListColumn]]:
    examples = _messages(SequenceExample, batch)
    maps = [example.context.feature for example in examples]
    columns = [_column(_found(maps, key), key, dtype, batch.label) for key, dtype in context]
    maps = [example.feature_lists.feature_list for example in examples]
    return columns, [_list_column(maps, key, dtype, batch) for key, dtype in feature_lists]


def _messages(kind: Any, batch: Batch) -> list[Any]:
    messages: list[Any] = []
    try:
        for record in batch.records:
            messages.append(kind.FromString(record))
    except message.DecodeError:
        problem = f"is not a serialized {kind.__name__}. It starts with {record[:24]!r}"
        raise ValueError(f"{batch.label(len(messages))} {problem}") from None
    return messages


def _found(maps: Sequence[Any], key: bytes) -> list[Any]:
    name = key.decode(errors="replace")
    return [entries[name] if name in entries else None for entries in maps]


def _column(features: list[Any], key: bytes, dtype: DType, label: Callable[[int], str]) -> Column:
    kind = KINDS[dtype]
    counts: list[int] = []
    values: list[Any] = []
    for feature in features:
        actual = None if feature is None else feature.WhichOneof("kind")
        if actual == kind:
            items = getattr(feature, kind).value[:]
            counts.append(len(items))
            values += items
        elif actual is None:
            counts.append(-1)
        else:
            raise fault(key, label(len(counts)), f"has a {actual}, but {dtype.name} was asked for")
    return Column(np.array(counts, np.int64), np.array(values, dtype.numpy))


def _list_column(maps: Sequence[Any], key: bytes, dtype: DType, batch: Batch) -> ListColumn:
    lists = _found(maps, key)
    lengths = np.array([-1 if steps is None else len(steps.feature) for steps in lists], np.int64)
    features = [step for steps in lists if steps is not None for step in steps.feature]
    counts, values = _column(features, key, dtype, lambda step: batch.step_label(lengths, step))
    return ListColumn(lengths, Column(np.maximum(counts, 0), values))
