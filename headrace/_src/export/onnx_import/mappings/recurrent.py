"""RNN, GRU and LSTM."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from headrace._src.core import dtypes
from headrace._src.export.onnx_import import values
from headrace._src.export.onnx_import.mappings import control, elementwise
from headrace._src.export.onnx_import.table import maps
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    activations,
    casts,
    filling,
    gathering,
    joining,
    logic,
    matmul,
    rearranging,
    unary,
)

Activation = Callable[[Tensor], Tensor]
Floats = Sequence[float]

_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], dict[str, float]]] = {
    "affine": (lambda x, alpha, beta: x * alpha + beta, {"alpha": 1, "beta": 0}),
    "scaledtanh": (lambda x, alpha, beta: unary.tanh(x * beta) * alpha, {"alpha": 1, "beta": 1}),
    "relu": (activations.relu, {}),
    "tanh": (unary.tanh, {}),
    "sigmoid": (unary.sigmoid, {}),
    "softsign": (activations.softsign, {}),
    "softplus": (unary.softplus, {}),
    "leakyrelu": (activations.leaky_relu, {"alpha": 0.01}),
    "thresholdedrelu": (elementwise.thresholded_relu, {"alpha": 1}),
    "elu": (elementwise.elu, {"alpha": 1}),
    "hardsigmoid": (elementwise.hard_sigmoid, {"alpha": 0.2, "beta": 0.5}),
}


class _Direction(NamedTuple):
    """What a cell needs for one direction."""

    number: int
    recurrence: Tensor
    bias: Tensor
    """The one that goes with `recurrence`."""
    activations: Sequence[Activation]
    clipped: Activation


Cell = Callable[..., Sequence[Tensor]]
"""From a direction, the input's share of the gates, and the states, to the next states."""


def _activations(names: Sequence[str], alphas: Floats, betas: Floats) -> list[Activation]:
    """Each takes the next alpha and beta, if it has a use for one."""
    left, found = {"alpha": iter(alphas), "beta": iter(betas)}, []
    for name in names:
        function, defaults = values.choice("an activation", name.lower(), _ACTIVATIONS)
        taken = {key: next(left[key], default) for key, default in defaults.items()}
        found.append(functools.partial(function, **taken))
    return list(found)


def _run(
    cell: Cell,
    usual_activations: Sequence[str],
    inputs: Sequence[Any],
    initial: Sequence[Tensor | None],
    *,
    direction: str,
    hidden_size: int | None = None,
    layout: int = 0,
    clip: float | None = None,
    activations: Sequence[str] | None = None,
    activation_alpha: Floats = (),
    activation_beta: Floats = (),
) -> tuple[Tensor, ...]:
    x, w, r, bias, lengths = inputs
    directions = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
    backwards = values.choice("direction", direction, directions)
    r.set_shape([len(backwards), None, hidden_size])
    x = values.moved(x, 1, 0) if layout else x
    zeros = filling.zeros(
        values.vector_of([values.length_of(x, 1), values.length_of(r, 2)]), x.dtype
    )
    names, each = activations or [*usual_activations] * 2, len(usual_activations)
    functions = _activations(names, activation_alpha, activation_beta)
    clipped = functools.partial(elementwise.clip, min=clip and -clip, max=clip)
    results = []
    for n, is_reversed in enumerate(backwards):
        biases = [filling.zeros_like(r[n, :, 0])] * 2 if bias is None else joining.split(bias[n], 2)
        weights = _Direction(n, r[n], biases[1], functions[n * each : (n + 1) * each], clipped)
        gates = matmul.matmul(x, w[n], transpose_b=True) + biases[0]
        states = [zeros if s is None else s[:, n] if layout else s[n] for s in initial]
        results.append(
            _sweep(functools.partial(cell, weights), gates, states, lengths, is_reversed)
        )
    history, *final = zip(*results, strict=True)
    y = joining.stack(history, 1)
    return values.moved(y, 2, 0) if layout else y, *(joining.stack(s, layout) for s in final)


def _sweep(
    step: Cell, gates: Tensor, states: list[Tensor], lengths: Tensor | None, is_reversed: bool
) -> list[Tensor]:
    """Every step's output, and the last states. Past its length, a sequence gives zeros."""

    def ordered(x: Tensor) -> Tensor:
        if not is_reversed:
            return x
        if lengths is None:
            return rearranging.reverse(x, [0])
        return rearranging.reverse_sequence(x, lengths, 0, 1)

    def body(time: Tensor, *old: Tensor) -> list[Tensor]:
        new = step(gathering.gather(gates, time), *old)
        if lengths is None:
            return [*new, new[0]]
        is_live = (time < casts.cast(lengths, dtypes.int64))[:, None]
        kept = [logic.where(is_live, a, b) for a, b in zip(new, old, strict=True)]
        return [*kept, logic.where(is_live, new[0], 0)]

    gates = ordered(gates)
    *final, history = control.repeat(body, states, 1, values.length_of(gates, 0))
    return [ordered(history), *final]


def _recurred(weights: _Direction, h: Tensor, rows: slice = slice(None)) -> Tensor:
    return matmul.matmul(h, weights.recurrence[rows], transpose_b=True) + weights.bias[rows]


@maps("RNN", passes_on=_run)
def _rnn(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    def cell(weights: _Direction, gates: Tensor, h: Tensor) -> list[Tensor]:
        return [weights.activations[0](weights.clipped(gates + _recurred(weights, h)))]

    return _run(cell, ["Tanh"], [x, w, r, bias, lengths], [h], **attributes)


@maps("GRU", passes_on=_run)
def _gru(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    cut = 2 * values.length_of(r, 2)

    def cell(weights: _Direction, gates: Tensor, h: Tensor) -> list[Tensor]:
        f, g = weights.activations
        both = f(weights.clipped(gates[:, :cut] + _recurred(weights, h, slice(cut))))
        update, reset = joining.split(both, 2, 1)
        if linear_before_reset:
            memory = reset * _recurred(weights, h, slice(cut, None))
        else:
            memory = _recurred(weights, reset * h, slice(cut, None))
        return [(1 - update) * g(weights.clipped(gates[:, cut:] + memory)) + update * h]

    return _run(cell, ["Sigmoid", "Tanh"], [x, w, r, bias, lengths], [h], **attributes)


@maps("LSTM", passes_on=_run)
def _lstm(
    x: Tensor,
    w: Tensor,
    r: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    h: Tensor | None = None,
    c: Tensor | None = None,
    peepholes: Tensor | None = None,
    input_forget: int = 0,
    **attributes: Any,
) -> tuple[Tensor, ...]:
    def cell(weights: _Direction, gates: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        f, g, last = weights.activations
        parts = joining.split(gates + _recurred(weights, h), 4, 1)

        def gate(n: int, seen: Tensor) -> Tensor:
            if peepholes is None:
                return f(weights.clipped(parts[n]))
            peephole = joining.split(peepholes[weights.number], 3)[n]
            return f(weights.clipped(parts[n] + peephole * seen))

        entering = gate(0, c)
        staying = 1 - entering if input_forget else gate(2, c)
        c = staying * c + entering * g(weights.clipped(parts[3]))
        return [gate(1, c) * last(c), c]

    return _run(cell, ["Sigmoid", "Tanh", "Tanh"], [x, w, r, bias, lengths], [h, c], **attributes)
