"""The arguments of a dataset's methods, as the inputs of its ops."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.core import dtypes, nest, text
from headrace._src.graph import seeds
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import casts, logic


def as_filenames(given: Any) -> Tensor:
    """A string tensor, from one that is, or from paths."""
    if not any(map(is_tensor, nest.flatten(given))) and not isinstance(given, np.ndarray):
        given = nest.map_structure(
            lambda x: x if hasattr(x, "__array__") else text.path_to_str(x), given
        )
    names = convert(given, hint=dtypes.string)
    if names.dtype is not dtypes.string:
        raise TypeError(f"File names must be strings, but these are {names.dtype.name}.")
    return names


def seed_inputs(seed: Any) -> dict[str, Any]:
    if not is_tensor(seed):
        first, second = seeds.get_seed(seed)
        return {"seed": first or 0, "seed2": second or 0}
    first, zero = seeds.get_seed(0)
    own = casts.cast(seed, dtypes.int64)
    return {"seed": first, "seed2": logic.where(logic.equal(own, 0), np.int64(zero or 0), own)}


def flag(value: Any) -> Any:
    return value if is_tensor(value) else bool(value)


def _known(value: Any) -> Any:
    constant = convert(value).spec.constant if is_tensor(value) else np.asarray(value)
    return constant.item() if constant is not None and constant.shape == () else None


def fixed_size(batch_size: Any, drop_remainder: Any) -> int | None:
    """The size of every batch, if that is known already."""
    size = _known(batch_size) if _known(drop_remainder) else None
    return size if isinstance(size, int) and size > 0 else None
