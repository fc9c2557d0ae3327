"""The C target: a folder with headers and libraries, and running the shared one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from headrace._src.export import targets
from headrace._src.export.c import headers, linking, module, processors, variants
from headrace._src.export.c.library import Library, LibraryError
from headrace._src.export.c.stand_ins import STAND_INS
from headrace._src.export.c.statuses import Status
from headrace._src.export.model import Arrays, ExportError, Model, Run, bodies
from headrace._src.export.tables import ANY_TYPE, OpTable
from headrace._src.graph.operation import Operation
from headrace._src.graph.registry import Effect
from headrace._src.ir.scalar_functions import NATIVE_DTYPES

_MOST_THREADS = 1024
_LARGEST_BATCH = 1 << 20

OPS = OpTable()


def _is_native(op: Operation) -> bool:
    tensors = (*op.inputs, *op.outputs)
    return all(x.spec.content.dtype.numpy in NATIVE_DTYPES for x in tensors)


def _traces(op: Operation) -> bool:
    if bodies(op):
        return True  # What is in them is judged by itself.
    has_kernel = op.definition.compiles or STAND_INS.find(op) is not None
    return _is_native(op) and not op.definition.writes and (has_kernel or _needs_only_shapes(op))


def _needs_only_shapes(op: Operation) -> bool:
    """Then it runs as the library is compiled, whatever its kernel."""
    pending, seen = [op], {op}
    while pending:
        definition = (last := pending.pop()).definition
        if definition.effect is not Effect.PURE or last.type == "Placeholder" or bodies(last):
            return False
        if not definition.reads_shape_only:
            pending += (fresh := {x.op for x in last.inputs} - seen)
            seen |= fresh
    return True


# The lists' own row keeps them as they are, for the compiler to update in place.
@OPS.row(ANY_TYPE, "TensorListReserve", when=_traces)
def _compiled() -> None:
    """An op needs no mapping, since its kernel is its lowering."""


def write(
    model: Model,
    path: Path,
    prefix: str = "model",
    triple: str | None = None,
    cpu: str | None = None,
    batch_sizes: Sequence[int] | None = None,
    max_threads: int = 16,
    linker: str | None = None,
) -> None:
    (signature,) = model.values()
    headers.check_prefix(prefix)
    _check_counts("The most threads", [max_threads], _MOST_THREADS)
    _check_counts("A batch size", batch_sizes or (), _LARGEST_BATCH)
    signature.check_ends("C", lambda dtype: dtype.numpy in NATIVE_DTYPES)
    processor = processors.choose(triple, cpu)
    linker = linking.find_linker(processor, linker)
    compiled = variants.compile_all(signature, processor, max_threads, batch_sizes)
    code = module.object_file(compiled, processor, prefix, max_threads)
    path.mkdir()
    headers.write(path, compiled, processor, prefix, max_threads)
    linking.write_archive(path / f"lib{prefix}.a", code, module.exports(prefix))
    linking.link_shared(linker, path / f"lib{prefix}.a", path / f"lib{prefix}.so")


def _check_counts(what: str, counts: Sequence[int], most: int) -> None:
    for count in counts:
        if not (isinstance(count, int) and 1 <= count <= most):
            raise ExportError(f"{what} must be a whole number from 1 to {most}, not {count!r}.")


def load(path: Path, model: Model) -> dict[str, Run]:
    ((name, signature),) = model.items()
    try:
        library = Library(*path.glob("*.so"))
    except OSError:
        raise targets.CannotCompareError("this machine cannot load the library") from None

    def run(feeds: Mapping[str, np.ndarray]) -> Arrays:
        try:
            results = library.run([feeds[key] for key in signature.inputs])
        except LibraryError as error:
            if error.status is Status.WRONG_CPU:
                raise targets.CannotCompareError("this CPU cannot run the library") from None
            raise
        return dict(zip(signature.outputs, results, strict=True))

    return {name: run}


TARGET = targets.Target(
    "C", OPS, write, load, ("prefix", "triple", "cpu", "batch_sizes", "max_threads", "linker")
)
