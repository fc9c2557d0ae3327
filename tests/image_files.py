"""Small image files of every kind that the decoders take."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

PNG_KINDS = [(0, 1), (0, 4), (0, 8), (0, 16), (2, 8), (2, 16), (3, 2), (3, 8)]
PNG_KINDS += [(4, 8), (4, 16), (6, 8), (6, 16)]
"""Pairs of a colour type and a bit depth."""
PNG_SAMPLES = {0: 1, 2: 3, 3: 1, 4: 2, 6: 4}


def pixels(height=19, width=26, channels=3, dtype=np.uint8):
    """Not from a random generator, since checksums depend on these."""
    counts = np.arange(height * width * channels, dtype=np.int64)
    return (counts * counts * 7919 // 13).astype(dtype).reshape(height, width, channels)


def saved(array, kind, *more_frames, mode=None, **options):
    first, *others = (Image.fromarray(frame).convert(mode) for frame in (array, *more_frames))
    if others:
        options.update(save_all=True, append_images=others)
    output = io.BytesIO()
    first.save(output, kind, **options)
    return output.getvalue()


def chunk(kind, contents):
    body = kind + contents
    return struct.pack(">I", len(contents)) + body + struct.pack(">I", zlib.crc32(body))


def png_of_chunks(**chunks):
    parts = (chunk(kind.encode(), contents) for kind, contents in {**chunks, "IEND": b""}.items())
    return b"\x89PNG\r\n\x1a\n" + b"".join(parts)


def png(samples, color_type, depth, size=None, **chunks):
    """A file that holds these samples, and whose header claims `size` if that is given."""
    bits = np.unpackbits(samples.astype(">u2").view(np.uint8)).reshape(len(samples), -1, 16)
    rows = np.packbits(bits[..., -depth:].reshape(len(samples), -1), axis=1)
    header = struct.pack(">IIBBxxx", *(size or samples.shape[1::-1]), depth, color_type)
    stream = zlib.compress(np.pad(rows, [(0, 0), (1, 0)]).tobytes())
    return png_of_chunks(IHDR=header, **chunks, IDAT=stream)


def interlaced_png(rgb16):
    grids = np.s_[::8, ::8], np.s_[::8, 4::8], np.s_[4::8, ::4], np.s_[::4, 2::4]
    grids += np.s_[2::4, ::2], np.s_[::2, 1::2], np.s_[1::2]
    rows = [
        b"\0" + row.tobytes() for grid in grids for row in rgb16[grid].astype(">u2") if row.size
    ]
    header = struct.pack(">IIBBxxB", *rgb16.shape[1::-1], 16, 2, 1)
    return png_of_chunks(IHDR=header, IDAT=zlib.compress(b"".join(rows)))


def png_of_kind(color_type, depth, **chunks):
    """A file, and its pixels with any palette looked up."""
    samples = pixels(5, 7, PNG_SAMPLES[color_type], np.uint16) >> (16 - depth)
    if color_type != 3:
        return png(samples, color_type, depth, **chunks), samples
    palette = pixels(1, 2**depth)[0]
    return png(samples, 3, depth, PLTE=palette.tobytes(), **chunks), palette[samples[..., 0]]


def jpegs():
    rgb = pixels()
    return {
        **{f"jpeg {ratio}": saved(rgb, "JPEG", subsampling=ratio) for ratio in ("4:4:4", "4:2:2")},
        "jpeg": saved(rgb, "JPEG"),
        "jpeg progressive": saved(rgb, "JPEG", progressive=True),
        "jpeg narrow": saved(pixels(9, 3), "JPEG"),
        "jpeg gray": saved(rgb, "JPEG", mode="L"),
        "jpeg cmyk": saved(rgb, "JPEG", mode="CMYK"),
    }


def others():
    rgb, rgba = pixels(), pixels(channels=4)
    patched = rgb.copy()
    patched[3:9, 4:11] = 9
    return {
        **{f"png {kind}": png_of_kind(*kind)[0] for kind in PNG_KINDS},
        "png interlaced": interlaced_png(pixels(5, 7, 3, np.uint16)),
        "png palette alpha": png_of_kind(3, 2, tRNS=b"\x10\x80")[0],
        "png color key": png_of_kind(2, 8, tRNS=bytes(6))[0],
        "png srgb": png_of_kind(2, 8, sRGB=b"\0")[0],
        "gif": saved(rgb, "GIF"),
        "gif animated": saved(rgb, "GIF", patched, rgb[::-1]),
        "gif large screen": b"GIF89a\x40\0\x30\0" + saved(rgb, "GIF")[10:],
        "bmp": saved(rgb, "BMP"),
        "bmp gray": saved(rgb, "BMP", mode="L"),
        "bmp alpha": saved(rgba, "BMP"),
        "webp": saved(rgb, "WEBP"),
        "webp alpha": saved(rgba, "WEBP"),
        "webp animated": saved(rgb, "WEBP", patched),
    }
