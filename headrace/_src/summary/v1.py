"""TensorFlow 1's summaries: tensors that hold a serialized Summary, for a FileWriter."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from google.protobuf import json_format

from headrace._src.core import dtypes
from headrace._src.formats.events import SummaryDescription, SummaryMetadata
from headrace._src.graph import scopes
from headrace._src.graph.building import apply, convert, graph_of, op_scope
from headrace._src.graph.default_graph import executing_eagerly_outside_functions
from headrace._src.graph.defaults import executing_eagerly, get_default_session
from headrace._src.graph.registry import OpDef
from headrace._src.graph.scopes import GraphKeys
from headrace._src.graph.tensor import Tensor
from headrace._src.library.global_step import get_global_step
from headrace._src.ops import shaping
from headrace._src.ops.summaries import making, writing
from headrace._src.summary import graphs, kinds, recording

Collections = Iterable[str] | None


def _clean(name: str) -> str:
    return re.sub(r"[^-/\w.]", "_", name, flags=re.ASCII).lstrip("/")


def _scoped(name: str, family: str | None) -> tuple[str, str]:
    """The name for the op, and what goes before its whole name to make the tag."""
    prefix = f"{_clean(family)}/" if family else ""
    return prefix + _clean(name), prefix


def _collect(summary: Tensor, collections: Iterable[str]) -> Tensor:
    """A tf.function shares its collections with a graph that could not fetch its tensors."""
    if not (executing_eagerly() or summary.graph.ordered):
        summary.graph.add_to_collections(collections, summary)
    return summary


def _summary(
    definition: OpDef,
    name: str,
    family: str | None,
    collections: Collections,
    *inputs: Any,
    **attrs: Any,
) -> Tensor:
    name, prefix = _scoped(name, family)
    graph = graph_of(*inputs)
    with graph.as_default(), graph.name_scope(name or definition.name) as scope:
        summary = apply(definition, prefix + scope.rstrip("/"), *inputs, name=scope, **attrs)
    return _collect(summary, [GraphKeys.SUMMARIES] if collections is None else collections)


def _goes_to_v2() -> bool:
    """Whether the program is TF2's, and has the writer and the step that TF2's summaries need."""
    has_writer = executing_eagerly_outside_functions() and recording.defaults.writer is not None
    return has_writer and get_global_step() is not None


def _write_v2(
    write: Callable[..., Any], name: str, family: str | None, *arguments: Any, **options: Any
) -> Tensor:
    name, prefix = _scoped(name, family)
    outer = scopes.get_current_name_scope()
    with graph_of().name_scope(None):
        tag = prefix + (f"{outer}/{name}" if outer else name)
        write(tag, *arguments, step=get_global_step(), **options)
    return convert(b"")


def scalar(
    name: str, tensor: Any, collections: Collections = None, family: str | None = None
) -> Tensor:
    """A summary of one number. `family` goes before the tag, and so names the chart's group."""
    if _goes_to_v2():
        return _write_v2(kinds.scalar, name, family, tensor)
    return _summary(making.SCALAR, name, family, collections, tensor)


def histogram(
    name: str, values: Any, collections: Collections = None, family: str | None = None
) -> Tensor:
    """A summary of how `values` are spread. One that is not finite fails the run."""
    if _goes_to_v2():
        return _write_v2(kinds.histogram, name, family, values)
    return _summary(making.HISTOGRAM, name, family, collections, values)


def image(
    name: str,
    tensor: Any,
    max_outputs: int = 3,
    collections: Collections = None,
    family: str | None = None,
) -> Tensor:
    """A summary of the first of a batch of images. Floats are scaled to fit, image by image."""
    if _goes_to_v2():
        return _write_v2(kinds.image, name, family, tensor, max_outputs=max_outputs)
    return _summary(making.IMAGE, name, family, collections, tensor, max_images=max_outputs)


def audio(
    name: str,
    tensor: Any,
    sample_rate: Any,
    max_outputs: int = 3,
    collections: Collections = None,
    family: str | None = None,
) -> Tensor:
    """A summary of the first of a batch of sounds, whose samples are in [-1, 1]."""
    if _goes_to_v2():
        clips = convert(tensor)
        clips = shaping.expand_dims(clips, 2) if clips.spec.rank == 2 else clips
        return _write_v2(kinds.audio, name, family, clips, sample_rate, max_outputs=max_outputs)
    inputs = tensor, sample_rate
    return _summary(making.AUDIO, name, family, collections, *inputs, max_outputs=max_outputs)


def text(name: str, tensor: Any, collections: Collections = None) -> Tensor:
    """A summary of Markdown. A vector or a matrix of strings is shown as a table."""
    if (dtype := tensor.dtype) != dtypes.string:
        raise ValueError(f"A text summary needs strings, but got {dtype.name}.")
    if _goes_to_v2():
        return _write_v2(kinds.text, name, None, tensor)
    return tensor_summary(name, tensor, None, collections, kinds.plugin_metadata("text"))


def tensor_summary(
    name: str,
    tensor: Any,
    summary_description: str | None = None,
    collections: Collections = None,
    summary_metadata: Any = None,
    family: str | None = None,
    display_name: str | None = None,
) -> Tensor:
    """A summary of a whole tensor, for the plugin that `summary_metadata` names."""
    metadata = SummaryMetadata()
    if summary_metadata is not None:
        metadata.ParseFromString(summary_metadata.SerializeToString())
    if summary_description is not None:
        metadata.summary_description = summary_description
    if display_name is not None:
        metadata.display_name = display_name
    return _summary(making.TENSOR, name, family, collections, tensor, metadata.SerializeToString())


def _check_in_graph(what: str) -> None:
    if executing_eagerly():
        raise RuntimeError(f"{what} needs a tf.Graph. In eager mode, use TF2's tf.summary.")


def merge(
    inputs: Sequence[Any], collections: Collections = None, name: str | None = None
) -> Tensor:
    """One summary with the values of several, whose tags must differ."""
    _check_in_graph("summary.merge")
    inputs = list(inputs)
    with op_scope(name and _clean(name), "Merge", *inputs):
        return _collect(apply(making.MERGE, inputs, name=name and _clean(name)), collections or ())


def merge_all(
    key: str = GraphKeys.SUMMARIES, scope: str | None = None, name: str | None = None
) -> Tensor | None:
    """`merge` of the summaries in a collection, or None if it has none."""
    _check_in_graph("summary.merge_all")
    if graph_of().ordered:
        raise RuntimeError("A tf.function does not collect summaries. Use summary.merge there.")
    summaries = scopes.get_collection(key, scope)
    return merge(summaries, name=name) if summaries else None


def get_summary_description(node_def: Any) -> Any:
    """The SummaryDescription of a TensorSummary node."""
    if node_def.op != "TensorSummary":
        raise ValueError(f"Only a TensorSummary has a description, and this is a {node_def.op}.")
    return json_format.Parse(node_def.attr["description"].s, SummaryDescription())


def initialize(graph: Any = None, session: Any = None) -> None:
    """Opens the files of a tf.Graph's TF2 writers, and writes `graph` to the default one."""
    if executing_eagerly():
        return
    writer, session = recording.defaults.writer, session or get_default_session()
    if writer is None:
        raise RuntimeError("There is no default summary writer.")
    if session is None:
        raise ValueError("There is no default session, so pass one as session=.")
    session.run(scopes.get_collection(recording.INITIALIZERS))
    if graph is not None:
        data = graphs.as_graph_def(graph).SerializeToString()
        session.run(apply(writing.WRITE_GRAPH, writer._handle, 0, data))
