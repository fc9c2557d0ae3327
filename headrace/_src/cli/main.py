"""The `headrace` command."""

from __future__ import annotations

import argparse
import sys
from importlib import metadata

from headrace._src.cli import alias, programs
from headrace._src.core import namespaces


def main() -> None:
    parser = _parser()
    ours, theirs = _split(sys.argv[1:])
    options = parser.parse_args(ours if ours[:1] == ["run"] else None)
    if options.command == "inspect":
        sys.exit(namespaces.deferred("cli.inspection.report:show")(options.path))
    try:
        program = (programs.Module if options.module else programs.at_path)(options.program)
    except OSError as error:
        parser.exit(2, f"headrace: can't open file {options.program!r}: {error.strerror}\n")
    alias.install_as_tensorflow(v1=program.is_v1() if options.v1 is None else options.v1)
    program.run(theirs)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="headrace", description="An independent implementation of TensorFlow."
    )
    parser.add_argument(
        "--version", action="version", version=f"headrace {metadata.version('headrace')}"
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND", dest="command")
    run = commands.add_parser(
        "run",
        prog="headrace run",
        usage="%(prog)s [--v1 | --v2] (SCRIPT | -m MODULE) [ARGS ...]",
        help="run a TensorFlow program on headrace",
        description="Runs a program as `python` would, with `tensorflow` meaning headrace. "
        "Unless told, it works out from the source which API the program uses.",
    )
    api = run.add_mutually_exclusive_group()
    for flag, v1 in (("--v1", True), ("--v2", False)):
        text = f"top-level `tensorflow` is the TF{flag[-1]} API"
        api.add_argument(flag, dest="v1", action="store_const", const=v1, help=text)
    run.add_argument("-m", dest="module", action="store_true", help="run a module, by its name")
    run.add_argument("program", metavar="SCRIPT", help="a file, or a folder or zip with a __main__")
    inspect = commands.add_parser(
        "inspect",
        prog="headrace inspect",
        help="say what a model, a checkpoint or a record file holds",
        description="Lists signatures, tensors and sizes, and the ops that headrace cannot run.",
    )
    kinds = "a SavedModel, GraphDef, MetaGraph, checkpoint or TFRecord file"
    inspect.add_argument("path", metavar="PATH", help=kinds)
    return parser


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Our arguments, which end with the program's name, and the program's own."""
    words = [at for at, text in enumerate(arguments) if text == "-" or not text.startswith("-")]
    end = words[1] + 1 if len(words) > 1 else len(arguments)
    return arguments[:end], arguments[end:]
