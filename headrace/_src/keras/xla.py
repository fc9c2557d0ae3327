"""The XLA operation that Keras uses on every device."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.graph.building import convert, convert_all, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, casts, coordinates, filling, joining, scattering, shaping


def dynamic_update_slice(input: Any, update: Any, indices: Any, name: str | None = None) -> Tensor:
    """`input` with `update` written from `indices` on, which are moved as needed for it to fit."""
    with op_scope(name, "dynamic_update_slice", input, update, indices):
        x, update = convert_all(input, update)
        rank = x.spec.rank if update.spec.rank is None else update.spec.rank
        if rank is None:
            raise ValueError("dynamic_update_slice needs to know the rank of the input.")
        shapes.with_rank(x.spec.shape, rank, "The input of dynamic_update_slice")
        start = casts.cast(convert(indices), dtypes.int32)
        shapes.merge(start.spec.shape, (rank,), "The shapes of the indices and of the rank")
        if rank == 0:
            return update
        size = shaping.shape(update)
        room = shaping.shape(x) - size
        room = coordinates.provided(room, room >= 0, "an update of shape {} does not fit", size)
        start = binary.minimum(binary.maximum(start, 0), room)
        axes = [filling.range(size[axis]) for axis in range(rank)]
        places = joining.stack(filling.meshgrid(*axes, indexing="ij"), -1) + start
        return scattering.tensor_scatter_nd_update(x, places, update)
