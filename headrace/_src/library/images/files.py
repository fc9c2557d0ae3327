"""The functions that decode and encode image files. `tf.image` and `tf.io` both offer them."""

from __future__ import annotations

from typing import Any

from headrace._src.core import dtypes, text
from headrace._src.graph.building import apply, convert, op_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library.images import colors
from headrace._src.ops import logic
from headrace._src.ops.images import decoding, encoding
from headrace._src.ops.strings import editing


def decode_jpeg(
    contents: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """A JPEG's pixels as uint8, `ratio` times smaller. Zero `channels` means the file's own."""
    options = channels, ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction
    return apply(decoding.JPEG, contents, name=name, **_jpeg_attrs(*options, dct_method))


def decode_and_crop_jpeg(
    contents: Any,
    crop_window: Any,
    channels: int = 0,
    ratio: int = 1,
    fancy_upscaling: bool = True,
    try_recover_truncated: bool = False,
    acceptable_fraction: float = 1,
    dct_method: str = "",
    name: str | None = None,
) -> Tensor:
    """`decode_jpeg`, cropped to the window [top, left, height, width]."""
    options = channels, ratio, fancy_upscaling, try_recover_truncated, acceptable_fraction
    attrs = _jpeg_attrs(*options, dct_method)
    return apply(decoding.CROPPED_JPEG, contents, crop_window, name=name, **attrs)


def _jpeg_attrs(channels: int | None, *others: Any) -> dict[str, Any]:
    return dict(zip(decoding.JPEG.attrs, (channels or 0, *others), strict=True))


def _typed(channels: int | None, dtype: Any) -> dict[str, Any]:
    return {"channels": channels or 0, "dtype": dtypes.as_dtype(dtype)}


def decode_png(
    contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """A PNG's pixels as uint8 or uint16. Zero `channels` means the file's own."""
    return apply(decoding.PNG, contents, name=name, **_typed(channels, dtype))


def decode_webp(
    contents: Any, channels: int = 0, dtype: Any = dtypes.uint8, name: str | None = None
) -> Tensor:
    """A WebP's frames, as [frames, height, width, channels]."""
    return apply(decoding.WEBP, contents, name=name, **_typed(channels, dtype))


def decode_gif(contents: Any, name: str | None = None) -> Tensor:
    """A GIF's frames, as [frames, height, width, 3]."""
    return apply(decoding.GIF, contents, name=name)


def decode_bmp(contents: Any, channels: int = 0, name: str | None = None) -> Tensor:
    """A BMP's pixels. Zero `channels` means the file's own."""
    return apply(decoding.BMP, contents, name=name, channels=channels or 0)


def decode_image(
    contents: Any,
    channels: int | None = None,
    dtype: Any = dtypes.uint8,
    name: str | None = None,
    expand_animations: bool = True,
) -> Tensor:
    """A file of any of the formats. A GIF or WebP has a first axis of frames, if expanded."""
    dtype = dtypes.as_dtype(dtype)
    with op_scope(name, "decode_image", contents):
        attrs = _typed(channels, dtype if dtype in decoding.IMAGE_DTYPES else dtypes.uint16)
        image = apply(decoding.IMAGE, contents, expand_animations=bool(expand_animations), **attrs)
        return image if image.dtype is dtype else colors.convert_image_dtype(image, dtype)


def extract_jpeg_shape(
    contents: Any, output_type: Any = dtypes.int32, name: str | None = None
) -> Tensor:
    """A JPEG's height, width and channels, from its header alone."""
    return apply(decoding.JPEG_SHAPE, contents, name=name, output_type=dtypes.as_dtype(output_type))


def is_jpeg(contents: Any, name: str | None = None) -> Tensor:
    """Whether `contents` starts as a JPEG does."""
    with op_scope(name, "is_jpeg", contents) as scope:
        return logic.equal(editing.substr(contents, 0, 3), b"\xff\xd8\xff", scope)


def encode_jpeg(
    image: Any,
    format: str = "",
    quality: int = 95,
    progressive: bool = False,
    optimize_size: bool = False,
    chroma_downsampling: bool = True,
    density_unit: str = "in",
    x_density: int = 300,
    y_density: int = 300,
    xmp_metadata: str = "",
    name: str | None = None,
) -> Tensor:
    """A gray or RGB image of uint8, as the bytes of a JPEG."""
    return apply(
        encoding.JPEG,
        image,
        name=name,
        format=format,
        quality=int(quality),
        progressive=progressive,
        optimize_size=optimize_size,
        chroma_downsampling=chroma_downsampling,
        density_unit=density_unit,
        x_density=x_density,
        y_density=y_density,
        xmp_metadata=text.as_bytes(xmp_metadata).decode(errors="surrogateescape"),
    )


def encode_png(image: Any, compression: int = -1, name: str | None = None) -> Tensor:
    """Each image of uint8 or uint16, with 1 to 4 channels, as the bytes of a PNG."""
    return apply(encoding.PNG, image, name=name, compression=compression)


def adjust_jpeg_quality(
    image: Any, jpeg_quality: Any, dct_method: str = "", name: str | None = None
) -> Tensor:
    """`image` as it would be after being stored as a JPEG of this quality, from 0 to 100."""
    with op_scope(name, "adjust_jpeg_quality", image, jpeg_quality):
        image = convert(image, name="image")
        pixels = colors.convert_image_dtype(image, dtypes.uint8, saturate=True)
        contents = apply(encoding.JPEG_OF_QUALITY, pixels, jpeg_quality)
        pixels = decode_jpeg(contents, dct_method=dct_method)
        pixels.set_shape(image.shape)
        return colors.convert_image_dtype(pixels, image.dtype, saturate=True)
