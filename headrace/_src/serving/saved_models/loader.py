"""Loading a SavedModel, once all of it is there, with no access to any other files."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import Any

from headrace._src.core import confinement, errors
from headrace._src.formats import files
from headrace._src.formats.checkpoints import locations
from headrace._src.formats.config import ConfigProto
from headrace._src.frontend.session import Session
from headrace._src.graph.graph import Graph
from headrace._src.graph.scopes import GraphKeys
from headrace._src.saving.saved_models import constants, folders, loader
from headrace._src.serving import warmup
from headrace._src.serving.file_source import folder_contents
from headrace._src.serving.plain_files import PlainFiles
from headrace._src.serving.saved_models.any_shape import AnyShape
from headrace._src.serving.saved_models.servable import SavedModel
from headrace._src.serving.servables import Loader

_MEMORY_PER_BYTE = {constants.VARIABLES_DIRECTORY: 1.1, constants.ASSETS_DIRECTORY: 12, "": 4}
"""By a file's folder. A graph is held parsed, built and compiled, and an asset as a table."""
_SAVED_TYPES = "Variable", "VarHandleOp", "MutableHashTable", "MutableDenseHashTable"


class SavedModelLoader(Loader):
    """Its servable is a Model. `threads` limits those of one run, and 0 is all of the cores."""

    def __init__(
        self,
        path: Any,
        tags: Iterable[str] = (constants.SERVING,),
        *,
        threads: int = 0,
        warm_up: bool = True,
        checks_methods: bool = False,
        follows_links: bool = False,
    ) -> None:
        self._path, self._tags = files.as_path(path).rstrip("/"), list(tags)
        self._threads, self._warms_up, self._checks_methods = threads, warm_up, checks_methods
        self._follows_links = follows_links
        self._assets = PlainFiles()
        self._checked: Any = None
        """What the folder held when it was last found whole."""

    def estimate_memory(self) -> int:
        contents = folder_contents(self._path)
        if contents != self._checked:
            self._whole_meta_graph()
            self._checked = contents
        inner = {os.path.relpath(path, self._path): size for path, (size, _) in contents.items()}
        folder_of = {path: path.partition("/")[0] if "/" in path else "" for path in inner}
        return int(sum(size * _MEMORY_PER_BYTE.get(folder_of[x], 0) for x, size in inner.items()))

    def load(self) -> SavedModel:
        meta = self._whole_meta_graph()
        self._assets = PlainFiles(self._asset_paths(meta))
        model_file = folders.model_file(self._path) or self._path
        own = constants.ASSETS_DIRECTORY, constants.VARIABLES_DIRECTORY
        readable = (os.path.join(self._path, name) for name in own)
        seal = confinement.Seal(*readable, link_targets=self._link_targets(model_file))
        size = files.status(model_file).length
        model = confinement.call_sealed(seal, self._restore, meta, model_file, size)
        if self._warms_up:
            warmup.warm_up(model, self._path)
        self._assets.settle(seal.used)
        return model

    def is_outdated(self) -> bool:
        return self._assets.have_grown()

    def _link_targets(self, model_file: str) -> list[str]:
        """The folders that show themselves to be this model's. An archive can hold any link."""
        if self._follows_links:
            return ["/"]
        path = self._path.removeprefix("file://")
        parsed = model_file.removeprefix("file://"), f"{folders.variables_prefix(path)}.index"
        found = [os.path.dirname(os.path.realpath(x)) for x in parsed if os.path.isfile(x)]
        base, name = os.path.split(os.path.abspath(path))
        return [path, *found, *([base] if name.isdigit() else [])]

    def _restore(self, meta: Any, model_file: str, file_bytes: int) -> SavedModel:
        config = ConfigProto(
            intra_op_parallelism_threads=self._threads,
            allow_soft_placement=True,
            device_count={"CPU": 1},
        )
        session, has_saver = Session(graph=Graph(), config=config), meta.saver_def.restore_op_name
        imported = loader.load_meta_graph(
            session,
            meta,
            self._path,
            model_file,
            clear_devices=True,
            restore_collections_predicate=lambda key: not has_saver,
        )
        assert session._executor is not None
        executor, find = session._executor, imported.nodes.element
        any_shape = AnyShape(meta, file_bytes, session.graph, executor)
        return SavedModel(meta.signature_def, executor, find, any_shape, self._checks_methods)

    def _whole_meta_graph(self) -> Any:
        if folders.model_file(self._path) is None:
            problem = f"{self._path} has no saved_model.pb.{folders.advice(self._path)}"
            raise errors.NotFoundError(None, None, problem)
        try:
            meta = folders.find_meta_graph(folders.read_saved_model(self._path), self._tags)
        except RuntimeError as error:
            raise errors.NotFoundError(None, None, str(error)) from None
        prefix = folders.variables_prefix(self._path)
        if _needs_checkpoint(meta) or files.glob(f"{files.escape(prefix)}*"):
            locations.check_complete(prefix)
        for path in self._asset_paths(meta):
            files.status(path)
        return meta

    def _asset_paths(self, meta: Any) -> list[str]:
        return [folders.asset_path(self._path, x.filename) for x in folders.asset_files(meta)]


def _needs_checkpoint(meta: Any) -> bool:
    if not meta.saver_def.restore_op_name:
        saved = meta.collection_def.get(GraphKeys.GLOBAL_VARIABLES)
        return bool(saved and saved.bytes_list.value)
    return any(node.op.startswith(_SAVED_TYPES) for node in meta.graph_def.node)
