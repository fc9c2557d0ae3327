"""Estimators with model functions of their own. Eager mode is on throughout."""

import functools
import json
import os

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf

pytestmark = pytest.mark.usefixtures("eager")
est = tf.estimator
X = np.arange(4, dtype=np.float32)


def line_model(features, labels, mode, params):
    """Each step of training halves the distance from the slope to 2."""
    slope = tf.get_variable("slope", initializer=0.0)
    y = slope * features["x"]
    if mode == est.ModeKeys.PREDICT:
        return est.EstimatorSpec(mode, {"y": y, "x": features["x"]})
    loss = tf.reduce_mean(tf.square(y - labels))
    optimizer = tf.train.GradientDescentOptimizer(params.get("rate", 1 / 14))
    metrics = {"mae": tf.metrics.mean_absolute_error(labels, y)}
    return est.EstimatorSpec(
        mode, {"y": y}, loss, optimizer.minimize(loss, tf.train.get_global_step()), metrics
    )


def batches(epochs=None):
    return est.inputs.numpy_input_fn({"x": X}, 2 * X, 4, epochs, shuffle=False)


def receiver():
    features = {"x": tf.placeholder(tf.float32, [None], "x")}
    return est.export.build_raw_serving_input_receiver_fn(features)()


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    return est.Estimator(line_model, tmp_path_factory.mktemp("line")).train(batches(), steps=2)


def test_training_resumes_and_keeps_few_checkpoints(tmp_path):
    config = est.RunConfig(tmp_path, save_checkpoints_steps=1, keep_checkpoint_max=2)
    model = est.Estimator(line_model, config=config).train(batches(1))
    model.train(batches(), max_steps=3).train(lambda: 1 / 0, max_steps=3)
    assert model.get_variable_value("slope") == pytest.approx(1.75)
    assert model.get_variable_names() == ["global_step", "slope"]
    kept = sorted(path.name for path in tmp_path.glob("*.index"))
    assert kept == ["model.ckpt-2.index", "model.ckpt-3.index"]


def test_evaluate(trained):
    def dataset(mode):
        assert mode == "eval"
        return headrace.data.Dataset.from_tensor_slices(({"x": X}, 2 * X)).batch(2)

    expected = {"loss": 0.875, "mae": 0.75, "global_step": 2}
    assert trained.evaluate(dataset, name="all") == pytest.approx(expected)
    recorded = tf.contrib.estimator.read_eval_metrics(trained.eval_dir("all"))
    assert recorded == {2: pytest.approx({"loss": 0.875, "mae": 0.75})}
    more = est.add_metrics(trained, lambda labels: {"label": tf.metrics.mean(labels)})
    first = more.evaluate(dataset, steps=1)
    assert (first["mae"], first["label"]) == pytest.approx((0.25, 1))


def test_predict_leaves_the_callers_mode_alone(trained):
    predictions = trained.predict(batches(1), "y")
    assert next(predictions) == {"y": 0}
    assert tf.executing_eagerly()
    assert [x["y"] for x in predictions] == pytest.approx([1.5, 3, 4.5])
    forwarding = tf.contrib.estimator.forward_features(trained, "id")
    batch = next(
        forwarding.predict(
            lambda: {"x": tf.constant(X), "id": tf.range(4)}, yield_single_examples=False
        )
    )
    assert batch["id"].tolist() == [0, 1, 2, 3]


def test_export_and_warm_start_from_it(trained, tmp_path):
    (tmp_path / "notes").write_text("hello")
    path = trained.export_saved_model(tmp_path / "out", receiver, {"a/b": tmp_path / "notes"})
    assert os.listdir(tmp_path / "out") == [os.path.basename(path).decode()]
    assert os.path.getsize(os.path.join(path, b"assets.extra/a/b")) == 5
    serve = headrace.saved_model.load(path).signatures["serving_default"]
    assert serve(x=tf.constant([2.0]))["y"].numpy() == pytest.approx([3])
    warm = est.Estimator(line_model, tmp_path / "warm", warm_start_from=path)
    assert warm.train(batches(), steps=1).get_variable_value("slope") == pytest.approx(1.75)


def test_train_and_evaluate_exports_and_stops_early(tmp_path):
    model = est.Estimator(line_model, tmp_path, est.RunConfig(save_checkpoints_steps=1))
    stop = est.experimental.stop_if_lower_hook(
        model, "loss", 1, run_every_secs=None, run_every_steps=1
    )
    exporters = [
        est.LatestExporter("latest", receiver, exports_to_keep=1),
        est.BestExporter("best", receiver),
        est.FinalExporter("final", receiver),
    ]
    evaluation = est.EvalSpec(batches(1), exporters=exporters, throttle_secs=0)
    results, exported = est.train_and_evaluate(
        model, est.TrainSpec(batches(), 9, [stop]), evaluation
    )
    assert (results["global_step"], exported[2]) == (2, None)
    counts = {path.name: len(os.listdir(path)) for path in (tmp_path / "export").iterdir()}
    assert counts == {"latest": 1, "best": 2}

    worse = est.Estimator(line_model, tmp_path, params={"rate": -0.1})
    exporters[1] = est.BestExporter("best", receiver)
    evaluation = est.EvalSpec(batches(1), exporters=exporters[1:])
    stall = est.experimental.stop_if_no_decrease_hook(worse, "loss", 1, None, 0, None, 1)
    _, exported = est.train_and_evaluate(worse, est.TrainSpec(batches(), 3, [stall]), evaluation)
    assert [path is not None for path in exported] == [False, True]
    assert worse.train(batches(), [stall], 5).get_variable_value("global_step") == 4


def test_an_evaluator_task_follows_the_checkpoints(trained, monkeypatch):
    task = {"cluster": {"chief": ["localhost:1"]}, "task": {"type": "evaluator", "index": 0}}
    monkeypatch.setenv("TF_CONFIG", json.dumps(task))
    model = est.Estimator(line_model, trained.model_dir)
    specs = est.TrainSpec(batches(), 2), est.EvalSpec(batches(1), start_delay_secs=0)
    assert est.train_and_evaluate(model, *specs)[0]["mae"] == pytest.approx(0.75)


@pytest.mark.parametrize(
    ("kind", "index", "expected"),
    [
        ("chief", 0, (True, 0, "a:1")),
        ("worker", 1, (False, 2, "a:3")),
        ("ps", 0, (False, 3, "a:4")),
    ],
)
def test_tf_config(monkeypatch, kind, index, expected):
    cluster = {"chief": ["a:1"], "worker": ["a:2", "a:3"], "ps": ["a:4"]}
    task = {"type": kind, "index": index}
    monkeypatch.setenv("TF_CONFIG", json.dumps({"cluster": cluster, "task": task}))
    config = est.RunConfig().replace(save_checkpoints_steps=5)
    assert (config.is_chief, config.global_id_in_cluster, config.master[7:]) == expected
    assert (config.num_ps_replicas, config.num_worker_replicas) == (1, 3)
    assert config.save_checkpoints_secs is None


def drain(input_fn):
    with tf.Graph().as_default():
        tf.set_random_seed(1)
        batch, found = input_fn(), []
        with tf.train.MonitoredSession() as session:
            while True:
                found.append(session.run(batch))
    return found


def test_array_inputs():
    words = np.array(list("abcde"))
    shuffled = est.inputs.numpy_input_fn({"w": words}, np.arange(5), 3, 2, shuffle=True)
    found = drain(shuffled)
    labels = np.concatenate([y for _, y in found]).tolist()
    assert [len(y) for _, y in found] == [3, 3, 3, 1]
    assert sorted(labels[:5]) == sorted(labels[5:]) == [0, 1, 2, 3, 4] != labels[:5]
    assert found[1][0]["w"].tolist() == [word.encode() for word in words[found[1][1]]]
    assert drain(shuffled)[0][1].tolist() == labels[:3]


def test_pandas_input():
    table = pytest.importorskip("pandas").DataFrame({"a": [1.5, 2], "b": ["x", "y"], "c": [0, 1]})
    ((x, y),) = drain(est.inputs.pandas_input_fn(table[["a", "b"]], table["c"], shuffle=False))
    assert (x["a"].tolist(), x["b"].tolist(), y.tolist()) == ([1.5, 2], [b"x", b"y"], [0, 1])


def test_a_tpu_estimator_without_a_tpu(tmp_path):
    tpu = tf.contrib.tpu

    def model_fn(features, labels, mode, params):
        slope = tf.get_variable("slope", initializer=0.0)
        optimizer = tpu.CrossShardOptimizer(tf.train.GradientDescentOptimizer(1))
        optimizer = tf.contrib.estimator.clip_gradients_by_norm(optimizer, 0.5)
        step = optimizer.minimize(-3 * slope, tf.train.get_global_step())
        metrics = (lambda size: {"size": tf.metrics.mean(size)}, [tf.size(features)])
        return tpu.TPUEstimatorSpec(mode, loss=slope + 0, train_op=step, eval_metrics=metrics)

    def input_fn(params):
        return tf.zeros([params["batch_size"]]), None

    options = tpu.TPUConfig(10, per_host_input_for_training=tpu.InputPipelineConfig.PER_HOST_V2)
    config = tpu.RunConfig(options, model_dir=tmp_path)
    make = functools.partial(tpu.TPUEstimator, model_fn, config=config, train_batch_size=2)
    model = make(use_tpu=False, eval_batch_size=3).train(input_fn, steps=2)
    assert model.evaluate(input_fn, 1) == {"loss": 1, "size": 3, "global_step": 2}
    with pytest.raises(NotImplementedError, match="TPUs"):
        make()


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda d: est.Estimator(lambda features, other: 0, d), "other"),
        (lambda d: est.Estimator(lambda features: 0, d, params={"a": 1}), "given params"),
        (lambda d: est.Estimator(line_model, d, est.RunConfig("else")), "RunConfig says"),
        (lambda d: est.Estimator(lambda features: 0, d).train(batches()), "gives labels"),
        (lambda d: est.Estimator(lambda features: 0, d).train(lambda: 1), "an EstimatorSpec"),
        (lambda d: est.Estimator(line_model, d).train(batches(), steps=0), "positive"),
        (lambda d: est.Estimator(line_model, d).export_saved_model(d, receiver), "no trained"),
        (lambda d: est.EstimatorSpec("train", loss=tf.constant(1.0)), "Missing train_op"),
        (lambda d: est.EstimatorSpec("eval", loss=tf.ones([2])), "scalar"),
        (lambda d: est.RunConfig(save_checkpoints_steps=1, save_checkpoints_secs=1), "not both"),
        (lambda d: est.RunConfig().replace(is_chief=False), "cannot replace"),
        (lambda d: est.inputs.numpy_input_fn(X), "shuffle"),
        (lambda d: drain(est.inputs.numpy_input_fn(X, X[:2], shuffle=True)), "lengths"),
    ],
)
def test_mistakes(tmp_path, action, words):
    with pytest.raises(ValueError, match=words):
        action(tmp_path)
