"""An op with state as a pure one, so that one plan serves every variable or seed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes
from headrace._src.graph import evaluation
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.ir import primitives

STREAM = Spec(dtypes.uint64, (3,))
WRITING = Effect.WRITES, Effect.RANDOM


class _Passed:
    """A variable's or a stream's value, as the State that a kernel expects."""

    initialized = True

    def __init__(self, value: Any) -> None:
        self._value, self.dtype, self.shape = value, value.dtype, value.shape

    def read(self) -> Any:
        return self._value

    def write(self, value: Any) -> None:
        self._value = (value if hasattr(value, "astype") else np.asarray(value)).astype(self.dtype)

    def scatter(self, function: str, indices: Any, updates: Any) -> None:
        self._value = primitives.scatter(function, self._value, indices, updates)


def with_state_passed(
    definition: OpDef, specs: Sequence[Spec], attrs: Mapping[str, Any], outputs: Sequence[Spec]
) -> OpDef:
    """The op, with its states as inputs and their new values as further outputs.

    A random op's stream comes first. Inputs whose values `specs` has are left out.
    """
    arguments = definition.arguments_for(len(specs))
    pairs = [(STREAM, True)] * (definition.effect is Effect.RANDOM)
    pairs += [(spec, x.is_variable) for spec, x in zip(specs, arguments, strict=True)]
    written = [
        n for n, (_, is_state) in enumerate(pairs) if is_state and definition.effect in WRITING
    ]

    def kernel(*fed: Any) -> list[Any]:
        given = iter(fed)
        values: list[Any] = [next(given) if spec.value is None else spec.value for spec, _ in pairs]
        values = [
            _Passed(x) if is_state else x for x, (_, is_state) in zip(values, pairs, strict=True)
        ]
        results = evaluation.run_kernel(definition, values, attrs, outputs)
        return [*results, *(values[n].read() for n in written)]

    def infer(*fed: Spec) -> list[Spec]:
        return [*outputs, *(Spec(pairs[n][0].dtype, None) for n in written)]

    return OpDef(definition.name, "values: list any", infer, kernel, moves_data=True)
