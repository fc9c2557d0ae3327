"""Nodes that only old, quantized or served graphs have."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.test_graph_import import FLOAT, const, function, imported, node, placeholder

pytestmark = pytest.mark.usefixtures("jit")


def test_quantized_weights():
    quint8 = {"type": 12}
    tensor = {"dtype": 12, "tensor_shape": {"dim": [{"size": 3}]}, "tensor_content": b"\0\x33\xff"}
    session = imported(
        node("q", "Const", dtype=quint8, value={"tensor": tensor}),
        const("low", -1.0),
        const("high", 4.0),
        node("w", "Dequantize", "q", "low", "high", T=quint8, mode=b"MIN_FIRST"),
    )
    np.testing.assert_allclose(session.run("w:0"), [-1, 0, 4], atol=1e-6)


@pytest.mark.parametrize("version", ["", "V2"])
def test_a_tensor_array_whose_first_flow_is_zero(version):
    def step(name, action, *inputs, **attrs):
        return node(name, f"TensorArray{action}{version}", "array", *inputs, **attrs)

    session = imported(
        *(const(name, x) for name, x in {"n": 3, "flow": 0.0, "i": 2, "first": [1, 0]}.items()),
        *(const("rows", [5.0, 6.0]), const("all", [0, 1, 2]), placeholder("x")),
        node("array", f"TensorArray{version}", "n", dtype=tf.float32),
        step("at_first", "Size", "flow"),
        step("two", "Scatter", "first", "rows", "flow", **FLOAT),
        step("size", "Size", "two"),
        step("three", "Write", "i", "x", "two", **FLOAT),
        step("item", "Read", "i", "three", dtype=tf.float32),
        step("stacked", "Gather", "all", "three", dtype=tf.float32),
        node("unpacked", "TensorArrayUnpack", "array", "stacked", "flow", **FLOAT),
        node("packed", "TensorArrayPack", "array", "unpacked", dtype=tf.float32),
        producer=15,
    )
    *scalars, packed = session.run(["at_first:0", "size:0", "item:0", "packed:0"], {"x:0": 7})
    assert (scalars, packed.tolist()) == ([3, 3, 7], [6, 5, 7])


def test_a_batched_function_is_called_for_each_request():
    types = {"Tin": [tf.float32], "Tcaptured": [], "Tout": [tf.float32]}
    session = imported(
        placeholder("x"),
        node("y", "BatchFunction", "x", f={"func": {"name": "f"}}, **types),
        functions=[function("f", [node("n", "Neg", "x", **FLOAT)], "n:y:0")],
    )
    assert session.run("y:0", {"x:0": [1, 2]}).tolist() == [-1, -2]


def test_device_index():
    indices = [tf.raw_ops.DeviceIndex(device_names=x) for x in (["GPU", "CPU", "TPU"], ["GPU"] * 2)]
    assert tf.Session().run(indices) == [1, 2]


def test_a_program_for_xla_is_refused_in_plain_words():
    with pytest.raises(tf.errors.UnimplementedError, match="StableHLO"):
        imported(node("y", "XlaCallModule")).run("y:0")


def test_an_optional_of_several_dtypes():
    x = tf.placeholder(tf.float32, [2])
    optional = tf.raw_ops.OptionalFromValue(components=[x, tf.cast(x, tf.int64) * 2**40, x[0]])
    parts = tf.raw_ops.OptionalGetValue(
        optional=optional,
        output_types=[tf.float32, tf.int64, tf.float32],
        output_shapes=[[2], [2], []],
    )
    has = [tf.raw_ops.OptionalHasValue(optional=o) for o in (optional, tf.raw_ops.OptionalNone())]
    found = [each.tolist() for each in tf.Session().run([*parts, *has], {x: [1.5, 2]})]
    assert found == [[1.5, 2], [2**40, 2**41], 1.5, True, False]


def test_a_loop_over_ragged_rows():
    rows = tf.raw_ops.RaggedTensorToVariant(
        rt_nested_splits=[tf.constant([0, 2, 2, 3], tf.int64)],
        rt_dense_values=[1.0, 2.0, 3.0],
        batched_input=True,
    )
    items = tf.raw_ops.TensorListFromTensor(tensor=rows, element_shape=-1)

    def add_row(index, total):
        item = tf.raw_ops.TensorListGetItem(
            input_handle=items, index=index, element_shape=-1, element_dtype=tf.variant
        )
        _, row = tf.raw_ops.RaggedTensorFromVariant(
            encoded_ragged=item, input_ragged_rank=0, output_ragged_rank=0, Tvalues=tf.float32
        )
        return index + 1, tf.reshape(total * 10 + tf.reduce_sum(row), [])

    assert tf.Session().run(tf.while_loop(lambda n, _: n < 3, add_row, [0, 0.0]))[1] == 303


def test_approximate_top_k_is_exact():
    x = [[3.0, 0.0], [1.0, 5.0], [2.0, 4.0]]
    found = tf.raw_ops.ApproxTopK(input=x, k=2, reduction_dimension=0, is_max_k=False)
    assert [y.tolist() for y in tf.Session().run(found)] == [[[1, 0], [2, 4]], [[1, 0], [2, 2]]]


def test_the_buckets_of_tensorflow_transform():
    buckets = tf.raw_ops.BoostedTreesBucketize(
        float_values=[[0, 1, 1.5, 2, 3, 9], [7.0]], bucket_boundaries=[[1.0, 2, 3], [5.0]]
    )
    assert [x.tolist() for x in tf.Session().run(buckets)] == [[0, 0, 1, 1, 2, 2], [0]]


def test_the_optional_of_an_iterator():
    with tf.Graph().as_default() as source:
        optional = tf.data.make_one_shot_iterator(
            tf.data.Dataset.range(7, 8)
        ).get_next_as_optional()
        names = [optional.has_value().name, optional.get_value().name]
    tf.import_graph_def(source.as_graph_def(), name="")
    session = tf.Session()
    assert session.run(names) == [True, 7]
    assert not session.run(names[0])
