"""Decoded pixels, encoded JPEGs and adjusted colours are TensorFlow's, to the bit."""

import itertools

import numpy as np
import pytest

import headrace
from tests import image_files
from tests.compat import probes

JPEGS, OTHERS = image_files.jpegs(), image_files.others()
FLOATS = image_files.pixels() / np.float32(255)
DIFFERENT = {("png (0, 1)", 4), ("png (0, 4)", 4), ("png (3, 2)", 4), ("bmp gray", 1)}
"""By channels. TensorFlow makes the PNGs nearly transparent, and refuses the BMP."""


def calls():
    options = itertools.product((1, 2, 4, 8), ((True, ""), (False, ""), (True, "INTEGER_ACCURATE")))
    for (name, data), (ratio, (fancy, method)) in itertools.product(JPEGS.items(), options):
        yield (name, ratio, fancy, method), "decode_jpeg", (data, 0, ratio, fancy, False, 1, method)
    for name, data in (JPEGS | OTHERS).items():
        for channels in (0,) if "webp" in name or "cmyk" in name else (0, 1, 3, 4):
            for dtype in ("uint8",) if "webp" in name else ("uint8", "uint16"):
                if (name, channels) not in DIFFERENT:
                    yield (name, channels, dtype), "decode_image", (data, channels, dtype)
    for channels, progressive in itertools.product((1, 3), (False, True)):
        image = image_files.pixels(channels=channels)
        yield (channels, progressive), "encode_jpeg", (image, "", 60, progressive)
    for function in ("adjust_hue", "adjust_saturation", "adjust_contrast"):
        yield (), function, (FLOATS, 0.3)
    yield (), "resize", (image_files.pixels(), [7, 40])


CALLS = {f"{function}{label}": (function, arguments) for label, function, arguments in calls()}


class Question:
    """Hashable, though its arguments are not."""

    def __init__(self, call):
        self.call = call

    def __reduce__(self):
        return tuple, (self.call,)


@pytest.fixture(scope="module")
def tensorflow_results(ask_tensorflow):
    answers = ask_tensorflow("image_call", [Question(call) for call in CALLS.values()])
    return dict(zip(CALLS, answers.values(), strict=True))


@pytest.mark.parametrize("name", CALLS)
def test_same_result(name, tensorflow_results, eager):
    ours, theirs = probes.image_call(headrace, CALLS[name]), tensorflow_results[name]
    if isinstance(theirs, str):
        assert ours.startswith("InvalidArgumentError"), theirs
    else:
        np.testing.assert_array_equal(ours, theirs, strict=True)
