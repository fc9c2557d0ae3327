"""The switches of `tf.config`. Those that change how anything runs are kept in `settings`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from headrace._src.core import settings


@dataclass
class _Chosen:
    inter_op_threads: int = 0
    jit: bool = False
    optimizer_options: dict[str, Any] = field(default_factory=dict)


_chosen = _Chosen()


def reset() -> None:
    """Forgets all but the switches that TensorFlow keeps for the life of a process."""
    global _chosen
    _chosen = _Chosen()
    settings.behavior.threads = 0


def _thread_count(num_threads: int) -> int:
    if int(num_threads) != num_threads or num_threads < 0:
        raise ValueError(f"num_threads must be a count, or 0 for all, but is {num_threads!r}.")
    return int(num_threads)


def set_intra_op_parallelism_threads(num_threads: int) -> None:
    """Limits the threads of the steps that are compiled from now on. 0 means every core."""
    settings.behavior.threads = _thread_count(num_threads)


def get_intra_op_parallelism_threads() -> int:
    """What `set_intra_op_parallelism_threads` last set."""
    return settings.behavior.threads


def set_inter_op_parallelism_threads(num_threads: int) -> None:
    """Limits the ops that run at once. A step runs one kernel at a time, within any limit."""
    _chosen.inter_op_threads = _thread_count(num_threads)


def get_inter_op_parallelism_threads() -> int:
    """What `set_inter_op_parallelism_threads` last set."""
    return _chosen.inter_op_threads


def enable_op_determinism() -> None:
    """Asks that a seeded program repeat bit for bit on a GPU, as it always does on the CPU."""
    settings.behavior.op_determinism = True


def disable_op_determinism() -> None:
    """Withdraws `enable_op_determinism`."""
    settings.behavior.op_determinism = False


def is_op_determinism_enabled() -> bool:
    """Whether `enable_op_determinism` is in force."""
    return settings.behavior.op_determinism


def enable_tensor_float_32_execution(enabled: bool) -> None:
    """Lets a GPU multiply float32 at a lower precision. The CPU never does."""
    settings.behavior.tensor_float_32 = bool(enabled)


def tensor_float_32_execution_enabled() -> bool:
    """What `enable_tensor_float_32_execution` last set. It starts as True, as in TensorFlow.

    Even so, precision is lowered only once that has been called.
    """
    return settings.behavior.tensor_float_32 is not False


def set_jit(enabled: bool | str) -> None:
    """Asks for steps to be compiled. They are, whatever it says."""
    _chosen.jit = enabled in (True, "autoclustering")


def get_jit() -> str:
    """What `set_jit` last set: "autoclustering" or the empty string."""
    return "autoclustering" if _chosen.jit else ""


def set_experimental_options(options: Mapping[str, Any]) -> None:
    """Chooses among TensorFlow's graph rewrites. Those that would change results are refused."""
    if lossy := [name for name, on in options.items() if on and "mixed_precision" in name]:
        raise NotImplementedError(
            f"headrace does not have {lossy[0]}. Use keras.mixed_precision, or cast."
        )
    _chosen.optimizer_options |= options


def get_experimental_options() -> dict[str, Any]:
    """What `set_experimental_options` has set."""
    return dict(_chosen.optimizer_options)
