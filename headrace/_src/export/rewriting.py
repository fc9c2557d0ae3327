"""The one way that an export changes a graph: it makes a copy, and offers each op to a rule.

Copying also infers shapes anew, folds constants, shares duplicates, drops what no output needs, and
inlines a Case whose branch is known. Afterwards every known value is a Const op, of the graph that
uses it. Consts with the same weights share one array.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from headrace._src.core import dtypes, shapes
from headrace._src.export import liveness
from headrace._src.export.model import ExportError, Signature, array_key, bodies, ops_between
from headrace._src.graph import evaluation, recording
from headrace._src.graph.building import apply, convert
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.function_graph import Body, FunctionGraph
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OPS, Effect, OpDef, Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import control, lists
from headrace._src.ops.imported import list_editing

Rule = Callable[[Operation, list[Tensor]], Any]
"""(an op of the old graph, its inputs in the new) to its outputs in the new, or None to copy it.

An output that nothing uses may be None. Case and While are not offered, but the ops in them are.
"""

_LARGEST_GROWTH = 1 << 16
"""A constant is not folded if that would add more elements than this to the file."""

_made: WeakKeyDictionary[Graph, dict[Any, str]] = WeakKeyDictionary()
"""For each new graph, the name of the op that has each key."""


def rewrite(signature: Signature, rule: Rule | None = None) -> Signature:
    """A copy of `signature` in a new graph."""
    specs = {name: x.spec for name, x in signature.inputs.items()}
    return copy_out(signature.inputs, signature.outputs, specs, rule)


def copy_out(
    inputs: Mapping[str, Tensor],
    outputs: Mapping[str, Tensor],
    specs: Mapping[str, Spec],
    rule: Rule | None,
) -> Signature:
    """The part of any graph between some tensors, with placeholders of `specs` for the inputs."""
    graph = Graph()
    with graph.as_default(), recording.paused():
        placeholders = {name: _placeholder(x.op.name, specs[name]) for name, x in inputs.items()}
        given = {x: placeholders[name] for name, x in inputs.items()}
        results = copy_ops(list(outputs.values()), given, rule)
    return Signature(graph, placeholders, dict(zip(outputs, results, strict=True)))


def copy_ops(
    wanted: Sequence[Tensor], given: Mapping[Tensor, Tensor], rule: Rule | None
) -> list[Tensor]:
    """Copies what leads from the keys of `given` to `wanted` into the default graph."""
    new: dict[Tensor, Any] = dict(given)
    live = liveness.live_tensors(wanted, given)
    for op in ops_between(given, wanted):
        if used := [at for at, x in enumerate(op.outputs) if x in live and x not in given]:
            results = _copy_op(op, [new.get(x) for x in op.inputs], used, rule)
            for at in used:
                new[op.outputs[at]] = refined(results[at], op.outputs[at])
    return [_local(new[x]) for x in wanted]


def like(op: Operation, inputs: Sequence[Any], **attrs: Any) -> list[Tensor]:
    """The outputs of an op such as `op`, with other inputs and perhaps other attributes."""
    tensors = [_local(convert(x)) for x in inputs]
    return add_op(op.definition, op.name, tensors, {**op.attrs, **attrs})


def as_results(made: Any) -> list[Any]:
    return [x if x is None else convert(x) for x in (made if type(made) is list else [made])]


# Single ops


def _copy_op(op: Operation, inputs: list[Any], used: list[int], rule: Rule | None) -> Any:
    if op.type == control.CASE:
        return _copy_case(op, inputs, used, rule)
    if op.type == control.WHILE:
        return _copy_loop(op, inputs, used, rule)
    if op.type == "IdentityN":
        return inputs
    inputs = list(map(_local, inputs))
    try:
        with get_default_graph()._setting(name=op.name):
            made = None if rule is None else rule(op, inputs)
            if made is not None:
                return as_results(made)
        return like(op, inputs)
    except ExportError:
        raise
    except ValueError as error:
        problem = str(error).partition("\n")[0].rstrip(".")
        raise ExportError(f"The {op.type} op {op.name!r} cannot run: {problem}.") from error


def add_op(
    definition: OpDef, name: str, inputs: Sequence[Tensor], attrs: Mapping[str, Any]
) -> list[Tensor]:
    if definition.name == "Const":
        return [named_constant(attrs["value"], name)]
    specs = [x.spec for x in inputs]
    outputs = definition.output_specs(specs, attrs)
    outputs = evaluation.with_known_values(definition, specs, attrs, outputs)
    values = _folded(definition, specs, attrs, outputs)
    if values is not None:
        return [named_constant(value, name) for value in values]
    key = None
    is_list = any(x.element for x in outputs)  # Two new lists may be for items of two shapes.
    if definition.effect is Effect.PURE and inputs and not is_list:
        key = definition, *((x.op.serial, x.value_index) for x in inputs), _attrs_key(attrs)
    return list(_shared(key, name, definition, inputs, attrs, outputs).outputs)


def _attrs_key(attrs: Mapping[str, Any]) -> tuple[Any, ...]:
    pairs = sorted(attrs.items())
    return tuple((k, id(x) if isinstance(x, np.ndarray) else repr(x)) for k, x in pairs)


def _shared(key: Any, name: str, *record: Any) -> Operation:
    graph = get_default_graph()
    known = _made.setdefault(graph, {})
    if key in known:
        return graph._ops[known[key]]
    op = graph.add_op(graph.reserve_name(name), *record)
    if key is not None:
        known[key] = op.name
    return op


def _folded(
    definition: OpDef, inputs: Sequence[Spec], attrs: Mapping[str, Any], outputs: Sequence[Spec]
) -> list[Any] | None:
    if not evaluation.is_foldable(definition) or definition.kernel is None:
        return None
    if all(x.constant is not None for x in outputs):
        return [x.constant for x in outputs]
    if all(shapes.is_known(x.shape) and 0 in x.shape for x in outputs):
        return [np.zeros(x.shape or (), x.dtype.numpy) for x in outputs]
    values: list[Any] = [x.constant for x in inputs]
    if any(x is None for x in values) or not all(x.dtype.is_numpy_compatible for x in outputs):
        return None
    room = sum(x.size for x in values) + _LARGEST_GROWTH
    if sum(shapes.size(x.shape) or 0 for x in outputs) > room:
        return None
    try:
        with np.errstate(all="ignore"):
            return evaluation.run_kernel(definition, values, attrs, outputs)
    except evaluation.KERNEL_ERRORS:
        return None  # It may be in a branch that is never taken.


def named_constant(value: np.ndarray, name: str) -> Tensor:
    if not value.flags.c_contiguous:
        value = np.array(value, order="C")
    dtype = dtypes.as_dtype(value.dtype)
    attrs, spec = {"value": value, "dtype": dtype}, Spec(dtype, value.shape, value)
    return _shared(array_key(value), name, OPS["Const"], (), attrs, [spec]).outputs[0]


def _placeholder(name: str, spec: Spec) -> Tensor:
    attrs, specs = {"dtype": spec.dtype, "shape": spec.shape}, [Spec(spec.dtype, spec.shape)]
    return _shared(None, name, OPS["Placeholder"], (), attrs, specs).outputs[0]


def _local(tensor: Tensor) -> Tensor:
    """`tensor` as the default graph has it."""
    value = tensor.spec.constant
    if value is not None and not (tensor.op.type == "Const" and _is_here(tensor)):
        return named_constant(value, tensor.op.name)
    return get_default_graph().capture(tensor)


def _is_here(tensor: Tensor) -> bool:
    return tensor.graph is get_default_graph()


def refined(new: Tensor, old: Tensor) -> Tensor:
    """`new`, with what only `set_shape` or a file said of the shape of `old`."""
    is_free = new.op.type not in ("Const", "Placeholder") and _is_here(new)
    if is_free and new.dtype is old.dtype and shapes.compatible(new.spec.shape, old.spec.shape):
        new.spec = new.spec._replace(shape=shapes.merge(new.spec.shape, old.spec.shape))
    return new


# Control flow


def _bound(body: Body, inputs: Sequence[Tensor | None]) -> dict[Tensor, Any]:
    return {parameter: inputs[at] for at, parameter in body.parameters.items()}


def _scope(op: Operation) -> str:
    graph = get_default_graph()
    with graph._setting(name=""):
        return graph.unique_name(op.type)


def branch_for(case: Operation, index: Any) -> Body:
    return bodies(case)[int(index) if 0 <= index < len(bodies(case)) else -1]


def _copy_case(op: Operation, inputs: list[Any], used: list[int], rule: Rule | None) -> Any:
    branches = bodies(op)
    index = 0 if len(branches) == 1 else inputs[0].spec.constant
    if index is not None:
        taken = branch_for(op, index)
        return dict(zip(used, _branch(op, taken, inputs, used, rule), strict=True))
    copies = []
    for branch in branches:
        graph = FunctionGraph(branch.graph.name, ordered=False)
        with graph.as_default():
            copies.append((graph, _branch(op, branch, inputs, used, rule)))
    made = control.make_case(_local(inputs[0]), copies, name=f"{_scope(op)}/")
    return dict(zip(used, made.outputs, strict=True))


def _branch(
    op: Operation, body: Body, inputs: list[Any], used: list[int], rule: Rule | None
) -> list[Tensor]:
    """A history becomes a list, with one item if the branch that has it was taken."""
    inner = liveness.inner_results(op, body, used)
    results = dict(zip(inner, copy_ops([*inner.values()], _bound(body, inputs), rule), strict=True))
    for at in (at for at in used if at >= len(body.results)):
        empty = _empty_history(op, at)
        results[at] = apply(list_editing.PUSH, empty, results[at]) if at in inner else empty
    return [results[at] for at in used]


def _empty_history(op: Operation, position: int) -> Tensor:
    element = op.outputs[position].spec.element
    assert element is not None
    return lists.reserve(0, element)


def _copy_loop(op: Operation, inputs: list[Any], used: list[int], rule: Rule | None) -> Any:
    """Variables that the body only passes on become captures, and histories become variables."""
    condition, body = bodies(op)
    count = len(body.results)
    changing = {0, *control.varying_positions(op)}
    carried = [at for at in used if at in changing or at >= count]
    initial = [_local(inputs[at]) if at < count else _empty_history(op, at) for at in carried]

    def copied(part: Body, wanted: Iterable[Tensor], specs: list[Spec]) -> Any:
        graph, given = FunctionGraph(part.graph.name, ordered=False), list(inputs)
        with graph.as_default():
            for at, spec in zip(carried, specs, strict=True):
                argument = graph.add_argument(spec)
                if at < count:
                    given[at] = argument
            results = copy_ops(list(wanted), _bound(part, given), rule)
            for n, at in enumerate(carried if part is body else ()):
                if at >= count:
                    results[n] = apply(list_editing.PUSH, graph.arguments[n], results[n])
        return graph, results

    wanted = liveness.inner_results(op, body, carried).values()
    specs = [x.spec._replace(value=None) for x in initial]
    while True:  # Shapes start as those of the first iteration, and loosen until they hold.
        try:
            new_body = copied(body, wanted, specs)
        except ExportError:  # A branch that the first iteration skips may not fit them.
            looser = [
                _as_declared(x, op.outputs[at].spec) for x, at in zip(specs, carried, strict=True)
            ]
            if looser == specs:
                raise
        else:
            pairs = zip(specs, new_body[1], strict=True)
            looser = [control.common_spec([spec, result.spec]) for spec, result in pairs]
            if looser == specs:
                break
        specs = looser
    new_condition = copied(condition, condition.results, specs)
    made = control.make_while(new_condition, new_body, initial, f"{_scope(op)}/")
    return dict(enumerate(inputs)) | dict(zip(carried, made.outputs, strict=True))


def _as_declared(spec: Spec, declared: Spec) -> Spec:
    """A list that has become a tensor declares nothing of that but its rank."""
    shape = declared.shape if spec.dtype is declared.dtype else shapes.unknown(spec.rank)
    return spec._replace(shape=shapes.common(spec.shape, shape))
