"""What is where in a SavedModel's folder."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from headrace._src.core import errors
from headrace._src.formats import files, message_files
from headrace._src.formats.meta_graph import AssetFileDef, SavedModel
from headrace._src.saving.saved_models import constants

_NAMES = constants.SAVED_MODEL_FILENAME_PB, constants.SAVED_MODEL_FILENAME_PBTXT


def model_file(export_dir: Any) -> str | None:
    paths = (os.path.join(files.as_path(export_dir), name) for name in _NAMES)
    return next(filter(files.exists, paths), None)


def contains_saved_model(export_dir: Any) -> bool:
    """Whether the folder has a SavedModel's main file, which is written last."""
    return model_file(export_dir) is not None


def read_saved_model(export_dir: Any) -> Any:
    path = model_file(export_dir)
    if path is None:
        folder = files.as_path(export_dir)
        raise OSError(f"SavedModel file does not exist at: {folder}.{advice(folder)}")
    saved_model = message_files.read(path, SavedModel)
    if not saved_model.meta_graphs:
        problem = f"{path} is not a whole SavedModel: it ends at offset {files.status(path).length}"
        raise errors.DataLossError(None, None, f"{problem}, with no MetaGraph.")
    return saved_model


def advice(folder: str) -> str:
    """Where the SavedModel may be, if it is not in `folder`."""
    if os.path.basename(folder) in _NAMES:
        return " Give the folder that this file is in."
    inner = files.listdir(folder) if files.isdir(folder) else []
    found = [x for x in sorted(inner)[-100:] if contains_saved_model(os.path.join(folder, x))]
    return f" There is one in {os.path.join(folder, found[-1])}." if found else ""


def find_meta_graph(saved_model: Any, tags: Iterable[str] | str | None) -> Any:
    """The MetaGraph with just these tags. With None, the only one."""
    available = [sorted(meta.meta_info_def.tags) for meta in saved_model.meta_graphs]
    if tags is None:
        if len(available) == 1:
            return saved_model.meta_graphs[0]
        raise ValueError(
            f"The SavedModel has several MetaGraphs. Give the tags of one: {available!s:.1000}."
        )
    wanted = sorted({tags} if isinstance(tags, str) else set(tags))
    for meta, own in zip(saved_model.meta_graphs, available, strict=True):
        if sorted(set(own)) == wanted:
            return meta
    raise RuntimeError(
        f"The SavedModel has no MetaGraph with the tags {wanted}, but has {available!s:.1000}."
    )


def variables_prefix(export_dir: Any) -> str:
    names = constants.VARIABLES_DIRECTORY, constants.VARIABLES_FILENAME
    return os.path.join(files.as_path(export_dir), *names)


def asset_path(export_dir: Any, filename: str) -> str:
    parts = filename.replace("\\", "/").split("/")
    if ".." in parts or not parts[0] or os.path.splitdrive(filename)[0] or "\0" in filename:
        raise ValueError(f"The SavedModel's asset {filename!r} is not inside its folder.")
    return os.path.join(files.as_path(export_dir), constants.ASSETS_DIRECTORY, filename)


def asset_files(meta: Any) -> list[Any]:
    """A MetaGraph's AssetFileDefs, which older files keep in a collection."""
    if meta.asset_file_def or constants.ASSETS_KEY not in meta.collection_def:
        return list(meta.asset_file_def)
    packed = meta.collection_def[constants.ASSETS_KEY].any_list.value
    return [message_files.parse_binary(x.value, AssetFileDef, "An asset's entry") for x in packed]


def init_op_name(meta: Any) -> str | None:
    """The op that fills a model's tables once its variables are restored."""
    key = constants.INIT_OP_SIGNATURE_KEY
    if key in meta.signature_def and key in meta.signature_def[key].outputs:
        return meta.signature_def[key].outputs[key].name
    for key in (constants.MAIN_OP_KEY, constants.LEGACY_INIT_OP_KEY):
        if key in meta.collection_def:
            names = meta.collection_def[key].node_list.value
            if len(names) != 1:
                raise RuntimeError(f"A SavedModel must have one {key}, but has {len(names)}.")
            return names[0]
    return None
