"""Writing out the code that a model's steps compile to, for people to read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.cpu import codegen as cpu_codegen, drivers
from headrace._src.backends.cuda import codegen as gpu_codegen
from headrace._src.backends.llvm import jit
from headrace._src.backends.llvm.target import Target
from headrace._src.compiler import accounting, pipeline
from headrace._src.compiler.memory import NativeStep
from headrace._src.compiler.staging import Stage
from headrace._src.compiler.tracing import Trace
from headrace._src.core import errors
from headrace._src.export import comparing, publishing
from headrace._src.export.model import Arrays, ExportError
from headrace._src.export.sources import Original, Source
from headrace._src.graph.tensor import Tensor
from headrace._src.ir.nodes import Program
from headrace._src.runtime.tiers import Environment, TieredRunner

INDEX = "kernels.txt"


class _Compiled(NamedTuple):
    step: NativeStep
    modules: dict[str, str]
    names: Sequence[str]
    """Of what runs each of the step's kernels."""


class _Recorder(TieredRunner):
    """Hands over each stage's program, and interprets it to learn the next one's shapes."""

    def __init__(self, take: Callable[[Program], None], stage: Stage, env: Environment) -> None:
        super().__init__(stage, env)
        self._take = take

    def _is_urgent(self, slots: list[Any]) -> bool:
        return True

    def _compiled_stage(self, trace: Trace, slots: list[Any]) -> Any:
        self._take(trace.program)
        return self._interpreter


def write(
    source: Source,
    folder: Path,
    target: Target,
    shapes: Mapping[str, Sequence[int]],
    samples: Arrays | None,
    force: bool,
) -> int:
    """Gives the number of modules. Each signature is run once, on `samples` or on zeros."""
    if unknown := set(shapes).difference(*(x.inputs for x in source.values())):
        raise ExportError(f"The model has no input {min(unknown)!r}.")
    index: list[str] = []
    modules: dict[str, str] = {}
    for name, original in source.items():
        if samples:
            stages = _stages(original, samples, target)
        else:
            stages = _stages_on_zeros(name, original, shapes, target)
        for number, stage in enumerate(stages, 1):
            index += [f"Signature {name!r}, stage {number}", *_listing(stage), ""]
            modules |= stage.modules
    with publishing.staged(folder, force) as staged, jit.lock:
        staged.mkdir()
        (staged / INDEX).write_text("\n".join(index), "utf-8")
        for name, text in modules.items():
            suffix = ".ptx" if target.is_gpu else ".s"
            (staged / name).with_suffix(suffix).write_text(jit.assembly(text, target))
            (staged / name).with_suffix(".ll").write_text(text)
    return len(modules)


def _stages_on_zeros(
    signature: str, original: Original, shapes: Mapping[str, Sequence[int]], target: Target
) -> list[_Compiled]:
    feeds = {name: _zeros(name, x, shapes.get(name)) for name, x in original.inputs.items()}
    try:
        return _stages(original, feeds, target)
    except errors.InvalidArgumentError as error:
        advice = "Give it --samples, or choose another --signature."
        problem = f"The signature {signature!r} does not run on zeros. {advice}"
        raise ExportError(f"{problem}\n{error.message}") from None


def _zeros(name: str, tensor: Tensor, shape: Sequence[int] | None) -> np.ndarray:
    """An unknown dimension is 1."""
    known = tensor.spec.shape
    if shape is None and known is None:
        raise ExportError(f"The input {name!r} has an unknown rank. Give its --shape.")
    dims = [1 if x is None else x for x in known or ()] if shape is None else list(shape)
    if known is not None and len(known) == len(dims):
        dims = [(own or 1) if x == -1 else x for x, own in zip(dims, known, strict=True)]
    dtype = tensor.dtype.numpy
    return np.full([1 if x == -1 else x for x in dims], b"" if dtype.hasobject else 0, dtype)


def _stages(original: Original, feeds: Arrays, target: Target) -> list[_Compiled]:
    found: list[_Compiled] = []
    compile_it = _for_gpu if target.is_gpu else _for_cpu
    assert original.session is not None and original.session._executor is not None
    original.session._calls.clear()
    original.session._executor.make_runner = partial(
        _Recorder, lambda program: found.append(compile_it(program, target))
    )
    original.run(comparing.checked_samples(original.inputs, feeds))
    return found


def _for_gpu(program: Program, target: Target) -> _Compiled:
    step = pipeline.lower_for_gpu(program)
    code = gpu_codegen.emit_step(step, target)
    return _Compiled(step, code.modules, [code.names[row] for row in sorted(code.names)])


def _for_cpu(program: Program, target: Target) -> _Compiled:
    step = pipeline.lower(program, target.registers)
    modules, launches = cpu_codegen.emit_kernels(step, target)
    driver = drivers.emit_driver(step, launches, target, timed=False)
    modules[f"driver_{jit.digest(driver)}"] = driver
    return _Compiled(step, modules, [launch.name for launch in launches])


def _listing(stage: _Compiled) -> Iterator[str]:
    yield from (f"  {name}" for name in stage.modules if name.startswith("driver"))
    for name, (kernel, _) in zip(stage.names, stage.step.kernels(), strict=True):
        facts = accounting.facts_of(kernel)
        ops = ", ".join(dict.fromkeys(source.label for source in facts.shares))
        yield f"  {name:<31}  {facts.form:<26}  {ops}".rstrip()
