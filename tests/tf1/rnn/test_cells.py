"""What the recorded models cannot show: randomness, eager mode, private names and errors."""

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace.compat.v1.contrib.seq2seq.python.ops import attention_wrapper
from headrace.python.ops import rnn_cell_impl
from tests.tf1.rnn.models import LENGTHS, data

rnn, seq2seq = tf.contrib.rnn, tf.contrib.seq2seq


@pytest.fixture(autouse=True)
def interpreted(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "never")


def run(fetches):
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        return session.run(fetches)


class Copying(rnn.RNNCell):
    state_size, output_size = rnn.LSTMStateTuple(64, 64), 64

    def call(self, inputs, state):
        return inputs, rnn.LSTMStateTuple(inputs, inputs)


@pytest.mark.parametrize("is_variational", [False, True])
def test_dropout_spares_the_memory_and_may_keep_its_mask(is_variational):
    tf.set_random_seed(1)
    cell = rnn.DropoutWrapper(Copying(), 1.0, 0.5, 0.25, is_variational, dtype=tf.float32)
    outputs, state = run(tf.nn.static_rnn(cell, [tf.ones([2, 64])] * 2, dtype=tf.float32))
    assert [set(x.flat) for x in (*outputs, *state)] == [{0, 2}, {0, 2}, {1}, {0, 4}]
    assert np.array_equal(*outputs) == np.array_equal(*outputs[0]) == is_variational


def test_cells_keep_their_variables_in_eager_mode(eager):
    cell = rnn.MultiRNNCell([rnn.LayerNormBasicLSTMCell(2), rnn.UGRNNCell(2), rnn.GRUCell(2)])
    first, second = (
        tf.nn.dynamic_rnn(cell, tf.ones([3, 4, 2]), LENGTHS, dtype=tf.float32)[0] for _ in "ab"
    )
    np.testing.assert_array_equal(first, second)
    assert len(cell.trainable_variables) == 11 + 2 + 4
    assert not first.numpy()[1, 1:].any()


@pytest.mark.parametrize("kind", ["LSTM", "GRU", "RNNTanh"])
def test_a_cudnn_layer_is_a_stack_of_its_compatible_cells(kind):
    cudnn, x = tf.contrib.cudnn_rnn, data(tf, 3, 4, 2)
    layer = getattr(cudnn, f"Cudnn{kind}")(2, 3, direction="bidirectional", name="layer")
    outputs, state = layer(x, sequence_lengths=LENGTHS, time_major=False)
    make = getattr(cudnn, f"CudnnCompatible{kind}Cell", rnn.BasicRNNCell)
    with tf.variable_scope("layer", reuse=True):
        cells = [make(3), make(3)], [make(3), make(3)]
        expected, _, ends = rnn.stack_bidirectional_dynamic_rnn(
            *cells, x, dtype=tf.float32, sequence_length=LENGTHS
        )
    found = run([(outputs, expected), (state[0][:, 3], tf.nest.flatten(ends)[-1])])
    for pair in found:
        np.testing.assert_array_equal(*pair)
    assert layer(x, state, time_major=False)[1][0].shape[1:] == [4, 3]


def test_scheduled_sampling_feeds_its_own_samples():
    helper = seq2seq.ScheduledEmbeddingTrainingHelper(
        tf.zeros([200, 2, 2]), [2] * 200, tf.constant([[1.0, 1.0], [2.0, 2.0]]), 0.5, False, 1, 2
    )
    ids = helper.sample(0, tf.zeros([200, 2]), ())
    ids, inputs = run((ids, helper.next_inputs(0, None, (), ids)[1]))
    np.testing.assert_array_equal(inputs[:, 0], ids + 1)
    np.testing.assert_allclose(np.bincount(ids + 1), [100, 50, 50], atol=20)


def test_viterbi_finds_the_best_of_all_paths():
    scores, moves = np.random.RandomState(0).normal(size=(2, 3, 3))
    totals = {
        (a, b, c): scores[[0, 1, 2], [a, b, c]].sum() + moves[a, b] + moves[b, c]
        for a, b, c in np.ndindex(3, 3, 3)
    }
    tags, best = tf.contrib.crf.viterbi_decode(scores, moves)
    assert (tuple(tags), best) == (max(totals, key=totals.get), pytest.approx(max(totals.values())))


def test_private_names_that_programs_use():
    assert rnn_cell_impl._linear([tf.ones([2, 3]), tf.ones([2, 1])], 5, True).shape == [2, 5]
    score = attention_wrapper._bahdanau_score(tf.ones([2, 3]), tf.ones([2, 4, 3]), True)
    names = ["kernel", "bias", "attention_v", "attention_g", "attention_b"]
    assert (score.shape, [x.op.name for x in tf.global_variables()]) == ([2, 4], names)
    assert rnn_cell_impl._concat(tf.constant(2), tf.TensorShape([3, 4]), static=True) == [2, 3, 4]


def test_later_buckets_use_the_first_ones_encoder():
    legacy, cell, ids = tf.contrib.legacy_seq2seq, rnn.GRUCell(2), [tf.constant([1])]
    outputs, _ = legacy.model_with_buckets(
        *[ids, ids, ids, [tf.ones([1])], [(1, 1), (1, 1)]],
        lambda x, y: legacy.embedding_rnn_seq2seq(x, y, cell, 3, 3, 2),
    )
    np.testing.assert_array_equal(*run(outputs))


def attending(batch_size):
    return seq2seq.AttentionWrapper(
        rnn.GRUCell(2), seq2seq.LuongAttention(2, tf.ones([3, 4, 2]))
    ).zero_state(batch_size, tf.float32)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: tf.nn.dynamic_rnn(rnn.GRUCell(2), tf.ones([1, 2, 3])), "must be a dtype"),
        (lambda: tf.nn.dynamic_rnn(rnn.GRUCell, tf.ones([1, 2, 3])), "must be an RNNCell"),
        (lambda: tf.nn.static_rnn(rnn.GRUCell(2), tf.ones([1, 2, 3])), "must be a list"),
        (lambda: rnn.GRUCell(2)(tf.placeholder("float32", [1, None]), 0.0), "last dimension"),
        (lambda: rnn.DropoutWrapper(rnn.GRUCell(2), 1.5), "between 0 and 1"),
        (lambda: attending(6), "tile_batch"),
        (lambda: seq2seq.sequence_loss(0, 0, 0, sum_over_batch=True), "switch off"),
    ],
)
def test_mistakes_are_named(build, message):
    with pytest.raises((TypeError, ValueError), match=message):
        build()
