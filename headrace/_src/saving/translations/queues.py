"""Queues and readers, with the old op types, whose handles were strings."""

from __future__ import annotations

from typing import Any

from headrace._src.graph.building import apply
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.graph.registry import Effect, OpDef
from headrace._src.graph.tensor import Tensor
from headrace._src.ops.queues import queues, readers
from headrace._src.ops.resources import new_resource
from headrace._src.saving.translation import reads


def _read_resource(definition: OpDef) -> None:
    @reads(definition.name.removesuffix("V2"))
    def make(container: str, shared_name: str, **attrs: Any) -> Tensor:
        return new_resource(definition, container=container, shared_name=shared_name, **attrs)

    @reads(definition.name)
    def make_eagerly(container: str, shared_name: str, **attrs: Any) -> Any:
        return make(container, shared_name, **attrs) if executing_eagerly() else NotImplemented


def _read_use(definition: OpDef) -> None:
    @reads(definition.name.removesuffix("V2"))
    def make(*inputs: Any, timeout_ms: int = -1, **attrs: Any) -> Any:
        if timeout_ms != -1:
            raise NotImplementedError("an op cannot have a timeout of its own")
        return apply(definition, *inputs, **attrs)


for _definition in (*vars(queues).values(), *vars(readers).values()):
    if isinstance(_definition, OpDef):
        (_read_resource if _definition.effect is Effect.VARIABLE else _read_use)(_definition)
