"""Calling a traced graph: as an op of another graph, at once, or at once under a tape.

Under a tape the forward run also fetches the tensors that the gradient will read, and they count as
outputs of the call. The gradient is a call of another graph, so it has a gradient in the same way.
"""

from __future__ import annotations

import contextlib
import weakref
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from headrace._src.autodiff.sweep import backpropagate
from headrace._src.compiler.places import Gpus
from headrace._src.core import activity, confinement, devices, dtypes, nest
from headrace._src.graph import recording, seeds
from headrace._src.graph.building import constant_of
from headrace._src.graph.default_graph import requested_device
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor, tensor_of
from headrace._src.graph.function_graph import Body, FunctionGraph
from headrace._src.graph.graph import out_of_scope
from headrace._src.graph.operation import EagerOperation, Operation
from headrace._src.graph.recording import carries_gradient
from headrace._src.graph.registry import OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control, lists
from headrace._src.runtime.plan import Executor, Plan

WATCHERS: list[Callable[[FunctionGraph], None]] = []
"""What is told of each graph that is called in eager mode."""

_NO_GRADIENT = LookupError, NotImplementedError, ValueError
"""What a gradient raises if its op has none, at all or with the attributes that it was given."""

_executors: weakref.WeakSet[Executor] = weakref.WeakSet()


def _restart_streams() -> None:
    for executor in list(_executors):
        executor.restart_streams()


seeds.ON_RESET.append(_restart_streams)


class TracedGraph(FunctionGraph):
    """A function's graph, which can be called from anywhere that has what it captures."""

    def __init__(self, name: str) -> None:
        super().__init__(name, ordered=True)
        self._scopes.name = ""
        if devices.may_have_gpus():  # Each call brings its own choice among this process's devices.
            kept = (x for x in self._scopes.devices if callable(x) or devices.task_of(x))
            self._scopes.devices = tuple(kept)
        self.outputs: list[Tensor] = []
        self.first_values: dict[Tensor, Tensor] = {}
        """While the first call is being traced, what it passed for each argument."""

    @property
    def inputs(self) -> list[Tensor]:
        """The tensors for the arguments, and then for what it captured."""
        return [*self.arguments, *(inside for _, inside in self.captures)]

    @property
    def variables(self) -> tuple[Any, ...]:
        found = (recording.variable_of(outside) for outside, _ in self.captures)
        return tuple(variable for variable in found if variable is not None)

    @property
    def trainable_variables(self) -> tuple[Any, ...]:
        return tuple(variable for variable in self.variables if variable.trainable)

    def _bring_in(self, tensor: Tensor, is_variable: bool) -> Tensor:
        if not isinstance(tensor, EagerTensor) and tensor.graph.building_function:
            return super()._bring_in(tensor, is_variable)
        if not isinstance(tensor, EagerTensor) and tensor.graph is not self.root:
            raise out_of_scope(tensor)
        return self._add_capture(tensor, is_variable)


class Callee:
    """A finished graph and its results."""

    def __init__(self, graph: TracedGraph, results: Sequence[Tensor]) -> None:
        self.graph = graph
        self.results = graph.outputs = list(results)
        self.captured = [outside for outside, _ in graph.captures]
        self._executor: Any = Executor(0, soft_placement=True, log_placement=False, is_eager=True)
        _executors.add(self._executor)
        self._plain: Any = None
        self._recorded: dict[tuple[bool, ...], _Differentiable] = {}

    def call(self, arguments: Sequence[Any]) -> list[Tensor]:
        return self.run(arguments) if executing_eagerly() else self.add_op(arguments).outputs

    def add_op(self, arguments: Sequence[Tensor]) -> Operation:
        return control.make_case(0, [(self.graph, self.results)], arguments, "PartitionedCall")

    def run(self, arguments: Sequence[EagerTensor]) -> list[Tensor]:
        for watcher in WATCHERS:
            watcher(self.graph)
        if recording.active.recorders:
            inputs = [*arguments, *self.captured]
            if recorders := recording.interested(None, inputs):
                return self._run_recorded(arguments, inputs, recorders)
        if self._plain is None:
            self._plain = self.runner(self.results)
        return self._plain.run(arguments)

    def _run_recorded(
        self, arguments: Sequence[EagerTensor], inputs: list[Any], recorders: list[Any]
    ) -> list[Tensor]:
        watched = tuple(any(each.wants([x]) for each in recorders) for x in inputs)
        if watched not in self._recorded:
            self._recorded[watched] = _Differentiable(self, watched)
        call = self._recorded[watched]
        outputs = call.runner.run(arguments)
        op = EagerOperation(call.definition, inputs, call.attrs, outputs)
        for recorder in recorders:
            recorder.add(op)
        return outputs[: len(self.results)]

    def _own_executor(self) -> Any:
        """A variable that another task keeps brings an executor that can reach it."""
        cells = (getattr(outside, "value", None) for outside in self.captured)
        remote: Any = next((cell for cell in cells if hasattr(cell, "new_executor")), None)
        if remote is not None and isinstance(self._executor, Executor):
            self._executor = remote.new_executor()
        return self._executor

    def runner(self, fetches: Sequence[Tensor], executor: Any = None) -> Any:
        executor = executor or self._own_executor()
        feeds, values = list(self.graph.arguments), []
        for outside, inside in self.graph.captures:
            if not isinstance(outside, EagerTensor):
                raise out_of_scope(outside)
            if outside.is_handle:
                executor.bind(inside.op, outside.value)
            else:
                feeds.append(inside)
                values.append(outside)
        make_plan = partial(executor.plan, feeds, fetches, self.graph.effects)
        outputs = [x.spec._replace(value=None) for x in fetches]
        if executor is self._executor and isinstance(executor, Executor) and devices.local.gpus:
            runner: Any = _GpuRunner(self.graph.name, make_plan, values, outputs)
        else:
            runner = _Runner(self.graph.name, make_plan(), values, outputs)
        has_text = any(x.dtype is dtypes.string for x in self.graph.arguments)
        return _GrantingRunner(runner) if has_text else runner


class _Runner:
    def __init__(self, name: str, plan: Plan, captured: list[Any], outputs: list[Spec]) -> None:
        self._name, self._plan, self._captured, self._outputs = name, plan, captured, outputs

    def run(self, arguments: Sequence[EagerTensor]) -> list[Tensor]:
        feeds = [x.value for x in (*arguments, *self._captured)]
        if activity.listeners:
            with activity.call(activity.Kind.STEP, self._name):
                values = self._plan.compute(feeds)
        else:
            values = self._plan.compute(feeds)
        return list(map(EagerTensor, values, self._outputs))


class _GpuRunner:
    """It has a plan for each device that it is called on. Arguments and results stay on GPUs."""

    def __init__(
        self, name: str, make_plan: Callable[..., Plan], captured: list[Any], outputs: list[Spec]
    ) -> None:
        self._name, self._make_plan, self._outputs = name, make_plan, outputs
        self._captured = captured
        self._plans: dict[Gpus, Plan] = {}

    def run(self, arguments: Sequence[EagerTensor]) -> list[Tensor]:
        gpus = Gpus(devices.local.gpus)
        gpus = gpus.within(gpus.place(requested_device()))
        if gpus not in self._plans:
            self._plans[gpus] = self._make_plan(gpus)
        with activity.call(activity.Kind.STEP, self._name):
            values = self._plans[gpus].compute([x.stored for x in (*arguments, *self._captured)])
        return list(map(tensor_of, values, self._outputs))


class _GrantingRunner:
    """Ops from a model file may write at the paths that are passed, as at those that are fed."""

    def __init__(self, runner: _Runner | _GpuRunner) -> None:
        self._runner = runner

    def run(self, arguments: Sequence[EagerTensor]) -> list[Tensor]:
        texts = (x.value for x in arguments if x.dtype is dtypes.string)
        with confinement.granting(x[()] for x in texts if not x.ndim):
            return self._runner.run(arguments)


class _BackwardGraph(TracedGraph):
    """Each tensor of the forward graph that it uses becomes another argument."""

    def __init__(self, forward: FunctionGraph) -> None:
        super().__init__(f"{forward.name}_grad")
        self.needs: list[Tensor] = []
        self._forward = forward
        self._outside = {inside: outside for outside, inside in forward.captures}

    def _bring_in(self, tensor: Tensor, is_variable: bool) -> Tensor:
        if isinstance(tensor, EagerTensor) or tensor.graph is not self._forward:
            return super()._bring_in(tensor, is_variable)
        if tensor in self._outside:
            return self._stand_in(self._outside[tensor], is_variable)
        if tensor.spec.constant is not None and not carries_gradient(tensor):
            with self.as_default(), self.control_dependencies(None):
                return constant_of(tensor.spec.constant)
        self.needs.append(tensor)
        return self.add_argument(tensor.spec)


class _Backward:
    """The gradients of `origins`, from those of `seeded` and the forward tensors in `needs`."""

    def __init__(
        self, forward: FunctionGraph, seeded: Sequence[Tensor], origins: Sequence[Tensor]
    ) -> None:
        graph = _BackwardGraph(forward)
        with graph.as_default(), recording.paused():
            given = [(tensor, graph.add_argument(tensor.spec)) for tensor in seeded]
            self._gradients = backpropagate(given, origins)
        parts = nest.flatten([x for x in self._gradients if x is not None], expand_composites=True)
        self._callee = Callee(graph, control.finish(graph, parts))
        self.needs = graph.needs

    def call(self, grads: Sequence[Tensor], values: dict[Tensor, Tensor]) -> list[Any]:
        parts = iter(self._callee.call([*grads, *(values[x] for x in self.needs)]))
        return [None if x is None else nest.pack_from(x, parts, True) for x in self._gradients]


class _Differentiable:
    """A callee, as it runs when tapes watch some of its inputs."""

    def __init__(self, callee: Callee, watched: Sequence[bool]) -> None:
        graph = self._graph = callee.graph
        self._parameters = graph.inputs
        self._watched = [n for n, is_watched in enumerate(watched) if is_watched]
        self._outputs = list(callee.results)
        self._backwards: dict[tuple[int, ...], _Backward] = {}
        self._without_gradient: set[int] = set()
        self._add_needed_outputs()
        self.runner = callee.runner(self._outputs)
        self.definition = OpDef("PartitionedCall", "args: list any", list, None, self._gradient)
        self.attrs = {"bodies": (Body(graph, dict(enumerate(self._parameters)), self._outputs),)}

    def _add_needed_outputs(self) -> None:
        """A higher order sends gradients to the added outputs too, which may need yet more."""
        while missing := self._missing(self._fullest_backward()):
            self._outputs += missing

    def _fullest_backward(self) -> _Backward:
        """An output whose gradient is missing is left out, and matters only if it is asked for."""
        with contextlib.suppress(*_NO_GRADIENT):
            return self._backward(self._differentiable())
        for n in self._differentiable():
            try:
                self._backward((n,))
            except _NO_GRADIENT:
                self._without_gradient.add(n)
        return self._backward(self._differentiable())

    def _differentiable(self) -> tuple[int, ...]:
        carriers = (n for n, tensor in enumerate(self._outputs) if carries_gradient(tensor))
        return tuple(n for n in carriers if n not in self._without_gradient)

    def _missing(self, backward: _Backward) -> list[Tensor]:
        kept = {*self._parameters, *self._outputs}
        return [tensor for tensor in backward.needs if tensor not in kept]

    def _backward(self, seeded: tuple[int, ...]) -> _Backward:
        if seeded not in self._backwards:
            origins = [self._parameters[n] for n in self._watched]
            targets = [self._outputs[n] for n in seeded]
            self._backwards[seeded] = _Backward(self._graph, targets, origins)
        return self._backwards[seeded]

    def _gradient(self, op: Operation, *grads: Any) -> list[Any]:
        seeded = tuple(n for n, grad in enumerate(grads) if grad is not None)
        if self._missing(self._backward(seeded)):
            seeded = self._differentiable()  # What this one needs was kept.
        given = [lists.zeros_like(op.outputs[n]) if grads[n] is None else grads[n] for n in seeded]
        symbolic, actual = (*self._outputs, *self._parameters), (*op.outputs, *op.inputs)
        found = self._backward(seeded).call(given, dict(zip(symbolic, actual, strict=True)))
        by_position = dict(zip(self._watched, found, strict=True))
        return [by_position.get(n) for n in range(len(op.inputs))]
