"""AutoGraph: Python's control flow on tensors, in a traced function and in all that it calls."""

from __future__ import annotations

import ast
import contextvars
import enum
import functools
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CellType, CodeType, FunctionType, MethodType, SimpleNamespace
from typing import Any

from headrace._src.core import errors, locks, user_line
from headrace._src.frontend import autograph_builtins, autograph_source, autograph_statements
from headrace._src.frontend.autograph_source import NotConvertibleError
from headrace._src.frontend.autograph_statements import NotReturned, Undefined


class Feature(enum.Enum):
    """Optional conversions. Only BUILTIN_FUNCTIONS, which makes `print` an op, is not always on."""

    ASSERT_STATEMENTS = "ASSERT_STATEMENTS"
    AUTO_CONTROL_DEPS = "AUTO_CONTROL_DEPS"
    BUILTIN_FUNCTIONS = "BUILTIN_FUNCTIONS"


Features = frozenset[Feature]

_LIBRARIES = frozenset({"headrace", "keras", "matplotlib", "numpy", "pandas", "scipy"})
_STANDARD_LIBRARY = (os.path.dirname(os.__file__), "<frozen ")

_features: contextvars.ContextVar[Features | None] = contextvars.ContextVar(
    "features", default=None
)
_rewritten: dict[int, CodeType | str] = {}
"""By the id of a function's code: the code to run in its place, or why there is none."""
_parsing = locks.new_lock(threading.RLock)
"""Python 3.11's `ast` fails if two threads use it at once."""


def as_features(given: Any) -> Features:
    several = [given] if isinstance(given, Feature) else given or ()
    return frozenset(map(Feature, several))


@contextmanager
def converting(features: Features | None) -> Iterator[None]:
    """A block in which `converted` converts, or with None does not."""
    token = _features.set(features)
    try:
        yield
    finally:
        _features.reset(token)


def converted(function: Any) -> Any:
    """What to call in place of `function`."""
    features = _features.get()
    if features is None:
        return function
    if isinstance(function, FunctionType):
        return _converted_function(function) if _needs_converting(function) else function
    if isinstance(function, MethodType):
        return MethodType(converted(function.__func__), function.__self__)
    if type(function) is functools.partial:
        return functools.partial(converted(function.func), *function.args, **function.keywords)
    if function is print and Feature.BUILTIN_FUNCTIONS in features:
        return autograph_builtins.print_at_run_time
    for builtin, replacement in autograph_builtins.BUILTINS.items():
        if function is builtin:
            return replacement
    call = next(
        (vars(c)["__call__"] for c in type(function).__mro__ if "__call__" in vars(c)), None
    )
    return MethodType(converted(call), function) if isinstance(call, FunctionType) else function


def _needs_converting(function: FunctionType) -> bool:
    code = function.__code__
    package = function.__globals__.get("__name__", "").partition(".")[0]
    standard = package in sys.stdlib_module_names and code.co_filename.startswith(_STANDARD_LIBRARY)
    return not (standard or package in _LIBRARIES or autograph_source.OPERATORS in code.co_freevars)


def _converted_function(function: FunctionType) -> Callable[..., Any]:
    original = function.__code__
    if id(original) not in _rewritten:
        try:
            with _parsing:
                _rewritten[id(original)] = autograph_source.rewritten_code(function)
        except NotConvertibleError as reason:
            _rewritten[id(original)] = str(reason)
        weakref.finalize(original, _rewritten.pop, id(original), None)
    code = _rewritten[id(original)]
    if isinstance(code, str):
        return functools.partial(_run_unconverted, function, code)
    cells = dict(zip(original.co_freevars, function.__closure__ or (), strict=True))
    cells[autograph_source.OPERATORS] = CellType(_OPERATORS)
    closure = tuple(cells[name] for name in code.co_freevars)
    result = FunctionType(code, function.__globals__, None, function.__defaults__, closure)
    result.__kwdefaults__ = function.__kwdefaults__
    return result


def _run_unconverted(function: FunctionType, reason: str, /, *args: Any, **kwargs: Any) -> Any:
    try:
        return function(*args, **kwargs)
    except errors.OperatorNotAllowedInGraphError as error:
        if "AutoGraph could not" not in str(error):
            why = f"AutoGraph could not convert {function.__qualname__}: {reason}"
            error.args = (f"{error}\n  {why}. Use tf.cond or tf.while_loop there.",)
        raise


# The operators that are about variables and functions. Their names are those that malt emits.


def _load(value: Any) -> Any:
    if type(value) is Undefined:
        raise UnboundLocalError(f"{value.complaint}.\n  At {user_line.current()}")
    return value


def _load_or_undefined(load: Callable[[], Any], name: str) -> Any:
    try:
        return load()
    except (AttributeError, LookupError, NameError):
        return Undefined(name)


class _FunctionScope:
    def __init__(self, *description: Any) -> None:
        pass

    def __enter__(self) -> _FunctionScope:
        return self

    def __exit__(self, *exception: object) -> None:
        pass

    def ret(self, value: Any, returned: Any) -> Any:
        return None if type(value) is NotReturned else value


_OPERATORS = SimpleNamespace(
    converted=converted,
    if_stmt=autograph_statements.if_stmt,
    if_exp=autograph_statements.if_exp,
    while_stmt=autograph_statements.while_stmt,
    for_stmt=autograph_statements.for_stmt,
    assert_stmt=autograph_builtins.assert_stmt,
    and_=autograph_builtins.and_,
    or_=autograph_builtins.or_,
    not_=autograph_builtins.not_,
    exception=sys.exception,
    ld=_load,
    ldu=_load_or_undefined,
    Undefined=Undefined,
    UndefinedReturnValue=NotReturned,
    FunctionScope=_FunctionScope,
    STD=None,
    autograph_artifact=lambda function: function,
)


# The public functions


def _calling_with(features: Features | None, function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        with converting(features):
            return converted(function)(*args, **kwargs)

    return call


def do_not_convert(func: Callable[..., Any] | None = None) -> Callable[..., Any]:
    """A decorator that keeps AutoGraph out of a function and of all that it calls."""
    return do_not_convert if func is None else _calling_with(None, func)


def to_graph(
    entity: Any, recursive: bool = True, experimental_optional_features: Any = None
) -> Callable[..., Any]:
    """A function like `entity`, whose control flow on symbolic tensors builds ops."""
    to_code(entity)  # It raises if there can be none.
    if recursive:
        return _calling_with(as_features(experimental_optional_features), entity)
    with converting(frozenset()):
        return do_not_convert(converted(entity))


def to_code(entity: Any, recursive: bool = True, experimental_optional_features: Any = None) -> str:
    """The source of what AutoGraph runs in place of a function. No option changes it."""
    function = getattr(entity, "__func__", entity)
    if not isinstance(function, FunctionType):
        raise ValueError(f"Cannot convert {entity!r}. For a tf.function, use its python_function.")
    try:
        return ast.unparse(autograph_source.rewritten_tree(function))
    except NotConvertibleError as reason:
        raise ValueError(f"Cannot convert {function.__qualname__}: {reason}.") from None


def set_loop_options(
    parallel_iterations: Any = None,
    swap_memory: Any = None,
    maximum_iterations: Any = None,
    shape_invariants: Any = None,
) -> None:
    """As a loop's first statement, gives `while_loop` arguments. Invariants are (value, shape)."""
    if _features.get() is not None:  # AutoGraph removes the calls that are in the right place.
        raise ValueError("set_loop_options must be the first statement in a loop.")
