"""Small recurrent models, written so that TensorFlow 1.15 and headrace can both build them.

Each is a function of `tf` that returns a nest of tensors. This file must run on Python 3.7.
"""

import numpy as np

MODELS = {}
LENGTHS = [4, 1, 3]


def model(function):
    MODELS[function.__name__] = function
    return function


def data(tf, *shape, seed=0):
    """Values whose batch size is not known until the run."""
    value = np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")
    return tf.placeholder_with_default(value, (None, *shape[1:]))


def steps(tf, count=4, width=4, seed=0):
    return [data(tf, 3, width, seed=seed + n) for n in range(count)]


def ids(tf, count=3, seed=0):
    return [tf.constant(row) for row in np.random.RandomState(seed).randint(0, 6, (count, 3), "i")]


def own_call(tf):
    class OldStyle(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = 4

        def __init__(self):
            pass

        def __call__(self, inputs, state, scope=None):
            with tf.variable_scope(scope or type(self).__name__):
                new = tf.tanh(tf.matmul(inputs + state, tf.get_variable("w", [4, 4])))
            return new, new

    return OldStyle()


def own_cell(tf):
    class MyCell(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = 4

        def call(self, inputs, state):
            new = tf.layers.dense(inputs, 4) + state * tf.get_variable("w", [4])
            return new, new

    return MyCell()


def own_build(tf):
    class Built(tf.nn.rnn_cell.RNNCell):
        state_size = output_size = 4

        def build(self, shape):
            self.w = self.add_variable("w", [shape[1], 4])
            self.built = True

        def call(self, inputs, state):
            new = tf.tanh(tf.matmul(inputs, self.w) + state)
            return new, new

    return Built()


def own_gru(tf):
    class Halved(tf.nn.rnn_cell.GRUCell):
        def call(self, inputs, state):
            new = self._activation(tf.matmul(tf.concat([inputs, state], 1), self._candidate_kernel))
            return new, new + self._gate_bias[: self._num_units] / 2

    return Halved(3)


# Each is run by `dynamic_rnn`. `r` is `tf.contrib.rnn`.
CELLS = {
    "basic_rnn": lambda tf, r: r.BasicRNNCell(3),
    "basic_rnn_named": lambda tf, r: r.BasicRNNCell(3, "relu", name="mine"),
    "gru": lambda tf, r: r.GRUCell(3),
    "gru_initializers": lambda tf, r: r.GRUCell(
        3, tf.nn.relu, None, tf.ones_initializer(), tf.constant_initializer(2)
    ),
    "basic_lstm": lambda tf, r: r.BasicLSTMCell(3, 0.5),
    "basic_lstm_flat": lambda tf, r: r.BasicLSTMCell(3, state_is_tuple=False),
    "lstm": lambda tf, r: r.LSTMCell(3),
    "lstm_all": lambda tf, r: r.LSTMCell(3, True, 0.3, tf.ones_initializer(), 2, 0.1),
    "lstm_sharded": lambda tf, r: r.LSTMCell(
        3, num_proj=2, num_unit_shards=2, num_proj_shards=2, state_is_tuple=False
    ),
    "multi": lambda tf, r: r.MultiRNNCell([r.LSTMCell(3), r.GRUCell(2)]),
    "multi_shared": lambda tf, r: r.MultiRNNCell([r.BasicLSTMCell(4)] * 2),
    "multi_flat": lambda tf, r: r.MultiRNNCell([r.GRUCell(3), r.GRUCell(2)], False),
    "dropout": lambda tf, r: r.DropoutWrapper(
        r.LSTMCell(3), 1.0, tf.constant(1.0), tf.constant(1.0)
    ),
    "dropout_variational": lambda tf, r: r.DropoutWrapper(
        r.GRUCell(3), *[tf.constant(1.0)] * 3, True, 4, tf.float32
    ),
    "residual": lambda tf, r: r.DeviceWrapper(r.ResidualWrapper(r.GRUCell(4)), "/cpu:0"),
    "own_call": lambda tf, r: own_call(tf),
    "own_call_stacked": lambda tf, r: r.MultiRNNCell([r.DropoutWrapper(own_call(tf))] * 2),
    "own_cell": lambda tf, r: own_cell(tf),
    "own_build": lambda tf, r: own_build(tf),
    "own_gru": lambda tf, r: own_gru(tf),
    "block": lambda tf, r: r.LSTMBlockCell(3),
    "block_peepholes": lambda tf, r: r.LSTMBlockCell(3, 0.5, 0.3, True),
    "gru_block": lambda tf, r: r.GRUBlockCell(3),
    "gru_block_v2": lambda tf, r: r.GRUBlockCellV2(3),
    "layer_norm": lambda tf, r: r.LayerNormBasicLSTMCell(3, norm_gain=2.0, norm_shift=0.5),
    "layer_norm_off": lambda tf, r: r.LayerNormBasicLSTMCell(3, layer_norm=False),
    "nas": lambda tf, r: r.NASCell(3),
    "nas_projected": lambda tf, r: r.NASCell(3, 2, True),
    "coupled": lambda tf, r: r.CoupledInputForgetGateLSTMCell(3),
    "coupled_all": lambda tf, r: r.CoupledInputForgetGateLSTMCell(
        3, True, None, 2, 0.1, 2, 2, state_is_tuple=False
    ),
    "coupled_normed": lambda tf, r: r.CoupledInputForgetGateLSTMCell(3, layer_norm=True),
    "ugrnn": lambda tf, r: r.UGRNNCell(3),
    "intersection": lambda tf, r: r.IntersectionRNNCell(4),
    "intersection_projected": lambda tf, r: r.IntersectionRNNCell(3, 3),
    "sru": lambda tf, r: r.SRUCell(3),
    "ind_rnn": lambda tf, r: r.IndRNNCell(3),
    "indy_gru": lambda tf, r: r.IndyGRUCell(3),
    "indy_lstm": lambda tf, r: r.IndyLSTMCell(3),
    "glstm": lambda tf, r: r.GLSTMCell(6, number_of_groups=2),
    "glstm_projected": lambda tf, r: r.GLSTMCell(6, num_proj=4, number_of_groups=2),
    "projections": lambda tf, r: r.OutputProjectionWrapper(
        r.InputProjectionWrapper(r.GRUCell(3), 5, tf.tanh), 2, tf.nn.relu
    ),
    "highway": lambda tf, r: r.HighwayWrapper(r.GRUCell(4)),
    "highway_uncoupled": lambda tf, r: r.HighwayWrapper(r.GRUCell(4), False, 2.0),
    "attention_cell": lambda tf, r: r.AttentionCellWrapper(r.LSTMCell(3), 2),
    "attention_cell_flat": lambda tf, r: r.AttentionCellWrapper(r.GRUCell(3), 3, 2, 5, 6, False),
    "compiled": lambda tf, r: r.CompiledWrapper(r.GRUCell(3)),
    "cudnn_lstm_cell": lambda tf, r: tf.contrib.cudnn_rnn.CudnnCompatibleLSTMCell(3),
    "cudnn_gru_cell": lambda tf, r: tf.contrib.cudnn_rnn.CudnnCompatibleGRUCell(3),
}


def _driven(make):
    def build(tf):
        cell = make(tf, tf.contrib.rnn)
        return tf.nn.dynamic_rnn(cell, data(tf, 3, 4, 4), LENGTHS, dtype=tf.float32)

    return build


MODELS.update({"cell_" + name: _driven(make) for name, make in CELLS.items()})


@model
def conv_lstm(tf):
    r, found = tf.contrib.rnn, []
    kinds = r.Conv1DLSTMCell, r.Conv2DLSTMCell, r.Conv3DLSTMCell
    for rank, kind in enumerate(kinds, 1):
        shape = [3] * rank + [2]
        cell = kind(
            input_shape=shape, output_channels=2, kernel_shape=[2] * rank, use_bias=rank < 3
        )
        found.append(tf.nn.dynamic_rnn(cell, data(tf, 2, 2, *shape), dtype=tf.float32))
    return found


@model
def conv_lstm_skipping(tf):
    cell = tf.contrib.rnn.ConvLSTMCell(1, [3, 2], 2, [2], skip_connection=True)
    state = tf.contrib.rnn.LSTMStateTuple(data(tf, 2, 3, 2), data(tf, 2, 3, 2, seed=1))
    return cell(data(tf, 2, 3, 2), state), tf.constant(cell.output_size.as_list())


@model
def phased_lstm(tf):
    cell = tf.contrib.rnn.PhasedLSTMCell(3, use_peepholes=True)
    return tf.nn.dynamic_rnn(cell, (data(tf, 3, 4, 1), data(tf, 3, 4, 2)), dtype=tf.float32)


@model
def embedding_wrapper(tf):
    cell = tf.contrib.rnn.EmbeddingWrapper(tf.contrib.rnn.GRUCell(3), 6, 2)
    return tf.nn.static_rnn(cell, ids(tf), dtype=tf.float32)


@model
def fused(tf):
    r, x = tf.contrib.rnn, tf.transpose(data(tf, 3, 4, 2), [1, 0, 2])
    cell = r.LSTMBlockFusedCell(3, use_peephole=True)
    first = cell(x, dtype=tf.float32, sequence_length=LENGTHS)
    again = r.TimeReversedFusedRNN(cell)(x, first[1], sequence_length=LENGTHS)
    adaptors = [r.FusedRNNCellAdaptor(r.GRUCell(3), dynamic) for dynamic in (False, True)]
    adapted = [each(x, dtype=tf.float32, scope=f"s{n}") for n, each in enumerate(adaptors)]
    return first, again, adapted, r.TimeReversedFusedRNN(adaptors[0])(x, dtype=tf.float32)


@model
def direct_calls(tf):
    r, x = tf.nn.rnn_cell, data(tf, 3, 4)
    cells = [r.GRUCell(4), r.GRUCell(4), own_cell(tf), own_cell(tf), r.MultiRNNCell([r.GRUCell(4)])]
    found = [cell(x, cell.zero_state(3, tf.float32)) for cell in cells[::2] * 2]
    return found, cells[1](x, x, "given"), cells[3](x, x, "other")


@model
def reused(tf):
    found = []
    for reuse in (None, True):
        with tf.variable_scope("model", reuse=reuse):
            cell = tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.LSTMCell(4), own_cell(tf)])
            found.append(tf.nn.dynamic_rnn(cell, data(tf, 3, 2, 4), dtype=tf.float32))
    with tf.variable_scope("model"), tf.variable_scope("rnn/multi_rnn_cell/cell_0"):
        cell = tf.nn.rnn_cell.LSTMCell(4, reuse=True)
        return found, cell(data(tf, 3, 4), found[0][1][0])


@model
def time_major(tf):
    cell, x = (
        tf.nn.rnn_cell.GRUCell(3),
        tf.placeholder_with_default(data(tf, 5, 3, 4), [None, None, 4]),
    )
    return tf.nn.dynamic_rnn(cell, x, [0, 2, 4], data(tf, 3, 3), time_major=True, scope="s")


@model
def static(tf):
    cell = tf.nn.rnn_cell.MultiRNNCell([own_call(tf), tf.nn.rnn_cell.BasicLSTMCell(3)])
    return tf.nn.static_rnn(cell, steps(tf), dtype=tf.float32, sequence_length=[3, 0, 2])


@model
def bidirectional(tf):
    r, x = tf.nn.rnn_cell, data(tf, 3, 4, 4)
    run = tf.nn.bidirectional_dynamic_rnn
    return (
        run(r.LSTMCell(3), r.GRUCell(2), x, LENGTHS, dtype=tf.float32),
        run(r.GRUCell(2), r.GRUCell(2), x, dtype=tf.float32, time_major=True, scope="s"),
    )


@model
def static_bidirectional(tf):
    r, run = tf.nn.rnn_cell, tf.nn.static_bidirectional_rnn
    return (
        run(r.LSTMCell(3), r.GRUCell(2), steps(tf), dtype=tf.float32, sequence_length=LENGTHS),
        run(r.GRUCell(2), r.GRUCell(2), steps(tf, 2), dtype=tf.float32, scope="s"),
    )


@model
def stacked_bidirectional(tf):
    r = tf.contrib.rnn

    def cells():
        return [[r.GRUCell(2), r.BasicRNNCell(3)] for _ in "fb"]

    options = {"dtype": tf.float32, "sequence_length": LENGTHS}
    return (
        r.stack_bidirectional_dynamic_rnn(*cells(), data(tf, 3, 4, 4), **options),
        r.stack_bidirectional_rnn(*cells(), steps(tf), scope="s", **options),
    )


@model
def state_saving(tf):
    class Saver:
        batch_size = 3

        def state(self, name):
            return data(tf, 3, 2, seed=ord(name))

        def save_state(self, name, value):
            return tf.group(value)

    cell = tf.nn.rnn_cell.LSTMCell(2)
    return tf.nn.static_state_saving_rnn(cell, steps(tf, 2), Saver(), ("c", "h"))


@model
def raw(tf):
    cell, lengths = tf.nn.rnn_cell.LSTMCell(3), tf.constant(LENGTHS)
    x = tf.transpose(data(tf, 3, 5, 4), [1, 0, 2])

    def plain(time, output, state, loop_state):
        state = cell.zero_state(3, tf.float32) if output is None else state
        return time >= lengths, x[time], state, output, None

    def counting(time, output, state, loop_state):
        if output is None:
            return time >= lengths, x[0], cell.zero_state(3, tf.float32), tf.zeros([2]), 0.0
        return time >= lengths, x[time], state, output[:, :2], loop_state + tf.reduce_sum(output)

    first, second = tf.nn.raw_rnn(cell, plain), tf.nn.raw_rnn(cell, counting)
    return first[0].stack(), first[1], second[0].stack(), second[1:]


# tf.contrib.seq2seq

MECHANISMS = {
    "luong": lambda s, *memory: s.LuongAttention(3, *memory),
    "luong_scaled": lambda s, *memory: s.LuongAttention(3, *memory, scale=True),
    "luong_hard": lambda s, *memory: s.LuongAttention(3, *memory, probability_fn=s.hardmax),
    "bahdanau": lambda s, *memory: s.BahdanauAttention(2, *memory),
    "bahdanau_normed": lambda s, *memory: s.BahdanauAttention(2, *memory, normalize=True),
    "luong_monotonic": lambda s, *memory: s.LuongMonotonicAttention(3, *memory, scale=True),
    "bahdanau_monotonic": lambda s, *memory: s.BahdanauMonotonicAttention(
        2, *memory, normalize=True, score_bias_init=-1.0, mode="recursive"
    ),
    "hard_monotonic": lambda s, *memory: s.BahdanauMonotonicAttention(2, *memory, mode="hard"),
}


def _attending(make):
    def build(tf):
        s = tf.contrib.seq2seq
        mechanism = make(s, data(tf, 3, 4, 5, seed=1), LENGTHS)
        cell = s.AttentionWrapper(tf.nn.rnn_cell.GRUCell(3), mechanism, 4, alignment_history=True)
        helper = s.TrainingHelper(data(tf, 3, 4, 2), [2, 3, 1])
        decoder = s.BasicDecoder(cell, helper, cell.zero_state(3, tf.float32), tf.layers.Dense(6))
        outputs, state, lengths = s.dynamic_decode(decoder)
        return outputs, state._replace(alignment_history=state.alignment_history.stack()), lengths

    return build


MODELS.update({"attention_" + name: _attending(make) for name, make in MECHANISMS.items()})


@model
def several_attentions(tf):
    s, memory = tf.contrib.seq2seq, data(tf, 3, 4, 5)
    mechanisms = [s.LuongAttention(3, memory), s.BahdanauAttention(2, memory, LENGTHS)]
    found = []
    layers = [tf.layers.Dense(2), tf.layers.Dense(3, tf.tanh)]
    for options in ({}, {"attention_layer_size": [2, 3]}, {"attention_layer": layers}):
        name = f"named_{len(found)}"
        cell = s.AttentionWrapper(
            tf.nn.rnn_cell.GRUCell(3),
            mechanisms,
            output_attention=bool(options),
            initial_cell_state=data(tf, 3, 3),
            name=name,
            **options,
        )
        found.append(tf.nn.dynamic_rnn(cell, data(tf, 3, 4, 2), LENGTHS, dtype=tf.float32))
    return found


def _decoded(tf, helper, **options):
    s = tf.contrib.seq2seq
    layer = tf.layers.Dense(6, name="projection")
    decoder = s.BasicDecoder(tf.nn.rnn_cell.GRUCell(3), helper, data(tf, 3, 3), layer)
    return s.dynamic_decode(decoder, **options)


@model
def greedy(tf):
    table, helper = tf.get_variable("table", [6, 2]), tf.contrib.seq2seq.GreedyEmbeddingHelper
    return [
        _decoded(tf, helper(table, [0, 1, 2], end), maximum_iterations=4, impute_finished=end % 2)
        for end in range(6)
    ]


@model
def no_iterations(tf):
    helper = tf.contrib.seq2seq.TrainingHelper(data(tf, 3, 4, 2), LENGTHS)
    return _decoded(tf, helper, maximum_iterations=0)[1:]


@model
def other_helpers(tf):
    s, table = tf.contrib.seq2seq, tf.get_variable("table", [6, 2])
    x, wide = data(tf, 3, 4, 2), data(tf, 3, 4, 6)
    helpers = [
        s.TrainingHelper(tf.transpose(x, [1, 0, 2]), LENGTHS, time_major=True),
        s.SampleEmbeddingHelper(table, [0, 1, 2], 5, softmax_temperature=1e-6),
        s.ScheduledEmbeddingTrainingHelper(x, LENGTHS, table, 0.0),
        s.ScheduledOutputTrainingHelper(wide, LENGTHS, 1.0),
        s.ScheduledOutputTrainingHelper(wide, LENGTHS, 0.0),
        s.ScheduledOutputTrainingHelper(
            x, LENGTHS, 1.0, next_inputs_fn=lambda y: y[:, :2], auxiliary_inputs=wide
        ),
        s.InferenceHelper(tf.tanh, [6], tf.float32, wide[:, 0], lambda y: y[:, 0] > 0.2),
        s.CustomHelper(
            lambda: (tf.constant([False] * 3), x[:, 0]),
            lambda time, outputs, state: tf.argmax(outputs, 1, output_type=tf.int32),
            lambda time, outputs, state, sample_ids: (sample_ids > 3, outputs[:, :2], state),
        ),
    ]
    options = {"maximum_iterations": 4, "output_time_major": True, "impute_finished": True}
    return [_decoded(tf, helper, **options) for helper in helpers]


def _searching(attends, end, **options):
    def build(tf):
        s, cell = tf.contrib.seq2seq, tf.nn.rnn_cell.LSTMCell(3)
        state = s.tile_batch(tf.nn.rnn_cell.LSTMStateTuple(*steps(tf, 2, 3)), 2)
        if attends:
            memory = data(tf, 3, 4, 5)
            memory = tf.placeholder_with_default(memory, [None, None, 5]) if end > 1 else memory
            memory = s.tile_batch((memory, tf.constant(LENGTHS)), 2)
            cell = s.AttentionWrapper(cell, s.LuongAttention(3, *memory), alignment_history=True)
            state = cell.zero_state(6, tf.float32).clone(cell_state=state)
        table, layer = tf.get_variable("table", [6, 2]), tf.layers.Dense(6)
        decoder = s.BeamSearchDecoder(cell, table, [0, 1, 2], end, state, 2, layer, **options)
        outputs, state, lengths = s.dynamic_decode(decoder, maximum_iterations=5)
        inner = state.cell_state
        if attends and isinstance(inner.alignment_history, tf.TensorArray):
            inner = inner._replace(alignment_history=inner.alignment_history.stack())
            state = state._replace(cell_state=inner)
        return [tf.stop_gradient(x) for x in tf.nest.flatten((outputs, state, lengths))]

    return build


for _end in range(6):
    MODELS[f"beam_{_end}"] = _searching(_end % 2, _end, length_penalty_weight=_end // 2 * 0.6)
MODELS["beam_coverage"] = _searching(True, 3, coverage_penalty_weight=0.4)
MODELS["beam_unordered"] = _searching(True, 3, reorder_tensor_arrays=False)


@model
def gather_tree(tf):
    random = np.random.RandomState(0)
    words, parents = random.randint(0, 6, (5, 4, 3), "i"), random.randint(0, 3, (5, 4, 3), "i")
    return tf.contrib.seq2seq.gather_tree(words, parents, [5, 0, 3, 9], 4)


@model
def monotonic(tf):
    s, p = tf.contrib.seq2seq, tf.sigmoid(data(tf, 3, 4) * tf.get_variable("w", [4]))
    previous = tf.nn.softmax(data(tf, 3, 4, seed=1))
    found = [s.monotonic_attention(p, previous, mode) for mode in ("recursive", "parallel", "hard")]
    return found, s.safe_cumprod(p, axis=1, exclusive=True), s.hardmax(p)


@model
def sequence_losses(tf):
    logits = data(tf, 3, 4, 6) * tf.get_variable("w", [6])
    targets, weights = tf.stack(ids(tf, 4), 1), tf.sequence_mask([3, 0, 2], 4, tf.float32) * 0.7
    flags = [(1, 1, 0, 0), (1, 0, 0, 0), (0, 1, 0, 0), (0, 0, 0, 0), (0, 0, 1, 1), (0, 0, 1, 0)]
    loss = tf.contrib.seq2seq.sequence_loss
    found = [loss(logits, targets, weights, *each) for each in [*flags, (0, 0, 0, 1)]]
    return found, loss(logits, targets, weights, softmax_loss_function=_first_logit)


def _first_logit(labels, logits):
    return logits[:, 0]


# tf.contrib.legacy_seq2seq. `s` is that module, and `cell` a GRU of 4 units.


def _projection(tf):
    return tf.get_variable("pw", [4, 6]), tf.get_variable("pb", [6])


LEGACY = {
    "rnn_decoder": lambda tf, s, cell: s.rnn_decoder(
        steps(tf, 3), data(tf, 3, 4), cell, lambda previous, i: previous * i
    ),
    "basic": lambda tf, s, cell: s.basic_rnn_seq2seq(steps(tf, 2), steps(tf, 2, seed=3), cell),
    "tied": lambda tf, s, cell: s.tied_rnn_seq2seq(steps(tf, 2), steps(tf, 2, seed=3), cell),
    "embedding_decoder": lambda tf, s, cell: s.embedding_rnn_decoder(
        ids(tf), data(tf, 3, 4), cell, 6, 2, _projection(tf), True, False
    ),
    "embedding": lambda tf, s, cell: s.embedding_rnn_seq2seq(ids(tf), ids(tf, 2, 1), cell, 6, 7, 2),
    "embedding_chosen": lambda tf, s, cell: s.embedding_rnn_seq2seq(
        ids(tf), ids(tf, 2, 1), cell, 6, 6, 2, _projection(tf), tf.constant(True)
    ),
    "embedding_tied": lambda tf, s, cell: s.embedding_tied_rnn_seq2seq(
        ids(tf), ids(tf, 2, 1), cell, 6, 2, 5, feed_previous=True
    ),
    "embedding_tied_chosen": lambda tf, s, cell: s.embedding_tied_rnn_seq2seq(
        ids(tf), ids(tf, 2, 1), cell, 6, 2, feed_previous=tf.constant(False)
    ),
    "attention_decoder": lambda tf, s, cell: s.attention_decoder(
        steps(tf, 2),
        data(tf, 3, 4),
        data(tf, 3, 2, 5),
        cell,
        4,
        2,
        lambda x, i: x,
        None,
        None,
        True,
    ),
    "embedding_attention_decoder": lambda tf, s, cell: s.embedding_attention_decoder(
        ids(tf), data(tf, 3, 4), data(tf, 3, 2, 5), cell, 6, 2, feed_previous=True
    ),
    "embedding_attention": lambda tf, s, cell: s.embedding_attention_seq2seq(
        ids(tf), ids(tf, 2, 1), tf.nn.rnn_cell.MultiRNNCell([tf.nn.rnn_cell.LSTMCell(2)]), 6, 7, 2
    ),
    "embedding_attention_chosen": lambda tf, s, cell: s.embedding_attention_seq2seq(
        ids(tf), ids(tf, 2, 1), cell, 6, 6, 2, 1, _projection(tf), tf.constant(True)
    ),
    "one2many": lambda tf, s, cell: s.one2many_rnn_seq2seq(
        ids(tf),
        {"a": ids(tf, 2, 1), "b": ids(tf, 2, 2)},
        cell,
        {"a": tf.nn.rnn_cell.GRUCell(4), "b": tf.nn.rnn_cell.GRUCell(4)},
        6,
        {"a": 6, "b": 7},
        2,
    ),
    "buckets": lambda tf, s, cell: [
        s.model_with_buckets(
            ids(tf),
            ids(tf, 3, 1),
            ids(tf, 3, 2),
            [tf.constant([1.0, 0.5, 0.0])] * 3,
            [(1, 2), (3, 3)],
            lambda x, y: s.embedding_attention_seq2seq(x, y, type(cell)(4), 6, 6, 2),
        )
    ],
    "losses": lambda tf, s, cell: [
        loss(steps(tf, 3, 6), ids(tf), [tf.constant([1.0, 0.5, 0.0])] * 3, *flags)
        for loss, flags in [
            (s.sequence_loss_by_example, ()),
            (s.sequence_loss_by_example, (False, _first_logit)),
            (s.sequence_loss, ()),
            (s.sequence_loss, (False, False)),
        ]
    ],
}


def _legacy(make):
    return lambda tf: make(tf, tf.contrib.legacy_seq2seq, tf.nn.rnn_cell.GRUCell(4))


MODELS.update({"legacy_" + name: _legacy(make) for name, make in LEGACY.items()})


def _crf(count, lengths):
    def build(tf):
        crf, x = tf.contrib.crf, data(tf, 4, count, 6) * tf.get_variable("w", [6])
        tags = np.random.RandomState(0).randint(0, 6, (4, count), "i")
        tags, sizes = tf.constant(tags), tf.constant(lengths)
        likelihood, moves = crf.crf_log_likelihood(x, tags, sizes)
        bitmap = tf.one_hot(tags, 6) + tf.one_hot(tags // 2, 6) > 0
        return (
            likelihood,
            crf.crf_log_norm(x, sizes, moves),
            crf.crf_sequence_score(x, tags, sizes, moves),
            crf.crf_unary_score(tags, sizes, x),
            crf.crf_binary_score(tags, sizes, moves) if count > 1 else (),
            tf.stop_gradient(
                crf.crf_multitag_sequence_score(x, bitmap, tf.maximum(sizes, 1), moves)
            ),
            crf.crf_decode(x, moves, sizes),
        )

    return build


MODELS.update(crf=_crf(4, [4, 1, 3, 0]), crf_one_step=_crf(1, [1, 1, 0, 1]))
