"""Ops that fail a step: on a false condition, or on a number that is not finite."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import numpy as np

from headrace._src.core import dtypes, shapes, tensor_text
from headrace._src.graph import dispatch, scopes
from headrace._src.graph.building import apply, convert, graph_of, make_op, op_scope
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect, OpDef, Spec, define, no_gradient
from headrace._src.graph.tensor import Tensor
from headrace._src.ir import primitives
from headrace._src.ir.primitives import Array
from headrace._src.ops import arguments, logic, sources


def _infer(condition: Spec, *data: Spec, **attrs: Any) -> list[Spec]:
    shapes.with_rank(condition.shape, 0, "the condition")
    return []


def _assert(condition: Array, *data: Array, texts: Sequence[str | None], summarize: int) -> None:
    def explain(*arrays: np.ndarray) -> str:
        shown = (tensor_text.start(array, summarize) for array in arrays)
        return " ".join(["assertion failed:", *(text or next(shown) for text in texts)])

    primitives.require(condition, explain, *data)


ASSERT = define(
    OpDef(
        "Assert",
        "condition: bool, data: list any",
        _infer,
        _assert,
        no_gradient,
        effect=Effect.EXTERNAL,
    )
)


def require(
    condition: Any, data: Sequence[Any], summarize: int | None = None, name: str | None = None
) -> Operation | None:
    """Fails with `data` unless `condition` holds. Shows `summarize` elements of each tensor."""
    summarize = 3 if summarize is None else summarize
    with op_scope(name, "Assert", condition, data) as scope:
        items = [convert(item) for item in data]
        # Constant strings go into the message now, so that the op has only inputs that compile.
        texts = tuple(
            tensor_text.start(x.spec.constant, summarize)
            if x.dtype is dtypes.string and x.spec.constant is not None
            else None
            for x in items
        )
        inputs = [x for x, text in zip(items, texts, strict=True) if text is None]
        op = make_op(ASSERT, condition, inputs, name=scope, texts=texts, summarize=summarize)
    return None if executing_eagerly() else op


def requiring_equal(a: Any, b: Any, what: str) -> AbstractContextManager[Any]:
    """A block whose ops run only if two sizes, each an int or a tensor, are equal."""
    if isinstance(a, int) and isinstance(b, int):
        shapes.merge_dim(a, b, what)
    elif a is not b:
        return scopes.control_dependencies([require(logic.equal(a, b), [f"{what} differ:", a, b])])
    return nullcontext()


def _check_numerics(x: Array, message: str) -> Array:
    def explain(values: np.ndarray) -> str:
        tests = {"Inf": np.isinf, "NaN": np.isnan}
        found = " and ".join(kind for kind, test in tests.items() if test(values).any())
        return f"{message} : Tensor had {found} values"

    primitives.require(np.isfinite(x), explain, x)
    return x


CHECK_NUMERICS = define(
    OpDef(
        "CheckNumerics",
        "tensor: T",
        lambda x, message: Spec(x.dtype, x.shape),
        _check_numerics,
        lambda op, grad: apply(
            op.definition, grad, message=f"In the gradient of: {op.attrs['message']}"
        ),
        accepts=dtypes.FLOATS,
    )
)


@dispatch.elementwise
def check_numerics(tensor: Any, message: str, name: str | None = None) -> Tensor:
    """`tensor`, but a NaN or an infinity in it or its gradient raises InvalidArgumentError."""
    return apply(CHECK_NUMERICS, tensor, name=name, message=message)


def assert_all_finite(x: Any, message: str, name: str | None = None) -> Tensor:
    """`x`, but a NaN or an infinity in it raises InvalidArgumentError. Gradients go unchecked."""
    with op_scope(name, "VerifyFinite", x):
        x = convert(x, name="x")
        with graph_of(x).control_dependencies([check_numerics(x, message)]):
            return sources.identity(x, "control_dependency")


def assert_all_finite_v1(
    t: Any = None, msg: Any = None, name: str | None = None, x: Any = None, message: Any = None
) -> Tensor:
    message = arguments.either("message", message, "msg", msg)
    return assert_all_finite(arguments.either("x", x, "t", t), message, name)
