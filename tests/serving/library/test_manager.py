import random
import sys
import threading
from concurrent.futures import Future, ThreadPoolExecutor

import pytest

from examples import custom_source
from headrace import errors, serving
from tests.serving.library.building import eventually, states


class Recorded(serving.Loader):
    """It is its own servable."""

    def __init__(self, name, events=None, memory=0, failures=0):
        self.name, self.memory, self.failures = name, memory, failures
        self.events, self.is_loaded = [] if events is None else events, False

    def estimate_memory(self):
        return self.memory

    def load(self):
        self.events.append(f"+{self.name}")
        self.failures -= 1
        if self.failures >= 0:
            raise ValueError("broken")
        self.is_loaded = True
        return self

    def unload(self, servable):
        self.events.append(f"-{self.name}")
        self.is_loaded = False


def serve(manager, version, loader, name="m"):
    manager.set_aspired_versions(name, {version: loader})
    assert manager.wait_until_available(name, version, 30)


@pytest.mark.parametrize(
    ("policy", "order"),
    [(serving.AvailabilityPreserving, "+1 +2 -1 -2"), (serving.ResourcePreserving, "+1 -1 +2 -2")],
)
def test_a_policy_orders_a_swap(policy, order):
    events = []
    with serving.Manager(policy()) as manager:
        serve(manager, 1, Recorded(1, events))
        serve(manager, 2, Recorded(2, events))
        eventually(lambda: states(manager) == {2: "AVAILABLE", 1: "END"})
    assert events == order.split()


def test_a_version_unloads_only_after_its_last_handle():
    with serving.Manager() as manager:
        serve(manager, 1, Recorded(1))
        first, dropped = manager.handle("m"), manager.handle("m")
        future = manager.handle("m").release_after(Future())
        items = manager.handle("m").release_after(iter("ab"))
        serve(manager, 2, Recorded(2))
        eventually(lambda: states(manager)[1] == "UNLOADING")
        with pytest.raises(errors.NotFoundError, match=r"for request: Specific\(m, 1\)"):
            manager.handle("m", 1)
        del dropped
        for release in (first.release, first.release, lambda: future.set_result(0), items.__next__):
            release()
            assert not manager.wait_until(lambda: states(manager)[1] == "END", 0.01)
        assert list(items) == ["b"]
        eventually(lambda: states(manager)[1] == "END")


def test_no_request_fails_or_meets_an_unloaded_version_in_100_swaps():
    done, interval = threading.Event(), sys.getswitchinterval()

    def request():
        seen = set()
        while not done.wait(1e-4):
            with manager.handle("m") as handle:
                seen.add(handle.version)
                done.wait(1e-4)
                assert handle.servable.is_loaded
        return seen

    with serving.Manager() as manager, ThreadPoolExecutor(3) as pool:
        serve(manager, 0, Recorded(0))
        clients = [pool.submit(request) for _ in range(3)]
        for version in range(1, 101):
            serve(manager, version % 7, Recorded(version))
            done.wait(0.002)
        done.set()
        assert len(set().union(*(client.result() for client in clients))) == 7
    assert sys.getswitchinterval() == interval


@pytest.mark.parametrize("policy", [serving.AvailabilityPreserving, serving.ResourcePreserving])
def test_whatever_is_announced_it_ends_with_the_last_announcement(policy):
    rng, events = random.Random(0), []
    loaders = [{n: Recorded((kind, n), events) for n in range(4)} for kind in "ab"]
    with serving.Manager(policy(), num_load_threads=2) as manager:
        for _ in range(20):
            for _ in range(rng.randrange(1, 5)):
                wanted = {n: rng.choice(loaders)[n] for n in range(4) if rng.random() < 0.5}
                manager.set_aspired_versions("m", wanted)
            names = {loader.name for loader in wanted.values()}
            every = [loader.name for group in loaders for loader in group.values()]

            def is_reached(names=names, every=every):
                held = {x: events.count(f"+{x}") - events.count(f"-{x}") for x in every}
                return held == {x: x in names for x in every} and not manager.is_loading("m")

            assert manager.wait_until(is_reached, 30)


@pytest.mark.parametrize(("failures", "end"), [(2, "AVAILABLE"), (3, "END")])
def test_a_load_is_retried_while_the_old_version_serves(failures, end):
    events = []
    with serving.Manager(max_num_load_retries=2, load_retry_seconds=0.01) as manager:
        serve(manager, 1, Recorded(1))
        manager.set_aspired_versions("m", {2: Recorded(2, events, failures=failures)})
        eventually(lambda: states(manager)[2] == end)
        assert events == ["+2"] * 3
        assert manager.handle("m").version == (1 if end == "END" else 2)
        assert manager.statuses("m", 2)[0].error_message == ("broken" if end == "END" else "")


def test_what_passes_the_budget_loads_once_there_is_room():
    with serving.Manager(memory_budget=100) as manager:
        serve(manager, 1, Recorded(1, memory=60), "first")
        manager.set_aspired_versions("m", {1: Recorded(1, memory=60)})
        eventually(lambda: manager.statuses("m")[0].error_code == errors.RESOURCE_EXHAUSTED)
        manager.set_aspired_versions("first", {})
        assert manager.wait_until_available("m", 1, 30)
        assert manager.reserved_memory == 60


def test_the_parts_of_a_model_go_together():
    events = []
    with serving.Manager(max_num_load_retries=0) as manager:
        serve(manager, 1, serving.CompositeLoader({"a": Recorded("a"), "b": Recorded("b")}))
        parts = {"a": Recorded("a", events), "b": Recorded("b", events, failures=1)}
        manager.set_aspired_versions("m", {2: serving.CompositeLoader(parts)})
        eventually(lambda: states(manager)[2] == "END")
        assert events == ["+a", "+b", "-a"]
        assert [part.is_loaded for part in manager.handle("m").servable.values()] == [True, True]
        manager.set_aspired_versions("other", {1: Recorded(1), 5: Recorded(5)})
        eventually(lambda: not manager.is_loading("other"))
        assert [handle.version for handle in manager.handles(["m", "other"])] == [1, 1]


def test_the_example_source_builds_each_version_on_the_last(capsys):
    custom_source.main()
    lines = capsys.readouterr().out.splitlines()
    assert lines[::2] == [f"Version {n} reads 1 of the log's rows." for n in (1, 2, 3)]
    assert lines[3::2] == ["{'tea': b'3', 'cake': b'5'}", "{'tea': None, 'cake': b'5'}"]
