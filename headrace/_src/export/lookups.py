"""A lookup table from integers to numbers, as a search in its sorted keys."""

from __future__ import annotations

import dataclasses
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.export import rewriting
from headrace._src.export.model import constant
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import shaping
from headrace._src.ops.binary import minimum
from headrace._src.ops.lookup.tables import Table

TABLES = (
    "HashTableV2",
    "MutableHashTableV2",
    "MutableHashTableOfTensorsV2",
    "MutableDenseHashTableV2",
)
READS = ("LookupTableFindV2", "LookupTableSizeV2", "LookupTableExportV2")


def frozen_read(op: Operation, inputs: list[Tensor]) -> Any:
    """The first input is a constant that holds the table, unless the model changes that."""
    held = constant(inputs[0])
    table = None if held is None else held.item()
    if isinstance(table, Table) and op.type == "LookupTableSizeV2":
        return np.int64(table.size)
    if isinstance(table, Table) and table.key_dtype.is_integer:
        keys, values = table.export()
        if op.type == "LookupTableFindV2" and keys.ndim == values.ndim == 1:
            return _found(keys, values, *inputs[1:])
    why = "only a search of a fixed table, from integers to scalars, can be exported"
    specs = [x.spec for x in op.outputs]
    obstacle = dataclasses.replace(op.definition, infer=lambda *_, **__: specs, unrunnable=why)
    return rewriting.add_op(obstacle, op.name, inputs, op.attrs)


def _found(keys: np.ndarray, values: np.ndarray, wanted: Tensor, default: Tensor) -> Tensor:
    shape = shaping.shape(wanted, dtypes.int32)
    if not len(keys):
        return apply("BroadcastTo", default, shape)
    order = np.argsort(keys)
    below = apply("LowerBound", keys[order][None], shaping.reshape(wanted, [1, -1]))
    places = shaping.reshape(minimum(below, len(keys) - 1), shape)
    key, value = (apply("GatherV2", x[order], places, 0) for x in (keys, values))
    return apply("SelectV2", apply("Equal", key, wanted), value, default)
