"""Reports on GraphDefs, MetaGraphs and SavedModels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

from headrace._src.cli.inspection import data
from headrace._src.cli.layout import count, section, size
from headrace._src.core import shapes
from headrace._src.formats import files, tensors
from headrace._src.formats.checkpoints import locations
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation, needed_by
from headrace._src.saving import meta_graphs, reading
from headrace._src.saving.graph_edits import node_of
from headrace._src.saving.importing.graphs import Imported
from headrace._src.saving.importing.nodes import BadGraphError
from headrace._src.saving.importing.ops import STRUCTURAL_TYPES
from headrace._src.saving.saved_models import constants, folders

_LISTED_ENDS = 20


def saved_model(folder: str) -> Iterator[str]:
    model = folders.read_saved_model(folder)
    length = files.status(folders.model_file(folder) or folder).length
    yield f"SavedModel, {size(length)} without variables"
    for meta in model.meta_graphs:
        yield ""
        yield from meta_graph(meta)
        paths = {
            x.filename: folders.asset_path(folder, x.filename) for x in folders.asset_files(meta)
        }
        yield from section("Assets", ([name, _file_size(path)] for name, path in paths.items()))
    if locations.leading_files(prefix := folders.variables_prefix(folder)):
        yield ""
        yield from data.checkpoint(prefix)


def _file_size(path: str) -> str:
    return size(files.status(path).length) if files.exists(path) else "missing"


def meta_graph(meta: Any) -> Iterator[str]:
    info = meta.meta_info_def
    tags = f" with the tags {list(info.tags)!r}" if info.tags else ""
    writer = f", for TensorFlow {info.tensorflow_version!a}" if info.tensorflow_version else ""
    yield f"MetaGraph{tags}{writer}"
    imported = _imported(meta.graph_def, info.stripped_op_list.op)
    yield from _summary(meta.graph_def)
    for key, signature in sorted(meta.signature_def.items()):
        if key != constants.INIT_OP_SIGNATURE_KEY:
            yield from _signature(key, signature, imported)
    if not meta.signature_def:
        yield from _ends(meta.graph_def, imported)
    kinds = {key: each.WhichOneof("kind") for key, each in sorted(meta.collection_def.items())}
    lengths = {
        key: len(getattr(meta.collection_def[key], x).value) for key, x in kinds.items() if x
    }
    yield from section("Collections", ([key, count(n, "item")] for key, n in lengths.items()))
    yield from _op_types(meta.graph_def, imported)


def graph(graph_def: Any) -> Iterator[str]:
    imported = _imported(graph_def, ())
    yield from _summary(graph_def)
    yield from _ends(graph_def, imported)
    yield from _op_types(graph_def, imported)


def _imported(graph_def: Any, op_defs: Iterable[Any]) -> Imported:
    with Graph().as_default():
        return Imported(graph_def, op_defs, {}, "")


def _summary(graph_def: Any) -> Iterator[str]:
    nodes = list(meta_graphs.all_nodes(graph_def))
    constant_bytes = sum(node.ByteSize() for node in nodes if node.op == "Const")
    yield (
        f"GraphDef of version {graph_def.versions.producer}: {count(len(nodes), 'node')}, "
        f"{count(len(graph_def.library.function), 'function')}, {size(constant_bytes)} of constants"
    )


def _names_in(info: Any) -> list[str]:
    parts, components = info.coo_sparse, info.composite_tensor.components
    names = (
        info.name,
        parts.indices_tensor_name,
        parts.values_tensor_name,
        parts.dense_shape_tensor_name,
    )
    return [*filter(None, names), *(name for part in components for name in _names_in(part))]


def _signature(key: str, signature: Any, imported: Imported) -> Iterator[str]:
    rows = [
        [side, name, *_type_of(info), ", ".join(_names_in(info))]
        for side, infos in (("input", signature.inputs), ("output", signature.outputs))
        for name, info in sorted(infos.items())
    ]
    method = f" ({signature.method_name})" if signature.method_name else ""
    needed = _needed(imported, signature.inputs.values(), signature.outputs.values())
    lacking = sorted({op.type for op in _unrunnable(needed)})
    verdict = f", which cannot run without {', '.join(lacking)}" if lacking else ""
    yield from section(f"Signature {key}{method}{verdict}", rows)


def _type_of(info: Any) -> list[str]:
    if info.HasField("composite_tensor"):
        return [info.composite_tensor.type_spec.type_spec_class_name.removesuffix("Spec"), ""]
    dtype = "sparse " * info.HasField("coo_sparse") + tensors.dtype_name(info.dtype)
    return [dtype, shapes.describe(tensors.to_shape(info.tensor_shape))]


def _needed(imported: Imported, inputs: Iterable[Any], outputs: Iterable[Any]) -> list[Operation]:
    def elements(infos: Iterable[Any]) -> list[Any]:
        try:
            return [imported.element(name) for info in infos for name in _names_in(info)]
        except KeyError as error:
            raise BadGraphError(f"In a signature, {error.args[0]}") from None

    ops = [getattr(element, "op", element) for element in elements(outputs)]
    return needed_by((), ops, fed=set(elements(inputs)))


def _ends(graph_def: Any, imported: Imported) -> Iterator[str]:
    """With no signature, the placeholders, and the tensors that nothing uses."""
    used = {node_of(name) for node in graph_def.node for name in node.input}
    built = imported.graph._ops
    nodes = [x for x in graph_def.node if x.name in built and built[x.name].outputs]
    inputs = [x for x in nodes if x.op.startswith("Placeholder")]
    ends = [x for x in nodes if x.name not in used and x.input and x not in inputs]
    ends = [x for x in ends if not built[x.name].definition.writes]
    for title, found in (("Inputs", inputs), ("Likely outputs", ends)):
        shown = [built[node.name].outputs[0] for node in found[:_LISTED_ENDS]]
        more = f" (the first {_LISTED_ENDS} of {len(found):,})" * (len(found) > _LISTED_ENDS)
        rows = ([x.name, x.dtype.name, shapes.describe(x.spec.shape)] for x in shown)
        yield from section(title + more, rows)


def _unrunnable(ops: Iterable[Operation]) -> Iterator[Operation]:
    for op in ops:
        if op.definition.unrunnable:
            yield op
        for body in op.attrs.get("bodies", ()):
            yield from _unrunnable(needed_by(body.results, body.graph.effects))


def _op_types(graph_def: Any, imported: Imported) -> Iterator[str]:
    nodes = list(meta_graphs.all_nodes(graph_def))
    counts = Counter(node.op for node in nodes)
    yield from section("Op types", ([op, f"{n:,}"] for op, n in sorted(counts.items())))

    functions = {function.signature.name for function in graph_def.library.function}
    found: dict[tuple[str, str], list[str]] = defaultdict(list)
    for node in nodes:
        if not (reading.is_known(node.op) or node.op in STRUCTURAL_TYPES or node.op in functions):
            found[node.op, reading.why_unknown(node.op)].append(node.name)
    unknown = {op_type for op_type, _ in found}
    for op in _unrunnable(imported.graph.get_operations()):
        if op.type not in unknown:
            found[op.type, op.definition.unrunnable].append(op.name)
    rows = (
        [op_type, count(len(names), "node"), f"{why} (as in {names[0]})"]
        for (op_type, why), names in sorted(found.items())
    )
    yield from section("Ops that headrace cannot run", rows)
    if not found:
        yield from ("", "Headrace can run every op.")
