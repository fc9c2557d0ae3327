"""Nodes that only hold or pass on values, and the forms of reading a variable."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.core import dtypes, shapes
from headrace._src.core.dtypes import DType
from headrace._src.frontend import control_flow
from headrace._src.graph.building import apply, convert
from headrace._src.graph.tensor import Tensor
from headrace._src.ops import filling, gathering, sources, variables
from headrace._src.saving.translation import foreign, reads, writes


@reads("Exit")
def _passed_on(x: Tensor) -> Tensor:
    return x


@reads("ControlTrigger")
def _trigger() -> None:
    return None


@reads("StackV2", "Stack")
def _stack(*limit: Tensor, elem_type: DType, stack_name: str) -> Tensor:
    """What is pushed is kept in a history, so the handle is never used."""
    return convert(0)


@reads("StackCloseV2", "StackClose", "DisableCopyOnRead", "ConsumeMutexLock")
def _nothing_to_do(handle: Tensor) -> None:
    return None


@reads("DeviceIndex")
def _device_index(*, device_names: Sequence[str]) -> Tensor:
    """The branch after the last that is named is for any other device."""
    return convert([*device_names, "CPU"].index("CPU"))


@reads("FakeParam")
def _fake_parameter(*, dtype: DType, shape: shapes.Shape) -> Tensor:
    return filling.zeros([dim or 0 for dim in shape or ()], dtype)


@reads("TemporaryVariable")
def _temporary(*, shape: shapes.Shape, dtype: DType, var_name: str) -> Tensor:
    return apply(variables.VARIABLE, dtype=dtype, shape=shape)


@reads("DestroyTemporaryVariable")
def _last_value(reference: Tensor, *, var_name: str) -> Tensor:
    return sources.identity(reference)


@writes("InitializedValue")
def _write_initialized_value(variable: Tensor, initial: Tensor) -> Tensor:
    """A function cannot take a reference variable, so that needs TF1's kind of branch."""
    has_value = variables.is_variable_initialized(variable)
    if variable.is_handle:
        return control_flow.cond(has_value, lambda: variables.read(variable), lambda: initial)
    read = foreign("Identity", foreign("RefSwitch", variable, has_value)[1])
    return foreign("Merge", [foreign("Switch", initial, has_value)[0], read])[0]


@writes("DeadValue")
def _write_dead(*, dtype: DType, source: str) -> Tensor:
    return gathering.gather(filling.zeros([0], dtype), convert(0, dtypes.int32))


@writes("PyFunc", "PyFuncStateless")
def _write_python_call(inputs: list[Tensor], **attrs: Any) -> Any:
    """The function stays behind, as it does in TensorFlow, so the node cannot be run."""
    return foreign("PyFunc", inputs, token="", Tout=attrs["Tout"])


@writes("EagerPyFunc")
def _write_eager_call(inputs: list[Tensor], **attrs: Any) -> Any:
    """Its last output is what its gradient needs."""
    return _write_python_call(inputs, Tout=[*attrs["Tout"], dtypes.variant])


@writes("EagerPyFuncGrad")
def _write_eager_gradient(recording: Tensor, grads: list[Tensor], **attrs: Any) -> Any:
    return _write_python_call([recording, *grads], **attrs)


@writes("WorkerExchange")
def _write_exchange(inputs: list[Tensor], **attrs: Any) -> Any:
    """The other workers stay behind, as a Python function does."""
    return _write_python_call(inputs, Tout=[x.dtype for x in inputs])
