"""Eager tensors, functions, strategies, Keras and the server on GPUs."""

import numpy as np
import pytest

import headrace as tf
from headrace import serving

pytestmark = pytest.mark.usefixtures("eager")


def is_on(tensor, device):
    return tensor.device == f"/job:localhost/replica:0/task:0/device:{device}"


def test_an_op_goes_there_if_it_is_asked_is_large_or_has_an_input_there(calls):
    small = tf.constant([[1.0, 2.0], [3.0, 4.0]])
    assert is_on(small + 1, "CPU:0")
    assert is_on(tf.constant(np.ones([300, 300], "float32")) + 1, "GPU:0")
    with tf.device("/GPU:0"):
        product = small @ small
    calls.clear()
    result = tf.transpose(product + 1)
    assert (result.shape, len(result), result.ndim) == ([2, 2], 2, 2)
    assert tf.shape(result).numpy().tolist() == [2, 2]
    assert is_on(result, "GPU:0")
    assert calls["copy_out"] <= 3 * 8
    assert result.numpy().tolist() == [[8, 16], [11, 23]]
    with tf.device("/CPU:0"):
        assert is_on(result + 1, "CPU:0")
    assert is_on(small.gpu(), "GPU:0")
    assert is_on(result.cpu(), "CPU:0")
    assert tf.strings.as_string(tf.cast(result, tf.int32))[0, 0] == b"8"
    assert float(tf.reduce_sum(result)) == 58


def test_a_batch_is_cut_from_the_hosts_data_on_the_host(calls):
    data = tf.constant(np.arange(1 << 18, dtype="float32").reshape(-1, 2))
    batches = data[2:4], tf.gather(data, [2, 3]), tf.slice(data, [2, 0], [2, 2])
    assert all(x.numpy().tolist() == [[4, 5], [6, 7]] for x in batches)
    assert tf.shape(tf.reshape(data, [512, 512])).numpy().tolist() == [512, 512]
    assert not calls


def test_an_op_that_has_run_before_still_heeds_the_call_for_determinism():
    data = np.random.default_rng(0).random(900, "float32")
    ids, on_gpu = np.zeros(900, "int32"), tf.constant(data).gpu()
    tf.math.unsorted_segment_sum(on_gpu, ids, 1)
    tf.config.experimental.enable_op_determinism()
    for _ in range(2):  # The simulator's threads run in both orders.
        assert tf.math.unsorted_segment_sum(on_gpu, ids, 1).numpy() == np.cumsum(data)[-1]


@pytest.mark.parametrize("use", [lambda v, x: x.gpu(), lambda v, x: v.assign_add(x)])
def test_a_copy_that_does_not_fit_is_resource_exhausted(use, gpu):
    v, x = tf.Variable(np.ones(1 << 14)), tf.constant(np.ones(1 << 14))
    gpu.limit_memory(1)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="GPU 0 is out of memory"):
        use(v, x)
    assert (v.numpy() == 1).all()


def test_errors_are_the_cpus():
    x, messages = tf.constant([1.0, 2.0]), []
    for tensor in (x, x.gpu()):
        for wrong in (lambda y: tf.gather(y, [0, 2]), lambda y: y + tf.ones(3)):
            with pytest.raises(tf.errors.InvalidArgumentError) as caught:
                wrong(tensor)
            messages.append(caught.value.message)
    assert messages[:2] == messages[2:]


def test_seeded_draws_are_the_cpus():
    draws = []
    for device in ("CPU:0", "GPU:0"):
        tf.random.set_seed(3)
        with tf.device(f"/{device}"):
            both = [tf.random.uniform([5], seed=1) for _ in range(2)]
        assert is_on(both[0], device)
        draws.append(np.array(both))
    np.testing.assert_array_equal(*draws)


def test_a_variable_trains_there_and_a_value_once_read_never_changes(calls):
    w = tf.Variable(np.ones([256, 256], "float32"))
    assert is_on(w, "GPU:0")
    before, step = w.read_value(), tf.function(lambda: w.assign_add(tf.ones_like(w)))
    for _ in range(2):
        calls.clear()
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(w * w)
        w.assign_sub(0.25 * tape.gradient(loss, w))
    assert max(calls["copy_in"], calls["copy_out"]) < 1000
    middle = w.read_value()
    assert is_on(step(), "GPU:0")
    w.scatter_add(tf.IndexedSlices(tf.ones([1, 256]), [2]))
    assert [x.numpy()[2, 0] for x in (before, middle, w)] == [1, 0.25, 2.25]


def test_a_function_runs_where_each_call_asks():
    double, x = tf.function(lambda x: x * 2), tf.constant([1.0, 2.0])
    for device in ("CPU:0", "GPU:0", "CPU:0"):
        with tf.device(f"/{device}"):
            assert is_on(result := double(x.gpu()), device)
        assert result.numpy().tolist() == [2, 4]
    with tf.GradientTape() as tape:
        tape.watch(y := x.gpu())
        z = double(y)
    assert tape.gradient(z, y).numpy().tolist() == [2, 2]
    assert double.experimental_get_tracing_count() == 1


def test_placement_is_logged(capsys):
    x = tf.ones([2]).gpu()
    tf.debugging.set_log_device_placement(True)
    try:
        tf.negative(x)
    finally:
        tf.debugging.set_log_device_placement(False)
    assert capsys.readouterr().err.endswith(
        "Neg in device /job:localhost/replica:0/task:0/device:GPU:0\n"
    )


def test_config(gpu):
    cpu, first, *_ = tf.config.list_physical_devices()
    assert first == ("/physical_device:GPU:0", "GPU")
    assert tf.config.experimental.get_device_details(first)["compute_capability"] >= (7, 0)
    tf.config.experimental.set_memory_growth(first, True)
    assert tf.config.experimental.get_memory_growth(first) is True
    assert (tf.test.is_gpu_available(), tf.test.gpu_device_name()) == (True, "/device:GPU:0")
    before = tf.config.experimental.get_memory_info("GPU:0")["current"]
    held = tf.ones([1024, 256]).gpu()
    assert (
        tf.config.experimental.get_memory_info("GPU:0")["peak"] >= before + 4 * held.shape[0] * 256
    )

    limit = tf.config.LogicalDeviceConfiguration(memory_limit=512)
    tf.config.set_logical_device_configuration(first, [limit, limit])
    assert [x.name for x in tf.config.list_logical_devices("GPU")] == [
        f"/device:GPU:{n}" for n in (0, 1)
    ]
    with tf.device("/GPU:1"), pytest.raises(tf.errors.ResourceExhaustedError):
        tf.ones([1 << 14, 1]) + tf.ones([1 << 14])
    tf.config.set_visible_devices([], "GPU")
    assert tf.config.get_visible_devices() == [cpu]
    assert tf.config.list_logical_devices("GPU") == []


def test_mirrored_replicas_each_have_a_gpu(two_gpus):
    strategy = tf.distribute.MirroredStrategy()
    with strategy.scope():
        w = tf.Variable([1.0, 2.0])
        optimizer = tf.compat.v1.train.GradientDescentOptimizer(0.01)

    def replica(x):
        with tf.GradientTape() as tape:
            terms = w * w * x
        optimizer.apply_gradients([(tape.gradient(terms, w), w)])
        return terms

    step = tf.function(lambda x: strategy.run(replica, [x]))
    (batch,) = strategy.experimental_distribute_dataset(
        tf.data.Dataset.from_tensors([[1.0, 2.0], [3.0, 4.0]])
    )
    assert [x.device[-5:] for x in step(batch).values] == ["GPU:0", "GPU:1"]
    np.testing.assert_allclose(w.numpy(), [0.92, 1.76], 1e-6)
    assert [x.device[-5:] for x in strategy.run(replica, [batch]).values] == ["GPU:0", "GPU:1"]
    np.testing.assert_allclose(w.numpy(), [0.8464, 1.5488], 1e-6)


def test_a_served_model_runs_there(calls, tmp_path):
    model = tf.Module()
    model.w = tf.Variable(np.eye(3, dtype="float32") * 2)
    serve = tf.function(lambda x: {"y": x @ model.w + 1}, [tf.TensorSpec([None, 3])])
    tf.saved_model.save(model, str(tmp_path), serve)
    served = serving.SavedModelLoader(str(tmp_path)).load()
    with served.warming_up():
        answer = served.predict({"x": np.ones([2, 3], "float32")}, "serving_default")
    assert type(answer["y"]) is np.ndarray
    assert (answer["y"] == 3).all()
    assert calls["multiply"]
