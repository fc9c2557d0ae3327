"""The functions that datasets call: tracing one, and running it on an element or on a chunk.

Call number k of a function takes its random numbers from a place in each stream that depends on k
alone. So they are the same in any chunk, on any thread, and after a checkpoint.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from headrace._src.core import dtypes, locks, shapes
from headrace._src.data import vectorizing
from headrace._src.data.chunks import Chunk, Element
from headrace._src.data.cursors import Context, OtherDatasetError, Recipe, Shared
from headrace._src.frontend.function_calls import TracedGraph
from headrace._src.graph import recording
from headrace._src.graph.cells import Cell
from headrace._src.graph.function_graph import FunctionGraph
from headrace._src.graph.operation import Operation, variable_behind
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control, philox
from headrace._src.ops.lookup.tables import StaticTable
from headrace._src.runtime.plan import Executor

_UNSEEN_EFFECTS = frozenset({"Assert", "PyFuncStateless"})
_COUNTERS_PER_CALL = 1 << 32
_SLOW_PREFIXES = (
    *("ReadFile", "DecodeJpeg", "DecodeAndCropJpeg", "DecodePng", "DecodeImage", "DecodeGif"),
    *("DecodeWebP", "DecodeCompressed", "EncodeJpeg", "EncodePng", "Resize", "ScaleAndTranslate"),
    *("Conv", "RFFT", "FFT", "PyFuncStateless"),
)
"""The op types that work for long without the GIL, so that threads pay."""


class Function:
    """A finished graph, whose arguments and results are components."""

    def __init__(self, graph: FunctionGraph, results: Sequence[Tensor]) -> None:
        self.graph, self.results = graph, list(results)
        self.captured = [outside for outside, _ in graph.captures]
        self.ops = list(graph.nested_operations())
        self.inner = [x for op in self.ops for x in op.attrs.values() if isinstance(x, Function)]
        """The functions of the datasets that it makes."""
        self.is_slow = any(op.type.startswith(_SLOW_PREFIXES) for op in self.ops)
        self.programs = _Programs(self, ())
        """For a function that captures no variable, what all iterators share."""

    @staticmethod
    def trace(name: str, specs: Sequence[Spec], build: Callable[..., Sequence[Any]]) -> Function:
        graph = TracedGraph(name)
        with graph.as_default(), recording.paused():
            results = build(*(graph.add_argument(spec) for spec in specs))
            return Function(graph, control.finish(graph, results))

    def holds(self, position: int) -> bool:
        """Whether that one of its captures is a variable or a table."""
        return self.graph.captures[position][1].is_handle

    @cached_property
    def has_effects(self) -> bool:
        """Whether it, or a dataset that it makes, changes anything outside itself."""
        return any(function.has_effects for function in self.inner) or any(
            op.definition.writes and op.type not in _UNSEEN_EFFECTS and "bodies" not in op.attrs
            for op in self.ops
        )

    @cached_property
    def draws_from_generator(self) -> bool:
        """A `tf.random.Generator` moves its three words on, and then makes a stateless draw.

        Keras's random layers, whose images are worth the threads, keep two.
        """
        assigned = (op.inputs[1].spec for op in self.ops if op.type == "AssignVariableOp")
        has_state = any(x.dtype is dtypes.int64 and x.shape == (3,) for x in assigned)
        return has_state and any(op.type.startswith("Stateless") for op in self.ops)

    @cached_property
    def reads_files(self) -> bool:
        return any(op.type == "ReadFile" for op in self.ops)

    @cached_property
    def widest(self) -> int:
        """The bytes of its largest tensor, as far as shapes are known."""
        made = (x.spec for op in self.ops if op.inputs for x in op.outputs)
        return max(((shapes.size(x.shape) or 1) * x.dtype.size for x in made), default=1)

    @cached_property
    def strides(self) -> dict[Operation, int]:
        """For each random op, how many counters of its stream a call takes."""
        return {
            op: (op.graph is self.graph and vectorizing.counters(op)) or _COUNTERS_PER_CALL
            for op in self.ops
            if op.definition.new_state is philox.new_stream
        }


class Closure:
    """A function, and the values that it captured: arrays, and the Cells of variables."""

    def __init__(self, function: Function, captured: Sequence[Any] = ()) -> None:
        if any(isinstance(value, Cell) and type(value) is not Cell for value in captured):
            raise ValueError("a dataset's function cannot use a parameter server's variable")
        self.function = function
        self.cells = tuple(value for value in captured if type(value) is Cell)
        self.arrays = [value for value in captured if type(value) is not Cell]

    @property
    def is_visible(self) -> bool:
        """Whether a program could tell when it is called."""
        return self.function.has_effects or not all(map(_is_constant_table, self.cells))


def _is_constant_table(cell: Cell) -> bool:
    return cell.layout == () and isinstance(cell.value.item(), StaticTable)


class _Program:
    """A plan of a graph, with random streams of its own."""

    def __init__(
        self,
        graph: FunctionGraph,
        results: Sequence[Tensor],
        cells: Sequence[Cell],
        executor: Executor,
        random_ops: Sequence[Operation] = (),
    ) -> None:
        captures = [inside for _, inside in graph.captures]
        for handle, cell in zip((x for x in captures if x.is_handle), cells, strict=True):
            executor.bind(variable_behind(handle) or handle.op, cell)
        feeds = [*graph.arguments, *(x for x in captures if not x.is_handle)]
        self.compute = executor.plan(feeds, results, graph.effects).compute
        self.streams = [executor.cell(op) for op in random_ops]


class _Programs:
    """The plans of a function with one set of variables."""

    def __init__(self, function: Function, cells: Sequence[Cell]) -> None:
        self._graph, self._results = function.graph, function.results
        self._strides, self._cells = function.strides, cells
        self._threads = int(function.is_slow)  # The calls of a slow one have the cores already.
        self.idle: list[_Program] = []

    def new(self) -> _Program:
        random_ops = list(self._strides)
        return _Program(self._graph, self._results, self._cells, self._executor(), random_ops)

    def _executor(self) -> Executor:
        """In a synchronous job, an element must not depend on how many were made before it."""
        interprets = bool(self._graph.root.synchronous_ops)
        return Executor(self._threads, True, log_placement=False, interprets=interprets)

    @cached_property
    def vectorized(self) -> _Program | None:
        made = vectorizing.vectorize(self._graph, self._results, self._strides)
        return made and _Program(*made, self._cells, self._executor())


class _Draws(Shared):
    """How far one iterator has got in the random streams of one function."""

    def __init__(self, function: Function) -> None:
        self.origins = [philox.new_stream(**op.attrs) for op in function.strides]
        self.calls = 0
        self.lock = locks.new_lock()

    def state(self) -> Any:
        return [self.origins, self.calls]

    def restore(self, state: Any) -> None:
        if [x.shape for x in state[0]] != [x.shape for x in self.origins]:
            raise OtherDatasetError("one of its functions has other random ops")
        self.origins, self.calls = state


def _draws_of(function: Function, context: Context) -> _Draws:
    return context.get(function) or context.setdefault(function, _Draws(function))


def random_states(recipe: Recipe, context: Context) -> list[Shared]:
    """Those of all the functions that an iterator over a dataset may call."""
    functions = [x.function for x in recipe.walk() if isinstance(x, Closure)]
    for function in functions:
        functions += function.inner
    return [_draws_of(function, context) for function in functions if function.strides]


class Caller:
    """A closure, as one iterator calls it."""

    def __init__(self, context: Context, closure: Closure) -> None:
        function = self.function = closure.function
        self.is_visible = closure.is_visible
        self._arrays = closure.arrays
        self._draws = _draws_of(function, context)
        self._programs = function.programs
        if closure.cells:
            key = function, closure.cells
            self._programs = context.setdefault(key, _Programs(function, closure.cells))

    def reserve(self, count: int) -> int:
        """The number of the first of the next `count` calls."""
        with self._draws.lock:
            self._draws.calls += count
            return self._draws.calls - count

    def __call__(self, element: Element, number: int | None = None) -> Element:
        idle = self._programs.idle
        if not self._draws.origins:
            if not idle:
                idle.append(self._programs.new())
            return idle[0].compute(element + self._arrays)
        try:
            program = idle.pop()
        except IndexError:
            program = self._programs.new()
        streams = self._streams(self.reserve(1) if number is None else number)
        for cell, stream in zip(program.streams, streams, strict=True):
            cell.write(stream)
        try:
            return program.compute(element + self._arrays)
        finally:
            idle.append(program)

    @property
    def has_vectorized_form(self) -> bool:
        return self._programs.vectorized is not None

    def on_chunk(self, chunk: Chunk, numbers: np.ndarray) -> Chunk:
        """The results of the calls with these numbers, from one run of the vectorised form."""
        program: Any = self._programs.vectorized
        feeds = [numbers, *self._draws.origins, *chunk.columns, *self._arrays]
        return Chunk(program.compute(feeds), chunk.size)

    def _streams(self, number: int) -> list[np.ndarray]:
        pairs = zip(self._draws.origins, self.function.strides.values(), strict=True)
        return [x + np.array([number * stride % 2**64, 0, 0], np.uint64) for x, stride in pairs]
