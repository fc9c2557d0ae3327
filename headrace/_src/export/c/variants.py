"""Choosing the batch sizes to compile for, and compiling for each."""

from __future__ import annotations

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.cpu import codegen
from headrace._src.compiler import axes, pipeline
from headrace._src.compiler.memory import Call, NativeStep
from headrace._src.core import shapes
from headrace._src.export.c import batch_uses
from headrace._src.export.c.independence import Independence
from headrace._src.export.c.processors import Processor
from headrace._src.export.c.statuses import Failure
from headrace._src.export.c.tracing import MisfitError, Traceable, Traced, title
from headrace._src.export.input_shapes import OpenShapesError
from headrace._src.export.model import ExportError, Signature
from headrace._src.ir import nodes
from headrace._src.ir.nodes import Node
from headrace._src.ir.scalar_functions import NotTraceableError

_SIZES = (1, 2, 4, 8, 16, 32, 64, 256, 1024, 4096)
_ENOUGH_CYCLES = 20_000_000
"""A piece this long shares its weights and its threads about as well as a longer one would."""
_SWEPT_SIZE = 8
"""However long an example takes, from this size on each thread can have whole ones to itself."""
_SMALL_BATCH = 6


class End(NamedTuple):
    """An input or an output. If it has a row for each example, its shape starts with None."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int | None, ...]

    @property
    def is_batched(self) -> bool:
        return None in self.shape

    @property
    def bytes(self) -> int:
        """For one example."""
        return self.dtype.itemsize * math.prod(n for n in self.shape if n is not None)

    def shape_for(self, batch: int) -> tuple[int, ...]:
        return tuple(batch if n is None else n for n in self.shape)


@dataclass
class Variant:
    examples: int
    step: NativeStep
    """It leaves out the outputs that have no elements."""
    kernels: dict[str, str]
    launches: list[codegen.Launch]
    failures: dict[int, Failure]
    """By the position that the driver gives for each."""

    @property
    def weight_bytes(self) -> int:
        return sum(x.size * x.dtype.itemsize for x in self.step.constants)

    @property
    def cycles(self) -> float:
        """A rough count, which takes a loop to run once."""
        repeats = {
            id(kernel): task.node.blocks
            for task, _ in self.step.walk()
            if isinstance(task, Call) and isinstance(task.node, nodes.Sweep)
            for kernel, _ in task.bodies[0].kernels()
        }
        pairs = zip(self.step.kernels(), self.launches, strict=True)
        return sum(launch.work.cycles * repeats.get(id(x), 1) for (x, _), launch in pairs)


@dataclass
class Compiled:
    inputs: list[End]
    outputs: list[End]
    variants: list[Variant]
    """The smallest first."""
    is_one_apart: bool = False
    """Whether a batch of one takes a path of its own, so is no piece of a larger batch."""

    @property
    def least_batch(self) -> int:
        """An empty batch runs nothing, so leaves unwritten any output that has no examples."""
        least = self.variants[0].examples
        return 0 if least == 1 and all(end.is_batched for end in self.outputs) else least


def compile_all(
    signature: Signature, processor: Processor, threads: int, sizes: Sequence[int] | None
) -> Compiled:
    inputs = [End(name, x.dtype.numpy, x.spec.shape or ()) for name, x in signature.inputs.items()]
    for end in inputs:
        if None in end.shape[1:] or (end.is_batched and not end.bytes):
            raise _needs_shapes(inputs, f"{end.name!r} has the shape {shapes.describe(end.shape)}")
    model = Traceable(signature)
    if any(end.is_batched for end in inputs):
        return _for_any_batch(model, inputs, processor, threads, sizes)
    if sizes is not None:
        raise ExportError("Batch sizes are given, but every input has a fixed shape.")
    traced = model.trace(1)
    pairs = zip(model.outputs, traced.program.outputs, strict=True)
    outputs = [End(name, x.dtype, x.shape) for name, x in pairs]
    return Compiled(inputs, outputs, [_compile(traced, processor, threads)])


def _for_any_batch(
    model: Traceable,
    inputs: list[End],
    processor: Processor,
    threads: int,
    sizes: Sequence[int] | None,
) -> Compiled:
    small = _trace_any(model, _SMALL_BATCH, inputs)
    compiled = Compiled(inputs, _outputs_by_example(model, small, inputs), [])
    one = None
    with contextlib.suppress(MisfitError):
        one = model.trace(1)
    # Squeezing every axis of one takes the batch's too.
    compiled.is_one_apart = one is None or _ranks(one) != _ranks(small)
    if one is not None and _fills(one, compiled.outputs):
        compiled.variants.append(_compile(one, processor, threads))
    for size in sorted({*(sizes or _SIZES), *[2] * compiled.is_one_apart} - {1}):
        pieces = (x for x in compiled.variants if x.examples > compiled.is_one_apart)
        is_enough = sizes is None and any(x.cycles >= _ENOUGH_CYCLES for x in pieces)
        if is_enough and size != _SWEPT_SIZE:
            continue
        traced = _trace_any(model, size, inputs)
        if not _fills(traced, compiled.outputs):
            raise _needs_shapes(inputs, f"its outputs have other shapes for a batch of {size}")
        variant = _compile(traced, processor, threads)
        # It would gain too little to be worth a second, transformed copy of the filters.
        if not (is_enough and variant.weight_bytes > 1.25 * compiled.variants[-1].weight_bytes):
            compiled.variants.append(variant)
    return compiled


def _trace_any(model: Traceable, batch: int, inputs: list[End]) -> Traced:
    try:
        return model.trace(batch)
    except MisfitError:
        raise _needs_shapes(inputs, f"the model does not work for a batch of {batch}") from None


def _fills(traced: Traced, outputs: list[End]) -> bool:
    pairs = zip(traced.program.outputs, outputs, strict=True)
    return all(x.size == math.prod(end.shape_for(traced.batch)) for x, end in pairs)


def _ranks(traced: Traced) -> list[int]:
    return [x.ndim for step in traced.steps for x in step.outputs or ()]


def _unused_prime(traced: Traced) -> int:
    extents = {n for node, _ in axes.with_bodies(traced.program.nodes()) for n in node.shape if n}
    primes = (n for n in itertools.count(traced.batch + 1) if all(n % m for m in range(2, n)))
    return next(prime for prime in primes if all(extent % prime for extent in extents))


def _outputs_by_example(model: Traceable, small: Traced, inputs: list[End]) -> list[End]:
    """The outputs, once it is proved that pieces of a batch give what the whole would."""
    batch = _unused_prime(small)
    large = _trace_any(model, batch, inputs)
    independence, ends = Independence(large.program, batch), []
    for n, (name, node) in enumerate(zip(model.outputs, large.program.outputs, strict=True)):
        if mixing := independence.first_mixing(node):
            raise _needs_shapes(inputs, f"{_maker(mixing, name)} may mix the examples of a batch")
        is_batched = not independence.is_shared(node)
        end = End(name, node.dtype, (None, *node.shape[1:]) if is_batched else node.shape)
        if not all(end.shape_for(x.batch) == x.program.outputs[n].shape for x in (small, large)):
            raise _needs_shapes(inputs, f"the output {name!r} has not one row for each example")
        if batch_uses.is_size(small.results[n], large.results[n]):
            raise _needs_shapes(inputs, f"the output {name!r} depends on the size of the batch")
        ends.append(end)
    if misuse := batch_uses.first_misuse(small, large):
        raise _needs_shapes(inputs, f"{title(misuse.op)} depends on the size of the batch")
    return ends


def _maker(node: Node, output: str) -> str:
    return title(node.origin[-1].op) if node.origin else f"the output {output!r}"


def _needs_shapes(inputs: list[End], why: str) -> ExportError:
    flags = (
        f"--shape {x.name}={','.join('N' if n is None else str(n) for n in x.shape)}"
        for x in inputs
        if None in x.shape
    )
    return OpenShapesError(
        f"C needs fixed shapes, except for a batch of independent examples, but {why}. "
        f"Give a number for each N in {' '.join(flags)}, or give --samples."
    )


def _compile(traced: Traced, processor: Processor, threads: int) -> Variant:
    program = traced.program
    program = dataclasses.replace(program, outputs=[x for x in program.outputs if x.size])
    try:
        step = pipeline.lower(program, processor.registers, threads)
        kernels, launches = codegen.emit_kernels(step, processor)
    except NotTraceableError as error:
        raise ExportError(f"A library for {processor.name} cannot have {error}.") from None
    tasks = enumerate(step.walk(), 1)
    failures = {n: traced.failure(x) for n, (x, _) in tasks if isinstance(x, nodes.Check)}
    return Variant(traced.batch, step, kernels, launches, failures)
