"""`gen_nn_ops` and its like: the raw ops, in snake case and with positional arguments."""

from __future__ import annotations

import functools
import inspect
import re
from collections.abc import Callable
from typing import Any

from headrace._src.formats import op_signatures
from headrace._src.saving import raw_ops, reading, translation


def _snake_case(op_type: str) -> str:
    """Conv2DBackpropInput gives conv2d_backprop_input, and LRNGrad gives lrn_grad."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=.)(?=[A-Z][a-z])", "_", op_type).lower()


@functools.cache
def _op_types() -> dict[str, str]:
    """Before version 1.7, many of the functions had a leading underscore."""
    translation.load_all()
    known = [x for x in op_signatures.op_types() if reading.is_known(x) and x[0] != "_"]
    return {prefix + _snake_case(x): x for x in known for prefix in ("", "_")}


class _Functions:
    def __dir__(self) -> list[str]:
        return list(_op_types())

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name not in _op_types():
            raise AttributeError(name)
        raw = raw_ops.function(_op_types()[name])
        parameters = inspect.signature(raw).parameters.values()
        signature = inspect.Signature([x.replace(kind=x.POSITIONAL_OR_KEYWORD) for x in parameters])

        def make(*args: Any, **kwargs: Any) -> Any:
            return raw(**signature.bind(*args, **kwargs).arguments)

        make.__name__ = make.__qualname__ = name
        make.__signature__ = signature  # type: ignore[attr-defined]
        return make


functions = _Functions()
