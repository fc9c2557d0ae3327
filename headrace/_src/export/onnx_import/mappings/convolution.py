"""Convolutions."""

from __future__ import annotations

from headrace._src.core import shapes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.mappings import windows
from headrace._src.export.onnx_import.mappings.windows import Ints, Windows, with_ends
from headrace._src.export.onnx_import.table import maps
from headrace._src.graph.building import apply
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import convolution, shaping


def _window_shape(w: Tensor, kernel_shape: Ints) -> list[int | None]:
    values.rank_of(w)
    own = (w.spec.shape or ())[2:]
    return list(shapes.merge(own, tuple(kernel_shape or own), "the filter's shapes") or ())


def _filters(w: Tensor, layout: Windows) -> Tensor:
    """From [a, b, *window] to [*window, b, a]."""
    return values.moved(layout.image_of(w), 0, -1)


@maps("Conv")
def convolve(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
) -> Tensor:
    layout = Windows(_window_shape(w, kernel_shape), strides, dilations, pads, auto_pad)
    image, filters = layout.image_of(x), _filters(w, layout)
    family, taken = convolution.FAMILIES[layout.rank], values.length_of(w, 1)
    if isinstance(taken, int):
        image.set_shape([*[None] * (layout.rank + 1), taken * group])
        if taken == 1 and group > 1 and layout.rank == 2:
            family = convolution.DEPTHWISE
            filters = shaping.reshape(filters, [*layout.sizes, group, -1])
    widths = layout.widths(image)
    padding = {"padding": "SAME"} if auto_pad == "SAME_UPPER" else layout.padding_attrs(widths)
    y = apply(
        family.forward,
        image if padding else windows.padded(image, widths),
        filters,
        strides=with_ends(layout.strides),
        dilations=with_ends(layout.dilations),
        **padding or {"padding": "VALID"},
    )
    return layout.restored(y if bias is None else y + bias)


@maps("ConvTranspose")
def _convolve_transposed(
    x: Tensor,
    w: Tensor,
    bias: Tensor | None = None,
    *,
    auto_pad: str,
    group: int,
    kernel_shape: Ints = None,
    strides: Ints = None,
    dilations: Ints = None,
    pads: Ints = None,
    output_padding: Ints = None,
    output_shape: Ints = None,
) -> Tensor:
    sizes = _window_shape(w, kernel_shape)
    layout = Windows(sizes, strides, dilations, pads, auto_pad)
    image = layout.image_of(x)
    batch, *lengths, _ = values.lengths_of(image)
    steps = zip(lengths, layout.strides, layout.spans, strict=True)
    whole = [(length - 1) * stride + span for length, stride, span in steps]
    y = apply(
        convolution.FAMILIES[layout.rank].backprop_input,
        values.vector_of([batch, *whole, values.length_of(w, 1) * group]),
        _filters(w, layout),
        image,
        strides=with_ends(layout.strides),
        dilations=with_ends(layout.dilations),
        padding="VALID",
    )
    extra = layout.per_axis("output_padding", output_padding or [0] * len(sizes), 0)
    cuts = layout.pads
    if output_shape or auto_pad.startswith("SAME"):
        wanted = [length * stride for length, stride in zip(lengths, layout.strides, strict=True)]
        if output_shape:
            wanted = layout.per_axis("output_shape", output_shape[-len(sizes) :], 1)
        excess = [n + more - want for n, more, want in zip(whole, extra, wanted, strict=True)]
        # A result that is to be longer than the filter reaches grows only at its end.
        cuts = [layout.halves(values.larger(n, 0)) for n in excess]
        extra = [more + values.larger(-n, 0) for more, n in zip(extra, excess, strict=True)]
    y = windows.padded(y, [(-a, more - b) for (a, b), more in zip(cuts, extra, strict=True)])
    return layout.restored(y if bias is None else y + bias)
