"""Writing a MetaGraph: a graph with its collections and its saver."""

from __future__ import annotations

import numbers
import os
import warnings
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._src.core import text
from headrace._src.formats import files, message_files, op_signatures
from headrace._src.formats.framework import GraphDef
from headrace._src.formats.meta_graph import CollectionDef, MetaGraphDef
from headrace._src.frontend.behavior import VERSION
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.graph import Graph
from headrace._src.graph.scopes import GraphKeys

VARIABLE_KEYS = (
    GraphKeys.GLOBAL_VARIABLES,
    GraphKeys.LOCAL_VARIABLES,
    GraphKeys.TRAINABLE_VARIABLES,
    GraphKeys.MODEL_VARIABLES,
    GraphKeys.METRIC_VARIABLES,
    GraphKeys.MOVING_AVERAGE_VARIABLES,
    GraphKeys.GLOBAL_STEP,
)
"""The collections whose variables are stored whole, and not just by name."""
SAVER_NAMES = ("filename_tensor_name", "save_tensor_name", "restore_op_name")
"""The fields of a SaverDef that name parts of its graph."""
UNBOUND_KEY, UNBOUND_PREFIX = "unbound_inputs", "$unbound_inputs_"


def export_meta_graph(
    filename: Any = None,
    meta_info_def: Any = None,
    graph_def: Any = None,
    saver_def: Any = None,
    collection_list: Iterable[str] | None = None,
    as_text: bool = False,
    graph: Graph | None = None,
    export_scope: str | None = None,
    clear_devices: bool = False,
    clear_extraneous_savers: bool = False,
    strip_default_attrs: bool = False,
    save_debug_info: bool = False,
    **kwargs: Any,
) -> Any:
    """A graph as a MetaGraphDef, which is also written to any `filename`.

    With `export_scope` it has only the ops under that name, and the importer must map their inputs.
    """
    if executing_eagerly() and (graph is None or graph_def is None):
        raise RuntimeError("In eager mode there is no graph to export. Pass graph and graph_def.")
    if kwargs or save_debug_info:
        raise NotImplementedError(f"Cannot export with {next(iter(kwargs), 'save_debug_info')}.")
    graph = graph or get_default_graph()
    meta = MetaGraphDef(meta_info_def=meta_info_def, saver_def=saver_def)
    meta.meta_info_def.tensorflow_version = VERSION
    meta.meta_info_def.tensorflow_git_version = "headrace"
    meta.graph_def.CopyFrom(graph_def or graph.as_graph_def(add_shapes=True))
    prefix = f"{export_scope.rstrip('/')}/" if export_scope else ""
    for key in graph.get_all_collection_keys() if collection_list is None else collection_list:
        if not (key == GraphKeys.SAVERS and clear_extraneous_savers):
            _add_collection(meta, key, graph.get_collection(key), prefix)
    if clear_extraneous_savers and saver_def is not None:
        _remove_other_savers(meta, graph)
    if prefix:
        _keep_scope(meta, prefix)
    if clear_devices:
        remove_devices(meta.graph_def)
    if strip_default_attrs:
        strip_defaults(meta)
    if filename is not None:
        files.makedirs(os.path.dirname(files.as_path(filename)) or ".")
        message_files.write(filename, meta, as_text)
    return meta


def all_nodes(graph_def: Any) -> Iterator[Any]:
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def remove_devices(graph_def: Any) -> None:
    for node in all_nodes(graph_def):
        node.device = ""


def strip_defaults(meta: Any) -> None:
    """Leaves out attributes that are at their defaults, which older readers may not know."""
    meta.meta_info_def.stripped_default_attrs = True
    for node in all_nodes(meta.graph_def):
        signature = op_signatures.find(node.op)
        for name, default in signature.defaults.items() if signature else ():
            if name in node.attr and node.attr[name] == default:
                del node.attr[name]


def _add_collection(meta: Any, key: str, items: list[Any], prefix: str) -> None:
    collection = CollectionDef()
    try:
        for item in items:
            _add_item(collection, key, item, prefix)
    except TypeError as error:
        warnings.warn(
            f"The collection {key!r} is left out of the MetaGraph: {error}.", stacklevel=3
        )
        return
    if collection.WhichOneof("kind"):
        meta.collection_def[key].CopyFrom(collection)


def _add_item(collection: Any, key: str, item: Any, prefix: str) -> None:
    kind, value = _stored(key, item, prefix)
    if collection.WhichOneof("kind") not in (None, kind):
        raise TypeError("its items are of different kinds")
    if value is not None:
        getattr(collection, kind).value.append(value)


def _stored(key: str, item: Any, prefix: str) -> tuple[str, Any]:
    if hasattr(item, "to_proto") and (key in VARIABLE_KEYS or not hasattr(item, "handle")):
        proto = item.to_proto(prefix or None)
        return "bytes_list", proto and proto.SerializeToString()
    if isinstance(getattr(item, "name", None), str):
        return "node_list", item.name.removeprefix(prefix) if item.name.startswith(prefix) else None
    if isinstance(item, (str, bytes)):
        return "bytes_list", text.as_bytes(item)
    if isinstance(item, numbers.Real):
        is_whole = isinstance(item, numbers.Integral)
        return ("int64_list", int(item)) if is_whole else ("float_list", float(item))  # type: ignore[call-overload]
    if hasattr(item, "type_url"):
        return "any_list", CollectionDef().any_list.value.add(
            type_url=item.type_url, value=item.value
        )
    raise TypeError(f"a file cannot hold a {type(item).__name__}")


def _remove_other_savers(meta: Any, graph: Graph) -> None:
    def scope(saver_def: Any) -> str:
        return saver_def.restore_op_name.rpartition("/")[0] + "/"

    meta.collection_def[GraphKeys.SAVERS].bytes_list.value.append(
        meta.saver_def.SerializeToString()
    )
    saves = (op for op in graph.get_operations() if op.type in ("SaveV2", "SaveSlices"))
    others = {op.name.rpartition("/")[0] + "/" for op in saves} - {"/"}
    doomed = tuple(name for name in others if not name.startswith(scope(meta.saver_def)))
    _keep_nodes(meta, [node for node in meta.graph_def.node if not node.name.startswith(doomed)])


def _keep_nodes(meta: Any, nodes: list[Any]) -> None:
    old = meta.graph_def
    meta.graph_def.CopyFrom(GraphDef(node=nodes, library=old.library, versions=old.versions))


def _keep_groups(node: Any, prefix: str) -> None:
    """Keeps a node's colocation with the nodes under `prefix`, which lose that."""
    if "_class" in node.attr:
        start, groups = f"loc:@{prefix}".encode(), node.attr["_class"].list.s
        groups[:] = [b"loc:@" + x.removeprefix(start) for x in groups if x.startswith(start)]
        if not groups:
            del node.attr["_class"]


def _keep_scope(meta: Any, prefix: str) -> None:
    unbound: dict[str, None] = {}

    def inside(name: str) -> str:
        mark, bare = ("^", name[1:]) if name.startswith("^") else ("", name)
        if bare.startswith(prefix):
            return mark + bare.removeprefix(prefix)
        unbound[mark + UNBOUND_PREFIX + bare] = None
        return mark + UNBOUND_PREFIX + bare

    _keep_nodes(meta, [node for node in meta.graph_def.node if node.name.startswith(prefix)])
    for node in meta.graph_def.node:
        node.name = node.name.removeprefix(prefix)
        node.input[:] = list(map(inside, node.input))
        _keep_groups(node, prefix)
    if unbound:
        meta.collection_def[UNBOUND_KEY].bytes_list.value.extend(map(str.encode, unbound))
    if meta.HasField("saver_def"):
        for field in SAVER_NAMES:
            setattr(meta.saver_def, field, getattr(meta.saver_def, field).removeprefix(prefix))
