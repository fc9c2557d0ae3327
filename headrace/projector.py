"""Embeddings for TensorBoard's projector, which then needs no TensorFlow."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.formats.projector import (
    EmbeddingInfo as EmbeddingInfo,
    ProjectorConfig as ProjectorConfig,
    SpriteMetadata as SpriteMetadata,
)
from headrace._src.summary.embeddings import (
    visualize_embeddings as visualize_embeddings,
    write_embedding as write_embedding,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
