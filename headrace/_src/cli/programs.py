"""The kinds of program that `python` runs, and running each as it would."""

from __future__ import annotations

import builtins
import marshal
import os
import pkgutil
import runpy
import sys
from importlib import machinery, util
from types import ModuleType, TracebackType
from typing import Any

from headrace._src.cli import style
from headrace._src.core import tracebacks

_PYC_HEADER_BYTES = 16


class Program:
    """What `python` is asked to run."""

    argv0: str
    folder: str
    """What goes first on `sys.path`."""

    def is_v1(self) -> bool:
        """Whether the program takes top-level `tensorflow` for TF1's."""
        raise NotImplementedError

    def _execute(self, main: ModuleType) -> None:
        raise NotImplementedError

    def run(self, arguments: list[str]) -> None:
        """Hands this process over to the program."""
        sys.argv[:] = [self.argv0, *arguments]
        if not sys.flags.safe_path:
            sys.path[0] = self.folder
        main = sys.modules["__main__"] = ModuleType("__main__")
        vars(main).update(__builtins__=builtins, __annotations__={})
        try:
            self._execute(main)
        except BaseException as error:
            _hide_launcher_frames(error.__traceback__)
            raise  # Python itself sets the exit status, or dies of the Ctrl-C.


class Script(Program):
    """A file of source or of bytecode."""

    def __init__(self, path: str) -> None:
        self.argv0 = path
        self.folder = os.path.dirname(os.path.realpath(path))
        with open(path, "rb") as file:  # Only once, since it may be a pipe.
            self._content = file.read()

    def is_v1(self) -> bool:
        return style.source_is_v1(self._content, self.folder)

    def _execute(self, main: ModuleType) -> None:
        path = main.__file__ = os.path.join(os.getcwd(), self.argv0)
        vars(main)["__cached__"] = None
        if self._content.startswith(util.MAGIC_NUMBER):
            main.__loader__ = machinery.SourcelessFileLoader("__main__", path)
            code = marshal.loads(self._content[_PYC_HEADER_BYTES:])
        else:
            main.__loader__ = machinery.SourceFileLoader("__main__", path)
            code = compile(self._content, path, "exec", dont_inherit=True)
        exec(code, vars(main))


class Piped(Program):
    """Source on standard input, as after `-`."""

    def __init__(self) -> None:
        self.argv0 = "-"
        self.folder = ""
        self._content = sys.stdin.buffer.read()

    def is_v1(self) -> bool:
        return style.source_is_v1(self._content, os.getcwd())

    def _execute(self, main: ModuleType) -> None:
        main.__file__ = "<stdin>"
        exec(compile(self._content, "<stdin>", "exec", dont_inherit=True), vars(main))


class Archive(Program):
    """A folder or a zip file with a __main__.py."""

    def __init__(self, path: str) -> None:
        self.argv0 = path
        self.folder = os.path.join(os.getcwd(), path)

    def is_v1(self) -> bool:
        return style.module_is_v1("__main__", self.folder)

    def _execute(self, main: ModuleType) -> None:
        if sys.flags.safe_path:
            sys.path.insert(0, self.folder)
        _run_module("__main__", alter_argv=False)


class Module(Program):
    """A module on `sys.path`, as after `-m`."""

    def __init__(self, name: str) -> None:
        self.argv0 = "-m"
        self.folder = os.getcwd()
        self._name = name

    def is_v1(self) -> bool:
        return style.module_is_v1(self._name, self.folder)

    def _execute(self, main: ModuleType) -> None:
        _run_module(self._name, alter_argv=True)


def at_path(path: str) -> Program:
    if path == "-":
        return Piped()
    return Script(path) if pkgutil.get_importer(os.path.abspath(path)) is None else Archive(path)


def _run_module(name: str, alter_argv: bool) -> None:
    # This is what `python` calls. The public functions put the old __main__ back when they
    # return, which would break pickling in threads and exit handlers that are still to run.
    runpy._run_module_as_main(name, alter_argv)  # type: ignore[attr-defined]


def _hide_launcher_frames(traceback: TracebackType | None) -> None:
    """Makes the report of the uncaught exception start at the program's own first frame.

    The library's frames are left out of it too.
    """
    while traceback is not None and traceback.tb_frame.f_globals is globals():
        traceback = traceback.tb_next
    report = sys.excepthook

    def report_from_program(kind: Any, error: BaseException, _: Any) -> None:
        error.with_traceback(traceback)
        if isinstance(error, Exception):
            tracebacks.hide_library_frames(error)
        report(kind, error, traceback)

    sys.excepthook = report_from_program
