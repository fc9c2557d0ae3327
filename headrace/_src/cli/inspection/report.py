"""Telling which kind of file is at a path, by its content more than by its name."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator

from headrace._src.cli.inspection import data, graphs
from headrace._src.cli.layout import printable
from headrace._src.core import errors
from headrace._src.formats import compression, files, message_files, records
from headrace._src.formats.checkpoints import table
from headrace._src.formats.checkpoints.bundle_index import index_path
from headrace._src.formats.framework import GraphDef
from headrace._src.formats.meta_graph import MetaGraphDef
from headrace._src.saving.checkpoints import latest
from headrace._src.saving.saved_models import constants, folders

_CHECKPOINT_PART = re.compile(r"\.(index|data-\d+-of-\d+)$")
_SAVED_MODEL_FILES = constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT
_META_GRAPH_TEXT = re.compile(rb"^(meta_info_def|graph_def)\b", re.MULTILINE)
_HEAD_BYTES = 4096


def show(path: str) -> int:
    """Prints what is at `path`, and gives the exit status."""
    try:
        for line in report(path):
            print(line.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding))
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exiting would complain.
    except (errors.OpError, OSError, ValueError, KeyError) as error:
        message = error.args[0] if isinstance(error, KeyError) else str(error)
        print(f"headrace: {printable(message)}", file=sys.stderr)
        return 1
    return 0


def report(path: str) -> Iterator[str]:
    if files.isdir(path):
        return _folder(path)
    prefix = path if files.exists(index_path(path)) else _CHECKPOINT_PART.sub("", path)
    if files.exists(index_path(prefix)):
        return data.checkpoint(prefix)
    length = files.status(path).length
    if os.path.basename(path) in _SAVED_MODEL_FILES:
        return graphs.saved_model(os.path.dirname(path) or ".")
    if os.path.basename(path) == "checkpoint":
        return _folder(os.path.dirname(path) or ".")
    with files.opened(path) as file:
        head = file.read(_HEAD_BYTES)
        file.seek(max(0, length - len(table.MAGIC)))
        if file.read() == table.MAGIC:
            return data.checkpoint(path)
    if records.starts_with_record(head):
        return data.record_file(path, "")
    if packing := compression.guess(head):
        return data.record_file(path, packing)
    if re.search(r"\.meta(txt)?$", path) or _META_GRAPH_TEXT.search(head):
        return graphs.meta_graph(message_files.read(path, MetaGraphDef))
    return _message(path)


def _folder(path: str) -> Iterator[str]:
    if folders.contains_saved_model(path):
        return graphs.saved_model(path)
    indexes = files.glob(os.path.join(files.escape(path), "*.index"))
    only = indexes[0].removesuffix(".index") if len(indexes) == 1 else None
    if prefix := latest.latest_checkpoint(path) or only:
        return data.checkpoint(prefix)
    raise ValueError(f"{path} has no SavedModel and no latest checkpoint.{folders.advice(path)}")


def _message(path: str) -> Iterator[str]:
    """In binary, only trying tells a GraphDef from a MetaGraph."""
    failure = ValueError(f"{path} is not a graph, a checkpoint, a SavedModel or a record file.")
    try:
        graph_def = message_files.read(path, GraphDef)
        if graph_def.node and all(node.op.isidentifier() for node in graph_def.node):
            return graphs.graph(graph_def)
    except errors.DataLossError as error:
        failure = error  # type: ignore[assignment]
    try:
        meta = message_files.read(path, MetaGraphDef)
    except errors.DataLossError:
        raise failure from None
    if not meta.graph_def.node:
        raise failure
    return graphs.meta_graph(meta)
