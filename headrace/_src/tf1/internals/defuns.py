"""`tensorflow.python.framework.function.Defun`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from headrace._src.autodiff.custom import custom_gradient
from headrace._src.core import nest
from headrace._src.graph.building import convert, op_scope


class Defun:
    """Decorates a function of tensors, perhaps with its own gradient. Each call is built in place.

    `grad_func` takes the inputs and then the outputs' gradients. `python_grad_func` takes
    something with `inputs` and `outputs` in place of the inputs, as a registered gradient does.
    """

    def __init__(
        self,
        *input_types: Any,
        func_name: str | None = None,
        grad_func: Any = None,
        python_grad_func: Any = None,
        out_names: Any = None,
        shape_func: Any = None,
        **compiler_hints: Any,
    ) -> None:
        self._dtypes, self._name = input_types, func_name
        self._grad_func, self._python_grad_func = grad_func, python_grad_func

    def __call__(self, func: Callable[..., Any]) -> Callable[..., Any]:
        def with_gradient(*inputs: Any) -> tuple[Any, Callable[..., Any]]:
            result = func(*inputs)
            op = SimpleNamespace(inputs=inputs, outputs=nest.flatten(result))
            if self._python_grad_func:
                return result, lambda *grads: self._python_grad_func(op, *grads)
            return result, lambda *grads: self._grad_func(*inputs, *grads)

        body = custom_gradient(with_gradient) if self._grad_func or self._python_grad_func else func

        @functools.wraps(func)
        def call(*args: Any, name: str | None = None) -> Any:
            with op_scope(name, self._name or "Defun", args):
                pairs = zip(args, self._dtypes or [None] * len(args), strict=True)
                return body(*(convert(value, dtype) for value, dtype in pairs))

        return call
