"""Pickling a part for another process, without the graph that its ops belong to."""

from __future__ import annotations

import dataclasses
import io
import pickle
from collections.abc import Collection
from typing import Any

from ray import cloudpickle

from headrace._src.compiler.instruction import Instruction
from headrace._src.core import errors
from headrace._src.distribute.task import Registration
from headrace._src.graph.function_graph import Body
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import OPS, Effect, OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.saving import translation


class Parcel:
    """Unpickles as the Registration that it was made from."""

    def __init__(self, part: Registration, left_behind: Collection[Instruction]) -> None:
        file = io.BytesIO()
        try:
            _Pickler(file, left_behind).dump(part)
        except (TypeError, pickle.PicklingError) as error:
            problem = f"Cannot send a step's ops to {part.device}: {error}."
            raise errors.UnimplementedError(None, None, problem) from None
        self._data = file.getvalue()

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (self._data,)


class _Pickler(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO, left_behind: Collection[Instruction]) -> None:
        super().__init__(file)
        self._left_behind = left_behind

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, Instruction) and item in self._left_behind:
            return type(None), ()
        if isinstance(item, Operation):
            return _operation, (), _operation_state(item)
        if isinstance(item, Tensor) and type(item) is Tensor:
            return Tensor, (None, item.value_index, item.spec._replace(value=None))
        if isinstance(item, OpDef):
            return _reduced_definition(item)
        if isinstance(item, Body):
            return type(None), ()  # Its schedule is all that is needed of it.
        if isinstance(item, Graph):
            raise pickle.PicklingError("one of them holds a function")
        return super().reducer_override(item)


def _operation() -> Operation:
    return Operation.__new__(Operation)


def _operation_state(op: Operation) -> dict[str, Any]:
    state: dict[str, Any] = {**vars(op), "graph": None, "control_inputs": [], "colocated_with": ()}
    if op.definition.effect is Effect.VARIABLE:  # Its first state is made from their values.
        state["inputs"] = tuple(_Constant(tensor) for tensor in op.inputs)
    return state


class _Constant:
    def __init__(self, tensor: Tensor) -> None:
        self._tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (None, self._tensor.value_index, self._tensor.spec)


def _reduced_definition(definition: OpDef) -> tuple[Any, ...]:
    """Ours go by name. A user's, and one that was made for a single op, go with their code."""
    if OPS.get(definition.name) is definition and not _is_users(definition):
        return _built_in, (definition.name,)
    kept = dataclasses.replace(definition, gradient=None)
    return OpDef, tuple(getattr(kept, field.name) for field in dataclasses.fields(kept))


def _is_users(definition: OpDef) -> bool:
    infer = getattr(definition.infer, "func", definition.infer)
    return not infer.__module__.startswith("headrace.")


def _built_in(name: str) -> OpDef:
    if name not in OPS:
        translation.load_all()
    return OPS[name]
