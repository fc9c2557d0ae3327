"""The ops that write, read and name checkpoint files."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import confinement, dtypes, errors, shapes
from headrace._src.core.dtypes import DType
from headrace._src.formats import files
from headrace._src.formats.checkpoints import bundle_writer, locations, single_file, slices, stored
from headrace._src.formats.checkpoints.bundle_index import index_path
from headrace._src.formats.checkpoints.stored import Item, Reader
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient
from headrace._src.ops.families import host_op

_define = partial(host_op, effect=Effect.EXTERNAL, moves_data=True)


def _path(value: np.ndarray) -> str:
    return os.fsdecode(value.item())


def _texts(values: np.ndarray) -> list[str]:
    return list(map(stored.name_text, values.ravel().tolist()))


def _check_single(value: Spec, what: str) -> None:
    if shapes.size(value.shape) not in (None, 1):
        raise ValueError(f"{what} must be one string, but has shape {shapes.describe(value.shape)}")


def _check_lists(path: Spec, names: Spec, parts: Spec, count: int) -> None:
    _check_single(path, "the path")
    for what, strings in (("names", names), ("slices", parts)):
        if shapes.size(strings.shape) not in (None, count):
            raise ValueError(f"there are {count} tensors, but {shapes.size(strings.shape)} {what}")


# Saving


def _infer_save(path: Spec, names: Spec, parts: Spec, *values: Spec, confined: bool) -> tuple[()]:
    _check_lists(path, names, parts, len(values))
    for value in values:
        if not value.dtype.is_numpy_compatible:
            raise ValueError(f"a {value.dtype.name} tensor cannot be saved")
    return ()


def _saver(write: Callable[[str, list[Item]], None]) -> Callable[..., None]:
    def save(path: Any, names: Any, parts: Any, *values: np.ndarray, confined: bool) -> None:
        if confined:
            confinement.check(_path(path))
        write(_path(path), list(map(Item, _texts(names), values, map(slices.parse, _texts(parts)))))

    return save


_save_slices = _saver(single_file.write)

SAVE_V2 = _define(
    "SaveV2",
    "prefix: string, tensor_names: string, shape_and_slices: string, tensors: list any",
    _infer_save,
    _saver(bundle_writer.write),
    confined=False,
)
SAVE_SLICES = _define(
    "SaveSlices",
    "filename: string, tensor_names: string, shapes_and_slices: string, data: list any",
    _infer_save,
    _save_slices,
    confined=False,
)
SAVE = _define(
    "Save",
    "filename: string, tensor_names: string, data: list any",
    lambda path, names, *data, confined: _infer_save(path, names, names, *data, confined=confined),
    lambda path, names, *data, confined: _save_slices(
        path, names, np.full(len(data), b"", object), *data, confined=confined
    ),
    confined=False,
)


def _infer_merge(sources: Spec, destination: Spec, **attrs: Any) -> tuple[()]:
    shapes.with_rank(sources.shape, 1, "checkpoint_prefixes")
    _check_single(destination, "destination_prefix")
    return ()


def _merge(
    prefixes: np.ndarray,
    destination: np.ndarray,
    delete_old_dirs: bool,
    allow_missing_files: bool,
    confined: bool,
) -> None:
    sources, prefix = list(map(os.fsdecode, prefixes.tolist())), _path(destination)
    for path in (*sources, prefix) if confined else ():
        confinement.check(path)
    if allow_missing_files:
        sources = [source for source in sources if files.exists(index_path(source))]
    if not sources:
        raise ValueError("there is no checkpoint to merge")
    bundle_writer.merge(sources, prefix)
    for folder in set(map(os.path.dirname, sources)) if delete_old_dirs else ():
        _remove_if_empty(folder, confined)


def _remove_if_empty(folder: str, confined: bool) -> None:
    try:
        if confined:
            confinement.check(folder)
        if folder and not files.listdir(folder):
            files.remove_tree(folder)
    except errors.OpError:
        pass  # The checkpoint is whole, whatever becomes of the folder.


MERGE = _define(
    "MergeV2Checkpoints",
    "checkpoint_prefixes: string, destination_prefix: string",
    _infer_merge,
    _merge,
    delete_old_dirs=True,
    allow_missing_files=False,
    confined=False,
)


# Restoring


def _infer_restore(path: Spec, names: Spec, parts: Spec, dtypes: Sequence[DType]) -> list[Spec]:
    _check_lists(path, names, parts, len(dtypes))
    texts = [""] * len(dtypes) if parts.constant is None else _texts(parts.constant)
    pairs = zip(dtypes, map(slices.parse, texts), strict=True)
    return [Spec(dtype, part and part.shape) for dtype, part in pairs]


def read_as(reader: Reader, name: str, spec: str, dtype: DType) -> np.ndarray:
    """What a restoring op gives for one name and slice."""
    part = slices.parse(spec)
    reader.shape_as(name, dtype, part)
    return reader.read(name, part)


def _restore(path: Any, names: Any, parts: Any, dtypes: Sequence[DType]) -> list[np.ndarray]:
    with locations.open_reader(_path(path)) as reader:
        requests = zip(_texts(names), _texts(parts), dtypes, strict=True)
        return [read_as(reader, *request) for request in requests]


RESTORE_V2 = _define(
    "RestoreV2",
    "prefix: string, tensor_names: string, shape_and_slices: string",
    _infer_restore,
    _restore,
)
# preferred_shard only says which file to look in first.
RESTORE_SLICE = _define(
    "RestoreSlice",
    "file_pattern: string, tensor_name: string, shape_and_slice: string",
    lambda path, name, part, dt, preferred_shard: _infer_restore(path, name, part, [dt]),
    lambda path, name, part, dt, preferred_shard: _restore(path, name, part, [dt]),
    preferred_shard=-1,
)
RESTORE = _define(
    "Restore",
    "file_pattern: string, tensor_name: string",
    lambda path, name, dt, preferred_shard: _infer_restore(path, name, Spec(dt, ()), [dt]),
    lambda path, name, dt, preferred_shard: _restore(path, name, np.array(b"", object), [dt]),
    preferred_shard=-1,
)


# Names


def _infer_name(*inputs: Spec) -> Spec:
    for spec in inputs:
        shapes.with_rank(spec.shape, 0, "each input")
    return Spec(dtypes.string, ())


def _define_name(name: str, inputs: str, pattern: bytes) -> OpDef:
    def kernel(*values: np.ndarray) -> bytes:
        return pattern % tuple(value.item() for value in values)

    return define(OpDef(name, inputs, _infer_name, kernel, no_gradient, compiles=False))


SHARDED_FILENAME = _define_name(
    "ShardedFilename", "basename: string, shard: int32, num_shards: int32", b"%s-%05d-of-%05d"
)
SHARDED_FILESPEC = _define_name(
    "ShardedFilespec", "basename: string, num_shards: int32", b"%s-?????-of-%05d"
)
