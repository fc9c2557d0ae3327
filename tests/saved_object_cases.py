"""Models to save, and what to ask of them once loaded, for headrace and TensorFlow alike."""

import collections
import importlib
import tempfile
from pathlib import Path

import numpy as np

Pair = collections.namedtuple("Pair", ["low", "high"])


def plain(tf, structure):
    """The values as lists and dicts that JSON can hold."""

    def leaf(x):
        if isinstance(x, tf.SparseTensor):
            return leaf(tf.sparse.to_dense(x))
        if isinstance(x, tf.RaggedTensor):
            return plain(tf, x.to_list())
        if hasattr(x, "dtype"):
            return plain(tf, np.asarray(tf.convert_to_tensor(x)).tolist())
        return x.decode() if isinstance(x, bytes) else round(x, 3) if type(x) is float else x

    if isinstance(structure, dict):
        return {key: plain(tf, x) for key, x in structure.items()}
    if isinstance(structure, (list, tuple)):
        return [plain(tf, x) for x in structure]
    return leaf(structure)


def failure(function):
    try:
        function()
    except Exception as error:
        return type(error).__name__
    return None


def gradients(tf, function, sources):
    with tf.GradientTape() as tape:
        tape.watch(sources)
        loss = tf.reduce_sum(function())
    return tape.gradient(loss, sources)


def make_layers(tf, scratch):
    class Dense(tf.Module):
        def __init__(self, scale):
            super().__init__()
            self.kernel = tf.Variable([[scale, 0.5], [-1.0, 2.0]], name="kernel")

        @tf.function(input_signature=[tf.TensorSpec([None, 2])])
        def __call__(self, x):
            return tf.tanh(x @ self.kernel)

    class Model(tf.Module):
        def __init__(self):
            super().__init__()
            self.layers = [Dense(0.25), Dense(-0.75)]
            self.calls = tf.Variable(0, trainable=False, name="calls", dtype=tf.int64)
            self.nested = {"pair": (self.calls, 3, [self.layers[0].kernel]), "empty": []}
            self.offset = tf.constant([1.0, 2.0])

        @tf.function(input_signature=[tf.TensorSpec([None, 2], name="features")])
        def __call__(self, x):
            self.calls.assign_add(1)
            return self.layers[1](self.layers[0](x)) + self.offset

    return Model(), None


def use_layers(tf, model):
    x, kernels = tf.constant([[1.0, 2.0], [0.5, -0.5]]), [x.kernel for x in model.layers]
    signature = model.signatures["serving_default"]
    results = [model(x), model.layers[1]([[1.0, 0.0]]), signature(features=x), signature(x)]
    results.append(gradients(tf, lambda: model(x), [x, *kernels]))

    @tf.function
    def step():
        grads = gradients(tf, lambda: signature(x)["output_0"] ** 2, kernels)
        for kernel, grad in zip(kernels, grads, strict=True):
            kernel.assign_sub(0.1 * grad)

    step(), step()
    pair = model.nested["pair"]
    facts = [(v.name, v.trainable) for v in (model.calls, kernels[0])]
    facts += [pair[0] is model.calls, pair[1], pair[2][0] is kernels[0], len(model.nested["empty"])]
    return results, model(x), model.calls, facts, len(signature.trainable_variables)


def make_choices(tf, scratch):
    class Model(tf.Module):
        @tf.function
        def scale(self, x, factor=2, *, zero=False, add=None):
            return {"y": x * 0 if zero else x * factor + (0 if add is None else add), "none": None}

        @tf.function
        def keywords(self, *items, z, a):
            return Pair(items[0]["k"] - z, items[1].high * a)

        @tf.function
        def bump(self, variable, by):
            return variable.assign_add(by) + self.own

        @tf.function
        def never_called(self, x):
            return x

    model, one = Model(), tf.constant(1.0)
    model.own, model.other = tf.Variable(10.0), tf.Variable(1.0)
    model.scale.get_concrete_function(tf.TensorSpec([None]))
    model.scale(tf.constant([[1]]), 3)
    model.scale(one, zero=True)
    model.scale(one, add=one)
    model.keywords({"k": one}, Pair(one, one), z=one, a=one)
    model.bump(model.other, one)
    model.bare = model.scale.get_concrete_function(tf.TensorSpec([2], tf.float64), 5)
    model.listed = [tf.function(lambda: tf.constant("listed"), autograph=False)]
    return model, {}


def use_choices(tf, model):
    c, mine = tf.constant, tf.Variable(5.0)
    pair = model.keywords({"k": c(7.0)}, Pair(c(1.0), c(2.0)), z=c(3.0), a=c(10.0))
    return [
        [model.scale(c([1.0, 2.0, 3.0])), model.scale(x=c([[4]]), factor=3)],
        [model.scale(c(4.0), zero=True), model.scale(c(4.0), add=c(0.5)), model.scale([1.5])],
        [pair.low, pair.high, model.bare(c([1.0, 2.0], tf.float64)), model.listed[0]()],
        [model.bump(mine, c(2.0)), model.bump(model.other, c(1.0)), mine],
        model.scale.get_concrete_function(tf.TensorSpec([1]))(c([8.0])),
        failure(lambda: model.scale(c([1.0]), 7)),
        failure(lambda: model.scale(c([1]))),
        failure(lambda: model.never_called(c(1))),
        list(model.signatures),
    ]


def make_tables(tf, scratch):
    (scratch / "words.txt").write_text("red\ngreen\nblue\n")
    (scratch / "other").mkdir()
    (scratch / "other" / "words.txt").write_text("note")
    lookup, model = tf.lookup, tf.Module()
    from_file = lookup.TextFileInitializer(str(scratch / "words.txt"), tf.string, -2, tf.int64, -1)
    model.words = lookup.StaticVocabularyTable(from_file, 2)
    pairs = lookup.KeyValueTensorInitializer(tf.constant([0, 1], tf.int64), ["r", "g"])
    model.letters = lookup.StaticHashTable(pairs, "?")
    model.counts = lookup.experimental.MutableHashTable(tf.string, tf.float32, -1.0)
    model.counts.insert(["red"], [4.0])
    model.dense = lookup.experimental.DenseHashTable(tf.string, tf.int64, -1, "", "$", 8)
    model.dense.insert(["blue"], tf.constant([9], tf.int64))
    model.note = tf.saved_model.Asset(str(scratch / "other" / "words.txt"))

    @tf.function(input_signature=[tf.TensorSpec([None], tf.string)])
    def find(words):
        ids = model.words.lookup(words)
        found = {
            "ids": ids,
            "letters": model.letters.lookup(ids),
            "dense": model.dense.lookup(words),
        }
        return found | {"counts": model.counts.lookup(words), "note": tf.io.read_file(model.note)}

    @tf.function(input_signature=[tf.TensorSpec([], tf.string), tf.TensorSpec([])])
    def put(word, count):
        model.counts.insert(word, count)

    model.find, model.put = find, put
    return model, {"find": find}


def use_tables(tf, model):
    words = tf.constant(["red", "blue", "pink"])
    before = model.find(words)
    model.put("pink", 2.0)
    return before, model.signatures["find"](words=words), tf.io.read_file(model.note.asset_path)


def make_loops(tf, scratch):
    model = tf.Module()
    model.rate, model.rows = tf.Variable(0.5), tf.Variable([[1.0, 2.0], [3.0, 4.0]])

    @tf.function(input_signature=[tf.TensorSpec([2]), tf.TensorSpec([], tf.int32, name="Steps")])
    def run(x, steps):
        states = tf.TensorArray(tf.float32, steps)
        for step in tf.range(steps):
            x = tf.sin(x * model.rate) if step % 2 == 0 else x * x + model.rate
            states = states.write(step, x)
        return states.stack(), tf.gather(model.rows, [1]) * x

    model.run = run
    return model, run


def loop_gradients(tf, model):
    def total():
        return sum(map(tf.reduce_sum, model.run(x, tf.constant(3))))

    x = tf.constant([1.0, 2.0])
    return gradients(tf, total, [model.rate, model.rows, x])


def use_loops(tf, model):
    grads = loop_gradients(tf, model)
    model.rate.assign_sub(0.1 * grads[0])
    return grads, model.signatures["serving_default"](x=tf.ones(2), Steps=tf.constant(2))


def make_composites(tf, scratch):
    model = tf.Module()
    specs = [tf.RaggedTensorSpec([None, None]), tf.SparseTensorSpec([None, 3])]
    model.twice = tf.function(
        lambda rows, points: {"rows": rows * 2, "points": points.with_values(points.values * 2)},
        specs,
        autograph=False,
    )
    return model, model.twice


def use_composites(tf, model):
    rows = tf.ragged.constant([[1.0], [], [2.0, 3.0]])
    points = tf.SparseTensor([[0, 1], [1, 2]], [5.0, 6.0], [2, 3])
    parts = {"rows": rows.values, "rows_1": rows.row_splits, "points": points.indices}
    parts |= {"points_1": points.values, "points_2": points.dense_shape}
    return model.twice(rows, points), model.signatures["serving_default"](**parts)


def make_custom_gradients(tf, scratch):
    model = tf.Module()
    model.weight = tf.Variable(3.0)

    @tf.custom_gradient
    def squared(x):
        only_for_the_gradient = x + 1

        def gradient(grad, variables):
            return grad * only_for_the_gradient * 100, [tf.reduce_sum(grad * x) * model.weight]

        return x * x * model.weight, gradient

    model.inner = tf.function(lambda x: squared(x), [tf.TensorSpec([None])], autograph=False)
    model.outer = tf.function(lambda x: model.inner(2 * x), [tf.TensorSpec([2])], autograph=False)
    return model, {}


def use_custom_gradients(tf, model):
    x = tf.constant([1.0, 2.0])
    return [
        (function(x), gradients(tf, lambda f=function: f(x), [x, model.weight]))
        for function in (model.inner, model.outer)
    ]


def make_own_state(tf, scratch):
    class Halved(tf.Module):
        def __init__(self):
            super().__init__()
            self.value = tf.Variable([2.0, 4.0])
            self.extra = tf.Variable(1)

        def _serialize_to_tensors(self):
            return {"half": self.value / 2, "extra": self.extra + 0}

        def _restore_from_tensors(self, restored_tensors):
            self.value.assign(restored_tensors["half"] * 2)
            self.extra.assign(restored_tensors["extra"])

    model = tf.Module()
    model.part = Halved()
    return model, None


def use_own_state(tf, model):
    with tempfile.TemporaryDirectory() as folder:
        path = tf.train.Checkpoint(model).write(f"{folder}/state")
        return model.part.value, tf.train.load_variable(path, "part/.ATTRIBUTES/half")


def use_generation(tf, model):
    """The numbers of the saves that the parts of tests/checkpoint_writer.py's model are from."""
    in_asset = int(tf.io.read_file(model.note.asset_path).numpy())
    return np.unique([*model.a.numpy(), *model.b.numpy(), int(model.number()), in_asset]).tolist()


def make_keras(tf, folder):
    layers = tf.keras.layers
    tf.keras.utils.set_random_seed(0)
    stack = [layers.Dense(3, "relu"), layers.BatchNormalization(), layers.GRU(2), layers.Dense(1)]
    model = tf.keras.Sequential([tf.keras.Input([4, 2], name="steps"), *stack])
    model.export(str(folder), verbose=False)


def use_keras(tf, model):
    x = tf.reshape(tf.range(16.0), [2, 4, 2]) / 8
    grads = gradients(tf, lambda: model.serve(x), list(model.trainable_variables))
    names = [variable.name for variable in model.variables]
    return model.serve(x), model.signatures["serving_default"](steps=x), grads, names


def make_keras_2(tf, folder):
    keras = importlib.import_module("tf_keras")
    keras.utils.set_random_seed(0)
    penalized = keras.layers.Dense(2, kernel_regularizer="l2", input_shape=[2])
    model = keras.Sequential([penalized, keras.layers.BatchNormalization()])
    model.compile(keras.optimizers.legacy.SGD(momentum=0.5), "mse")
    model.train_on_batch(np.eye(2), np.ones([2, 2]))
    model.save(str(folder))


def use_keras_2(tf, model):
    x, trained = tf.constant([[1.0, 2.0], [0.5, -1.0]]), list(model.trainable_variables)
    results = [model(x), gradients(tf, lambda: model(x, training=True) ** 3, trained), model(x)]
    penalties = [loss() for loss in model.regularization_losses]
    return results, penalties, model.signatures["serving_default"](x), model.variables


CASES = ["layers", "choices", "tables", "loops", "composites", "custom_gradients"]
KERAS_CASES = ["keras", "keras_2"]
WRITTEN_BY_TENSORFLOW = [*CASES, *KERAS_CASES]


def write(tf, case, folder):
    make = globals()[f"make_{case}"]
    if case in KERAS_CASES:
        return make(tf, folder)
    with tempfile.TemporaryDirectory() as scratch:
        model, signatures = make(tf, Path(scratch))
        return tf.saved_model.save(model, str(folder), signatures)


def answers(tf, case, folder):
    return plain(tf, globals()[f"use_{case}"](tf, tf.saved_model.load(str(folder))))


def saved_again(tf, case, folder):
    with tempfile.TemporaryDirectory() as again:
        model = tf.saved_model.load(str(folder))
        tf.saved_model.save(model, again, model.signatures)
        return answers(tf, case, again)


SERVED = {
    "layers": ("serving_default", {"features": [[1.0, 2.0]]}),
    "tables": ("find", {"words": ["red", "blue", "pink"]}),
    "loops": ("serving_default", {"x": [1.0, 2.0], "Steps": 3}),
}


def served(tf, case, folder):
    """A signature's results in a Session, and again after the model's saver has been used."""
    v1, (key, feeds) = tf.compat.v1, SERVED[case]
    with v1.Graph().as_default(), v1.Session() as session, tempfile.TemporaryDirectory() as scratch:
        meta = v1.saved_model.loader.load(session, ["serve"], str(folder))
        signature, saver = meta.signature_def[key], meta.saver_def
        fetches = {name: info.name for name, info in signature.outputs.items()}
        feeds = {signature.inputs[name].name: value for name, value in feeds.items()}
        results = [session.run(fetches, feeds)]
        path = session.run(saver.save_tensor_name, {saver.filename_tensor_name: f"{scratch}/again"})
        session.run(saver.restore_op_name, {saver.filename_tensor_name: path})
        results.append(session.run(fetches, feeds))
    return plain(tf, [{name: np.asarray(x).tolist() for name, x in run.items()} for run in results])


def assert_close(found, expected):
    assert isinstance(found, str) == isinstance(expected, str), found
    if isinstance(expected, dict):
        assert sorted(found) == sorted(expected)
        found, expected = ([each[key] for key in sorted(expected)] for each in (found, expected))
    if isinstance(expected, list):
        assert len(found) == len(expected)
        for pair in zip(found, expected, strict=True):
            assert_close(*pair)
    elif type(expected) is float:
        assert abs(found - expected) < 0.002 + 1e-5 * abs(expected), (found, expected)
    else:
        assert found == expected, (found, expected)
