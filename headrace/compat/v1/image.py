"""`tf.compat.v1.image`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.images.augmentation import (
    random_brightness,
    random_contrast,
    random_flip_left_right,
    random_flip_up_down,
    random_hue,
    random_jpeg_quality,
    random_saturation,
)
from headrace._src.library.images.boxes import (
    combined_non_max_suppression,
    non_max_suppression,
    non_max_suppression_overlaps,
    non_max_suppression_padded,
    non_max_suppression_with_scores,
    sample_distorted_bounding_box_v1 as sample_distorted_bounding_box,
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
    resize_with_crop_or_pad as resize_image_with_crop_or_pad,
    rot90,
    transpose,
    transpose as transpose_image,
)
from headrace._src.library.images.measures import (
    image_gradients,
    psnr,
    sobel_edges,
    ssim,
    ssim_multiscale,
    total_variation,
)
from headrace._src.library.images.resizing import (
    ResizeMethodV1 as ResizeMethod,
    resize_v1 as resize,
    resize_v1 as resize_images,
    resize_with_pad_v1 as resize_image_with_pad,
)
from headrace._src.ops.images.colors import hsv_to_rgb, rgb_to_hsv
from headrace._src.ops.images.cropping import crop_and_resize_v1 as crop_and_resize
from headrace._src.ops.images.drawing import draw_bounding_boxes_v1 as draw_bounding_boxes
from headrace._src.ops.images.glimpses import extract_glimpse_v1 as extract_glimpse
from headrace._src.ops.images.patches import extract_image_patches, extract_patches
from headrace._src.ops.images.resizing import (
    resize_area,
    resize_bicubic,
    resize_bilinear,
    resize_nearest_neighbor,
)
from headrace._src.ops.random import crop as random_crop

__getattr__, __dir__ = _namespaces.hooks(__name__)
