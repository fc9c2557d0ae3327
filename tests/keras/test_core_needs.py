"""What Keras needs of the core. Seeded numbers are TensorFlow 2.22's."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import headrace as tf
from headrace._src.core import settings
from headrace._src.keras import internals, sparse_matrices
from headrace._src.keras.xla import dynamic_update_slice

pytestmark = pytest.mark.usefixtures("eager")

DRAWS = [
    (lambda g: g.normal([3]), [-1.3240396, 0.28785667, -0.8757901]),
    (lambda g: g.truncated_normal([3], 1.0, 2.0), [-1.6480792, 1.5757133, -0.7515802]),
    (lambda g: g.uniform([3]), [0.39932835, 0.7840713, 0.67880154]),
    (lambda g: g.uniform([3], 0, 10, tf.int32), [5, 5, 4]),
    (lambda g: g.make_seeds(3)[:, 0], [784853886890614065, 0]),
    (lambda g: g.split(3)[1].state, [0, 0, 8349095772848317176]),
    (lambda g: g.skip(3), [7, 0, 0]),
]


@pytest.mark.parametrize(("draw", "expected"), DRAWS)
def test_a_generator_draws_and_moves_on(draw, expected):
    generator = tf.random.Generator.from_seed(7)
    assert_allclose(draw(generator), expected, 1e-6)
    assert_array_equal(generator.state, [775, 0, 0])


def test_a_generator_is_traced_and_checkpointed(tmp_path):
    generator, twin = (tf.random.Generator.from_seed(2**70 + 5) for _ in range(2))
    assert_array_equal(generator.state, [5, 64, 0])
    draw = tf.function(lambda: generator.normal([2]))
    assert_allclose([draw(), draw()], [twin.normal([2]), twin.normal([2])], 1e-6)
    path = tf.train.Checkpoint(g=generator).write(str(tmp_path / "g"))
    twin.reset_from_seed([1, 2])
    assert_array_equal(twin.state, [0, 1, 2])
    tf.train.Checkpoint(g=twin).read(path)
    assert_array_equal(twin.state, generator.state)
    with pytest.raises(ValueError, match="philox"):
        tf.random.Generator.from_seed(1, "threefry")


def test_stateless_draws():
    shuffled = tf.random.experimental.stateless_shuffle(tf.range(10), [1, 2])
    assert_array_equal(shuffled, [0, 3, 8, 1, 5, 4, 9, 7, 6, 2])
    dropped = tf.nn.experimental.stateless_dropout(tf.ones(6), 0.3, [1, 2])
    assert_allclose(dropped, np.array([1, 0, 1, 0, 0, 1]) / 0.7, 1e-6)
    draws = [tf.random.stateless_binomial([4000, 2], [1, 2], [10, 200], 0.3) for _ in range(2)]
    assert_array_equal(*draws)
    assert_allclose([np.mean(draws[0], 0), np.var(draws[0], 0)], [[3, 60], [2.1, 42]], 0.1)


@pytest.mark.parametrize("wrap", [lambda f: f, tf.function])
def test_forward_derivatives(wrap):
    def derivatives(x, w):
        with tf.autodiff.ForwardAccumulator([x, w], [np.array([1.0, 0.5]), 2.0]) as accumulator:
            y, unrelated = x**3 * w, tf.constant(1.0)
        assert accumulator.jvp(unrelated) is None
        return accumulator.jvp([y, unrelated], "zero")

    along, zero = wrap(derivatives)(tf.constant([1.0, 2.0]), tf.Variable(3.0))
    assert_allclose([*along, zero], [9 + 2, 18 + 16, 0])


def test_sparse_products_and_rows():
    random = np.random.default_rng(0)
    a, b = (random.integers(0, 4, x) * (random.random(x) < 0.4) for x in [(2, 3, 5), (2, 5, 4)])
    left, right = tf.sparse.from_dense(a), tf.sparse.from_dense(b)
    product = sparse_matrices.sparse_matrix_sparse_mat_mul(left, right, tf.int64)
    assert_array_equal(tf.sparse.to_dense(product), a @ b)
    by_rows = tf.map_fn(lambda x: tf.sparse.sparse_dense_matmul(*x), (left, b), tf.int64)
    assert_array_equal(by_rows, a @ b)


def test_an_update_is_moved_to_fit():
    updated = dynamic_update_slice(tf.zeros([2, 3], tf.int32), [[1, 2]], [-4, 2])
    assert_array_equal(updated, [[0, 1, 2], [0, 0, 0]])
    with pytest.raises(tf.errors.InvalidArgumentError, match="does not fit"):
        dynamic_update_slice(tf.zeros([1]), [1.0, 2.0], [0])


def test_ragged_shapes_and_partitions():
    shape = tf.shape(tf.RaggedTensor.from_row_lengths(tf.zeros([3, 4]), [1, 0, 2, 0, 0]))
    assert (shape.rank, shape[0], shape[-1]) == (3, 5, 4)
    with pytest.raises(ValueError, match="Axis 1 is ragged"):
        shape[1]
    kind = tf.experimental.RowPartition
    for rows in [
        kind.from_value_rowids([0, 2, 2], 4),
        kind.from_row_lengths([1, 0, 2, 0]),
        kind.from_row_starts([0, 1, 1, 3], 3),
        kind.from_row_limits([1, 1, 3, 3]),
    ]:
        assert_array_equal(rows.row_splits(), [0, 1, 1, 3, 3])
        assert_array_equal(rows.offsets_in_rows(), [0, 0, 1])


def test_composites_are_tensors_and_pickle_under_their_claimed_modules():
    for value in (tf.ragged.constant([[1], []]), tf.sparse.from_dense([0, 1])):
        assert tf.is_tensor(value)
        assert isinstance(value, tf.__internal__.CompositeTensor)
        assert "tensorflow.python." in type(value).__module__
        assert_array_equal(pickle.loads(pickle.dumps(value)).values, [1])


def test_conversions():
    class Wrapper:
        def __tf_tensor__(self, dtype=None, name=None):
            return tf.constant([2.0], dtype)

    assert_array_equal(tf.square(Wrapper()), [4])
    assert tf.convert_to_tensor([tf.constant(1), 2], tf.int64).dtype == tf.int64
    assert tf.reshape(tf.zeros(4), [tf.constant(2.0), 2]).shape == (2, 2)
    assert_array_equal(tf.bitwise.left_shift(tf.constant([3]), True), [6])
    assert tf.function(lambda: int(tf.rank([1, 2]) + 1), autograph=False)() == 2
    chosen = tf.experimental.numpy.select([[True, False, False], [True, True, False]], [1, 2.5], 9)
    assert_array_equal(chosen, [1, 2.5, 9])


def test_a_blank_among_padded_labels_counts_as_a_label():
    logits = [[[0.1, 0.6, 0.3], [0.5, 0.2, 0.3], [0.2, 0.2, 0.6]]]
    loss = tf.nn.ctc_loss([[1, 0]], np.log(logits), [2], [3], logits_time_major=False)
    # With B for the blank and 0 for the label: 1 0 0, 1 0 B, 1 B 0, 1 1 0 and B 1 0.
    assert_allclose(np.exp(-loss), [(3 * 0.6 * 0.5 + 0.6 * 0.2 + 0.1 * 0.2) * 0.2])


def test_float8_is_cast_and_stored():
    small = tf.function(lambda x: tf.cast(x, "float8_e4m3fn"))(tf.constant([1.06, 300.0]))
    assert_array_equal(tf.cast(small, tf.float32), [1, 288])
    for value in (small, small[0]):
        assert_array_equal(tf.make_ndarray(tf.make_tensor_proto(value.numpy())), value)


def test_a_key_that_is_no_string_may_hold_what_is_saved_elsewhere(tmp_path):
    module = tf.Module()
    module.by_number = {0: tf.Variable(1.0)}
    with pytest.raises(ValueError, match="has the key 0"):
        tf.train.Checkpoint(module).write(str(tmp_path / "a"))
    module.named = module.by_number[0]
    assert tf.train.load_variable(
        tf.train.Checkpoint(module).write(str(tmp_path / "a")), "named/.ATTRIBUTES/VARIABLE_VALUE"
    )
    assert any(x is module.named for x in tf.train.TrackableView(module).descendants())


def test_nested_arguments_find_their_own_traces():
    function = tf.function(lambda x: tf.nest.map_structure(lambda y: y + 1, x))
    one, two = tf.constant(1), tf.constant(2)
    for argument in 2 * [(one, (two,)), ((one,), two), [one, two], {"b": one, "a": two}]:
        expected = tf.nest.map_structure(lambda y: int(y) + 1, argument)
        assert tf.nest.map_structure(int, function(argument)) == expected
    assert function.experimental_get_tracing_count() == 4


def test_replicas_reduce_what_comes_from_a_variable_and_update_one_in_a_branch():
    cpu, device = tf.config.list_physical_devices()[0], tf.config.LogicalDeviceConfiguration()
    tf.config.set_logical_device_configuration(cpu, [device] * 2)
    strategy = tf.distribute.MirroredStrategy()
    with strategy.scope():
        w, steps = tf.Variable(3.0), tf.Variable(0)
    data = tf.data.Dataset.range(10).batch(2)
    assert strategy.experimental_distribute_dataset(data).cardinality == 5
    assert strategy.distribute_datasets_from_function(lambda _: data).cardinality == 3

    def step():
        tf.cond(w > 0, lambda: steps.assign_add(1), lambda: steps.assign(0))
        return tf.distribute.get_replica_context().all_reduce("SUM", w * w)

    totals = tf.function(lambda: strategy.run(step))()
    assert_array_equal(strategy.experimental_local_results(totals), [18, 18])
    assert steps.numpy() == 1
    assert strategy.reduce("SUM", totals, axis=0).numpy() == 36


def test_options(monkeypatch):
    monkeypatch.setattr(settings.behavior, "threads", 0)
    tf.config.threading.set_intra_op_parallelism_threads(1)
    assert tf.config.threading.get_intra_op_parallelism_threads() == 1
    with pytest.raises(ValueError, match="must be a count"):
        tf.config.threading.set_inter_op_parallelism_threads(-1)
    with pytest.raises(NotImplementedError, match="auto_mixed_precision"):
        tf.config.optimizer.set_experimental_options({"auto_mixed_precision": True})
    with pytest.raises(NotImplementedError, match="TPUs"):
        tf.distribute.TPUStrategy()


def test_resetting_the_context_forgets_devices_threads_and_the_seed():
    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    tf.random.set_seed(1)
    tf.config.threading.set_inter_op_parallelism_threads(3)
    internals.reset_context()
    assert tf.config.threading.get_inter_op_parallelism_threads() == 0
    assert len(tf.config.list_logical_devices("CPU")) == 1
    assert tf.compat.v1.get_seed(None) == (None, None)
