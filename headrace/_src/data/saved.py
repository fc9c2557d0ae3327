"""`Dataset.save` and `Dataset.load`: a folder with the file of a cache, and the elements' type."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from headrace._src.core import dtypes, errors
from headrace._src.core.namespaces import deferred
from headrace._src.data import stored
from headrace._src.data.stages.caching import SUFFIX
from headrace._src.formats import files
from headrace._src.graph.building import convert
from headrace._src.graph.defaults import executing_eagerly

_INDEX = "dataset.json"
_ELEMENTS = re.compile(r"elements-[0-9a-f]{16}")
_COMPRESSIONS = (None, "NONE", "AUTO", "GZIP", "SNAPPY")


def _check(compression: Any, **unsupported: Any) -> None:
    if compression not in _COMPRESSIONS:
        raise ValueError(f"compression must be one of {_COMPRESSIONS}, but is {compression!r}.")
    if given := [name for name, value in unsupported.items() if value]:
        raise NotImplementedError(
            f"A saved dataset is one file, in order, and takes no {given[0]}."
        )


def _index(folder: str) -> dict[str, Any]:
    path = os.path.join(folder, _INDEX)
    if not files.exists(path):
        problem = f"{folder} holds no dataset that headrace saved. TensorFlow's cannot be read."
        raise errors.NotFoundError(None, None, problem)
    with _reading(folder):
        index = json.loads(files.read(path))
        if [type(index[key]) for key in ("elements", "count", "spec")] != [str, int, str]:
            raise TypeError
        if not (0 <= index["count"] < 1 << 63 and _ELEMENTS.fullmatch(index["elements"])):
            raise ValueError
    return index


@contextmanager
def _reading(folder: str) -> Iterator[None]:
    try:
        yield
    except (*stored.FAULTS, NotImplementedError):
        problem = f"{os.path.join(folder, _INDEX)} is damaged."
        raise errors.DataLossError(None, None, problem) from None


def _stored_spec(text: str) -> Any:
    kind = deferred("formats.meta_graph:StructuredValue")
    proto = deferred("formats.message_files:parse_binary")(bytes.fromhex(text), kind, _INDEX)
    return deferred("saving.objects.structures:decode")(proto)


def save(dataset: Any, path: Any, compression: Any, shard_func: Any, checkpoint_args: Any) -> None:
    """Writes every element. An older dataset in the folder stays whole until this one is."""
    _check(compression, shard_func=shard_func, checkpoint_args=checkpoint_args)
    if not executing_eagerly():
        raise NotImplementedError("Dataset.save needs eager mode.")
    folder, name = files.as_path(path), f"elements-{os.urandom(8).hex()}"
    files.makedirs(folder)
    older = _index(folder)["elements"] if files.exists(os.path.join(folder, _INDEX)) else None
    zero = convert(0, dtypes.int64)
    count = dataset.cache(os.path.join(folder, name)).reduce(zero, lambda count, _: count + 1)
    spec = deferred("saving.objects.structures:encode")(dataset.element_spec)
    index = {"elements": name, "count": int(count), "spec": spec.SerializeToString().hex()}
    files.write_atomically(os.path.join(folder, _INDEX), json.dumps(index).encode())
    if older:
        files.remove(os.path.join(folder, older + SUFFIX), missing_ok=True)


def load(kind: Any, path: Any, element_spec: Any, compression: Any, **unsupported: Any) -> Any:
    """A dataset of the class `kind`."""
    _check(compression, **unsupported)
    folder = files.as_path(path)
    index = _index(folder)
    prefix = os.path.join(folder, index["elements"])

    def gone() -> Any:
        raise errors.NotFoundError(None, None, f"{prefix}{SUFFIX} is missing.")

    with _reading(folder) if element_spec is None else nullcontext():
        spec = _stored_spec(index["spec"]) if element_spec is None else element_spec
        source = kind.from_generator(gone, output_signature=spec)
    return source.cache(prefix)._then("AssertCardinalityDataset", None, cardinality=index["count"])
