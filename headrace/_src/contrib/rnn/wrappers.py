"""Wrappers that have variables of their own."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.contrib.rnn import scoped
from headrace._src.core import nest
from headrace._src.frontend.variable_scope import get_variable_scope, variable_scope
from headrace._src.graph.building import convert
from headrace._src.graph.tensor import Tensor
from headrace._src.library import embedding, initializers
from headrace._src.library.shared_variables import get_variable
from headrace._src.ops import contractions, joining, reductions, shaping, softmax, unary
from headrace._src.tf1.rnn import steps
from headrace._src.tf1.rnn.base import RNNCell, Step, Wrapper, width_of
from headrace._src.tf1.rnn.cells import affine

UNIT_VARIANCE = initializers.RandomUniform(-math.sqrt(3), math.sqrt(3))


class EmbeddingWrapper(Wrapper):
    """Gives a cell the embeddings of the ids that it is called with."""

    def __init__(
        self,
        cell: Any,
        embedding_classes: int,
        embedding_size: int,
        initializer: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        if embedding_classes <= 0 or embedding_size <= 0:
            raise ValueError("embedding_classes and embedding_size must be positive.")
        self._shape, self._initializer = (embedding_classes, embedding_size), initializer

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        start = self._initializer or get_variable_scope().initializer or UNIT_VARIANCE
        dtype = steps.state_dtype(state)
        table = self._once("table", lambda: get_variable("embedding", self._shape, dtype, start))
        return self._cell(embedding.embedding_lookup(table, shaping.reshape(inputs, [-1])), state)


class _Projecting(Wrapper):
    def __init__(self, cell: Any, size: int, activation: Any, reuse: Any) -> None:
        super().__init__(cell, _reuse=reuse)
        if size < 1:
            raise ValueError(f"The projection's size must be positive, but is {size}.")
        self._size, self._activation = size, activation

    def _project(self, x: Any) -> Tensor:
        projected = scoped.projected(self, "", x, self._size)
        return self._activation(projected) if self._activation else projected


class InputProjectionWrapper(_Projecting):
    """Puts a dense layer before a cell."""

    def __init__(
        self,
        cell: Any,
        num_proj: int,
        activation: Any = None,
        input_size: Any = None,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, num_proj, activation, reuse)

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        return self._cell(self._project(inputs), state)


class OutputProjectionWrapper(_Projecting):
    """Puts a dense layer after a cell."""

    def __init__(
        self, cell: Any, output_size: int, activation: Any = None, reuse: Any = None
    ) -> None:
        super().__init__(cell, output_size, activation, reuse)

    @property
    def output_size(self) -> int:
        return self._size

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        output, state = self._cell(inputs, state)
        return self._project(output), state


class HighwayWrapper(Wrapper):
    """Lets gates mix a cell's inputs into its outputs. Its variables are in the caller's scope."""

    def __init__(
        self, cell: Any, couple_carry_transform_gates: bool = True, carry_bias_init: float = 1.0
    ) -> None:
        super().__init__(cell)
        self._is_coupled, self._carry_bias_init = couple_carry_transform_gates, carry_bias_init

    def _gate(self, name: str, x: Tensor, start: float) -> Tensor:
        size = width_of(x.shape)
        kernel = get_variable(f"{name}_w", [size, size], x.dtype)
        bias = get_variable(f"{name}_b", [size], x.dtype, initializers.Constant(start))
        return unary.sigmoid(affine([x], kernel, bias))

    def _mixed(self, x: Tensor, y: Tensor) -> Tensor:
        x.shape.assert_is_compatible_with(y.shape)
        carry = self._gate("carry", x, self._carry_bias_init)
        if self._is_coupled:
            return x * carry + y * (1 - carry)
        return x * carry + y * self._gate("transform", x, -self._carry_bias_init)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        outputs, state = self._cell(inputs, state, scope=scope)
        return nest.map_structure(self._mixed, inputs, outputs), state


def keys_of(memory: Any, kernel: Any) -> Tensor:
    """The memory's keys. For the sake of checkpoints, the kernel has a 1x1 convolution's shape."""
    return contractions.tensordot(memory, convert(kernel)[0, 0], 1)


def additive_reading(memory: Any, keys: Tensor, query: Tensor, direction: Any) -> Tensor:
    """The mean of a memory's steps, weighted by how well their keys go with the query."""
    scores = reductions.reduce_sum(direction * unary.tanh(keys + query[:, None]), 2)
    return reductions.reduce_sum(softmax.softmax(scores)[:, :, None] * memory, 1)


class AttentionCellWrapper(Wrapper):
    """Lets a cell attend to its own last `attn_length` outputs."""

    zero_state = RNNCell.zero_state

    def __init__(
        self,
        cell: Any,
        attn_length: int,
        attn_size: int | None = None,
        attn_vec_size: int | None = None,
        input_size: int | None = None,
        state_is_tuple: bool = True,
        reuse: Any = None,
    ) -> None:
        super().__init__(cell, _reuse=reuse)
        if nest.is_nested(cell.state_size) and not state_is_tuple:
            raise ValueError("The cell's state is a tuple, so state_is_tuple must be set.")
        if attn_length <= 0:
            raise ValueError(f"attn_length must be positive, but is {attn_length}.")
        self._attn_length, self._attn_size = attn_length, attn_size or cell.output_size
        self._attn_vec_size, self._input_size = attn_vec_size or self._attn_size, input_size
        self._state_is_tuple = state_is_tuple

    @property
    def _sizes(self) -> tuple[Any, int, int]:
        return self._cell.state_size, self._attn_size, self._attn_size * self._attn_length

    @property
    def state_size(self) -> Any:
        return self._sizes if self._state_is_tuple else sum(self._sizes)

    @property
    def output_size(self) -> int:
        return self._attn_size

    def _read(self, window: Tensor, state: Any) -> Tensor:
        size = self._attn_vec_size
        with variable_scope("attention"):
            kernel = scoped.weight(self, "attn_w", [1, 1, self._attn_size, size], window)
            direction = scoped.weight(self, "attn_v", [size], window)
        query = scoped.projected(self, "attention", nest.flatten(state), size)
        return additive_reading(window, keys_of(window, kernel), query, direction)

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        size = self._attn_size
        inner, read, past = state if self._state_is_tuple else joining.split(state, self._sizes, 1)
        width = self._input_size or width_of(inputs.shape)
        output, inner = self._cell(scoped.projected(self, "", [inputs, read], width), inner)
        read = self._read(shaping.reshape(past, [-1, self._attn_length, size]), inner)
        output = scoped.projected(self, "attn_output_projection", [output, read], size)
        state = inner, read, joining.concat([past[:, size:], output], 1)
        return output, state if self._state_is_tuple else joining.concat(state, 1)
