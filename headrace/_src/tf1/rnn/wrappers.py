"""Cells made of other cells."""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable
from typing import Any

from headrace._src.core import nest
from headrace._src.frontend.variable_scope import variable_scope
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, is_tensor
from headrace._src.library import dropout
from headrace._src.ops import joining, random, unary
from headrace._src.tf1.rnn import base
from headrace._src.tf1.rnn.base import LSTMStateTuple, RNNCell, Step, Wrapper


class MultiRNNCell(RNNCell):
    """A stack of cells, each of which takes the output of the one before."""

    def __init__(self, cells: Any, state_is_tuple: bool = True) -> None:
        super().__init__()
        if not nest.is_nested(cells):
            raise TypeError(f"cells must be a list or a tuple of cells, but is {cells!r}.")
        if not cells:
            raise ValueError("A MultiRNNCell needs at least one cell.")
        if not state_is_tuple and any(nest.is_nested(cell.state_size) for cell in cells):
            raise ValueError("Some of the cells' states are tuples, so state_is_tuple must be set.")
        self._cells, self._state_is_tuple = cells, state_is_tuple

    @property
    def state_size(self) -> Any:
        sizes = tuple(cell.state_size for cell in self._cells)
        return sizes if self._state_is_tuple else sum(sizes)

    @property
    def output_size(self) -> Any:
        return self._cells[-1].output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        if not self._state_is_tuple:
            return super().zero_state(batch_size, dtype)
        with scopes.name_scope(f"{type(self).__name__}ZeroState"):
            return tuple(base.first_state(cell, batch_size, dtype) for cell in self._cells)

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        if not self._state_is_tuple:
            state = joining.split(state, [cell.state_size for cell in self._cells], 1)
        elif not nest.is_nested(state) or len(state) < len(self._cells):
            raise ValueError(f"The state must be a tuple of {len(self._cells)}, but is {state}.")
        following = []
        for number, cell in enumerate(self._cells):
            with variable_scope(f"cell_{number}"):
                inputs, own = cell(inputs, state[number])
            following.append(own)
        return inputs, tuple(following) if self._state_is_tuple else joining.concat(following, 1)


class _Transparent(Wrapper):
    """A wrapper that opens no variable scope, so that adding it changes no variable's name."""

    @property
    def cell(self) -> Any:
        return self._cell

    def _inner(self, inputs: Any, state: Any, scope: Any) -> Step:
        return (
            self._cell(inputs, state) if scope is None else self._cell(inputs, state, scope=scope)
        )


class DeviceWrapper(_Transparent):
    """Runs a cell on a device."""

    def __init__(self, cell: Any, device: Any, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._device = device

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with scopes.device_v1(self._device):
            return super().zero_state(batch_size, dtype)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        with scopes.device_v1(self._device):
            return self._inner(inputs, state, scope)


class CompiledWrapper(_Transparent):
    """The same cell. Every cell is compiled, with or without this."""

    def __init__(self, cell: Any, compile_stateful: bool = False) -> None:
        super().__init__(cell)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        return self._inner(inputs, state, scope)


class ResidualWrapper(_Transparent):
    """Adds a cell's inputs to its outputs, or gives `residual_fn(inputs, outputs)`."""

    def __init__(self, cell: Any, residual_fn: Any = None, **kwargs: Any) -> None:
        super().__init__(cell, **kwargs)
        self._residual_fn = residual_fn

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        outputs, state = self._inner(inputs, state, scope)
        if self._residual_fn is not None:
            return self._residual_fn(inputs, outputs), state
        return nest.map_structure(_same_shape_sum, inputs, outputs), state


def _same_shape_sum(x: Any, y: Any) -> Any:
    x.shape.assert_is_compatible_with(y.shape)
    return x + y


def _all_but_memory(state: Any) -> Any:
    return LSTMStateTuple(False, True) if isinstance(state, LSTMStateTuple) else True


def _chosen(visitor: Callable[[Any], Any], state: Any) -> list[bool]:
    """Which leaves get dropout. The visitor says so of a whole part, or of each of its items."""
    verdict, items = visitor(state), nest.children(state)
    if items is None or verdict is False:
        return [bool(verdict)] * len(nest.flatten(state))
    verdicts = [True] * len(items) if verdict is True else nest.flatten(verdict)
    pairs = zip(items, verdicts, strict=True)
    return [wanted and leaf for item, wanted in pairs for leaf in _chosen(visitor, item)]


class DropoutWrapper(_Transparent):
    """Dropout on a cell's inputs, outputs and state. An LSTM's memory is left alone.

    With `variational_recurrent`, one mask serves all steps of a run and all rows of the batch.
    """

    def __init__(
        self,
        cell: Any,
        input_keep_prob: Any = 1.0,
        output_keep_prob: Any = 1.0,
        state_keep_prob: Any = 1.0,
        variational_recurrent: bool = False,
        input_size: Any = None,
        dtype: Any = None,
        seed: int | None = None,
        dropout_state_filter_visitor: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(cell, dtype=dtype, **kwargs)
        self._input_keep_prob = _probability("input_keep_prob", input_keep_prob)
        self._output_keep_prob = _probability("output_keep_prob", output_keep_prob)
        self._state_keep_prob = _probability("state_keep_prob", state_keep_prob)
        self._dropout_state_filter = dropout_state_filter_visitor or _all_but_memory
        if not callable(self._dropout_state_filter):
            raise TypeError("dropout_state_filter_visitor must be callable.")
        self._seed, self._noise = seed, {}
        if variational_recurrent:
            self._noise = self._fixed_noise(input_size, dtype)

    @property
    def wrapped_cell(self) -> Any:
        return self._cell

    def _fixed_noise(self, input_size: Any, dtype: Any) -> dict[str, list[Any]]:
        if dtype is None:
            raise ValueError("variational_recurrent needs a dtype.")
        sizes = {"state": self.state_size, "output": self.output_size}
        if _drops(self._input_keep_prob):
            if input_size is None:
                raise ValueError("variational_recurrent needs input_size to drop inputs.")
            sizes["input"] = input_size
        return {
            part: [
                random.uniform(base.joined_sizes(1, size), dtype=dtype, seed=self._seed_of(part, n))
                for n, size in enumerate(nest.flatten(nested))
            ]
            for part, nested in sizes.items()
        }

    def _seed_of(self, part: str, number: int) -> int | None:
        return None if self._seed is None else zlib.crc32(f"{self._seed}{part}{number}".encode())

    def _dropped(self, part: str, values: Any, keep: Any, chosen: Any) -> Any:
        leaves = nest.flatten(values)
        for n, (x, wanted) in enumerate(zip(leaves, chosen, strict=False)):
            if not wanted or nest.is_composite(x) or not convert(x).dtype.is_floating:
                continue
            if self._noise:
                leaves[n] = x / keep * unary.floor(keep + self._noise[part][n])
            else:
                leaves[n] = dropout.dropout(x, 1 - keep, seed=self._seed_of(part, n))
        return nest.pack_sequence_as(values, leaves)

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        everything = itertools.repeat(True)
        if _drops(self._input_keep_prob):
            inputs = self._dropped("input", inputs, self._input_keep_prob, everything)
        output, state = self._inner(inputs, state, scope)
        if _drops(self._state_keep_prob):
            chosen = _chosen(self._dropout_state_filter, state)
            state = self._dropped("state", state, self._state_keep_prob, chosen)
        if _drops(self._output_keep_prob):
            output = self._dropped("output", output, self._output_keep_prob, everything)
        return output, state


def _probability(name: str, given: Any) -> Any:
    """A float, unless it is a tensor whose value is not known yet."""
    known = given
    if is_tensor(given):
        known = given.spec.constant if hasattr(given, "spec") else None
    if known is None:
        return given
    if not 0 <= known <= 1:
        raise ValueError(f"{name} must be between 0 and 1, but is {known}.")
    return float(known)


def _drops(keep: Any) -> bool:
    return not isinstance(keep, float) or keep < 1
