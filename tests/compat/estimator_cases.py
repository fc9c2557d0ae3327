"""Estimators that both TensorFlow 1.15 and headrace build. This file must suit Python 3.7."""

import os
import pickle
import shutil
import sys

import numpy as np

RESUMED = ("custom", "dnn", "adam", "linear", "combined", "baseline")
NAMES = (*RESUMED, "v2 dnn", "v2 heads", "old dnn", "old linear", "old combined")
EXPORTED = ("dnn", "linear", "combined", "v2 heads")
WORDS = [["a", "b"], ["z", ""], ["", ""], ["c", "a"]]
FEATURES = {
    "n": np.array([[1, -1], [0.5, 2], [0, 0], [-3, 1]], np.float32),
    "h": np.array(WORDS),
    "v": np.array(WORDS[::-1]),
    "f": np.array(["c", "a", "q", "b"]),
    "i": np.array([[1, 2], [4, -1], [0, 0], [3, -1]]),
    "j": np.array([2, 9, 1, 1]),
    "w": np.array([[1, 2], [0.5, 0], [3, 1], [2, 0]], np.float32),
    "weight": np.array([1, 2, 0.5, 1], np.float32),
}
BITS, CLASSES = np.array([0, 1, 1, 0]), np.array([0, 2, 1, 2])
NUMBERS, PAIRS = FEATURES["weight"] * 2, np.array([[0, 1], [1, 1], [0, 0], [1, 0]])


def columns(tf, folder, is_v2=False):
    """Those for a linear model, and those for a network."""
    fc = tf.feature_column
    n = fc.numeric_column("n", 2, normalizer_fn=lambda x: x / 2)
    b = fc.bucketized_column(n, [0, 0.5])
    h = fc.categorical_column_with_hash_bucket("h", 7)
    v = fc.categorical_column_with_vocabulary_list("v", ["a", "b", "c"])
    f = fc.categorical_column_with_vocabulary_file("f", folder + "/../words", num_oov_buckets=2)
    i = fc.categorical_column_with_identity("i", 5)
    j = fc.categorical_column_with_identity("j", 5, default_value=3)
    w, c = fc.weighted_categorical_column(i, "w"), fc.crossed_column([b, "f", v], 11)
    share = tf.compat.v2.feature_column.shared_embeddings if is_v2 else fc.shared_embedding_columns
    embedded = [fc.embedding_column(h, 2, "sqrtn"), fc.embedding_column(w, 3, max_norm=0.5)]
    counted = [fc.indicator_column(x) for x in (w, v, f, c)]
    return [n, b, h, v, f, w, c, embedded[0]], [n, b, *embedded, *counted, *share([i, j], 2)]


def old_columns(tf):
    layers = tf.contrib.layers
    n = layers.real_valued_column("n", 2)
    b = layers.bucketized_column(layers.real_valued_column("weight"), [1, 2])
    h = layers.sparse_column_with_hash_bucket("h", 7, "sqrtn")
    v = layers.sparse_column_with_keys("f", ["a", "b", "c", "q"])
    i, j = (layers.sparse_column_with_integerized_feature(key, 4) for key in "ij")
    crosses = [layers.crossed_column([v, b, j], 11), layers.crossed_column([v, j], 5, hash_key=7)]
    embedded = [layers.embedding_column(x, 2) for x in (v, h, crosses[0])]
    deep = [n, b, *embedded, layers.one_hot_column(v), *layers.shared_embedding_columns([i, j], 2)]
    return [n, b, h, v, layers.weighted_sparse_column(i, "w"), *crosses], deep


def custom(tf, folder):
    def model_fn(features, labels, mode):
        wide, deep = columns(tf, folder)
        x = tf.layers.dense(tf.feature_column.input_layer(features, deep), 1)
        x += tf.feature_column.linear_model(features, wide, sparse_combiner="mean")
        x += tf.feature_column.linear_model(features, wide[:1])
        steps = tf.contrib.feature_column.sequence_numeric_column("w")
        sparse = {"w": features["w"]}
        if not isinstance(features["w"], tf.SparseTensor):
            sparse = {"w": tf.sparse.from_dense(features["w"])}
        values, lengths = tf.contrib.feature_column.sequence_input_layer(sparse, [steps])
        x += tf.reduce_sum(values, 1) / tf.to_float(lengths)[:, None]
        head, optimizer = tf.contrib.estimator.regression_head(), tf.train.AdamOptimizer(0.1)
        step = lambda loss: optimizer.minimize(loss, tf.train.get_global_step())  # noqa: E731
        return head.create_estimator_spec(features, mode, x, labels, train_op_fn=step)

    return tf.estimator.Estimator(model_fn, folder)


def cases(tf, folder):
    """By name: how to make the model, and its labels. TensorFlow 2's have slots of other names."""
    v1, v2, learn = tf.estimator, tf.compat.v2.estimator, tf.contrib.learn
    (wide, deep), (old_wide, old_deep) = columns(tf, folder), old_columns(tf)
    both = {"linear_feature_columns": wide, "dnn_feature_columns": deep, "dnn_hidden_units": [3]}
    old_both = dict(both, linear_feature_columns=old_wide, dnn_feature_columns=old_deep)
    names, adam = ["x", "y", "z"], lambda: tf.train.AdamOptimizer(0.1)

    def heads():
        first = v2.MultiLabelHead(2, "weight", [0.5], classes_for_class_based_metrics=[1], name="a")
        others = v2.PoissonRegressionHead(name="b"), v2.BinaryClassHead(thresholds=[0.4], name="c")
        return v2.MultiHead([first, *others], [1, 2, 3])

    return {
        "custom": (lambda: custom(tf, folder), NUMBERS),
        "dnn": (lambda: v1.DNNClassifier([4, 3], deep, folder, 2, "weight", batch_norm=True), BITS),
        "adam": (lambda: v1.DNNRegressor([3], deep[:3], folder, 2, optimizer=adam), PAIRS),
        "linear": (
            lambda: v1.LinearClassifier(wide, folder, 3, None, names),
            np.array(names)[CLASSES],
        ),
        "combined": (lambda: v1.DNNLinearCombinedRegressor(folder, **both), NUMBERS),
        "baseline": (lambda: v1.BaselineClassifier(folder, 3, "weight"), CLASSES),
        "v2 dnn": (lambda: v2.DNNClassifier([3], columns(tf, folder, True)[1], folder), BITS),
        "v2 heads": (
            lambda: v2.LinearEstimator(heads(), wide[:4], folder),
            {"a": PAIRS, "b": NUMBERS, "c": BITS},
        ),
        "old dnn": (lambda: learn.DNNClassifier([3], old_deep, folder, 2, "weight"), BITS[:, None]),
        "old linear": (lambda: learn.LinearClassifier(old_wide, folder, 3), CLASSES),
        "old combined": (lambda: learn.DNNLinearCombinedRegressor(folder, **old_both), NUMBERS),
    }


def input_fn(tf, labels, name=""):
    def batch():
        features = {key: tf.constant(value.tolist()) for key, value in FEATURES.items()}
        features.update({key: tf.to_int64(features[key]) for key in "ij"})
        if name.startswith("old"):  # TensorFlow aborts if it has to cross a vector.
            features = {key: tf.reshape(value, [4, -1]) for key, value in features.items()}
        return features, tf.nest.map_structure(lambda x: tf.constant(x.tolist()), labels)

    return batch


def examples(tf):
    def feature(values):
        values = np.atleast_1d(values)
        if values.dtype.kind == "U":
            return {"bytes_list": {"value": [x.encode() for x in values if x]}}
        if values.dtype.kind == "i":
            return {"int64_list": {"value": values[values >= 0].tolist()}}
        return {"float_list": {"value": values.tolist()}}

    rows = [
        {key: tf.train.Feature(**feature(x[row])) for key, x in FEATURES.items()} for row in (0, 2)
    ]
    return [
        tf.train.Example(features=tf.train.Features(feature=row)).SerializeToString()
        for row in rows
    ]


def train(tf, name, model, labels):
    (model.fit if name.startswith("old") else model.train)(
        input_fn=input_fn(tf, labels, name), steps=2
    )


def observe(tf, name, model, labels):
    batch = input_fn(tf, labels, name)
    predictions = model.predict(input_fn=batch)
    found = {"predictions": [next(predictions) for _ in range(4)]}
    predictions.close()
    found["metrics"] = model.evaluate(input_fn=batch, steps=1)
    return found


def export(tf, model, folder):
    wide, deep = columns(tf, folder)
    spec = tf.feature_column.make_parse_example_spec(wide + deep)
    receiver = tf.estimator.export.build_parsing_serving_input_receiver_fn(spec)
    return model.export_saved_model(folder + "/export", receiver).decode()


def serve(tf, path):
    """The outputs of each signature. It suits TensorFlow 2's compat.v1 too."""
    with tf.Session(graph=tf.Graph()) as session:
        found = {}
        for key, signature in tf.saved_model.loader.load(
            session, ["serve"], path
        ).signature_def.items():
            if not key.startswith("__"):
                feeds = {x.name: examples(tf) for x in signature.inputs.values()}
                found[key] = session.run({k: x.name for k, x in signature.outputs.items()}, feeds)
        return found


def first_half(tf, root):
    with open(root + "/words", "w") as file:
        file.write("a\nb\nc\n")
    return {name: one_model(tf, os.path.join(root, name), name) for name in NAMES}


def one_model(tf, folder, name):
    """Trains it, and says what it does. A copy trains on, for the other side to match."""
    os.mkdir(folder)
    make, labels = cases(tf, folder)[name]
    train(tf, name, make(), labels)
    found = {"before": observe(tf, name, make(), labels), "names": make().get_variable_names()}
    if name in EXPORTED:
        found["served"] = serve(tf, export(tf, make(), folder))
    if name in RESUMED:
        shutil.copytree(folder, folder + " later")
        make = cases(tf, folder + " later")[name][0]
        train(tf, name, make(), labels)
        found["after"] = {"metrics": make().evaluate(input_fn(tf, labels), steps=1)}
    return found


def serve_all(tf, root):
    return {name: serve(tf, path) for name, path in zip(EXPORTED, root.split(os.pathsep))}  # noqa: B905


def read_back(tf, root):
    """What a model does with the checkpoint that the other side wrote."""
    make, labels = cases(tf, os.path.join(root, "dnn"))["dnn"]
    return {"metrics": make().evaluate(input_fn(tf, labels), steps=1)}


if __name__ == "__main__":
    import tensorflow

    function, argument, answers = sys.argv[1:]
    api = tensorflow if tensorflow.__version__.startswith("1") else tensorflow.compat.v1
    with open(answers, "wb") as output:
        pickle.dump(globals()[function](api, argument), output)
