"""Decorators that choose whether a test runs eagerly, in a graph, or both ways."""

from __future__ import annotations

import functools
import unittest
from collections.abc import Callable
from typing import Any

from headrace._src.core.settings import behavior
from headrace._src.graph import defaults, seeds
from headrace._src.graph.graph import Graph
from headrace._src.tf1.internals import contexts
from headrace._src.tf1.testing.case import SEED

Test = Callable[..., Any]


def _on_each_test(decorate: Callable[[Test], Test]) -> Callable[..., Any]:
    """Makes a decorator of a test one of a class of tests too."""

    def decorator(func: Any = None) -> Any:
        if func is None:
            return decorator
        if not isinstance(func, type):
            return functools.wraps(func)(decorate(func))
        for name in unittest.defaultTestLoader.getTestCaseNames(func):
            if name != "test_session":
                setattr(func, name, decorator(getattr(func, name)))
        return func

    return decorator


@_on_each_test
def run_deprecated_v1(test: Test) -> Test:
    """Runs a test in a graph."""

    def in_graph(*args: Any, **kwargs: Any) -> None:
        with contexts.graph_mode():
            test(*args, **kwargs)

    return in_graph


def run_in_graph_and_eager_modes(
    func: Any = None, config: Any = None, use_gpu: bool = True, reset_test: bool = True
) -> Any:
    """Runs a test in a new graph with a default session, and then eagerly."""

    @_on_each_test
    def decorate(test: Test) -> Test:
        def both_ways(self: Any, *args: Any, **kwargs: Any) -> None:
            with self.session(Graph(), config):
                seeds.set_seed(SEED)
                test(self, *args, **kwargs)
            self.tearDown()
            self._folder = None
            self.setUp()
            with contexts.eager_mode():
                test(self, *args, **kwargs)

        return both_ways

    return decorate(func)


def _only_under(eager: bool) -> Callable[..., Any]:
    def only(reason: Any = None, func: Any = None) -> Any:
        @_on_each_test
        def decorate(test: Test) -> Test:
            def if_it_applies(self: Any, *args: Any, **kwargs: Any) -> None:
                if eager not in (behavior.eager, defaults.executing_eagerly()):
                    self.skipTest(reason if isinstance(reason, str) else "For the other API.")
                test(self, *args, **kwargs)

            return if_it_applies

        return decorate(reason if callable(reason) else func)

    return only


run_v1_only = _only_under(eager=False)
run_v2_only = _only_under(eager=True)


def disable_with_predicate(pred: Callable[[], Any], skip_message: str) -> Callable[..., Any]:
    """Skips a test if `pred()` is true when it is about to run."""

    def decorate(test: Test) -> Test:
        def unless(self: Any, *args: Any, **kwargs: Any) -> None:
            if pred():
                self.skipTest(skip_message)
            test(self, *args, **kwargs)

        return unless

    return _on_each_test(decorate)
