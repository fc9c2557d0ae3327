"""A folder's `checkpoint` file, which lists the checkpoints in it and names the latest."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from google.protobuf import text_format

from headrace._src.core import errors
from headrace._src.formats import files, message_files
from headrace._src.formats.checkpoints import locations
from headrace._src.formats.checkpoints.protos import CheckpointState
from headrace._src.formats.checkpoints.source import damage
from headrace._src.formats.meta_graph import SaverDef
from headrace._src.frontend.logs import get_logger

MAX_STATE_BYTES = 1 << 26

AFTER_SAVE: list[Callable[[str], None]] = []
"""What is told of each folder whose list of checkpoints has been written."""


def _state_path(folder: Any, latest_filename: str | None) -> str:
    return os.path.join(files.as_path(folder), latest_filename or "checkpoint")


def _map_paths(function: Callable[[str], str], state: Any) -> Any:
    state.model_checkpoint_path = function(state.model_checkpoint_path)
    state.all_model_checkpoint_paths[:] = list(map(function, state.all_model_checkpoint_paths))
    return state


def generate_checkpoint_state_proto(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Iterable[Any] | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> Any:
    """A CheckpointState. If `save_dir` is relative, relative paths are made to start from it."""
    folder, latest = files.as_path(save_dir), files.as_path(model_checkpoint_path)
    paths = list(map(files.as_path, all_model_checkpoint_paths or ()))
    if paths[-1:] != [latest]:
        paths.append(latest)
    if all_model_checkpoint_timestamps and len(all_model_checkpoint_timestamps) != len(paths):
        raise ValueError(
            f"There are {len(paths)} checkpoint paths, "
            f"but {len(all_model_checkpoint_timestamps)} timestamps."
        )
    state = CheckpointState(
        model_checkpoint_path=latest,
        all_model_checkpoint_paths=paths,
        all_model_checkpoint_timestamps=all_model_checkpoint_timestamps,
        last_preserved_timestamp=last_preserved_timestamp,
    )
    if os.path.isabs(folder):
        return state
    return _map_paths(lambda path: path if os.path.isabs(path) else _relative(path, folder), state)


def _relative(path: str, folder: str) -> str:
    if files.is_remote(path) != files.is_remote(folder):
        return path
    return os.path.relpath(path, folder or ".")


def write_state(
    folder: Any, state: Any, latest_filename: str | None = None, relative: bool = False
) -> None:
    path = _state_path(folder, latest_filename)
    if path == state.model_checkpoint_path:
        raise RuntimeError(f"Cannot save to {path!r}, which is the list of checkpoints.")
    if relative:
        _map_paths(lambda x: _relative(x, files.as_path(folder)) if os.path.isabs(x) else x, state)
    files.write_atomically(path, text_format.MessageToString(state))
    for listener in AFTER_SAVE:
        listener(files.as_path(folder))


def update_checkpoint_state(
    save_dir: Any,
    model_checkpoint_path: Any,
    all_model_checkpoint_paths: Iterable[Any] | None = None,
    latest_filename: str | None = None,
    all_model_checkpoint_timestamps: Sequence[float] | None = None,
    last_preserved_timestamp: float | None = None,
) -> None:
    """Replaces a folder's list of checkpoints, atomically."""
    state = generate_checkpoint_state_proto(
        save_dir,
        model_checkpoint_path,
        all_model_checkpoint_paths,
        all_model_checkpoint_timestamps,
        last_preserved_timestamp,
    )
    write_state(save_dir, state, latest_filename)


def read_listing(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """A folder's CheckpointState, with paths that can be opened, or None if it has none.

    In place of a damaged one, it lists the numbered checkpoints in the folder, with a warning.
    """
    path = _state_path(checkpoint_dir, latest_filename)
    if not files.exists(path) or files.isdir(path):
        return None
    folder = files.as_path(checkpoint_dir)
    try:
        state = _read_state(path)
    except errors.DataLossError as error:
        if not (names := _only_series(folder)):
            raise
        get_logger().warning("%s Using the checkpoints beside it.", error.message)
        state = CheckpointState(model_checkpoint_path=names[-1], all_model_checkpoint_paths=names)
    return _map_paths(lambda x: _located(x, folder), state)


def _only_series(folder: str) -> list[str]:
    """The folder's checkpoints in order, if they differ only in their numbers."""
    names = [x.removesuffix(".index") for x in files.listdir(folder or ".") if x.endswith(".index")]
    matches = [x for name in names if (x := re.fullmatch(r"(.*)-([0-9]+)", name))]
    if len(matches) < len(names) or len({x[1] for x in matches}) > 1:
        return []
    return [x[0] for x in sorted(matches, key=lambda x: int(x[2]))]


def _read_state(path: str) -> Any:
    if files.status(path).length > MAX_STATE_BYTES:
        raise damage(path, MAX_STATE_BYTES, "a list of checkpoints cannot be this long")
    data = files.read(path)
    try:
        state = text_format.Parse(message_files.decode_text(data), CheckpointState())
    except UnicodeDecodeError as error:
        raise damage(path, error.start, "it is not text") from None
    except text_format.ParseError as error:
        lines_before = data.splitlines(keepends=True)[: (error.GetLine() or 1) - 1]
        raise damage(path, sum(map(len, lines_before)), str(error)[:200].rstrip(".")) from None
    if not state.model_checkpoint_path:
        raise damage(path, len(data), "it names no checkpoint")
    return state


def _located(path: str, folder: str) -> str:
    """A folder that was moved or copied means its own checkpoints, whatever paths it lists."""
    listed = path if files.is_remote(path) else os.path.join(folder, path)
    is_absolute = listed == path or re.match(r"[A-Za-z]:[\\/]", path)
    beside = os.path.join(folder, re.split(r"[\\/]", path)[-1])
    is_from_windows = "\\" in path and not locations.leading_files(listed)
    if not (is_absolute or is_from_windows) or os.path.abspath(beside) == os.path.abspath(listed):
        return listed
    return beside if locations.leading_files(beside) else listed


def checkpoint_exists(checkpoint_prefix: Any) -> bool:
    """Whether there is a checkpoint with this prefix, or anything at this very path."""
    path = files.as_path(checkpoint_prefix)
    return bool(locations.leading_files(path)) or files.exists(path)


def get_checkpoint_mtimes(checkpoint_prefixes: Iterable[Any]) -> list[float]:
    """When each was written, in seconds since the epoch. Those that are missing are left out."""
    found = [locations.leading_files(files.as_path(prefix)) for prefix in checkpoint_prefixes]
    return [files.status(paths[0]).mtime_nsec / 1e9 for paths in found if paths]


def meta_graph_path(prefix: str, suffix: str) -> str:
    return re.sub(r"-[\d?]+-of-\d+$", "", prefix) + f".{suffix}"


def workers_path(prefix: str) -> str:
    """The file with the private state of a synchronous job's workers."""
    return meta_graph_path(prefix, "workers")


def remove_checkpoint(
    checkpoint_prefix: Any,
    checkpoint_format_version: int = SaverDef.V2,
    meta_graph_suffix: str = "meta",
) -> None:
    """Deletes a checkpoint's files, its MetaGraph, and its workers' state."""
    prefix = files.as_path(checkpoint_prefix)
    locations.delete(prefix, is_bundle=checkpoint_format_version == SaverDef.V2)
    files.remove(meta_graph_path(prefix, meta_graph_suffix), missing_ok=True)
    files.remove(workers_path(prefix), missing_ok=True)
