"""`tensorflow.python.tools`: freezing and trimming graphs, and printing checkpoints."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence
from typing import Any

from headrace._src.formats import files, message_files
from headrace._src.formats.framework import GraphDef, NodeDef
from headrace._src.formats.meta_graph import MetaGraphDef
from headrace._src.frontend.session import Session
from headrace._src.graph.graph import Graph
from headrace._src.saving import freezing, graph_edits
from headrace._src.saving.checkpoints.reading import CheckpointReader
from headrace._src.saving.importing.graphs import import_graph_def
from headrace._src.saving.saved_models import folders


def _names(listed: str | None) -> list[str]:
    return (listed or "").replace(",", " ").split()


def freeze_graph_with_def_protos(
    input_graph_def: Any,
    input_saver_def: Any,
    input_checkpoint: Any,
    output_node_names: str,
    restore_op_name: Any,
    filename_tensor_name: Any,
    output_graph: Any,
    clear_devices: bool,
    initializer_nodes: str,
    variable_names_whitelist: str = "",
    variable_names_blacklist: str = "",
    input_meta_graph_def: Any = None,
    input_saved_model_dir: Any = None,
    saved_model_tags: Any = None,
    checkpoint_version: int = 2,
) -> Any:
    """What some outputs need of a graph, with a checkpoint's values in place of its variables."""
    if not _names(output_node_names):
        raise ValueError("output_node_names must name at least one node.")
    meta = input_meta_graph_def
    if input_saved_model_dir:
        model = folders.read_saved_model(input_saved_model_dir)
        meta = folders.find_meta_graph(model, saved_model_tags)
        input_checkpoint = folders.variables_prefix(input_saved_model_dir)
    graph_def = graph_edits.with_nodes(source := meta.graph_def if meta else input_graph_def, ())
    graph_def.node.extend(source.node)
    for node in graph_def.node if clear_devices else ():
        node.device = ""
    with Graph().as_default(), Session() as session:
        import_graph_def(graph_def, name="")
        saver_def = meta.saver_def if meta else input_saver_def
        _restore(session, saver_def, files.as_path(input_checkpoint))
        session.run(_names(initializer_nodes))
        lists = _names(variable_names_whitelist) or None, _names(variable_names_blacklist)
        outputs = _names(output_node_names)
        frozen = freezing.convert_variables_to_constants(session, graph_def, outputs, *lists)
    if output_graph:
        message_files.write(output_graph, frozen)
    return frozen


def _restore(session: Session, saver_def: Any, checkpoint: str) -> None:
    if saver_def is not None and saver_def.restore_op_name:
        session.run(saver_def.restore_op_name, {saver_def.filename_tensor_name: checkpoint})
        return
    reader = CheckpointReader(checkpoint)
    for op in session.graph.get_operations():
        if op.type in ("VariableV2", "VarHandleOp") and reader.has_tensor(op.name):
            cell = session._cell(op)
            assert cell is not None
            cell.write(reader.get_tensor(op.name))


def freeze_graph(
    input_graph: Any,
    input_saver: Any,
    input_binary: bool,
    input_checkpoint: Any,
    output_node_names: str,
    restore_op_name: Any,
    filename_tensor_name: Any,
    output_graph: Any,
    clear_devices: bool,
    initializer_nodes: str,
    variable_names_whitelist: str = "",
    variable_names_blacklist: str = "",
    input_meta_graph: Any = None,
    input_saved_model_dir: Any = None,
    saved_model_tags: str = "serve",
    checkpoint_version: int = 2,
) -> Any:
    """The same, from files. Whether each is text or binary is seen from its contents."""

    def read(path: Any, kind: Any) -> Any:
        return message_files.read(path, kind) if path else None

    return freeze_graph_with_def_protos(
        None if input_saved_model_dir else read(input_graph, GraphDef),
        read(input_saver, type(MetaGraphDef().saver_def)),
        input_checkpoint,
        output_node_names,
        restore_op_name,
        filename_tensor_name,
        output_graph,
        clear_devices,
        initializer_nodes,
        variable_names_whitelist,
        variable_names_blacklist,
        read(input_meta_graph, MetaGraphDef),
        input_saved_model_dir,
        _names(saved_model_tags),
    )


def strip_unused(
    input_graph_def: Any,
    input_node_names: Sequence[str],
    output_node_names: Sequence[str],
    placeholder_type_enum: Any,
) -> Any:
    """What lies between some nodes, which become placeholders, and some outputs."""
    if missing := set(input_node_names) - {node.name for node in input_graph_def.node}:
        raise KeyError(f"The graph has no nodes named {sorted(missing)}.")
    given = placeholder_type_enum
    enums = given if isinstance(given, list) else [given] * len(input_node_names)
    dtype_of = dict(zip(input_node_names, enums, strict=True))
    nodes = [
        _placeholder(node, dtype_of[node.name]) if node.name in dtype_of else node
        for node in input_graph_def.node
    ]
    whole = graph_edits.with_nodes(input_graph_def, nodes)
    return graph_edits.extract_sub_graph(whole, output_node_names)


def _placeholder(node: Any, dtype: int) -> Any:
    kept = {key: node.attr[key] for key in ("_output_shapes", "shape") if key in node.attr}
    return NodeDef(name=node.name, op="Placeholder", attr={"dtype": {"type": dtype}, **kept})


def optimize_for_inference(
    input_graph_def: Any,
    input_node_names: Sequence[str],
    output_node_names: Sequence[str],
    placeholder_type_enum: Any,
    toco_compatible: bool = False,
) -> Any:
    """`strip_unused`, without the nodes that only training needs. No op is folded into another."""
    inner = strip_unused(
        input_graph_def, input_node_names, output_node_names, placeholder_type_enum
    )
    return graph_edits.remove_training_nodes(inner, output_node_names)


def print_tensors_in_checkpoint_file(
    file_name: Any,
    tensor_name: str | None,
    all_tensors: bool,
    all_tensor_names: bool = False,
    count_exclude_pattern: str = "",
) -> None:
    """Prints one tensor, all of them or all their names, and then how many values there are."""
    reader = CheckpointReader(file_name)
    shapes = reader.get_variable_to_shape_map()
    if not (all_tensors or all_tensor_names or tensor_name):
        print(reader.debug_string().decode())
    for name in sorted(shapes) if all_tensors or all_tensor_names else filter(None, [tensor_name]):
        print("tensor_name: ", name)
        if all_tensors or not all_tensor_names:
            print(reader.get_tensor(name))
    excluded = re.compile(count_exclude_pattern or "$^")
    counted = (shape for name, shape in shapes.items() if not excluded.search(name))
    print(f"# Total number of params: {sum(map(math.prod, counted))}")
