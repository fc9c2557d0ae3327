"""WebP, through Pillow's libwebp."""

from __future__ import annotations

import io

import numpy as np

from headrace._src.ops.images.codecs import common


def decode(data: bytes, channels: int, animated: bool) -> np.ndarray:
    """All the frames, or if not `animated` the first, along a first axis."""
    # Opening a file already makes its canvas, and only this kind of header can claim a vast one.
    if data[12:16] == b"VP8X":
        common.check_size(*(int.from_bytes(data[at : at + 3], "little") + 1 for at in (27, 24)), 4)
    try:
        image = common.pillow("WebPImagePlugin").WebPImageFile(io.BytesIO(data))
    except common.pillow().DecompressionBombError as error:
        raise ValueError(error) from None
    depth = 4 if image.n_frames > 1 else len(image.mode)
    shape = image.n_frames if animated else 1, image.height, image.width, depth
    common.check_size(*shape)
    result = np.empty(shape, np.uint8)
    for n in range(len(result)):
        image.seek(n)
        result[n] = common.with_channels(np.asarray(image), depth)
    return common.with_channels(result, channels)
