"""The forms of convolution and pooling that TensorFlow has no CPU kernel for, as ones that it has.

Those are: channels first, dilation, groups, and pooling across channels. Only the forward ops are
spelled out. A gradient op is written as the gradient of that spelling.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from headrace._src.autodiff.gradients import gradients_v1
from headrace._src.graph.building import apply
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import binary, filling, gathering, joining, shaping, windowing
from headrace._src.ops.convolution import DEPTHWISE, FAMILIES, Family
from headrace._src.ops.neural import space_to_batch
from headrace._src.ops.pooling import POOLS
from headrace._src.saving.translation import writes

Attrs = dict[str, Any]


def _transposed(function: Callable[[Tensor], Tensor], x: Tensor, dy: Tensor) -> Tensor:
    return gradients_v1(function(x), x, dy)[0]


def _with_channels_last(function: Callable[..., Tensor], x: Tensor, attrs: Attrs) -> Tensor:
    """`function(x, attrs)`, for a function that takes only channels last."""
    layout = attrs["data_format"]
    if layout.endswith("C"):
        return function(x, attrs)
    order = [0, *range(2, len(layout)), 1]
    moved = {**attrs, "data_format": "".join(layout[axis] for axis in order)}
    for key in attrs.keys() & {"ksize", "strides", "dilations", "explicit_paddings"}:
        rows = np.reshape(np.array(attrs[key], int), (len(order), -1))
        moved[key] = tuple(rows[order].ravel().tolist())
    return shaping.transpose(
        function(shaping.transpose(x, order), moved), np.argsort(order).tolist()
    )


def _padded(x: Tensor, sizes: Sequence[Any], attrs: Attrs, fill: Any = 0) -> Tensor:
    """`x` with its padding, for windows that span `sizes` along the spatial axes."""
    if attrs["padding"] == "VALID":
        return x
    widths: Any = np.reshape(attrs.get("explicit_paddings", ()), (-1, 2)).tolist()
    if attrs["padding"] == "SAME":
        widths = [[0, 0], [0, 0]]
        for axis, size in enumerate(sizes, 1):
            length, stride = shaping.shape(x)[axis], attrs["strides"][axis]
            overhang = binary.maximum((length - 1) // stride * stride + size - length, 0)
            widths.insert(axis, [overhang // 2, overhang - overhang // 2])
    return joining.pad(x, widths, constant_values=fill)


# Convolution


def _groups(family: Family, image: Any, filters: Any, attrs: Attrs) -> int:
    """The number of groups, from two shapes. Where they do not tell, it is taken to be one."""
    if family is DEPTHWISE or not (image and filters):
        return 1
    channels = image[attrs["data_format"].index("C")]
    return channels // filters[-2] if channels and filters[-2] else 1


def _slides_plainly(family: Family, attrs: Attrs) -> bool:
    """Whether all three of the family's kernels take these strides, dilations and padding."""
    strides = {attrs["strides"][axis] for axis in windowing.spatial_axes(attrs["data_format"])}
    takes_padding = attrs["padding"] != "EXPLICIT" or "explicit_paddings" in family.forward.attrs
    takes_strides = family is not DEPTHWISE or len(strides) == 1
    return set(attrs["dilations"]) == {1} and takes_padding and takes_strides


def _convolve(family: Family, x: Tensor, filters: Tensor, attrs: Attrs) -> Tensor:
    return _with_channels_last(partial(_convolve_groups, family, filters), x, attrs)


def _convolve_groups(family: Family, filters: Tensor, x: Tensor, attrs: Attrs) -> Tensor:
    groups = _groups(family, x.spec.shape, filters.spec.shape, attrs)
    if groups == 1:
        return _convolve_group(family, x, filters, attrs)
    pairs = zip(joining.split(x, groups, -1), joining.split(filters, groups, -1), strict=True)
    return joining.concat([_convolve_group(family, *pair, attrs) for pair in pairs], -1)


def _convolve_group(family: Family, x: Tensor, filters: Tensor, attrs: Attrs) -> Tensor:
    if _slides_plainly(family, attrs):
        return apply(family.forward, x, filters, **attrs)

    def unstrided(x: Tensor, rank: int, padding: str) -> Tensor:
        return apply(family.forward, x, filters, strides=(1,) * (rank + 2), padding=padding)

    rates, taps = attrs["dilations"][1:-1], shaping.shape(filters)
    spans = [(taps[axis] - 1) * rate + 1 for axis, rate in enumerate(rates)]
    y = space_to_batch.with_space_to_batch(_padded(x, spans, attrs), rates, "VALID", unstrided)
    strides = attrs["strides"]
    return y if set(strides) == {1} else y[tuple(slice(None, None, n) for n in strides)]


def _is_runnable(family: Family, image: Any, filters: Any, attrs: Attrs) -> bool:
    is_plain = _slides_plainly(family, attrs) and _groups(family, image, filters, attrs) == 1
    return is_plain and attrs["data_format"].endswith("C")


def _write_forward(family: Family, x: Tensor, filters: Tensor, **attrs: Any) -> Any:
    if family is FAMILIES[2]:  # Its kernel takes dilations and groups.
        if attrs["data_format"].endswith("C"):
            return NotImplemented
        return _with_channels_last(lambda x, a: apply(family.forward, x, filters, **a), x, attrs)
    if _is_runnable(family, x.spec.shape, filters.spec.shape, attrs):
        return NotImplemented
    return _convolve(family, x, filters, attrs)


def _write_to_input(
    family: Family, sizes: Tensor, filters: Tensor, dy: Tensor, **attrs: Any
) -> Any:
    image, layout = sizes.spec.items(), attrs["data_format"]
    if image is not None and len(image) < len(layout):
        dims = [shaping.shape(dy)[0], sizes[0], sizes[1]]
        dims.insert(layout.index("C"), shaping.shape(filters)[2])
        sizes = joining.stack(dims)
        image = sizes.spec.items()
    if _is_runnable(family, image, filters.spec.shape, attrs):
        return NotImplemented
    x = filling.zeros(sizes, dy.dtype)
    return _transposed(lambda x: _convolve(family, x, filters, attrs), x, dy)


def _write_to_filter(family: Family, x: Tensor, sizes: Tensor, dy: Tensor, **attrs: Any) -> Any:
    if _is_runnable(family, x.spec.shape, sizes.spec.items(), attrs):
        return NotImplemented
    filters = filling.zeros(sizes, dy.dtype)
    return _transposed(lambda filters: _convolve(family, x, filters, attrs), filters, dy)


_WRITERS: list[Callable[..., Any]] = [_write_forward, _write_to_input, _write_to_filter]
for _family in (*FAMILIES.values(), DEPTHWISE):
    for _op, _writer in zip(_family, _WRITERS, strict=True):
        writes(_op.name)(partial(_writer, _family))


# Pooling


def _pools_plainly(attrs: Attrs) -> bool:
    return attrs["data_format"].endswith("C") and attrs["ksize"][-1] == attrs["strides"][-1] == 1


def _pool(op: OpDef, x: Tensor, attrs: Attrs) -> Tensor:
    return _with_channels_last(partial(_pool_in_turn, op), x, attrs)


def _pool_in_turn(op: OpDef, x: Tensor, attrs: Attrs) -> Tensor:
    """Pools across channels as if they were the width, and then across space."""
    rank, padding = len(attrs["data_format"]), attrs["padding"]
    if padding == "EXPLICIT":
        x, padding = _padded(x, (), attrs, -np.inf if x.dtype.is_floating else x.dtype.min), "VALID"
    if not _pools_plainly(attrs):
        swap = [*range(rank - 2), rank - 1, rank - 2]
        across: Attrs = {
            key: (*[1] * (rank - 2), attrs[key][-1], 1) for key in ("ksize", "strides")
        }
        x = shaping.transpose(
            apply(op, shaping.transpose(x, swap), padding=padding, **across), swap
        )
    spatial: Attrs = {key: (*attrs[key][:-1], 1) for key in ("ksize", "strides")}
    return apply(op, x, padding=padding, **spatial)


def _write_pool(op: OpDef, x: Tensor, **attrs: Any) -> Any:
    return NotImplemented if _pools_plainly(attrs) else _pool(op, x, attrs)


def _write_avg_grad(op: OpDef, sizes: Tensor, dy: Tensor, **attrs: Any) -> Any:
    if _pools_plainly(attrs):
        return NotImplemented
    return _transposed(lambda x: _pool(op, x, attrs), filling.zeros(sizes, dy.dtype), dy)


def _write_max_grad(op: OpDef, x: Tensor, y: Tensor, dy: Tensor, **attrs: Any) -> Any:
    if _pools_plainly(attrs):
        return NotImplemented
    return _transposed(lambda x: _pool(op, x, attrs), x, dy)


def _write_max_grad_grad(op: OpDef, x: Tensor, y: Tensor, ddx: Tensor, **attrs: Any) -> Any:
    if _pools_plainly(attrs) and attrs["padding"] != "EXPLICIT":
        return NotImplemented
    to_input = partial(_transposed, lambda x: _pool(op, x, attrs), x)
    return _transposed(to_input, filling.zeros_like(y), ddx)


_POOL_WRITERS: dict[str, dict[str, Any]] = {
    "AVG": {"": _write_pool, "Grad": _write_avg_grad},
    "MAX": {"": _write_pool, "Grad": _write_max_grad, "GradGrad": _write_max_grad_grad},
}
for (_kind, _), _op in POOLS.items():
    for _suffix, _write in _POOL_WRITERS[_kind].items():
        writes(_op.name + _suffix)(partial(_write, _op))


@writes("MaxPoolGradGradWithArgmax")
def _write_gather(
    x: Tensor, ddx: Tensor, argmax: Tensor, *, include_batch_in_index: bool
) -> Tensor:
    if include_batch_in_index:
        return gathering.gather(shaping.reshape(ddx, [-1]), argmax)
    batch, height, width, channels = joining.unstack(shaping.shape(ddx), 4)
    images = shaping.reshape(ddx, [batch, height * width * channels])
    return gathering.gather(images, argmax, axis=1, batch_dims=1)


def _write_batch_norm_grad(op_type: str, dy: Tensor, x: Tensor, *vectors: Any, **attrs: Any) -> Any:
    layout = attrs.pop("data_format")
    if attrs["is_training"] or layout.endswith("C"):
        return NotImplemented
    order = [0, *range(2, len(layout)), 1]
    images = (shaping.transpose(image, order) for image in (dy, x))
    dx, *others = apply(op_type, *images, *vectors, data_format=f"N{layout[2:]}C", **attrs)
    return [shaping.transpose(dx, np.argsort(order).tolist()), *others]


for _name in ("FusedBatchNormGrad", "FusedBatchNormGradV2", "FusedBatchNormGradV3"):
    writes(_name)(partial(_write_batch_norm_grad, _name))
