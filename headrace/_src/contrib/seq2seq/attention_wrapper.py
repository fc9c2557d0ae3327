"""The cell that attends to memories."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from headrace._src.contrib.seq2seq.attention import AttentionMechanism, projection
from headrace._src.core import dtypes, nest
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend.tensor_array import TensorArray
from headrace._src.graph import scopes
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assertions, filling, joining, reductions, shaping, sources
from headrace._src.tf1.rnn import base
from headrace._src.tf1.rnn.base import Step, width_of

_BATCHES = (
    "The sizes of the batch and of the memory (which a beam search needs to go through tile_batch)"
)


class AttentionWrapperState(NamedTuple):
    """The last three have an item for each mechanism, if there is a list of those."""

    cell_state: Any
    attention: Any
    time: Any
    alignments: Any
    alignment_history: Any
    attention_state: Any

    def clone(self, **kwargs: Any) -> AttentionWrapperState:
        """This state with some fields replaced. The new tensors take on the old ones' shapes."""
        new = self._replace(**kwargs)
        nest.assert_same_structure(self, new, check_types=False)
        return nest.pack_sequence_as(new, list(map(_like, nest.flatten(self), nest.flatten(new))))


def _like(old: Any, new: Any) -> Any:
    if old is new or not (isinstance(old, Tensor) and isinstance(new, Tensor)):
        return new
    return shaping.ensure_shape(new, old.shape)


def compute_attention(
    attention_mechanism: Any, cell_output: Any, attention_state: Any, attention_layer: Any
) -> tuple[Tensor, Tensor, Any]:
    """The attention, the alignments, and the mechanism's next state."""
    alignments, state = attention_mechanism(cell_output, state=attention_state)
    context = reductions.reduce_sum(alignments[:, :, None] * attention_mechanism.values, 1)
    if attention_layer is not None:
        context = attention_layer(joining.concat([cell_output, context], 1))
    return context, alignments, state


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return tuple(value) if isinstance(value, (list, tuple)) else (value,)


def _side_by_side(inputs: Any, attention: Any) -> Tensor:
    return joining.concat([inputs, attention], -1)


class AttentionWrapper(base.Wrapper):
    """A cell whose output queries memories, and whose next input has what it read there."""

    def __init__(
        self,
        cell: Any,
        attention_mechanism: Any,
        attention_layer_size: Any = None,
        alignment_history: bool = False,
        cell_input_fn: Any = None,
        output_attention: bool = True,
        initial_cell_state: Any = None,
        name: Any = None,
        attention_layer: Any = None,
        attention_fn: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(cell, name=name, dtype=dtype)
        self._is_multi = isinstance(attention_mechanism, (list, tuple))
        self._attention_mechanisms = _as_tuple(attention_mechanism)
        for mechanism in self._attention_mechanisms:
            if not isinstance(mechanism, AttentionMechanism):
                raise TypeError(f"Expected an AttentionMechanism, but got {mechanism!r}.")
        self._attention_layers = self._layers_for(attention_layer_size, attention_layer)
        self._attention_layer_size = sum(map(self._width, range(len(self._attention_mechanisms))))
        self._cell_input_fn = cell_input_fn or _side_by_side
        self._attention_fn = attention_fn or compute_attention
        self._output_attention, self._alignment_history = output_attention, alignment_history
        self._initial_cell_state = initial_cell_state

    def _layers_for(self, sizes: Any, layers: Any) -> tuple[Any, ...] | None:
        mechanisms = self._attention_mechanisms
        if sizes is not None and layers is not None:
            raise ValueError("Give attention_layer_size or attention_layer, but not both.")
        if sizes is not None:
            dtype = mechanisms[0].dtype
            layers = [projection(size, "attention_layer", dtype) for size in _as_tuple(sizes)]
        if layers is not None and len(layers := _as_tuple(layers)) != len(mechanisms):
            raise ValueError(f"There are {len(mechanisms)} mechanisms, but {len(layers)} layers.")
        return layers

    def _width(self, number: int) -> int:
        width = width_of(self._attention_mechanisms[number].values.shape)
        if self._attention_layers is None:
            return width
        shape = TensorShape([None, self._cell.output_size + width])
        return width_of(self._attention_layers[number].compute_output_shape(shape))

    def _item_or_tuple(self, seq: Iterable[Any]) -> Any:
        items = tuple(seq)
        return items if self._is_multi else items[0]

    @property
    def output_size(self) -> Any:
        return self._attention_layer_size if self._output_attention else self._cell.output_size

    @property
    def state_size(self) -> AttentionWrapperState:
        sizes = [mechanism.alignments_size for mechanism in self._attention_mechanisms]
        return AttentionWrapperState(
            self._cell.state_size,
            self._attention_layer_size,
            TensorShape([]),
            self._item_or_tuple(sizes),
            self._item_or_tuple(size if self._alignment_history else () for size in sizes),
            self._item_or_tuple(mechanism.state_size for mechanism in self._attention_mechanisms),
        )

    def zero_state(self, batch_size: Any, dtype: Any) -> AttentionWrapperState:
        mechanisms, inner = self._attention_mechanisms, self._initial_cell_state
        with scopes.name_scope(f"{type(self).__name__}ZeroState"):
            attention = base.zero_state_tensors(self._attention_layer_size, batch_size, dtype)
            for mechanism in mechanisms:
                rows = shaping.size_of(attention, 0)
                with assertions.requiring_equal(rows, mechanism.batch_size, _BATCHES):
                    attention = sources.identity(attention)
            alignments = [each.initial_alignments(batch_size, dtype) for each in mechanisms]
            return AttentionWrapperState(
                base.first_state(self._cell, batch_size, dtype) if inner is None else inner,
                attention,
                filling.zeros([], dtypes.int32),
                self._item_or_tuple(alignments),
                self._item_or_tuple(map(self._new_history, alignments)),
                self._item_or_tuple(each.initial_state(batch_size, dtype) for each in mechanisms),
            )

    def _new_history(self, like: Tensor) -> Any:
        if not self._alignment_history:
            return ()
        return TensorArray(like.dtype, 0, dynamic_size=True, element_shape=like.shape)

    def call(self, inputs: Any, state: Any) -> Step:  # type: ignore[override]
        if not isinstance(state, AttentionWrapperState):
            raise TypeError(
                f"The state must be an AttentionWrapperState, but is a {type(state).__name__}. "
                "Use zero_state(batch_size, dtype).clone(cell_state=state)."
            )
        output, inner = self._cell(self._cell_input_fn(inputs, state.attention), state.cell_state)
        mechanisms = self._attention_mechanisms
        past = state.attention_state, state.alignment_history
        states, histories = past if self._is_multi else ([each] for each in past)
        layers = self._attention_layers or [None] * len(mechanisms)
        results = map(self._attention_fn, mechanisms, [output] * len(mechanisms), states, layers)
        attentions, alignments, states = zip(*results, strict=True)
        if self._alignment_history:
            pairs = zip(histories, alignments, strict=True)
            histories = [history.write(state.time, row) for history, row in pairs]
        attention = joining.concat(attentions, 1)
        own = map(self._item_or_tuple, (alignments, histories, states))
        following = AttentionWrapperState(inner, attention, state.time + 1, *own)
        return attention if self._output_attention else output, following
