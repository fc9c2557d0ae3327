"""`tf.image`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.images.augmentation import (
    random_brightness,
    random_contrast,
    random_flip_left_right,
    random_flip_up_down,
    random_hue,
    random_jpeg_quality,
    random_saturation,
    stateless_random_brightness,
    stateless_random_contrast,
    stateless_random_crop,
    stateless_random_flip_left_right,
    stateless_random_flip_up_down,
    stateless_random_hue,
    stateless_random_jpeg_quality,
    stateless_random_saturation,
)
from headrace._src.library.images.boxes import (
    combined_non_max_suppression,
    non_max_suppression,
    non_max_suppression_overlaps,
    non_max_suppression_padded,
    non_max_suppression_with_scores,
    sample_distorted_bounding_box,
    stateless_sample_distorted_bounding_box,
)
from headrace._src.library.images.colors import (
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_saturation,
    convert_image_dtype,
    grayscale_to_rgb,
    per_image_standardization,
    rgb_to_grayscale,
    rgb_to_yiq,
    rgb_to_yuv,
    yiq_to_rgb,
    yuv_to_rgb,
)
from headrace._src.library.images.files import (
    adjust_jpeg_quality,
    decode_and_crop_jpeg,
    decode_bmp,
    decode_gif,
    decode_image,
    decode_jpeg,
    decode_png,
    decode_webp,
    encode_jpeg,
    encode_png,
    extract_jpeg_shape,
    is_jpeg,
)
from headrace._src.library.images.geometry import (
    central_crop,
    crop_to_bounding_box,
    flip_left_right,
    flip_up_down,
    pad_to_bounding_box,
    resize_with_crop_or_pad,
    rot90,
    transpose,
)
from headrace._src.library.images.measures import (
    image_gradients,
    psnr,
    sobel_edges,
    ssim,
    ssim_multiscale,
    total_variation,
)
from headrace._src.library.images.resizing import ResizeMethod, resize, resize_with_pad
from headrace._src.ops.images.colors import hsv_to_rgb, rgb_to_hsv
from headrace._src.ops.images.cropping import crop_and_resize
from headrace._src.ops.images.drawing import draw_bounding_boxes
from headrace._src.ops.images.glimpses import extract_glimpse
from headrace._src.ops.images.patches import extract_patches
from headrace._src.ops.random import crop as random_crop

__getattr__, __dir__ = _namespaces.hooks(__name__)
