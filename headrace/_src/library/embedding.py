"""Looking rows up in a table, which may be split into shards."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes
from headrace._src.graph import dispatch
from headrace._src.graph.building import convert, graph_of, is_tensor, op_scope
from headrace._src.graph.operand import unwrapped
from headrace._src.graph.tensor import Tensor
from headrace._src.library import clipping
from headrace._src.library.partitioned_variables import PartitionedVariable
from headrace._src.ops import (
    binary,
    casts,
    filling,
    gathering,
    joining,
    logic,
    scattering,
    shaping,
    sources,
)


def embedding_lookup(
    params: Any, ids: Any, max_norm: Any = None, name: str | None = None
) -> Tensor:
    """The rows `ids` of `params`, each clipped to `max_norm`. Shards hold consecutive rows."""
    return embedding_lookup_v1(params, ids, "div", name, max_norm=max_norm)


@dispatch.overloadable("embedding_lookup")
def embedding_lookup_v1(
    params: Any,
    ids: Any,
    partition_strategy: str = "mod",
    name: str | None = None,
    validate_indices: bool = True,
    max_norm: Any = None,
) -> Tensor:
    """As v2's, but by default the rows are dealt to the shards in turn. Ids are always checked."""
    shards = _as_shards(params)
    if params is None or not shards:
        raise ValueError(f"embedding_lookup needs a table, but params is {params}.")
    with op_scope(name, "embedding_lookup", shards, ids) as scope:
        shards = [unwrapped(x) if is_tensor(x) else convert(x, name="params") for x in shards]
        ids = convert(ids, name="ids")
        if len(shards) == 1:
            rows = _gather_beside(shards[0], ids, scope)
        else:
            rows = _from_shards(shards, ids, partition_strategy)
        if max_norm is not None:
            row_axes = filling.range(shaping.rank(ids), shaping.rank(rows))
            rows = clipping.clip_by_norm(rows, max_norm, row_axes)
        return sources.identity(rows)


def _as_shards(params: Any) -> list[Any]:
    if not isinstance(params, PartitionedVariable):
        return params if isinstance(params, list) else [params]
    if params.axis:
        raise ValueError(f"A table must be split by rows, but {params.name} is by another axis.")
    return list(params)


def _gather_beside(shard: Any, rows: Tensor, name: str | None = None) -> Tensor:
    """Only the rows leave the shard's device."""
    with graph_of(shard).colocate_with(shard, ignore_existing=True):
        return gathering.gather(shard, rows, name=name)


def _length(shard: Any) -> Any:
    if shard.shape.rank and (known := shard.shape.as_list()[0]) is not None:
        return known
    with graph_of(shard).colocate_with(shard, ignore_existing=True):
        return shaping.shape(shard)[0]


def _locate(shards: Sequence[Any], ids: Tensor, strategy: str) -> tuple[Tensor, Tensor]:
    """Each id's shard, and its row there. An id out of range gets a row out of range."""
    count = len(shards)
    if strategy == "mod":
        return ids % count, ids // count
    if strategy != "div":
        raise ValueError(f"partition_strategy must be 'mod' or 'div', but is {strategy!r}.")
    total = casts.cast(binary.add_n([convert(_length(x)) for x in shards]), ids.dtype)
    short, extras = total // count, total % count  # The first `extras` shards have a row more.
    shard = binary.maximum(ids // (short + 1), (ids - extras) // binary.maximum(short, 1))
    shard = binary.minimum(binary.maximum(shard, 0), count - 1)
    return shard, ids - (shard * short + binary.minimum(shard, extras))


def _from_shards(shards: Sequence[Any], ids: Tensor, strategy: str) -> Tensor:
    """Reads from each shard only the rows that it holds, so that its gradient has no others."""
    flat = shaping.reshape(ids, [-1])
    owners, rows = _locate(shards, flat, strategy)
    places = [logic.where(logic.equal(owners, n))[:, 0] for n in range(len(shards))]
    pairs = zip(shards, places, strict=True)
    found = joining.concat([_gather_beside(s, gathering.gather(rows, at)) for s, at in pairs], 0)
    count = shaping.size(flat)
    targets = casts.cast(joining.concat(places, 0), dtypes.int32)[:, None]
    order = scattering.scatter_nd(targets, filling.range(count), [count])
    result = gathering.gather(found, shaping.reshape(order, shaping.shape(ids)))
    if ids.spec.shape is not None and found.spec.shape is not None:
        result.set_shape(ids.spec.shape + found.spec.shape[1:])
    return result
