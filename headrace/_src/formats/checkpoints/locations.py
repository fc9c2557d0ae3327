"""Finding the checkpoint at a path, whichever its format."""

from __future__ import annotations

from headrace._src.core import errors
from headrace._src.formats import files
from headrace._src.formats.checkpoints import bundle_files, bundle_index
from headrace._src.formats.checkpoints.bundle_index import index_path
from headrace._src.formats.checkpoints.bundle_reader import BundleReader
from headrace._src.formats.checkpoints.single_file import SingleFileReader
from headrace._src.formats.checkpoints.stored import Reader

_SHARD_PATTERN = "-?????-of-"


def _single_files(path: str) -> list[str]:
    found = [path] if files.exists(path) else files.glob(path)
    return [file for file in found if not files.isdir(file)]


def leading_files(path: str) -> list[str]:
    """The index of the bundle at `path`, or else the files that it matches as a pattern."""
    return [index_path(path)] if files.exists(index_path(path)) else _single_files(path)


def files_of(path: str) -> list[str]:
    """Those that are there, of the checkpoint at `path`."""
    return leading_files(path) + bundle_files.data_files_of(path)


def open_reader(path: str) -> Reader:
    found = leading_files(path)
    if found == [index_path(path)]:
        return BundleReader(path)
    if not found:
        problem = f"Failed to find any matching files for {path}"
        if files.isdir(path):
            problem += ", which is a folder. tf.train.latest_checkpoint finds a prefix in one."
        raise errors.NotFoundError(None, None, problem)
    prefix, mark, _ = max(path.rpartition(".index"), path.rpartition(".data-"), key=lambda x: x[0])
    if mark and files.exists(index_path(prefix)):
        problem = f"{path} is one file of a checkpoint. Give the checkpoint's prefix: {prefix}"
        raise errors.DataLossError(None, None, problem)
    return SingleFileReader(path, found)


def check_complete(path: str) -> None:
    """Raises NotFoundError or DataLossError if a file is missing or cut short. No value is read."""
    if files.exists(index_path(path)):
        bundle_index.check_data_files(path)
    else:
        open_reader(path).close()


def delete(path: str, is_bundle: bool) -> None:
    if is_bundle:
        return bundle_files.delete(path)
    # Only a shard's number is a wildcard, whatever else is in the path.
    pattern = _SHARD_PATTERN.join(map(files.escape, path.split(_SHARD_PATTERN)))
    for file in files.glob(pattern):
        files.remove(file, missing_ok=True)
