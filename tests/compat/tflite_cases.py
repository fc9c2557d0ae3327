"""Keras models, and their conversions by whichever `tensorflow` runs this.

    python -m tests.compat.tflite_cases FOLDER MODEL...

The first to run makes each model and its data, and the second loads them.
"""

import sys
from pathlib import Path

import numpy as np

MODES = ("float", "float16", "dynamic", "integer")
APPLICATIONS = ("MobileNetV2", "ResNet50")


def _convolutional(keras, layers):
    x = image = keras.Input((12, 12, 3), name="image")
    x = layers.Conv2D(64, 3, activation="relu")(x)
    x = layers.MaxPool2D()(x + layers.DepthwiseConv2D(5, padding="same")(x))
    return keras.Model(image, layers.Dense(20, "softmax")(layers.GlobalAveragePooling2D()(x)))


def _attention(keras, layers):
    tokens = keras.Input((12,), dtype="int32", name="tokens")
    x = layers.Embedding(100, 32)(tokens)
    x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, 8)(x, x))
    x = layers.LayerNormalization()(x + layers.Dense(32)(layers.Dense(64, "gelu")(x)))
    return keras.Model(tokens, layers.Dense(5)(layers.GlobalAveragePooling1D()(x)))


def _recurrent(keras, layers):
    steps = keras.Input((None, 8), name="steps")
    x = layers.Bidirectional(layers.GRU(24))(layers.LSTM(32, return_sequences=True)(steps))
    return keras.Model(steps, layers.Dense(3)(x))


def _application(keras, name):
    """With the statistics of its own activations, or they would vanish in a few layers."""
    options = {"weights": None, "input_shape": (96, 96, 3), "classifier_activation": None}
    model = getattr(keras.applications, name)(**options)
    for layer in model.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    model(_inputs(model), training=True)
    return model


def _inputs(model):
    (x,), random = model.inputs, np.random.default_rng(0)
    shape = [8, *(dim or 7 for dim in x.shape[1:])]
    values = random.integers(0, 100, shape) if x.dtype == "int32" else random.random(shape)
    return values.astype(x.dtype)


def _model(keras, folder, name):
    if not (path := folder / f"{name}.keras").exists():
        keras.utils.set_random_seed(0)
        build = globals().get(f"_{name}")
        model = build(keras, keras.layers) if build else _application(keras, name)
        model.save(path)
        np.savez(folder / name, x=_inputs(model), y=model(_inputs(model)))
    return keras.models.load_model(path)


def _converted(tf, model, mode):
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    converter.optimizations = [] if mode == "float" else [tf.lite.Optimize.DEFAULT]
    if mode == "float16":
        converter.target_spec.supported_types = [tf.float16]
    if mode == "integer":
        converter.representative_dataset = lambda: ([x[None]] for x in _inputs(model))
    return converter.convert()


def main(folder, *names):
    import tensorflow as tf  # noqa: PLC0415

    is_ours = tf.__name__.startswith("headrace")
    for name in names:
        model = _model(tf.keras, Path(folder), name)
        # TensorFlow needs ops of its own for a loop over a batch of any size.
        for mode in MODES if is_ours or name != "recurrent" else ():
            path = Path(folder, f"{name}-{mode}-{'ours' if is_ours else 'theirs'}.tflite")
            path.write_bytes(_converted(tf, model, mode))


if __name__ == "__main__":
    main(*sys.argv[1:])
