"""tf.function: a Python function that is traced into a graph for each kind of arguments."""

from __future__ import annotations

import collections
import functools
import inspect
import logging
import threading
import warnings
import weakref
from collections.abc import Callable, Hashable, Mapping, Sequence
from types import MethodType
from typing import Any, NamedTuple

from headrace._src.core import activity, locks, nest, tracebacks, user_line
from headrace._src.core.namespaces import lacking
from headrace._src.frontend import (
    autograph as conversion,
    function_arguments,
    remaking,
    replication,
    variable_creation,
)
from headrace._src.frontend.concrete_function import Call, ConcreteFunction
from headrace._src.frontend.function_arguments import Key
from headrace._src.frontend.function_calls import TracedGraph
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.tracking import Trackable
from headrace._src.graph.building import graph_of
from headrace._src.graph.default_graph import eager_context, outside_functions
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.graph import Graph
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TypeSpec

_TRACES_TO_WARN_AT, _AMONG_CALLS = 5, 10
_KEPT_SHORTCUTS = 1024

_run_eagerly = False

Traces = dict[Hashable, dict[Key, ConcreteFunction]]
"""By where they were made among a strategy's replicas, and then by their arguments."""


class _Options(NamedTuple):
    input_signature: tuple[Any, ...] | None
    features: conversion.Features | None
    """None without AutoGraph."""
    reduce_retracing: bool


@lacking("experimental_get_compiler_ir", "function_spec", "function_type")
class Function:
    """What `tf.function` makes."""

    _series: remaking.Series | None = None
    """It is in one from when an eager call first traces it."""

    def __init__(self, python_function: Callable[..., Any], options: _Options) -> None:
        functools.update_wrapper(self, python_function, updated=())
        self._function = python_function
        self._options = options
        self._name: str = getattr(python_function, "__name__", type(python_function).__name__)
        self._signature = _signature_of(python_function)
        self._lock = locks.new_lock(threading.RLock)
        self._traces: Traces = {}
        """Those for eager mode, and for the functions that it calls."""
        self._graph_traces: tuple[Graph | None, Traces] = None, {}
        """Those for the tf.Graph that it was last used in. They keep that graph alive."""
        self._shortcuts: dict[tuple[Any, ...], ConcreteFunction] = {}
        """For eager calls whose arguments are positional, and hold tensors or plain values."""
        self._methods: dict[int, Callable[[], _Method | None]] = {}
        """By the id of each instance, a strong or a weak reference."""
        self._unfinished: list[Key] = []
        self._calls = self._tracing_count = 0
        self._recent: collections.deque[tuple[int, Key]] | None
        self._recent = collections.deque(maxlen=_TRACES_TO_WARN_AT)
        """The calls that last caused traces, until the warning about those has been given."""

    @property
    def python_function(self) -> Callable[..., Any]:
        return self._function

    @property
    def input_signature(self) -> tuple[Any, ...] | None:
        return self._options.input_signature

    def pretty_printed_concrete_signatures(self, verbose: bool = True) -> str:
        """The signature of each trace so far."""
        return "\n\n".join(trace.pretty_printed_signature(verbose) for trace in self._traces_made())

    def _traces_made(self) -> list[ConcreteFunction]:
        return [trace for table in self._tables() for trace in table.values()]

    def _list_all_concrete_functions(self) -> list[ConcreteFunction]:
        """Keras exports a function through this and `_trackable_children`."""
        return self._traces_made() if self.input_signature is None else [self._declared_trace()]

    def _trackable_children(self, save_type: str = "checkpoint") -> dict[str, ConcreteFunction]:
        return {f"trace_{n}": trace for n, trace in enumerate(self._list_all_concrete_functions())}

    def experimental_get_tracing_count(self) -> int:
        return self._tracing_count

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._calls += 1
        try:
            if _run_eagerly:
                return self.python_function(*args, **kwargs)
            if kwargs or not executing_eagerly() or replication.current.mode.trace_key:
                return self._call(args, kwargs)
            shortcut: list[Any] = []
            tensors: list[EagerTensor] = []
            for value in args:
                if type(value) is EagerTensor:
                    shortcut.append(value.signature)
                    tensors.append(value)
                elif not function_arguments.outline(value, shortcut, tensors):
                    return self._call(args, kwargs)
            concrete = self._shortcuts.get(tuple(shortcut))
            if concrete is None:
                return self._call(args, kwargs, (tuple(shortcut), tensors))
            return concrete._pack(concrete._callee.run(tensors))
        except Exception as error:
            tracebacks.hide_library_frames(error)
            raise

    def _call(self, args: Sequence[Any], kwargs: Mapping[str, Any], shortcut: Any = None) -> Any:
        concrete, tensors = self._resolve(args, kwargs)
        if shortcut and _are_just(tensors, shortcut[1]):
            if len(self._shortcuts) >= _KEPT_SHORTCUTS:
                self._shortcuts.clear()
            self._shortcuts[shortcut[0]] = concrete
        return concrete._call(tensors)

    def _resolve(
        self, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[ConcreteFunction, list[Tensor]]:
        """The trace that serves a call, and the tensors to give it."""
        if self.input_signature is None:
            arguments = self._bind(args, kwargs)
            key, tensors = function_arguments.describe(arguments)
            return self._trace_for(arguments, key, (args, kwargs)), tensors
        concrete = self._declared_trace((args, kwargs))
        return concrete, concrete._tensors_of(args, kwargs)

    def get_concrete_function(self, /, *args: Any, **kwargs: Any) -> ConcreteFunction:
        """The trace for these arguments, among which a TypeSpec may stand for a tensor."""
        try:
            if self.input_signature is None:
                arguments = self._bind(args, kwargs)
                return self._trace_for(arguments, function_arguments.describe(arguments)[0])
            concrete = self._declared_trace()
            if args or kwargs:
                concrete._tensors_of(args, kwargs)
            return concrete
        except Exception as error:
            tracebacks.hide_library_frames(error)
            raise

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> dict[str, Any]:
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            given = "a call" if self.input_signature is None else "the input_signature"
            raise TypeError(f"In {given} of {self._name}, {error}.") from None
        bound.apply_defaults()
        return bound.arguments

    def _declared_trace(self, call: Call | None = None) -> ConcreteFunction:
        arguments = self._bind(self.input_signature or (), {})
        return self._trace_for(arguments, function_arguments.describe(arguments)[0], call)

    # Finding a trace

    def _trace_for(
        self, arguments: Mapping[str, Any], key: Key, call: Call | None = None
    ) -> ConcreteFunction:
        traces = self._traces_here()
        if (concrete := traces.get(key)) is not None:
            return concrete
        with self._lock:
            if (concrete := _most_specific(traces, key)) is not None:
                return concrete
            if self._options.reduce_retracing:
                key = functools.reduce(function_arguments.widened, list(traces), key)
            if call and outside_functions() is eager_context():
                self._note_retracing(key)
            concrete = self._trace(arguments, key, call)
            # One that uses a tensor of the function around it is of no use anywhere else.
            if not any(map(_is_inside_function, concrete.captured_inputs)):
                traces[key] = concrete
                self._shortcuts.clear()  # It may be more specific than what they lead to.
                forget = functools.partial(_forget, weakref.ref(self), key)
                objects = function_arguments.objects_in(key)
                concrete._watches = [weakref.ref(target, forget) for target in objects]
            return concrete

    def _tables(self) -> list[dict[Key, ConcreteFunction]]:
        return [*self._traces.values(), *self._graph_traces[1].values()]

    def _traces_here(self) -> dict[Key, ConcreteFunction]:
        return self._traces_of_root().setdefault(replication.current.mode.trace_key, {})

    def _traces_of_root(self) -> Traces:
        root, (graph, traces) = outside_functions(), self._graph_traces
        if root is eager_context():
            return self._traces
        if root is not graph:
            _, traces = self._graph_traces = root, {}
        return traces

    def _note_retracing(self, key: Key) -> None:
        if self._series is None:
            self._series = remaking.series_of(self._function)
            self._series.note_traced(self._name, isinstance(self, _Method))
        recent = self._recent
        if recent is None:
            return
        recent.append((self._calls, key))
        if len(recent) < _TRACES_TO_WARN_AT or self._calls - recent[0][0] >= _AMONG_CALLS:
            return
        changes = list(function_arguments.changes(self._signature.parameters, recent[-2][1], key))
        if changes and get_logger().isEnabledFor(logging.WARNING):  # Which is how programs hush it.
            self._recent = None
            causes = "; ".join(function_arguments.explain(*change) for change in changes)
            message = f"{self._name} keeps being traced again, which is slow: {causes}."
            warnings.warn_explicit(message, RuntimeWarning, *user_line.current())

    def __del__(self) -> None:
        if self._series is not None:
            self._series.note_dropped(self._calls)

    # Tracing

    def _trace(self, arguments: Mapping[str, Any], key: Key, call: Call | None) -> ConcreteFunction:
        if key in self._unfinished:
            raise RecursionError(
                f"{self._name} calls itself with arguments of the same types, so tracing it would "
                "never end. Use a loop, or recurse on Python values."
            )
        self._unfinished.append(key)
        try:
            with activity.call(activity.Kind.BUILD, f"tracing {self._name}"):
                if not self._tracing_count:
                    made: list[Any] = []
                    concrete = self._trace_once(arguments, key, made, call)
                    # If it made variables, a second trace shows that not every call does.
                    if not made:
                        return concrete
                return self._trace_once(arguments, key, None, None)
        finally:
            self._unfinished.pop()

    def _trace_once(
        self, arguments: Mapping[str, Any], key: Key, made: list[Any] | None, call: Call | None
    ) -> ConcreteFunction:
        """New variables are added to `made`, and are an error without it."""
        graph = TracedGraph(self._name)

        def create(next_creator: Callable[..., Any], **kwargs: Any) -> Any:
            if _function_being_traced() is not graph:
                return next_creator(**kwargs)
            if made is None:
                raise ValueError(
                    "tf.function only supports singleton tf.Variables created on the first call, "
                    f"but {self._name} makes one again. Make it outside, or keep it for next time."
                )
            made.append(next_creator(**kwargs))
            return made[-1]

        with variable_creation.variable_creator_scope(create):
            with conversion.converting(self._options.features):
                function = conversion.converted(self.python_function)
                concrete = ConcreteFunction(graph, function, self._signature, arguments, key, call)
        self._tracing_count += 1
        return concrete

    # Methods

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None or not hasattr(type(self._function), "__get__"):
            return self
        reference = self._methods.get(id(instance))
        if (method := reference and reference()) is None:
            try:
                weakref.finalize(instance, self._methods.pop, id(instance), None).atexit = False
            except TypeError:  # It takes no weak references, so it is an argument like any other.
                return MethodType(self, instance)
            if reference is not None:  # The instance has lost its attributes.
                self._methods.pop(id(instance), None)
            made = _Method(self, instance)
            method = self._methods.setdefault(id(instance), lambda: made)() or made
        return MethodType(method, instance)

    def __reduce__(self) -> tuple[Any, ...]:
        return Function, (self.python_function, self._options)


class _Method(Function):
    """The traces for one instance. The bound method around it keeps the instance alive."""

    def __init__(self, function: Function, instance: Any) -> None:
        super().__init__(function.python_function, function._options)
        self._signature = _signature_of(MethodType(self._function, instance))
        self._instance = weakref.ref(instance)
        self._kept_by: Function | None = function

    def _trace(self, arguments: Mapping[str, Any], key: Key, call: Call | None) -> ConcreteFunction:
        concrete = super()._trace(arguments, key, call)
        if _may_hold_python(concrete.graph):
            self._move_to_instance()
        return concrete

    def _move_to_instance(self) -> None:
        """A trace that refers to the instance would never let it go, if the class kept that.

        Only a Trackable has attributes that are ours. Any other object's `vars` are its user's.
        """
        instance = self._instance()
        if self._kept_by is not None and isinstance(instance, Trackable):
            traces, attributes = _Traces(), vars(instance)
            traces.kept = self, attributes.get("_self_traces")
            attributes["_self_traces"] = traces
            self._kept_by._methods[id(instance)] = weakref.ref(self)
            self._kept_by = None

    @property
    def python_function(self) -> Callable[..., Any]:
        instance = self._instance()
        if instance is None:
            raise ReferenceError(f"The object that {self._name} is a method of no longer exists.")
        return MethodType(self._function, instance)

    def __call__(self, instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        return Function.__call__(self, *args, **kwargs)


class _Traces(tuple[()]):
    """What an instance keeps its methods in. To JSON, a deep copy or a pickle it is empty."""

    kept: tuple[_Method, Any]

    def __reduce__(self) -> tuple[Any, ...]:
        return tuple, ()


def _may_hold_python(graph: TracedGraph) -> bool:
    """A dataset may have callbacks, and a custom gradient is on an IdentityN."""
    types = {op.type for op in graph.nested_operations()}
    return any(word in x for x in types for word in ("PyFunc", "Dataset", "Iterator", "IdentityN"))


def _signature_of(function: Callable[..., Any]) -> inspect.Signature:
    try:
        return inspect.signature(function)
    except ValueError:  # Some built-in functions have none.
        return inspect.signature(lambda *args, **kwargs: None)


def _are_just(tensors: Sequence[Tensor], given: Sequence[Tensor]) -> bool:
    return list(map(id, tensors)) == list(map(id, given))


def _most_specific(traces: Mapping[Key, ConcreteFunction], key: Key) -> ConcreteFunction | None:
    best = None
    for candidate, concrete in list(traces.items()):
        if function_arguments.fits(key, candidate):
            if best is None or function_arguments.fits(candidate, best[0]):
                best = candidate, concrete
    return None if best is None else best[1]


def _is_inside_function(tensor: Tensor) -> bool:
    return not isinstance(tensor, EagerTensor) and tensor.graph.building_function


def _forget(reference: weakref.ref[Function], key: Key, gone: object) -> None:
    """Drops the traces for an object that no longer exists."""
    if (function := reference()) is not None:
        for traces in function._tables():
            traces.pop(key, None)
        function._shortcuts.clear()


def _function_being_traced() -> Graph | None:
    graph: Any = graph_of()
    while graph.building_function and not isinstance(graph, TracedGraph):
        graph = graph.outer
    return graph if graph.building_function else None


def function(
    func: Callable[..., Any] | None = None,
    input_signature: Sequence[Any] | None = None,
    autograph: bool = True,
    jit_compile: bool | None = None,
    reduce_retracing: bool = False,
    experimental_implements: str | None = None,
    experimental_autograph_options: Any = None,
    experimental_attributes: Any = None,
    experimental_relax_shapes: bool | None = None,
    experimental_compile: bool | None = None,
    experimental_follow_type_hints: bool | None = None,
) -> Any:
    """Makes `func` run as a graph. Every graph is compiled, whatever `jit_compile` says."""
    if input_signature is not None:
        if not isinstance(input_signature, (list, tuple)):
            raise TypeError(f"input_signature must be a list or tuple, but is {input_signature!r}.")
        if unfit := [x for x in nest.flatten(input_signature) if not isinstance(x, TypeSpec)]:
            raise TypeError(f"input_signature must hold only TensorSpecs, but has {unfit[0]!r}.")
    options = _Options(
        None if input_signature is None else tuple(input_signature),
        conversion.as_features(experimental_autograph_options) if autograph else None,
        bool(reduce_retracing or experimental_relax_shapes),
    )

    def decorate(func: Callable[..., Any]) -> Function:
        if not callable(func):
            raise TypeError(f"tf.function needs a callable, but got {func!r}.")
        return Function(func, options)

    return decorate if func is None else decorate(func)


def run_functions_eagerly(run_eagerly: bool) -> None:
    """Makes every tf.function just call its Python function, which helps in debugging."""
    global _run_eagerly
    _run_eagerly = bool(run_eagerly)


def functions_run_eagerly() -> bool:
    """What `run_functions_eagerly` last set."""
    return _run_eagerly


def inside_function() -> bool:
    """Whether a function is being traced."""
    return graph_of().building_function
