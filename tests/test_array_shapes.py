"""What the array ops work out, and refuse, as the graph is built."""

import tracemalloc

import numpy as np
import pytest

import headrace.compat.v1 as tf


def partial(*shape):
    return tf.placeholder(tf.float32, shape)


SHAPE_ARITHMETIC = {
    "whole": (lambda dims: dims, [None, 3, 4]),
    "items": (lambda dims: [dims[0], dims[1] * dims[2]], [None, 12]),
    "reversed": (lambda dims: tf.concat([dims[::-1], [5]], 0), [4, 3, None, 5]),
    "unstacked": (lambda dims: tf.unstack(dims)[:2], [None, 3]),
    "gathered": (lambda dims: tf.gather(dims, [2, 0]), [4, None]),
    "cast": (lambda dims: tf.cast(dims, tf.int64), [None, 3, 4]),
    "unknown_start": (lambda dims: tf.slice(dims, dims[:1], [2]), [None, None]),
    "broadcast": (lambda dims: tf.broadcast_dynamic_shape(dims, [2, 1, 1, 1]), [2, None, 3, 4]),
}


@pytest.mark.parametrize(("make", "expected"), SHAPE_ARITHMETIC.values(), ids=SHAPE_ARITHMETIC)
def test_partly_known_shapes_pass_through(make, expected):
    assert tf.zeros(make(tf.shape(partial(None, 3, 4)))).shape.as_list() == expected


MISFITS = {
    "reshape": (lambda x: tf.reshape(x, [4, -1]), r"6 elements of shape \[2, 3\] to \[4, -1\]"),
    "expand_dims": (lambda x: tf.expand_dims(x, 3), r"axis 3 is not in \[-3, 3\)"),
    "squeeze": (lambda x: tf.squeeze(x, 0), "cannot squeeze axis 0"),
    "transpose": (lambda x: tf.transpose(x, [0]), "must have rank 1"),
    "broadcast_to": (lambda x: tf.broadcast_to(x, [2, 1]), "cannot broadcast"),
    "ensure_shape": (lambda x: tf.ensure_shape(x, [None, 2]), r"\[2, 3\] and \[\?, 2\]"),
    "fill": (lambda x: tf.fill([2], x), "must have rank 0"),
    "concat": (lambda x: tf.concat([x, x[:, :1]], 0), r"only on axis 0, but are \[2, 3\], \[2, 1"),
    "stack": (lambda x: tf.stack([x, x[:1]]), r"\[2, 3\] and \[1, 3\]"),
    "unstack": (lambda x: tf.unstack(x, 3), "2 and 3"),
    "split": (lambda x: tf.split(x, 2, 1), "3 into 2 equal parts"),
    "split_sizes": (lambda x: tf.split(x, [4, -1], 1), r"3 into sizes \[4, -1\]"),
    "tile": (lambda x: tf.tile(x, [2]), "must have rank 1"),
    "pad": (lambda x: tf.pad(x, [[1, 1]]), "2 and 1"),
    "reflect": (lambda x: tf.pad(x, [[2, 0], [0, 0]], "REFLECT"), r"2 by \[2, 0\]"),
    "slice": (lambda x: tf.slice(x, [0, 1], [1, 3]), "begin 1 and size 3"),
    "gather_nd": (lambda x: tf.gather_nd(x, [[0, 0, 0]]), "length 3 do not fit"),
    "scatter_nd": (lambda x: tf.scatter_nd([[0]], x, [4, 3]), r"\[1, 3\] and \[2, 3\]"),
    "segments": (lambda x: tf.unsorted_segment_sum(x, [0], 2), r"\[2\] and \[1\]"),
    "top_k": (lambda x: tf.nn.top_k(x, 4), "top 4 of 3"),
    "repeat": (lambda x: tf.repeat(x, [1, 2], 1), "2 and 3"),
    "diag_part": (lambda x: tf.linalg.diag_part(x, k=3), "has no diagonals"),
}


@pytest.mark.parametrize(("op", "message"), MISFITS.values(), ids=MISFITS)
def test_misfit_is_refused_as_soon_as_it_is_known(op, message, jit):
    with pytest.raises(ValueError, match=message):
        op(partial(2, 3))
    x = tf.placeholder(tf.float32)
    with tf.Session() as session, pytest.raises(tf.errors.InvalidArgumentError, match=message):
        session.run(op(x), {x: np.zeros((2, 3))})


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: tf.zeros([None, 3]), TypeError),
        (lambda: tf.zeros([2.5]), TypeError),
        (lambda: tf.zeros([-1, 3]), ValueError),
        (lambda: tf.zeros(partial(None, 3).shape), ValueError),
        (lambda: tf.reshape(partial(6), [-1, -1]), ValueError),
        (lambda: tf.range(0, 5, 0), ValueError),
        (lambda: tf.range(5, 0), ValueError),
        (lambda: tf.one_hot([1], 2, 1.0, 0), TypeError),
        (lambda: tf.one_hot([1.0], 2), TypeError),
        (lambda: tf.concat(1, [partial(2), partial(2)]), ValueError),
        (lambda: tf.stack([partial(2), tf.constant([1, 2])]), TypeError),
        (lambda: tf.unstack(partial(None)), ValueError),
        (lambda: tf.pad(partial(2), [[1, 1]], "EDGE"), ValueError),
    ],
)
def test_bad_arguments(make, error):
    with pytest.raises(error):
        make()


def test_known_shapes_need_nothing_fed():
    x = partial(2, 3)
    with tf.Session() as session:
        results = session.run([tf.shape(x), tf.size(x), tf.rank(x), tf.ones_like(x)])
    np.testing.assert_equal(results, [[2, 3], 6, 2, np.ones((2, 3))])


def test_large_zeros_take_no_memory():
    tracemalloc.start()
    try:
        zeros = tf.zeros([1 << 14, 1 << 14])
        tensors = [zeros, tf.ones_like(zeros), tf.fill(zeros.shape, 2.0), tf.eye(1 << 14)]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert [x.shape.num_elements() for x in tensors] == [1 << 28] * 4
    assert peak < 1 << 24


def test_static_value_of_a_long_chain():
    x = tf.constant([1.0, 2.0])
    for _ in range(1500):
        x = tf.negative(x)
    assert tf.get_static_value(tf.reverse(x, [0])).tolist() == [2.0, 1.0]


def test_static_value_is_none_unless_all_is_constant():
    dims = tf.shape(partial(None, 3))
    defaulted, random = tf.placeholder_with_default(1, ()), tf.random_uniform([])
    for x in (dims, defaulted + 1, random, tf.Variable(1), tf.gather([1.0], 1)):
        assert tf.get_static_value(x) is None
    assert tf.get_static_value(dims, partial=True).tolist() == [None, 3]
    assert tf.get_static_value(tf.cast(dims[1], tf.float32) / 2) == 1.5
    assert tf.get_static_value([1]) == [1]


def test_broadcast_static_shape():
    shape = tf.broadcast_static_shape(tf.TensorShape([None, 1]), tf.TensorShape([2, 1, 3]))
    assert shape.as_list() == [2, None, 3]


def test_channels_first_blocks_match_channels_last():
    images = np.arange(48).reshape(1, 4, 6, 2)
    folded = tf.space_to_depth(images.transpose(0, 3, 1, 2), 2, data_format="NCHW")
    unfolded = tf.depth_to_space(folded, 2, data_format="NCHW")
    with tf.Session() as session:
        first, back, last = session.run([folded, unfolded, tf.space_to_depth(images, 2)])
    np.testing.assert_equal(first.transpose(0, 2, 3, 1), last)
    np.testing.assert_equal(back.transpose(0, 2, 3, 1), images)


def test_none_in_a_shape_gets_advice():
    with pytest.raises(TypeError, match=r"not known yet, use tf\.shape"):
        tf.zeros([None, 2])
