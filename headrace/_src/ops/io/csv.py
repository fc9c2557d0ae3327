"""`decode_csv`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.formats import recent_lines
from headrace._src.graph.building import convert, make_op, op_scope
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.io import csv_parser
from headrace._src.ops.io.csv_faults import CsvError
from headrace._src.ops.strings.elements import as_attr, attr_bytes


def check_defaults(defaults: Sequence[Spec]) -> None:
    if not defaults:
        raise ValueError("record_defaults must have an item for each column, but is empty")
    for position, default in enumerate(defaults):
        if default.dtype not in csv_parser.DTYPES:
            allowed = dtypes.describe(csv_parser.DTYPES)
            raise TypeError(f"default {position} is {default.dtype.name}, but must be {allowed}")
        if default.rank not in (None, 0, 1) or shapes.size(default.shape) not in (None, 0, 1):
            shape = shapes.describe(default.shape)
            raise ValueError(f"default {position} must be one value or none, not of shape {shape}")


def _infer(
    records: Spec,
    *defaults: Spec,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: Sequence[int],
) -> list[Spec]:
    check_defaults(defaults)
    csv_parser.check_format(attr_bytes(field_delim), use_quote_delim, select_cols)
    if select_cols and len(select_cols) != len(defaults):
        raise ValueError(f"there are {len(select_cols)} select_cols, but {len(defaults)} defaults")
    return [Spec(default.dtype, records.shape) for default in defaults]


def _decode(
    records: np.ndarray,
    *defaults: np.ndarray,
    field_delim: str,
    use_quote_delim: bool,
    na_value: str,
    select_cols: Sequence[int],
) -> list[np.ndarray]:
    splitter = csv_parser.Splitter(attr_bytes(field_delim), use_quote_delim)
    selected, width = (select_cols, None) if select_cols else (range(len(defaults)), len(defaults))
    parser = csv_parser.CsvParser(splitter, defaults, attr_bytes(na_value), selected, width)
    try:
        columns = parser.parse(records.ravel().tolist())
    except CsvError as error:
        place = recent_lines.place_of(records.flat[error.row]) or f"record {error.row}"
        raise ValueError(error.describe(place)) from None
    return columns if records.ndim == 1 else [x.reshape(records.shape) for x in columns]


DECODE_CSV = define(
    OpDef(
        "DecodeCSV",
        "records: string, record_defaults: list any",
        _infer,
        _decode,
        no_gradient,
        {"field_delim": ",", "use_quote_delim": True, "na_value": "", "select_cols": ()},
        compiles=False,
        moves_data=True,
    )
)


def decode_csv(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
    name: str | None = None,
) -> list[Tensor]:
    """A tensor for each column, of its default's dtype. An empty default makes it required."""
    if select_cols is not None and len(select_cols) != len(record_defaults):
        raise ValueError("select_cols and record_defaults must be equally long.")
    selected = () if select_cols is None else tuple(map(int, select_cols))
    csv_parser.check_format(b",", False, selected)
    with op_scope(name, "DecodeCSV", records, record_defaults) as scope:
        op = make_op(
            DECODE_CSV,
            records,
            [convert(default) for default in record_defaults],
            name=scope,
            field_delim=as_attr(field_delim),
            use_quote_delim=bool(use_quote_delim),
            na_value=as_attr(na_value),
            select_cols=selected,
        )
    return list(op.outputs)


def decode_csv_v1(
    records: Any,
    record_defaults: Sequence[Any],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    name: str | None = None,
    na_value: str = "",
    select_cols: Sequence[int] | None = None,
) -> list[Tensor]:
    """`decode_csv`, with TF1's order of arguments."""
    options = field_delim, use_quote_delim, na_value, select_cols
    return decode_csv(records, record_defaults, *options, name)
