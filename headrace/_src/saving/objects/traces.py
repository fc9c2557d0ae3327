"""What a file keeps of a function: its traces, with their tensors in TensorFlow's order."""

from __future__ import annotations

import contextlib
import inspect
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from headrace._src.core import nest
from headrace._src.frontend import variables
from headrace._src.frontend.concrete_function import ConcreteFunction
from headrace._src.frontend.function import Function
from headrace._src.frontend.logs import get_logger
from headrace._src.frontend.variables import Variable
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import TypeSpec
from headrace._src.saving.objects import parameters, structures
from headrace._src.saving.objects.functions import FlatFunction, Keywords, RestoredFunction
from headrace._src.saving.objects.parameters import Parameters


@dataclass(eq=False)
class Trace:
    name: str
    graph: Graph
    inputs: Any
    """The positional and the keyword arguments, with a TypeSpec for each tensor."""
    arguments: Sequence[Tensor]
    outputs: Any
    results: Sequence[Tensor]
    captures: Sequence[tuple[Tensor, Tensor]] = ()
    effects: Sequence[Operation] = field(default_factory=list)


def trace_of(concrete: ConcreteFunction, passed: Sequence[Variable] = ()) -> Trace:
    """The variables in `passed` are arguments, which any like them can take the place of."""
    graph, inputs = concrete.graph, concrete.structured_input_signature
    in_order = iter(in_file_order(concrete, graph.arguments))
    numbers = {id(variable): number for number, variable in enumerate(passed)}
    leaves, arguments = [], []
    for leaf in nest.flatten(inputs):
        if id(leaf) in numbers:
            arguments.append(graph.capture(leaf.handle))
            leaf = structures.VariableSpec(
                leaf.shape, leaf.dtype, leaf.trainable, numbers[id(leaf)]
            )
        elif isinstance(leaf, TypeSpec):
            arguments += itertools.islice(in_order, len(leaf._component_specs()))
        leaves.append(leaf)
    return Trace(
        concrete.name,
        graph,
        nest.pack_from(inputs, iter(leaves)),
        arguments,
        nest.map_structure(structures.spec_of, concrete.structured_outputs),
        concrete.outputs,
        [pair for pair in graph.captures if pair[1] not in set(arguments)],
        graph.effects,
    )


def in_file_order(concrete: ConcreteFunction, items: Sequence[Any]) -> list[Any]:
    """One item for each argument of a graph. A file has those of keywords sorted by name."""
    if isinstance(concrete, FlatFunction):
        return list(items)
    remaining = iter(range(len(items)))

    def positions(leaf: Any) -> list[int]:
        count = len(leaf._component_specs()) if isinstance(leaf, TypeSpec) else 0
        return list(itertools.islice(remaining, count))

    numbered = {
        name: nest.pack_from(template, map(positions, nest.flatten(template)))
        for name, template in concrete._templates.items()
    }
    bound = inspect.BoundArguments(concrete._signature, numbered)
    return [items[n] for n in nest.flatten((bound.args, bound.kwargs))]


def parameters_of(function: Function | ConcreteFunction) -> Parameters:
    if isinstance(function, FlatFunction):
        own = function._parameters
        has_unnamed = len(function._inputs[0]) > len(own.positional)
        return own._replace(more_positional=own.more_positional or "args") if has_unnamed else own
    if isinstance(function, RestoredFunction):
        return function._parameters
    declared = function.input_signature if isinstance(function, Function) else None
    return parameters.from_signature(function._signature, declared)


def keywords_of(concrete: ConcreteFunction) -> Keywords:
    """Each tensor has the name of its TensorSpec or of its parameter, and then a number."""
    if isinstance(concrete, FlatFunction) and concrete._keywords:
        return concrete._keywords
    names: dict[str, None] = {}
    for stem in _stems(concrete):
        numbered = (f"{stem}_{n}" for n in itertools.count(1))
        names[next(x for x in itertools.chain([stem], numbered) if x not in names)] = None
    return Keywords(list(names), len(names))


def _stems(concrete: ConcreteFunction) -> Iterator[str]:
    declared = parameters_of(concrete)
    starred = (None, declared.more_positional, declared.more_keywords)
    for key, template in declared.bind(*concrete.structured_input_signature).items():
        stem = key if isinstance(key, str) else f"args_{key}"
        for spec in structures.specs_in(template):
            name = getattr(spec, "name", None)
            yield from [stem if name in starred else name] * len(spec._component_specs())


def is_declared(function: Function) -> bool:
    """Whether it is known what to trace it for."""
    return function.input_signature is not None or not function._signature.parameters


def concrete_functions(function: Function) -> Sequence[ConcreteFunction]:
    if isinstance(function, RestoredFunction):
        return function.concrete_functions
    if is_declared(function):
        return [function.get_concrete_function()]
    _retrace_without_strategy(function)
    return list(function._traces_here().values())


def _retrace_without_strategy(function: Function) -> None:
    """A function that has been called only by a strategy's replicas is saved too."""
    here = function._traces_here()
    elsewhere = [table for table in function._traces_of_root().values() if table is not here]
    for concrete in [concrete for table in elsewhere for concrete in table.values()]:
        with contextlib.suppress(structures.UnsavableError):
            structures.check_known(list(concrete._templates.values()))
            args, kwargs = concrete.structured_input_signature
            function.get_concrete_function(*args, **kwargs)


def traces_of(function: Function) -> list[Trace]:
    """Those whose arguments a file can describe."""
    found = []
    for concrete in concrete_functions(function):
        try:
            structures.check_known([*concrete._templates.values(), concrete.structured_outputs])
            trace = trace_of(*_for_any_variables(function, concrete))
            structures.encode(trace.inputs)
        except structures.UnsavableError as error:
            get_logger().warning("A trace of %s is left out: %s.", concrete.name, error)
        else:
            found.append(trace)
    return found


def _for_any_variables(
    function: Function, concrete: ConcreteFunction
) -> tuple[ConcreteFunction, list[Variable]]:
    """A trace captures the variables that it is passed. New ones cannot also be used by name."""
    inputs = concrete.structured_input_signature
    fresh = {
        id(x): variables.unfilled(x._shared_name, x._spec, x.trainable)
        for x in nest.flatten(inputs)
        if isinstance(x, Variable) and x._is_eager
    }
    if not fresh:
        return concrete, []
    args, kwargs = nest.map_structure(lambda x: fresh.get(id(x), x), inputs)
    return function.get_concrete_function(*args, **kwargs), list(fresh.values())
