"""Layers that look ids up in a table of vectors."""

from __future__ import annotations

from typing import Any

from headrace._src.contrib.framework.model_variables import model_variable
from headrace._src.contrib.layers.plain import dense_to_sparse
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph.building import convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.embedding import embedding_lookup_v1
from headrace._src.library.sparse import lookups
from headrace._src.library.sparse.tensor import SparseTensor
from headrace._src.ops.gathering import gather
from headrace._src.ops.partitions import unique
from headrace._src.ops.reductions import reduce_mean
from headrace._src.ops.shaping import reshape, shape


def embedding_lookup_unique(
    params: Any, ids: Any, partition_strategy: str = "mod", name: str | None = None
) -> Tensor:
    """`embedding_lookup` that fetches each distinct row once."""
    with op_scope(name, "EmbeddingLookupUnique", ids):
        distinct, places = unique(reshape(ids := convert(ids), [-1]))
        rows = embedding_lookup_v1(params, distinct, partition_strategy)
        outputs = gather(rows, reshape(places, shape(ids)))
        outputs.set_shape(ids.shape.concatenate(rows.shape[1:]))
        return outputs


def safe_embedding_lookup_sparse(
    embedding_weights: Any,
    sparse_ids: Any,
    sparse_weights: Any = None,
    combiner: str | None = None,
    default_id: Any = None,
    name: str | None = None,
    partition_strategy: str = "div",
    max_norm: Any = None,
) -> Tensor:
    """Combines each example's rows, by default as their mean, leaving out negative ids."""
    combiner = combiner or "mean"
    return lookups.safe_embedding_lookup_sparse_v1(**locals())


def embed_sequence(
    ids: Any,
    vocab_size: int | None = None,
    embed_dim: int | None = None,
    unique: bool = False,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Tensor:
    """A learned vector for each id."""
    if not (reuse or (vocab_size and embed_dim)):
        raise ValueError("embed_sequence needs vocab_size and embed_dim, unless it reuses.")
    with variable_scope(scope, "EmbedSequence", [ids], reuse=reuse):
        dims = [vocab_size, embed_dim] if vocab_size and embed_dim else None
        table = model_variable(
            "embeddings",
            dims,
            initializer=initializer,
            regularizer=regularizer,
            trainable=trainable,
        )
        return (embedding_lookup_unique if unique else embedding_lookup_v1)(table, ids)


def bow_encoder(
    ids: Any,
    vocab_size: int,
    embed_dim: int,
    sparse_lookup: bool = True,
    initializer: Any = None,
    regularizer: Any = None,
    trainable: bool = True,
    scope: Any = None,
    reuse: Any = None,
) -> Tensor:
    """The mean of each example's learned vectors. A sparse lookup takes the id 0 for padding."""
    if isinstance(ids, SparseTensor) and not sparse_lookup:
        raise TypeError("Sparse ids need sparse_lookup=True.")
    with variable_scope(scope, "bow_encoder", [ids], reuse=reuse):
        table = model_variable(
            "embeddings",
            [vocab_size, embed_dim],
            initializer=initializer,
            regularizer=regularizer,
            trainable=trainable,
        )
        if not sparse_lookup:
            return reduce_mean(embedding_lookup_v1(table, ids), 1)
        ids = ids if isinstance(ids, SparseTensor) else dense_to_sparse(ids)
        return safe_embedding_lookup_sparse(table, ids, default_id=0)
