"""Cells from other papers."""

from __future__ import annotations

from typing import Any

from headrace._src.contrib.rnn import scoped
from headrace._src.graph.tensor import Tensor
from headrace._src.library import initializers
from headrace._src.ops import joining, matmul
from headrace._src.ops.activations import relu
from headrace._src.ops.unary import sigmoid, tanh
from headrace._src.tf1.layers.core import ONES, ZEROS
from headrace._src.tf1.rnn.base import BIAS, KERNEL, RNNCell, Step, width_of
from headrace._src.tf1.rnn.cells import MemoryCell, UnitsCell, affine, lstm_step

_NAS_BRANCHES = sigmoid, relu, sigmoid, relu, tanh, sigmoid, tanh, sigmoid
_NAS_PRODUCT = 3
"""The one branch that multiplies its two parts. The others add them."""


def _blend(share: Tensor, first: Any, second: Any) -> Tensor:
    return share * first + (1 - share) * second


class NASCell(MemoryCell):
    """The cell that the architecture search of Zoph and Le (2017) found."""

    def __init__(
        self,
        num_units: int,
        num_proj: int | None = None,
        use_bias: bool = False,
        reuse: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_units, reuse=reuse, **kwargs)
        self._num_proj, self._use_bias = num_proj, use_bias

    def build(self, inputs_shape: Any) -> None:
        columns = len(_NAS_BRANCHES) * self._num_units
        self.recurrent_kernel = self.add_weight("recurrent_kernel", [self.output_size, columns])
        self.kernel = self.add_weight(KERNEL, [width_of(inputs_shape), columns])
        self.bias = self.add_weight(BIAS, [columns], None, ZEROS) if self._use_bias else None
        if self._num_proj:
            shape = [self._num_units, self._num_proj]
            self.projection_weights = self.add_weight("projection_weights", shape)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        c, h = state
        products = affine([inputs], self.kernel), affine([h], self.recurrent_kernel, self.bias)
        branches = zip(_NAS_BRANCHES, *(joining.split(x, 8, 1) for x in products), strict=True)
        leaf = [f(x * y if n == _NAS_PRODUCT else x + y) for n, (f, x, y) in enumerate(branches)]
        c = tanh(tanh(leaf[0] * leaf[1]) + c) * tanh(leaf[2] + leaf[3])
        h = tanh(c * tanh(tanh(leaf[4] * leaf[5]) + sigmoid(leaf[6] + leaf[7])))
        return self._step(c, matmul.matmul(h, self.projection_weights) if self._num_proj else h)


class UGRNNCell(UnitsCell):
    """A plain cell with one gate, for its update (Collins and others, 2017)."""

    __call__ = RNNCell.__call__

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        forget_bias: float = 1.0,
        activation: Any = tanh,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._initializer, self._forget_bias = initializer, forget_bias

    def _blocks(self, inputs: Any, state: Any, count: int) -> list[Tensor]:
        size = count * self._num_units
        both = scoped.projected(self, "", [inputs, state], size, initializer=self._initializer)
        return joining.split(both, count, 1)

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        keep, new = self._blocks(inputs, state, 2)
        output = _blend(sigmoid(keep + self._forget_bias), state, self._activation(new))
        return output, output


class IntersectionRNNCell(UGRNNCell):
    """A cell with one gate through time and one through depth (Collins and others, 2017)."""

    def __init__(
        self,
        num_units: int,
        num_in_proj: int | None = None,
        initializer: Any = None,
        forget_bias: float = 1.0,
        y_activation: Any = relu,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, initializer, forget_bias, y_activation, reuse)
        self._num_input_proj = num_in_proj

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        if width_of(inputs.shape) != self._num_units:
            if not self._num_input_proj:
                raise ValueError("Without num_in_proj, the input's width must be num_units.")
            size, start = self._num_units, self._initializer
            inputs = scoped.projected(self, "in_projection", inputs, size, initializer=start)
        keep, new, carry, output = self._blocks(inputs, state, 4)
        output = _blend(sigmoid(carry + self._forget_bias), inputs, self._activation(output))
        return output, _blend(sigmoid(keep + self._forget_bias), state, tanh(new))


class SRUCell(UnitsCell):
    """The simple recurrent unit of Lei and Zhang (2017), whose product does not use the state."""

    def build(self, inputs_shape: Any) -> None:
        self._kernel = self.add_weight(KERNEL, [width_of(inputs_shape), 4 * self._num_units])
        self._bias = self.add_weight(BIAS, [2 * self._num_units], initializer=ZEROS)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        units = self._num_units
        new, gates, carried = joining.split(affine([inputs], self._kernel), [units, -1, units], 1)
        keep, emit = joining.split(sigmoid(gates + self._bias), 2, 1)
        state = _blend(keep, state, new)
        return _blend(emit, self._activation(state), carried), state


class _Independent(UnitsCell):
    """A cell in which each unit sees only its own past (Li and others, 2018)."""

    _kernel_initializer: Any = None
    _bias_initializer: Any = None

    def _add_map(self, prefix: str, kernel: str, shape: Any, blocks: int, bias: Any) -> list[Any]:
        columns, start = blocks * self._num_units, self._kernel_initializer
        own = start or initializers.RandomUniform(-1, 1)
        return [
            self.add_weight(prefix + kernel, [width_of(shape), columns], initializer=start),
            self.add_weight(f"{prefix}kernel_u", [1, columns], initializer=own),
            self.add_weight(prefix + BIAS, [columns], initializer=self._bias_initializer or bias),
        ]

    def _mapped(self, weights: list[Any], inputs: Any, state: Any) -> Tensor:
        kernel, own, bias = weights
        blocks = width_of(own.shape) // self._num_units
        return affine([inputs], kernel, bias) + joining.tile(state, [1, blocks]) * own


class IndRNNCell(_Independent):
    """The plain cell with independent units."""

    def build(self, inputs_shape: Any) -> None:
        self._map = self._add_map("", "kernel_w", inputs_shape, 1, ZEROS)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        output = self._activation(self._mapped(self._map, inputs, state))
        return output, output


class IndyGRUCell(_Independent):
    """The GRU with independent units."""

    def __init__(
        self,
        num_units: int,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        self._gates = self._add_map("gates/", "kernel_w", inputs_shape, 2, ONES)
        self._candidate = self._add_map("candidate/", KERNEL, inputs_shape, 1, ZEROS)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        reset, keep = joining.split(sigmoid(self._mapped(self._gates, inputs, state)), 2, 1)
        new = self._activation(self._mapped(self._candidate, inputs, reset * state))
        output = _blend(keep, state, new)
        return output, output


class IndyLSTMCell(_Independent, MemoryCell):
    """The LSTM with independent units."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        activation: Any = None,
        reuse: Any = None,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse, name, dtype)
        self._forget_bias = forget_bias
        self._kernel_initializer, self._bias_initializer = kernel_initializer, bias_initializer

    def build(self, inputs_shape: Any) -> None:
        self._map = self._add_map("", "kernel_w", inputs_shape, 4, ZEROS)
        self.built = True

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        c, h = state
        gates = joining.split(self._mapped(self._map, inputs, h), 4, 1)
        return self._step(*lstm_step(gates, c, self._forget_bias, self._activation))
