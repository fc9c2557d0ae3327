"""Branches and loops: Python functions traced into the bodies of a Case or a While."""

from __future__ import annotations

import itertools
from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from headrace._src.core import dtypes, nest
from headrace._src.frontend import carried
from headrace._src.frontend.carried import Carried
from headrace._src.graph import scopes
from headrace._src.graph.building import convert, is_tensor, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.function_graph import FunctionGraph
from headrace._src.graph.operation import Operation
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import (
    assertions,
    casts,
    control,
    joining,
    logic,
    reductions,
    shaping,
    sources,
)

Function = Callable[..., Any]


def cond(pred: Any, true_fn: Any = None, false_fn: Any = None, name: str | None = None) -> Any:
    """The result of `true_fn()` if `pred` holds, and otherwise that of `false_fn()`."""
    functions = _branches({"true_fn": true_fn, "false_fn": false_fn})
    if executing_eagerly():
        return true_fn() if pred else false_fn()
    with op_scope(name, "cond", pred) as scope:
        pred = truth(pred, "pred")
        return _choose(casts.cast(~pred, dtypes.int32), functions, pred, scope)


def cond_v1(
    pred: Any,
    true_fn: Any = None,
    false_fn: Any = None,
    strict: bool = False,
    name: str | None = None,
    fn1: Any = None,
    fn2: Any = None,
) -> Any:
    """`cond`. Unless `strict`, a list or tuple of one result stands for that result."""
    if (true_fn is not None and fn1 is not None) or (false_fn is not None and fn2 is not None):
        raise TypeError("fn1 and fn2 are old names for true_fn and false_fn. Give only one.")
    true_fn, false_fn = true_fn if fn1 is None else fn1, false_fn if fn2 is None else fn2
    functions = _branches({"true_fn": true_fn, "false_fn": false_fn}, strict)
    return cond(pred, functions["true_fn"], functions["false_fn"], name)


def case(
    pred_fn_pairs: Any,
    default: Any = None,
    exclusive: bool = False,
    strict: bool = False,
    name: str = "case",
) -> Any:
    """The result of the first function whose predicate holds, or else of `default`."""
    pairs = _case_pairs(pred_fn_pairs, exclusive)
    functions = {f"branch {n}": function for n, (_, function) in enumerate(pairs)}
    functions = _branches(functions | ({} if default is None else {"default": default}), strict)
    if not functions:
        raise ValueError("case needs at least one branch or a default.")
    with op_scope(name, "case", pairs) as scope:
        preds = [truth(pred, "a predicate") for pred, _ in pairs]
        holds = casts.cast(joining.stack([*preds, True]), dtypes.int32)
        count, checks = reductions.reduce_sum(holds) - 1, []
        if exclusive and preds:
            checks.append((count <= 1, "More than one predicate of an exclusive case holds:"))
        if default is None:
            checks.append((count >= 1, "No predicate holds, and the case has no default:"))
        checked = [assertions.require(ok, [text, preds], len(preds)) for ok, text in checks]
        with scopes.control_dependencies(checked):
            index = reductions.argmax(holds, output_type=dtypes.int32)
        return _choose(index, functions, True, scope)


def _case_pairs(given: Any, exclusive: bool) -> list[tuple[Any, Function]]:
    pairs = list(given.items() if isinstance(given, Mapping) else given)
    for pair in pairs:
        if not isinstance(pair, (list, tuple)) or len(pair) != 2:
            raise TypeError(f"Each branch must be a (predicate, function) pair, but got {pair!r}.")
        if not is_tensor(pair[0]) or pair[0].dtype is not dtypes.bool_:
            raise TypeError(f"A predicate must be a bool tensor, but is {pair[0]!r}.")
    if isinstance(given, Mapping) and not (isinstance(given, OrderedDict) or exclusive):
        pairs.sort(key=lambda pair: pair[0].name)  # The order in which TensorFlow tries them.
    return pairs


def switch_case(
    branch_index: Any, branch_fns: Any, default: Any = None, name: str = "switch_case"
) -> Any:
    """The result of the function at `branch_index`; out of range, of `default` or the last."""
    if not is_tensor(branch_index) or not branch_index.dtype.is_integer:
        raise TypeError(f"branch_index must be an integer tensor, but is {branch_index!r}.")
    pairs = list(branch_fns.items() if isinstance(branch_fns, Mapping) else branch_fns)
    if not all(isinstance(pair, (list, tuple)) for pair in pairs):
        pairs = list(enumerate(pairs))
    keys = sorted(key for key, _ in pairs)
    if not keys or keys != list(range(len(keys))):
        raise ValueError(f"The branches must be numbered from 0 with no gaps, but are {keys}.")
    functions = {f"branch {key}": dict(pairs)[key] for key in keys}
    functions = _branches(functions | ({} if default is None else {"default": default}))
    with op_scope(name, "switch_case", branch_index) as scope:
        index = convert(branch_index)
        if index.dtype is not dtypes.int32:  # One that does not fit must stay out of range.
            narrow = casts.cast(index, dtypes.int32)
            index = logic.where(logic.equal(casts.cast(narrow, index.dtype), index), narrow, -1)
        return _choose(index, functions, index, scope)


def _branches(functions: dict[str, Function], strict: bool = True) -> dict[str, Function]:
    _check_callable(functions)
    return functions if strict else {label: _unpacking(f) for label, f in functions.items()}


def _check_callable(functions: Mapping[str, Any]) -> None:
    for label, function in functions.items():
        if not callable(function):
            raise TypeError(f"{label} must be callable, but is {function!r}.")


def _unpacking(function: Function) -> Function:
    def unpacked() -> Any:
        result = function()
        return result[0] if isinstance(result, (list, tuple)) and len(result) == 1 else result

    return unpacked


def truth(value: Any, what: str) -> Tensor:
    """A value of one element, as a bool scalar."""
    tensor = convert(value)
    if tensor.spec.shape == ():
        return casts.cast(tensor, dtypes.bool_)
    if any(dim not in (1, None) for dim in tensor.spec.shape or ()):
        raise ValueError(f"{what} must be a scalar, but has shape {tensor.shape}.")
    return casts.cast(shaping.reshape(tensor, []), dtypes.bool_)


def _choose(index: Tensor, functions: dict[str, Function], token: Any, scope: str) -> Any:
    """Runs one of `functions`. Where it returns an op, the result is `token` once that has run."""
    if executing_eagerly():
        position = int(index.numpy())
        return [*functions.values()][position if 0 <= position < len(functions) else -1]()

    def after(leaf: Any) -> Any:
        if not isinstance(leaf, Operation):
            return leaf
        with scopes.control_dependencies([leaf]):
            return sources.identity(token)

    graphs, results = [], {}
    for label, function in functions.items():
        graph = FunctionGraph(f"{scope}{label}")
        with graph.as_default():
            results[label] = Carried.of(nest.map_structure(after, function()), whole="result")
        graphs.append(graph)
    return join_branches(index, graphs, results, scope)


def join_branches(
    index: Tensor, graphs: Sequence[FunctionGraph], results: Mapping[str, Carried], scope: str
) -> Any:
    """The results of the graph at `index`. The keys of `results` are what errors call each."""
    mixed = carried.mixed_index_types(results.values())
    branches, alike = [], {}
    for graph, (label, result) in zip(graphs, results.items(), strict=True):
        with graph.as_default(), carried.blaming(control.CASE, scope):
            alike[label] = result.with_wide_indices(mixed)
            branches.append((graph, control.finish(graph, alike[label].tensors)))
    with carried.blaming(control.CASE, scope):
        either = carried.one_of(alike)
    op = control.make_case(index, branches, name=scope)
    for graph in graphs:
        graph.case = op
    return either.rebuild(op.outputs)


def while_loop(
    cond: Function,
    body: Function,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    maximum_iterations: Any = None,
    name: str | None = None,
) -> Any:
    """Replaces `loop_vars` by `body(*loop_vars)` for as long as `cond(*loop_vars)` holds."""
    rest = parallel_iterations, back_prop, swap_memory, name, maximum_iterations, True
    return while_loop_v1(cond, body, loop_vars, shape_invariants, *rest)


def while_loop_v1(
    cond: Function,
    body: Function,
    loop_vars: Any,
    shape_invariants: Any = None,
    parallel_iterations: int = 10,
    back_prop: bool = True,
    swap_memory: bool = False,
    name: str | None = None,
    maximum_iterations: Any = None,
    return_same_structure: bool = False,
) -> Any:
    """`while_loop`. Iterations run one after another, whatever `parallel_iterations` allows."""
    _check_callable({"cond": cond, "body": body})
    if parallel_iterations < 1:
        raise TypeError(f"parallel_iterations must be positive, but is {parallel_iterations}.")
    if not isinstance(loop_vars, (list, tuple)):
        raise TypeError(f"loop_vars must be a list or a tuple, but is {loop_vars!r}.")
    if not loop_vars:
        raise ValueError("loop_vars must not be empty.")
    result = loop(cond, body, loop_vars, shape_invariants, maximum_iterations, name=name)
    if not back_prop:
        final = Carried.of(result)
        result = final.rebuild([sources.stop_gradient(tensor) for tensor in final.tensors])
    leaves = nest.flatten(result)
    unpack = len(leaves) == 1 and not (return_same_structure or executing_eagerly())
    return leaves[0] if unpack else result


def loop(
    cond: Function,
    body: Function,
    loop_vars: Sequence[Any],
    shape_invariants: Any = None,
    maximum_iterations: Any = None,
    names: Sequence[str] = (),
    name: str | None = None,
    loosen: bool = False,
) -> Any:
    """`while_loop`, whose errors call the loop variables `names`. There may be none.

    With `loosen`, a body that changes a tensor's shape is traced again, knowing less of it.
    """
    with op_scope(name, "while", loop_vars) as scope:
        limit = None if maximum_iterations is None else convert(maximum_iterations)
        if limit is not None and limit.spec.rank not in (0, None):
            raise ValueError(f"maximum_iterations must be a scalar, but has shape {limit.shape}.")
        if executing_eagerly():
            return _loop_eagerly(cond, body, loop_vars, limit)
        initial = Carried.of(loop_vars, names, "loop_vars")
        with carried.blaming(control.WHILE, scope):
            initial, specs = initial.in_loop(shape_invariants)

        while True:
            test = FunctionGraph(f"{scope}cond")
            with test.as_default():
                count, *arguments = map(test.add_argument, [control.COUNTER, *specs])
                more = truth(cond(*initial.rebuild(arguments)), "The loop's condition")
                if limit is not None:
                    more &= casts.cast(count, limit.dtype) < limit

            step = FunctionGraph(f"{scope}body")
            with step.as_default():
                count, *arguments = map(step.add_argument, [control.COUNTER, *specs])
                returned = _as_loop_vars(body(*initial.rebuild(arguments)), loop_vars)
                with carried.blaming(control.WHILE, scope):
                    if loosen and (looser := initial.loosened_for(returned, specs)):
                        specs = looser
                        continue
                    following = initial.followed_by(returned, specs)
                results = control.finish(step, [count + 1, *following.tensors])
                break

        condition = test, control.finish(test, [more])
        op = control.make_while(condition, (step, results), [0, *initial.tensors], scope)
        return following.rebuild(op.outputs[1:])


def _as_loop_vars(returned: Any, loop_vars: Sequence[Any]) -> Any:
    """A body may return its only variable without a list around it."""
    bare = len(loop_vars) == 1 and not carried.same_structure(returned, loop_vars)
    return [returned] if bare and carried.same_structure(returned, loop_vars[0]) else returned


def _loop_eagerly(cond: Function, body: Function, loop_vars: Any, limit: Tensor | None) -> Any:
    """As in TensorFlow, the result has the form in which the body last returned it."""
    current = returned = loop_vars
    for _ in itertools.count() if limit is None else range(limit.numpy()):
        if not cond(*current):
            break
        returned = body(*current)
        current = _as_loop_vars(returned, loop_vars)
        carried.check_loop_structure(loop_vars, current)
    final = Carried.of(returned if limit is None else current)
    return final.rebuild(final.tensors)
