"""The files that TensorBoard's embedding projector reads: its config, vectors, labels, sprites."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf import text_format

from headrace._src.formats import files, message_files, messages

_CLASSES = messages.load("projector.proto", __name__)

EmbeddingInfo = _CLASSES["EmbeddingInfo"]
ProjectorConfig = _CLASSES["ProjectorConfig"]
SpriteMetadata = _CLASSES["SpriteMetadata"]

_CONFIG_NAME = "projector_config.pbtxt"
_ESCAPES = str.maketrans({"\t": r"\t", "\n": r"\n", "\r": r"\r"})


def read_config(logdir: str) -> Any:
    """The folder's config, which is empty if there is none."""
    path = os.path.join(logdir, _CONFIG_NAME)
    data = files.read(path) if files.exists(path) else b""
    with message_files.blaming(path, "is damaged", text_format.ParseError, ValueError):
        return text_format.Parse(message_files.decode_text(data), ProjectorConfig())


def write_config(logdir: str, config: Any) -> None:
    files.write_atomically(os.path.join(logdir, _CONFIG_NAME), text_format.MessageToString(config))


def write_part(logdir: str, embedding: Any, ending: str, data: Any) -> str:
    """Writes one of an embedding's files. Gives its name, which no other embedding's has."""
    readable = re.sub(r"[^A-Za-z0-9]+", "_", embedding.tensor_name)[:40]
    digest = hashlib.sha256(embedding.tensor_name.encode()).hexdigest()[:8]
    name = f"embedding-{readable}-{digest}.{ending}"
    files.write_atomically(os.path.join(logdir, name), data)
    return name


def write_vectors(logdir: str, embedding: Any, vectors: np.ndarray) -> None:
    """Writes a matrix, and points `embedding` at it."""
    vectors = vectors.astype("<f4")
    data: Any = vectors.tobytes()
    if files.is_remote(logdir) or _starts_as_text(data):
        data = "".join("\t".join(map(repr, row.tolist())) + "\n" for row in vectors)
    embedding.tensor_path = write_part(logdir, embedding, "vectors", data)
    embedding.tensor_shape[:] = vectors.shape


def _starts_as_text(data: bytes) -> bool:
    """The projector reads raw floats, which is far quicker, only if they fail to be UTF-8."""
    try:
        data.partition(b"\n")[0].decode()
    except UnicodeDecodeError as error:
        return error.reason == "unexpected end of data"
    return True


def labels_table(columns: Mapping[Any, Sequence[Any]]) -> str:
    """A line for each point. Only a table of several columns has a heading."""
    rows = [tuple(columns)] * (len(columns) > 1) + list(zip(*columns.values(), strict=True))
    return "".join("\t".join(map(_cell, row)) + "\n" for row in rows)


def _cell(label: Any) -> str:
    """A tab, a line break or a blank line would put the labels out of step with the points."""
    text = label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
    text = text.translate(_ESCAPES)
    return text if text.replace("\ufeff", "").strip() else repr(text)
