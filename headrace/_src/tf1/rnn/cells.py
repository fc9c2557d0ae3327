"""The plain cell, the GRU and the LSTM.

Programs subclass these and use their private attributes, so those have TensorFlow's names.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from headrace._src.frontend.variable_scope import get_variable_scope, variable_scope
from headrace._src.graph.tensor import Tensor
from headrace._src.library import clipping, partitioners
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import activations, joining, matmul
from headrace._src.ops.unary import sigmoid, tanh
from headrace._src.tf1.layers import named
from headrace._src.tf1.layers.core import ONES, ZEROS
from headrace._src.tf1.layers.input_spec import InputSpec
from headrace._src.tf1.rnn.base import BIAS, KERNEL, LayerRNNCell, LSTMStateTuple, Step, width_of


def affine(parts: Sequence[Any], kernel: Any, bias: Any = None) -> Tensor:
    """The parts side by side, times the kernel, plus the bias."""
    product = matmul.matmul(parts[0] if len(parts) == 1 else joining.concat(parts, 1), kernel)
    return product if bias is None else activations.bias_add(product, bias)


class Linear:
    """`affine`, with a kernel and a bias from the current variable scope that suit `args`."""

    def __init__(
        self,
        args: Any,
        output_size: int,
        build_bias: bool,
        bias_initializer: Any = None,
        kernel_initializer: Any = None,
    ) -> None:
        parts = _matrices(args)
        shape, dtype = [sum(width_of(x.shape) for x in parts), output_size], parts[0].dtype
        self._weights = get_variable(KERNEL, shape, dtype, kernel_initializer)
        self._biases = None
        if build_bias:
            with variable_scope(get_variable_scope(), auxiliary_name_scope=False) as scope:
                scope.set_partitioner(None)
                self._biases = get_variable(BIAS, [output_size], dtype, bias_initializer or ZEROS)

    def __call__(self, args: Any) -> Tensor:
        return affine(_matrices(args), self._weights, self._biases)


def _matrices(args: Any) -> list[Any]:
    parts = list(args) if isinstance(args, (list, tuple)) else [args]
    if not parts or any(x is None or x.shape.rank != 2 for x in parts):
        raise ValueError(f"A linear map takes one matrix or a list of them, but got {args}.")
    return parts


def linear(
    args: Any,
    output_size: int,
    bias: bool,
    bias_initializer: Any = None,
    kernel_initializer: Any = None,
) -> Tensor:
    """`Linear`, made and used once."""
    return Linear(args, output_size, bias, bias_initializer, kernel_initializer)(args)


class UnitsCell(LayerRNNCell):
    """A cell whose output, and by default whose state, is a vector of `num_units`."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(_reuse=reuse, name=name, dtype=dtype, **kwargs)
        self.input_spec = InputSpec(ndim=2)
        self._num_units = num_units
        self._activation = named.activation(activation) or tanh

    @property
    def state_size(self) -> Any:
        return self._num_units

    @property
    def output_size(self) -> Any:
        return self._num_units

    def _add_affine(
        self, prefix: str, rows: int, blocks: int, kernel: Any = None, bias: Any = ZEROS
    ) -> tuple[Any, Any]:
        """A kernel and a bias for `blocks` outputs of `num_units`, from those initializers."""
        columns = blocks * self._num_units
        return (
            self.add_weight(prefix + KERNEL, [rows, columns], initializer=kernel),
            self.add_weight(prefix + BIAS, [columns], initializer=bias),
        )


class BasicRNNCell(UnitsCell):
    """The output and the next state are `activation([inputs, state] @ kernel + bias)`."""

    def build(self, inputs_shape: Any) -> None:
        self._kernel, self._bias = self._add_affine("", width_of(inputs_shape) + self._num_units, 1)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        output = self._activation(affine([inputs, state], self._kernel, self._bias))
        return output, output


class GRUCell(UnitsCell):
    """The gated recurrent unit of Cho and others (2014)."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._kernel_initializer = named.initializer(kernel_initializer)
        self._bias_initializer = named.initializer(bias_initializer)

    def build(self, inputs_shape: Any) -> None:
        rows = width_of(inputs_shape) + self._num_units
        kernel, bias = self._kernel_initializer, self._bias_initializer
        gates = self._add_affine("gates/", rows, 2, kernel, bias or ONES)
        candidate = self._add_affine("candidate/", rows, 1, kernel, bias or ZEROS)
        self._gate_kernel, self._gate_bias = gates
        self._candidate_kernel, self._candidate_bias = candidate
        self.built = True

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        reset, keep = joining.split(sigmoid(self._gates(inputs, state)), 2, 1)
        output = keep * state + (1 - keep) * self._activation(self._candidate(inputs, state, reset))
        return output, output

    def _gates(self, inputs: Any, state: Any) -> Tensor:
        return affine([inputs, state], self._gate_kernel, self._gate_bias)

    def _candidate(self, inputs: Any, state: Any, reset: Tensor) -> Tensor:
        return affine([inputs, reset * state], self._candidate_kernel, self._candidate_bias)


def lstm_step(
    gates: Sequence[Tensor],
    c: Any,
    forget_bias: float,
    activation: Callable[..., Tensor] = tanh,
    peepholes: Sequence[Any] = (),
    adjust: Callable[[Tensor], Tensor] | None = None,
) -> LSTMStateTuple:
    """The next state. `adjust` clips or normalizes the memory.

    The gates are the input gate, the new input, the forget gate and the output gate, before they
    are squashed. The peepholes belong to the same gates, in that order.
    """
    admit, new, keep, emit = gates
    if peepholes:
        admit, keep = admit + peepholes[0] * c, keep + peepholes[1] * c
    c = c * sigmoid(keep + forget_bias) + sigmoid(admit) * activation(new)
    c = c if adjust is None else adjust(c)
    return LSTMStateTuple(
        c, activation(c) * sigmoid(emit + peepholes[2] * c if peepholes else emit)
    )


def within(limit: float | None, x: Tensor) -> Tensor:
    return x if limit is None else clipping.clip_by_value(x, -limit, limit)


class MemoryCell(UnitsCell):
    """A cell with an LSTM's state: a tuple, or else the two parts side by side."""

    _state_is_tuple = True
    _num_proj: int | None = None

    @property
    def output_size(self) -> Any:
        return self._num_proj or self._num_units

    @property
    def state_size(self) -> Any:
        sizes = LSTMStateTuple(self._num_units, self.output_size)
        return sizes if self._state_is_tuple else sum(sizes)

    def _parts(self, state: Any) -> Sequence[Any]:
        if self._state_is_tuple:
            return state
        return joining.split(state, [self._num_units, self.output_size], 1)

    def _step(self, c: Tensor, h: Tensor) -> Step:
        return h, LSTMStateTuple(c, h) if self._state_is_tuple else joining.concat([c, h], 1)


class BasicLSTMCell(MemoryCell):
    """An LSTM with no peepholes, clipping or projection."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    def build(self, inputs_shape: Any) -> None:
        self._kernel, self._bias = self._add_affine("", width_of(inputs_shape) + self._num_units, 4)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        c, h = self._parts(state)
        gates = joining.split(affine([inputs, h], self._kernel, self._bias), 4, 1)
        return self._step(*lstm_step(gates, c, self._forget_bias, self._activation))


class LSTMCell(MemoryCell):
    """An LSTM that may have peepholes, clipping and a projection, as in Sak and others (2014)."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        cell_clip: float | None = None,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int | None = None,
        num_proj_shards: int | None = None,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = None,
        reuse: Any = None,
        name: Any = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype, **kwargs)
        self._use_peepholes, self._initializer = use_peepholes, named.initializer(initializer)
        self._cell_clip, self._proj_clip, self._num_proj = cell_clip, proj_clip, num_proj
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple

    def build(self, inputs_shape: Any) -> None:
        units, rows = self._num_units, width_of(inputs_shape) + self.output_size
        self._kernel = self._add(KERNEL, [rows, 4 * units], self._num_unit_shards)
        self._bias = self.add_weight(BIAS, [4 * units], initializer=ZEROS)
        if self._use_peepholes:
            diagonals = (self._add(f"w_{gate}_diag", [units]) for gate in "fio")
            self._w_f_diag, self._w_i_diag, self._w_o_diag = diagonals
        if self._num_proj:
            shape = [units, self._num_proj]
            self._proj_kernel = self._add(f"projection/{KERNEL}", shape, self._num_proj_shards)
        self.built = True

    def _add(self, name: str, shape: list[int], shards: int | None = None) -> Any:
        partitioner = None if shards is None else partitioners.fixed_size_partitioner(shards)
        return self.add_weight(name, shape, initializer=self._initializer, partitioner=partitioner)

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        c, h = self._parts(state)
        gates = joining.split(affine([inputs, h], self._kernel, self._bias), 4, 1)
        peepholes = (self._w_i_diag, self._w_f_diag, self._w_o_diag) if self._use_peepholes else ()
        clip = partial(within, self._cell_clip)
        c, h = lstm_step(gates, c, self._forget_bias, self._activation, peepholes, clip)
        if self._num_proj:
            h = within(self._proj_clip, matmul.matmul(h, self._proj_kernel))
        return self._step(c, h)
