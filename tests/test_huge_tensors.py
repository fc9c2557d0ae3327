"""Tensors of over 2**31 elements, where a 32-bit offset would wrap. Each test takes up to 7 GB."""

import os

import numpy as np
import pytest

import headrace.compat.v1 as tf

ROWS, COLUMNS = 2**16 + 3, 2**15 + 1
SIZE, LAST = ROWS * COLUMNS, ROWS - 1
MEMORY = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(MEMORY < 16e9, reason="needs 16 GB of memory"),
    pytest.mark.usefixtures("jit"),
]


def run(function, *others, dtype="int8", shape=(ROWS, COLUMNS)):
    """The function of zeros that start with a 1 and end with a 5, and of `others`."""
    array = np.zeros(shape, dtype)
    array.flat[0], array.flat[-1] = 1, 5
    feeds = {tf.placeholder(x.dtype, x.shape): x for x in (array, *map(np.asarray, others))}
    with tf.Session() as session:
        return session.run(function(*feeds), feeds)


def marks(array):
    """The values that are not zero, by flat position."""
    flat = array.reshape(-1)
    return {int(at): flat[at].item() for at in np.flatnonzero(flat.view(bool))}


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x: x + x, {0: 2, SIZE - 1: 10}),
        (lambda x: x[::-1], {COLUMNS - 1: 5, SIZE - COLUMNS: 1}),
        (lambda x: tf.pad(x, [[1, 0], [0, 0]]), {COLUMNS: 1, SIZE + COLUMNS - 1: 5}),
        (lambda x: tf.concat([x, x[-1:]], 0), {0: 1, SIZE - 1: 5, SIZE + COLUMNS - 1: 5}),
        (lambda x: tf.reshape(x, [-1])[SIZE - 3 :] * 2, {2: 10}),
        (lambda x: tf.transpose(x[:, -2:]) * 2, {2 * ROWS - 1: 10}),
        (lambda x: tf.reduce_sum(x), {0: 6}),
        (lambda x: tf.reduce_max(x, 0), {0: 1, COLUMNS - 1: 5}),
        (lambda x: tf.reduce_any(x > 1, 1), {LAST: True}),
    ],
    ids="add reverse pad concat slice transpose sum columns rows".split(),
)
def test_the_last_element_is_reached(function, expected):
    assert marks(np.asarray(run(function))) == expected


def test_a_position_past_the_range_of_int32():
    assert run(lambda x: tf.argmax(tf.reshape(x, [-1]))) == SIZE - 1


def test_int32_indices_reach_past_the_range_of_int32():
    def look_up(x, row, place):
        return tf.gather(x, row)[-1], tf.gather_nd(x, place), x[row, -1]

    assert run(look_up, np.int32(LAST), np.int32([LAST, COLUMNS - 1])) == (5, 5, 5)


def test_a_scatter_by_int32_coordinates():
    found = run(tf.tensor_scatter_nd_add, np.int32([[LAST, COLUMNS - 2]]), np.int8([3]))
    assert marks(found) == {0: 1, SIZE - 2: 3, SIZE - 1: 5}


def test_a_product_of_over_two_gigabytes():
    ones = np.ones((2**13, 2), "float32")
    found = run(tf.matmul, ones, dtype="float32", shape=(ROWS, 2**13))
    assert (found[-1].tolist(), found.sum()) == ([5, 5], 12)


def test_a_size_that_int32_cannot_hold_is_an_error():
    assert run(lambda x: tf.size(x, out_type="int64")) == SIZE
    for function in (tf.size, lambda x: tf.shape(tf.reshape(x, [-1]))):
        with pytest.raises((ValueError, tf.errors.InvalidArgumentError), match="int32"):
            run(function)
