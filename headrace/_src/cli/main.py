"""The `headrace` command."""

from __future__ import annotations

import argparse
import os
import sys
from importlib import metadata
from typing import Any

from headrace._src.cli import alias, programs
from headrace._src.core import namespaces

_TAKING_A_VALUE = ("--trace", "--rows")


def main() -> None:
    parser = _parser()
    ours, theirs = _split(sys.argv[1:])
    options = parser.parse_args(ours if ours[:1] in (["run"], ["profile"]) else None)
    if options.command == "inspect":
        sys.exit(namespaces.deferred("cli.inspection.report:show")(options.path))
    try:
        program = (programs.Module if options.module else programs.at_path)(options.program)
    except OSError as error:
        parser.exit(2, f"headrace: can't open file {options.program!r}: {error.strerror}\n")
    alias.install_as_tensorflow(v1=program.is_v1() if options.v1 is None else options.v1)
    if options.command == "profile":
        profile = namespaces.deferred("cli.profile.command:ProfileUntilExit")
        profile(options.program, options.rows, options.trace)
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
    _add_program_arguments(run)
    _add_profile_command(commands)
    inspect = commands.add_parser(
        "inspect",
        prog="headrace inspect",
        help="say what a model, a checkpoint or a record file holds",
        description="Lists signatures, tensors and sizes, and the ops that headrace cannot run.",
    )
    kinds = "a SavedModel, GraphDef, MetaGraph, checkpoint or TFRecord file"
    inspect.add_argument("path", metavar="PATH", help=kinds)
    return parser


def _add_program_arguments(command: argparse.ArgumentParser) -> None:
    api = command.add_mutually_exclusive_group()
    for flag, v1 in (("--v1", True), ("--v2", False)):
        text = f"top-level `tensorflow` is the TF{flag[-1]} API"
        api.add_argument(flag, dest="v1", action="store_const", const=v1, help=text)
    command.add_argument("-m", dest="module", action="store_true", help="run a module, by its name")
    text = "a file, or a folder or zip with a __main__"
    command.add_argument("program", metavar="SCRIPT", help=text)


def _add_profile_command(commands: Any) -> None:
    profile = commands.add_parser(
        "profile",
        prog="headrace profile",
        usage="%(prog)s [--v1 | --v2] [--trace FILE] [--rows N] (SCRIPT | -m MODULE) [ARGS ...]",
        help="run a program, and say where its time went",
        description="Runs a program as `headrace run` would. When it ends, prints the time of each "
        "compiled kernel with the lines that it came from, and what took the rest.",
        allow_abbrev=False,
    )
    _add_program_arguments(profile)
    text = "also write a trace for Perfetto, to a .json or .json.gz file"
    profile.add_argument("--trace", metavar="FILE", type=_trace_path, help=text)
    text = "the most rows in a table, or 0 for all (default: %(default)s)"
    profile.add_argument("--rows", metavar="N", type=_row_limit, default=15, help=text)


def _trace_path(text: str) -> str:
    """Checked before the run, and made absolute since the program may change folder."""
    path = os.path.abspath(text)
    if not path.endswith((".json", ".json.gz")):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .json or .json.gz")
    if os.path.isdir(path) or not os.access(os.path.dirname(path) + os.sep, os.W_OK):
        raise argparse.ArgumentTypeError(f"can't write a file at {text!r}")
    return path


def _row_limit(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, 0 or more")
    return int(text)


def _split(arguments: list[str]) -> tuple[list[str], list[str]]:
    """Our arguments, which end with the program's name, and the program's own."""
    words = [
        at
        for at, text in enumerate(arguments)
        if (text == "-" or not text.startswith("-"))
        and not (at and arguments[at - 1] in _TAKING_A_VALUE)
    ]
    end = words[1] + 1 if len(words) > 1 else len(arguments)
    return arguments[:end], arguments[end:]
