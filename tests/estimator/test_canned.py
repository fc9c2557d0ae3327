"""Canned Estimators, old and new. Names and figures are those that TensorFlow 1.15 gives."""

import math

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf
from headrace._src.estimator.canned.optimizers import as_optimizer

fc, learn = tf.feature_column, tf.contrib.learn
X = fc.numeric_column("x")


def inputs(labels):
    return lambda: ({"x": tf.constant([1.0, -1.0]), "w": tf.constant([1.0, 3.0])}, labels)


def test_a_baseline_takes_one_step_of_ftrl(tmp_path):
    model = headrace.estimator.BaselineRegressor(tmp_path).train(inputs([0.0, 1]), steps=1)
    assert model.get_variable_value("baseline/bias") == pytest.approx([0.28603882])


def test_a_linear_classifier_from_training_to_serving(tmp_path):
    model = tf.estimator.LinearClassifier([X], tmp_path, label_vocabulary=["no", "yes"])
    model.train(inputs(["yes", "no"]), steps=2)
    assert "linear/linear_model/x/weights/part_0/Ftrl_1" in model.get_variable_names()
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(
        fc.make_parse_example_spec([X])
    )
    example = tf.train.Example(features={"feature": {"x": {"float_list": {"value": [-2]}}}})
    path = model.export_saved_model(tmp_path / "export", receiver)
    for predictor in (
        tf.contrib.predictor.from_saved_model(path, "predict"),
        tf.contrib.predictor.from_estimator(model, receiver, "predict"),
    ):
        assert predictor({"examples": [example.SerializeToString()]})["classes"] == b"no"


@pytest.mark.parametrize(
    ("make", "slot"),
    [
        (lambda d: tf.estimator.DNNRegressor([2], [X], d), "dnn/hiddenlayer_0/kernel/t_0/Adagrad"),
        (
            lambda d: tf.estimator.DNNLinearCombinedRegressor(d, [X], "SGD", [X], "Adagrad", [2]),
            "dnn/logits/bias/Adagrad",
        ),
    ],
)
def test_names_in_checkpoints(tmp_path, make, slot):
    make(tmp_path).model_fn(*inputs([0.0, 1])(), "train", tf.estimator.RunConfig())
    parts = [variable._save_slice_info for variable in tf.global_variables()]
    assert slot in [part.full_name for part in parts if part]


LN2, LN3 = math.log(2), math.log(3)
HEADS = [
    (
        lambda: tf.estimator.BinaryClassHead("w", [0.8]),
        ([[LN3], [LN3]], [1, 0]),
        {
            "loss": (math.log(4 / 3) + 3 * math.log(4)) / 2,
            "accuracy": 0.25,
            "accuracy_baseline": 0.75,
            "recall/positive_threshold_0.8": 0,
        },
    ),
    (
        lambda: tf.estimator.MultiClassHead(3, None, list("abc"), "sum", name="h"),
        ([[LN2, 0, 0]] * 2, ["a", "c"]),
        {"loss": 3 * LN2, "accuracy/h": 0.5, "average_loss/h": 1.5 * LN2},
    ),
    (
        lambda: tf.contrib.estimator.multi_label_head(2, classes_for_class_based_metrics=[1]),
        ([[0, LN3]] * 2, [[0, 1], [1, 1]]),
        {"loss": math.log(8 / 3) / 2, "probability_mean/class1": 0.75},
    ),
    (
        lambda: tf.contrib.estimator.poisson_regression_head(None, 1, compute_full_loss=False),
        ([[LN2], [0]], [1, 0]),
        {"loss": (3 - LN2) / 2, "prediction/mean": 1.5},
    ),
    (
        lambda: tf.estimator.MultiHead(
            [tf.estimator.RegressionHead(name="a"), tf.estimator.LogisticRegressionHead(name="b")],
            [2, 1],
        ),
        ([[1.0, 0], [3, 0]], {"a": [0, 0], "b": [0.5, 1]}),
        {"loss": 10 + LN2, "loss/a": 5, "label/mean/b": 0.75},
    ),
]


@pytest.mark.parametrize(("make", "batch", "expected"), HEADS)
def test_heads(make, batch, expected):
    spec = make().create_estimator_spec(inputs(None)()[0], "eval", *batch)
    with tf.Session() as session:
        session.run([tf.local_variables_initializer(), tf.tables_initializer()])
        updates = {key: update for key, (_, update) in spec.eval_metric_ops.items()}
        found = session.run({key: updates.get(key, spec.loss) for key in expected})
    assert found == pytest.approx(expected, 1e-5)


def test_labels_are_checked():
    head = tf.estimator.MultiClassHead(3)
    with pytest.raises(ValueError, match="Mismatched label shape"):
        head.loss(np.eye(3, dtype=int), tf.zeros([3, 3]))
    with tf.Session(), pytest.raises(tf.errors.InvalidArgumentError, match="from 0 to 2"):
        head.loss([3], tf.zeros([1, 3])).eval()


def test_a_keras_optimizer_stands_for_one_of_ours(eager):
    class SGD:
        def __init__(self, **settings):
            self.get_config = lambda: (
                {"learning_rate": 0.5, "momentum": 0.0, "nesterov": False, "clipnorm": None}
                | settings
            )

    x = tf.Variable(1.0)
    as_optimizer(SGD()).apply_gradients([(tf.constant(4.0), x)])
    assert x.numpy() == -1
    with pytest.raises(NotImplementedError, match="classic"):
        as_optimizer(SGD(clipnorm=1))


def test_boosted_trees(tmp_path):
    rows = np.arange(40)
    x = {"a": rows * 7.0 % 11, "b": rows * 5.0 % 13, "c": rows % 3}
    y = x["a"] * x["b"] / 20 + (x["c"] == 1)
    columns = [fc.bucketized_column(fc.numeric_column(key), [2, 5, 8]) for key in "ab"]
    columns.append(fc.indicator_column(fc.categorical_column_with_identity("c", 3)))
    options = {"max_depth": 2, "learning_rate": 0.5, "l2_regularization": 0.1}
    numbers = tf.estimator.BoostedTreesRegressor(
        columns, 2, tmp_path / "a", n_trees=3, l1_regularization=0.01, **options
    )
    classes = tf.estimator.BoostedTreesClassifier(
        columns, 1, tmp_path / "b", n_trees=2, center_bias=True, **options
    )
    for model, labels, loss in (numbers, y, 0.3621334), (classes, 1 * (y > 2), 0.30429465):
        batches = tf.estimator.inputs.numpy_input_fn(x, labels, 40, None, False)
        assert model.train(batches).evaluate(batches, 1)["loss"] == pytest.approx(loss, 1e-4)


def test_the_old_interface(tmp_path):
    x, y = np.array([[1.0, 0], [0, 1], [-1, -1]]), np.arange(3)
    columns = learn.infer_real_valued_columns_from_input(x)
    model = learn.LinearClassifier(columns, tmp_path, 3, config=learn.RunConfig(tf_random_seed=1))
    with pytest.raises(learn.NotFittedError):
        model.predict(x)
    model.fit(x, y, steps=3)
    assert {"linear//weight", "linear/bias_weight"} < set(model.get_variable_names())
    assert list(model.predict(input_fn=lambda: tf.constant(x))) == [0, 1, 2]
    assert learn.SKCompat(model).predict(x, 2)["classes"].tolist() == [0, 1, 2]
    error = learn.MetricSpec(tf.metrics.mean_absolute_error, learn.PredictionKey.CLASSES)
    results = model.evaluate(x, y[::-1], metrics={"error": error})
    assert (results["accuracy"], results["error"]) == pytest.approx((1 / 3, 4 / 3))


def test_an_experiment_with_an_old_model_function(tmp_path):
    def model_fn(features, targets, params):
        step = tf.train.get_global_step()
        return None, tf.to_float(step) * params["scale"], tf.assign_add(step, 1)

    def experiment(folder):
        model = learn.Estimator(model_fn, folder, params={"scale": 2})
        return learn.Experiment(model, inputs(0), inputs(0), train_steps=3, eval_steps=1)

    assert learn.learn_runner.run(experiment, tmp_path)[0] == {"loss": 6, "global_step": 3}


def test_a_validation_monitor_stops_a_model_that_gets_worse(tmp_path):
    config = learn.RunConfig(save_checkpoints_steps=1)
    model = learn.LinearRegressor(
        [tf.contrib.layers.real_valued_column("")], tmp_path, config=config
    )
    x = np.ones([2, 1])
    monitor = learn.monitors.ValidationMonitor(x, -x, every_n_steps=1, early_stopping_rounds=1)
    model.fit(x, x, steps=9, monitors=[monitor])
    assert (monitor.early_stopped, monitor.best_step) == (True, 1)
    assert model.get_variable_value("global_step") == 2


def test_k_means(tmp_path):
    def points():
        return tf.train.limit_epochs(tf.constant([[0.0], [1], [9], [12]]), 1)

    model = tf.contrib.factorization.KMeansClustering(
        2, tmp_path, [[0.0], [1]], use_mini_batch=False
    )
    assert model.train(points).train(points).cluster_centers()[:, 0] == pytest.approx(
        [0.5, 10.5], 1e-4
    )
    assert next(model.transform(points)) == pytest.approx([0.25, 110.25], 1e-4)
    assert model.score(points) == pytest.approx(5, 1e-4)
