"""What the formats share: telling them apart, the limit on their size, and Pillow."""

from __future__ import annotations

import importlib
import math
import re
import struct
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

MOST_SAMPLES = 1 << 29
"""The most numbers in a decoded image, over all its frames and channels."""

_SIGNATURES = {
    "JPEG": rb"\xff\xd8\xff",
    "PNG": rb"\x89PNG\r\n\x1a\n",
    "GIF": rb"GIF8[79]a",
    "BMP": rb"BM",
    "WebP": rb"(?s)RIFF....WEBP",
}


def format_of(data: bytes) -> str:
    for name, signature in _SIGNATURES.items():
        if re.match(signature, data):
            return name
    raise ValueError(f"the data is not one of {', '.join(_SIGNATURES)}: it starts {data[:12]!r}")


def check_size(*dims: int) -> None:
    """Call this with what a header claims, before any memory is set aside."""
    if min(dims) <= 0 or math.prod(dims) > MOST_SAMPLES:
        raise ValueError(f"its shape is {list(dims)}, but must hold 1 to {MOST_SAMPLES} numbers")


@contextmanager
def reading(kind: str) -> Iterator[None]:
    """Gives the many ways in which a bad file can fail one form."""
    try:
        yield
    except (struct.error, IndexError, EOFError):
        raise ValueError(f"cannot decode the {kind}: it is truncated") from None
    except (OSError, SyntaxError, ValueError, zlib.error) as error:
        is_cut = isinstance(error.__cause__, (struct.error, IndexError))  # As Pillow wraps them.
        problem = "it is truncated" if is_cut else error
        raise ValueError(f"cannot decode the {kind}: {problem}") from None


def pillow(module: str = "Image") -> Any:
    """One of Pillow's modules. Formats are always named to it, so it never guesses one."""
    try:
        return importlib.import_module(f"PIL.{module}")
    except ImportError:
        raise NotImplementedError(
            'this needs Pillow. In headrace\'s source folder, run: pip install ".[images]"'
        ) from None


def with_channel_axis(image: Any) -> np.ndarray:
    """The pixels of one of Pillow's images, as [height, width, channels]."""
    return np.atleast_3d(np.asarray(image))


def with_channels(pixels: np.ndarray, channels: int) -> np.ndarray:
    """Adds colour to gray, and adds or drops alpha. Zero channels leaves the pixels as they are."""
    present = pixels.shape[-1]
    if channels in (0, present):
        return pixels
    color = pixels[..., : 1 if present < 3 else 3]
    if color.shape[-1] > channels:
        raise ValueError(f"it has colour, so channels must be 0, 3 or 4, but is {channels}")
    result = np.empty((*pixels.shape[:-1], channels), pixels.dtype)
    result[..., :3] = color
    if channels == 4:
        result[..., 3] = pixels[..., -1] if present == 2 else np.iinfo(pixels.dtype).max
    return result
