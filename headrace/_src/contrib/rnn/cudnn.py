"""The layers of `tf.contrib.cudnn_rnn`, on the CPU.

TensorFlow keeps a layer's weights in one opaque variable, but saves them under the names of the
cells that are used here.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from headrace._src.contrib.rnn.blocks import CudnnCompatibleGRUCell, CudnnCompatibleLSTMCell
from headrace._src.core import nest
from headrace._src.frontend.variable_scope import get_variable_scope, variable_scope
from headrace._src.graph.building import is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.library import dropout as dropping, initializers
from headrace._src.ops import activations, casts, joining
from headrace._src.tf1.layers.base import Layer
from headrace._src.tf1.layers.core import ZEROS
from headrace._src.tf1.rnn import looped
from headrace._src.tf1.rnn.base import BIAS, KERNEL, Step
from headrace._src.tf1.rnn.cells import BasicRNNCell

UNIDIRECTION, BIDIRECTION = "unidirectional", "bidirectional"
LINEAR_INPUT = "linear_input"


class _CudnnRNN(Layer):
    """Layers of one kind of cell. A state's first axis runs over the layers and directions."""

    _make_cell: Callable[[int], Any]
    rnn_mode: str

    def __init__(
        self,
        num_layers: int,
        num_units: int,
        input_mode: str = LINEAR_INPUT,
        direction: str = UNIDIRECTION,
        dropout: Any = 0.0,
        seed: int | None = None,
        dtype: Any = "float32",
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        name: Any = None,
    ) -> None:
        super().__init__(name=name, dtype=dtype)
        if input_mode != LINEAR_INPUT:
            raise NotImplementedError(f"headrace does not have the input_mode {input_mode!r}.")
        if direction not in (UNIDIRECTION, BIDIRECTION):
            raise ValueError(f"direction must be {UNIDIRECTION} or {BIDIRECTION}: got {direction}.")
        self.num_layers, self.num_units = num_layers, num_units
        self.input_mode, self.direction = input_mode, direction
        self.num_dirs = 1 + (direction == BIDIRECTION)
        self._dropout, self._seed = dropout, seed
        self._kernel_initializer = kernel_initializer or initializers.GlorotUniform(seed)
        self._bias_initializer = bias_initializer or ZEROS
        self._cells = [type(self)._make_cell(num_units) for _ in range(num_layers * self.num_dirs)]

    def state_shape(self, batch_size: Any) -> tuple[list[Any], ...]:
        """The shape of `h`, and for an LSTM also that of `c`."""
        shape = [len(self._cells), batch_size, self.num_units]
        return (shape,) * len(nest.flatten(self._cells[0].state_size))

    def _kernel(self, is_joint: bool, shape: list[int], dtype: Any) -> Tensor:
        """Each gate has a matrix for the input and one for the state, which start separately."""
        units = self.num_units
        heights = [shape[0] - units, units] if is_joint else shape[:1]
        draw = partial(self._kernel_initializer, dtype=dtype)
        rows = [[draw([height, units]) for _ in range(shape[1] // units)] for height in heights]
        return joining.concat([joining.concat(row, 1) for row in rows], 0)

    def _getter(self, getter: Any, name: str, **options: Any) -> Any:
        kernel = partial(self._kernel, not name.endswith(f"_projection/{KERNEL}"))
        options["initializer"] = self._bias_initializer if name.endswith(BIAS) else kernel
        return getter(name, **options)

    def _layer(self, number: int, x: Tensor, starts: list[Any], **options: Any) -> Step:
        own = slice(number * self.num_dirs, (number + 1) * self.num_dirs)
        cells, starts = self._cells[own], starts[own]
        if self.num_dirs == 1:
            scope = f"rnn/multi_rnn_cell/cell_{number}"
            x, state = looped.dynamic_rnn(
                cells[0], x, initial_state=starts[0], scope=scope, **options
            )
            return x, [state]
        options |= {"initial_state_fw": starts[0], "initial_state_bw": starts[1]}
        with variable_scope(f"stack_bidirectional_rnn/cell_{number}"):
            outputs, states = looped.bidirectional_dynamic_rnn(cells[0], cells[1], x, **options)
        return joining.concat(outputs, 2), states

    def _starts(self, given: Any, axis: int) -> list[Any]:
        if given is None:
            return [None] * len(self._cells)
        if not isinstance(given, tuple):
            raise TypeError(f"initial_state must be a tuple, but is {given!r}.")
        parts = [joining.unstack(x, len(self._cells), axis) for x in reversed(given)]
        size = self._cells[0].state_size
        return [nest.pack_sequence_as(size, each) for each in zip(*parts, strict=True)]

    def call(  # type: ignore[override]
        self,
        inputs: Any,
        initial_state: Any = None,
        sequence_lengths: Any = None,
        time_major: bool = True,
        training: Any = True,
    ) -> Step:
        """The outputs, and the last state: `(h, c)` for an LSTM, and otherwise `(h,)`."""
        axis = 0 if time_major else 1
        starts = self._starts(initial_state, axis)
        ends: list[list[Tensor]] = []
        options = {"sequence_length": sequence_lengths, "time_major": time_major}
        rate = self._dropout * (
            casts.cast(training, self.dtype) if is_tensor(training) else training
        )
        with variable_scope(get_variable_scope(), custom_getter=self._getter):
            for number in range(self.num_layers):
                inputs = dropping.dropout(inputs, rate, seed=self._seed) if number else inputs
                inputs, states = self._layer(number, inputs, starts, dtype=self.dtype, **options)
                ends += map(nest.flatten, states)
        return inputs, tuple(joining.stack(part, axis) for part in zip(*ends, strict=True))[::-1]


class CudnnLSTM(_CudnnRNN):
    _make_cell, rnn_mode = CudnnCompatibleLSTMCell, "lstm"


class CudnnGRU(_CudnnRNN):
    _make_cell, rnn_mode = CudnnCompatibleGRUCell, "gru"


class CudnnRNNTanh(_CudnnRNN):
    _make_cell, rnn_mode = BasicRNNCell, "rnn_tanh"


class CudnnRNNRelu(_CudnnRNN):
    _make_cell, rnn_mode = partial(BasicRNNCell, activation=activations.relu), "rnn_relu"
