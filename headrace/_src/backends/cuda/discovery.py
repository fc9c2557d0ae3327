"""Finding the GPUs that work, and saying why there are none."""

from __future__ import annotations

import importlib
import threading
import warnings
from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from headrace._src.backends.cuda import grid
from headrace._src.backends.cuda.executable import GpuExecutable
from headrace._src.backends.cuda.gpu import Card, Gpu, cuda
from headrace._src.core import devices
from headrace._src.ir import nodes
from headrace._src.ir.tracer import Tracer, as_node

UNPROVEN = (
    "headrace's CUDA back end has not been run on a real GPU, only in a simulator. "
    "Set CUDA_VISIBLE_DEVICES to nothing to stay on the CPU."
)

_OLD_DRIVER, _NO_DEVICE = 35, 100
"""Values of cudaError_t."""
_OLDEST_FOR_CUDA_13 = 75

_lock = threading.RLock()
_opened: dict[tuple[Card, int], Gpu] = {}


class Survey(NamedTuple):
    cards: list[Card]
    """Those that work."""
    rejected: Mapping[Card, str] = {}
    cause: str = ""
    """Why none was found."""

    @property
    def problem(self) -> str:
        """Why none works, if so."""
        return "" if self.cards else self.cause or next(iter(self.rejected.values()))


def survey() -> Survey:
    with _lock:
        return _survey()


@cache
def _survey() -> Survey:
    if not devices.may_have_gpus():
        return Survey([], cause='CuPy is not installed: in a clone, run pip install ".[cuda]"')
    try:
        with warnings.catch_warnings(action="ignore"):
            importlib.import_module("cupy")
    except Exception as error:
        return Survey([], cause=f"CuPy does not load ({_first_line(error)})")
    try:
        found = Card.every()
    except RuntimeError as error:
        return Survey([], cause=_why_none(error))
    if not found:
        return Survey([], cause=_why_none())
    rejected = {card: fault for card in found if (fault := _why_too_old(card))}
    return Survey([card for card in found if card not in rejected], rejected)


def _first_line(error: BaseException) -> str:
    lines = (line for line in str(error).splitlines() if any(map(str.isalpha, line)))
    return next(lines, type(error).__name__).strip().rstrip(".")


def _why_none(error: RuntimeError | None = None) -> str:
    status = getattr(error, "status", None)
    if error is None or status == _NO_DEVICE:
        return "the driver shows no GPU (CUDA_VISIBLE_DEVICES may hide them)"
    if status != _OLD_DRIVER:
        return f"CUDA does not start ({_first_line(error)})"
    runtime = cuda().runtime
    if not (has := runtime.driverGetVersion()):
        return "there is no NVIDIA driver"
    needs = runtime.runtimeGetVersion() // 1000
    return f"the driver is for CUDA {has // 1000}.{has % 1000 // 10}, and this CuPy needs {needs}"


def _why_too_old(card: Card) -> str:
    if card.architecture < (oldest := grid.ARCHITECTURES[0]):
        return f"{card.name} is older than compute capability {oldest / 10}"
    if card.architecture < _OLDEST_FOR_CUDA_13 and cuda().runtime.runtimeGetVersion() >= 13000:
        return f"CUDA 13 has dropped {card.name}, which needs the cuda12 extra instead"
    return ""


def _passes_trial(gpu: Gpu) -> bool:
    """A product, a kernel with barriers and a graph, so that a broken set-up costs no program."""

    def compute(x: Any) -> Any:
        return np.sum(x[:, :3].T @ x, 1)

    x = np.arange(8 * 32, dtype=np.float32).reshape(8, 32) % 7
    feed = nodes.Input((), x.shape, x.dtype)
    program = nodes.Program([feed], [as_node(compute(Tracer(feed)))], {}, [])
    executable = GpuExecutable(program, gpu)
    return all(np.array_equal(executable.run([x + n], None)[0], compute(x + n)) for n in range(3))


@cache
def _trial_fault(card: Card) -> str:
    try:
        return "" if _passes_trial(_open(card, 0)) else "a trial gave a wrong result"
    except Exception as error:
        return f"a trial failed ({_first_line(error)})"


def _open(card: Card, number: int) -> Gpu:
    if (card, number) not in _opened:
        _opened[card, number] = Gpu(card)
    return _opened[card, number]


def fault_of(card: Card) -> str:
    """Why a GPU that was found cannot be used, if so. The first call starts CUDA on it."""
    with _lock:
        return _trial_fault(card)


def logical_gpus(local: devices.Local) -> tuple[Gpu, ...]:
    """Those that `tf.config` has left visible, each as the devices that it poses as."""
    cards = survey().cards
    numbers = range(len(cards)) if local.visible_cards is None else local.visible_cards
    with _lock:
        posed = (_posing_as(cards[n], tuple(local.virtual_gpus.get(n, ()))) for n in numbers)
        return tuple(gpu for gpus in posed for gpu in gpus)


@cache
def _posing_as(card: Card, configurations: tuple[tuple[float, ...], ...]) -> list[Gpu]:
    if fault := fault_of(card):
        warnings.warn(f"{card.name} is not in use, because {fault}.", RuntimeWarning, stacklevel=1)
        return []
    _warn_of_no_proof()
    gpus = [_open(card, number) for number in range(len(configurations) or 1)]
    for gpu, (megabytes, *_) in zip(gpus, configurations, strict=False):
        gpu.limit_memory(int(megabytes * 2**20))
    return gpus


@cache
def _warn_of_no_proof() -> None:
    warnings.warn(UNPROVEN, RuntimeWarning, stacklevel=1)
