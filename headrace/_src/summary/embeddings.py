"""Embeddings for the projector.

Without TensorFlow, TensorBoard cannot read a checkpoint. It can read vectors from a file of their
own, so those that a config names are copied out of each checkpoint that this process saves.
"""

from __future__ import annotations

import atexit
import math
import os
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from headrace._src.core import errors
from headrace._src.formats import files, projector
from headrace._src.formats.checkpoints import locations
from headrace._src.ops.images.codecs import png
from headrace._src.ops.summaries import making, values
from headrace._src.saving.checkpoints import latest, reading, state

_MAX_SPRITE_SIDE = 8192
"""The projector refuses a larger picture."""

_followed: dict[str, Any] = {}
"""By folder, the configs that name tensors of checkpoints."""
_without_checkpoint: set[str] = set()


def _folder(logdir: Any) -> str:
    logdir = logdir.get_logdir() if hasattr(logdir, "get_logdir") else logdir
    if logdir is None:
        raise ValueError("logdir must be a path or a FileWriter, but is None.")
    return _absolute(logdir)


def _absolute(path: Any) -> str:
    path = files.as_path(path)
    return path.rstrip("/") if "://" in path else os.path.abspath(path)


def write_embedding(
    logdir: Any, name: str, vectors: Any, labels: Any = None, images: Any = None
) -> None:
    """Shows the rows of `vectors` in the projector, in place of any embedding of that name.

    `labels` has a label for each row, or is a dict of such columns. `images` has a small picture
    for each row, of shape [height, width] or [height, width, channels].
    """
    folder, matrix = _folder(logdir), np.asarray(vectors)
    if not name:
        raise ValueError("An embedding needs a name.")
    if matrix.ndim != 2 or not matrix.size or matrix.dtype.kind in "OSUc":
        found = f"{matrix.dtype} of shape {list(matrix.shape)}"
        raise ValueError(f"vectors must be a matrix of real numbers, but is {found}.")
    table = None if labels is None else projector.labels_table(_columns(labels, len(matrix)))
    sprite, size = (None, ()) if images is None else _sprite(np.asarray(images), len(matrix))
    files.makedirs(folder)
    embedding = projector.EmbeddingInfo(tensor_name=name)
    projector.write_vectors(folder, embedding, matrix)
    if table is not None:
        embedding.metadata_path = projector.write_part(folder, embedding, "tsv", table)
    if sprite is not None:
        embedding.sprite.image_path = projector.write_part(folder, embedding, "png", sprite)
        embedding.sprite.single_image_dim[:] = size
    projector.write_config(folder, _with(projector.read_config(folder), embedding))
    if folder in _followed:
        _with(_followed[folder], embedding)


def _with(config: Any, embedding: Any) -> Any:
    same = [x for x in config.embeddings if x.tensor_name == embedding.tensor_name]
    (same[0] if same else config.embeddings.add()).CopyFrom(embedding)
    return config


def _columns(labels: Any, count: int) -> dict[Any, list[Any]]:
    given = labels if isinstance(labels, Mapping) else {"labels": labels}
    columns = {
        title: list(column.numpy() if hasattr(column, "numpy") else column)
        for title, column in given.items()
    }
    for title, column in (columns or {"labels": []}).items():
        if len(column) != count:
            raise ValueError(f"There are {count} vectors, but {len(column)} of {title!r}.")
    return columns


def _sprite(images: np.ndarray, count: int) -> tuple[bytes, tuple[int, int]]:
    """A PNG of the images in a square grid, and the width and height of one."""
    images = images[..., None] if images.ndim == 3 else images
    if images.ndim != 4 or len(images) != count or images.shape[3] not in (1, 3, 4):
        found = list(images.shape)
        raise ValueError(f"images must be {count} pictures of 1, 3 or 4 channels, but is {found}.")
    _, height, width, channels = images.shape
    side = math.isqrt(count - 1) + 1
    if not 0 < side * min(height, width) <= side * max(height, width) <= _MAX_SPRITE_SIDE:
        raise ValueError(f"{count} images must be 1 to {_MAX_SPRITE_SIDE // side} pixels a side.")
    grid = np.zeros((side * side, height, width, channels), np.uint8)
    grid[:count] = values.normalized(images, making.RED)
    sheet = grid.reshape(side, side, height, width, channels).swapaxes(1, 2)
    return png.encode(sheet.reshape(side * height, side * width, channels), -1), (width, height)


def visualize_embeddings(logdir: Any, config: Any) -> None:
    """Writes a ProjectorConfig. The checkpoint that it refers to may be saved before or after."""
    folder = _folder(logdir)
    config = projector.ProjectorConfig.FromString(config.SerializeToString())
    files.makedirs(folder)
    projector.write_config(folder, config)
    _followed.pop(folder, None)
    _without_checkpoint.discard(folder)
    if not (config.embeddings and all(x.tensor_path for x in config.embeddings)):
        _followed[folder] = config
        _without_checkpoint.add(folder)
        _refresh(folder)


def _checkpoint(folder: str) -> str | None:
    """The one that TensorBoard would read if it could."""
    if named := _followed[folder].model_checkpoint_path:
        return named if locations.leading_files(named) else None
    return latest.latest_checkpoint(folder) or latest.latest_checkpoint(os.path.dirname(folder))


def _refresh(folder: str, saved_in: str | None = None) -> None:
    """A failure here must not look like a failure to save."""
    try:
        checkpoint = _checkpoint(folder)
        if checkpoint and saved_in in (None, _absolute(os.path.dirname(checkpoint))):
            _without_checkpoint.discard(folder)
            _copy_vectors(folder, reading.CheckpointReader(checkpoint))
    except (errors.OpError, ValueError) as error:
        warnings.warn(f"Cannot update the projector's files in {folder}: {error}", stacklevel=1)


def _copy_vectors(folder: str, reader: reading.CheckpointReader) -> None:
    shapes = reader.get_variable_to_shape_map()
    matrices = [
        name
        for name, shape in sorted(shapes.items())
        if len(shape) == 2 and all(shape) and ".OPTIMIZER_SLOT" not in name
    ]
    config = _spelled_out(_followed[folder], matrices)
    for embedding in (x for x in config.embeddings if not x.tensor_path):
        if embedding.tensor_name in matrices:
            projector.write_vectors(folder, embedding, reader.get_tensor(embedding.tensor_name))
        else:
            problem = f"The projector's checkpoint has no matrix named {embedding.tensor_name!r}"
            warnings.warn(f"{problem}. It has {matrices[:10]}.", stacklevel=1)
    projector.write_config(folder, config)


def _spelled_out(given: Any, matrices: list[str]) -> Any:
    """A copy with the checkpoint's names. A first entry with no name stands for all the others."""
    config = projector.ProjectorConfig.FromString(given.SerializeToString())
    for embedding in config.embeddings:
        embedding.tensor_name = embedding.tensor_name.removesuffix(":0")
    if not config.embeddings:
        config.embeddings.add()
    if not (config.embeddings[0].tensor_name or config.embeddings[0].tensor_path):
        pattern, named = config.embeddings.pop(0), {x.tensor_name for x in config.embeddings}
        for name in (x for x in matrices if x not in named):
            config.embeddings.add(tensor_name=name).MergeFrom(pattern)
    return config


def _after_save(saved_in: str) -> None:
    for folder in list(_followed):
        _refresh(folder, _absolute(saved_in))


@atexit.register
def _look_once_more() -> None:
    """`Checkpoint.write` and other processes save with no word to this one."""
    for folder in list(_without_checkpoint):
        _refresh(folder)
        if folder in _without_checkpoint and files.exists(folder):
            problem = f"No checkpoint was saved in {folder}, so the projector has nothing to show."
            warnings.warn(problem, stacklevel=1)


state.AFTER_SAVE.append(_after_save)
