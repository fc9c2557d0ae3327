"""The fused LSTM and GRU ops, as arithmetic and loops that compile.

The names are those of the ops' inputs and outputs: `i`, `f` and `o` are gates, `ci` is the cell's
new input, `cs` its state, `co` that state squashed, and `wci`, `wcf` and `wco` are peepholes.
"""

from __future__ import annotations

from functools import partial
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.frontend import mapping
from headrace._src.graph import scopes
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    activations,
    assertions,
    binary,
    filling,
    joining,
    logic,
    matmul,
    reductions,
    shaping,
    sources,
    unary,
)
from headrace._src.ops.einsum import contract
from headrace._src.saving.translation import reads


class _Gates(NamedTuple):
    """The four parts of an LSTM's product, or of its gradient."""

    i: Tensor
    c: Tensor
    f: Tensor
    o: Tensor

    @staticmethod
    def split(x: Tensor, order: str) -> _Gates:
        return _Gates(**dict(zip(order, joining.split(x, 4, 1), strict=True)))

    def joined(self, order: str) -> Tensor:
        return joining.concat([getattr(self, letter) for letter in order], 1)


def clipped(x: Tensor, limit: float) -> Tensor:
    """`x` within the limit. As in TensorFlow's gradient ops, the gradient ignores the clipping."""
    within = binary.maximum(binary.minimum(x, limit), -limit)
    return sources.stop_gradient(within) + (x - sources.stop_gradient(x))


def _lstm_step(
    gates: _Gates, cs_prev: Tensor, peepholes: Any, forget_bias: float, cell_clip: float
) -> list[Tensor]:
    i, ci, f, o = gates
    if peepholes:
        i, f = i + cs_prev * peepholes[0], f + cs_prev * peepholes[1]
    i, ci, f = unary.sigmoid(i), unary.tanh(ci), unary.sigmoid(f + forget_bias)
    cs = ci * i + cs_prev * f
    if cell_clip > 0:
        cs = clipped(cs, cell_clip)
    o, co = unary.sigmoid(o + cs * peepholes[2] if peepholes else o), unary.tanh(cs)
    return [i, cs, f, o, ci, co, co * o]


def _lstm_step_back(
    cs_prev: Tensor, outputs: Any, cs_grad: Tensor, h_grad: Tensor, peepholes: Any
) -> tuple[Tensor, _Gates]:
    """The gradients of the previous state and of the gates' inputs."""
    i, _, f, o, ci, co = outputs
    to_o = o * (1 - o) * h_grad * co
    to_cs = (1 - co * co) * h_grad * o + cs_grad
    if peepholes:
        to_cs += to_o * peepholes[2]
    to_i, to_f = i * (1 - i) * to_cs * ci, f * (1 - f) * to_cs * cs_prev
    to_prev = to_cs * f
    if peepholes:
        to_prev += to_i * peepholes[0] + to_f * peepholes[1]
    return to_prev, _Gates(to_i, (1 - ci * ci) * to_cs * i, to_f, to_o)


def _to_peepholes(gates: _Gates, cs_prev: Tensor, cs: Tensor, is_used: bool) -> list[Tensor]:
    terms = gates.i * cs_prev, gates.f * cs_prev, gates.o * cs
    grads = [reductions.reduce_sum(term, 0) for term in terms]
    return grads if is_used else list(map(filling.zeros_like, grads))


@reads("LSTMBlockCell")
def _lstm_cell(*inputs: Tensor, forget_bias: float, cell_clip: float, use_peephole: bool) -> Any:
    x, cs_prev, h_prev, w, *peepholes, b = inputs
    gates = _Gates.split(activations.xw_plus_b(joining.concat([x, h_prev], 1), w, b), "icfo")
    return _lstm_step(gates, cs_prev, use_peephole and peepholes, forget_bias, cell_clip)


@reads("LSTMBlockCellGrad")
def _lstm_cell_grad(*inputs: Tensor, use_peephole: bool) -> list[Tensor]:
    cs_prev, peepholes, (*outputs, cs_grad, h_grad) = inputs[1], inputs[4:7], inputs[8:]
    to_prev, gates = _lstm_step_back(cs_prev, outputs, cs_grad, h_grad, use_peephole and peepholes)
    return [to_prev, gates.joined("icfo"), *_to_peepholes(gates, cs_prev, outputs[1], use_peephole)]


# Sequences. The loops run over all of time, so that no shape depends on `seq_len_max`.


def _until(length: Tensor, x: Tensor) -> Any:
    """A function that sets to zero the steps from `length` on, of a sequence as long as `x`."""
    count = shaping.shape(x, dtypes.int64)[0]
    fits = assertions.require(
        (length >= 0) & (length <= count), ["seq_len_max is", length, "but the steps are", count]
    )
    with scopes.control_dependencies([fits]):
        is_used = shaping.reshape(filling.range(count) < length, [-1, 1, 1])
    return lambda sequence: logic.where(is_used, sequence, 0)


def _split_weights(w: Tensor, x: Tensor) -> tuple[Tensor, Tensor]:
    """The rows that the input meets, and those that the previous output does."""
    inputs = shaping.shape(x)[2]
    return w[:inputs], w[inputs:]


def _block_lstm(
    order: str, *inputs: Tensor, forget_bias: float = 0.0, cell_clip: float, use_peephole: bool
) -> list[Tensor]:
    length, x, cs_prev, h_prev, w, *peepholes, b = inputs
    masked, (from_x, from_h) = _until(length, x), _split_weights(w, x)

    def step(previous: list[Tensor], given: Tensor) -> list[Tensor]:
        gates = _Gates.split(given + matmul.matmul(previous[-1], from_h), order)
        outputs = _lstm_step(gates, previous[1], use_peephole and peepholes, forget_bias, cell_clip)
        return [shaping.ensure_shape(output, state.shape) for output in outputs]

    state = shaping.ensure_shape(cs_prev, [None, None])
    initial = [*[state] * 6, shaping.ensure_shape(h_prev, state.shape)]
    given = activations.bias_add(contract([masked(x), from_x], ["tbi", "ig"], "tbg"), b)
    return list(map(masked, mapping.scan(step, given, initial)))


def _delayed(first: Tensor, sequence: Tensor) -> Tensor:
    return joining.concat([first[None], sequence], 0)[:-1]


def _as_rows(sequence: Tensor) -> Tensor:
    steps, batch, width = joining.unstack(shaping.shape(sequence), 3)
    return shaping.reshape(sequence, [steps * batch, width])


def _block_lstm_grad(order: str, *inputs: Tensor, use_peephole: bool) -> list[Tensor]:
    length, x, cs_prev, h_prev, w, *peepholes, _ = inputs[:9]
    masked, (from_x, from_h) = _until(length, x), _split_weights(w, x)
    x, *outputs, h, cs_grad, h_grad = map(masked, (x, *inputs[9:]))
    states = _delayed(cs_prev, outputs[1])

    def step(later: list[Tensor], now: list[Tensor]) -> list[Tensor]:
        grads = now[-2] + later[0], now[-1] + later[1]
        to_prev, gates = _lstm_step_back(now[0], now[1:-2], *grads, use_peephole and peepholes)
        to_gates = gates.joined(order)
        results = to_prev, matmul.matmul(to_gates, from_h, transpose_b=True), to_gates
        return [shaping.ensure_shape(a, b.shape) for a, b in zip(results, initial, strict=True)]

    zeros = filling.zeros_like(shaping.ensure_shape(cs_prev, [None, None]))
    initial = [zeros, zeros, joining.concat([zeros] * 4, 1)]
    *carried, to_gates = mapping.scan(
        step, [states, *outputs, cs_grad, h_grad], initial, reverse=True
    )
    operands, rows = _as_rows(joining.concat([x, _delayed(h_prev, h)], 2)), _as_rows(to_gates)
    return [
        contract([to_gates, from_x], ["tbg", "ig"], "tbi"),
        *(reductions.reduce_sum(sequence[:1], 0) for sequence in carried),
        matmul.matmul(operands, rows, transpose_a=True),
        *_to_peepholes(
            _Gates.split(rows, order), _as_rows(states), _as_rows(outputs[1]), use_peephole
        ),
        reductions.reduce_sum(rows, 0),
    ]


for _suffix, _order in (("", "icfo"), ("V2", "ifco")):
    reads(f"BlockLSTMGrad{_suffix}")(partial(_block_lstm_grad, _order))
    reads(f"BlockLSTM{_suffix}")(partial(_block_lstm, _order))


# GRU


@reads("GRUBlockCell")
def _gru_cell(*inputs: Tensor) -> list[Tensor]:
    x, h_prev, w_ru, w_c, b_ru, b_c = inputs
    gates = unary.sigmoid(activations.xw_plus_b(joining.concat([x, h_prev], 1), w_ru, b_ru))
    r, u = joining.split(gates, 2, 1)
    c = unary.tanh(activations.xw_plus_b(joining.concat([x, h_prev * r], 1), w_c, b_c))
    return [r, u, c, u * (h_prev - c) + c]


@reads("GRUBlockCellGrad")
def _gru_cell_grad(*inputs: Tensor) -> list[Tensor]:
    x, h_prev, w_ru, w_c, _, _, r, u, c, grad = inputs

    def through(to_product: Tensor, w: Tensor) -> list[Tensor]:
        to_both = matmul.matmul(to_product, w, transpose_b=True)
        return joining.split(to_both, [shaping.shape(x)[1], -1], 1, num=2)

    to_c = grad * (1 - u) * (1 - c * c)
    to_x, to_reset = through(to_c, w_c)
    to_r, to_u = to_reset * h_prev * r * (1 - r), grad * (h_prev - c) * u * (1 - u)
    to_gates = joining.concat([to_r, to_u], 1)
    more_to_x, to_h = through(to_gates, w_ru)
    return [to_x + more_to_x, to_h + to_reset * r + grad * u, to_c, to_gates]
