"""Cells that TensorFlow runs as one kernel. Here they are ordinary ops, which get fused."""

from __future__ import annotations

from typing import Any

from headrace._src.core import nest
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import joining
from headrace._src.saving.translations.recurrent import clipped
from headrace._src.tf1.layers.base import Layer
from headrace._src.tf1.layers.core import ONES, ZEROS
from headrace._src.tf1.rnn import looped, unrolled
from headrace._src.tf1.rnn.base import BIAS, KERNEL, LSTMStateTuple, Step, width_of
from headrace._src.tf1.rnn.cells import GRUCell, MemoryCell, affine, lstm_step


class LSTMBlockCell(MemoryCell):
    """An LSTM with `LSTMCell`'s variables. Its gradient takes no notice of `cell_clip`."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        dtype: Any = None,
        reuse: Any = None,
        name: Any = "lstm_cell",
    ) -> None:
        super().__init__(num_units, None, reuse, name, dtype)
        self._forget_bias, self._use_peephole = forget_bias, use_peephole
        self._cell_clip = cell_clip or -1

    def build(self, inputs_shape: Any) -> None:
        self._kernel, self._bias = self._add_affine("", width_of(inputs_shape) + self._num_units, 4)
        gates = "ifo" if self._use_peephole else ""
        self._peepholes = [self.add_weight(f"w_{gate}_diag", [self._num_units]) for gate in gates]
        self.built = True

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        c, h = state
        gates = joining.split(affine([inputs, h], self._kernel, self._bias), 4, 1)
        state = lstm_step(gates, c, self._forget_bias, peepholes=self._peepholes, adjust=self._clip)
        return state.h, state

    def _clip(self, c: Tensor) -> Tensor:
        return clipped(c, self._cell_clip) if self._cell_clip > 0 else c


class GRUBlockCellV2(GRUCell):
    """`GRUCell`, with the same variables."""

    def __init__(
        self,
        num_units: Any = None,
        cell_size: Any = None,
        reuse: Any = None,
        name: Any = "gru_cell",
    ) -> None:
        if (num_units is None) == (cell_size is None):
            raise ValueError("Give one of num_units and cell_size, which is its old name.")
        super().__init__(num_units or cell_size, reuse=reuse, name=name)


class GRUBlockCell(GRUBlockCellV2):
    """`GRUCell`, with other names for its variables."""

    def build(self, inputs_shape: Any) -> None:
        units, rows = self._num_units, width_of(inputs_shape) + self._num_units
        self._gate_kernel = self.add_weight("w_ru", [rows, 2 * units])
        self._gate_bias = self.add_weight("b_ru", [2 * units], initializer=ONES)
        self._candidate_kernel = self.add_weight("w_c", [rows, units])
        self._candidate_bias = self.add_weight("b_c", [units], initializer=ZEROS)
        self.built = True


class CudnnCompatibleLSTMCell(LSTMBlockCell):
    """The cell that a `CudnnLSTM`'s checkpoint restores into."""

    def __init__(self, num_units: int, reuse: Any = None) -> None:
        super().__init__(num_units, 0.0, reuse=reuse, name="cudnn_compatible_lstm_cell")


class CudnnCompatibleGRUCell(GRUCell):
    """The cell that a `CudnnGRU`'s checkpoint restores into. It resets after the product."""

    def __init__(self, num_units: int, reuse: Any = None, kernel_initializer: Any = None) -> None:
        super().__init__(num_units, None, reuse, kernel_initializer)

    def build(self, inputs_shape: Any) -> None:
        units, width, start = self._num_units, width_of(inputs_shape), self._kernel_initializer
        self._gate_kernel, self._gate_bias = self._add_affine(
            "gates/", width + units, 2, start, ONES
        )
        rows = {"candidate/input_projection/": width, "candidate/hidden_projection/": units}
        self._kernels = [self.add_weight(x + KERNEL, [rows[x], units], None, start) for x in rows]
        self._biases = [self.add_weight(x + BIAS, [units], None, ZEROS) for x in rows]
        self.built = True

    def _candidate(self, inputs: Any, state: Any, reset: Tensor) -> Tensor:
        from_input, from_state = map(affine, ([inputs], [state]), self._kernels, self._biases)
        return from_input + reset * from_state


class FusedRNNCell:
    """Something that runs over all of a time-major sequence in one call."""

    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
        scope: Any = None,
    ) -> Step:
        raise NotImplementedError(f"{type(self).__name__} does not define __call__.")


class FusedRNNCellAdaptor(FusedRNNCell):
    """An ordinary cell as a fused one. Its outputs are a list if its inputs are."""

    def __init__(self, cell: Any, use_dynamic_rnn: bool = False) -> None:
        self._cell, self._use_dynamic_rnn = cell, use_dynamic_rnn

    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
        scope: Any = None,
    ) -> Step:
        is_list = isinstance(inputs, list)
        options = {"initial_state": initial_state, "dtype": dtype, "scope": scope}
        options["sequence_length"] = sequence_length
        if self._use_dynamic_rnn:
            stacked, state = looped.dynamic_rnn(
                self._cell, convert(inputs), time_major=True, **options
            )
            return joining.unstack(stacked) if is_list else stacked, state
        inputs = inputs if is_list else joining.unstack(inputs)
        outputs, state = unrolled.static_rnn(self._cell, inputs, **options)
        return outputs if is_list else joining.stack(outputs), state


class TimeReversedFusedRNN(FusedRNNCell):
    """Runs a fused cell from each sequence's end to its start."""

    def __init__(self, cell: Any) -> None:
        self._cell = cell

    def __call__(
        self,
        inputs: Any,
        initial_state: Any = None,
        dtype: Any = None,
        sequence_length: Any = None,
        scope: Any = None,
    ) -> Step:
        def turned(x: Any) -> Any:
            if isinstance(x, list):
                return unrolled.backwards(x, sequence_length)
            return looped.backwards(x, sequence_length, time_major=True)

        options = {"dtype": dtype, "sequence_length": sequence_length, "scope": scope}
        outputs, state = self._cell(turned(inputs), initial_state=initial_state, **options)
        return turned(outputs), state


class LSTMBlockFusedCell(Layer):
    """An `LSTMBlockCell` that runs over all of a time-major sequence in one call."""

    def __init__(
        self,
        num_units: int,
        forget_bias: float = 1.0,
        cell_clip: float | None = None,
        use_peephole: bool = False,
        reuse: Any = None,
        dtype: Any = None,
        name: Any = "lstm_fused_cell",
    ) -> None:
        super().__init__(name=name, dtype=dtype, _reuse=reuse)
        self.num_units = num_units
        self._cell = LSTMBlockCell(num_units, forget_bias, cell_clip, use_peephole, dtype, reuse)

    def call(  # type: ignore[override]
        self, inputs: Any, initial_state: Any = None, dtype: Any = None, sequence_length: Any = None
    ) -> Step:
        self._cell._set_scope(self._scope)
        if initial_state is not None:
            initial_state = LSTMStateTuple(*nest.flatten(initial_state))
        return FusedRNNCellAdaptor(self._cell, True)(inputs, initial_state, dtype, sequence_length)
