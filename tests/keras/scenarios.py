"""Seeded Keras programs. Each gives numbers, which are the same on headrace and on TensorFlow.

    python -m tests.keras.scenarios FOLDER NAME...

prints them as JSON. A scenario named `read_x` loads what `write_x` left in the folder.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow import keras
from tensorflow.keras import layers

RANDOM = np.random.default_rng(0)
ROWS = RANDOM.normal(size=(44, 4)).astype("float32")
TARGETS = ROWS @ RANDOM.normal(size=(4, 1)).astype("float32")
LABELS = (TARGETS[:, 0] > 0).astype("int32")
IMAGES = RANDOM.random((44, 8, 8, 3)).astype("float32")
TOKENS = np.sort(RANDOM.integers(0, 9, (44, 5)))[:, ::-1].astype("int32")
TEXTS = ["the cat sat", "a dog ran far", "The dog, the cat!", "far"] * 11


def trained(model, x=ROWS, y=TARGETS, optimizer="adam", loss="mse", metrics=None, **options):
    if not model.compiled:
        model.compile(optimizer, loss, metrics=metrics)
    history = model.fit(x, y, batch_size=16, epochs=2, verbose=0, **options).history
    return [history, model.evaluate(x, y, verbose=0), model.predict(x, verbose=0)[:2]]


def classified(stack, x, **options):
    model = keras.Sequential([*stack, layers.Dense(2, "softmax")])
    return trained(model, x, LABELS, "sgd", "sparse_categorical_crossentropy", ["acc"], **options)


def small_model():
    stack = [layers.Dense(8, "relu"), layers.BatchNormalization(), layers.Dropout(0.2)]
    return keras.Sequential([keras.Input([4]), *stack, layers.Dense(1)])


class Residual(keras.Model):
    def __init__(self, **options):
        super().__init__(**options)
        self.blocks = [layers.Dense(4, "tanh", kernel_regularizer="l2") for _ in range(2)]
        self.heads = {"out": layers.Dense(1)}

    def call(self, x):
        for block in self.blocks:
            x = x + block(x)
        self.add_loss(0.01 * tf.reduce_mean(tf.square(x)))
        return self.heads["out"](x)


def sequential(folder):
    return trained(small_model(), validation_split=0.25)


def functional(folder):
    rows, tokens = keras.Input([4], name="rows"), keras.Input([5], dtype="int32", name="tokens")
    words = layers.Embedding(9, 4, mask_zero=True)(tokens)
    words = layers.LayerNormalization()(layers.MultiHeadAttention(2, 2)(words, words))
    joined = layers.concatenate([rows, layers.GlobalAveragePooling1D()(words)])
    model = keras.Model({"rows": rows, "tokens": tokens}, layers.Dense(1)(joined))
    rate = keras.optimizers.schedules.CosineDecay(0.01, 5)
    optimizer = tf.optimizers.RMSprop(rate, global_clipnorm=1.0, weight_decay=0.1)
    return trained(model, {"rows": ROWS, "tokens": TOKENS}, optimizer=optimizer)


def subclassed(folder):
    return trained(Residual(), metrics=[tf.metrics.MeanAbsoluteError()], sample_weight=LABELS + 1.0)


def convolutional(folder):
    stack = [layers.Conv2D(4, 3, activation="relu"), layers.MaxPooling2D()]
    stack += [layers.SeparableConv2D(3, 2), layers.Conv2DTranspose(2, 2, 2), layers.Flatten()]
    return classified(stack, IMAGES, class_weight={0: 1.0, 1: 2.0})


def recurrent(folder):
    stack = [layers.Embedding(9, 4, mask_zero=True)]
    stack += [layers.Bidirectional(layers.LSTM(3, return_sequences=True)), layers.GRU(3)]
    return classified(stack, TOKENS)


def common_layers(folder):
    images = keras.Input([8, 8, 3])
    x = layers.MaxPool2D()(layers.LeakyReLU()(layers.Conv2D(3, 3)(layers.ZeroPadding2D()(images))))
    x = layers.add([layers.UpSampling2D()(layers.ReLU(6.0)(x)), layers.Activation("elu")(images)])
    x = layers.Reshape([3, 1])(layers.GlobalAveragePooling2D()(x))
    cells = [layers.SimpleRNNCell(2), layers.GRUCell(2), layers.LSTMCell(2)]
    x = layers.SimpleRNN(2)(layers.RNN(cells, return_sequences=True)(x))
    x = layers.Dense(2, kernel_regularizer=keras.regularizers.l2(0.1))(x)
    model = keras.models.Model(images, layers.Softmax()(x))
    loss, accuracy = keras.losses.CategoricalCrossentropy(), keras.metrics.CategoricalAccuracy()
    return trained(model, IMAGES, np.eye(2)[LABELS], "sgd", loss, [accuracy])


def common_losses(folder):
    logits, one_hot, losses = tf.constant(ROWS), tf.one_hot(LABELS, 4), keras.losses
    results = []
    for loss, truth in [
        (losses.BinaryCrossentropy(reduction=losses.Reduction.SUM), one_hot),
        (losses.SparseCategoricalCrossentropy(), LABELS),
        (losses.Huber(0.3), one_hot),
        (losses.binary_crossentropy, one_hot),
        (losses.categorical_crossentropy, one_hot),
        (losses.sparse_categorical_crossentropy, LABELS),
        (tf.losses.MSE, one_hot),
    ]:
        with tf.GradientTape() as tape:
            tape.watch(logits)
            value = loss(truth, keras.activations.softmax(logits))
        results.append([value, tape.gradient(value, logits)[:2]])
    metrics = keras.metrics
    results += [metrics.Mean()(ROWS), metrics.SparseCategoricalAccuracy()(LABELS, ROWS)]
    return [results, metrics.Accuracy()(LABELS, tf.argmax(ROWS, 1))]


def fetched_and_padded(folder):
    (folder / "rows.json").write_text("[[1, 2, 3], [4]]")
    path = keras.utils.get_file("rows", (folder / "rows.json").as_uri(), cache_dir=folder)
    rows = keras.preprocessing.sequence.pad_sequences(json.loads(Path(path).read_text()))
    return keras.models.Sequential([layers.Input([3]), layers.Embedding(5, 2)])(rows)


def augmented(folder):
    stack = [layers.RandomFlip(), layers.RandomRotation(0.1), layers.RandomZoom(0.1)]
    return classified([*stack, layers.Resizing(4, 4), layers.Flatten()], IMAGES)


def several_steps_at_once(folder):
    model = small_model()
    model.compile("adam", "mse", steps_per_execution=2)
    return trained(model)


def mixed_precision(folder):
    model = keras.Sequential([layers.Dense(4, dtype="mixed_float16"), layers.Dense(1)])
    optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(), initial_scale=128.0)
    return np.round(trained(model, optimizer=optimizer)[1], 1)


def other_inputs(folder):
    def batches():
        while True:
            yield ROWS[:8], TARGETS[:8]

    model = small_model()
    model.compile("adam", "mse")
    data = tf.data.Dataset.from_tensor_slices((ROWS, TARGETS)).batch(16).prefetch(1)
    return [
        model.fit(data, validation_data=data, verbose=0).history,
        model.fit(batches(), steps_per_epoch=3, verbose=0).history,
        model.train_on_batch(ROWS, TARGETS),
    ]


def custom_loop(folder):
    model, optimizer = Residual(), keras.optimizers.Adam(0.1)

    def step():
        with tf.GradientTape() as tape:
            loss = tf.losses.MeanSquaredError()(TARGETS, model(ROWS)) + tf.add_n(model.losses)
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        return loss

    traced = tf.function(step)
    return [traced(), traced(), step(), step()]


def text_model():
    vectorize = layers.TextVectorization(output_sequence_length=4)
    vectorize.adapt(TEXTS)
    stack = [vectorize, layers.Embedding(12, 3), layers.GlobalMaxPooling1D(), layers.Dense(1)]
    return keras.Sequential([keras.Input([], dtype="string"), *stack])


def preprocessing(folder):
    normalize, buckets = layers.Normalization(), layers.Discretization(num_bins=3)
    weighted, lookup = layers.TextVectorization(output_mode="tf_idf"), layers.IntegerLookup()
    results = []
    for layer, x in (normalize, ROWS), (buckets, ROWS), (weighted, TEXTS), (lookup, TOKENS):
        layer.adapt(x)
        results.append(layer(x[:2]))
    return [results, layers.Hashing(7)(TEXTS[:4]), trained(text_model(), tf.constant(TEXTS))]


def callbacks(folder):
    watching = [
        keras.callbacks.TensorBoard(folder / "logs", histogram_freq=1, update_freq=1),
        keras.callbacks.ModelCheckpoint(folder / "best.keras", save_best_only=True),
        keras.callbacks.ReduceLROnPlateau(min_delta=9, patience=0),
        keras.callbacks.EarlyStopping(restore_best_weights=True),
        keras.callbacks.BackupAndRestore(folder / "backup"),
    ]
    results = trained(small_model(), callbacks=watching, validation_data=(ROWS, TARGETS))
    events = [
        value.tag
        for path in sorted(folder.glob("logs/*/events*"))
        for event in tf.compat.v1.train.summary_iterator(str(path))
        for value in event.summary.value
    ]
    tags = {tag: events.count(tag) for tag in events}
    return [results, tags, keras.models.load_model(folder / "best.keras")(ROWS[:2])]


def mirrored(folder):
    reduction = tf.distribute.ReductionToOneDevice()
    with tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"], reduction).scope():
        model = Residual()
        model.compile(keras.optimizers.Adam(0.1), "mse", metrics=["mae"])
    return trained(model)


def one_device(folder):
    with tf.distribute.OneDeviceStrategy("CPU:0").scope():
        model = small_model()
        model.compile("sgd", "mse")
    return trained(model)


def write_keras_files(folder):
    model = small_model()
    results = trained(model)
    model.save(folder / "model.keras")
    model.save(folder / "model.h5")
    model.save_weights(folder / "model.weights.h5")
    return results


def read_keras_files(folder):
    whole, fresh = keras.models.load_model(folder / "model.keras"), small_model()
    fresh.load_weights(folder / "model.weights.h5")
    old = keras.models.load_model(folder / "model.h5", compile=False)
    return [old(ROWS[:2]), fresh(ROWS[:2]), whole(ROWS[:2]), whole.optimizer.iterations]


def write_checkpoint(folder):
    model = Residual()
    results = trained(model)
    tf.train.Checkpoint(model=model, optimizer=model.optimizer).write(str(folder / "ckpt"))
    return results


def read_checkpoint(folder):
    model = Residual()
    model.compile("adam", "mse")
    model(ROWS)
    model.optimizer.build(model.trainable_variables)
    status = tf.train.Checkpoint(model=model, optimizer=model.optimizer).read(str(folder / "ckpt"))
    status.expect_partial()
    return [model.optimizer.iterations, trained(model)]


def write_saved_models(folder):
    model, words = small_model(), text_model()
    sequences = keras.Sequential([layers.Embedding(9, 2), layers.LSTM(2)])
    results = [trained(model), sequences(TOKENS)[:2]]
    tf.saved_model.save(model, str(folder / "saved"))
    for name, each in {"dense": model, "words": words, "sequences": sequences}.items():
        each.export(folder / name, verbose=False)
    return results


def read_saved_models(folder):
    names = "saved", "dense", "words", "sequences"
    saved, dense, words, sequences = (tf.saved_model.load(str(folder / name)) for name in names)
    return [
        saved.signatures["serving_default"](tf.constant(ROWS[:2])),
        dense.signatures["serving_default"](tf.constant(ROWS[:2])),
        len(dense.trainable_variables),
        layers.TFSMLayer(str(folder / "dense"))(ROWS[:2]),
        words.serve(tf.constant(TEXTS[:2])),
        sequences.serve(TOKENS[:2].astype("float32")),
    ]


def main(folder, *names):
    cpu, configuration = tf.config.list_physical_devices()[0], tf.config.LogicalDeviceConfiguration
    tf.config.set_logical_device_configuration(cpu, [configuration(), configuration()])
    results = {}
    for name in names:
        keras.backend.clear_session(free_memory=False)
        keras.utils.set_random_seed(1)
        results[name] = globals()[name](Path(folder))
    print(json.dumps(results, default=lambda x: np.asarray(x).tolist()))


if __name__ == "__main__":
    main(*sys.argv[1:])
