"""What tensors and variables share: Python's operators, and references."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from headrace._src.core import tracebacks, user_line
from headrace._src.core.settings import behavior

if TYPE_CHECKING:
    from headrace._src.graph.tensor import Tensor


OPERATORS: dict[str, Callable[..., Any]] = {}
"""The function behind each Python operator. The ops layer fills it."""


def _operator(name: str) -> Callable[..., Tensor]:
    def operator(*operands: Any) -> Tensor:
        try:
            return OPERATORS[name](*operands)
        except Exception as error:
            tracebacks.hide_library_frames(error)
            raise

    return operator


def _binary(name: str) -> tuple[Callable[..., Tensor], Callable[..., Tensor]]:
    operator = _operator(name)
    return operator, lambda right, left: operator(left, right)


class TensorLike:
    """What stands for a dense tensor. Another library's subclass defines `__tf_tensor__`."""

    __slots__ = ()

    def _as_tensor(self) -> Tensor:
        """The tensor that an op gets when it is given this."""
        return self.__tf_tensor__()  # type: ignore[attr-defined]

    def _as_graph_element(self) -> Tensor:
        """The tensor that fetching or feeding this means."""
        return self._as_tensor()


class Operand(TensorLike):
    """Python's operators, for tensors and for what stands for one, such as a variable."""

    __slots__ = ()
    __array_priority__ = 100  # So that `array * tensor` is left to the tensor.

    __add__, __radd__ = _binary("add")
    __sub__, __rsub__ = _binary("sub")
    __mul__, __rmul__ = _binary("mul")
    __truediv__, __rtruediv__ = _binary("truediv")
    __floordiv__, __rfloordiv__ = _binary("floordiv")
    __mod__, __rmod__ = _binary("mod")
    __pow__, __rpow__ = _binary("pow")
    __matmul__, __rmatmul__ = _binary("matmul")
    __and__, __rand__ = _binary("and")
    __or__, __ror__ = _binary("or")
    __xor__, __rxor__ = _binary("xor")
    __lt__ = _operator("lt")
    __le__ = _operator("le")
    __gt__ = _operator("gt")
    __ge__ = _operator("ge")
    __eq__ = _operator("eq")  # type: ignore[assignment]
    __ne__ = _operator("ne")  # type: ignore[assignment]
    __hash__ = object.__hash__  # No two have the same, so sets and dicts never reach `==`.
    __neg__ = _operator("neg")
    __abs__ = _operator("abs")
    __invert__ = _operator("invert")
    __getitem__ = _operator("getitem")

    def _as_object_array(self, dtype: Any) -> np.ndarray | None:
        """For `__array__`: TF1 programs count on `np.sum([a, b])` adding two symbolic tensors."""
        if behavior.v2_tensorshape or dtype not in (None, object):
            return None
        caller: Any = sys._getframe(2)
        while caller.f_back and caller.f_globals.get("__name__", "").startswith("numpy."):
            caller = caller.f_back
        if user_line.is_in_library(caller):
            return None
        box = np.empty((), object)
        box[()] = self
        return box

    def ref(self) -> Reference:
        """A key that stands for this in a set or a dict, and compares by identity."""
        return Reference(self)

    experimental_ref = ref


def is_wrapper(value: Any) -> bool:
    """Whether it is one of Keras's variables, which holds one of ours."""
    return getattr(type(value), "_should_act_as_resource_variable", False)


def unwrapped(value: Any) -> Any:
    """The variable that a wrapper holds. Anything else is itself."""
    return value.value if is_wrapper(value) else value


class Reference:
    def __init__(self, target: Operand) -> None:
        self._target = target

    def deref(self) -> Any:
        return self._target

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Reference) and self._target is other._target

    def __hash__(self) -> int:
        return id(self._target)

    def __repr__(self) -> str:
        return f"<Reference wrapping {self._target!r}>"
