"""`tf.saved_model.save`."""

from __future__ import annotations

import os
from typing import Any

from headrace._src.core import nest
from headrace._src.formats import files, message_files
from headrace._src.formats.meta_graph import SavedModel
from headrace._src.frontend import replication
from headrace._src.frontend.behavior import VERSION
from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.frontend.function import Function, inside_function
from headrace._src.frontend.tracking import Trackable
from headrace._src.graph import recording
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.saving import meta_graphs
from headrace._src.saving.checkpoints import object_graph
from headrace._src.saving.checkpoints.status import session_or_default
from headrace._src.saving.objects import publishing
from headrace._src.saving.objects.describing import Description
from headrace._src.saving.objects.options import SaveOptions, check_supported
from headrace._src.saving.objects.signatures import as_function
from headrace._src.saving.objects.view import View
from headrace._src.saving.saved_models import constants, folders


def save(
    obj: Any, export_dir: Any, signatures: Any = None, options: SaveOptions | None = None
) -> None:
    """Writes an object with its variables, assets and tables, and the traces of its functions.

    `signatures` is a function for servers to call, or a dict of them by key. A model that is in
    the folder already stays whole until the new one is, if its file system has symbolic links.
    """
    options = options or SaveOptions()
    check_supported(options)
    if inside_function():
        raise AssertionError("Cannot call tf.saved_model.save inside a tf.function.")
    if not isinstance(obj := as_function(obj) or obj, (Trackable, Function, ConcreteFunction)):
        raise ValueError(f"Expected a trackable object, such as a tf.Module, but got {obj!r}.")
    with recording.paused(), replication.saving():
        view = View(obj, signatures)
        stored, values = object_graph.serialize(view.nodes)
        description = Description(view, options, stored)
        model = message_files.serialized(_saved_model(description.meta, options))
        with publishing.replacing(files.as_path(export_dir)) as folder:
            op = object_graph.save(os.fsencode(folders.variables_prefix(folder)), stored, values)
            if not executing_eagerly():
                session_or_default(None).run(op)
            files.makedirs(os.path.join(folder, constants.ASSETS_DIRECTORY))
            for source, name in description.assets.items():
                files.copy(source, folders.asset_path(folder, name))
            files.write_atomically(os.path.join(folder, constants.SAVED_MODEL_FILENAME_PB), model)


def _saved_model(meta: Any, options: SaveOptions) -> Any:
    if options.namespace_whitelist is not None:
        _check_namespaces(meta.graph_def, options.namespace_whitelist)
    info = meta.meta_info_def
    info.tags[:] = dict.fromkeys([constants.SERVING, *nest.flatten(options.extra_tags or [])])
    info.tensorflow_version, info.tensorflow_git_version = VERSION, "headrace"
    meta_graphs.remove_devices(meta.graph_def)
    meta_graphs.strip_defaults(meta)
    version = constants.SAVED_MODEL_SCHEMA_VERSION
    return SavedModel(saved_model_schema_version=version, meta_graphs=[meta])


def _check_namespaces(graph_def: Any, allowed: list[str]) -> None:
    types = {node.op for node in meta_graphs.all_nodes(graph_def) if ">" in node.op}
    if others := sorted(x for x in types if x.partition(">")[0] not in allowed):
        raise ValueError(f"Cannot save the ops {others}, whose namespaces are not whitelisted.")
