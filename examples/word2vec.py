"""Learn word vectors by skip-gram with negative sampling.

Sentences are a RaggedTensor, and each step updates only the rows of the words that it saw.

    headrace run examples/word2vec.py [--text FILE]
"""

import collections
import re

import command_line
import numpy as np
import tensorflow as tf
import text_data

SEED = 1
STEPS = 2000
BATCH_SIZE = 128
MAX_VOCABULARY = 10_000
MIN_PAIRS = 1000
WINDOW = 2
DIMENSIONS = 32
NEGATIVES = 5
LEARNING_RATE = 0.1


def encode(text):
    """The vocabulary, commonest word first, and each sentence as indices into it."""
    sentences = [re.findall(r"\w+", part) for part in re.split(r"[.!?]", text.lower())]
    counts = collections.Counter(word for sentence in sentences for word in sentence)
    index = {word: i for i, (word, _) in enumerate(counts.most_common(MAX_VOCABULARY))}
    rows = [[index[word] for word in sentence if word in index] for sentence in sentences]
    return list(index), tf.ragged.constant(rows, tf.int32, ragged_rank=1)


def nearby_pairs(sentences):
    """Rows of two words that are at most WINDOW apart in a sentence."""
    pairs = []
    for gap in range(1, WINDOW + 1):
        left, right = sentences[:, :-gap].flat_values, sentences[:, gap:].flat_values
        pairs.append(tf.stack([left, right], axis=1))
    return tf.concat(pairs, axis=0)


def draw(rows, shape):
    return tf.gather(rows, tf.random.uniform(shape, maxval=len(rows), dtype=tf.int32))


class SkipGram(tf.Module):
    def __init__(self, vocabulary_size):
        super().__init__()
        self.words = tf.Variable(tf.random.normal([vocabulary_size, DIMENSIONS], stddev=0.01))
        self.contexts = tf.Variable(tf.random.normal([vocabulary_size, DIMENSIONS], stddev=0.01))
        self.optimizer = tf.compat.v1.train.AdagradOptimizer(LEARNING_RATE)

    def scores(self, pairs, negatives):
        """For each pair, the score of its true context, and then those of some random words."""
        noise = draw(pairs[:, 1], [len(pairs), negatives])
        candidates = tf.concat([pairs[:, 1:], noise], axis=1)
        words = tf.nn.embedding_lookup(self.words, pairs[:, 0])
        return tf.einsum("bd,bcd->bc", words, tf.nn.embedding_lookup(self.contexts, candidates))

    @tf.function
    def train_step(self, pairs):
        with tf.GradientTape() as tape:
            scores = self.scores(draw(pairs, [BATCH_SIZE]), NEGATIVES)
            loss = tf.reduce_sum(tf.nn.softplus(-scores[:, 0]))
            loss += tf.reduce_sum(tf.nn.softplus(scores[:, 1:]))
        tables = [self.words, self.contexts]
        self.optimizer.apply_gradients(zip(tape.gradient(loss, tables), tables, strict=True))
        return loss / BATCH_SIZE

    def accuracy(self, pairs):
        """How often the true context outscores a random word. A tie counts as half."""
        scores = self.scores(pairs, negatives=1)
        return tf.reduce_mean(tf.sign(scores[:, 0] - scores[:, 1])) / 2 + 0.5

    def neighbours(self, word):
        directions = tf.math.l2_normalize(self.words, axis=1)
        similarities = tf.linalg.matvec(directions, directions[word])
        return tf.argsort(similarities, direction="DESCENDING")[1:3].numpy()


def main():
    parser = command_line.parser(__doc__, STEPS)
    parser.add_argument("--text", metavar="FILE", help="default: generated sentences")
    options = parser.parse_args()
    vocabulary, sentences = encode(text_data.load(options.text))
    pairs = nearby_pairs(sentences)
    text_data.require(len(pairs), MIN_PAIRS, "pairs of words")
    print(f"Data: {len(pairs):,} pairs, from a vocabulary of {len(vocabulary):,} words")

    tf.random.set_seed(SEED)
    train, test = text_data.split(tf.random.shuffle(pairs))
    train = tf.concat([train, train[:, ::-1]], axis=0)  # Each word is the other's context.
    model = SkipGram(len(vocabulary))
    before = model.accuracy(test)
    for step in range(1, options.steps + 1):
        command_line.report(step, options.steps, "loss", model.train_step(train))

    for word in np.random.default_rng(SEED).permutation(min(len(vocabulary), 200))[:8]:
        nearest = ", ".join(vocabulary[other] for other in model.neighbours(word))
        print(f"Nearest to {vocabulary[word]}: {nearest}")
    print(f"True contexts told from noise: {model.accuracy(test):.3f} (untrained: {before:.3f})")


if __name__ == "__main__":
    main()
