"""Train a small convolutional network to classify images.

This is an ordinary TensorFlow program. To run it on headrace:

    headrace run examples/train_cnn.py
"""

import argparse
import math
import sys

import image_data
import numpy as np
import tensorflow.compat.v1 as tf
from tqdm import tqdm

SEED = 1
EPOCHS = 2
BATCH_SIZE = 100
MIN_STEPS = 500  # A small data set needs more epochs.
LEARNING_RATE = 3e-3


def weights_and_bias(name, shape):
    stddev = math.sqrt(2 / math.prod(shape[:-1]))
    weights = tf.Variable(tf.truncated_normal(shape, stddev=stddev), name=f"{name}/weights")
    return weights, tf.Variable(tf.zeros(shape[-1:]), name=f"{name}/bias")


def convolve_and_pool(x, channels, name):
    kernel, bias = weights_and_bias(name, [3, 3, int(x.shape[-1]), channels])
    x = tf.nn.relu(tf.nn.conv2d(x, kernel, strides=1, padding="SAME") + bias)
    return tf.nn.max_pool(x, ksize=2, strides=2, padding="SAME")


def dense(x, units, name):
    weights, bias = weights_and_bias(name, [int(x.shape[-1]), units])
    return tf.matmul(x, weights) + bias


class Model:
    def __init__(self, image_shape, total_steps):
        self.images = tf.placeholder(tf.float32, [None, *image_shape], name="images")
        self.labels = tf.placeholder(tf.int32, [None], name="labels")

        x = convolve_and_pool(self.images, 32, "conv1")
        x = convolve_and_pool(x, 64, "conv2")
        x = tf.reshape(x, [-1, math.prod(x.shape.as_list()[1:])])
        x = tf.nn.relu(dense(x, 128, "hidden"))
        logits = dense(x, image_data.CLASSES, "logits")
        self.predictions = tf.argmax(logits, axis=1)

        self.loss = tf.reduce_mean(
            tf.nn.sparse_softmax_cross_entropy_with_logits(labels=self.labels, logits=logits)
        )
        step = tf.train.get_or_create_global_step()
        rate = tf.train.cosine_decay(LEARNING_RATE, step, total_steps)
        self.train_op = tf.train.AdamOptimizer(rate).minimize(self.loss, global_step=step)


def batches(rows):
    return [rows[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]


def train(session, model, split, epochs, total_steps):
    random = np.random.default_rng(SEED)
    with tqdm(total=total_steps, unit="step") as progress:
        for epoch in range(1, epochs + 1):
            progress.set_description(f"Epoch {epoch}/{epochs}", refresh=False)
            loss_sum = 0.0
            for count, rows in enumerate(batches(random.permutation(len(split.labels))), 1):
                feeds = {model.images: split.images[rows], model.labels: split.labels[rows]}
                _, loss = session.run([model.train_op, model.loss], feeds)
                loss_sum += loss
                progress.set_postfix_str(f"loss {loss_sum / count:.3f}", refresh=False)
                progress.update()


def accuracy(session, model, split):
    predictions = [
        session.run(model.predictions, {model.images: images}) for images in batches(split.images)
    ]
    return np.mean(np.concatenate(predictions) == split.labels)


def main():
    parser = argparse.ArgumentParser(description="Train a small CNN to classify images.")
    parser.add_argument("--data", metavar="FOLDER", help="a folder of MNIST-format files")
    parser.add_argument("--epochs", type=int, help=f"default: {EPOCHS}, or more if data is scarce")
    options = parser.parse_args()
    if options.epochs is not None and options.epochs < 1:
        parser.error(f"--epochs must be at least 1, but is {options.epochs}")
    try:
        data = image_data.load(options.data)
    except image_data.DataError as error:
        sys.exit(f"Cannot load the data: {error}.")
    train_count, test_count = len(data.train.labels), len(data.test.labels)
    print(f"Data: {data.source} ({train_count:,} training images, {test_count:,} test)", flush=True)

    steps_per_epoch = math.ceil(train_count / BATCH_SIZE)
    epochs = options.epochs or max(EPOCHS, math.ceil(MIN_STEPS / steps_per_epoch))
    total_steps = epochs * steps_per_epoch
    tf.disable_eager_execution()
    tf.set_random_seed(SEED)
    model = Model(data.train.images.shape[1:], total_steps)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        train(session, model, data.train, epochs, total_steps)
        print(f"Test accuracy: {accuracy(session, model, data.test):.3f}")


if __name__ == "__main__":
    main()
