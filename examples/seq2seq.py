"""Train a sequence-to-sequence model with attention to reverse strings of digits.

AutoGraph turns the Python loops into loops of the graph, and gradients pass through them.

    headrace run examples/seq2seq.py
"""

import math

import command_line
import layers
import numpy as np
import tensorflow as tf

SEED = 1
STEPS = 500
BATCH_SIZE = 64
TEST_SIZE = 500
MAX_DIGITS = 8
END = 10  # The token that follows the digits, and pads them.
TOKENS = 11
UNITS = 48
LEARNING_RATE = 5e-3


def problems(count, random):
    """Digits, and the same digits reversed, each padded with at least one END."""
    lengths = random.integers(1, MAX_DIGITS + 1, count)
    digits = random.integers(10, size=lengths.sum(), dtype=np.int32)
    rows = tf.RaggedTensor.from_row_lengths(digits, lengths)
    source = rows.to_tensor(END, shape=[count, MAX_DIGITS + 1])
    return source, tf.reverse_sequence(source, lengths, seq_axis=1)


class Translator(tf.Module):
    def __init__(self):
        super().__init__()
        self.encoder = layers.GRU(TOKENS, UNITS)
        self.decoder = layers.GRU(TOKENS, UNITS)
        self.query = layers.Dense(UNITS, UNITS)
        self.readout = layers.Dense(2 * UNITS, TOKENS)
        self.optimizer = tf.compat.v1.train.AdamOptimizer(LEARNING_RATE)

    def encode(self, source):
        """The state after each token, and the state after the last digit."""
        count, length = source.shape
        state = tf.zeros([count, UNITS])
        memory = tf.TensorArray(tf.float32, length)
        for i in tf.range(length):
            tokens = source[:, i]
            new_state = self.encoder(state, tf.one_hot(tokens, TOKENS))
            memory = memory.write(i, new_state)
            state = tf.where(tokens[:, None] == END, state, new_state)
        return memory.stack(), state

    def decode_step(self, memory, state, previous):
        state = self.decoder(state, tf.one_hot(previous, TOKENS))
        scores = tf.einsum("tbu,bu->bt", memory, self.query(state)) / math.sqrt(UNITS)
        context = tf.einsum("bt,tbu->bu", tf.nn.softmax(scores), memory)
        return state, self.readout(tf.concat([state, context], axis=1))

    @tf.function
    def train_step(self, source, target):
        count, length = target.shape
        with tf.GradientTape() as tape:
            memory, state = self.encode(source)
            previous, loss = tf.fill([count], END), 0.0
            for expected in tf.transpose(target):
                state, logits = self.decode_step(memory, state, previous)
                losses = tf.nn.sparse_softmax_cross_entropy_with_logits(expected, logits)
                loss += tf.reduce_mean(losses) / length
                previous = expected
        layers.descend(self.optimizer, tape, loss, self)
        return loss

    @tf.function
    def translate(self, source):
        count, length = source.shape
        memory, state = self.encode(source)
        previous, ended = tf.fill([count], END), tf.fill([count], False)
        output = tf.fill([count, length], END)
        for i in tf.range(length):
            state, logits = self.decode_step(memory, state, previous)
            previous = tf.where(ended, END, tf.argmax(logits, axis=1, output_type=tf.int32))
            ended = previous == END
            if tf.reduce_all(ended):
                break
            output = tf.where(tf.range(length) == i, previous[:, None], output)
        return output


def accuracy(model, source, target):
    return np.mean(np.all(model.translate(source) == target, axis=1))


def spell(tokens):
    return "".join(str(token) for token in tokens.numpy() if token != END)


def main():
    steps = command_line.parser(__doc__, STEPS).parse_args().steps
    tf.random.set_seed(SEED)
    random = np.random.default_rng(SEED)
    model = Translator()
    source, target = problems(TEST_SIZE, random)
    before = accuracy(model, source, target)
    for step in range(1, steps + 1):
        command_line.report(step, steps, "loss", model.train_step(*problems(BATCH_SIZE, random)))

    for question, answer in zip(source[:5], model.translate(source)[:5], strict=True):
        print(f"{spell(question):>{MAX_DIGITS}} -> {spell(answer)}")
    after = accuracy(model, source, target)
    print(f"Strings reversed exactly: {after:.3f} (untrained: {before:.3f})")


if __name__ == "__main__":
    main()
