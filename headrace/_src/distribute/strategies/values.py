"""Values that have a part for each of this process's replicas."""

from __future__ import annotations

import copy
import itertools
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NoReturn, Self

from headrace._src.core import dtypes, nest
from headrace._src.graph.building import convert
from headrace._src.graph.operand import Operand
from headrace._src.graph.registry import Spec
from headrace._src.graph.tensor import Tensor
from headrace._src.graph.type_specs import SPEC_OF, ContainerSpec, TypeSpec, type_spec_from_value
from headrace._src.ops.sources import identity


class DistributedValues:
    """A value for each replica. `strategy.experimental_local_results` gives them."""

    @property
    def values(self) -> tuple[Any, ...]:
        raise NotImplementedError


class PerReplica(DistributedValues):
    """The values may differ. `strategy.run` gives each replica its own."""

    def __init__(self, values: Sequence[Any]) -> None:
        self._values = tuple(values)

    @property
    def values(self) -> tuple[Any, ...]:
        return self._values

    def _components(self) -> list[Any]:
        return [convert(x) for x in nest.flatten(self._values, expand_composites=True)]

    def _rebuild(self, tensors: Sequence[Any]) -> Self:
        return type(self)(nest.pack_from(self._values, iter(tensors), expand_composites=True))

    def _static_key(self) -> Hashable:
        return tuple(x._static_key() if nest.is_composite(x) else None for x in self._values)

    def _fetched(self, arrays: Sequence[Any]) -> Self:
        return self._rebuild(arrays)

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise ValueError(
            "A PerReplica is not one tensor. Pass it to strategy.run, strategy.reduce or "
            "strategy.experimental_local_results."
        )

    def __repr__(self) -> str:
        return by_replica(self, map(repr, self._values))


def by_replica(whole: Any, texts: Iterable[str]) -> str:
    """How a distributed value is printed."""
    lines = ",\n".join(f"  {index}: {text}" for index, text in enumerate(texts))
    return f"{type(whole).__name__}:{{\n{lines}\n}}"


class Mirrored(PerReplica, Operand):
    """The values are equal, so it can be used as a tensor."""

    def _as_tensor(self) -> Tensor:
        return convert(self._values[0])

    def __array__(self, *args: Any, **kwargs: Any) -> Any:
        return self._as_tensor().__array__(*args, **kwargs)

    def numpy(self) -> Any:
        return self._as_tensor().numpy()

    @property
    def dtype(self) -> Any:
        return self._values[0].dtype

    @property
    def shape(self) -> Any:
        return self._values[0].shape


class PerReplicaSpec(ContainerSpec):
    """The type of a PerReplica."""

    value_type = PerReplica

    def __init__(self, *value_specs: TypeSpec) -> None:
        super().__init__(None, dtypes.variant, *(spec._kind for spec in value_specs))
        self._value_specs = value_specs

    def _inner(self) -> Sequence[TypeSpec]:
        return self._value_specs

    def most_specific_common_supertype(self, others: Sequence[Any]) -> Self | None:
        if super().most_specific_common_supertype(others) is None:
            return None
        wider = copy.copy(self)
        columns = zip(self._value_specs, *(x._value_specs for x in others), strict=True)
        wider._value_specs = tuple(x.most_specific_common_supertype(rest) for x, *rest in columns)
        return wider

    def _component_specs(self) -> list[Spec]:
        return [part for spec in self._value_specs for part in spec._component_specs()]

    def _assemble(self, tensors: Sequence[Tensor]) -> PerReplica:
        remaining = iter(tensors)
        return PerReplica(
            [
                spec._assemble(list(itertools.islice(remaining, len(spec._component_specs()))))
                for spec in self._value_specs
            ]
        )

    def _identity(self) -> Hashable:
        return self._kind, self._value_specs

    def __repr__(self) -> str:
        return f"PerReplicaSpec({', '.join(map(repr, self._value_specs))})"


SPEC_OF[PerReplica] = lambda value: PerReplicaSpec(*map(type_spec_from_value, value.values))


def mirrored(value: Any, count: int) -> Any:
    """Each replica gets a tensor of its own, so that what they return is a PerReplica again."""
    if count == 1:
        return value
    twins = (nest.map_structure(identity, value, expand_composites=True) for _ in range(1, count))
    return Mirrored([value, *twins])


def regroup(values: Sequence[Any]) -> Any:
    """One nest for the replicas' nests, with a PerReplica wherever they differ."""
    first = values[0]
    if all(value is first for value in values):
        return first
    items = [nest.children(value) if isinstance(value, _NESTS) else None for value in values]
    if items[0] is None and not any(items):
        return PerReplica(values)
    if any(x is None for x in items) or len({tuple(nest.child_keys(x)) for x in values}) > 1:
        raise ValueError(f"The replicas' values must have one structure, but are {values!r:.200}.")
    return nest.with_children(first, [regroup(column) for column in zip(*items, strict=True)])


def select(index: int, value: Any) -> Any:
    """What one replica sees of a nest. A container that has no PerReplica stays itself."""
    if isinstance(value, PerReplica):
        return value.values[index]
    items = (nest.children(value) or ()) if isinstance(value, _NESTS) else ()
    chosen = [select(index, item) for item in items]
    is_same = all(a is b for a, b in zip(items, chosen, strict=True))
    return value if is_same else nest.with_children(value, chosen)


_NESTS = (list, tuple, dict)
