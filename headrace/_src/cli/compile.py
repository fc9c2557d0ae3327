"""`headrace compile`."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from headrace._src.backends.cuda import grid
from headrace._src.backends.llvm import jit
from headrace._src.cli import export
from headrace._src.cli.layout import print_error, printable
from headrace._src.core import devices, errors
from headrace._src.export import array_files, kernel_files, publishing, sources
from headrace._src.export.model import ExportError


def compile_model(arguments: list[str]) -> int:
    parser = _parser()
    options = parser.parse_args(arguments)
    if options.arch and options.target != "cuda":
        parser.error("--arch is for --target cuda. HEADRACE_CPU chooses a lesser CPU.")
    if options.shapes and options.samples:
        parser.error("Give either --shape or --samples.")
    try:
        count = _write(options)
    except (errors.OpError, OSError, ValueError) as error:
        print_error(error)
        return 1
    index = os.path.join(options.output, kernel_files.INDEX)
    modules = "1 module" if count == 1 else f"{count} modules"
    print(printable(f"Wrote {modules}. {index} lists the kernels in the order that they run."))
    return 0


def _write(options: argparse.Namespace) -> int:
    folder = Path(os.path.abspath(options.output))
    publishing.check_free(folder, options.force)
    publishing.check_spares(folder, ".", options.model)
    os.environ["HEADRACE_JIT"] = "auto"
    devices.local.visible_cards = []
    source = sources.open_model(options.model, options.signature, options.tags)
    if any(original.session is None for original in source.values()):
        raise ExportError(f"{options.model} is not a SavedModel.")
    architecture = int((options.arch or "sm_80").removeprefix("sm_"))
    target = grid.target_for(architecture) if options.target == "cuda" else jit.host_target()
    samples = array_files.samples_for(source, options.samples) if options.samples else None
    shapes = dict(options.shapes or ())
    return kernel_files.write(source, folder, target, shapes, samples, options.force)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="headrace compile",
        usage="%(prog)s MODEL --target {cpu,cuda} -o DIR [OPTIONS]",
        description="Writes the kernels of a SavedModel's signatures as LLVM IR, and as PTX or "
        "this CPU's assembly. It needs no GPU.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("model", metavar="MODEL", help="a SavedModel")
    add("--target", required=True, choices=["cpu", "cuda"])
    add("-o", "--output", metavar="DIR", required=True, help="the folder to write")
    add("--force", action="store_true", help="replace DIR if it exists")
    architectures = [f"sm_{number}" for number in grid.ARCHITECTURES]
    add("--arch", choices=architectures, help="the oldest GPU to run on (default: sm_80)")
    add("--signature", metavar="NAME", action="append", help="only this one")
    add("--tags", metavar="A,B", type=export.names, help="the tags of the MetaGraph")
    text = "the shape to compile an input for (default: 1 for each unknown dimension)"
    add(
        "--shape", metavar="NAME=8,28", dest="shapes", type=export.shape, action="append", help=text
    )
    add("--samples", metavar="FILE", help="an .npz file of inputs, for a model that refuses zeros")
    return parser
