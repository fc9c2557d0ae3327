"""`tf.test.TestCase`: a fresh seeded graph for each test, its sessions, threads and folder."""

# ruff: noqa: N802
from __future__ import annotations

import functools
import os
import random
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import numpy as np
from absl.testing import absltest

from headrace._src.core import nest
from headrace._src.formats.config import ConfigProto
from headrace._src.frontend.session import Session
from headrace._src.graph import defaults, seeds
from headrace._src.graph.default_graph import reset_default_graph
from headrace._src.graph.graph import Graph
from headrace._src.tf1.testing.assertions import Assertions

SEED = 87654321


@functools.cache
def _process_folder() -> tempfile.TemporaryDirectory[str]:
    """Removed when the process ends."""
    return tempfile.TemporaryDirectory(dir=os.environ.get("TEST_TMPDIR"))


def get_temp_dir() -> str:
    """A folder that lasts as long as this process."""
    return _process_folder().name


def _eager_value(value: Any) -> Any:
    if hasattr(value, "_fetched"):
        return value._fetched([_eager_value(part) for part in value._components()])
    if hasattr(value, "numpy"):
        return value.numpy()
    return nest.map_leaves(_eager_value, value()) if callable(value) else value


class _EagerSession:
    """Lets a test that was written for a session run eagerly."""

    def run(self, fetches: Any, feed_dict: Any = None) -> Any:
        if feed_dict:
            raise RuntimeError("Nothing can be fed in eager mode.")
        return nest.map_leaves(_eager_value, fetches)


class _CheckedThread(threading.Thread):
    """A thread whose exception fails the test that joins it."""

    def __init__(self, test: absltest.TestCase, work: Callable[[], Any]) -> None:
        super().__init__()
        self._test, self._work = test, work
        self._error: Exception | None = None
        self._was_joined = False

    def run(self) -> None:
        try:
            self._work()
        except Exception as error:
            self._error = error

    def join(self, timeout: float | None = None) -> None:
        super().join(timeout)
        self._was_joined = True
        if self._error is not None:
            self._test.fail(f"Error in checkedThread: {self._error}")

    def check_termination(self) -> None:
        self._test.assertTrue(self._was_joined, "A checked thread was not joined.")


class _CapturedWrites:
    def __init__(self, path: str) -> None:
        self.capture_location = path

    def contents(self) -> str:
        with open(self.capture_location) as file:
            return file.read()


class TestCase(Assertions):
    """The base class of tests of TensorFlow programs."""

    _cached: tuple[Session, tuple[Any, ...]] | None = None
    _folder: str | None = None

    def __init__(self, methodName: str = "runTest") -> None:  # noqa: N803
        super().__init__(methodName)

    def setUp(self) -> None:
        super().setUp()
        self._ClearCachedSession()
        random.seed(SEED)
        np.random.seed(SEED)
        defaults.graphs.items.clear()  # A test that failed may have left its own there.
        reset_default_graph()
        seeds.set_seed(SEED)

    def _ClearCachedSession(self) -> None:
        if self._cached:
            self._cached[0].close()
        self._cached = None

    def get_temp_dir(self) -> str:
        """A folder of this test's own."""
        self._folder = self._folder or tempfile.mkdtemp(dir=get_temp_dir())
        return self._folder

    def evaluate(self, tensors: Any) -> Any:
        """The values of a nest of tensors, eagerly or in the default session or the cached one."""
        if defaults.executing_eagerly():
            return _EagerSession().run(tensors)
        if session := defaults.get_default_session():
            return session.run(tensors)
        with self.test_session() as session:
            return session.run(tensors)

    @contextmanager
    def session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> Iterator[Any]:
        """A new default session, which closes with the block."""
        if defaults.executing_eagerly() and graph is None:
            yield _EagerSession()
            return
        with _new_session(graph, config, force_gpu) as session, _as_default(session, force_gpu):
            yield session

    def cached_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> AbstractContextManager[Any]:
        """The one session of this test, as the default. It stays open after the block."""
        if defaults.executing_eagerly() and graph is None:
            return nullcontext(_EagerSession())
        if self._cached and self._cached[1] != (graph, config, force_gpu):
            raise ValueError("The cached session was made with other arguments. Use session().")
        return self._shared_session(graph, config, force_gpu)

    def test_session(
        self, graph: Any = None, config: Any = None, use_gpu: bool = True, force_gpu: bool = False
    ) -> AbstractContextManager[Any]:
        """`session` if given a graph, and otherwise `cached_session`."""
        if self._testMethodName == "test_session":
            self.skipTest("Not a test.")
        if graph is not None or defaults.executing_eagerly():
            return self.session(graph, config, use_gpu, force_gpu)
        return self._shared_session(graph, config, force_gpu)

    def _shared_session(self, graph: Any, config: Any, force_gpu: bool) -> Any:
        if self._cached is None:
            self._cached = _new_session(graph, config, force_gpu), (graph, config, force_gpu)
            self.addCleanup(self._ClearCachedSession)
        return _as_default(self._cached[0], force_gpu)

    def checkedThread(self, target: Any, args: Any = None, kwargs: Any = None) -> _CheckedThread:
        """A thread that must be joined, and that then fails the test if `target` raised."""
        thread = _CheckedThread(self, functools.partial(target, *(args or ()), **(kwargs or {})))
        self.addCleanup(thread.check_termination)
        return thread

    @contextmanager
    def captureWritesToStream(self, stream: Any) -> Iterator[_CapturedWrites]:
        """Redirects a stream's file descriptor. The result's `contents()` is what was written."""
        stream.flush()
        captured, path = tempfile.mkstemp(dir=self.get_temp_dir())
        original = os.dup(stream.fileno())
        os.dup2(captured, stream.fileno())
        try:
            yield _CapturedWrites(path)
        finally:
            stream.flush()
            os.dup2(original, stream.fileno())
            os.close(original)
            os.close(captured)


def _new_session(graph: Graph | None, config: Any, force_gpu: bool) -> Session:
    return Session(graph=graph, config=config or ConfigProto(allow_soft_placement=not force_gpu))


@contextmanager
def _as_default(session: Session, force_gpu: bool) -> Iterator[Session]:
    device = session.graph.device("/device:GPU:0") if force_gpu else nullcontext()
    with session.graph.as_default(), session.as_default(), device:
        yield session
