"""What `if`, `while` and `for` become in rewritten code.

Each runs as Python does until it meets a tensor that has no value yet, and then builds an op.
Blocks arrive as functions. `get` and `put` read and write the variables that the blocks assign.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from typing import Any, NoReturn

from headrace._src.core import dtypes, nest, user_line
from headrace._src.core.tensor_shape import TensorShape
from headrace._src.frontend import control_flow, tensor_array
from headrace._src.frontend.carried import Carried
from headrace._src.graph.building import convert, is_tensor, op_scope
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.eager_tensor import EagerTensor
from headrace._src.graph.function_graph import FunctionGraph
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import assertions, casts, filling, lists, logic, sources

Block = Callable[..., Any]

_BRANCHES = ("the if branch", "the else branch")
_PARTS = {"expand_composites": True}
_READ_WHILE_NONE = "is None before the loop, which reads it and sets it. Start it as a tensor"


class Undefined:
    """What a variable holds while it has not been assigned."""

    def __init__(self, name: str, problem: str = "is used before it is assigned") -> None:
        self.complaint = f"'{name}' {problem}"


class NotReturned:
    """What the function's result is until a `return` runs."""


def is_symbolic(value: Any) -> bool:
    return is_tensor(value) and not executing_eagerly()


def _fail(kind: type[Exception], problem: str) -> NoReturn:
    raise kind(f"{problem}.\n  At {user_line.current()}")


def _labels(names: Iterable[str]) -> list[str]:
    return ["the return value" if name.startswith("retval_") else name for name in names]


def _check_carriable(name: str, value: Any) -> None:
    for leaf in nest.flatten(value):
        plain = leaf is None or isinstance(leaf, (int, float, complex, str, bytes))
        if not (plain or is_tensor(leaf) or nest.is_composite(leaf) or hasattr(leaf, "__array__")):
            kind = type(leaf).__name__
            _fail(TypeError, f"'{name}' depends on a tensor condition, so it cannot hold a {kind}")


def _blank_like(value: Carried) -> Any:
    """A value to carry in place of one that will not be read."""

    def blank(spec: Spec) -> Tensor:
        if spec.element is not None:
            return lists.reserve(0, spec.element)
        tensor = sources.identity(filling.zeros([dim or 0 for dim in spec.shape or ()], spec.dtype))
        tensor.spec = Spec(spec.dtype, spec.shape)
        return tensor

    return value.rebuild([blank(tensor.spec) for tensor in value.tensors])


# Branches


def if_stmt(
    test: Any, body: Block, orelse: Block, get: Block, put: Block, names: Sequence[str], live: int
) -> None:
    """Only the first `live` variables are read afterwards."""
    if not is_symbolic(test):
        (body if test else orelse)()
        return
    before, labels = get(), _labels(names)
    with op_scope(None, "cond") as scope:
        index = casts.cast(~control_flow.truth(test, "The condition of an if"), dtypes.int32)
        graphs, states = [FunctionGraph(f"{scope}{side}") for side in ("true", "false")], []
        for graph, block in zip(graphs, (body, orelse), strict=True):
            put(_copied(before))
            with graph.as_default():
                block()
            states.append(get())
        changed = [n for n in range(live) if not _identical(states[0][n], states[1][n])]
        for n in changed:
            _check_branches(labels[n], states[0][n], states[1][n])
        results = {}
        for side, graph, own, other in zip(_BRANCHES, graphs, states, states[::-1], strict=True):
            with graph.as_default():
                values = [_matching(own[n], other[n]) for n in changed]
                results[side] = Carried.of(values, [labels[n] for n in changed])
        outputs = control_flow.join_branches(index, graphs, results, scope)
    after = [*states[0][:live], *before[live:]]
    for n, value in zip(changed, outputs, strict=True):
        after[n] = value
    put(after)


def _copied(state: Sequence[Any]) -> list[Any]:
    """So that what one block does to a list or a dict is not seen by the next."""
    return [type(value)(value) if type(value) in (list, dict) else value for value in state]


def _identical(a: Any, b: Any) -> bool:
    """Whether two values are one, or are copies of one."""
    if a is b or type(a) is not type(b):
        return a is b
    if type(a) is dict:
        return a.keys() == b.keys() and all(a[key] is b[key] for key in a)
    if type(a) is list:
        return list(map(id, a)) == list(map(id, b))
    return isinstance(a, (Undefined, NotReturned))


def _check_branches(name: str, *values: Any) -> None:
    for side, value, other in zip(_BRANCHES, values, values[::-1], strict=True):
        if isinstance(value, Undefined):
            _fail(ValueError, f"'{name}' is used after the if, but is not defined in {side}")
        if value is None and not isinstance(other, (NotReturned, Undefined)):
            _fail(ValueError, f"'{name}' is None in {side}, so it must be None in the other too")
        if not isinstance(value, NotReturned):
            _check_carriable(name, value)


def _matching(value: Any, other: Any) -> Any:
    """One branch's value. A Python number takes the dtype of the other branch's tensor."""
    if isinstance(value, NotReturned):
        return _blank_like(Carried.of(other))
    return convert(value, hint=other.dtype) if is_tensor(other) and _is_number(value) else value


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def if_exp(test: Any, if_true: Block, if_false: Block, text: str = "") -> Any:
    if not is_symbolic(test):
        return if_true() if test else if_false()
    result = [None]

    def assigning(block: Block) -> Block:
        return lambda: put([block()])

    def put(values: Sequence[Any]) -> None:
        result[:] = values

    blocks = assigning(if_true), assigning(if_false)
    if_stmt(test, *blocks, lambda: tuple(result), put, ["the expression"], 1)
    return result[0]


# Loops


def while_stmt(
    test: Block,
    body: Block,
    get: Block,
    put: Block,
    names: Sequence[str],
    options: Mapping[str, Any],
) -> None:
    while not is_symbolic(more := test()):
        if not more:
            return
        body()

    # The condition's value is carried, so that its effects happen as often as in Python.
    def step(_: Tensor) -> Tensor:
        body()
        return control_flow.truth(test(), "The condition of a while")

    first = control_flow.truth(more, "The condition of a while")
    _build_loop(first, lambda more: more, step, get, put, names, options)


def for_stmt(
    items: Any,
    go_on: Block | None,
    body: Block,
    get: Block,
    put: Block,
    names: Sequence[str],
    options: Mapping[str, Any],
) -> None:
    """`go_on` says that no `break` or `return` has run."""
    if hasattr(items, "_graph_iterator") and not executing_eagerly():
        if hasattr(type(items), "cardinality"):
            # As in TensorFlow, shapes may change in a loop over a dataset, but not an iterator.
            body, options = _unscoped(body), {**options, "loosen": True}
        _iterator_for(items._graph_iterator(), go_on, body, get, put, names, options)
        return
    if executing_eagerly() or not (is_tensor(items) or hasattr(items, "row_splits")):
        _python_for(items, go_on, body, get, put, names)
        return
    start, stride, within, item_at = _cursor(items)

    def test(position: Tensor) -> Tensor:
        return within(position) if go_on is None else logic.logical_and(within(position), go_on())

    def step(position: Tensor) -> Tensor:
        body(item_at(position))
        return position + stride

    _build_loop(start, test, step, get, put, names, options)


def _unscoped(body: Block) -> Block:
    """As in TensorFlow, the body of a loop over a dataset adds no scope to a summary's tag."""

    def run(item: Any) -> None:
        with get_default_graph().name_scope(None):
            body(item)

    return run


def _iterator_for(
    iterator: Any,
    go_on: Block | None,
    body: Block,
    get: Block,
    put: Block,
    names: Sequence[str],
    options: Mapping[str, Any],
) -> None:
    """A loop over a dataset's elements. It takes none that it will not use."""
    most = options.get("maximum_iterations")

    def following(count: Tensor) -> tuple[Tensor, Any]:
        more = True if go_on is None else go_on()
        more = more if most is None else logic.logical_and(more, count < most)
        return count, if_exp(more, iterator.get_next_as_optional, iterator._no_element)

    def step(cursor: tuple[Tensor, Any]) -> tuple[Tensor, Any]:
        body(cursor[1].get_value())
        return following(cursor[0] + 1)

    start = following(convert(0))
    _build_loop(start, lambda cursor: cursor[1].has_value(), step, get, put, names, options)


def _python_for(
    items: Any, go_on: Block | None, body: Block, get: Block, put: Block, names: Sequence[str]
) -> None:
    more = True if go_on is None else go_on()
    for item in items if is_symbolic(more) or more else ():
        if not is_symbolic(more):
            body(item)
        elif isinstance(items, Sized):
            _guarded(more, body, item, get, put, names)
        else:
            kind = type(items).__name__
            _fail(NotImplementedError, f"A tensor cannot end a loop over a {kind}. Use a list")
        more = True if go_on is None else go_on()
        if not (is_symbolic(more) or more):
            return


def _guarded(test: Any, body: Block, item: Any, get: Block, put: Block, names: Any) -> None:
    if_stmt(test, lambda: body(item), lambda: None, get, put, names, len(names))


def _cursor(items: Any) -> tuple[Any, Any, Block, Block]:
    """The first position, the stride, whether a position is within `items`, and its item."""
    if not is_tensor(items):
        rows = items.nrows()
        return filling.zeros([], rows.dtype), 1, lambda n: n < rows, items.__getitem__
    items = convert(items)
    if not isinstance(items, EagerTensor) and items.op.type == "Range" and items.dtype.is_integer:
        start, limit, stride = items.op.inputs  # It is counted through, and never made.
        if stride.spec.constant is not None:
            rising = stride.spec.constant > 0
            return start, stride, lambda n: n < limit if rising else n > limit, lambda n: n
    if items.spec.rank == 0:
        _fail(TypeError, "Cannot iterate over a scalar tensor")
    length = tensor_array.length_of(items)
    return 0, 1, lambda n: n < length, items.__getitem__


def _build_loop(
    start: Any,
    test: Block,
    step: Block,
    get: Block,
    put: Block,
    names: Sequence[str],
    options: Mapping[str, Any],
) -> None:
    """A While op over the user's variables and a cursor, which `test` reads and `step` moves."""
    state, labels = list(get()), _labels(names)
    invariants = [_invariant(value, options.get("shape_invariants", ())) for value in state]
    unset = [n for n, x in enumerate(state) if x is None or isinstance(x, (Undefined, NotReturned))]
    # A body that asked whether one of these is None would get one answer for all iterations.
    unreadable = {n: Undefined(labels[n], _READ_WHILE_NONE) for n in unset if state[n] is None}
    if unset:
        _fill_in(
            state, unset, lambda: step(nest.map_structure(_unknown, start, **_PARTS)), get, put
        )
    moving = [n for n, x in enumerate(state) if not isinstance(x, (Undefined, NotReturned))]
    for n in moving:
        _check_carriable(labels[n], state[n])

    def enter(values: Sequence[Any]) -> None:
        current = dict(zip(moving, values, strict=True))
        put([current.get(n, value) for n, value in enumerate(state)])

    def condition(cursor: Tensor, *values: Any) -> Tensor:
        enter(values)
        return test(cursor)

    def body(cursor: Tensor, *values: Any) -> list[Any]:
        enter(
            [x if x is None else unreadable.get(n, x) for n, x in zip(moving, values, strict=True)]
        )
        cursor, following = step(cursor), get()
        return [cursor, *(following[n] for n in moving)]

    for n in set(unset) & set(moving):
        if state[n] is not None and labels[n] == names[n]:
            problem = f"{names[n]} has no value before the loop, so the loop must run at least once"
            assertions.require(test(nest.map_structure(convert, start, **_PARTS)), [problem])
    final = control_flow.loop(
        condition,
        body,
        [start, *(state[n] for n in moving)],
        [None, *(invariants[n] for n in moving)],
        options.get("maximum_iterations"),
        ["the position", *(labels[n] for n in moving)],
        loosen=options.get("loosen", False),
    )
    enter(final[1:])


def _unknown(value: Any) -> Tensor:
    tensor = sources.identity(value)
    tensor.spec = tensor.spec._replace(value=None)
    return tensor


def _fill_in(state: list[Any], unset: Sequence[int], run: Block, get: Block, put: Block) -> None:
    """Gives blanks to variables that only the loop sets, by tracing an iteration to see what to."""
    with FunctionGraph("trial").as_default():
        put([_symbolic(value) for value in state])
        run()
        after = get()
        models = {n: Carried.of(after[n]) for n in unset if not _identical(after[n], state[n])}
    for n, model in models.items():
        state[n] = _blank_like(model)
    put(state)


def _symbolic(value: Any) -> Any:
    """`value` as a loop's body sees it."""
    return nest.map_structure(lambda x: _unknown(x) if isinstance(x, (int, float)) else x, value)


def _invariant(value: Any, given: Iterable[tuple[Any, Any]]) -> Any:
    for variable, shape in given:
        if variable is value:
            return TensorShape(None) if shape is None else shape
    return None
