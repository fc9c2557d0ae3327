"""`tf.train.Server`: one task of a cluster."""

from __future__ import annotations

import base64
import importlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from headrace._src.core import devices, errors, locks, namespaces
from headrace._src.distribute import ray_cluster, rendezvous
from headrace._src.distribute.cluster_spec import ClusterSpec, addresses_of
from headrace._src.distribute.ray_cluster import Location
from headrace._src.distribute.task import Task
from headrace._src.formats.config import ConfigProto, ServerDef

_ELECTION_PAUSE = 0.05
_PROBES_AT_ONCE = 32

_servers: dict[tuple[str, int], Server] = {}
"""This process's, by address. A server lasts as long as its process."""
_election = locks.new_lock()


class Home(NamedTuple):
    """The task that a session's target names."""

    name: str
    addresses: dict[str, str]
    config: Any
    task: Task | None
    """Its state, if that is in this process."""


def cpu_count(config: Any) -> int:
    return max(config.device_count.get("CPU", 1), 1)


def alone(config: Any) -> Home:
    return Home(devices.LOCAL_TASK, {}, config, Task(devices.LOCAL_TASK))


def find(target: str) -> Home:
    if not target.startswith("grpc://"):
        problem = f"A session's target must be empty or grpc://host:port, but is {target!r}."
        raise errors.NotFoundError(None, None, problem)
    if (own := _servers.get(_canonical(target))) is not None:
        return Home(own._name, own._addresses, own._config, own._take_task())
    status = rendezvous.wait_for(target, "the session's target", awake=False)
    addresses = status["addresses"] | {status["task"]: target.removeprefix("grpc://")}
    config = ConfigProto.FromString(base64.b64decode(status["config"]))
    return Home(status["task"], addresses, config, None)


def _canonical(address: str) -> tuple[str, int]:
    host, port = rendezvous.split(address)
    return ray_cluster.LOOPBACK if host == "localhost" else host, port


def _only(choices: list[Any], argument: str) -> Any:
    if len(choices) != 1:
        raise ValueError(f"Give {argument}: the cluster has {choices}.")
    return choices[0]


def _server_def(cluster: Any, job: Any, index: Any, protocol: Any, config: Any) -> Any:
    made = ServerDef()
    if isinstance(cluster, ServerDef):
        made.MergeFrom(cluster)
    else:
        spec = ClusterSpec(cluster)
        job = _only(spec.jobs, "job_name") if job is None else job
        index = _only(spec.task_indices(job), "task_index") if index is None else index
        made.cluster.MergeFrom(spec.as_cluster_def())
        made.protocol = "grpc"
    given = {"job_name": job, "task_index": index, "protocol": protocol}
    for field, value in given.items():
        setattr(made, field, getattr(made, field) if value is None else value)
    if config is not None:
        made.default_session_config.MergeFromString(config.SerializeToString())
    return made


class Server:
    """Listens at its task's address, and keeps the task's state until its process ends."""

    def __init__(
        self,
        server_or_cluster_def: Any,
        job_name: str | None = None,
        task_index: int | None = None,
        protocol: str | None = None,
        config: Any = None,
        start: bool = True,
    ) -> None:
        made = _server_def(server_or_cluster_def, job_name, task_index, protocol, config)
        self.server_def, self._config = made, made.default_session_config
        if not made.protocol.startswith("grpc"):
            raise errors.NotFoundError(None, None, f"There is no protocol {made.protocol!r}.")
        cluster = ClusterSpec(made.cluster)
        host, port = rendezvous.split(cluster.task_address(made.job_name, made.task_index))
        self._name = devices.task_name(made.job_name, made.task_index)
        self._addresses = addresses_of(cluster)
        self._is_spread = not all(map(rendezvous.is_loopback, self._addresses.values()))
        if self._is_spread:
            ray_cluster.require_token()
        if len(self._addresses) > 1:
            ray_cluster.require_ray()
        self._listener = rendezvous.listen(f"{host}:{made.port or port}", self._is_spread)
        self._addresses[self._name] = f"{host}:{port or self._listener.getsockname()[1]}"
        self._status: rendezvous.Status = {
            "ray": None,
            "is_electing": False,
            "actor": None,
            "fault": None,
        }
        self._task: Task | None = None
        self._actor: Any = None
        self._is_in_actor = self._is_started = False
        self._lock = locks.new_lock()
        self._wanted, self._failed = threading.Event(), threading.Event()
        _servers[_canonical(self._addresses[self._name])] = self
        if start:
            self.start()

    @staticmethod
    def create_local_server(config: Any = None, start: bool = True) -> Server:
        """A cluster of one task. It needs Ray only if another process connects to it."""
        return Server({"localhost": ["localhost:0"]}, protocol="grpc", config=config, start=start)

    @property
    def target(self) -> str:
        return f"grpc://{self._addresses[self._name]}"

    def start(self) -> None:
        with self._lock:
            was_started, self._is_started = self._is_started, True
        if not was_started:
            rendezvous.serve(self._listener, self._describe)
            threading.Thread(target=self._live, name="headrace server", daemon=True).start()

    def join(self) -> None:
        """Serves other tasks until the process is stopped."""
        self._wanted.set()
        self._failed.wait()
        problem = f"{self._name} has stopped: {self._status['fault']}"
        raise errors.UnavailableError(None, None, problem)

    def _take_task(self) -> Task | None:
        """The task stays in this process, to save a session's messages, unless it has left."""
        with self._lock:
            if self._task is None and not self._is_in_actor:
                self._task = Task(self._name)
            return self._task

    def _describe(self, question: bytes) -> rendezvous.Status:
        if question == rendezvous.WAKE:
            self._wanted.set()
        config = base64.b64encode(self._config.SerializeToString()).decode()
        facts = {"task": self._name, "addresses": self._addresses, "config": config}
        if question == rendezvous.FILLED and (actor := self._actor) is not None:
            facts["is_filled"] = namespaces.deferred("distribute.actors:is_filled")(actor)
        return {**self._status, **facts, "cpus": cpu_count(self._config)}

    def _live(self) -> None:
        try:
            if len(self._addresses) == 1:
                self._wanted.wait()
            self._join_ray()
            ray_cluster.end_with_node(self._name)
            actors = importlib.import_module("headrace._src.distribute.actors")
            while self._wanted.wait():
                with self._lock:
                    self._is_in_actor = self._task is None
                self._status["actor"], self._actor = actors.start(
                    self._name, self._task, len(self._addresses)
                )
                actors.attend(self._actor, self._task)
                self._status["actor"] = self._actor = None
                self._wanted.clear()
        except Exception as error:
            self._status["fault"] = str(error) or type(error).__name__
            self._failed.set()

    def _join_ray(self) -> None:
        given = ray_cluster.launchers_head()
        while True:
            with _election:  # One process has one Ray, however many servers it has.
                try:
                    self._status["ray"] = location = given or ray_cluster.current() or self._elect()
                    self._status["is_electing"] = False
                    return ray_cluster.join(location)
                except ConnectionError:
                    if not location.is_ours:
                        raise
                    self._status["ray"] = given = None
            time.sleep(_ELECTION_PAUSE)

    def _elect(self) -> Location:
        """Finds the Ray that another task has, or starts one.

        A task says that it is electing before it looks at the others, so of two that start at once
        at least one sees the other. The one with the later name steps back.
        """
        peers = [address for name, address in self._addresses.items() if name != self._name]
        self._status["is_electing"] = True
        while True:
            was_electing = self._status["is_electing"]
            with ThreadPoolExecutor(_PROBES_AT_ONCE) as pool:
                answers = pool.map(lambda peer: rendezvous.ask(peer, rendezvous.LOOK), peers)
                statuses = [status for status in answers if status]
            if found := [status["ray"] for status in statuses if status["ray"]]:
                return Location(*found[0])
            rivals = [status["task"] for status in statuses if status["is_electing"]]
            if was_electing and not rivals:
                addresses = self._addresses.values()
                ip = rendezvous.own_ip(addresses) if self._is_spread else ray_cluster.LOOPBACK
                return ray_cluster.start_head(ip)
            self._status["is_electing"] = all(self._name < rival for rival in rivals)
            time.sleep(_ELECTION_PAUSE)
