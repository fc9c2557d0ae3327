"""The part of `tf.experimental.numpy` that Keras uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, logic


def finfo(dtype: Any) -> Any:
    """The limits of a floating-point dtype."""
    return ml_dtypes.finfo(dtypes.as_dtype(dtype).numpy)


def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    """For each element, the choice of the first condition that holds, or else `default`."""
    if not condlist or len(condlist) != len(choicelist):
        raise ValueError(
            f"select needs a choice for each of one or more conditions, but has {len(condlist)} "
            f"conditions and {len(choicelist)} choices."
        )
    dtype = np.result_type(*map(_for_promotion, [*choicelist, default]))
    result = _as(default, dtype)
    for condition, choice in zip(reversed(condlist), reversed(choicelist), strict=True):
        result = logic.where(_as(condition, np.bool_), _as(choice, dtype), result)
    return result


def _for_promotion(value: Any) -> Any:
    """A Python number stays one, so that it does not widen the arrays beside it."""
    if isinstance(value, (bool, int, float, complex)):
        return value
    return dtypes.as_dtype(value.dtype).numpy if is_tensor(value) else np.asarray(value).dtype


def _as(value: Any, dtype: Any) -> Tensor:
    return casts.cast(value, dtype) if is_tensor(value) else convert(np.asarray(value, dtype))
