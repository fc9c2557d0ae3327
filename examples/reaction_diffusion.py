"""Simulate the Gray-Scott equations, in which two chemicals grow a pattern, and save a picture.

The whole simulation is one loop in one tf.function.

    headrace run examples/reaction_diffusion.py [--output FILE]
"""

import os
import struct
import sys
import zlib
from pathlib import Path

import command_line
import numpy as np
import tensorflow as tf

SEED = 1
STEPS = 6000
SIZE = 256
DROPS = 20
DROP_SIZE = 8
U_DIFFUSION, V_DIFFUSION = 0.16, 0.08
FEED, KILL = 0.04, 0.06
PALETTE = [(12, 20, 48), (24, 110, 140), (250, 235, 190)]  # From no v to the most.
MOST_V = 0.4


def first_state():
    """A dish that is full of u, but for some drops that hold v."""
    drops = np.zeros([SIZE, SIZE], np.float32)
    for row, column in np.random.default_rng(SEED).integers(SIZE - DROP_SIZE, size=[DROPS, 2]):
        drops[row : row + DROP_SIZE, column : column + DROP_SIZE] = 1
    return tf.constant(1 - drops / 2), tf.constant(drops / 4)


def laplacian(x):
    """On a grid whose edges wrap around."""
    return sum(tf.roll(x, shift, axis) for shift in (-1, 1) for axis in (0, 1)) - 4 * x


@tf.function
def simulate(u, v, steps):
    for _ in tf.range(steps):
        reaction = u * v * v
        u += U_DIFFUSION * laplacian(u) - reaction + FEED * (1 - u)
        v += V_DIFFUSION * laplacian(v) + reaction - (FEED + KILL) * v
    return u, v


def coverage(v):
    return np.mean(v > MOST_V / 4)


def paint(v):
    levels = np.linspace(0, MOST_V, len(PALETTE))
    channels = [np.interp(v, levels, channel) for channel in np.transpose(PALETTE)]
    return np.stack(channels, axis=-1).astype(np.uint8)


def png_chunk(kind, body):
    return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))


def png(pixels):
    height, width, _ = pixels.shape
    header = struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0)  # 8-bit RGB, not interlaced.
    rows = b"".join(b"\0" + row.tobytes() for row in pixels)  # The zero means "not filtered".
    chunks = [(b"IHDR", header), (b"IDAT", zlib.compress(rows)), (b"IEND", b"")]
    return b"\x89PNG\r\n\x1a\n" + b"".join(png_chunk(*chunk) for chunk in chunks)


def write_atomically(path, content):
    partial = Path(f"{path}.{os.getpid()}.partial")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def main():
    parser = command_line.parser(__doc__, STEPS)
    parser.add_argument(
        "--output", metavar="FILE", default="reaction_diffusion.png", help="default: %(default)s"
    )
    options = parser.parse_args()
    u, v = first_state()
    before = coverage(v)
    u, v = simulate(u, v, tf.constant(options.steps))
    try:
        write_atomically(options.output, png(paint(v)))
    except OSError as error:
        sys.exit(f"Cannot write {options.output}: {error.strerror}.")
    print(f"Saved {options.output}")
    print(f"Share of the dish in the pattern: {coverage(v):.3f} (at the start: {before:.3f})")


if __name__ == "__main__":
    main()
