"""Train a small convolutional network to classify images.

This is an ordinary TensorFlow program. To run it on headrace:

    headrace run examples/train_cnn.py
"""

import argparse
import math
import os
import shlex
import shutil
import sys
import time

import image_data
import numpy as np
import tensorflow.compat.v1 as tf
from tqdm import tqdm

SEED = 1
EPOCHS = 2
BATCH_SIZE = 100
MIN_STEPS = 500  # A small data set needs more epochs.
LEARNING_RATE = 3e-3
LOGGED_STEPS = 40


def weights_and_bias(shape):
    stddev = math.sqrt(2 / math.prod(shape[:-1]))
    weights = tf.Variable(tf.truncated_normal(shape, stddev=stddev), name="weights")
    tf.summary.histogram("spread", weights)
    return weights, tf.Variable(tf.zeros(shape[-1:]), name="bias")


def convolve_and_pool(x, channels, name):
    with tf.name_scope(name):
        kernel, bias = weights_and_bias([3, 3, int(x.shape[-1]), channels])
        x = tf.nn.relu(tf.nn.conv2d(x, kernel, strides=1, padding="SAME") + bias)
        return tf.nn.max_pool(x, ksize=2, strides=2, padding="SAME")


def dense(x, units, name):
    with tf.name_scope(name):
        weights, bias = weights_and_bias([int(x.shape[-1]), units])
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

        with tf.name_scope("cross_entropy"):
            self.loss = tf.reduce_mean(
                tf.nn.sparse_softmax_cross_entropy_with_logits(labels=self.labels, logits=logits)
            )
        step = tf.train.get_or_create_global_step()
        rate = tf.train.cosine_decay(LEARNING_RATE, step, total_steps)
        self.train_op = tf.train.AdamOptimizer(rate).minimize(self.loss, global_step=step)

        tf.summary.scalar("loss", self.loss)
        tf.summary.scalar("learning_rate", rate)
        tf.summary.image("input", self.images)
        self.summaries = tf.summary.merge_all()


def batches(rows):
    return [rows[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]


def train(session, model, split, epochs, total_steps, writer):
    random = np.random.default_rng(SEED)
    step, log_every = 0, math.ceil(total_steps / LOGGED_STEPS)
    with tqdm(total=total_steps, unit="step") as progress:
        for epoch in range(1, epochs + 1):
            progress.set_description(f"Epoch {epoch}/{epochs}", refresh=False)
            loss_sum = 0.0
            for count, rows in enumerate(batches(random.permutation(len(split.labels))), 1):
                feeds = {model.images: split.images[rows], model.labels: split.labels[rows]}
                if writer and step % log_every == 0:
                    writer.add_summary(session.run(model.summaries, feeds), step)
                _, loss = session.run([model.train_op, model.loss], feeds)
                step += 1
                loss_sum += loss
                progress.set_postfix_str(f"loss {loss_sum / count:.3f}", refresh=False)
                progress.update()


def accuracy(session, model, split):
    predictions = [
        session.run(model.predictions, {model.images: images}) for images in batches(split.images)
    ]
    return np.mean(np.concatenate(predictions) == split.labels)


def open_log(logdir, graph):
    """Each run has a folder of its own, so that TensorBoard can compare them."""
    try:
        return tf.summary.FileWriter(os.path.join(logdir, time.strftime("%Y%m%d-%H%M%S")), graph)
    except tf.errors.OpError as error:
        sys.exit(f"Cannot write the log: {error.message}.")


def tensorboard_command(logdir):
    """The program may be in a virtual environment that is not activated."""
    beside = shutil.which("tensorboard", path=os.path.dirname(sys.executable))
    return shlex.join([beside or "tensorboard", "--logdir", logdir])


def main():
    parser = argparse.ArgumentParser(description="Train a small CNN to classify images.")
    parser.add_argument("--data", metavar="FOLDER", help="a folder of MNIST-format files")
    parser.add_argument("--epochs", type=int, help=f"default: {EPOCHS}, or more if data is scarce")
    parser.add_argument("--logdir", metavar="FOLDER", help="where to write a log for TensorBoard")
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
        writer = open_log(options.logdir, session.graph) if options.logdir else None
        train(session, model, data.train, epochs, total_steps, writer)
        print(f"Test accuracy: {accuracy(session, model, data.test):.3f}")
    if writer:
        writer.close()
        print(f"To see the run: {tensorboard_command(options.logdir)}")


if __name__ == "__main__":
    main()
