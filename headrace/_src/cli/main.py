"""The `headrace` command."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from importlib import metadata
from typing import Any

from headrace._src.cli import alias, programs
from headrace._src.core import namespaces

_TAKING_A_VALUE = ("--trace", "--rows", "--workers", "--ps", "--max-restarts")


def main() -> None:
    if sys.argv[1:2] == ["serve"]:
        sys.exit(namespaces.deferred("cli.serve.command:serve")(sys.argv[2:]))
    if sys.argv[1:2] == ["export"]:
        sys.exit(namespaces.deferred("cli.export:export")(sys.argv[2:]))
    if sys.argv[1:2] == ["compile"]:
        sys.exit(namespaces.deferred("cli.compile:compile_model")(sys.argv[2:]))
    parser = _parser()
    ours, theirs = _split(sys.argv[1:])
    options = parser.parse_args(ours if ours[:1] in (["run"], ["profile"], ["launch"]) else None)
    if options.command == "check":
        sys.exit(namespaces.deferred("cli.check.command:check")(options.paths, options.v1))
    if options.command == "devices":
        sys.exit(namespaces.deferred("cli.devices:show")())
    if options.command == "inspect":
        sys.exit(namespaces.deferred("cli.inspection.report:show")(options.path))
    try:
        program = (programs.Module if options.module else programs.at_path)(options.program)
    except OSError as error:
        parser.exit(2, f"headrace: can't open file {options.program!r}: {error.strerror}\n")
    if options.command == "launch":
        if options.program == "-":
            parser.exit(2, "headrace: launch needs a file or a module, not standard input\n")
        sys.exit(namespaces.deferred("cli.launch.command:launch")(options, theirs))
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
    _add_check_command(commands)
    _add_profile_command(commands)
    _add_launch_command(commands)
    commands.add_parser("serve", help="serve models over REST and gRPC")
    commands.add_parser("export", help="write a trained model for another runtime")
    commands.add_parser("compile", help="write a model's kernels as PTX or assembly")
    commands.add_parser("devices", help="list the CPU and the GPUs, or say why there is no GPU")
    inspect = commands.add_parser(
        "inspect",
        prog="headrace inspect",
        help="say what a model, a checkpoint or a record file holds",
        description="Lists signatures, tensors and sizes, and the ops that headrace cannot run.",
    )
    kinds = "a SavedModel, GraphDef, MetaGraph, checkpoint or TFRecord file"
    inspect.add_argument("path", metavar="PATH", help=kinds)
    return parser


def _add_api_options(command: argparse.ArgumentParser) -> None:
    api = command.add_mutually_exclusive_group()
    for flag, v1 in (("--v1", True), ("--v2", False)):
        text = f"top-level `tensorflow` is the TF{flag[-1]} API"
        api.add_argument(flag, dest="v1", action="store_const", const=v1, help=text)


def _add_program_arguments(command: argparse.ArgumentParser) -> None:
    _add_api_options(command)
    command.add_argument("-m", dest="module", action="store_true", help="run a module, by its name")
    text = "a file, or a folder or zip with a __main__"
    command.add_argument("program", metavar="SCRIPT", help=text)


def _add_check_command(commands: Any) -> None:
    check = commands.add_parser(
        "check",
        prog="headrace check",
        help="list the TensorFlow names in a program that headrace lacks",
        description="Reads a program without running it. The exit status is 1 if a name is "
        "missing, or else 2 if something could not be read.",
    )
    _add_api_options(check)
    text = "a script, which brings the local modules that it imports; a notebook; or a folder"
    check.add_argument("paths", metavar="PATH", nargs="+", help=text)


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
    profile.add_argument("--rows", metavar="N", type=_at_least(0), default=15, help=text)


def _add_launch_command(commands: Any) -> None:
    launch = commands.add_parser(
        "launch",
        prog="headrace launch",
        usage="%(prog)s --workers N [--ps M] [--chief] [--max-restarts N] [--v1 | --v2] "
        "(SCRIPT | -m MODULE) [ARGS ...]",
        help="run a program as every task of a cluster",
        description="Runs a program once for each task, here or on the Ray cluster in RAY_ADDRESS, "
        "and restarts the tasks that die. Each gets TF_CONFIG. In ARGS, {job}, {index}, "
        "{ps_hosts} and {worker_hosts} are filled in.",
        allow_abbrev=False,
    )
    text = "the number of workers"
    launch.add_argument("--workers", metavar="N", type=_at_least(1), required=True, help=text)
    text = "the number of parameter servers (default: %(default)s)"
    launch.add_argument("--ps", metavar="M", type=_at_least(0), default=0, help=text)
    text = "add a task of the job `chief`, whose end is the job's"
    launch.add_argument("--chief", action="store_true", help=text)
    text = "give up at the next death after this many restarts (default: %(default)s)"
    launch.add_argument("--max-restarts", metavar="N", type=_at_least(0), default=10, help=text)
    _add_program_arguments(launch)


def _trace_path(text: str) -> str:
    """Checked before the run, and made absolute since the program may change folder."""
    path = os.path.abspath(text)
    if not path.endswith((".json", ".json.gz")):
        raise argparse.ArgumentTypeError(f"{text!r} must end in .json or .json.gz")
    if os.path.isdir(path) or not os.access(os.path.dirname(path) + os.sep, os.W_OK):
        raise argparse.ArgumentTypeError(f"can't write a file at {text!r}")
    return path


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} must be a whole number, {least} or more")
        return int(text)

    return whole_number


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
