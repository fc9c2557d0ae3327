"""`headrace export`."""

from __future__ import annotations

import argparse
import math
import sys
from collections.abc import Callable, Iterator

from headrace._src.cli import alias
from headrace._src.cli.layout import print_error, printable, size
from headrace._src.core import errors
from headrace._src.export import exporting, targets

DIFFERS = 3
"""The exit status if the export was written, and its results are not the original's."""


def export(arguments: list[str]) -> int:
    given = {key: x for key, x in vars(_parser().parse_args(arguments)).items() if x is not None}
    if "shapes" in given:
        given["shapes"] = dict(given["shapes"])
    if given["model"].endswith((".keras", ".h5")):
        alias.install_as_tensorflow()
    try:
        report = exporting.export(**given)
    except (errors.OpError, OSError, ValueError, ImportError) as error:
        print_error(error)
        return 1
    inputs = "the first calibration data" if "calibration" in given else "random inputs"
    for line in _lines(report, "the samples" if "samples" in given else inputs):
        print(printable(line).encode(sys.stdout.encoding, "replace").decode(sys.stdout.encoding))
    return DIFFERS if _differs(report) else 0


def _differs(report: exporting.Report) -> bool:
    """No rounding, however coarse, explains another shape or a NaN."""
    if report.is_approximate:
        return report.largest_error == math.inf
    return report.matches is False


def _lines(report: exporting.Report, inputs: str) -> Iterator[str]:
    yield f"Wrote {report.path}, {size(report.size)}."
    yield from (f"Note: {note}" for note in report.notes)
    if report.not_compared:
        yield f"Not compared with the original: {report.not_compared}."
        return
    worst = max(report.differences, key=lambda x: (not x.matches, x.error))
    yield (
        f"Largest error on {inputs}: "
        f"{worst.error:.2g}, in {worst.output!r}, whose values reach {worst.scale:.3g}."
    )
    if _differs(report):
        yield "The results DIFFER from the original's by more than rounding explains."


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="headrace export",
        usage="%(prog)s MODEL --to TARGET -o OUT [OPTIONS]",
        description="Writes a trained model for another runtime. If that runtime is installed, "
        f"it compares the results with the original's, and the exit status is {DIFFERS} if they "
        "differ.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    text = "a SavedModel, a frozen GraphDef, a checkpoint with its .meta file, or a .keras file"
    add("model", metavar="MODEL", help=text)
    add("--to", required=True, choices=list(targets.TARGETS), help="the target")
    add("-o", "--output", metavar="OUT", required=True, help="the file or folder to write")
    add("--force", action="store_true", help="replace OUT if it exists")
    add("--signature", metavar="NAME", action="append", help="a signature of a SavedModel")
    add("--tags", metavar="A,B", type=names, help="the tags of a SavedModel's MetaGraph")
    text = "a graph's input tensors (default: the placeholders that the outputs need)"
    add("--inputs", metavar="A,B", type=names, help=text)
    add("--outputs", metavar="A,B", type=names, help="a graph's output tensors")
    text = "fix an input's shape, where -1 leaves a dimension as it is"
    add("--shape", metavar="NAME=1,28,28", dest="shapes", type=shape, action="append", help=text)
    text = "inputs to compare on, in an .npy or .npz file (default: random ones)"
    add("--samples", metavar="FILE", help=text)
    add("--quantize", choices=["int8"], help="round the weights to 8 bits")
    text = "typical inputs, in an .npy or .npz file, with which --quantize rounds activations too"
    add("--calibration", metavar="FILE", help=text)
    add("--no-compare", dest="compare", action="store_false", help="do not run the result")
    text = "tflite: store the weights as float16"
    add("--float16", action="store_true", default=None, help=text)
    text = "tflite: the type of a fully quantized model's float inputs and outputs"
    add("--io-type", choices=["float32", "int8", "uint8"], help=text)
    _add_c_options(parser.add_argument_group("for --to c").add_argument)
    return parser


def _add_c_options(add: Callable[..., object]) -> None:
    add("--prefix", metavar="NAME", help="what its files and symbols start with (default: model)")
    add("--triple", help="x86_64-linux-gnu or aarch64-linux-gnu (default: this machine's)")
    add("--cpu", help="the least CPU that will run it, such as x86-64-v3 (default: this one)")
    text = "the sizes to compile for, in pieces of which any batch is run"
    add("--batch-sizes", metavar="1,8,64", type=_numbers, help=text)
    add("--max-threads", metavar="N", type=int, help="the most that share a run (default: 16)")
    add("--linker", metavar="PROGRAM", help="a GCC or Clang to link with (default: cc)")


def _numbers(text: str) -> list[int]:
    if not all(item.isdecimal() for item in text.split(",")):
        raise argparse.ArgumentTypeError(f"{text!r} must be like 1,8,64")
    return list(map(int, text.split(",")))


def names(text: str) -> list[str]:
    return [name for name in text.split(",") if name]


def shape(text: str) -> tuple[str, list[int]]:
    name, equals, dims = text.rpartition("=")
    if not equals or not all(dim.isdecimal() or dim == "-1" for dim in names(dims)):
        raise argparse.ArgumentTypeError(f"{text!r} must be like images=1,28,28")
    return name, list(map(int, names(dims)))
