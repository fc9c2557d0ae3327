"""Variations on the LSTM."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

from headrace._src.contrib.rnn import scoped
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.graph.building import is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.library import convolution_v1, dropout, initializers
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import casts, joining, logic, matmul, random, sources, unary
from headrace._src.ops.unary import sigmoid, tanh
from headrace._src.tf1.layers.core import ZEROS
from headrace._src.tf1.rnn.base import BIAS, KERNEL, LSTMStateTuple, RNNCell, Step, width_of
from headrace._src.tf1.rnn.cells import MemoryCell, affine, lstm_step, within

_GATES = "input", "transform", "forget", "output"


class _ScopedCell(MemoryCell):
    """One that makes its variables in its first step."""

    __call__ = RNNCell.__call__


class LayerNormBasicLSTMCell(_ScopedCell):
    """An LSTM whose gates and memory are normalized, with dropout on the new input."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        input_size: Any = None,
        activation: Any = tanh,
        layer_norm: bool = True,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
        dropout_keep_prob: Any = 1.0,
        dropout_prob_seed: int | None = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._forget_bias, self._layer_norm = forget_bias, layer_norm
        self._norm_gain, self._norm_shift = norm_gain, norm_shift
        self._keep_prob, self._seed = dropout_keep_prob, dropout_prob_seed

    def _norm(self, inp: Tensor, scope: str) -> Tensor:
        if not self._layer_norm:
            return inp
        return scoped.normalized(self, self._norm_gain, self._norm_shift, scope, inp)

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        (c, h), columns = state, 4 * self._num_units
        kernel = scoped.weight(self, KERNEL, [width_of(inputs.shape) + self._num_units, columns], h)
        bias = None if self._layer_norm else scoped.weight(self, BIAS, [columns], h)
        gates = joining.split(affine([inputs, h], kernel, bias), 4, 1)
        admit, new, keep, emit = map(self._norm, gates, _GATES)
        new = self._activation(new)
        if is_tensor(self._keep_prob) or self._keep_prob < 1:
            new = dropout.dropout(new, 1 - self._keep_prob, seed=self._seed)
        c = self._norm(c * sigmoid(keep + self._forget_bias) + sigmoid(admit) * new, "state")
        return self._step(c, self._activation(c) * sigmoid(emit))


class CoupledInputForgetGateLSTMCell(_ScopedCell):
    """An LSTM that admits as much as it forgets (Greff and others, 2015)."""

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        initializer: Any = None,
        num_proj: int | None = None,
        proj_clip: float | None = None,
        num_unit_shards: int = 1,
        num_proj_shards: int = 1,
        forget_bias: float = 1.0,
        state_is_tuple: bool = True,
        activation: Any = tanh,
        reuse: Any = None,
        layer_norm: bool = False,
        norm_gain: float = 1.0,
        norm_shift: float = 0.0,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        self._use_peepholes, self._initializer = use_peepholes, initializer
        self._num_proj, self._proj_clip = num_proj, proj_clip
        self._num_unit_shards, self._num_proj_shards = num_unit_shards, num_proj_shards
        self._forget_bias, self._state_is_tuple = forget_bias, state_is_tuple
        self._norm_start = (norm_gain, norm_shift) if layer_norm else None

    def _weight(self, name: str, shape: list[int], like: Tensor) -> Any:
        return scoped.weight(self, name, shape, like, self._initializer)

    def _sharded(self, name: str, rows: int, columns: int, shards: int, like: Tensor) -> Tensor:
        if shards > rows:
            raise ValueError(f"{name} has {rows} rows, which is too few for {shards} shards.")
        sizes = enumerate(len(range(n, rows, shards)) for n in range(shards))
        return joining.concat(
            [self._weight(f"{name}_{n}", [x, columns], like) for n, x in sizes], 0
        )

    def _norm(self, x: Tensor, scope: str) -> Tensor:
        return scoped.normalized(self, *self._norm_start, scope, x) if self._norm_start else x

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        (c, h), units = self._parts(state), self._num_units
        rows = width_of(inputs.shape) + self.output_size
        kernel = self._sharded("W", rows, 3 * units, self._num_unit_shards, h)
        bias = scoped.weight(self, "B", [3 * units], h, ZEROS)
        gates = joining.split(affine([inputs, h], kernel, None if self._norm_start else bias), 3, 1)
        new, keep, emit = map(self._norm, gates, _GATES[1:])
        if self._use_peepholes:
            keep += self._weight("W_F_diag", [units], h) * c
        keep = sigmoid(keep + self._forget_bias)
        c = self._norm(keep * c + (1 - keep) * self._activation(new), "state")
        if self._use_peepholes:
            emit += self._weight("W_O_diag", [units], h) * c
        h = sigmoid(emit) * self._activation(c)
        if self._num_proj:
            projection = self._sharded("W_P", units, self._num_proj, self._num_proj_shards, h)
            h = within(self._proj_clip, matmul.matmul(h, projection))
        return self._step(c, h)


class GLSTMCell(_ScopedCell):
    """An LSTM whose product is split into groups (Kuchaiev and Ginsburg, 2017)."""

    def __init__(
        self,
        num_units: int,
        initializer: Any = None,
        num_proj: int | None = None,
        number_of_groups: int = 1,
        forget_bias: float = 1.0,
        activation: Any = tanh,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, activation, reuse)
        if num_units % number_of_groups or (num_proj or 0) % number_of_groups:
            raise ValueError("num_units and num_proj must be multiples of number_of_groups.")
        self._initializer, self._num_proj = initializer, num_proj
        self._number_of_groups, self._forget_bias = number_of_groups, forget_bias

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        (c, h), units, count = state, self._num_units, self._number_of_groups
        project = partial(scoped.projected, self, bias=False, initializer=self._initializer)
        pairs = zip(joining.split(inputs, count, 1), joining.split(h, count, 1), strict=True)
        groups = [project(f"group{n}", pair, 4 * units // count) for n, pair in enumerate(pairs)]
        pieces = zip("ijfo", *(joining.split(group, 4, 1) for group in groups), strict=True)
        gates = [
            joining.concat(parts, 1) + scoped.weight(self, f"bias_{gate}", [units], h, ZEROS)
            for gate, *parts in pieces
        ]
        c, h = lstm_step(gates, c, self._forget_bias, self._activation)
        return self._step(c, project("projection", h, self._num_proj) if self._num_proj else h)


class PhasedLSTMCell(_ScopedCell):
    """An LSTM whose units each open for part of a period (Neil and others, 2016).

    Its input is a pair: a column of times, and the features.
    """

    def __init__(
        self,
        num_units: int,
        use_peepholes: bool = False,
        leak: float = 0.001,
        ratio_on: float = 0.1,
        trainable_ratio_on: bool = True,
        period_init_min: float = 1.0,
        period_init_max: float = 1000.0,
        reuse: Any = None,
    ) -> None:
        super().__init__(num_units, reuse=reuse, dtype="float32")
        self.input_spec = None
        self._use_peepholes, self._leak = use_peepholes, leak
        self._ratio_on, self._trainable_ratio_on = ratio_on, trainable_ratio_on
        self._log_periods = math.log(period_init_min), math.log(period_init_max)

    def _timing(self) -> tuple[Any, Any, Any]:
        def periods(shape: Any, dtype: Any) -> Tensor:
            return unary.exp(random.uniform(shape, *self._log_periods, dtype))

        def phases(shape: Any, dtype: Any) -> Tensor:
            return random.uniform(shape, dtype=dtype) * period.initialized_value()

        shape, ratios = [self._num_units], initializers.Constant(self._ratio_on)
        period = get_variable("period", shape, initializer=periods)
        phase = get_variable("phase", shape, initializer=phases)
        is_trained = self._trainable_ratio_on
        return period, phase, get_variable("ratio_on", shape, None, ratios, trainable=is_trained)

    def _openness(self, time: Tensor) -> Tensor:
        period, phase, ratio_on = self._once("timing", self._timing)
        elapsed = time - casts.cast(phase, time.dtype)
        period = casts.cast(period, time.dtype)
        elapsed += sources.stop_gradient(elapsed % period - elapsed)
        part = casts.cast(elapsed / period, ratio_on.dtype)
        rising = 2 * part / ratio_on
        return logic.where(
            rising < 1, rising, logic.where(rising < 2, 2 - rising, self._leak * part)
        )

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        (time, x), (c, h), units = inputs, state, self._num_units

        def gate(scope: str, memory: Tensor, size: int) -> Tensor:
            parts = [x, h, memory] if self._use_peepholes else [x, h]
            return sigmoid(scoped.projected(self, scope, parts, size))

        admit, keep = joining.split(gate("mask_gates", c, 2 * units), 2, 1)
        new_c = c * keep + admit * tanh(scoped.projected(self, "new_input", [x, h], units))
        new_h = tanh(new_c) * gate("output_gate", new_c, units)
        openness = self._openness(time)
        return self._step(c + openness * (new_c - c), h + openness * (new_h - h))


class ConvLSTMCell(RNNCell):
    """An LSTM whose product is a convolution (Shi and others, 2015).

    As in TensorFlow, the kernel has the variable scope's initializer, and not `initializers`.
    """

    def __init__(
        self,
        conv_ndims: int,
        input_shape: Any,
        output_channels: int,
        kernel_shape: Any,
        use_bias: bool = True,
        skip_connection: bool = False,
        forget_bias: float = 1.0,
        initializers: Any = None,
        name: Any = "conv_lstm_cell",
    ) -> None:
        super().__init__(name=name)
        if conv_ndims != len(input_shape) - 1:
            raise ValueError(f"input_shape must have {conv_ndims + 1} items, but is {input_shape}.")
        self._extent = TensorShape(input_shape).as_list()[:-1]
        self._output_channels, self._kernel_shape = output_channels, list(kernel_shape)
        self._use_bias, self._forget_bias = use_bias, forget_bias
        self._skipped_channels = width_of(input_shape) if skip_connection else 0

    @property
    def output_size(self) -> TensorShape:
        return TensorShape([*self._extent, self._output_channels + self._skipped_channels])

    @property
    def state_size(self) -> LSTMStateTuple:
        return LSTMStateTuple(TensorShape([*self._extent, self._output_channels]), self.output_size)

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        (c, h), columns = state, 4 * self._output_channels
        x = joining.concat([inputs, h], -1)
        kernel = scoped.weight(self, KERNEL, [*self._kernel_shape, width_of(x.shape), columns], x)
        gates = convolution_v1.convolution(x, kernel, "SAME")
        if self._use_bias:
            gates += scoped.weight(self, "biases", [columns], x, ZEROS)
        c, h = lstm_step(joining.split(gates, 4, -1), c, self._forget_bias)
        h = joining.concat([h, inputs], -1) if self._skipped_channels else h
        return h, LSTMStateTuple(c, h)


class Conv1DLSTMCell(ConvLSTMCell):
    def __init__(self, name: Any = "conv_1d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(1, name=name, **kwargs)


class Conv2DLSTMCell(ConvLSTMCell):
    def __init__(self, name: Any = "conv_2d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(2, name=name, **kwargs)


class Conv3DLSTMCell(ConvLSTMCell):
    def __init__(self, name: Any = "conv_3d_lstm_cell", **kwargs: Any) -> None:
        super().__init__(3, name=name, **kwargs)
