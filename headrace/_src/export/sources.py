"""Opening a model, from any of the forms that it comes in."""

from __future__ import annotations

import importlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from headrace._src.core import nest, shapes
from headrace._src.export import lookups
from headrace._src.export.model import DEFAULT_SIGNATURE, Arrays, ExportError, Run, run_in
from headrace._src.formats import files, message_files, tensors
from headrace._src.formats.checkpoints import locations
from headrace._src.formats.framework import GraphDef
from headrace._src.formats.meta_graph import MetaGraphDef
from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.frontend.function import function
from headrace._src.frontend.session import Session
from headrace._src.graph.building import convert
from headrace._src.graph.default_graph import eager_context
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation, needed_by
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TensorSpec
from headrace._src.saving.checkpoints import latest
from headrace._src.saving.importing.graphs import Imported
from headrace._src.saving.importing.nodes import BadGraphError
from headrace._src.saving.meta_import import ImportedMeta
from headrace._src.saving.saved_models import folders, loader

STATE_TYPES = ("VariableV2", "VarHandleOp", *lookups.TABLES)

Ends = Sequence[Any] | Mapping[str, Any]
"""Tensors or their names, in a list or by the names that they are to have."""


@dataclass(frozen=True)
class Original:
    """One signature of a model, in the graph that it came in."""

    inputs: dict[str, Tensor]
    outputs: dict[str, Tensor]
    run: Run
    value_of: Callable[[Tensor], np.ndarray | None]
    """The present value of a variable, or of a tensor that a function captured."""
    effects: Sequence[Operation] = ()
    """Ops that run whether or not an output needs them."""
    session: Session | None = None
    """What runs it, unless it is a function."""


Source = dict[str, Original]


def open_model(
    model: Any,
    signatures: Sequence[str] | None = None,
    tags: Iterable[str] | None = None,
    inputs: Ends | None = None,
    outputs: Ends | None = None,
) -> Source:
    """`model` is a path, a Keras model, a Session, a concrete function or a dict of those.

    `signatures` picks from a SavedModel's or a dict's, which by default are all taken.
    """
    is_path = isinstance(model, (str, os.PathLike))
    path = _model_path(model) if is_path else ""
    if is_path and folders.contains_saved_model(path):
        return from_saved_model(path, signatures, tags, inputs, outputs)
    _refuse("a SavedModel", tags=tags)
    if isinstance(model, Session):
        source = {DEFAULT_SIGNATURE: from_session(model, inputs, outputs)}
    elif is_path and not path.endswith((".keras", ".h5")):
        source = _from_graph_file(path, inputs, outputs)
    else:
        _refuse("a graph", inputs=inputs, outputs=outputs)
        model = _load_keras(path) if is_path else model
        named = model if isinstance(model, Mapping) else {DEFAULT_SIGNATURE: model}
        source = {name: _from_object(each) for name, each in named.items()}
    return {name: source[name] for name in _chosen(signatures, list(source))}


def _model_path(model: Any) -> str:
    path = files.as_path(model)
    if os.path.basename(path) in ("saved_model.pb", "saved_model.pbtxt"):
        return os.path.dirname(path) or "."
    return path


def _refuse(kind: str, **arguments: Any) -> None:
    if given := [name for name, value in arguments.items() if value is not None]:
        raise ExportError(f"Only {kind} takes {' and '.join(given)}.")


def _chosen(wanted: Sequence[str] | None, names: list[str]) -> list[str]:
    if missing := [name for name in wanted or () if name not in names]:
        raise ExportError(f"The model has no signature {missing[0]!r}, but has {names}.")
    return list(wanted or names)


# Graphs in sessions


def from_session(session: Session, inputs: Ends | None, outputs: Ends | None) -> Original:
    """Without `inputs`, they are the placeholders that the outputs need."""
    if not outputs:
        raise ExportError("Name the model's outputs. `headrace inspect` lists the likely ones.")
    fetches = _named(session.graph, outputs)
    if inputs is None:
        needed = needed_by(fetches.values(), ())
        inputs = [op.outputs[0] for op in needed if op.type == "Placeholder"]
    feeds = _named(session.graph, inputs)

    def value_of(tensor: Tensor) -> np.ndarray | None:
        if tensor.op.type not in STATE_TYPES:
            return None
        assert session._executor is not None
        cell = session._executor.cell(tensor.op)
        if not cell.initialized:
            raise ExportError(f"The variable {tensor.op.name!r} has no value.")
        return cell.read()

    return Original(feeds, fetches, partial(run_in, session, feeds, fetches), value_of, (), session)


def _named(graph: Graph, ends: Ends) -> dict[str, Tensor]:
    if isinstance(ends, Mapping):
        return {name: _tensor(graph, end) for name, end in ends.items()}
    found = [_tensor(graph, end) for end in ([ends] if isinstance(ends, str) else ends)]
    names = (
        x if isinstance(x, str) else x.name for x in ([ends] if isinstance(ends, str) else ends)
    )
    return {name.removesuffix(":0"): x for name, x in zip(names, found, strict=True)}


def _tensor(graph: Graph, end: Any) -> Tensor:
    name = f"{end}:0" if isinstance(end, str) and ":" not in end else end
    try:
        found: Any = graph.as_graph_element(name, allow_operation=False)
    except KeyError:
        raise ExportError(f"The graph has no tensor {name!r:.1000}.") from None
    return found


def from_saved_model(
    folder: str,
    signatures: Sequence[str] | None = None,
    tags: Iterable[str] | None = None,
    inputs: Ends | None = None,
    outputs: Ends | None = None,
) -> Source:
    saved = folders.read_saved_model(folder)
    try:
        meta = folders.find_meta_graph(
            saved, tags or (["serve"] if saved.meta_graphs[1:] else None)
        )
        folders.init_op_name(meta)  # Loading would raise the same.
    except RuntimeError as error:
        raise ExportError(str(error)) from None
    session = Session(graph=Graph())
    path = folders.model_file(folder) or folder
    loader.load_meta_graph(session, meta, folder, path, clear_devices=True)
    return _from_meta_graph(session, meta, signatures, inputs, outputs)


def _from_meta_graph(
    session: Session,
    meta: Any,
    signatures: Sequence[str] | None,
    inputs: Ends | None,
    outputs: Ends | None,
) -> Source:
    names = sorted(name for name, x in meta.signature_def.items() if x.outputs)
    names = [name for name in names if not name.startswith("__saved_model_")]
    if inputs is None and outputs is None and names:
        chosen = _chosen(signatures, names)
        return {name: _from_signature(session, meta.signature_def[name]) for name in chosen}
    if signatures:
        raise ExportError("Choose either a signature, or inputs and outputs.")
    return {DEFAULT_SIGNATURE: from_session(session, inputs, outputs)}


def _from_signature(session: Session, signature: Any) -> Original:
    def names(infos: Any) -> dict[str, str]:
        return dict(pair for key in sorted(infos) for pair in _dense_parts(key, infos[key]))

    original = from_session(session, names(signature.inputs), names(signature.outputs))
    for key, info in signature.inputs.items():
        if info.name and (tensor := original.inputs[key]).spec.shape is None:
            tensor.set_shape(tensors.to_shape(info.tensor_shape) or None)
    return original


def _dense_parts(key: str, info: Any) -> list[tuple[str, str]]:
    """A sparse or a ragged tensor is passed as its parts."""
    if info.HasField("coo_sparse"):
        parts = ("indices", "values", "dense_shape")
        return [(f"{key}_{x}", getattr(info.coo_sparse, f"{x}_tensor_name")) for x in parts]
    if info.HasField("composite_tensor"):
        components = enumerate(info.composite_tensor.components)
        return [pair for n, part in components for pair in _dense_parts(f"{key}_{n}", part)]
    return [(key, info.name)]


def _from_graph_file(path: str, inputs: Ends | None, outputs: Ends | None) -> Source:
    session = Session(graph=Graph())
    if files.isdir(path):
        prefix = latest.latest_checkpoint(path)
        if prefix is None:
            raise ExportError(f"{path} has no SavedModel and no checkpoint.{folders.advice(path)}")
        path = prefix
    if not path.endswith(".meta") and files.exists(f"{path}.meta"):
        path = f"{path}.meta"
    if not files.exists(path) and locations.leading_files(path):
        raise ExportError(f"The checkpoint has no graph beside it, at {path}.meta.")
    if not path.endswith(".meta"):
        graph_def = message_files.read(path, GraphDef)
        with session.graph.as_default():
            with message_files.blaming(path, "has a bad graph", BadGraphError):
                Imported(graph_def, (), {}, "", clear_devices=True)
        return {DEFAULT_SIGNATURE: from_session(session, inputs, outputs)}
    meta = message_files.read(path, MetaGraphDef)
    with session.graph.as_default():
        with message_files.blaming(path, "has a bad graph", BadGraphError):
            saver = ImportedMeta(meta, clear_devices=True).saver()
        if saver is not None:
            saver.restore(session, path.removesuffix(".meta"))
    return _from_meta_graph(session, meta, None, inputs, outputs)


# Functions


def _from_object(model: Any) -> Original:
    if isinstance(model, ConcreteFunction):
        return from_function(model)
    if hasattr(model, "get_concrete_function"):
        if model.input_signature is None:
            raise ExportError("Give the tf.function an input_signature, or make it concrete.")
        return from_function(model.get_concrete_function())
    if any(base.__module__.startswith("keras.") for base in type(model).__mro__):
        return from_keras(model)
    raise TypeError(
        "The model must be a path, a Keras model, a concrete function or a Session, "
        f"but is a {type(model).__name__}."
    )


def from_function(traced: ConcreteFunction, input_names: Sequence[str] = ()) -> Original:
    """Outputs are named by their keys if they are a dict, and otherwise `output_0` and so on."""
    arguments = traced.graph.arguments
    keywords = getattr(traced, "_keywords", None)  # A loaded signature's names may be any text.
    if keywords and not input_names and len(keywords.names) == len(arguments):
        input_names = keywords.names
    inputs = dict(zip(input_names or [x.op.name for x in arguments], arguments, strict=True))
    structure, results = traced.structured_outputs, traced.outputs
    names = [f"output_{n}" for n in range(len(results))]
    if isinstance(structure, Mapping) and all(
        isinstance(x, (Tensor, TensorSpec)) for x in structure.values()
    ):
        names = list(map(str, nest.child_keys(structure)))
    captured = {inside: outside for outside, inside in traced.graph.captures}

    def run(feeds: Mapping[str, np.ndarray]) -> Arrays:
        with eager_context().as_default():
            values = traced._callee.run([convert(feeds[name]) for name in inputs])  # type: ignore[misc]
        return {name: np.asarray(x) for name, x in zip(names, values, strict=True)}

    def value_of(tensor: Tensor) -> np.ndarray | None:
        outside = captured.get(tensor)
        if not isinstance(outside, EagerTensor):
            return None
        value = outside.value.read() if outside.is_handle else outside.value
        return value if isinstance(value, np.ndarray) else None

    outputs = dict(zip(names, results, strict=True))
    return Original(inputs, outputs, run, value_of, traced.graph.effects)


def _load_keras(path: str) -> Any:
    files.status(path)
    try:
        keras = importlib.import_module("headrace").keras
        return keras.models.load_model(path, compile=False)
    except (AttributeError, KeyError, OSError, RuntimeError, TypeError, ValueError) as error:
        problem = str(error).partition("\n")[0].partition(" Full object config")[0]
        raise ExportError(f"Cannot load {path}: {problem}") from error


def from_keras(model: Any) -> Original:
    """The model for inference, with its inputs' own names."""
    if (backend := importlib.import_module("keras").backend.backend()) != "tensorflow":
        raise ExportError(f"Keras is running on {backend}. Set KERAS_BACKEND=tensorflow.")
    specs, names = _keras_inputs(model)
    traced = function(lambda x: model(x, training=False)).get_concrete_function(specs)
    return from_function(traced, names)


def _keras_inputs(model: Any) -> tuple[Any, Sequence[str]]:
    given = getattr(getattr(model, "_functional", None) or model, "_inputs_struct", None)
    if given is not None:
        specs = nest.map_structure(lambda x: TensorSpec(x.shape, x.dtype), given)
        is_dict = isinstance(given, Mapping) and not any(map(nest.is_nested, given.values()))
        return specs, nest.child_keys(given) if is_dict else [x.name for x in nest.flatten(given)]
    built: list[shapes.Dims] = list((getattr(model, "_build_shapes_dict", None) or {}).values())
    if len(built) != 1 or not all(x is None or isinstance(x, int) for x in built[0]):
        raise ExportError(
            "The Keras model does not say what its inputs are. Call it once on a tensor, or "
            "export a tf.function that calls it."
        )
    return TensorSpec((None, *built[0][1:]), model.input_dtype), ["inputs"]
