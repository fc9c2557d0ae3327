"""Process-wide switches: the HEADRACE_* variables, and TF1 against TF2 behaviour."""

from __future__ import annotations

import os
import sys
from dataclasses import dataclass


class SettingError(ValueError):
    """A HEADRACE_* variable has a value that means nothing."""


@dataclass
class Behavior:
    """What `disable_v2_behavior` and its finer-grained relatives switch, and `tf.config`."""

    eager: bool = True
    tensor_equality: bool = True
    v2_tensorshape: bool = True
    resource_variables: bool = True
    threads: int = 0
    """For steps whose session does not choose. 0 means every core."""
    op_determinism: bool = False
    checks_numerics: bool = False
    tensor_float_32: bool | None = None
    """Whether a GPU may round what it multiplies. It does not unless it is asked to."""


behavior = Behavior()


def jit_mode() -> str:
    """When steps are compiled: "auto" (once their work justifies it), "always" or "never"."""
    mode = os.environ.get("HEADRACE_JIT") or "auto"
    if mode not in ("auto", "always", "never"):
        raise SettingError(f"HEADRACE_JIT must be auto, always or never, but is {mode!r}.")
    return mode


def disabled_passes() -> frozenset[str]:
    """The compiler passes that HEADRACE_DISABLE switches off."""
    return frozenset(os.environ.get("HEADRACE_DISABLE", "").replace(",", " ").split())


def debug_level() -> int:
    """1 shows plans, 2 adds loop nests, 3 adds LLVM IR, and 4 adds assembly."""
    level = os.environ.get("HEADRACE_DEBUG") or "0"
    if not level.isdecimal():
        raise SettingError(f"HEADRACE_DEBUG must be a number from 0 to 4, but is {level!r}.")
    return int(level)


def cluster_wait() -> float:
    """The seconds that a task which does not answer is waited for."""
    text = os.environ.get("HEADRACE_CLUSTER_WAIT") or "120"
    if not text.replace(".", "", 1).isdecimal():
        raise SettingError(f"HEADRACE_CLUSTER_WAIT must be a number of seconds, but is {text!r}.")
    return float(text)


def debug(text: object) -> None:
    print(f"[headrace] {text}", file=sys.stderr)
