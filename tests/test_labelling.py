"""What the op table does not show of CTC and of the samplers."""

import numpy as np
import pytest

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")

LOGITS = np.zeros([2, 1, 3], "f")


def loss(labels, length=2, **options):
    sparse = tf.SparseTensor([[0, n] for n in range(len(labels))], labels, [1, len(labels)])
    return tf.compat.v1.nn.ctc_loss(sparse, LOGITS, [length], **options).numpy().item()


def test_the_loss_counts_alignments():
    assert loss([1]) == pytest.approx(-np.log(3 / 9))
    assert loss([1, 1]) == np.inf
    assert loss([0, 1, 0], ignore_longer_outputs_than_inputs=True) == 0


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: loss([0, 1, 0]), "3 labels, but only 2 frames"),
        (lambda: loss([2, 0]), r"labels must be in \[0, 2\)"),
        (lambda: loss([0], 3), "must be from 0 to 2"),
        (lambda: tf.nn.ctc_beam_search_decoder(LOGITS, [1], 9, 4), "only 3 paths"),
        (lambda: tf.random.uniform_candidate_sampler([[5]], 1, 2, True, 5), r"in \[0, 5\)"),
        (lambda: tf.random.uniform_candidate_sampler([[0]], 1, 6, True, 5), "cannot be drawn"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        call()


def test_unigrams_decide_how_often_classes_are_drawn():
    drawn, expected, _ = tf.random.fixed_unigram_candidate_sampler(
        [[2]], 1, 4000, False, 3, distortion=0.5, num_reserved_ids=1, unigrams=[1, 9], seed=1
    )
    assert expected.numpy().item() == 3000
    np.testing.assert_allclose(np.bincount(drawn), [0, 1000, 3000], rtol=0.1)


@pytest.mark.parametrize("function", [tf.nn.nce_loss, tf.nn.sampled_softmax_loss])
def test_a_sampled_loss_touches_only_the_rows_that_it_draws(function):
    weights = tf.Variable(tf.ones([50, 2]))
    with tf.GradientTape() as tape:
        losses = function(weights, tf.zeros([50]), [[7], [9]], tf.ones([2, 2]), 3, 50)
    rows = tape.gradient(losses, weights).indices.numpy().tolist()
    assert len(rows) == 5
    assert {7, 9} <= set(rows)
