import numpy as np
import pytest
from numpy.testing import assert_allclose

import headrace.compat.v1 as tf


def run(fetches):
    return tf.Session().run(fetches)


def rows():
    return tf.IndexedSlices(tf.constant([[3.0], [-4.0]]), tf.constant([2, 0]), tf.constant([5, 1]))


def test_sparse_tensors_stay_sparse():
    sparse = rows()
    by_value, by_norm = tf.clip_by_value(sparse, -1, 2), tf.clip_by_norm(sparse, 2.5)
    assert by_value.indices is by_norm.indices is sparse.indices
    assert_allclose(run([by_value.values, by_norm.values]), [[[2], [-1]], [[1.5], [-2]]])


def test_global_norm(jit):
    (sparse, nothing, dense), norm = tf.clip_by_global_norm((rows(), None, [12.0]), 6.5)
    assert nothing is None
    assert_allclose(run(norm), 13)
    assert_allclose(run(sparse.values), [[1.5], [-2]], 1e-6)
    assert_allclose(run(dense), [6], 1e-6)
    assert_allclose(run(tf.clip_by_global_norm([[8.0]], 1.0, use_norm=4.0)[0]), [[2]])


def test_extreme_global_norms(jit):
    assert np.isnan(run(tf.clip_by_global_norm([[np.inf], [1.0]], 1.0)[0])).all()
    assert_allclose(run(tf.clip_by_global_norm([[0.0]], 1.0)[0]), [[0]])


@pytest.mark.parametrize("limit", [np.inf, np.float64(np.inf)], ids=["float", "float64"])
def test_an_infinite_limit_clips_nothing(limit, jit):
    x = tf.constant([3.0, -4.0])
    clipped = [tf.clip_by_norm(x, limit), tf.clip_by_global_norm([x], tf.constant(limit))[0][0]]
    assert_allclose(run(clipped), [[3, -4]] * 2)
    assert_allclose(run(tf.gradients(clipped, x)), [[2, 2]])


def test_a_negative_limit_is_zero():
    assert_allclose(run(tf.clip_by_norm([3.0, -4.0], -1.0)), [0, 0])


def test_norms_along_axes():
    x = [[3.0, 4.0], [0.3, 0.4], [0.0, 0.0]]
    assert_allclose(run(tf.clip_by_norm(x, 1.0, [1])), [[0.6, 0.8], [0.3, 0.4], [0, 0]], 1e-6)
    assert_allclose(run(tf.clip_by_average_norm([3.0, 4.0], 0.5)), [0.6, 0.8], 1e-6)


def test_bad_arguments():
    with pytest.raises(ValueError):
        tf.clip_by_value([1.0], [0.0, 0.0], 2.0)
    with pytest.raises(ValueError):
        tf.clip_by_norm([1.0], [[1.0, 2.0]])
    with pytest.raises(TypeError):
        tf.global_norm(tf.constant([1.0]))
