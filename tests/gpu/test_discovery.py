"""What is said when a GPU is there, and when it is not."""

import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.backends.cuda import blas, discovery
from headrace._src.cli import devices as command
from headrace._src.core import devices
from headrace._src.frontend import eager_gpu
from headrace._src.graph import eager as eager_ops
from tests.gpu.conftest import IS_REAL
from tests.gpu.simulator import cupy

pytestmark = pytest.mark.skipif(IS_REAL, reason="They break the simulated driver.")


def forget():
    devices._warn_once.cache_clear()
    for name in ("_survey", "_trial_fault", "_posing_as", "_warn_of_no_proof"):
        getattr(discovery, name).cache_clear()


@pytest.fixture(autouse=True)
def afresh(gpu, monkeypatch):
    monkeypatch.setattr(discovery, "_opened", {})
    devices.local.visible_cards = None
    forget()
    yield
    forget()


def failing_driver(monkeypatch, status, version=0):
    def count():
        error = RuntimeError("cudaErrorUnknown: unknown error")
        error.status = status
        raise error

    monkeypatch.setattr(cupy.runtime, "getDeviceCount", count)
    monkeypatch.setattr(cupy.runtime, "driverGetVersion", lambda: version, raising=False)


def old_cards(monkeypatch, major):
    card = {"name": b"Old", "major": major, "minor": 0, "totalGlobalMem": 1 << 30}
    monkeypatch.setattr(cupy.runtime, "getDeviceProperties", lambda _: card)


FAULTS = {
    "there is no NVIDIA driver": lambda patch: failing_driver(patch, 35),
    "is for CUDA 12.4, and this CuPy needs 13": lambda patch: failing_driver(patch, 35, 12040),
    "the driver shows no GPU": lambda patch: failing_driver(patch, 100),
    "CUDA does not start .cudaErrorUnknown": lambda patch: failing_driver(patch, 999),
    "CuPy does not load": lambda patch: patch.setitem(sys.modules, "cupy", None),
    "Old is older than compute capability 7.0": lambda patch: old_cards(patch, 6),
    "dropped Old, which needs the cuda12 extra": lambda patch: old_cards(patch, 7),
}


@pytest.mark.parametrize("reason", FAULTS)
def test_the_cpu_works_quietly_unless_a_gpu_is_asked_for(reason, monkeypatch, capfd):
    FAULTS[reason](monkeypatch)
    with tf.device("/gpu:0"):
        asked = tf.constant(1) + tf.constant(2)
    assert len(tf.config.list_physical_devices()) == 1
    assert tf.Session().run(tf.constant(1) + tf.constant(1)) == 2
    assert capfd.readouterr() == ("", "")
    with pytest.raises(tf.errors.InvalidArgumentError, match=reason):
        tf.Session().run(asked)
    with pytest.warns(RuntimeWarning, match=reason):
        assert tf.Session(config=tf.ConfigProto(allow_soft_placement=True)).run(asked) == 3
    devices._warn_once.cache_clear()
    with pytest.warns(RuntimeWarning, match=reason):
        assert tf.config.list_physical_devices("GPU") == []
    command.show()
    assert reason.split(" .")[0] in capfd.readouterr().out


@pytest.mark.parametrize("fault", ["a trial gave a wrong result", "a trial failed"])
def test_a_gpu_that_fails_its_trial_is_not_used(fault, monkeypatch, capsys):
    if "wrong" in fault:
        monkeypatch.setattr(blas.Blas, "multiply", lambda *_: None)
    else:
        monkeypatch.setattr(blas, "library", types.SimpleNamespace)
    with pytest.warns(RuntimeWarning, match=f"Simulated is not in use, because {fault}"):
        session = tf.Session()
    assert (session.run(tf.eye(2) @ tf.eye(2)) == np.eye(2)).all()
    command.show()
    assert fault in capsys.readouterr().out


def test_it_warns_once_that_it_has_not_run_on_a_real_gpu(capsys):
    with pytest.warns(RuntimeWarning, match="has not been run on a real GPU") as caught:
        tf.Session(), tf.Session()
    assert len(caught) == 1
    command.show()
    _, first, second, note = capsys.readouterr().out.splitlines()
    assert first == "GPU:0  Simulated, compute capability 8.0, 4.0 GiB"
    assert (second[:5], note) == ("GPU:1", discovery.UNPROVEN)


@pytest.mark.filterwarnings("ignore:headrace's CUDA")
def test_cuda_starts_on_no_gpu_but_the_one_that_a_session_lists():
    cupy.contexts.clear()
    config = tf.ConfigProto(gpu_options={"visible_device_list": "1"})
    with tf.device("/gpu:0"):
        y = (x := tf.placeholder(tf.float32)) + 1
    with ThreadPoolExecutor(1) as new_thread:
        session = new_thread.submit(tf.Session, graph=y.graph, config=config).result()
        assert new_thread.submit(session.run, y, {x: 1}).result() == 2
    assert cupy.contexts == {1}


@pytest.mark.parametrize("has_driver", [False, True])
def test_eager_ops_look_for_a_gpu_once(has_driver, eager, monkeypatch):
    if not has_driver:
        failing_driver(monkeypatch, 35)
    eager_ops.ELSEWHERE[:] = [eager_gpu.run_first]
    assert tf.constant(1) + 1 == 2
    assert eager_ops.ELSEWHERE == [eager_gpu.run] * has_driver


def test_a_forked_child_is_told_to_spawn(gpu, monkeypatch):
    monkeypatch.setattr(gpu, "_process", 0)
    with pytest.raises(tf.errors.FailedPreconditionError, match="after a fork"):
        gpu.put(np.zeros(1))
