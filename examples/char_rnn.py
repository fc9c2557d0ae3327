"""Train a recurrent network to predict the next character, and let it write.

This is a TF1 graph: tf.scan reads the text, and tf.while_loop writes more.

    headrace run examples/char_rnn.py [--text FILE]
"""

import math

import command_line
import numpy as np
import tensorflow.compat.v1 as tf
import text_data

SEED = 1
STEPS = 500
BATCH_SIZE = 32
LENGTH = 48
MIN_CHARACTERS = 1000
UNITS = 96
LEARNING_RATE = 1e-2
SAMPLE_LENGTH = 240
TEMPERATURE = 0.7


class Model:
    def __init__(self, alphabet_size):
        self.embedding = tf.get_variable("embedding", [alphabet_size, 3 * UNITS])
        self.recurrent = tf.get_variable("recurrent", [UNITS, 3 * UNITS])
        self.readout = tf.get_variable("readout", [UNITS, alphabet_size])

        self.text = tf.placeholder(tf.int32, [LENGTH + 1, None], name="text")  # Time comes first.
        inputs = tf.nn.embedding_lookup(self.embedding, self.text[:-1])
        states = tf.scan(self.gru, inputs, tf.zeros([tf.shape(self.text)[1], UNITS]))
        losses = tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=self.text[1:], logits=tf.tensordot(states, self.readout, axes=1)
        )
        self.bits = tf.reduce_mean(losses) / math.log(2)
        self.train_op = tf.train.AdamOptimizer(LEARNING_RATE).minimize(self.bits)

        self.prompt = tf.placeholder(tf.int32, [], name="prompt")
        self.sample = self.write(self.prompt)

    def gru(self, state, inputs):
        reset_x, keep_x, new_x = tf.split(inputs, 3, axis=1)
        reset_h, keep_h, new_h = tf.split(state @ self.recurrent, 3, axis=1)
        new = tf.tanh(new_x + tf.sigmoid(reset_x + reset_h) * new_h)
        keep = tf.sigmoid(keep_x + keep_h)
        return keep * state + (1 - keep) * new

    def write(self, prompt):
        def add_character(i, character, state, written):
            state = self.gru(state, tf.nn.embedding_lookup(self.embedding, [character]))
            logits = state @ self.readout / TEMPERATURE
            character = tf.random.categorical(logits, 1, dtype=tf.int32)[0, 0]
            return i + 1, character, state, written.write(i, character)

        start = (0, prompt, tf.zeros([1, UNITS]), tf.TensorArray(tf.int32, SAMPLE_LENGTH))
        *_, written = tf.while_loop(lambda i, *_: i < SAMPLE_LENGTH, add_character, start)
        return written.stack()


def excerpts(codes, count, random):
    starts = random.integers(len(codes) - LENGTH, size=count)
    return codes[np.arange(LENGTH + 1)[:, None] + starts]


def main():
    parser = command_line.parser(__doc__, STEPS)
    parser.add_argument("--text", metavar="FILE", help="default: generated sentences")
    options = parser.parse_args()
    text = text_data.load(options.text)
    text_data.require(len(text), MIN_CHARACTERS, "characters")
    alphabet = sorted(set(text))
    index = {character: i for i, character in enumerate(alphabet)}
    train, test = text_data.split(np.array([index[character] for character in text], np.int32))
    print(f"Data: {len(text):,} characters, from an alphabet of {len(alphabet):,}")

    tf.disable_eager_execution()
    tf.set_random_seed(SEED)
    random = np.random.default_rng(SEED)
    model = Model(len(alphabet))
    test_feeds = {model.text: excerpts(test, 8 * BATCH_SIZE, random)}
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        before = session.run(model.bits, test_feeds)
        for step in range(1, options.steps + 1):
            feeds = {model.text: excerpts(train, BATCH_SIZE, random)}
            _, bits = session.run([model.train_op, model.bits], feeds)
            command_line.report(step, options.steps, "bits per character", bits)
        after = session.run(model.bits, test_feeds)
        sample = session.run(model.sample, {model.prompt: train[0]})
    print("", text[0] + "".join(alphabet[code] for code in sample), "", sep="\n")
    print(f"Bits per held-out character: {after:.3f} (untrained: {before:.3f})")


if __name__ == "__main__":
    main()
