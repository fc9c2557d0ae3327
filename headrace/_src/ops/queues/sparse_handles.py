"""The ops with which TensorFlow's graphs pass a sparse tensor through a queue, as a number.

Its maps have no handles to find them by, so all share one table, in which numbers are unique.
"""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.ops.arrays import sparse_strings
from headrace._src.ops.families import host_op

_stored: dict[int, np.ndarray] = {}
_numbers = itertools.count()


_define = partial(host_op, effect=Effect.EXTERNAL, moves_data=True)


def _define_add(op_type: str, serializer: OpDef) -> OpDef:
    def infer(*parts: Spec) -> Spec:
        (strings,) = serializer.output_specs(parts, serializer.attrs)
        return Spec(dtypes.int64, strings.shape and strings.shape[:-1])

    def add(*parts: np.ndarray) -> np.ndarray:
        assert serializer.kernel is not None
        strings = serializer.kernel(*parts, **serializer.attrs)
        entries = {next(_numbers): row for row in strings.reshape(-1, 3)}
        _stored.update(entries)
        return np.array(list(entries), np.int64).reshape(strings.shape[:-1])

    return _define(op_type, serializer.inputs, infer, add)


def _infer_take(handles: Spec, dtype: DType) -> Any:
    count = shapes.with_rank(handles.shape, 1, "sparse_handles")[0]
    return sparse_strings.DESERIALIZE_MANY.infer(Spec(dtypes.string, (count, 3)), dtype)


def _take(handles: np.ndarray, dtype: DType) -> Any:
    try:
        rows = [_stored.pop(number) for number in handles.tolist()]
    except KeyError as error:
        raise ValueError(f"no sparse tensor is stored under {error}") from None
    assert sparse_strings.DESERIALIZE_MANY.kernel is not None
    return sparse_strings.DESERIALIZE_MANY.kernel(np.array(rows, object).reshape(-1, 3), dtype)


_define_add("AddSparseToTensorsMap", sparse_strings.SERIALIZE)
_define_add("AddManySparseToTensorsMap", sparse_strings.SERIALIZE_MANY)
_define("TakeManySparseFromTensorsMap", "sparse_handles: int64", _infer_take, _take)
