"""Keras trains on GPUs as it does on the CPU. It runs apart, since Keras takes `tensorflow`."""

import pytest

from tests.processes import run_code

PROGRAM = """
    import os, warnings
    import numpy as np, pytest
    import headrace
    from headrace._src.core import devices
    from headrace._src.frontend import eager_gpu
    from headrace._src.graph import eager
    if "REAL_GPU" not in os.environ:
        from tests.gpu.simulator.install import install
        install(pytest.MonkeyPatch())
        devices.may_have_gpus, eager.ELSEWHERE[:] = lambda: True, [eager_gpu.run]
    warnings.filterwarnings("ignore", "headrace's CUDA")
    headrace.install_as_tensorflow()
    import keras, tensorflow as tf

    x = np.random.default_rng(0).random((32, 6, 6, 1), "float32")
    y = np.arange(32) % 3

    def losses(scope):
        keras.utils.set_random_seed(0)
        with scope:
            layers = keras.layers
            model = keras.Sequential([
                keras.Input(x.shape[1:]), layers.Conv2D(4, 3, activation="relu"),
                layers.MaxPooling2D(), layers.Reshape((4, 4)), layers.LSTM(5),
                layers.Dense(3, "softmax"),
            ])
            model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
            history = model.fit(x, y, 16, epochs=3, shuffle=False, verbose=0).history
            cell = model.weights[0].value.handle.value
            return cell.resident, [*history["loss"], *model.predict(x[:2], verbose=0).ravel()]

    os.environ["HEADRACE_JIT"] = "always"
    (on_cpu, wanted), (on_gpu, got) = losses(tf.device("/CPU:0")), losses({scope})
    assert on_gpu and not on_cpu
    np.testing.assert_allclose(got, wanted, 1e-4)
"""


@pytest.mark.slow
@pytest.mark.parametrize("scope", ["tf.device(None)", "tf.distribute.MirroredStrategy().scope()"])
def test_fit_and_predict(scope):
    assert run_code(PROGRAM.format(scope=scope)) == ""
