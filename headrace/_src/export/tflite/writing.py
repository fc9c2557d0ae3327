"""A model as the bytes of a .tflite file, which is a FlatBuffer."""

from __future__ import annotations

import hashlib
import importlib
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from headrace._src.export.quantization.markers import Levels
from headrace._src.export.tflite import schema
from headrace._src.export.tflite.model import (
    ABSENT,
    Operator,
    Signature,
    Subgraph,
    Value,
    subgraphs_of,
)
from headrace._src.export.tflite.versions import version_of

_IDENTIFIER, _FORMAT_VERSION = b"TFL3", 3
_ALIGNMENT = 16  # Kernels read weights in place, from a mapped file, with vector loads.
_LARGEST_SHORT_CODE = 127

Field = tuple[int, str, Any]
"""A position in a table, a kind as in builtins.txt or "o" for an offset, and a value."""


def serialize(signatures: list[Signature]) -> bytes:
    try:
        flatbuffers = importlib.import_module("flatbuffers")
    except ImportError:
        advice = 'In headrace\'s folder, run: pip install ".[tflite]"'
        raise ImportError(f"Writing TensorFlow Lite needs flatbuffers. {advice}") from None
    try:
        return _Writer(flatbuffers.Builder(), subgraphs_of(signatures)).model(signatures)
    except flatbuffers.builder.BuilderSizeError:
        raise ValueError("A TensorFlow Lite file holds at most 2 GB.") from None


class _Writer:
    def __init__(self, builder: Any, subgraphs: list[Subgraph]) -> None:
        self.builder = builder
        self.builder.ForceDefaults(True)  # So that no field's default needs to be known.
        self.subgraphs = {subgraph: index for index, subgraph in enumerate(subgraphs)}
        self.tensors = {subgraph: _numbered_values(subgraph) for subgraph in subgraphs}
        self.codes: dict[tuple[str, int], int] = {}
        self.buffers = [self.table()]  # The first is that of every tensor without data.
        self.buffer_of_digest: dict[bytes, int] = {}

    def model(self, signatures: list[Signature]) -> bytes:
        subgraphs = [self.subgraph(subgraph) for subgraph in self.subgraphs]
        root = self.table(
            (0, "i", _FORMAT_VERSION),
            (1, "o", self.tables(self.operator_code(*code) for code in self.codes)),
            (2, "o", self.tables(subgraphs)),
            (3, "o", self.builder.CreateString("Written by Headrace")),
            (4, "o", self.tables(self.buffers)),
            (7, "o", self.tables(map(self.signature, signatures))),
        )
        self.builder.Finish(root, _IDENTIFIER)
        return bytes(self.builder.Output())

    def signature(self, signature: Signature) -> int:
        subgraph = signature.subgraph

        def named(names: list[str], values: list[Value]) -> int:
            numbers = [self.tensors[subgraph][value] for value in values]
            return self.tables(
                self.table((0, "o", self.builder.CreateString(name)), (1, "i", number))
                for name, number in sorted(zip(names, numbers, strict=True))
            )

        return self.table(
            (0, "o", named(signature.input_names, subgraph.inputs)),
            (1, "o", named(signature.output_names, subgraph.outputs)),
            (2, "o", self.builder.CreateString(signature.key)),
            (4, "i", self.subgraphs[subgraph]),
        )

    def subgraph(self, subgraph: Subgraph) -> int:
        numbers = self.tensors[subgraph]
        return self.table(
            (0, "o", self.tables(self.tensor(value, at) for value, at in numbers.items())),
            (1, "v", _indices(subgraph.inputs, numbers)),
            (2, "v", _indices(subgraph.outputs, numbers)),
            (3, "o", self.tables(self.operator(x, numbers) for x in subgraph.operators)),
            (4, "o", self.builder.CreateString(subgraph.name)),
        )

    def tensor(self, value: Value, number: int) -> int:
        dims = value.shape or ()
        fields: list[Field] = [
            (0, "v", np.array([1 if dim is None else dim for dim in dims], np.int32)),
            (1, "b", schema.TYPE_CODES[value.dtype]),
            (2, "i", 0 if value.data is None else self.buffer(value.data)),
            (3, "o", self.builder.CreateString(value.name or f"t{number}")),
            (8, "b", value.shape is not None),
        ]
        if value.levels:
            fields.append((4, "o", self.quantization(value.levels)))
        if None in dims:
            fields.append((7, "v", np.array([-1 if d is None else d for d in dims], np.int32)))
        return self.table(*fields)

    def quantization(self, levels: Levels) -> int:
        return self.table(
            (2, "v", np.array(levels.scale, np.float32)),
            (3, "v", np.full(len(levels.scale), levels.zero_point, np.int64)),
            (6, "i", levels.axis or 0),
        )

    def buffer(self, data: np.ndarray) -> int:
        """Equal weights are stored once, whichever signatures use them."""
        content = data.tobytes()
        digest = hashlib.sha256(content).digest()
        if digest not in self.buffer_of_digest:
            self.buffer_of_digest[digest] = len(self.buffers)
            self.builder.Prep(_ALIGNMENT, len(content))
            self.buffers.append(self.table((0, "o", self.builder.CreateByteVector(content))))
        return self.buffer_of_digest[digest]

    def operator(self, operator: Operator, numbers: dict[Value, int]) -> int:
        code = self.codes.setdefault((operator.name, version_of(operator)), len(self.codes))
        fields: list[Field] = [
            (0, "i", code),
            (1, "v", _indices(operator.inputs, numbers)),
            (2, "v", _indices(operator.outputs, numbers)),
        ]
        if operator.builtin.options_code:
            fields += [(3, "b", operator.builtin.options_code), (4, "o", self.options(operator))]
        return self.table(*fields)

    def options(self, operator: Operator) -> int:
        return self.table(
            *(
                (
                    *operator.builtin.fields[name],
                    self.subgraphs[x] if isinstance(x, Subgraph) else x,
                )
                for name, x in operator.options.items()
            )
        )

    def operator_code(self, name: str, version: int) -> int:
        code = schema.BUILTINS[name].code
        return self.table(
            (0, "b", min(code, _LARGEST_SHORT_CODE)), (2, "i", version), (3, "i", code)
        )

    # FlatBuffers' own structures

    def table(self, *fields: Field) -> int:
        builder = self.builder
        values = [builder.CreateNumpyVector(x) if kind == "v" else x for _, kind, x in fields]
        prepend = {
            "b": builder.PrependUint8Slot,
            "i": builder.PrependInt32Slot,
            "l": builder.PrependInt64Slot,
            "f": builder.PrependFloat32Slot,
        }
        builder.StartObject(max((position + 1 for position, _, _ in fields), default=0))
        for (position, kind, _), value in zip(fields, values, strict=True):
            number = float(value) if kind == "f" else int(value)
            prepend.get(kind, builder.PrependUOffsetTRelativeSlot)(position, number, 0)
        return builder.EndObject()

    def tables(self, tables: Iterable[int]) -> int:
        offsets = list(tables)
        self.builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            self.builder.PrependUOffsetTRelative(offset)
        return self.builder.EndVector()


def _numbered_values(subgraph: Subgraph) -> dict[Value, int]:
    used = (value for x in subgraph.operators for value in (*x.inputs, *x.outputs))
    values = dict.fromkeys([*subgraph.inputs, *used, *subgraph.outputs])
    values.pop(ABSENT, None)
    return {value: number for number, value in enumerate(values)}


def _indices(values: Sequence[Value], numbers: dict[Value, int]) -> np.ndarray:
    return np.array([-1 if value is ABSENT else numbers[value] for value in values], np.int32)
