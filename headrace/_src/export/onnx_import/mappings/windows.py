"""Where the windows of a convolution or a pooling lie."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.mappings import layouts
from headrace._src.export.onnx_import.values import Length, Setting
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import shaping

Widths = list[tuple[Length, Length]]
Ints = Sequence[int] | None


class Windows:
    """Our ops put the channels last, and have 2 or 3 spatial axes. One axis is an image's row."""

    def __init__(
        self, sizes: Sequence[Any], strides: Ints, dilations: Ints, pads: Ints, auto_pad: str
    ) -> None:
        count = len(sizes)
        if not 1 <= count <= 3 or None in sizes:
            raise NotImplementedError("its window must have 1 to 3 axes, of known lengths")
        self._count, self._is_row, self.rank = count, count == 1, max(count, 2)
        self.sizes = self.per_axis("kernel_shape", sizes, 1)
        self.strides = self.per_axis("strides", strides or [1] * count, 1)
        self.dilations = self.per_axis("dilations", dilations or [1] * count, 1)
        pads = pads or [0] * 2 * count
        before, after = (self.per_axis("pads", x, 0) for x in (pads[:count], pads[count:]))
        modes = "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"
        self.auto_pad = values.choice("auto_pad", auto_pad or "NOTSET", modes)
        if self.auto_pad != "NOTSET" and any(pads):
            raise ValueError(f"it has both pads and the auto_pad {auto_pad}")
        self.pads: Widths = list(zip(before, after, strict=True))
        self.spans = [(n - 1) * gap + 1 for n, gap in zip(self.sizes, self.dilations, strict=True)]

    def per_axis(self, what: str, given: Sequence[int], least: int) -> list[int]:
        if len(given) != self._count or min(given) < least:
            raise ValueError(f"{what} needs {self._count} numbers from {least} up, not {given}")
        return [least] * self._is_row + list(given)

    def image_of(self, x: Tensor) -> Tensor:
        """From ONNX's layout to ours."""
        return values.moved(shaping.expand_dims(x, 2) if self._is_row else x, 1, -1)

    def restored(self, image: Tensor) -> Tensor:
        x = values.moved(image, -1, 1)
        return shaping.squeeze(x, [2]) if self._is_row else x

    def widths(self, image: Tensor) -> Widths:
        """The padding of each spatial axis."""
        if not self.auto_pad.startswith("SAME"):
            return self.pads
        totals = []
        for axis, (stride, span) in enumerate(zip(self.strides, self.spans, strict=True), 1):
            beyond_last_start = 0 if stride == 1 else (values.length_of(image, axis) - 1) % stride
            totals.append(values.larger(span - 1 - beyond_last_start, 0))
        return [self.halves(total) for total in totals]

    def halves(self, total: Length) -> tuple[Length, Length]:
        less, more = total // 2, total - total // 2
        return (less, more) if self.auto_pad == "SAME_UPPER" else (more, less)

    def padding_attrs(self, widths: Widths) -> dict[str, Any] | None:
        """The attributes by which one of our ops pads so much itself, if it can."""
        flat = [width for pair in widths for width in pair]
        if not all(isinstance(width, int) for width in flat):
            return None
        if not any(flat):
            return {"padding": "VALID"}
        explicit = {"padding": "EXPLICIT", "explicit_paddings": (0, 0, *flat, 0, 0)}
        return explicit if self.rank == 2 else None


def padded(image: Tensor, widths: Widths, fill: Setting = 0) -> Tensor:
    return layouts.padded(image, [(0, 0), *widths, (0, 0)], fill)


def with_ends(steps: Sequence[int]) -> tuple[int, ...]:
    """With a step of 1 for the batch and the channels."""
    return (1, *steps, 1)
