"""One op of a schedule, which runs on arrays or on tracers."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from headrace._src.core import dtypes, errors
from headrace._src.graph.evaluation import run_kernel
from headrace._src.graph.registry import Effect, OpDef, Spec
from headrace._src.graph.tensor import Operation, describe_failure
from headrace._src.ir.scalar_functions import NATIVE_DTYPES


class Instruction:
    def __init__(
        self,
        op: Operation,
        definition: OpDef,
        attrs: Mapping[str, Any],
        inputs: Sequence[int],
        outputs: Sequence[int],
        after: Sequence[Instruction],
    ) -> None:
        self.op = op
        self.definition = definition
        self.attrs = attrs
        self.inputs = tuple(inputs)
        self.outputs = tuple(outputs)
        self.after = tuple(after)
        """The instructions that the graph orders before this one."""
        self._hidden = int(definition.effect is Effect.RANDOM)
        self._arguments = definition.arguments_for(len(inputs) - self._hidden)
        pairs = list(zip(self._arguments, inputs[self._hidden :], strict=True))
        self.static_inputs = tuple(slot for argument, slot in pairs if argument.is_static)
        variables = (slot for argument, slot in pairs if argument.is_variable)
        self.states = (*inputs[: self._hidden], *variables)
        self.writes = definition.effect in (Effect.WRITES, Effect.RANDOM)
        self._checked: tuple[Any, Sequence[Spec]] = (None, ())

    @property
    def compiles(self) -> bool:
        specs = (tensor.spec.held or tensor.spec for tensor in (*self.op.inputs, *self.op.outputs))
        return self.definition.compiles and all(spec.dtype.numpy in NATIVE_DTYPES for spec in specs)

    def run(self, values: Sequence[Any]) -> list[Any]:
        outputs = self._check(values[self._hidden :])
        return run_kernel(self.definition, values, self.attrs, outputs)

    def _check(self, values: Sequence[Any]) -> Sequence[Spec]:
        """Runs the op's shape rule on the actual inputs, unless they are as they were last time."""
        pairs = list(zip(self._arguments, values, strict=True))
        key = [(value.shape, a.is_static and value.tolist()) for a, value in pairs]
        last_key, outputs = self._checked
        if key != last_key:
            inputs = [
                Spec(dtypes.as_dtype(value.dtype), value.shape, value if a.is_static else None)
                for a, value in pairs
            ]
            outputs = self.definition.output_specs(inputs, self.attrs)
            self._checked = key, outputs
        return outputs

    def failure(self, problem: Exception | str) -> errors.OpError:
        """The error to raise for what went wrong in this op."""
        kind: Any = errors.InvalidArgumentError
        if isinstance(problem, errors.OpError):
            kind = type(problem)
        elif isinstance(problem, MemoryError):
            kind, problem = errors.ResourceExhaustedError, f"out of memory. {problem}"
        elif isinstance(problem, NotImplementedError):
            kind = errors.UnimplementedError
        message = describe_failure(self.op.type, self.op.name, self.op.line, problem)
        return kind(None, self.op, message, errors.UNKNOWN)

    def __repr__(self) -> str:
        return f"{list(self.outputs)} = {self.definition.name}{list(self.inputs)} {self.op.name}"


KERNEL_ERRORS = (
    errors.OpError,
    ValueError,
    IndexError,
    OverflowError,
    MemoryError,
    NotImplementedError,
    np.linalg.LinAlgError,
)
"""What a kernel raises when its inputs are at fault."""
