"""Keras on headrace. Each test has a process of its own, as Keras needs the `tensorflow` alias."""

import importlib.util

import pytest

from tests.processes import run_code

pytestmark = pytest.mark.skipif(not importlib.util.find_spec("keras"), reason="needs Keras")

START = """
        import sys

        # Keras imports these if it can, which takes seconds.
        sys.modules.update(dict.fromkeys(["matplotlib", "pandas", "scipy", "sklearn"]))
        import numpy as np
        import headrace
"""


def test_a_model_trains_in_one_native_stage_and_is_restored_and_exported(tmp_path):
    code = f"""{START}
        import headrace as tf
        from headrace import serving
        from headrace.keras.layers import Dense
        from headrace._src.runtime import tiers

        import keras, tensorflow.keras.backend as K
        assert tf.keras.Model is keras.Model and tf.optimizers.SGD is keras.optimizers.SGD
        assert float(K.mean(tf.constant([1.0, 3.0]))) == 2
        assert float(tf.keras.losses.mean_squared_error([0.0, 0.0], [1.0, 3.0])) == 5

        class Line(keras.Model):
            def __init__(self):
                super().__init__()
                self.parts = [Dense(1)]

            def call(self, x):
                return self.parts[0](x)

        x = np.linspace(-1, 1, 8, dtype="float32")[:, None]
        model = Line()
        model.compile(tf.optimizers.SGD(0.5), "mse")
        data = tf.data.Dataset.from_tensor_slices((x, 3 * x + 1)).batch(8).repeat(30)
        stages, make_stages = [], tiers.make_stages
        tiers.make_stages = lambda *given: stages.append(make_stages(*given)) or stages[-1]
        model.fit(data, shuffle=False, verbose=0)
        assert [stage.native for stage in stages[-1]] == [True]

        path = tf.train.Checkpoint(model=model).write("{tmp_path}/ckpt")
        late = Line()
        tf.train.Checkpoint(model=late).read(path).expect_partial()
        model.export("{tmp_path}/model", verbose=False)
        loaded = tf.saved_model.load("{tmp_path}/model")
        served = serving.SavedModelLoader("{tmp_path}/model").load()
        (key,) = loaded.signatures["serving_default"].structured_input_signature[1]
        answers = [model.predict_on_batch(x), late(x), loaded.serve(x)]
        for answer in (*answers, *served.predict({{key: x}}, "serving_default").values()):
            np.testing.assert_allclose(answer, 3 * x + 1, atol=1e-4)
    """
    assert run_code(code) == ""


def test_layers_work_in_a_session():
    code = f"""{START}
        headrace.install_as_tensorflow(v1=True)
        import tensorflow as tf
        from keras import layers

        assert sys.modules["tensorflow"] is tf is headrace.compat.v1
        x = tf.placeholder(tf.float32, [None, 2, 16])
        assert isinstance(x.shape[1], tf.Dimension)
        normalize, cell = layers.BatchNormalization(momentum=0.5), layers.GRUCell(2)
        normalized, dropped = normalize(x, training=True), layers.Dropout(0.5)(x, training=True)
        inferred = normalize(x)
        loss = tf.reduce_sum(tf.square(tf.nn.dynamic_rnn(cell, x, dtype=tf.float32)[0] - 0.5))
        train = tf.train.GradientDescentOptimizer(0.01).minimize(loss, var_list=cell.weights)
        start = tf.keras.initializers.Constant(2.0)
        variable = tf.get_variable("v", [1], initializer=start)
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            feeds = {{x: np.ones([1, 2, 16])}}
            assert session.run(variable) == [2]
            assert session.run(tf.group(cell.weights)) is None
            for fetch, mean in (inferred, 0), (normalized, 0.5), (normalized, 0.75):
                session.run(fetch, feeds)
                assert session.run(normalize.weights)[2][0] == mean
            assert (session.run(dropped, feeds) != session.run(dropped, feeds)).any()
            losses = [session.run([loss, train], feeds)[0] for _ in range(3)]
            assert losses[2] < losses[0]
        with np.testing.assert_raises_regex(NotImplementedError, "Keras optimizer cannot"):
            tf.keras.optimizers.SGD().apply(tf.gradients(loss, cell.weights), cell.weights)
    """
    assert run_code(code) == ""


@pytest.mark.slow
def test_the_datasets_load_from_made_up_downloads(tmp_path):
    code = f"""{START}
        import gzip, os, pickle
        import headrace as tf

        os.chdir({str(tmp_path)!r})
        images, labels = np.ones((5, 28, 28), "uint8"), np.arange(5, dtype="uint8")
        halves = dict(x_train=images, y_train=labels, x_test=images, y_test=labels)
        np.savez("mnist.npz", **halves)
        words = np.ones((5, 3), int)
        np.savez("imdb.npz", **halves | dict(x_train=words, x_test=words))
        np.savez("boston_housing.npz", x=np.ones((5, 13)), y=labels)
        for part in ("train", "t10k"):
            for name, head, array in (("images-idx3", 16, images), ("labels-idx1", 8, labels)):
                with gzip.open(f"{{part}}-{{name}}-ubyte.gz", "wb") as file:
                    file.write(bytes(head) + array.tobytes())
        os.makedirs(folder := "cifar-10-batches-py-target/cifar-10-batches-py")
        with open(f"{{folder}}/test_batch", "wb") as file:
            pixels = np.ones((10_000, 3072), "uint8")
            pickle.dump({{b"data": pixels, b"labels": [3] * 10_000}}, file)
        for number in range(1, 6):
            os.symlink("test_batch", f"{{folder}}/data_batch_{{number}}")

        shapes = dict(mnist=(5, 28, 28), fashion_mnist=(5, 28, 28), cifar10=(50_000, 32, 32, 3))
        for name, shape in (shapes | dict(imdb=(5, 4), boston_housing=(4, 13))).items():
            load = getattr(tf.keras.datasets, name).load_data
            load.__globals__["get_file"] = lambda fname, **_: fname
            (x, y), _ = load()
            assert (x.shape, len(y)) == (shape, shape[0]), name
            print(name)
    """
    assert len(run_code(code).split()) == 5
