"""Ops on whole files."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from headrace._src.core import confinement, dtypes, shapes
from headrace._src.formats import files, gfile
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.families import host_op


def _infer_read(filename: Spec) -> Spec:
    return Spec(dtypes.string, shapes.with_rank(filename.shape, 0, "filename"))


def _infer_write(filename: Spec, contents: Spec, confined: bool) -> list[Spec]:
    shapes.with_rank(filename.shape, 0, "filename")
    shapes.with_rank(contents.shape, 0, "contents")
    return []


def _write(filename: np.ndarray, contents: np.ndarray, confined: bool) -> None:
    path = files.as_path(filename.item())
    if confined:
        confinement.check(path)
    if not files.is_remote(path):
        # Resolved, or "a/../b" would make a folder that the check has not seen.
        files.makedirs(os.path.realpath(os.path.dirname(path.removeprefix("file://"))))
    files.write_atomically(path, contents.item())


def _infer_matching(pattern: Spec) -> Spec:
    if pattern.rank not in (None, 0, 1):
        raise ValueError(f"pattern must be a scalar or a vector, but has rank {pattern.rank}")
    return Spec(dtypes.string, (None,))


def _matching(pattern: np.ndarray) -> np.ndarray:
    return np.array(sorted(map(os.fsencode, gfile.glob(pattern.ravel().tolist()))), object)


READ_FILE = host_op(
    "ReadFile",
    "filename: string",
    _infer_read,
    lambda filename: np.array(files.read(filename.item()), object),
    effect=Effect.READS,
)
WRITE_FILE = host_op(
    "WriteFile",
    "filename: string, contents: string",
    _infer_write,
    _write,
    effect=Effect.EXTERNAL,
    confined=False,
)
MATCHING_FILES = host_op(
    "MatchingFiles", "pattern: string", _infer_matching, _matching, effect=Effect.READS
)


def _path(value: Any) -> Any:
    return os.fsencode(value) if isinstance(value, (str, os.PathLike)) else value


def read_file(filename: Any, name: str | None = None) -> Tensor:
    """All of a file, as one string."""
    return apply(READ_FILE, _path(filename), name=name)


def write_file(filename: Any, contents: Any, name: str | None = None) -> Operation | None:
    """Makes a string the whole of a file, atomically, with any folders that it needs."""
    return apply(WRITE_FILE, _path(filename), contents, name=name)


def matching_files(pattern: Any, name: str | None = None) -> Tensor:
    """The paths that match a shell pattern, or any of a vector of them, sorted."""
    return apply(MATCHING_FILES, _path(pattern), name=name)
