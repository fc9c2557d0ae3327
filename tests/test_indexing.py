"""`tensor[key]`, gathers and scatters: what they mean, and how they fail."""

import re

import numpy as np
import pytest

import headrace.compat.v1 as tf
from tests.native import compiled_variants, ran_natively

CUBE = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


def random_key(rng):
    def bound():
        return None if rng.random() < 0.3 else int(rng.integers(-7, 8))

    def item():
        step = [None, 1, 2, 3, -1, -2][rng.integers(6)]
        return int(rng.integers(-3, 3)) if rng.random() < 0.4 else slice(bound(), bound(), step)

    key = [item() for _ in range(rng.integers(4))]
    for extra in (None, None, ...):
        if rng.random() < 0.4:
            key.insert(rng.integers(len(key) + 1), extra)
    return tuple(key)


@pytest.mark.parametrize("fed", [False, True], ids=["constant", "fed"])
def test_random_keys_mean_what_they_do_in_numpy(fed):
    rng, x = np.random.default_rng(0), tf.constant(CUBE)
    with tf.Session() as session:
        for _ in range(60):
            key = random_key(rng)
            items = [
                tf.placeholder_with_default(i, ()) if fed and isinstance(i, int) else i for i in key
            ]
            y = x[tuple(items)]
            (grad,) = tf.gradients(y, x, y)
            assert isinstance(grad, tf.Tensor)
            assert y.shape.as_list() == list(CUBE[key].shape), key
            expected = np.zeros_like(CUBE)
            expected[key] = CUBE[key]
            np.testing.assert_equal(session.run([y, grad]), [CUBE[key], expected], str(key))


def test_dimensions_index():
    tf.disable_v2_behavior()
    x, (unknown, two) = tf.constant(CUBE), tf.placeholder(tf.float32, [None, 2]).shape
    assert x[two, :two, :unknown].shape.as_list() == [2, 5]


@pytest.mark.parametrize("key", [1.0, "a", np.array([0, 1]), [[0], [1]], slice(0.5, None)])
def test_key_of_the_wrong_type(key):
    with pytest.raises(TypeError, match="An index may hold only"):
        tf.constant(CUBE)[key]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (np.s_[0, 4], r"index 4 is not in \[-4, 4\) on axis 1"),
        (np.s_[0, 0, 0, 0], "cannot index 4 axes"),
        (np.s_[::0], "strides must not be 0"),
        (np.s_[..., 0, ...], "only one ellipsis"),
        (np.array([True, False]), r"\[3\] and \[2\]"),
    ],
)
def test_key_that_does_not_fit(key, message):
    with pytest.raises(ValueError, match=message):
        tf.constant(CUBE)[key]


def test_a_varying_position_is_not_specialised_on(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    position = tf.placeholder(tf.int32, ())
    row = tf.constant(CUBE)[position]
    with tf.Session() as session:
        for at in range(-3, 3):
            np.testing.assert_equal(session.run(row, {position: at}), CUBE[at])
        assert ran_natively(session)
        (call,) = session._calls.values()
        assert not call.plan.stages[0].static_inputs


@pytest.mark.parametrize("source", ["fed", "variable"])
@pytest.mark.parametrize(
    "window",
    [
        lambda x, i: tf.slice(x, [2 * i, 1], [2, -1]),
        lambda x, i: x[2 * i : 2 * (i + 1), 1:],
        lambda x, i: tf.strided_slice(x, [2 * i, 1], [2 * i + 2, 5]),
    ],
    ids=["slice", "subscript", "strided_slice"],
)
def test_a_moving_window_is_compiled_once(window, source, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    table = CUBE.reshape(12, 5)
    x, i = tf.constant(table), tf.placeholder(tf.int32, ()) if source == "fed" else tf.Variable(0)
    y = window(x, i)
    fetches, counts = [y, *tf.gradients(y, x, y)], set()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for at in range(6):
            if source == "variable":
                i.load(at)
            key, grad = np.s_[2 * at : 2 * at + 2, 1:], np.zeros_like(table)
            grad[key] = table[key]
            results = session.run(fetches, {i: at} if source == "fed" else {})
            np.testing.assert_equal(results, [table[key], grad])
            counts.add(len(compiled_variants(session)))
    assert len(counts) == 1


def test_fed_ranges_are_cut_to_fit_as_in_python(jit):
    x, a, b = tf.constant(CUBE), tf.placeholder(tf.int32, ()), tf.placeholder(tf.int64)
    y = x[1, ..., a:b, None, a:b]
    fetches = [y, *tf.gradients(y, x, y)]
    with tf.Session() as session:
        for begin, end in [(1, 3), (-3, -1), (2, 9), (-9, 2), (3, 1), (7, 9)]:
            key, grad = np.s_[1, ..., begin:end, None, begin:end], np.zeros_like(CUBE)
            grad[key] = CUBE[key]
            np.testing.assert_equal(session.run(fetches, {a: begin, b: end}), [CUBE[key], grad])


def test_bounds_that_come_from_shapes_leave_the_step_whole(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    x = tf.placeholder(tf.float32, [None, 4, 5])
    rows = tf.shape(x)[0]
    with tf.Session() as session:
        np.testing.assert_equal(session.run(x[rows - 2 : rows - 1], {x: CUBE}), CUBE[1:2])
        assert ran_natively(session)


OUT_OF_RANGE = {
    "slice_past_the_end": (
        lambda x, i: tf.slice(x, i, [2, 2, 2]),
        [1, 2, 3],
        [1, 3, 3],
        "begin 3 and size 2 do not fit a dimension of 4",
    ),
    "slice_before_the_start": (
        lambda x, i: tf.slice(x, i, [2, 2, 2]),
        [0, 0, 0],
        [0, 0, -1],
        "begin -1 and size 2 do not fit a dimension of 5",
    ),
    "position": (lambda x, i: x[i], 0, -4, "indices = -4 is not in [0, 3)"),
    "gather": (tf.gather, [1, 2], [1, 7], "indices[1] = 7 is not in [0, 3)"),
    "batch": (
        lambda x, i: tf.gather(x, i, batch_dims=1),
        [0, 1, 3],
        [0, 4, 3],
        "indices[1] = 4 is not in [0, 4)",
    ),
    "gather_nd": (
        tf.gather_nd,
        [[0, 0], [1, 3]],
        [[0, 0], [1, 4]],
        "indices[1] = [1, 4] does not index into shape [3, 4, 5]",
    ),
    "scatter_nd": (
        lambda x, i: tf.scatter_nd(i, x[:1], [2, 4, 5]),
        [[1]],
        [[-1]],
        "indices[0] = [-1] does not index into shape [2, 4, 5]",
    ),
    "segments": (
        lambda x, i: tf.unsorted_segment_sum(x, i, 2),
        [0, -5, 1],
        [0, -5, 2],
        "segment_ids[2] = 2 is not in [0, 2)",
    ),
    "sorted_segments": (tf.segment_sum, [0, 0, 1], [0, 1, 0], "must be sorted"),
    "lengths": (
        lambda x, i: tf.reverse_sequence(x, i, 1),
        [0, 4, 1],
        [0, 5, 1],
        "seq_lengths[1] = 5 is not in [0, 5)",
    ),
    "partitions": (
        lambda x, i: tf.dynamic_partition(x, i, 2),
        [0, 1, 1],
        [0, 1, 2],
        "partitions[2] = 2 is not in [0, 2)",
    ),
    "permutation": (lambda x, i: tf.invert_permutation(i), [1, 0], [1, 1], "1 appears twice"),
    "bincount": (lambda x, i: tf.bincount(i, None, 2, 2), [1], [-1], "negative value -1"),
}


@pytest.mark.parametrize(("op", "good", "bad", "message"), OUT_OF_RANGE.values(), ids=OUT_OF_RANGE)
def test_index_out_of_range(op, good, bad, message, jit):
    indices = tf.placeholder(tf.int32, np.shape(good))
    y = op(tf.constant(CUBE), indices)
    with tf.Session() as session:
        before = session.run(y, {indices: good})
        with pytest.raises(tf.errors.InvalidArgumentError, match=re.escape(message)):
            session.run(y, {indices: bad})
        np.testing.assert_equal(session.run(y, {indices: good}), before)


EMPTY_BATCH = {
    "concat": lambda x, ids: tf.concat([x, x], 1),
    "stack": lambda x, ids: tf.stack(tf.unstack(x, axis=1)),
    "split": lambda x, ids: tf.split(x, 2, 2)[0],
    "tile": lambda x, ids: tf.tile(x, [2, 1, 2]),
    "pad": lambda x, ids: tf.pad(x, [[0, 0], [1, 1], [2, 0]], "REFLECT"),
    "slice": lambda x, ids: x[:, ::-2, 1],
    "gather": lambda x, ids: tf.gather(x, ids),
    "gather_axis": lambda x, ids: tf.gather(x, [1, 1], axis=2),
    "gather_batch": lambda x, ids: tf.gather(x, ids, batch_dims=1),
    "gather_nd": lambda x, ids: tf.gather_nd(x, ids[:, None], batch_dims=1),
    "scatter_nd": lambda x, ids: tf.scatter_nd(ids[:, None], x, [0, 3, 4]),
    "segments": lambda x, ids: tf.unsorted_segment_max(x, ids, 0) + tf.segment_mean(x, ids),
    "sort": lambda x, ids: tf.nn.top_k(tf.sort(x, 0), 2).values,
    "diagonals": lambda x, ids: tf.linalg.diag(tf.linalg.diag_part(x)),
    "rearrange": lambda x, ids: tf.repeat(tf.roll(tf.reverse_sequence(x, ids, 1), 1, 0), 2, 0),
}


@pytest.mark.parametrize("op", EMPTY_BATCH.values(), ids=EMPTY_BATCH)
def test_empty_batch(op, jit):
    x, ids = tf.placeholder(tf.float32, [None, 3, 4]), tf.placeholder(tf.int32, [None])
    y = op(x, ids)
    grad = tf.convert_to_tensor(tf.gradients(y, x)[0])
    with tf.Session() as session:
        value, grad_value = session.run([y, grad], {x: np.zeros((0, 3, 4)), ids: []})
    assert value.size == 0
    assert y.shape.is_compatible_with(value.shape)
    assert grad_value.shape == (0, 3, 4)


def test_gradient_of_gathered_rows_is_sparse():
    x = tf.constant(CUBE)
    (grad,) = tf.gradients(tf.gather(x, [[2], [0]]), x)
    assert isinstance(grad, tf.IndexedSlices)
    with tf.Session() as session:
        values, indices, dense_shape = session.run(grad)
    np.testing.assert_equal([values, indices, dense_shape], [np.ones((2, 4, 5)), [2, 0], [3, 4, 5]])


def test_gather_reads_only_the_rows_of_a_resource_variable():
    variable = tf.Variable(CUBE, use_resource=True)
    assert tf.gather(variable, [1]).op.type == "ResourceGather"
    assert tf.gather(variable, [1], axis=1).op.type == "GatherV2"


def test_empty_segments_hold_the_limits_of_the_dtype(jit):
    halves, ids = tf.placeholder_with_default(np.float16([1, 2]), [2]), [0, 0]
    results = [tf.unsorted_segment_max(halves, ids, 2), tf.unsorted_segment_min([1, 2], ids, 2)]
    with tf.Session() as session:
        np.testing.assert_equal(session.run(results), [[2, -65504], [1, 2**31 - 1]])


@pytest.mark.parametrize(
    ("op", "x", "expected"),
    [
        (lambda x: tf.unsorted_segment_max(x, [0, 0, 0], 1), [1, 1, 0], [0.5, 0.5, 0]),
        (lambda x: tf.unsorted_segment_prod(x, [0, 0, 0], 1), [0, 2, 3], [6, 0, 0]),
        (lambda x: tf.segment_prod(x, [0, 0, 0]), [0, 0, 3], [0, 0, 0]),
        (lambda x: tf.tensor_scatter_nd_max(x, [[0], [0]], [1, 0]), [1, 1], [0.5, 1]),
    ],
)
def test_gradients_at_ties_and_zeros(op, x, expected):
    x = tf.constant(x, tf.float32)
    with tf.Session() as session:
        assert session.run(tf.gradients(op(x), x))[0].tolist() == expected


def test_a_gather_of_empty_slices_has_a_gradient_whatever_its_indices(eager):
    x = tf.zeros([0, 2])
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.gather(x, [5, 0, 1], axis=1)
    assert (y.shape, tape.gradient(y, x).shape) == ((0, 3), (0, 2))


def test_empty_rows_may_have_any_segment_ids(eager):
    assert tf.unsorted_segment_sum(tf.zeros([1, 0]), [2**31 - 1], 3).shape == (3, 0)
