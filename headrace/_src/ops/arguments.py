"""Reading and checking the small arguments that steer an op: axes, counts and result types."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.graph.registry import Spec


def scalar_of(spec: Spec, what: str) -> Any:
    """For shape rules: the Python value of an input that must be one number, if it is known."""
    if spec.rank not in (None, 0, 1) or shapes.size(spec.shape) not in (None, 1):
        raise ValueError(f"{what} must be a scalar, but has shape {shapes.describe(spec.shape)}")
    return None if spec.value is None else spec.value.item()


def count_of(spec: Spec, what: str) -> int | None:
    """`scalar_of` for a number that must not be negative."""
    count: int | None = scalar_of(spec, what)
    if count is not None and count < 0:
        raise ValueError(f"{what} must not be negative, but is {count}")
    return count


def vector_of(spec: Spec, what: str) -> shapes.Shape:
    """For shape rules: what is known of the integers in an input that must be a vector."""
    shapes.with_rank(spec.shape, 1, what)
    return spec.items()


def index_dtype(dtype: Any) -> DType:
    """The dtype that an `out_type` argument asks for."""
    result = dtypes.as_dtype(dtypes.int32 if dtype is None else dtype)
    if result not in dtypes.INDICES:
        raise TypeError(f"The result must be int32 or int64, not {result.name}.")
    return result


def either(name: str, value: Any, old_name: str, old_value: Any) -> Any:
    """The value of an argument that TensorFlow 1 also takes under an older name."""
    if value is not None and old_value is not None:
        raise ValueError(f"Give {name} or {old_name}, but not both.")
    return old_value if value is None else value


def check_choice(what: str, value: Any, choices: Collection[Any]) -> None:
    if value not in choices:
        raise ValueError(f"{what} must be one of {list(choices)}, but is {value!r}")
