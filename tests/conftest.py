import gc
import os
import signal
import zlib

import pytest

from headrace._src.core import devices, settings
from headrace._src.graph import default_graph, defaults, recording, seeds
from tests import outside

settings.behavior.eager = False  # Also for what is built as tests are collected.
if "REAL_GPU" not in os.environ:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""
devices.may_have_gpus = lambda: False  # But in tests/gpu.
# A shell has its background jobs ignore it, and the tests' children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_ignore_collect(collection_path, config):
    """tests/compat needs real TensorFlow, and each on_ray folder a network of its own."""
    if collection_path.name == "on_ray":
        return None if "IN_OWN_NETWORK" in os.environ else True
    if collection_path == config.rootpath / "tests" / "compat":
        named = (config.invocation_params.dir / arg.partition("::")[0] for arg in config.args)
        return None if any(path.is_relative_to(collection_path) for path in named) else True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("sampled") and zlib.crc32(item.name.encode()) % 3:
            item.add_marker("slow")
    # The longest go first, or one worker would end with them while the others stand idle.
    items.sort(key=lambda item: item.path.name != "test_on_ray.py")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        outside.require(*mark.args)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEADRACE_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def fresh_defaults():
    """Tests build graphs, unless they ask for `eager`."""
    recording.active.recorders.clear()
    defaults.sessions.items.clear()
    defaults.graphs.items.clear()
    default_graph.reset_default_graph()
    vars(devices.local).update(vars(devices.Local()))
    vars(settings.behavior).update(vars(settings.Behavior(eager=False)))


@pytest.fixture
def eager(fresh_defaults):
    """Runs a test in eager mode, as programs start."""
    settings.behavior.eager = True
    seeds.set_seed(None)


@pytest.fixture
def ctrl_c():
    """Makes SIGINT raise KeyboardInterrupt in the test's own code.

    Python drops an exception that is raised in a finalizer, so the signal must not come while
    earlier tests' garbage is being collected.
    """
    gc.disable()
    yield
    gc.enable()


@pytest.fixture(params=["never", "always"])
def jit(request, monkeypatch):
    """Runs a test in the interpreter, and again compiled."""
    monkeypatch.setenv("HEADRACE_JIT", request.param)
    return request.param
