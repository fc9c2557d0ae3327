import numpy as np

from tests.op_table.row import Row, draw

F32 = ("float32",)
BOXES = np.array([[0, 0, 1, 1], [0.13, 0.21, 0.83, 0.67], [0.9, -0.3, 0.17, 1.21]], "f")
WARPS = np.array([[0.9, 0.3, -2.2, -0.2, 1.1, 1.3, 0.01, 0.02], [1, 0, 7.3, 0, 1, -6.4, 0, 0]], "f")
ZERO_NOISE = {"uniform_noise": False, "noise": "zero"}
FILTERS = ("lanczos3", "lanczos5", "gaussian", "mitchellcubic")


def unit(*shape):
    return draw(*shape, low=0.05, high=0.95)


def row(name, build, *inputs, dtypes=F32, order=1, native=True, static="", tolerance=1.0):
    """`build` takes v2's `tf.image` in place of `tf`."""
    adapted = lambda tf, *xs: build(tf.compat.v2.image, *xs)  # noqa: E731
    return Row(name, adapted, inputs, dtypes, order, native, tolerance, static)


def on_every_grid(function):
    grids = ({}, {"align_corners": True}, {"half_pixel_centers": True})
    return lambda tf, x: [getattr(tf.image, function)(x, [3, 9], **grid) for grid in grids]


def area(tf, x):
    return [tf.image.resize_area(x, [3, 9]), tf.image.resize_area(x, [2, 1], align_corners=True)]


def scale_and_translate(tf, x):
    mapping = {"size": [4, 6], "scale": [0.7, 1.6], "translation": [1.2, -0.8]}
    return [
        tf.raw_ops.ScaleAndTranslate(images=x, kernel_type=kernel, antialias=antialias, **mapping)
        for kernel, antialias in (("box", True), ("lanczos1", False))
    ]


def resize_v1(tf, x):
    return [
        tf.image.resize_images(x, [7, 4], tf.image.ResizeMethod.BICUBIC, align_corners=True),
        tf.image.resize_image_with_pad(x, 8, 4),
    ]


def warps(interpolation, *fill_modes):
    def build(tf, x, transforms):
        inputs = {"images": x, "transforms": transforms, "output_shape": [4, 7], "fill_value": 3}
        warp = tf.raw_ops.ImageProjectiveTransformV3
        return [warp(**inputs, interpolation=interpolation, fill_mode=mode) for mode in fill_modes]

    return build


def warp_gradient(tf, x, transforms):
    y = tf.raw_ops.ImageProjectiveTransformV2(
        images=x, transforms=transforms, output_shape=[4, 7], interpolation="BILINEAR"
    )
    return [y, *tf.gradients(y * y, x)]


def volume_patches(tf, x):
    steps = {"ksizes": [1, 2, 2, 3, 1], "strides": [1, 1, 2, 1, 1], "padding": "VALID"}
    # With sizes unknown, TensorFlow infers the wrong rank. This makes that an error.
    return tf.ensure_shape(tf.raw_ops.ExtractVolumePatches(input=x, **steps), [None] * 5)


def glimpses(tf, x, offsets):
    return [
        op(input=x, size=[3, 2], offsets=offsets * (1 if normalized else 4), **attrs)
        for op in (tf.raw_ops.ExtractGlimpse, tf.raw_ops.ExtractGlimpseV2)
        for centered in (False, True)
        for normalized in (False, True)
        for attrs in [{"centered": centered, "normalized": normalized, **ZERO_NOISE}]
    ]


def suppressions(tf, boxes, scores):
    inputs = {"boxes": boxes, "scores": scores, "max_output_size": 30, "iou_threshold": 0.2}
    padded = {**inputs, "score_threshold": 0.5, "pad_to_max_output_size": True}
    return [
        tf.raw_ops.NonMaxSuppression(**inputs),
        tf.raw_ops.NonMaxSuppressionV2(**inputs),
        tf.image.non_max_suppression(boxes, scores, 4, 0.3, 0.2),
        *tf.raw_ops.NonMaxSuppressionV4(**padded),
        *tf.raw_ops.NonMaxSuppressionV5(**padded, soft_nms_sigma=0.0),
        *tf.image.non_max_suppression_with_scores(boxes, scores, 20, 0.5, 0.1, 0.4),
    ]


def padded_suppression(image, corners, scores):
    boxes = corners * [1, 1, 0.5, 0.5] + [0, 0, 1, 1]
    return image.non_max_suppression_padded(boxes, scores, 9, 0.4, 0.3, True)


def distorted_boxes(tf, boxes):
    return [
        *tf.image.sample_distorted_bounding_box([90, 70, 3], boxes, 1, 2, 0.6),
        *tf.raw_ops.SampleDistortedBoundingBox(
            image_size=[9, 200, 1], bounding_boxes=boxes, seed=5, area_range=[0.01, 0.2]
        ),
        *tf.compat.v2.image.stateless_sample_distorted_bounding_box([50, 60, 3], boxes, [3, 4]),
    ]


def stateless(image, x):
    return [
        image.stateless_random_flip_left_right(x, [1, 2]),
        image.stateless_random_flip_up_down(x[0], [1, 3]),
        image.stateless_random_brightness(x, 0.2, [1, 4]),
        image.stateless_random_contrast(x, 0.5, 2, [1, 5]),
        image.stateless_random_hue(x, 0.4, [1, 6]),
        image.stateless_random_saturation(x, 0.5, 2, [1, 7]),
    ]


def seeded(image, x):
    return [
        image.random_flip_left_right(x[0], 1),
        image.random_flip_up_down(x, 2),
        image.random_brightness(x, 0.2, 3),
        image.random_contrast(x, 0.5, 2, 4),
    ]


def geometry(image, x):
    return [
        image.flip_left_right(x),
        image.flip_up_down(x),
        image.transpose(x),
        *(image.rot90(x, k) for k in (1, 2, -1)),
        image.central_crop(x, 0.5),
        image.crop_to_bounding_box(x, 1, 2, 3, 2),
        image.pad_to_bounding_box(x, 1, 2, 7, 9),
        image.resize_with_crop_or_pad(x, 2, 9),
    ]


def color_spaces(image, x):
    converters = image.rgb_to_yiq, image.yiq_to_rgb, image.rgb_to_yuv, image.yuv_to_rgb
    gray = image.rgb_to_grayscale(x)
    return [*(convert(x) for convert in converters), gray, image.grayscale_to_rgb(gray)]


def dtype_conversions(image, x):
    targets = ("uint8", "int16", "int32", "float64")
    return [image.convert_image_dtype(x, dtype, saturate=True) for dtype in targets]


def files(tf, x):
    pixels = tf.image.convert_image_dtype(x, "uint8")
    jpeg, png = tf.image.encode_jpeg(pixels, quality=80), tf.image.encode_png(pixels)
    return [
        tf.image.is_jpeg(jpeg),
        tf.image.extract_jpeg_shape(jpeg),
        tf.image.decode_jpeg(jpeg, ratio=2),
        tf.image.decode_and_crop_jpeg(jpeg, [1, 2, 3, 4], channels=1),
        tf.image.decode_png(png, 4, "uint16"),
        tf.image.decode_gif(png),
        tf.image.decode_image(jpeg, dtype=tf.float32),
        tf.image.adjust_jpeg_quality(pixels, 30),
    ]


ROWS = [
    Row("bilinear", on_every_grid("resize_bilinear"), (draw(2, 7, 4, 3),), ("float32", "uint8")),
    Row("bicubic", on_every_grid("resize_bicubic"), (draw(1, 7, 4, 9),), F32),
    Row("nearest", on_every_grid("resize_nearest_neighbor"), (draw(2, 7, 4, 2),), ("float64",)),
    Row("area", area, (draw(2, 7, 4, 3),), ("float32", "int32"), 0),
    Row("scale_and_translate", scale_and_translate, (draw(1, 6, 5, 2),), F32),
    Row("resize_v1", resize_v1, (draw(5, 6, 2),), F32, 1, needs_static="rank"),
    row(
        "filters",
        lambda image, x: [image.resize(x, [3, 7], method) for method in FILTERS],
        draw(5, 4, 1),
        order=0,
        static="rank",
    ),
    row(
        "antialias",
        lambda image, x: [
            image.resize(x, [2, 3], m, antialias=True) for m in ("bilinear", "bicubic")
        ],
        draw(1, 21, 5, 2),
        static="rank",
    ),
    row(
        "aspect_ratio",
        lambda image, x: [image.resize(x, [9, 9], "nearest", True), image.resize_with_pad(x, 4, 7)],
        draw(1, 5, 3, 2),
        order=0,
        static="rank",
    ),
    row(
        "crop_and_resize",
        lambda image, x, boxes: image.crop_and_resize(x, boxes, [1, 0, 1], [3, 4], "bilinear", 0.5),
        draw(2, 5, 6, 2),
        draw(3, 4, low=-0.2, high=1.2),
    ),
    row(
        "crop_nearest",
        lambda image, x, boxes: image.crop_and_resize(x, boxes, [1, 0, 1], [1, 4], "nearest"),
        draw(2, 5, 6, 2),
        BOXES,
    ),
    Row("warp", warps("BILINEAR", "REFLECT", "WRAP"), (draw(2, 5, 4, 2), WARPS), F32, 0),
    Row(
        "warp_nearest",
        warps("NEAREST", "CONSTANT", "NEAREST"),
        (draw(2, 5, 4, 2), WARPS[:1]),
        ("uint8",),
        0,
    ),
    Row("warp_gradient", warp_gradient, (draw(2, 5, 4, 2), WARPS), F32, 0),
    Row("glimpses", glimpses, (draw(2, 5, 6, 2), draw(2, 2, low=-1, high=1)), F32, 0, False),
    row(
        "patches",
        lambda image, x: image.extract_patches(x, [1, 2, 3, 1], [1, 2, 1, 1], [1, 1, 2, 1], "SAME"),
        draw(2, 5, 6, 2),
        dtypes=("float64", "int32"),
        order=2,
    ),
    Row(
        "volume_patches",
        volume_patches,
        (draw(2, 3, 4, 4, 2),),
        F32,
    ),
    row("rgb_to_hsv", lambda image, x: image.rgb_to_hsv(x), unit(9, 3), dtypes=("float64",)),
    row("hsv_to_rgb", lambda image, x: image.hsv_to_rgb(x), unit(9, 3), order=0),
    row(
        "hue_and_saturation",
        lambda image, x: [image.adjust_hue(x, -0.3), image.adjust_saturation(x, 1.6)],
        draw(4, 5, 3, low=0, high=1),
        order=0,
    ),
    row("contrast", lambda image, x, f: image.adjust_contrast(x, f), draw(2, 3, 3, 2), draw()),
    row(
        "tone",
        lambda image, x: [image.adjust_brightness(x, 0.2), image.adjust_gamma(x, 0.7, 1.1)],
        draw(3, 4, 2, low=0.1, high=60),
        dtypes=("uint8",),
        order=0,
    ),
    row("standardization", lambda image, x: image.per_image_standardization(x), draw(2, 3, 4, 2)),
    row("color_spaces", color_spaces, unit(2, 4, 3), order=0),
    row(
        "dtypes",
        dtype_conversions,
        draw(9, low=0, high=0.99),
        dtypes=("float32", "uint16"),
        order=0,
    ),
    row("geometry", geometry, draw(5, 6, 2), order=0),
    row("geometry_batch", geometry, draw(2, 5, 6, 2), dtypes=("int32",), order=0, static="rank"),
    row("stateless", stateless, unit(4, 2, 3, 3), order=0, static="rank"),
    row("seeded", seeded, unit(4, 2, 3, 3), order=0, static="rank"),
    row(
        "edges",
        lambda image, x: [
            image.sobel_edges(x),
            *image.image_gradients(x),
            image.total_variation(x),
        ],
        draw(2, 4, 3, 2),
        order=0,
        static="rank",
    ),
    row(
        "similarity",
        lambda image, a, b: [image.psnr(a, b, 1), image.ssim(a, b, 1, filter_size=4)],
        unit(2, 5, 6, 2),
        unit(2, 5, 6, 2),
    ),
    row(
        "multiscale",
        lambda image, a, b: image.ssim_multiscale(a, (3 * a + b) / 4, 1, (0.4, 0.6), 3),
        unit(7, 6, 1),
        unit(7, 6, 1),
        order=0,
        static="rank",
    ),
    Row("suppression", suppressions, (unit(40, 4), unit(40)), F32, 0, False),
    row(
        "suppression_overlaps",
        lambda image, overlaps, scores: image.non_max_suppression_overlaps(
            overlaps, scores, 5, 0.7
        ),
        unit(9, 9),
        unit(9),
        order=0,
        native=False,
    ),
    row(
        "suppression_padded",
        padded_suppression,
        unit(2, 12, 4),
        unit(2, 12),
        order=0,
        native=False,
        static="rank",
    ),
    row(
        "suppression_combined",
        lambda image, boxes, scores: [
            *image.combined_non_max_suppression(boxes, scores, 3, 20, 0.2, 0.3, True, False),
            *image.combined_non_max_suppression(boxes[:, :, :1], scores, 4, 5),
        ],
        draw(2, 9, 3, 4, low=-0.2, high=1.2),
        unit(2, 9, 3),
        order=0,
        native=False,
    ),
    row(
        "drawing",
        lambda image, x, boxes, colors: [
            image.draw_bounding_boxes(x, boxes, c) for c in (colors, None)
        ],
        unit(1, 8, 9, 3),
        np.array([[*BOXES, [-0.5, 0.3, 0.5, 1.5]]], "f"),
        unit(2, 4),
        order=0,
        native=False,
    ),
    Row("distorted_boxes", distorted_boxes, (BOXES[None, 1:2],), F32, 0, False),
    Row("files", files, (unit(9, 12, 3),), F32, 0, False),
]
