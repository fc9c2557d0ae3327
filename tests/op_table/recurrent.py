import numpy as np

from tests.op_table.row import Row, draw

NAMES = ("x", "cs_prev", "h_prev", "w", "wci", "wcf", "wco", "b")
LSTM = (draw(2, 3), draw(2, 3), draw(7, 12, low=-1, high=1), draw(3), draw(3), draw(3), draw(12))
GRU = (draw(2, 4), draw(2, 3), draw(7, 6, low=-1, high=1), draw(7, 3), draw(6), draw(3))


def lstm_cell(use_peephole, **attrs):
    def build(tf, *tensors):
        inputs = dict(zip(NAMES, tensors, strict=True), use_peephole=use_peephole)
        outputs = tf.raw_ops.LSTMBlockCell(**inputs, **attrs)._asdict()
        h = outputs.pop("h")
        grads = tf.raw_ops.LSTMBlockCellGrad(**inputs, **outputs, cs_grad=h, h_grad=1 - h)
        return [*outputs.values(), h, *grads]

    return build


def block_lstm(version, **attrs):
    def build(tf, length, *tensors):
        inputs = dict(zip(NAMES, tensors, strict=True), seq_len_max=length)
        outputs = getattr(tf.raw_ops, f"BlockLSTM{version}")(**inputs, **attrs)
        return [outputs.cs, outputs.h]

    return build


def block_lstm_grad(version, use_peephole):
    def build(tf, length, *tensors):
        inputs = dict(zip(NAMES, tensors, strict=True), seq_len_max=length)
        inputs["use_peephole"] = use_peephole
        outputs = getattr(tf.raw_ops, f"BlockLSTM{version}")(**inputs)
        backprop = getattr(tf.raw_ops, f"BlockLSTMGrad{version}")
        return list(
            backprop(**inputs, **outputs._asdict(), cs_grad=outputs.h, h_grad=1 - outputs.h)
        )

    return build


def gru_cell(tf, *tensors):
    inputs = dict(zip(("x", "h_prev", "w_ru", "w_c", "b_ru", "b_c"), tensors, strict=True))
    r, u, c, h = tf.raw_ops.GRUBlockCell(**inputs)
    return [r, u, c, h, *tf.raw_ops.GRUBlockCellGrad(**inputs, r=r, u=u, c=c, d_h=1 - h)]


def sequence(name, build, length, gradient_order=0):
    return Row(name, build, (np.int64(length), draw(3, 2, 4), *LSTM), ("float32",), gradient_order)


ROWS = [
    Row("lstm_cell", lstm_cell(False), (draw(2, 4), *LSTM), ("float32",), 0),
    Row(
        "lstm_cell_peephole",
        lstm_cell(True, forget_bias=0.5, cell_clip=0.6),
        (draw(2, 4), *LSTM),
        ("float32",),
        0,
    ),
    sequence("block_lstm", block_lstm("", forget_bias=0.5, cell_clip=0.7), 3),
    sequence("block_lstm_peephole", block_lstm("", use_peephole=True, cell_clip=0.0), 2, 1),
    # TensorFlow's gradient of this version takes the gates in the first version's order.
    sequence("block_lstm_v2", block_lstm("V2", use_peephole=True), 2),
    sequence("block_lstm_grad", block_lstm_grad("", True), 2),
    sequence("block_lstm_grad_v2", block_lstm_grad("V2", False), 3),
    Row("gru_cell", gru_cell, GRU, ("float32",), 0),
]
