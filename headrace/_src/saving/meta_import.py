"""Reading a MetaGraph: its nodes, its variables and other collections, and its saver."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.core import errors, text
from headrace._src.formats import message_files
from headrace._src.formats.framework import GraphDef
from headrace._src.formats.meta_graph import MetaGraphDef, SaverDef, VariableDef
from headrace._src.formats.queues import QueueRunnerDef
from headrace._src.frontend import variable_protos
from headrace._src.frontend.variables import Variable
from headrace._src.graph.building import convert, graph_of
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.graph import Graph
from headrace._src.graph.scopes import GraphKeys
from headrace._src.library.queues.runners import QueueRunner
from headrace._src.saving.checkpoints.saver import Saver
from headrace._src.saving.importing.graphs import Imported, as_message
from headrace._src.saving.importing.nodes import BadGraphError
from headrace._src.saving.meta_graphs import SAVER_NAMES, UNBOUND_KEY, UNBOUND_PREFIX, VARIABLE_KEYS

_LEFT_OUT = (GraphKeys.COND_CONTEXT, GraphKeys.WHILE_CONTEXT, UNBOUND_KEY)
"""The first two describe Switch and Merge nodes, which an imported graph no longer has."""


def import_meta_graph(
    meta_graph_or_file: Any,
    clear_devices: bool = False,
    import_scope: str | None = None,
    **kwargs: Any,
) -> Saver | None:
    """Adds a MetaGraph to the default graph, and gives a Saver for its variables, if it has any.

    It also takes `graph`, `input_map` and `restore_collections_predicate`.
    """
    if executing_eagerly():
        raise RuntimeError(
            "In eager mode there is no graph to import into. Use `with tf.Graph().as_default():`."
        )
    if not isinstance(meta_graph_or_file, (str, bytes, os.PathLike)):
        meta = as_message(meta_graph_or_file, MetaGraphDef)
        return ImportedMeta(meta, clear_devices, import_scope, **kwargs).saver()
    meta = message_files.read(meta_graph_or_file, MetaGraphDef)
    with message_files.blaming(os.fsdecode(meta_graph_or_file), "has a bad graph", BadGraphError):
        return ImportedMeta(meta, clear_devices, import_scope, **kwargs).saver()


class ImportedMeta:
    """A MetaGraph's nodes and collections, in a graph."""

    def __init__(
        self,
        meta: Any,
        clear_devices: bool = False,
        import_scope: str | None = None,
        graph: Graph | None = None,
        input_map: Mapping[Any, Any] | None = None,
        restore_collections_predicate: Callable[[str], bool] = lambda key: True,
    ) -> None:
        self._meta = meta
        self.variables: dict[str, Variable] = {}
        """By their names in the file."""
        with (graph or graph_of()).as_default():
            graph_def, mapped = _with_bound_inputs(meta, input_map or {})
            op_defs = meta.meta_info_def.stripped_op_list.op
            self.nodes = Imported(graph_def, op_defs, mapped, import_scope or "", clear_devices)
            # Trainable variables go first, since old files do not otherwise say which they are.
            keys = sorted(
                meta.collection_def, key=lambda x: (x != GraphKeys.TRAINABLE_VARIABLES, x)
            )
            for key in keys:
                if key not in _LEFT_OUT and restore_collections_predicate(key):
                    for item in self._items(key, meta.collection_def[key]):
                        self.nodes.graph.add_to_collection(key, item)

    def saver(self) -> Saver | None:
        with self.nodes.graph.as_default():
            if self._meta.HasField("saver_def") and self._meta.saver_def.restore_op_name:
                return self._saver(self._meta.saver_def)
            saved = {id(x) for x in graph_of().get_collection(GraphKeys.GLOBAL_VARIABLES)}
            by_name: dict[str, list[Variable]] = {}
            for name, variable in self.variables.items():
                part = getattr(variable, "_save_slice_info", None)
                if id(variable) in saved:
                    key = part.full_name if part else name.removesuffix(":0")
                    by_name.setdefault(key, []).append(variable)
            return Saver(by_name) if by_name else None

    def _items(self, key: str, collection: Any) -> list[Any]:
        kind = collection.WhichOneof("kind")
        values = getattr(collection, kind).value if kind else []
        try:
            if kind == "node_list":
                return [self.nodes.element(x) for x in values if not self.nodes.is_in_loop(x)]
            if kind == "bytes_list" and key in VARIABLE_KEYS:
                is_trainable = key == GraphKeys.TRAINABLE_VARIABLES
                found = (self._variable(_parsed(VariableDef, x), is_trainable) for x in values)
                return [variable for variable in found if variable is not None]
            if kind == "bytes_list" and key == GraphKeys.SAVERS:
                return [self._saver(_parsed(SaverDef, value)) for value in values]
            if kind == "bytes_list" and key == GraphKeys.QUEUE_RUNNERS:
                return [self._runner(_parsed(QueueRunnerDef, value)) for value in values]
        except KeyError as error:
            raise BadGraphError(f"In the collection {key!r}, {error.args[0]}") from None
        return list(values)

    def _variable(self, proto: Any, is_trainable: bool) -> Variable | None:
        """None for a variable of a dtype that we lack."""
        name = proto.variable_name
        if name not in self.variables:
            if self.nodes.element(name).op.definition.unrunnable:  # type: ignore[union-attr]
                return None
            proto.trainable |= is_trainable
            for field in variable_protos.NAMES:
                if getattr(proto, field):
                    setattr(proto, field, self.nodes.name_of(getattr(proto, field)))
            self.variables[name] = Variable(variable_def=proto)
        return self.variables[name]

    def _runner(self, proto: Any) -> QueueRunner:
        for field in ("queue_name", "close_op_name", "cancel_op_name"):
            setattr(proto, field, self.nodes.name_of(getattr(proto, field)))
        proto.enqueue_op_name[:] = list(map(self.nodes.name_of, proto.enqueue_op_name))
        return QueueRunner.from_proto(proto)

    def _saver(self, saver_def: Any) -> Saver:
        renamed = SaverDef.FromString(saver_def.SerializeToString())
        for field in SAVER_NAMES:
            try:
                setattr(renamed, field, self.nodes.name_of(getattr(saver_def, field)))
            except KeyError as error:
                raise BadGraphError(f"In the saver, {error.args[0]}") from None
        if ":" not in renamed.filename_tensor_name:
            raise BadGraphError(f"In the saver, {renamed.filename_tensor_name!r} is not a tensor.")
        return Saver(saver_def=renamed)


def _parsed(message_class: Any, data: bytes) -> Any:
    try:
        return message_files.parse_binary(data, message_class, "An item of a collection")
    except errors.DataLossError as error:
        raise BadGraphError(error.message) from None


def _with_bound_inputs(meta: Any, input_map: Mapping[Any, Any]) -> tuple[Any, Mapping[Any, Any]]:
    """A mapped placeholder takes the place of each input from outside an export_scope."""
    if UNBOUND_KEY not in meta.collection_def:
        return meta.graph_def, input_map
    given = {text.as_text(key).removesuffix(":0"): value for key, value in input_map.items()}
    renamed: dict[str, str] = {}
    graph_def = GraphDef()
    graph_def.CopyFrom(meta.graph_def)
    for stored in meta.collection_def[UNBOUND_KEY].bytes_list.value:
        name = stored.decode(errors="replace")
        if name.startswith("^"):
            continue
        if name.removesuffix(":0") not in given:
            raise ValueError(
                f"The graph has an unbound input {name!r:.1000}. Give it in input_map."
            )
        tensor = convert(given.pop(name.removesuffix(":0")))
        renamed[name] = f"{UNBOUND_KEY}/{len(renamed)}"
        node = graph_def.node.add(name=renamed[name], op="Placeholder")
        node.attr["dtype"].type = tensor.dtype.as_datatype_enum
        given[renamed[name]] = tensor
    for node in graph_def.node:
        kept = (x for x in node.input if not x.startswith(f"^{UNBOUND_PREFIX}"))
        node.input[:] = [renamed.get(name, name) for name in kept]
    return graph_def, given
