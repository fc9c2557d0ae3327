import importlib

import numpy as np
import pytest

import headrace.compat.v1 as tf

slim, framework = tf.contrib.slim, tf.contrib.framework


def names(items):
    return [item.op.name for item in items]


def test_arg_scopes_nest_and_can_be_entered_again():
    @slim.add_arg_scope
    def pair(a=0, b=0):
        return a, b

    with slim.arg_scope([pair], a=1, b=2), slim.arg_scope([pair], b=3) as inner:
        assert (pair(), pair(a=4)) == ((1, 3), (4, 3))
    assert pair() == (0, 0) and slim.arg_scoped_arguments(pair) == ("a", "b")
    with slim.arg_scope(inner):
        assert pair() == (1, 3)
    with pytest.raises(ValueError, match="add_arg_scope"), slim.arg_scope([len], a=1):
        pass


def test_variables_are_found_by_name_and_placed():
    with slim.arg_scope([slim.model_variable], device=slim.VariableDeviceChooser(2)):
        slim.stack(tf.ones([1, 2]), slim.fully_connected, [2, 2], scope="n")
    slim.local_variable(0, name="biases")
    first, second = ([f"n/n_{n}/weights", f"n/n_{n}/biases"] for n in (1, 2))
    assert names(slim.get_model_variables("n/n_2")) == second
    assert names(slim.get_variables_to_restore(["n"], ["n/n_2"])) == first
    assert names(slim.get_variables_by_name("biases")) == [first[1], second[1]]
    assert names(slim.get_local_variables(suffix="ses")) == ["biases"]
    assert names(slim.filter_variables(slim.get_variables(), ["weights"], ["_1"])) == second[:1]
    assert slim.get_unique_variable(first[0]).device.startswith("/job:ps/task:")
    assert slim.model_analyzer.analyze_vars(slim.get_trainable_variables()) == (12, 48)


@pytest.mark.parametrize(
    ("initializer", "deviation"),
    [
        (slim.xavier_initializer(), (2 / (9 * 20 + 9 * 60)) ** 0.5),
        (slim.xavier_initializer(uniform=False), (2 / (9 * 20 + 9 * 60)) ** 0.5),
        (slim.variance_scaling_initializer(), (2 / (9 * 20)) ** 0.5),
        (slim.variance_scaling_initializer(1.0, "FAN_OUT", True), (1 / (9 * 60)) ** 0.5),
    ],
)
def test_initializers_have_their_spread(initializer, deviation):
    tf.set_random_seed(0)
    assert np.std(tf.Session().run(initializer([3, 3, 20, 60]))) == pytest.approx(deviation, 0.03)


def test_dropout_scales_what_it_keeps():
    ones, training = tf.ones([50, 50]), tf.placeholder(tf.bool)
    both = [slim.dropout(ones, 0.25, seed=1), tf.layers.dropout(ones, 0.75, None, 1, training)]
    for values in tf.Session().run(both, {training: True}):
        assert set(np.unique(values)) == {0, 4} and values.mean() == pytest.approx(1, 0.1)


def test_layers_train_eagerly(eager):
    layer, x = tf.layers.BatchNormalization(momentum=0.5), tf.constant([[1.0], [3.0]])
    with tf.GradientTape() as tape:
        y = layer(x, training=True)
    assert tape.gradient(y, layer.beta).numpy() == [2] and layer.moving_mean.numpy() == [1]


def test_variables_take_values_from_a_checkpoint(tmp_path):
    split = tf.get_variable("a", initializer=[1.0, 2.0], partitioner=tf.fixed_size_partitioner(2))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        path = tf.train.Saver().save(session, str(tmp_path / "model"))
        other = tf.Variable([0.0, 0.0], name="b")
        slim.assign_from_values_fn({"a/part_1": [5.0]})(session)
        assert session.run(tf.convert_to_tensor(split)).tolist() == [1, 5]
        slim.assign_from_checkpoint_fn(path, slim.get_variables(), True)(session)
        session.run(*slim.assign_from_checkpoint(path, {"a": other}))
        assert session.run(other + split).tolist() == [2, 4]
    with pytest.raises(ValueError, match="no variable 'b'"):
        slim.assign_from_checkpoint(path, [other])


def test_the_frameworks_functions_of_tensors():
    x, session = tf.placeholder(tf.int32), tf.Session()
    assert framework.get_placeholders(session.graph) == [x]
    pair = framework.py_func(lambda a, b: {"s": a + b}, [x], {"b": x}, {"s": tf.int32}, {"s": [1]})
    assert session.run(pair, {x: [2]}) == {"s": [4]} and pair["s"].shape == [1]
    assert framework.smart_case([(False, None), (True, lambda: 1)], lambda: 2) == 1
    with pytest.raises(tf.errors.InvalidArgumentError):
        session.run(framework.with_same_shape(x, tf.ones([2])), {x: [1, 2, 3]})


def _write_examples(path):
    picture = tf.Session().run(tf.image.encode_png(np.full([2, 2, 1], 3, np.uint8)))
    with tf.python_io.TFRecordWriter(str(path)) as writer:
        for data, kind in [(picture, b"png"), (bytes([3] * 4), b"raw")] * 3:
            example = tf.train.Example()
            feature = example.features.feature
            feature["image/encoded"].bytes_list.value.append(data)
            feature["image/format"].bytes_list.value.append(kind)
            feature["at"].int64_list.value.extend([0, 2])
            feature["side"].float_list.value.extend([0.5, 1.5])
            writer.write(example.SerializeToString())


def _items(folder, wanted):
    handlers = slim.tfexample_decoder
    features = {key: tf.FixedLenFeature((), tf.string) for key in ("image/encoded", "image/format")}
    features |= {"at": tf.VarLenFeature(tf.int64), "side": tf.VarLenFeature(tf.float32)}
    features["none"] = tf.VarLenFeature(tf.int64)
    items = {
        "image": handlers.Image(shape=[2, 2, 1], channels=1),
        "at": handlers.BackupHandler(handlers.Tensor("none"), handlers.Tensor("at")),
        "column": handlers.Tensor("side", shape=[2, 1]),
        "boxes": handlers.BoundingBox(["side"] * 4),
        "spread": handlers.SparseTensor("at", "side", shape=[3], densify=True),
    }
    decoder = handlers.TFExampleDecoder(features, items)
    dataset = slim.dataset.Dataset(str(folder / "*.record"), tf.TFRecordReader, decoder, 6, {})
    return slim.dataset_data_provider.DatasetDataProvider(dataset, 2, common_queue_min=2).get(
        wanted
    )


def test_examples_are_decoded(tmp_path):
    _write_examples(tmp_path / "a.record")
    items = _items(tmp_path, ["at", "column", "boxes", "spread"])
    with tf.Session() as session, slim.queues.QueueRunners(session):
        found = [x.tolist() for x in session.run(items)]
    assert found == [[0, 2], [[0.5], [1.5]], [[0.5] * 4, [1.5] * 4], [0.5, 0, 1.5]]


def test_a_model_trains_resumes_and_is_evaluated(tmp_path):
    def model():
        tf.reset_default_graph()
        batch = tf.train.batch(_items(tmp_path, ["image"]), 2)
        images = slim.prefetch_queue.prefetch_queue([batch]).dequeue()
        flat = slim.flatten(tf.to_float(images))
        return slim.linear(flat, 1, weights_initializer=tf.zeros_initializer())

    _write_examples(tmp_path / "a.record")
    logs, errors = str(tmp_path / "logs"), []
    for steps in (2, 3):
        loss = slim.losses.mean_squared_error(model(), tf.ones([2, 1]))
        step = slim.learning.create_train_op(loss, tf.train.GradientDescentOptimizer(1 / 148))
        errors.append(slim.learning.train(step, logs, number_of_steps=steps, trace_every_n_steps=2))
    assert errors == pytest.approx([1 / 4, 1 / 16], 1e-4)  # Each step halves the error.
    assert list((tmp_path / "logs").glob("tf_trace-*.json"))

    outputs = model()
    metrics = {"mean": slim.metrics.streaming_mean(outputs), "n": slim.metrics.count(outputs)}
    values, updates = slim.metrics.aggregate_metric_map(metrics)
    slim.summaries.add_scalar_summary(values["mean"], "mean", "eval"), slim.create_global_step()
    options = {"eval_op": updates, "final_op": values, "max_number_of_evaluations": 1}
    result = slim.evaluation.evaluation_loop("", logs, str(tmp_path / "eval"), 3, **options)
    assert result == pytest.approx({"mean": 7 / 8, "n": 6}, 1e-4)
    *_, event = tf.train.summary_iterator(str(next((tmp_path / "eval").iterdir())))
    assert event.step == 3 and "eval/mean" in [value.tag for value in event.summary.value]


def test_deep_paths_give_the_same_objects():
    def module(path):
        return importlib.import_module(f"headrace.compat.v1.{path}")

    assert module("contrib.layers.python.layers").batch_norm is slim.batch_norm
    assert module("contrib.layers.python.layers").layers.conv2d is slim.conv2d
    assert module("contrib.framework.python.ops").arg_scope is slim.arg_scope
    assert (
        module("contrib.slim.python.slim.nets.vgg").vgg_16 is module("contrib.slim.nets").vgg.vgg_d
    )
    assert module("python.layers.core").Dense is tf.layers.Dense


@pytest.mark.parametrize("is_known", [True, False])
def test_smart_case_needs_a_true_condition_or_a_default(is_known):
    last = False if is_known else tf.placeholder_with_default(False, ())
    chosen = tf.contrib.framework.smart_case([(False, None), (last, lambda: tf.constant(2))])
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.Session().run(chosen)
