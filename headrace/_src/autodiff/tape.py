"""GradientTape: recording ops as they are made or run, and sweeping back over them."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from typing import Any, Self

from headrace._src.autodiff.gradients import UnconnectedGradients, seed_for
from headrace._src.autodiff.sweep import Gradient, Totals, downstream, sweep, value_spec
from headrace._src.core import nest, shapes
from headrace._src.graph import recording
from headrace._src.graph.building import convert, graph_of, is_tensor, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import EagerOperation, Operation
from headrace._src.graph.recording import Recorder, carries_gradient
from headrace._src.graph.registry import OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling, iteration, joining, lists, shaping

Backward = Callable[..., Sequence[Any]]

_ANYWHERE = nullcontext()


def _call_backward(op: Operation, *grads: Any) -> Sequence[Any]:
    return op.attrs["backward"](*grads)


_RECORDED = OpDef("Call", "inputs: list any", lambda *specs: (), None, _call_backward)


def record(inputs: Sequence[Tensor], outputs: Sequence[Tensor], backward: Backward) -> None:
    """Tells the tapes that new eager `outputs` were computed from `inputs`.

    `backward` takes a gradient for each output, and gives a gradient or None for each input. A
    float output that has none gets zeros, and any other None.
    """
    for recorder in recording.interested(None, inputs):
        recorder.add(EagerOperation(_RECORDED, inputs, {"backward": backward}, outputs))


class GradientTape:
    """Records the ops on watched tensors and trainable variables, so as to differentiate them."""

    def __init__(self, persistent: bool = False, watch_accessed_variables: bool = True) -> None:
        self._persistent = persistent
        self._watches_variables = watch_accessed_variables
        self._recorder: Recorder | None = None
        self._variables: tuple[Any, ...] = ()
        """Those that were watched, once the recorder is gone."""
        self._recording = False

    def __enter__(self) -> Self:
        if self._recording:
            raise ValueError("This tape is recording already, so it cannot be entered again.")
        if self._recorder is None:
            graph = None if executing_eagerly() else graph_of()
            self._recorder = Recorder(graph, self._watches_variables)
        recording.active.recorders.append(self._recorder)
        self._recording = True
        return self

    def __exit__(self, *exception: object) -> None:
        if self._recording and self._recorder in recording.active.recorders:
            recording.active.recorders.remove(self._recorder)
        self._recording = False

    def watch(self, tensor: Any) -> None:
        """Follows a tensor or a variable, or a nest of them, from now on."""
        if self._recorder is None:
            with self:
                return self.watch(tensor)
        for value in nest.flatten(tensor, expand_composites=True):
            if not is_tensor(value):
                raise ValueError(f"Only tensors and variables can be watched, but got {value!r}.")
            self._recorder.watch(_origin(self._recorder, value))

    def watched_variables(self) -> tuple[Any, ...]:
        """The variables that the tape follows, in the order they were made."""
        watched = self._variables if self._recorder is None else self._recorder.variables
        return tuple(sorted(watched, key=lambda variable: variable._serial))

    @contextmanager
    def stop_recording(self) -> Iterator[None]:
        """Hides the ops in a block from this tape."""
        if not self._recording:
            raise RuntimeError("Cannot stop a tape that is not recording.")
        self.__exit__()
        try:
            yield
        finally:
            self.__enter__()

    def reset(self) -> None:
        """Forgets all that has been recorded and watched."""
        if not self._recording:
            raise ValueError("Cannot reset a tape that is not recording.")
        self.__exit__()
        self._recorder = None
        self.__enter__()

    def gradient(
        self,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
    ) -> Any:
        """The gradient of the sum of `target` for each of `sources`, in their structure."""
        zero_fill = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        if target is None:
            raise TypeError("The target must be a tensor or a nest of them, but is None.")
        flat = stored_values(sources)
        with self._using() as recorder:
            targets = [_origin(recorder, y) for y in stored_values(target)]
            weights = [None] * len(targets)
            if output_gradients is not None:
                weights = stored_values(output_gradients)
            if len(weights) != len(targets):
                raise ValueError(f"There are {len(targets)} targets, but {len(weights)} gradients.")
            grads = _gradients(recorder, targets, weights, [_origin(recorder, x) for x in flat])
        if zero_fill:
            grads = [_or_zeros(grad, x) for grad, x in zip(grads, flat, strict=True)]
        return nest.pack_sequence_as(sources, list(map(in_layout_of, nest.flatten(sources), grads)))

    def jacobian(
        self,
        target: Any,
        sources: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The derivative of each element of `target`, of shape `target.shape + source.shape`."""
        zero_fill = UnconnectedGradients(unconnected_gradients) is UnconnectedGradients.ZERO
        flat, results = nest.flatten(sources), []
        with self._using() as recorder:
            y, xs = _origin(recorder, target), [_origin(recorder, x) for x in flat]
            for x, rows in zip(flat, _jacobians(recorder, y, xs, 0), strict=True):
                dims = joining.concat([shaping.shape(target), shaping.shape(x)], 0)
                results.append(_arranged(rows, dims, x, zero_fill))
        return nest.pack_sequence_as(sources, results)

    def batch_jacobian(
        self,
        target: Any,
        source: Any,
        unconnected_gradients: Any = UnconnectedGradients.NONE,
        parallel_iterations: int | None = None,
        experimental_use_pfor: bool = True,
    ) -> Any:
        """The Jacobian of each row of `target` by that row of `source`, and by no other."""
        UnconnectedGradients(unconnected_gradients)  # Refuses an unknown choice.
        with self._using() as recorder:
            y, x = _origin(recorder, target), _origin(recorder, source)
            first, second = (
                shapes.with_rank_at_least(value_spec(each).shape, 2, what)
                for each, what in ((y, "target"), (x, "source"))
            )
            if first and second:
                shapes.merge_dim(first[0], second[0], "the batch sizes of target and source")
            (rows,) = _jacobians(recorder, y, [x], 1)
            dims = joining.concat([shaping.shape(target), shaping.shape(source)[1:]], 0)
            if rows is not None:
                rank = shaping.rank(rows)
                rows = shaping.transpose(rows, joining.concat([[1, 0], filling.range(2, rank)], 0))
            # TensorFlow gives zeros for an unconnected source here, whatever it is asked.
            return _arranged(rows, dims, source, zero_fill=True)

    @contextmanager
    def _using(self) -> Iterator[Recorder]:
        """The recorder, which a tape that is not persistent then lets go of."""
        recorder = self._recorder
        if recorder is None:
            raise RuntimeError(
                "A non-persistent GradientTape can only be used to compute one set of gradients. "
                "Make it with persistent=True to compute more."
            )
        if not self._persistent:
            self.__exit__()
            self._recorder, self._variables = None, tuple(recorder.variables)
        with op_scope(None, "gradient_tape", list(recorder.ops)[:1]):
            yield recorder


def stored_values(structure: Any) -> list[Any]:
    """The leaves, with a sparse or ragged tensor standing for the values that it stores."""
    return [getattr(x, "_stored", x) for x in nest.flatten(structure)]


def in_layout_of(source: Any, grad: Gradient | None) -> Any:
    """The gradient of a sparse or ragged tensor has its layout."""
    return grad if grad is None or not hasattr(source, "_stored") else source._with_stored(grad)


def _origin(recorder: Recorder, x: Any) -> Tensor:
    """The tensor that the recorder knows `x` as: for a variable, its handle."""
    graph, handle = recorder.graph, getattr(x, "handle", None)
    if not is_tensor(x):
        raise TypeError(f"Expected a tensor or a variable, but got {x!r}.")
    if graph is None:
        return convert(x) if handle is None else handle
    if handle is not None and (handle.is_handle or graph.building_function):
        return graph.capture_variable(handle)
    return graph.capture(convert(x))


def _gradients(
    recorder: Recorder, targets: Sequence[Tensor], weights: Sequence[Any], origins: Sequence[Tensor]
) -> list[Gradient | None]:
    ops, reached = downstream(origins, recorder.ops)
    totals = Totals()
    for y, weight in zip(targets, weights, strict=True):
        if y in reached:
            totals.add(y, seed_for(y, weight, "ones"))
    sweep(_backwards(ops, totals, reached, set(origins)), totals, reached, (), lambda op: _ANYWHERE)
    seeded = set(targets)  # A target's gradient for itself needs no watching.
    return [totals.get(x) if x in seeded or recorder.follows(x) else None for x in origins]


def _backwards(
    ops: Sequence[Operation], totals: Totals, reached: set[Tensor], kept: set[Tensor]
) -> Iterator[Operation]:
    """`ops` backwards. Each one's output gradients are freed as soon as they have been used."""
    for op in reversed(ops):
        if isinstance(op, EagerOperation):
            op.wanted = reached
        yield op
        if isinstance(op, EagerOperation):
            op.wanted = None
        for output in op.outputs:
            if output not in kept:
                totals.discard(output)


def _or_zeros(grad: Gradient | None, x: Any) -> Gradient:
    return lists.zeros_like(convert(x)) if grad is None else grad


def _arranged(rows: Tensor | None, dims: Tensor, x: Any, zero_fill: bool) -> Tensor | None:
    if rows is None:
        return filling.zeros(dims, x.dtype) if zero_fill else None
    return shaping.reshape(rows, dims)


def _jacobians(
    recorder: Recorder, y: Tensor, xs: Sequence[Tensor], batch_rank: int
) -> list[Tensor | None]:
    """For each of `xs`, the gradients of y's elements, stacked. A batch's rows share one sweep."""
    dims = shaping.shape(lists.zeros_like(y))
    inner = dims[batch_rank:]

    def row(position: Any) -> list[Tensor | None]:
        weight = shaping.reshape(filling.one_hot(position, count, dtype=value_spec(y).dtype), inner)
        grads = _gradients(recorder, [y], [shaping.broadcast_to(weight, dims)], xs)
        return [None if grad is None else convert(grad) for grad in grads]

    count: Any = shaping.size(filling.zeros(inner))
    if not carries_gradient(y):
        return [None] * len(xs)
    if not executing_eagerly():
        return iteration.stacked(count, row)
    columns = zip(*map(row, range(max(1, int(count)))), strict=True)
    return [None if each[0] is None else joining.stack(each)[:count] for each in columns]
