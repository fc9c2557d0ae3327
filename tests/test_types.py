"""Shapes, dtypes, and how Python values become tensors."""

import pickle

import numpy as np
import pytest

import headrace.compat.v1 as tf

Shape = tf.TensorShape


def test_shape_algebra():
    shape = Shape([None, 3])
    assert (shape.rank, shape[0], shape[1], shape[1:].as_list()) == (2, None, 3, [3])
    assert shape.merge_with([2, None]) == [2, 3]
    assert ([1] + shape + [4]).as_list() == [1, None, 3, 4]  # noqa: RUF005
    assert shape.most_specific_compatible_shape([2, 4]).as_list() == [None, None]
    assert shape.is_compatible_with(None) and not shape.is_compatible_with([3])
    assert (shape.num_elements(), Shape([]).num_elements()) == (None, 1)
    assert Shape(None).with_rank(1).as_list() == [None]
    assert pickle.loads(pickle.dumps(shape)) == shape
    assert [str(Shape(x)) for x in (None, [], [1], shape)] == [
        "<unknown>",
        "()",
        "(1,)",
        "(None, 3)",
    ]


@pytest.mark.parametrize(
    ("mistake", "error"),
    [
        (lambda: Shape([-1]), ValueError),
        (lambda: Shape([1.5]), TypeError),
        (lambda: Shape(None).as_list(), ValueError),
        (lambda: len(Shape(None)), ValueError),
        (lambda: Shape([2]).merge_with([3]), ValueError),
        (lambda: Shape([2]).with_rank(2), ValueError),
        (lambda: Shape([2])[1], IndexError),
    ],
)
def test_shape_errors(mistake, error):
    with pytest.raises(error):
        mistake()


def test_tf1_shapes_hold_dimensions():
    tf.disable_v2_tensorshape()
    unknown, three = shape = Shape([None, 3])
    assert (unknown.value, (three * 2).value, (unknown + 1).value, int(three)) == (None, 6, None, 3)
    assert (str(shape), repr(three)) == ("(?, 3)", "Dimension(3)")
    assert tf.zeros([three, 2]).shape.as_list() == [3, 2]
    assert (tf.constant(2.0) * 2).shape == []


def test_dtypes():
    for alias in ("float32", np.float32, np.dtype("float32"), float, 1, tf.float32):
        assert tf.as_dtype(alias) == tf.float32
    assert [tf.as_dtype(x) for x in (bool, np.dtype("U3"), "half")] == [tf.bool, tf.string, tf.half]
    assert (tf.uint8.max, tf.int16.min, tf.bfloat16.size) == (255, -32768, 2)
    assert tf.complex64.real_dtype == tf.float32 != tf.float64
    assert (repr(tf.int32), str(tf.int32)) == ("tf.int32", "<dtype: 'int32'>")
    assert pickle.loads(pickle.dumps(tf.bool)) == tf.bool
    with pytest.raises(TypeError):
        tf.as_dtype("float33")


@pytest.mark.parametrize(
    ("value", "dtype", "shape"),
    [
        (1, "int32", []),
        (2**40, "int64", []),
        ([1, 2.5], "float32", [2]),
        ([], "float32", [0]),
        (1j, "complex128", []),
        ([[True]], "bool", [1, 1]),
        (["a", b"b"], "string", [2]),
        (np.float64(1), "float64", []),
        (np.zeros((2, 0), np.uint8), "uint8", [2, 0]),
        ([np.float32(1), np.float32(2)], "float32", [2]),
        (range(3), "int32", [3]),
        (Shape([2, 3]), "int32", [2]),
    ],
)
def test_default_dtypes(value, dtype, shape):
    tensor = tf.convert_to_tensor(value)
    assert (tensor.dtype.name, tensor.shape.as_list()) == (dtype, shape)


@pytest.mark.parametrize(
    ("value", "dtype", "error"),
    [
        (1.5, "int32", TypeError),
        ("a", "float32", TypeError),
        (1, "string", TypeError),
        (1, "bool", TypeError),
        (None, None, ValueError),
        ([[1], [2, 3]], None, ValueError),
        (object(), None, TypeError),
        (["a", 1], None, TypeError),
    ],
)
def test_refused_conversions(value, dtype, error):
    with pytest.raises(error):
        tf.convert_to_tensor(value, dtype)


def test_python_values_follow_the_tensor_beside_them():
    x = tf.constant(1, tf.float64)
    assert (
        (x * 2).dtype == (np.float32(2) * x).dtype == tf.convert_to_tensor([1, x]).dtype == x.dtype
    )
    assert tf.convert_to_tensor(1.5, preferred_dtype=tf.int32).dtype == tf.float32
    with pytest.raises(TypeError):
        x + tf.constant(1.0)
    with pytest.raises(ValueError):
        tf.convert_to_tensor(x, tf.float32)


def test_constants_are_copied_and_filled():
    array, session = np.arange(2), tf.Session()
    copied = tf.constant(array)
    array[:] = 9
    assert session.run(copied).tolist() == [0, 1]
    assert session.run(tf.constant([1, 2], shape=[2, 2])).tolist() == [[1, 2], [2, 2]]
    assert session.run(tf.constant("a\0")) == b"a\0"
    with pytest.raises(TypeError):
        tf.compat.v2.constant([1, 2], shape=[2, 2])
