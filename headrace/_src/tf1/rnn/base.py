"""What every recurrent cell is, and its state."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

from headrace._src.core import dtypes, nest
from headrace._src.core.tensor_shape import as_shape
from headrace._src.frontend.variable_scope import get_variable_scope, variable_scope
from headrace._src.frontend.variables import Variable
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, is_tensor
from headrace._src.graph.tensor import Tensor
from headrace._src.library.partitioned_variables import PartitionedVariable
from headrace._src.ops import casts, filling, joining, shaping
from headrace._src.tf1.layers.base import Layer

Step = tuple[Any, Any]
"""A cell's output, and its next state."""

KERNEL, BIAS = "kernel", "bias"


class LSTMStateTuple(NamedTuple):
    """An LSTM's memory `c`, and its last output `h`."""

    c: Any
    h: Any

    @property
    def dtype(self) -> dtypes.DType:
        if self.c.dtype != self.h.dtype:
            raise TypeError(f"c is {self.c.dtype.name}, but h is {self.h.dtype.name}.")
        return self.c.dtype


class RNNCell(Layer):
    """A function from an input and a state to an output and the next state.

    A subclass has `state_size` and `output_size`, and defines `call` or `__call__`. One that
    defines `__call__` need not run this class's constructor.
    """

    def __init__(
        self, trainable: bool = True, name: Any = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(trainable, name, dtype, **kwargs)

    @property
    def state_size(self) -> Any:
        """The shape of each of the state's tensors, less the batch's axis."""
        raise NotImplementedError(f"{type(self).__name__} does not define state_size.")

    @property
    def output_size(self) -> Any:
        """The shape of each output, less the batch's axis."""
        raise NotImplementedError(f"{type(self).__name__} does not define output_size.")

    def __call__(self, inputs: Any, state: Any, scope: Any = None) -> Step:
        """One step. Whatever `call` gets from `get_variable` counts among the cell's weights."""
        if self.built:
            return super().__call__(inputs, state)
        outer = get_variable_scope() if scope is None else scope
        with variable_scope(outer, custom_getter=self._owning, auxiliary_name_scope=False) as own:
            return super().__call__(inputs, state, scope=None if scope is None else own)

    def _owning(self, getter: Any, *args: Any, **kwargs: Any) -> Any:
        found = getter(*args, **kwargs)
        parts = list(found) if isinstance(found, PartitionedVariable) else [found]
        if not any(found is weight for weight, _ in self._record.weights):
            self._record.weights += [(x, x.trainable) for x in parts if isinstance(x, Variable)]
        return found

    def _once(self, name: str, make: Callable[[], Any]) -> Any:
        """What `make` gave at the first step. In eager mode, no scope would reuse its variables."""
        made = vars(self).setdefault("_made", {})
        if name not in made:
            made[name] = make()
        return made[name]

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        """A state of zeros for a batch."""
        with scopes.name_scope(f"{type(self).__name__}ZeroState"):
            return zero_state_tensors(self.state_size, batch_size, dtype)

    def get_initial_state(
        self, inputs: Any = None, batch_size: Any = None, dtype: Any = None
    ) -> Any:
        """`zero_state`, for which `inputs` may give the batch's size and the dtype."""
        if inputs is not None:
            inputs = convert(inputs)
            batch_size = shaping.size_of(inputs, 0) if batch_size is None else batch_size
            dtype = inputs.dtype if dtype is None else dtype
        if batch_size is None or dtype is None:
            raise ValueError("get_initial_state needs inputs, or else batch_size and dtype.")
        return self.zero_state(batch_size, dtype)


class LayerRNNCell(RNNCell):
    """A cell that makes its variables in `build`, and whose `call` may take more arguments."""

    def __call__(
        self, inputs: Any, state: Any, scope: Any = None, *args: Any, **kwargs: Any
    ) -> Step:
        return Layer.__call__(self, inputs, state, *args, scope=scope, **kwargs)


class Wrapper(RNNCell):
    """A cell around another, whose sizes and first state it has unless it says otherwise."""

    def __init__(self, cell: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        assert_like_rnncell("cell", cell)
        self._cell = cell

    @property
    def state_size(self) -> Any:
        return self._cell.state_size

    @property
    def output_size(self) -> Any:
        return self._cell.output_size

    def zero_state(self, batch_size: Any, dtype: Any) -> Any:
        with scopes.name_scope(f"{type(self).__name__}ZeroState"):
            return first_state(self._cell, batch_size, dtype)


def is_like_rnncell(cell: Any) -> bool:
    # The sizes are looked for, not read: computing one may take a while, or fail.
    names = set(dir(cell))
    has_start = bool(names & {"zero_state", "get_initial_state"})
    is_instance = callable(cell) and not isinstance(cell, type)
    return is_instance and has_start and {"state_size", "output_size"} <= names


def assert_like_rnncell(cell_name: str, cell: Any) -> None:
    if not is_like_rnncell(cell):
        raise TypeError(
            f"{cell_name} must be an RNNCell: something to call that has state_size, output_size "
            f"and zero_state. But it is {cell!r}."
        )


def first_state(cell: Any, batch_size: Any, dtype: Any) -> Any:
    if not hasattr(cell, "get_initial_state"):
        return cell.zero_state(batch_size, dtype)
    if list(inspect.signature(cell.get_initial_state).parameters) == ["batch_size"]:
        return cell.get_initial_state(batch_size)  # A cell of Keras 3 has a dtype of its own.
    return cell.get_initial_state(inputs=None, batch_size=batch_size, dtype=dtype)


def width_of(shape: Any) -> int:
    """The last dimension of a cell's input, which sizes its weights."""
    dims = as_shape(shape)
    if not dims or dims[-1] is None:
        raise ValueError(f"A cell must know its input's last dimension, but the shape is {shape}.")
    return dims[-1]


def _dims(size: Any) -> list[Any]:
    """A size is an int, a shape, or a scalar or a vector tensor."""
    if is_tensor(size):
        size = casts.cast(size, dtypes.int32)
        return [size] if size.spec.shape == () else joining.unstack(size)
    dims = as_shape(size)
    if dims is None or None in dims:
        raise ValueError(f"A batch's or a state's size must be known, but is {size}.")
    return list(dims)


def static_shape(*sizes: Any) -> list[int | None]:
    """What is known of the sizes, joined."""
    dims = (dim for size in sizes for dim in _dims(size))
    values = (dim.spec.constant if is_tensor(dim) else dim for dim in dims)
    return [None if value is None else int(value) for value in values]


def joined_sizes(prefix: Any, suffix: Any, static: bool = False) -> Any:
    """The shape of two sizes together: a tensor, or if `static`, a list of what is known."""
    return static_shape(prefix, suffix) if static else convert(_dims(prefix) + _dims(suffix))


def zero_state_tensors(state_size: Any, batch_size: Any, dtype: Any) -> Any:
    """A batch of zeros for each size in a nest."""

    def zeros(size: Any) -> Tensor:
        result = filling.zeros(_dims(batch_size) + _dims(size), dtype)
        result.set_shape(static_shape(batch_size, size))
        return result

    return nest.map_structure(zeros, state_size)
