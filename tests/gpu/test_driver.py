"""What a real driver and CuPy may refuse, acted out in the simulator."""

import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.backends.cuda.executable import GpuExecutable
from headrace._src.runtime import transfers
from tests.gpu.conftest import IS_REAL
from tests.gpu.simulator import cupy
from tests.programs import traced

pytestmark = pytest.mark.skipif(IS_REAL, reason="They break the simulated driver.")

X = np.arange(9, dtype="float32").reshape(3, 3)


def square_and_add(gpu, number):
    return GpuExecutable(traced(lambda x: [x @ x + number], X), gpu)


def out_of_memory(*_):
    error = RuntimeError("CUDA_ERROR_OUT_OF_MEMORY: out of memory")
    error.status = 2
    raise error


def spoilt_captures(monkeypatch):
    begin = cupy.Stream.begin_capture

    def begin_spoilt(stream):
        begin(stream)
        stream.is_spoilt = True

    monkeypatch.setattr(cupy.Stream, "begin_capture", begin_spoilt)


def no_room_for_graphs(monkeypatch):
    monkeypatch.setattr(cupy.Graph, "__init__", out_of_memory)


@pytest.mark.parametrize("fault", [spoilt_captures, no_room_for_graphs])
def test_a_step_runs_without_its_graph_until_there_can_be_one(fault, gpu, calls):
    executable = square_and_add(gpu, 1)
    with pytest.MonkeyPatch.context() as patch:
        fault(patch)
        for _ in range(3):
            np.testing.assert_array_equal(executable.run([X], None)[0], X @ X + 1)
    assert calls["capture"] and not calls["replay"]
    np.testing.assert_array_equal(executable.run([X], None)[0], X @ X + 1)
    assert calls["replay"]


def test_modules_and_graphs_are_destroyed_only_by_a_thread_that_has_the_gpu(gpu):
    executables, devices = [square_and_add(gpu, 1234)], []
    for _ in range(2):
        executables[0].run([X], None)
    (graphs,) = executables[0]._graphs.values()
    for handle in (*executables[0]._kernels.values(), *graphs.values()):
        weakref.finalize(handle.resource, lambda: devices.append(cupy.driver.ctxGetCurrent()))
    del graphs, handle
    with ThreadPoolExecutor(1) as new_thread:
        new_thread.submit(executables.clear).result()
    assert devices == []
    gpu.used_bytes()
    assert devices == [1, 1]


def test_the_pool_makes_room_for_a_module(gpu, monkeypatch):
    load = cupy.Module.load
    monkeypatch.setattr(cupy.Module, "load", out_of_memory)
    with pytest.raises(tf.errors.ResourceExhaustedError, match="CUDA_ERROR_OUT_OF_MEMORY"):
        square_and_add(gpu, 2345)
    monkeypatch.setattr(
        cupy.MemoryPool, "free_all_blocks", lambda _: monkeypatch.setattr(cupy.Module, "load", load)
    )
    np.testing.assert_array_equal(square_and_add(gpu, 2345).run([X], None)[0], X @ X + 2345)


def test_a_limit_takes_back_the_pools_spare_blocks(gpu, monkeypatch):
    freed_on = []
    monkeypatch.setattr(
        cupy.MemoryPool, "free_all_blocks", lambda _: freed_on.append(cupy.runtime.getDevice())
    )
    gpu.limit_memory(1 << 20)
    assert freed_on == [gpu.card.ordinal]


def test_two_stages_can_download_one_slot_at_once(gpu):
    class DownloadedMeanwhile(list):
        def __getitem__(self, slot):
            value, self[slot] = super().__getitem__(slot), X
            return value

    slots = DownloadedMeanwhile([gpu.put(X)])
    transfers.download(slots, [0])
    np.testing.assert_array_equal(*slots, X)
