"""These tests run in the simulator, or with REAL_GPU set, as `make test-gpu` does, on hardware."""

import os
import platform
import warnings
from collections import Counter

import pytest

from headrace._src.backends.cuda import blas, discovery
from headrace._src.backends.cuda.gpu import Gpu
from headrace._src.core import devices
from headrace._src.frontend import eager_gpu
from headrace._src.graph import eager
from tests.gpu.simulator.install import install

IS_REAL = "REAL_GPU" in os.environ


@pytest.fixture(autouse=True)
def gpu(fresh_defaults, monkeypatch):
    """The first GPU. The others are hidden."""
    if not IS_REAL:
        if platform.machine() != "x86_64":
            pytest.skip("The simulator switches between threads in x86-64 assembly.")
        install(monkeypatch)
    monkeypatch.setattr(devices, "may_have_gpus", lambda: True)
    monkeypatch.setattr(eager, "ELSEWHERE", [eager_gpu.run])
    discovery._survey.cache_clear()
    assert not discovery.survey().problem
    devices.local.visible_cards = [0]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", discovery.UNPROVEN)
        (first,) = devices.local.gpus
    yield first
    for opened in discovery._opened.values():
        opened.limit_memory(0)
    discovery._survey.cache_clear()


@pytest.fixture
def two_gpus():
    """With only one card, it poses as two."""
    if len(discovery.survey().cards) > 1:
        devices.local.visible_cards = [0, 1]
    else:
        devices.local.virtual_gpus[0] = [(4096, None, None)] * 2
    return devices.local.gpus


@pytest.fixture
def calls(monkeypatch):
    """Counts what GPUs are asked to do, and the bytes that are copied in and out."""
    counts = Counter()

    def count(owner, name, size=lambda *_: 1):
        method = getattr(owner, name)

        def counted(self, *arguments):
            counts[name] += size(*arguments)
            return method(self, *arguments)

        monkeypatch.setattr(owner, name, counted)

    for name in ("launch", "capture", "replay", "copy_between"):
        count(Gpu, name)
    count(Gpu, "copy_in", lambda _, array: array.nbytes)
    count(Gpu, "copy_out", lambda array, _: array.nbytes)
    count(blas.Blas, "multiply")
    return counts
