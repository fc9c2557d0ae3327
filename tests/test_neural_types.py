"""Neural-network op types that only files hold, and the errors of the wider families."""

import numpy as np
import pytest
from google.protobuf import text_format
from numpy.testing import assert_allclose

import headrace.compat.v1 as tf
from tests.variable_kinds import started_session

RNG = np.random.default_rng(0)
X, W, DY = (np.float32(RNG.normal(size=s)) for s in [(2, 4, 5, 3), (2, 2, 3, 3), (2, 4, 5, 3)])
A, B, C, D = np.float32(RNG.uniform(0.5, 2, (4, 3)))
SLIDING = {"strides": "list { i: [1, 1, 1, 1] }", "padding": "s: 'SAME'"}


def imported(op_type, inputs, producer=1000, **attrs):
    """The outputs of one node, whose attributes are given as text."""
    with tf.Graph().as_default() as graph:
        names = [tf.placeholder(tf.float32).op.name for _ in inputs]
    graph_def = graph.as_graph_def()
    graph_def.versions.producer = producer
    node = graph_def.node.add(name="node", op=op_type, input=names)
    for key, value in {"T": "type: DT_FLOAT", **attrs}.items():
        text_format.Parse(value, node.attr[key])
    given = {name: tf.constant(x) for name, x in zip(names, inputs, strict=True)}
    return tf.import_graph_def(graph_def, given, ["node"])[0].outputs


def fused(op_type, operands, args, steps, **attrs):
    if op_type == "_FusedConv2D":
        attrs["TArgs"] = f"list {{ type: [{', '.join(['DT_FLOAT'] * len(args))}] }}"
    attrs |= {"num_args": f"i: {len(args)}", "fused_ops": f"list {{ s: {steps} }}"}
    return imported(op_type, [*operands, *args], **attrs)


def assert_same(actual, expected):
    with tf.Session() as session:
        for pair in zip(*session.run([list(actual), list(expected)]), strict=True):
            assert_allclose(*pair, rtol=1e-5, atol=1e-5)


def test_fused_convolution_and_matmul(jit):
    y, rows = tf.nn.conv2d(X, W, [1] * 4, "SAME"), X[0, 0]
    actual = [
        *fused("_FusedConv2D", [X, W], [A], ["BiasAdd", "Relu6"], **SLIDING),
        *fused(
            "_FusedConv2D",
            [X, W],
            [A, B, C, D],
            ["FusedBatchNorm", "Elu"],
            epsilon="f: 0.5",
            **SLIDING,
        ),
        *fused(
            "_FusedMatMul",
            [rows, W[0, 0]],
            [A],
            ["BiasAdd", "LeakyRelu"],
            transpose_b="b: true",
            leakyrelu_alpha="f: 0.4",
        ),
    ]
    expected = [
        tf.nn.relu6(y + A),
        tf.nn.elu((y - C) / np.sqrt(D + 0.5) * A + B),
        tf.nn.leaky_relu(rows @ W[0, 0].T + A, 0.4),
    ]
    assert_same(actual, expected)


def test_fused_types_of_other_devices(jit):
    y = tf.nn.depthwise_conv2d(X, W[..., :1], [1] * 4, "SAME") + A
    attrs = {"U": "type: DT_FLOAT", "is_training": "b: false", "epsilon": "f: 0.5"}
    attrs |= {"num_side_inputs": "i: 1", "activation_mode": "s: 'Relu'"}
    actual = [
        *fused(
            "_FusedDepthwiseConv2dNative", [X, W[..., :1]], [A, B], ["BiasAdd", "Prelu"], **SLIDING
        ),
        imported("_FusedBatchNormEx", [X, A, B, C, D, DY], **attrs)[0],
    ]
    normalized = (X - C) / np.sqrt(D + 0.5) * A + B
    assert_same(actual, [tf.where(y > 0, y, y * B), tf.nn.relu(normalized + DY)])


def test_an_unknown_fused_step_is_named():
    (y,) = fused("_FusedConv2D", [X, W], [A], ["BiasAdd", "Requantize"], **SLIDING)
    with pytest.raises(tf.errors.OpError, match="Requantize"):
        tf.Session().run(y)


@pytest.mark.parametrize("scales", [False, True])
def test_global_normalization(scales):
    attrs = {"variance_epsilon": "f: 0.5", "scale_after_normalization": f"b: {int(scales)}"}
    inputs = x, mean, variance, beta, gamma = list(map(tf.constant, (X, A, B, C, D)))
    y = (x - mean) / tf.sqrt(variance + 0.5) * (gamma if scales else 1) + beta
    grads = tf.gradients(y, inputs, tf.constant(DY), unconnected_gradients="zero")
    name = "BatchNormWithGlobalNormalization"
    assert_same(imported(name, [X, A, B, C, D], 8, **attrs), [y])
    assert_same(imported(f"{name}Grad", [X, A, B, D, DY], 8, **attrs), grads)


def test_old_top_k_and_volume_gradients():
    assert_same(imported("TopK", [X], 6, k="i: 2"), tf.nn.top_k(X, 2))
    arrays, attrs = [X[None], W[None], DY[None]], SLIDING | {"strides": "list { i: [1,1,1,1,1] }"}
    x, w, dy = map(tf.constant, arrays)
    actual = [imported(f"Conv3DBackprop{to}", arrays, 9, **attrs)[0] for to in ("Input", "Filter")]
    assert_same(actual, tf.gradients(tf.nn.conv3d(x, w, [1] * 5, "SAME"), [x, w], dy))


def block_lstm(length, x):
    state, weights = np.ones((2, 3), "f"), np.ones((7, 12), "f")
    peepholes = dict.fromkeys(("wci", "wcf", "wco"), A)
    return tf.raw_ops.BlockLSTM(
        seq_len_max=length, x=x, cs_prev=state, h_prev=state, w=weights, b=weights[0], **peepholes
    )


def test_block_lstm_at_the_ends_of_time(jit):
    length, x = tf.placeholder(tf.int64, []), tf.placeholder(tf.float32, [None, 2, 4])
    outputs, steps = block_lstm(length, x), np.ones((3, 2, 4), "f")
    steps[1:] = np.nan
    with tf.Session() as session:
        for y in session.run(outputs, {length: 1, x: steps}):
            assert np.all(y[0] > 0) and not y[1:].any()
        assert session.run(outputs.h, {length: 0, x: steps[:0]}).shape == (0, 2, 3)
        with pytest.raises(tf.errors.InvalidArgumentError, match="seq_len_max is"):
            session.run(outputs.h, {length: 4, x: steps})


def test_a_sparse_update_of_a_reference_takes_repeated_indices_in_turn(jit):
    var, accum = tf.Variable([0.0, 0.0]), tf.Variable([0.0, 0.0])
    step = tf.raw_ops.SparseApplyMomentum(
        var=var, accum=accum, lr=1.0, grad=[4.0, 1.0, 2.0], indices=[1, 0, 1], momentum=0.5
    )
    assert started_session().run(step).tolist() == [-1, -8]


def test_fractional_bounds_change_unless_deterministic():
    x = tf.zeros([1, 100, 100, 1])
    free, fixed = (tf.nn.fractional_max_pool(x, [1, 1.5, 1.5, 1], deterministic=d) for d in (0, 1))
    with tf.Session() as session:
        first, second = (session.run([free[1], fixed[1]]) for _ in range(2))
    assert list(map(np.array_equal, first, second)) == [False, True]
    assert set(np.diff(first[0])) == {1, 2}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tf.space_to_batch_nd(X, [3], [[0, 0]]), "4 is not a multiple of 3"),
        (lambda: tf.space_to_batch_nd(X, [0], [[0, 0]]), "must be positive"),
        (lambda: tf.space_to_batch_nd(X, [2], [[-1, 1]]), "must not be negative"),
        (lambda: tf.batch_to_space_nd(X, [3], [[0, 0]]), "batch size 2"),
        (lambda: tf.batch_to_space_nd(X, [2], [[5, 4]]), "cannot crop 9"),
        (lambda: tf.nn.with_space_to_batch(X, [2, 2], "SAME", None), "filter_shape"),
        (lambda: tf.nn.depthwise_conv2d(X, W[:, :, :2], [1] * 4, "SAME"), "channels"),
        (lambda: tf.nn.dilation2d(X, W[..., :2, 0], [1] * 4, [1] * 4, "SAME"), "channels"),
        (lambda: tf.nn.lrn(X, -1), "depth_radius"),
        (lambda: tf.nn.fractional_avg_pool(X, [1, 5, 1, 1]), "does not fit"),
        (lambda: tf.nn.fractional_avg_pool(X, [2, 1, 1, 1]), "pooling_ratio"),
        (lambda: tf.raw_ops.NthElement(input=X, n=3), "only 3"),
        (lambda: tf.raw_ops.DataFormatVecPermute(x=[1, 2, 3]), "4 or 2 rows"),
        (lambda: tf.raw_ops.DataFormatDimMap(x=1, src_format="NHWW"), "orders"),
        (lambda: tf.einsum("...i->i", X), "needs an ellipsis"),
        (lambda: tf.einsum("i->ii", A), "distinct"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_bad_values(jit):
    argmax, bounds = tf.placeholder(tf.int64), tf.placeholder(tf.int64)
    pool = {"ksize": [1] * 4, "strides": [1] * 4, "padding": "SAME"}
    scattered = tf.raw_ops.MaxPoolGradWithArgmax(input=X, grad=X, argmax=argmax, **pool)
    spread = tf.raw_ops.FractionalAvgPoolGrad(
        orig_input_tensor_shape=X.shape,
        out_backprop=X[:, :2, :2],
        row_pooling_sequence=bounds,
        col_pooling_sequence=bounds,
    )
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"not in \[0, 60\)"):
        tf.Session().run(scattered, {argmax: np.full(X.shape, 60)})
    with pytest.raises(tf.errors.InvalidArgumentError, match="must rise"):
        tf.Session().run(spread, {bounds: [0, 7, 9]})
