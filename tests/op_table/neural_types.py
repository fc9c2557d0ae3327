"""Neural-network op types that no public function makes."""

import numpy as np

from tests.op_table.row import Row, draw, positive

POOL = {"ksize": [1, 3, 2, 1], "strides": [1, 2, 1, 1], "padding": "SAME"}
NORM = (draw(2, 3, 2, 3), draw(3), draw(3), draw(3), positive(3))


def row(build, *inputs, gradient_order=0, **fields):
    return Row(build.__name__, build, inputs, ("float32",), gradient_order, **fields)


def batch_norm_versions(tf, x, scale, offset, mean, variance):
    inputs = {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": variance}
    return [
        tf.raw_ops.FusedBatchNorm(**inputs, is_training=False).y,
        tf.raw_ops.FusedBatchNormV2(**inputs, epsilon=0.1).y,
    ]


def batch_norm_grads(tf, x, scale, offset, mean, variance):
    inputs = {"x": x, "scale": scale, "offset": offset, "mean": mean, "variance": variance}
    y, *moments = tf.raw_ops.FusedBatchNormV2(**inputs, exponential_avg_factor=0.25)
    reserves = {"reserve_space_1": moments[2], "reserve_space_2": moments[3]}
    return [
        *moments,
        *tf.raw_ops.FusedBatchNormGrad(y_backprop=y * y, x=x, scale=scale, **reserves),
    ]


def max_pool_v2(tf, x, ksize):
    return tf.raw_ops.MaxPoolV2(input=x, **POOL | {"ksize": ksize})


def recorded_maxima(tf, x):
    results = []
    for includes_batch in (False, True):
        attrs = POOL | {"include_batch_in_index": includes_batch}
        y, argmax = tf.raw_ops.MaxPoolWithArgmax(input=x, **attrs)
        results.append(tf.raw_ops.MaxPoolGradWithArgmax(input=x, grad=y, argmax=argmax, **attrs))
    return results


def integer_argmax(tf, x):
    return list(tf.raw_ops.MaxPoolWithArgmax(input=x, Targmax=tf.int32, **POOL))


def shapes_from_tensors(tf, x, filters):
    attrs = {"strides": [1, 2, 1, 1], "padding": "SAME"}
    y = tf.raw_ops.Conv2D(input=x, filter=filters, **attrs)
    attrs |= {"filter": filters, "out_backprop": y}
    return [
        tf.raw_ops.Conv2DBackpropInput(input_sizes=tf.shape(x)[1:3], **attrs),
        tf.raw_ops.Conv2DBackpropInputV2(input=x, **attrs),
        tf.raw_ops.Conv2DBackpropFilterV2(input=x, **attrs),
    ]


def generic_conv(tf, x, filters):
    return tf.raw_ops.Conv(
        input=x, filter=filters, strides=[1, 2, 1, 1], padding="SAME", batch_dims=2
    )


def padded_conv(tf, x, filters):
    attrs = {"paddings": [[0, 0], [1, 2], [2, 0], [0, 0]], "strides": [1, 2, 1, 1]}
    return tf.raw_ops.FusedPadConv2D(
        input=x, filter=filters, mode="REFLECT", padding="SAME", **attrs
    )


def resized_conv(tf, x, filters):
    attrs = {"paddings": [[0, 0], [1, 2], [2, 0], [0, 0]], "strides": [1] * 4, "padding": "VALID"}
    return tf.raw_ops.FusedResizeAndPadConv2D(
        input=x, size=[5, 7], filter=filters, mode="SYMMETRIC", resize_align_corners=True, **attrs
    )


def old_spellings(tf, x, bias):
    dealt = tf.raw_ops.SpaceToBatch(input=x, paddings=[[1, 0], [0, 0]], block_size=2)
    return [
        tf.raw_ops.BatchToSpace(input=dealt, crops=[[0, 1], [1, 0]], block_size=2),
        tf.raw_ops.BiasAddV1(value=x, bias=bias),
        tf.raw_ops.SoftplusGrad(gradients=x * bias, features=x),
        tf.raw_ops.InTopK(predictions=x[0, 0], targets=[2, 0], k=2),
        tf.raw_ops.Cross(a=x, b=x * bias),
    ]


def data_formats(tf, axes, pairs):
    return [
        tf.raw_ops.DataFormatDimMap(x=axes),
        tf.raw_ops.DataFormatDimMap(x=axes, src_format="NCDHW", dst_format="NDHWC"),
        tf.raw_ops.DataFormatVecPermute(x=axes),
        tf.raw_ops.DataFormatVecPermute(x=pairs, dst_format="CWHN"),
    ]


def nth_element(tf, x):
    return [tf.raw_ops.NthElement(input=x, n=1, reverse=reverse) for reverse in (False, True)]


def einsum_onto_diagonal(tf, a, b):
    return tf.raw_ops.Einsum(inputs=[a, b], equation="...ij,j->i...i")


def broadcast_labels(tf, logits, labels):
    return list(tf.raw_ops.SoftmaxCrossEntropyWithLogits(features=logits, labels=labels))


ROWS = [
    row(
        batch_norm_versions,
        *NORM[:3],
        np.float32([1, 0, 2]),
        np.float32([3, 1, 2]),
        gradient_order=2,
    ),
    row(batch_norm_grads, *NORM),
    row(max_pool_v2, draw(1, 5, 4, 2), np.int32([1, 2, 3, 1]), gradient_order=2),
    row(recorded_maxima, draw(2, 5, 4, 2), gradient_order=2),
    row(integer_argmax, np.int32(np.arange(40).reshape(2, 5, 4, 1) % 3 - 2)),
    row(shapes_from_tensors, draw(2, 5, 4, 2), draw(2, 3, 2, 3)),
    row(generic_conv, draw(2, 2, 5, 4, 2), draw(2, 3, 2, 3)),
    row(padded_conv, draw(1, 5, 4, 2), draw(2, 3, 2, 3)),
    row(resized_conv, draw(1, 3, 4, 2), draw(2, 3, 2, 3)),
    row(old_spellings, draw(2, 3, 2, 3), draw(3), gradient_order=1),
    row(data_formats, np.int32([-4, 3, 1, -2]), np.int32([[1, 2], [3, 4]])),
    row(nth_element, draw(2, 5), gradient_order=1, native=False),
    row(einsum_onto_diagonal, draw(2, 3, 4), draw(4), gradient_order=2),
    row(broadcast_labels, draw(2, 3), positive(1, 3), needs_static="rank"),
]
