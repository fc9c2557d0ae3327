"""The ops that read and write a table."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply
from headrace._src.graph.operation import variable_behind
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.arguments import scalar_of
from headrace._src.ops.lookup.tables import StaticTable, Table
from headrace._src.ops.lookup.vocabulary import WHOLE_LINE, Vocabulary
from headrace._src.ops.resources import held


def _define(
    op_type: str,
    inputs: str,
    infer: Callable[..., Any],
    kernel: Callable[..., Any],
    effect: Effect,
    **attrs: Any,
) -> OpDef:
    return define(
        OpDef(
            op_type,
            f"table_handle: variable any, {inputs}",
            infer,
            lambda state, *arrays, **given: kernel(held(state, Table, "table"), *arrays, **given),
            no_gradient,
            attrs=attrs,
            effect=effect,
            compiles=False,
            moves_data=True,
        )
    )


def _nothing(*inputs: Spec) -> list[Spec]:
    return []


def _export(table: Table, Tkeys: DType, Tvalues: DType) -> Any:  # noqa: N803
    if (Tkeys, Tvalues) != (table.key_dtype, table.value_dtype):
        types = f"{table.key_dtype.name} to {table.value_dtype.name}"
        raise ValueError(f"the table maps {types}, not {Tkeys.name} to {Tvalues.name}")
    return table.export()


def _initialize(table: Table, keys: np.ndarray, values: np.ndarray) -> None:
    if not isinstance(table, StaticTable):
        raise ValueError("only a static table can be initialized")
    table.replace(keys, values)


def _infer_from_file(
    table: Spec, filename: Spec, key_index: int, value_index: int, delimiter: str, **others: int
) -> list[Spec]:
    scalar_of(filename, "filename")
    if min(key_index, value_index) < WHOLE_LINE:
        raise ValueError(f"an index must be at least -2, not {min(key_index, value_index)}")
    if len(delimiter) != 1:
        raise ValueError(f"delimiter must be one character, but is {delimiter!r}")
    return []


def _initialize_from_file(
    table: Table,
    filename: np.ndarray,
    key_index: int,
    value_index: int,
    vocab_size: int,
    delimiter: str,
    offset: int,
) -> None:
    lines = Vocabulary(filename.item(), vocab_size, delimiter, offset)
    keys = lines.column(key_index, table.key_dtype)
    _initialize(table, keys, lines.column(value_index, table.value_dtype))


FIND = _define(
    "LookupTableFindV2",
    "keys: any, default_value: any",
    lambda table, keys, default: Spec(default.dtype, None),
    lambda table, keys, default: table.find(keys, default),
    Effect.READS,
)
SIZE = _define(
    "LookupTableSizeV2",
    "",
    lambda table: Spec(dtypes.int64, ()),
    lambda table: table.size,
    Effect.READS,
)
EXPORT = _define(
    "LookupTableExportV2",
    "",
    lambda table, Tkeys, Tvalues: [Spec(Tkeys, None), Spec(Tvalues, None)],  # noqa: N803
    _export,
    Effect.READS,
)
INSERT = _define(
    "LookupTableInsertV2",
    "keys: any, values: any",
    _nothing,
    lambda table, keys, values: table.insert(keys, values),
    Effect.WRITES,
)
REMOVE = _define(
    "LookupTableRemoveV2",
    "keys: any",
    _nothing,
    lambda table, keys: table.remove(keys),
    Effect.WRITES,
)
IMPORT = _define(
    "LookupTableImportV2",
    "keys: any, values: any",
    _nothing,
    lambda table, keys, values: table.replace(keys, values),
    Effect.WRITES,
)
INITIALIZE = _define(
    "InitializeTableV2", "keys: any, values: any", _nothing, _initialize, Effect.WRITES
)
INITIALIZE_FROM_FILE = _define(
    "InitializeTableFromTextFileV2",
    "filename: string",
    _infer_from_file,
    _initialize_from_file,
    Effect.WRITES,
    vocab_size=-1,
    delimiter="\t",
    offset=0,
)


def find(
    handle: Tensor,
    keys: Tensor,
    default: Tensor,
    layout: tuple[int, shapes.Dims] | None = None,
    name: str | None = None,
) -> Tensor:
    """The values of `keys`. `layout` is the rank of one key and the shape of one value.

    A handle does not carry that, so it comes from the caller or else from the table's op.
    """
    values: Tensor = apply(FIND, handle, keys, default, name=name)
    layout = layout or _layout_of(handle)
    if layout and keys.spec.shape is not None and values.spec.shape is None:
        key_rank, value_shape = layout
        values.set_shape(keys.spec.shape[: len(keys.spec.shape) - key_rank] + value_shape)
    return values


def _layout_of(handle: Tensor) -> tuple[int, shapes.Dims] | None:
    op = variable_behind(handle)
    if op is None or "key_dtype" not in op.attrs:
        return None
    return len(op.inputs[0].shape) if op.inputs else 0, op.attrs.get("value_shape", ())
