"""Image ops: exact values, edges and errors. The op table has the rest."""

import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as tf
import headrace.compat.v1 as v1
from tests.image_files import pixels

METHODS = "bilinear nearest bicubic area lanczos3 lanczos5 gaussian mitchellcubic".split()
IMAGE = pixels(4, 6).astype(np.float32)
RAMP = np.arange(4, dtype=np.float32).reshape(1, 1, 4, 1)
UNIT_BOX = [[0.0, 0, 1, 1]]


@pytest.mark.parametrize(
    ("resize", "expected"),
    [
        (lambda: tf.image.resize(RAMP, [1, 2]), [0.5, 2.5]),
        (lambda: tf.image.resize(RAMP, [1, 2], "nearest"), [1, 3]),
        (lambda: tf.image.resize(RAMP, [1, 2], antialias=True), [5 / 7, 16 / 7]),
        (lambda: tf.image.resize(RAMP, [1, 3], "area"), [0.25, 1.5, 2.75]),
        (lambda: v1.image.resize_images(RAMP, [1, 3]), [0, 4 / 3, 8 / 3]),
        (lambda: v1.image.resize_images(RAMP, [1, 3], align_corners=True), [0, 1.5, 3]),
        (lambda: v1.image.resize_nearest_neighbor(RAMP, [1, 3], True), [0, 2, 3]),
        (lambda: tf.image.crop_and_resize(RAMP, [[0, 1.5, 0, 0]], [0], [1, 4]), [0, 3, 1.5, 0]),
        (
            lambda: tf.image.crop_and_resize(
                RAMP, [[0, 2, 0, 2]], [0], [1, 1], extrapolation_value=None
            ),
            [0],
        ),
    ],
)
def test_where_resizing_samples(eager, resize, expected):
    assert_allclose(resize().numpy().ravel(), expected, 1e-6)


@pytest.mark.parametrize("dtype", "uint8 int8 uint16 int64 float16 bfloat16 float64".split())
def test_every_method_takes_every_dtype_and_an_empty_batch(eager, dtype):
    for method in METHODS:
        result = tf.image.resize(np.full((40, 3, 2), 100, dtype), [2, 5], method, antialias=True)
        assert result.dtype == (dtype if method == "nearest" else tf.float32)
        assert_allclose(result.numpy().astype(float), np.full((2, 5, 2), 100), 1e-5)
        assert tf.image.resize(np.zeros((0, 4, 3, 2), dtype), [2, 5], method).shape == (0, 2, 5, 2)


def test_bilinear_keeps_white_exactly(eager):
    assert_array_equal(tf.image.resize(np.full((7, 11, 3), 255, np.uint8), [29, 5]), 255)


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "nearest", "gaussian"])
def test_resizing_gradient_in_half_precision_and_for_a_large_factor(eager, method):
    x = tf.ones([1, 2, 1, 1], tf.float16)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.image.resize(x, [40, 3], method)
    grad = tape.gradient(y, x)
    assert grad.dtype == tf.float16
    assert_allclose(grad.numpy().ravel(), [60, 60], 1e-3)


@pytest.mark.parametrize("method", ["bilinear", "bicubic", "gaussian"])
def test_a_pixel_that_shrinking_skips_gets_no_gradient_even_from_nan(eager, method):
    x = tf.ones([1, 12, 12, 1])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.image.resize(x, [1, 1], method)
    grad = tape.gradient(y, x, y * np.nan).numpy()[0, :, :, 0]
    assert np.isnan(grad[5:7, 5:7]).all()
    assert not grad[:4].any() and not grad[:, 8:].any()


def test_sizes_that_are_known_only_when_run(jit):
    image, n = v1.placeholder(tf.float32, [None, None, 3]), v1.placeholder(tf.int32, [])
    results = [
        tf.image.resize(image, [n, 2], "nearest"),
        tf.image.rot90(image, n),
        tf.image.crop_to_bounding_box(image, 1, n, n, 2),
        tf.image.resize_with_crop_or_pad(image, n, 8),
        tf.image.central_crop(image, tf.cast(n, tf.float32) / 6),
    ]
    sizes = [[None, 2], [None, None], [None, 2], [None, 8], [None, None]]
    assert [x.shape.as_list() for x in results] == [[*size, 3] for size in sizes]
    expected = [
        IMAGE[[0, 2, 3]][:, [1, 4]],
        np.rot90(IMAGE, 3),
        IMAGE[1:4, 3:5],
        np.pad(IMAGE[:3], [(0, 0), (1, 1), (0, 0)]),
        IMAGE[1:3, 1:5],
    ]
    with v1.Session() as session:
        for pair in zip(session.run(results, {image: IMAGE, n: 3}), expected, strict=True):
            assert_array_equal(*pair)
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(results[2], {image: IMAGE, n: -1})


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tf.image.resize(IMAGE, [0, 2]), "size must be positive"),
        (lambda: tf.image.resize(IMAGE, [2.5, 2]), "two int32s"),
        (lambda: tf.image.resize(IMAGE, [2]), r"shape \[2\]"),
        (lambda: tf.image.resize(IMAGE[0], [2, 2]), "rank 3 or 4"),
        (lambda: tf.image.resize(IMAGE[:0], [2, 2]), "must have rows and columns"),
        (lambda: tf.image.resize(IMAGE, [2, 2], "sharp"), "method must be one of"),
        (lambda: v1.image.resize_bilinear(RAMP, [2, 2], True, None, True), "cannot both"),
        (lambda: tf.image.crop_and_resize(RAMP, UNIT_BOX, [0, 0], [2, 2]), "lengths of boxes"),
        (lambda: tf.image.crop_to_bounding_box(IMAGE, 2, 0, 3, 1), "exceed the image's height"),
        (lambda: tf.image.pad_to_bounding_box(IMAGE, 0, 1, 4, 6), "exceed target_width"),
        (lambda: tf.image.central_crop(IMAGE, 0), "central_fraction"),
        (lambda: tf.image.adjust_hue(IMAGE[..., :2], 0.1), "3 channels"),
        (lambda: tf.image.adjust_gamma(IMAGE, -1), "gamma must not be negative"),
        (lambda: tf.image.grayscale_to_rgb(IMAGE), "last dimension of 1"),
        (lambda: tf.image.random_hue(IMAGE, 0.6), "must not exceed 0.5"),
        (lambda: tf.image.random_contrast(IMAGE, 2, 1), "lower must be less"),
        (lambda: tf.image.ssim(IMAGE, IMAGE, 1), "as large as filter_size"),
        (lambda: tf.image.psnr(IMAGE, IMAGE[1:], 1), "shapes of the images"),
        (lambda: tf.image.non_max_suppression(UNIT_BOX, [1.0, 2], 1), "numbers of boxes"),
        (lambda: tf.image.non_max_suppression(UNIT_BOX, [1.0], -1), "must not be negative"),
        (lambda: tf.image.extract_patches(RAMP, [2] * 4, [1] * 4, [1] * 4, "SAME"), "ksizes"),
    ],
)
def test_faults_that_show_as_the_graph_is_built(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_crops_check_their_boxes(jit):
    boxes, indices = v1.placeholder(tf.float32, [None, 4]), v1.placeholder(tf.int32, [None])
    crops = tf.image.crop_and_resize(RAMP, boxes, indices, [1, 2])
    with v1.Session() as session:
        assert session.run(crops, {boxes: np.zeros((0, 4)), indices: []}).shape == (0, 1, 2, 1)
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"box_ind\[0\] = 1 is not in"):
            session.run(crops, {boxes: UNIT_BOX, indices: [1]})
        with pytest.raises(tf.errors.InvalidArgumentError, match="boxes must be finite"):
            session.run(crops, {boxes: [[0, 0, np.nan, 1]], indices: [0]})


def test_a_degenerate_warp_gives_the_fill_value(jit):
    transforms = v1.placeholder(tf.float32, [1, 8])
    inputs = {"images": RAMP, "transforms": transforms, "output_shape": [1, 3], "fill_value": 9.0}
    warped = tf.raw_ops.ImageProjectiveTransformV3(**inputs, interpolation="NEAREST")
    with v1.Session() as session:
        for terms, expected in [
            ([1, 0, 1, 0, 1, 0, -1, 0], [1, 9, 9]),
            ([1e30, 0, np.nan, 0, 1, 0, 0, 0], [9, 9, 9]),
        ]:
            assert_array_equal(session.run(warped, {transforms: [terms]}).ravel(), expected)


def test_adjustments_have_tensorflows_bits(jit):
    image = v1.placeholder(tf.float32)
    functions = tf.image.adjust_hue, tf.image.adjust_saturation, tf.image.adjust_contrast
    with v1.Session() as session:
        results = session.run(
            [f(image, 0.3) for f in functions], {image: pixels() / np.float32(255)}
        )
    assert [zlib.crc32(x.tobytes()) for x in results] == [2412144267, 1853640301, 1190646890]


def test_hsv_of_primaries_and_grays(eager):
    rgb = np.array([[1, 0, 0], [0, 1, 0], [1, 0, 1], [0.5, 0.5, 0.5], [0, 0, 0]])
    hsv = [[0, 1, 1], [1 / 3, 1, 1], [5 / 6, 1, 1], [0, 0, 0.5], [0, 0, 0]]
    assert_allclose(tf.image.rgb_to_hsv(rgb), hsv)
    assert_allclose(tf.image.hsv_to_rgb(hsv), rgb, atol=1e-6)


@pytest.mark.parametrize(
    ("values", "source", "target", "expected"),
    [
        ([0, 1, 255], "uint8", "uint16", [0, 256, 65280]),
        ([255, 256, 65535], "uint16", "uint8", [0, 1, 255]),
        ([-0.5, 0.5, 1, 2], "float32", "uint8", [0, 127, 255, 255]),
        ([0, 255], "uint8", "float32", [0, 1]),
    ],
)
def test_convert_image_dtype(eager, values, source, target, expected):
    result = tf.image.convert_image_dtype(np.array(values, source), target, saturate=True)
    assert_array_equal(result.numpy(), np.array(expected, target), strict=True)


def test_a_flat_image_standardizes_to_zero_with_a_finite_gradient(eager):
    x = tf.ones([2, 2, 1])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.image.per_image_standardization(x)
    assert_array_equal(y, 0)
    assert_allclose(tape.gradient(y, x, x * [[[1.0]], [[-1.0]]]).numpy().ravel(), [2, 2, -2, -2])


def test_similarity_measures(eager):
    image = pixels(24, 24)
    assert_allclose(tf.image.ssim(image, image, 255), 1, 1e-6)
    assert_allclose(tf.image.ssim_multiscale(image, image, 255, (0.5, 0.5)), 1, 1e-6)
    assert tf.image.ssim(image, image, 255, return_index_map=True).shape == (14, 14)
    assert_allclose(tf.image.psnr(np.zeros((2, 2, 1)), np.full((2, 2, 1), 0.1), 1), 20, 1e-6)


def test_each_image_of_a_batch_flips_by_itself(eager):
    flipped = tf.image.random_flip_left_right(np.repeat(RAMP, 64, 0), seed=1).numpy()
    assert {tuple(image.ravel()) for image in flipped} == {(0, 1, 2, 3), (3, 2, 1, 0)}
    crops = {int(tf.image.stateless_random_crop([0, 1, 2], [2], [n, 0])[0]) for n in range(12)}
    assert crops == {0, 1}


@pytest.mark.parametrize("noise", ["uniform", "gaussian"])
def test_a_glimpse_past_the_edge_is_noise_within_the_images_range(eager, noise):
    glimpse = tf.image.extract_glimpse(RAMP + 5, [9, 4], [[0.0, 0]], False, False, noise).numpy()
    assert_array_equal(glimpse[:, :1], RAMP + 5)
    assert 5 <= glimpse.min() and glimpse.max() <= 8 and len(np.unique(glimpse)) > 12


def test_suppression_agrees_with_the_definition_over_many_boxes(eager):
    rng = np.random.default_rng(0)
    starts, scores = rng.integers(0, 900, 400), rng.integers(0, 50, 400).astype(np.float32)
    boxes = np.stack([starts * 0, starts + 8, starts * 0 + 1, starts], 1).astype(np.float32)
    expected = []
    for index in sorted(range(400), key=lambda n: -scores[n]):
        if scores[index] > 3 and all(abs(starts[index] - starts[n]) >= 2 for n in expected):
            expected.append(index)
    for limit in (0, 70, 400):
        chosen = tf.image.non_max_suppression(boxes, scores, limit, 0.6, 3)
        assert chosen.numpy().tolist() == expected[:limit]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"iou_threshold must be in \[0, 1\]"):
        tf.image.non_max_suppression(boxes, scores, 1, 1.5)


def test_soft_and_padded_suppression(eager):
    boxes, scores = [[0.0, 0, 1, 2], [0, 0, 1, 1], [0, 0, 0, 0]], [0.9, 0.8, 0.7]
    indices, lowered = tf.image.non_max_suppression_with_scores(
        boxes, scores, 3, soft_nms_sigma=0.5
    )
    assert indices.numpy().tolist() == [0, 2, 1]
    assert_allclose(lowered, [0.9, 0.7, 0.8 * np.exp(-0.25)], 1e-6)
    indices, count = tf.image.non_max_suppression_padded(boxes, scores[::-1], 3, 0.5)
    assert (indices.numpy().tolist(), int(count)) == ([1], 1)
    indices, _ = tf.image.non_max_suppression_padded(boxes, scores[::-1], 3, sorted_input=True)
    assert indices.numpy().tolist() == [0]
    none = tf.image.combined_non_max_suppression(np.zeros((1, 0, 1, 4)), np.zeros((1, 0, 2)), 2, 3)
    assert (none.nmsed_boxes.shape, int(none.valid_detections[0])) == ((1, 3, 4), 0)


def test_only_the_sides_within_the_image_are_drawn(eager):
    boxes = [[[0.5, -1, 1, 0.5], [1, 1, 0, 0], [np.inf, 0, np.nan, 1]]]
    drawn = tf.image.draw_bounding_boxes(np.zeros((1, 5, 5, 1), "f"), boxes, [[7.0]]).numpy()
    assert_array_equal(drawn[0, 1:, :4, 0], [[0] * 4, [7, 7, 7, 0], [0, 0, 7, 0], [7, 7, 7, 0]])


def test_distorted_boxes_keep_their_constraints(eager):
    options = {"min_object_covered": 1.0, "area_range": [0.2, 0.5], "aspect_ratio_range": [1, 1]}
    sample, size = tf.image.stateless_sample_distorted_bounding_box, [100, 100, 3]
    for seed in range(10):
        crop = sample(size, [[[0.4, 0.4, 0.6, 0.6]]], [seed, 1], **options)
        (top, left, _), (height, width, channels) = crop.begin.numpy(), crop.size.numpy()
        assert height == width and 2000 <= height * width <= 5000 and channels == -1
        assert max(top, left) <= 40 and min(top, left) + height >= 60
    assert sample(size, [UNIT_BOX], [1, 1], **options).size.numpy().tolist() == [100, 100, -1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="no bounding boxes"):
        tf.image.sample_distorted_bounding_box(size, np.zeros((1, 0, 4)))


@pytest.mark.parametrize("channels", [1, 3, 4, 19])
@pytest.mark.parametrize("method", ["bilinear", "bicubic", "area", "lanczos3"])
def test_native_resizing_gives_the_bits_of_numpy(channels, method, eager, monkeypatch):
    pixels = np.random.default_rng(0).integers(256, size=(2, 61, 47, channels), dtype=np.uint8)
    cases = [(pixels, [50, 83]), (pixels / 7, [90, 41]), (pixels[:1, ::-1].astype("f"), [28, 170])]
    found = []
    for mode in ("always", "never"):
        monkeypatch.setenv("HEADRACE_JIT", mode)
        found.append([tf.image.resize(x, size, method).numpy().tobytes() for x, size in cases])
    assert found[0] == found[1]
