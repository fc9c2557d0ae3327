"""The record of a target, and the list of them."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType

from headrace._src.core.namespaces import deferred
from headrace._src.export.model import ExportError, Model, Run
from headrace._src.export.tables import OpTable

TARGETS = {
    "savedmodel": "export.saved_model:TARGET",
    "c": "export.c.target:TARGET",
    "onnx": "export.onnx.target:TARGET",
    "tflite": "export.tflite.target:TARGET",
    "tfjs": "export.tfjs.target:TARGET",
}
"""Where each target's record is. It is imported on use."""


class CannotCompareError(Exception):
    """An export cannot be run here. The message says why, as the end of a sentence."""


@dataclass(frozen=True, eq=False)
class Target:
    title: str
    """Its name in a sentence."""
    ops: OpTable
    """The ops that `write` can express. Const needs no row."""
    write: Callable[..., None]
    """(lowered model, path, **options) makes a file or a folder, and perhaps others beside it."""
    load: Callable[[Path, Model], Mapping[str, Run]]
    """Opens what was written in its real runtime, or raises CannotCompareError."""
    options: tuple[str, ...] = ()
    many_signatures: bool = False
    needs_ranks: bool = True
    """Whether it must know the rank of every input."""
    keeps_ops: bool = False
    """Whether it runs the original's own kernels, whose random numbers and orders it so keeps."""
    decompositions: OpTable = field(default_factory=OpTable)
    """Its own decompositions, which are tried before the shared ones."""
    last_resorts: OpTable = field(default_factory=OpTable)
    """Those that are tried after the shared ones."""
    patterns: OpTable = field(default_factory=OpTable)
    """Rewriting rules that find its composite ops, before anything is quantized or decomposed."""
    quantize: Callable[..., Model] | None = None
    """(frozen model, samples, target), if it has its own way of calling the quantizer."""


def find(name: str) -> Target:
    if name not in TARGETS:
        raise ExportError(f"There is no target {name!r}. The targets are {', '.join(TARGETS)}.")
    try:
        return deferred(TARGETS[name])
    except ModuleNotFoundError as error:
        advice = f'In headrace\'s folder, run: pip install ".[{name}]"'
        raise ImportError(f"The target {name!r} needs {error.name}. {advice}") from None


def runtime(module: str, package: str) -> ModuleType:
    """The module that runs a target's files."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise CannotCompareError(f"{package} is not installed") from None
