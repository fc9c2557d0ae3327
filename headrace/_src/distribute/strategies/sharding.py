"""Giving each worker its own share of the files that a dataset reads, or all the same order."""

from __future__ import annotations

import random
from typing import Any

import numpy as np

from headrace._src.core import errors
from headrace._src.data import dataset_ops
from headrace._src.data.chunks import boxed
from headrace._src.data.cursors import Recipe
from headrace._src.data.datasets import Dataset
from headrace._src.data.stages.files import FileCursor
from headrace._src.data.stages.shuffling import Seeds
from headrace._src.graph.eager_tensor import EagerTensor

_REORDERING = ("ShuffleDataset", "RepeatDataset", "PrefetchDataset", "CacheDataset", "MapDataset")
"""Sharding before one of these, in place of after, shares out the same elements."""


def by_file(dataset: Dataset, count: int, index: int) -> Dataset | None:
    """The dataset with every `count`th of its files, or None if it does not come from files."""
    if not isinstance(dataset._tensor, EagerTensor):
        return None  # Its files are not known until its graph runs.
    sharded = _with_own_files(dataset_ops.recipe_in(dataset._tensor.value), count, index)
    if sharded is None:
        return None
    return Dataset._of(EagerTensor(boxed(sharded), dataset_ops.VARIANT), dataset.element_spec)


def shuffle_alike(dataset: Dataset, seeds: random.Random) -> None:
    """Workers that each keep their rows of every batch would otherwise repeat some and drop others.

    It changes the shuffles in place, so that other datasets that are cut from them still agree.
    """
    if isinstance(dataset._tensor, EagerTensor):
        for value in dataset_ops.recipe_in(dataset._tensor.value).walk():
            if isinstance(value, Seeds):
                value.set_default(seeds.getrandbits(31))


def _changed(recipe: Recipe, **arguments: Any) -> Recipe:
    return Recipe(recipe.kind, **recipe.arguments | arguments)


def _with_own_files(recipe: Recipe, count: int, index: int) -> Recipe | None:
    arguments = recipe.arguments
    if issubclass(recipe.kind, FileCursor):
        _require_enough(arguments["filenames"].size, count)
        return _changed(recipe, filenames=np.ravel(arguments["filenames"])[index::count])
    if _opens_files(recipe):
        return _changed(recipe, input_dataset=_own_names(arguments["input_dataset"], count, index))
    if "input_datasets" in arguments or "data_input_datasets" in arguments:
        key = "input_datasets" if "input_datasets" in arguments else "data_input_datasets"
        inputs = [_with_own_files(x, count, index) for x in arguments[key]]
        return _changed(recipe, **{key: inputs}) if all(inputs) else None
    keys = [key for key in ("input_dataset", "another_dataset") if key in arguments]
    sharded = {key: _with_own_files(arguments[key], count, index) for key in keys}
    return _changed(recipe, **sharded) if keys and all(sharded.values()) else None


def _opens_files(recipe: Recipe) -> bool:
    """Whether it is a flat_map or an interleave whose function reads files."""
    function = getattr(recipe.arguments.get("f"), "function", None)
    kinds = (dataset_ops.stages().get(op.type) for op in (function.ops if function else ()))
    return any(kind is not None and issubclass(kind, FileCursor) for kind in kinds)


def _own_names(names: Recipe, count: int, index: int) -> Recipe:
    """The shard goes before any shuffle, which each worker does differently."""
    if any(names.kind is dataset_ops.stages()[op_type] for op_type in _REORDERING):
        own = _own_names(names.arguments["input_dataset"], count, index)
        return _changed(names, input_dataset=own)
    if names.cardinality >= 0:
        _require_enough(names.cardinality, count)
    shard = dataset_ops.stages()["ShardDataset"]
    return Recipe(shard, input_dataset=names, num_shards=count, index=index)


def _require_enough(files: int, workers: int) -> None:
    if files < workers:
        problem = (
            f"Cannot share {files} files among {workers} workers. Set the dataset's "
            "options.experimental_distribute.auto_shard_policy to DATA."
        )
        raise errors.InvalidArgumentError(None, None, problem)
