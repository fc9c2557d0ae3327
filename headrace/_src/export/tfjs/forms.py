"""The convolutions and poolings that TensorFlow.js has no kernel for, as ones that it has."""

from __future__ import annotations

from typing import Any

import numpy as np

from headrace._src.export.decompositions import windows
from headrace._src.export.rewriting import like
from headrace._src.export.tables import OpTable
from headrace._src.export.tfjs.layers import groups_of, has_one_kind_of_step, is_last
from headrace._src.graph.building import apply
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining, rearranging, shaping
from headrace._src.ops.windowing import Sliding, Sweep

FORMS = OpTable()
"""Tried before the shared decompositions."""
LAST_RESORTS = OpTable()

LAST_RESORTS.row("MaxPool", "AvgPool", "MaxPool3D", "AvgPool3D")(windows.pool_by_slices)


@FORMS.row("Conv2D", "Conv3D", when=lambda op: is_last(op) and groups_of(*op.inputs) > 1)
def _by_group(op: Operation, x: Tensor, filters: Tensor, **attrs: Any) -> Any:
    count = groups_of(x, filters)
    if op.type == "Conv2D" and filters.shape[2] == 1 and filters.shape.is_fully_defined():
        del attrs["use_cudnn_on_gpu"]
        each = shaping.reshape(filters, [*filters.shape.as_list()[:2], count, -1])
        return apply("DepthwiseConv2dNative", x, each, **attrs)
    pairs = zip(joining.split(x, count, -1), joining.split(filters, count, -1), strict=True)
    return joining.concat([like(op, pair)[0] for pair in pairs], -1)


@FORMS.row(
    "Conv2D",
    "Conv3D",
    "DepthwiseConv2dNative",
    when=lambda op: op.attrs["padding"] != "SAME" and not has_one_kind_of_step(op),
)
def _strided_afterwards(op: Operation, *inputs: Tensor, strides: Any, **_: Any) -> Any:
    (y,) = like(op, inputs, strides=(1,) * len(strides))
    return y[tuple(slice(None, None, stride) for stride in strides)]


@LAST_RESORTS.row(
    "Conv2DBackpropInput",
    "Conv3DBackpropInputV2",
    "DepthwiseConv2dNativeBackpropInput",
    when=lambda op: is_last(op) and op.inputs[1].shape.is_fully_defined(),
)
def _as_forward(op: Operation, sizes: Tensor, filters: Any, dy: Tensor, **attrs: Any) -> Any:
    """A transposed convolution is a plain one, of the mirrored filter over the spread input."""
    shape: Any = op.outputs[0].shape.as_list()
    if None in shape[1:]:
        return NotImplemented
    *window, inputs, outputs = filters.shape.as_list()
    sliding = Sliding(
        attrs["strides"], attrs["padding"], attrs.get("explicit_paddings", ()), attrs["dilations"]
    )
    for axis, size in enumerate(window, 1):
        dy = _spread(dy, axis, sliding.sweep(axis, shape[axis], size))
    if op.type.startswith("Depthwise"):
        inputs, outputs = 1, inputs * outputs
    groups, rank = shape[-1] // inputs, len(window)
    mirrored = rearranging.reverse(filters, list(range(rank)))
    grouped = shaping.reshape(mirrored, [-1, inputs, groups, outputs // groups])
    swapped = shaping.reshape(shaping.transpose(grouped, [0, 3, 2, 1]), [*window, -1, shape[-1]])
    steps: dict[str, Any] = {"strides": (1,) * (rank + 2), "dilations": attrs["dilations"]}
    return apply(f"Conv{rank}D", dy, swapped, padding="VALID", **steps)


def _spread(x: Any, axis: int, sweep: Sweep) -> Tensor:
    """Each window's result where the window ends, with zeros between, and room for a filter."""
    places = np.arange(sweep.length + sweep.span - 1) + sweep.before - (sweep.span - 1)
    window, rest = np.divmod(places, sweep.stride)
    is_used = (rest == 0) & (window >= 0) & (window < sweep.windows)
    taken = apply("GatherV2", x, window.clip(0, sweep.windows - 1).astype(np.int32), axis)
    return taken * is_used.astype(x.dtype.numpy).reshape(-1, *[1] * (x.spec.rank - axis - 1))
