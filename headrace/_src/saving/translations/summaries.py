"""Summary ops."""

from __future__ import annotations

from typing import Any

from headrace._src.graph.building import apply
from headrace._src.graph.scopes import get_current_name_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.summaries import making, writing
from headrace._src.saving.translation import foreign, reads, writes


@reads("AudioSummary")
def _old_audio(tag: Tensor, tensor: Tensor, sample_rate: float, max_outputs: int) -> Tensor:
    return apply(making.AUDIO, tag, tensor, sample_rate, max_outputs=max_outputs)


@reads("TensorSummary")
def _read_untagged(tensor: Tensor, **described: Any) -> Tensor:
    """Its node's name stands for a tag."""
    node_name = get_current_name_scope() or making.UNTAGGED.name
    return apply(making.UNTAGGED, tensor, node_name=node_name, **described)


@writes("TensorSummary")
def _write_untagged(tensor: Tensor, node_name: str, **described: Any) -> Tensor:
    return foreign("TensorSummary", tensor, **described)


@reads("WriteSummary")
def _read_write(writer: Tensor, step: Tensor, tensor: Tensor, tag: Tensor, metadata: Tensor) -> Any:
    if tag.spec.constant is None or metadata.spec.constant is None:
        raise NotImplementedError("it is implemented only for a constant tag and metadata")
    attrs = {"tag": tag.spec.constant.item(), "summary_metadata": metadata.spec.constant.item()}
    return apply(writing.WRITE, writer, step, tensor, **attrs)


@reads("WriteScalarSummary")
def _write_scalar(writer: Tensor, step: Tensor, tag: Tensor, value: Tensor) -> Any:
    return apply(writing.WRITE_RAW, writer, step, apply(making.SCALAR, tag, value))


@reads("WriteHistogramSummary")
def _write_histogram(writer: Tensor, step: Tensor, tag: Tensor, values: Tensor) -> Any:
    return apply(writing.WRITE_RAW, writer, step, apply(making.HISTOGRAM, tag, values))


@reads("WriteImageSummary")
def _write_image(
    writer: Tensor, step: Tensor, tag: Tensor, tensor: Tensor, bad_color: Tensor, max_images: int
) -> Any:
    if (color := bad_color.spec.constant) is None:
        raise NotImplementedError("it is implemented only for a constant bad_color")
    made = apply(making.IMAGE, tag, tensor, max_images=max_images, bad_color=color)
    return apply(writing.WRITE_RAW, writer, step, made)


@reads("WriteAudioSummary")
def _write_audio(
    writer: Tensor, step: Tensor, tag: Tensor, tensor: Tensor, sample_rate: Tensor, max_outputs: int
) -> Any:
    made = apply(making.AUDIO, tag, tensor, sample_rate, max_outputs=max_outputs)
    return apply(writing.WRITE_RAW, writer, step, made)


@writes("WriteSummary")
def _write_write(
    writer: Tensor, step: Tensor, tensor: Tensor, tag: bytes, summary_metadata: bytes
) -> Any:
    return foreign("WriteSummary", writer, step, tensor, tag, summary_metadata)
