"""TensorFlow runs our graphs of ops in forms that its own ops of those types refuse."""

import pickle

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.graph_files import GraphFile


def fed(value, dtype=None):
    return tf.placeholder_with_default(tf.constant(value, dtype), np.shape(value))


def assigned(use_resource):
    variable = tf.Variable([1, 2, 3], use_resource=use_resource)
    with tf.control_dependencies([variable.initializer]):
        return variable[1].assign(5)


FORMS = {
    "mixed_slice": lambda: tf.slice([1, 2, 3], fed([1], tf.int64), [-1]),
    "wide_axis": lambda: tf.split([1, 2], 2, fed(0, tf.int64))[1],
    "odd_one_hot": lambda: tf.one_hot(fed([1], tf.uint16), fed(3, tf.int64)),
    "lone_index": lambda: tf.scatter_nd([1], 2, fed([3], tf.int64)),
    "lone_update": lambda: tf.tensor_scatter_nd_add(fed([1, 2]), [1], 3),
    "reference_item": lambda: assigned(False),
    "resource_item": lambda: assigned(True),
    "scalar_shape": lambda: tf.zeros(fed(3)),
    "channels_first": lambda: tf.space_to_depth(fed(np.eye(2)[None, None]), 2, data_format="NCHW"),
    "narrow_remainder": lambda: tf.truncatemod(fed([-7], tf.int8), 3),
    "integer_quotient": lambda: tf.realdiv(fed([-7]), 2),
    "unsigned_product": lambda: tf.matmul(fed([[200]], tf.uint8), fed([[2]], tf.uint8)),
    "half_counts": lambda: tf.bincount(fed([1, 2], tf.int64), None, 5, 5, tf.float16),
    "half_where": lambda: tf.where(fed([0, 1], tf.float16)),
}


def written(build):
    with tf.Graph().as_default() as graph, tf.Session() as session:
        result = tf.identity(build())
        serialized = graph.as_graph_def().SerializeToString()
        return GraphFile(serialized, {}, [result.name], session.run([result]))


@pytest.fixture(scope="module")
def answers(ask_tensorflow):
    files = {name: written(build) for name, build in FORMS.items()}
    results = ask_tensorflow("file_results", [pickle.dumps(item) for item in files.items()])
    return dict(zip(files, zip(results.values(), files.values(), strict=True), strict=True))


@pytest.mark.parametrize("name", FORMS)
def test_form(name, answers):
    results, file = answers[name]
    assert not isinstance(results, str), results
    np.testing.assert_array_equal(results[0], file.expected[0], strict=True)
