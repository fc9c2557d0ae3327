"""What TensorFlow's branches take for true, and the value of one that is not taken."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from headrace._src.core import dtypes
from headrace._src.core.dtypes import DType
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor


def _to_bool(x: Any) -> Any:
    if x.ndim:
        return x.size > 0
    return x != (b"" if x.dtype == object else np.zeros((), x.dtype))


TO_BOOL = define(
    OpDef("ToBool", "input: T", lambda x: Spec(dtypes.bool_, ()), _to_bool, no_gradient)
)


def to_bool(x: Tensor) -> Tensor:
    """A scalar is true unless it is zero or empty, and any other tensor if it has elements."""
    return x if x.dtype is dtypes.bool_ and x.spec.shape == () else apply(TO_BOOL, x)


def _refuse(dtype: DType, source: str) -> NoReturn:
    raise ValueError(f"{source!r} has no value, since it is in a branch that was not taken")


DEAD = define(
    OpDef(
        "DeadValue",
        "",
        lambda dtype, source: Spec(dtype, None),
        _refuse,
        no_gradient,
        compiles=False,
    )
)


def dead(dtype: DType, source: str) -> Tensor:
    return apply(DEAD, dtype=dtype, source=source)
