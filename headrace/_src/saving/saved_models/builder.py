"""Writing a SavedModel from a Session's graph."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import Any

from headrace._src.core import dtypes
from headrace._src.formats import files, message_files
from headrace._src.formats.meta_graph import AssetFileDef, SavedModel
from headrace._src.frontend import variable_functions
from headrace._src.frontend.session import Session
from headrace._src.graph import scopes
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.scopes import GraphKeys
from headrace._src.ops import grouping
from headrace._src.saving.checkpoints.saver import Saver
from headrace._src.saving.saved_models import constants, folders, tensor_info


class SavedModelBuilder:
    """Collects MetaGraphs that share one set of variables. Nothing loads until `save` is called."""

    def __init__(self, export_dir: Any) -> None:
        self._folder = files.as_path(export_dir)
        if files.exists(self._folder) and not _is_unused(self._folder):
            raise AssertionError(
                f"Export directory {self._folder} already exists, and is not empty. "
                "Choose another, or delete what is in it."
            )
        files.makedirs(self._folder)
        self._model = SavedModel(saved_model_schema_version=constants.SAVED_MODEL_SCHEMA_VERSION)
        self._has_variables = False
        self._assets: dict[str, str] = {}
        """The name in the SavedModel of each file that has been copied."""
        self._starts: dict[Any, tuple[Operation | None, list[Any]]] = {}
        """Each graph's last main op and assets, which its later MetaGraphs need too."""

    def add_meta_graph_and_variables(
        self,
        sess: Session,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the session's graph, and writes its variables. Call this once, and first."""
        if self._has_variables:
            raise AssertionError("The variables are saved already. Use add_meta_graph for more.")
        _check_signatures(signature_def_map or {})
        with sess.graph.as_default():
            saver = saver or Saver(sharded=True, allow_empty=True)
            prefix = folders.variables_prefix(self._folder)
            files.makedirs(os.path.dirname(prefix))
            saver.save(sess, prefix, write_meta_graph=False, write_state=False)
            self._has_variables = True
            options = legacy_init_op, clear_devices, main_op, strip_default_attrs, saver
            self.add_meta_graph(tags, signature_def_map, assets_collection, *options)

    def add_meta_graph(
        self,
        tags: Iterable[str],
        signature_def_map: Mapping[str, Any] | None = None,
        assets_collection: Iterable[Any] | None = None,
        legacy_init_op: Any = None,
        clear_devices: bool = False,
        main_op: Any = None,
        strip_default_attrs: bool = False,
        saver: Saver | None = None,
    ) -> None:
        """Adds the default graph, which is to use the variables that were saved."""
        if not self._has_variables:
            raise AssertionError("Call add_meta_graph_and_variables before add_meta_graph.")
        _check_signatures(signature_def_map or {})
        init_op = legacy_init_op if main_op is None else main_op
        if not isinstance(init_op, (Operation, type(None))):
            raise TypeError(f"main_op must be an Operation, but is {init_op!r}.")
        assets = list(map(self._add_asset, assets_collection or ()))
        saver = saver or Saver(sharded=True, allow_empty=True)
        meta = saver.export_meta_graph(
            clear_devices=clear_devices, strip_default_attrs=strip_default_attrs
        )
        meta.meta_info_def.tags.extend([tags] if isinstance(tags, str) else tags)
        for key, signature in (signature_def_map or {}).items():
            meta.signature_def[key].MergeFromString(signature.SerializeToString())
        earlier_op, earlier_assets = self._starts.get(graph := get_default_graph(), (None, []))
        self._starts[graph] = init_op or earlier_op, assets or earlier_assets
        _set_start(meta, *self._starts[graph])
        self._model.meta_graphs.append(meta)

    def _add_asset(self, tensor: Any) -> Any:
        if getattr(tensor, "dtype", None) is not dtypes.string or tensor.op.type != "Const":
            raise TypeError(f"An asset must be a constant path, but is {tensor!r}.")
        source = files.as_path(tensor.spec.constant.item())
        if source not in self._assets:
            name = stem = os.path.basename(source)
            while name in self._assets.values():
                name = f"{stem}_{len(self._assets)}" if name == stem else f"{name}_"
            target = folders.asset_path(self._folder, name)
            files.makedirs(os.path.dirname(target))
            files.copy(source, target)
            self._assets[source] = name
        return AssetFileDef(tensor_info={"name": tensor.name}, filename=self._assets[source])

    def save(self, as_text: bool = False) -> bytes:
        """Writes the main file, and gives its path."""
        name = (
            constants.SAVED_MODEL_FILENAME_PBTXT if as_text else constants.SAVED_MODEL_FILENAME_PB
        )
        path = os.path.join(self._folder, name)
        message_files.write(path, self._model, as_text)
        return os.fsencode(path)


def _is_unused(folder: str) -> bool:
    """A save that failed may have left the variables' folder, with nothing in it."""
    paths = [os.path.join(folder, name) for name in files.listdir(folder)]
    variables = os.path.join(folder, constants.VARIABLES_DIRECTORY)
    return all(x == variables and files.isdir(x) and not files.listdir(x) for x in paths)


def _check_signatures(signatures: Mapping[str, Any]) -> None:
    if constants.INIT_OP_SIGNATURE_KEY in signatures:
        raise KeyError(f"The signature key {constants.INIT_OP_SIGNATURE_KEY!r} is reserved.")
    for key, signature in signatures.items():
        for name, info in (*signature.inputs.items(), *signature.outputs.items()):
            encoding = info.WhichOneof("encoding")
            if encoding is None or not (info.dtype or encoding == "composite_tensor"):
                raise AssertionError(
                    f"In the signature {key!r}, {name!r} needs a name and a dtype."
                )


def _set_start(meta: Any, init_op: Operation | None, assets: list[Any]) -> None:
    """What a graph that was itself loaded from a SavedModel has for these is replaced."""
    collections = meta.collection_def
    if init_op is not None:
        collections.pop(constants.LEGACY_INIT_OP_KEY, None)
        collections[constants.MAIN_OP_KEY].node_list.value[:] = [init_op.name]
    if assets:
        collections.pop(constants.ASSETS_KEY, None)
    for asset in assets:
        collections[constants.ASSETS_KEY].any_list.value.add(
            type_url="type.googleapis.com/tensorflow.AssetFileDef", value=asset.SerializeToString()
        )


def simple_save(
    session: Session,
    export_dir: Any,
    inputs: Mapping[str, Any],
    outputs: Mapping[str, Any],
    legacy_init_op: Any = None,
) -> None:
    """Writes a SavedModel for serving, with one signature."""
    with session.graph.as_default():
        signature = tensor_info.predict_signature_def(inputs, outputs)
    builder = SavedModelBuilder(export_dir)
    builder.add_meta_graph_and_variables(
        session,
        [constants.SERVING],
        {constants.DEFAULT_SERVING_SIGNATURE_DEF_KEY: signature},
        session.graph.get_collection(GraphKeys.ASSET_FILEPATHS),
        clear_devices=True,
        main_op=legacy_init_op,
    )
    builder.save()


def main_op() -> Operation:
    """An op that initialises the default graph's variables and tables."""
    initializers = get_default_graph().get_collection(GraphKeys.TABLE_INITIALIZERS)
    return grouping.group(
        variable_functions.global_variables_initializer(),
        variable_functions.local_variables_initializer(),
        initializers,
    )


def main_op_with_restore(restore_op_name: Any) -> Operation:
    """An op that runs `main_op` and the op `restore_op_name`."""
    with scopes.control_dependencies([main_op()]):
        return grouping.group(get_default_graph().as_graph_element(restore_op_name))
