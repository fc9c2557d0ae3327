"""CTC, and the losses that draw their classes."""

import numpy as np

from tests.op_table.row import Row, draw

LENGTHS = np.array([7, 5, 6], np.int32)
LABELS = np.array([[1, 1, 2], [2, 0, 0], [1, 2, 1]], np.int32)
CLASSES = np.array([[0, 4], [1, 8], [7, 2]], np.int64)


def ctc(name, function, order=0):
    return Row(name, function, (draw(7, 3, 4), LENGTHS), ("float32",), order, native=False)


def decoder(name, function, **attrs):
    def build(tf, *inputs):
        paths, scores = getattr(tf.nn, function)(*inputs, **attrs)
        return [*map(tf.sparse.to_dense, paths), scores]

    return ctc(name, build)


def sparse_loss(name, **attrs):
    return ctc(name, lambda tf, *xs: tf.nn.ctc_loss(tf.sparse.from_dense(LABELS), *xs, **attrs), 1)


def sampler(function, unique):
    def build(tf, classes):
        return list(getattr(tf.nn, function)(classes, 2, 6, unique, 9, seed=3))

    return Row(f"{function}_{unique}", build, (CLASSES,), ("int64",), 0, native=False)


def sampled_loss(function, **attrs):
    def build(tf, weights, biases, x):
        drawn = np.array([4, 3, 0]), np.full((3, 2), 0.3, "f"), np.array([0.2, 0.5, 0.7], "f")
        return getattr(tf.nn, function)(weights, biases, CLASSES, x, 3, 9, 2, drawn, **attrs)

    return Row(function, build, (draw(9, 4), draw(9), draw(3, 4)), ("float32",), 1)


def hits(tf, classes):
    return list(tf.nn.compute_accidental_hits(classes, np.array([4, 2, 5, 4, 0]), 2))


ROWS = [
    decoder("greedy", "ctc_greedy_decoder"),
    decoder("greedy_blank", "ctc_greedy_decoder", merge_repeated=False, blank_index=1),
    decoder("beam", "ctc_beam_search_decoder", top_paths=2),
    decoder("narrow_beam", "ctc_beam_search_decoder_v2", beam_width=3, top_paths=3),
    sparse_loss("loss"),
    sparse_loss("collapsed", preprocess_collapse_repeated=True),
    sparse_loss("unmerged", ctc_merge_repeated=False),
    Row(
        "padded",
        lambda tf, x: tf.nn.ctc_loss_v2(LABELS, x, [3, 1, 2], LENGTHS, False),
        (draw(3, 7, 4),),
        ("float32",),
        1,
        native=False,
        needs_static="shape",
    ),
    *(
        sampler(f"{kind}_candidate_sampler", unique)
        for kind in ("uniform", "log_uniform")
        for unique in (False, True)
    ),
    Row("hits", hits, (CLASSES,), ("int64",), 0, native=False),
    sampled_loss("nce_loss"),
    sampled_loss("sampled_softmax_loss"),
]
