"""A session's master: it places each step, cuts it into parts, and registers them once.

It runs in the client's process. So does the client's own task, unless another process came first.
"""

from __future__ import annotations

import copy
import functools
import itertools
import weakref
from collections import Counter
from collections.abc import Callable, Container, Hashable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

from headrace._src.compiler import placement
from headrace._src.compiler.instruction import ControlInstruction, Schedule
from headrace._src.compiler.places import NO_GPUS
from headrace._src.core import devices, locks, text
from headrace._src.distribute import gate, holding, partitioning, placer, reads, server
from headrace._src.distribute.links import CLIENT, Link, LinkedPart, SessionLink
from headrace._src.distribute.partitioning import Part
from headrace._src.distribute.placer import Owners, Placer
from headrace._src.distribute.remote_cells import RemoteCell
from headrace._src.distribute.split_plan import LocalPart, Routes, SplitPlan
from headrace._src.distribute.task import Registration, Task
from headrace._src.frontend import hardware
from headrace._src.graph.cells import Cell
from headrace._src.graph.graph import Graph
from headrace._src.graph.operation import Operation
from headrace._src.graph.sharing import shared_name
from headrace._src.graph.tensor import Tensor
from headrace._src.runtime import control
from headrace._src.runtime.plan import Plan, make_plan

NO_TASK = "/job:_client/replica:0/task:0"
"""The name of a client that is not one of the cluster's tasks."""

_sessions = itertools.count()


class Master:
    """A Session's executor, for a cluster's `target` or, with none, for several CPU devices."""

    def __init__(self, target: str | server.Home, config: Any) -> None:
        if isinstance(target, str):
            target = server.find(target) if target else server.alone(config)
        home = target
        config = home.config if config is None else config
        self._task = home.task or Task(NO_TASK)
        self._key = CLIENT, next(_sessions)
        self._isolated = config.isolate_session_state
        threads = config.intra_op_parallelism_threads or home.config.intra_op_parallelism_threads
        self._task.open(self._key, threads)
        self._session = self._task.session(self._key)
        self._links = {
            name: SessionLink(Link.to(name, address), self._key, threads)
            for name, address in home.addresses.items()
            if name != self._task.name and _passes(name, home.name, config.device_filters)
        }
        self._gates = _Gates(self._task, self._links)
        tasks = [home.name, *(name for name in self._links if name != home.name)]
        count_cpus = functools.partial(_count_cpus, home, self._links)
        self._gpus = hardware.gpus_for(config) if home.task else NO_GPUS
        soft, gpu_count = config.allow_soft_placement, len(self._gpus.every)
        self.devices = placement.DeviceSet(soft, tasks, count_cpus, gpu_count)
        client = devices.cpus_of(self._task.name, 1)[0]
        self._placer = Placer(self.devices, client, config.log_device_placement)
        self.placed = self._placer.placed
        self._private_keys: dict[Operation, int] = {}
        self._key_numbers = itertools.count()
        self._bound: dict[Operation, Hashable] = {}
        self._copies: dict[tuple[Operation, str], Operation] = {}
        self._lock = locks.new_lock()
        self._dropped = weakref.finalize(self, _release, self._task, self._key, self._links)
        self._dropped.atexit = False

    def plan(
        self, feeds: Sequence[Tensor], fetches: Sequence[Tensor], targets: Sequence[Operation]
    ) -> Plan:
        return make_plan(self._plan, feeds, fetches, targets)

    def _plan(self, schedule: Schedule) -> Plan:
        owners = dict(schedule.states)
        with self._lock:
            plan = self._split(schedule, owners)
            if writers := self._writers(plan, owners):
                plan.updater = holding.Updater(self._key, writers, self._gates)
        return plan

    def cell(self, variable: Operation) -> Cell | None:
        """Where a variable is kept, if that is in this process."""
        with self._lock:
            device = self._placer.state_device(variable)
            if devices.task_of(device) != self._task.name:
                return None
            return self._session.cell(self._key_of(variable), variable, device)

    def bind(self, variable: Operation, cell: Cell) -> None:
        """Makes a variable op mean a cell that exists already, here or on a task."""
        with self._lock:
            if isinstance(cell, RemoteCell):
                self.placed[variable], self._bound[variable] = cell.device, cell.key
            else:
                self.placed[variable] = devices.cpus_of(self._task.name, 1)[0]
                self._bound[variable] = cell
                self._session.bind(cell)

    def forget(self, graphs: Container[Graph]) -> None:
        """Lets go of these graphs' ops. The plans that have been made go on working."""
        with self._lock:
            for table in (self.placed, self._private_keys, self._bound):
                for op in [op for op in table if op.graph in graphs]:
                    del table[op]
            self._copies = {key: x for key, x in self._copies.items() if x.graph not in graphs}

    def holding(self, plan: SplitPlan) -> AbstractContextManager[None]:
        """A block in which no update is partly made to the variables that `plan` reads."""
        return self.holding_at({part.device for part in plan.parts if part.schedule.states})

    def holding_at(self, places: set[str]) -> AbstractContextManager[None]:
        return holding.holding(self._key, set(map(devices.task_of, places)), self._gates)

    def connect(self, task: str) -> None:
        """Meets a task now, and not when a step first needs it."""
        self._links[task].connection()

    def close(self) -> None:
        self._dropped()
        for link in self._links.values():
            link.flush()

    def _split(self, schedule: Schedule, owners: dict[int, Operation]) -> SplitPlan:
        placed, driven = self._placer.place(schedule, owners)
        for instruction, device in list(placed.items()):
            if isinstance(instruction, ControlInstruction) and instruction not in driven:
                placed |= self._copy_variables(schedule, owners, instruction, device)
        reads.gather_in_place(schedule, placed)
        reads.read_once(schedule, placed)
        parts = partitioning.cut(schedule, placed, driven, self._task.name)
        away = {part for part in parts if devices.task_of(part.device) != self._task.name}
        routes = Routes(schedule, parts, away)
        remote = {part: self._remote(schedule, owners, part, routes) for part in away}
        local = {
            part: self._driven(part, owners)
            if part.is_driven
            else self._session.plan(
                part.device, part.schedule, self._keys(part, owners), self._gpus
            ).compute_from
            for part in parts
            if part not in away
        }
        return SplitPlan(schedule, local, remote, parts, routes, self._session.closing)

    def _writers(self, plan: SplitPlan, owners: Owners) -> Counter[str]:
        """How many parts write variables on each task."""
        counts: Counter[str] = Counter()
        for part in plan.parts:
            if part.is_driven:
                for owner in gate.written_variables(part.schedule.instructions, owners):
                    counts[devices.task_of(self._placer.state_device(owner))] = holding.UNCOUNTED
            elif gate.written_variables(part.schedule.instructions, owners):
                counts[devices.task_of(part.device)] += 1
        return counts

    def _copy_variables(
        self,
        schedule: Schedule,
        owners: dict[int, Operation],
        loop: ControlInstruction,
        device: str,
    ) -> dict[Any, str]:
        """A loop reads another device's variables once, before it starts, and so compiles whole."""
        placed: dict[Any, str] = {}
        for variable, slot in placer.copied_states(loop, owners).items():
            if (source := self._placer.state_device(variable)) != device:
                twin = self._copies.setdefault((variable, device), copy.copy(variable))
                self._private_keys.setdefault(twin, next(self._key_numbers))
                read, write = reads.give_copy(schedule, loop, slot, twin)
                owners[write.inputs[0]] = twin
                placed |= {read: source, write: device}
        return placed

    def _keys(self, part: Part, owners: Owners) -> dict[int, Hashable]:
        """Also names each state by its owner, where a body knew it only as a parameter."""
        part.schedule.states = {slot: owners[slot] for slot in part.schedule.states}
        return {slot: self._key_of(op) for slot, op in part.schedule.states.items()}

    def _key_of(self, op: Operation) -> Hashable:
        if op in self._bound:
            return self._bound[op]
        name = None if op in self._private_keys else shared_name(op, across_sessions=True)
        if name is None:
            return self._private_keys.setdefault(op, next(self._key_numbers))
        return tuple(name) if self._isolated else name

    def _remote(self, whole: Schedule, owners: Owners, part: Part, routes: Routes) -> LinkedPart:
        keys = self._keys(part, owners)
        receives = [routes.slots[source, part] for source in routes.sources(part)]
        targets = routes.targets(part)
        sends = [routes.slots[part, target] for target in targets]
        reply = targets.index(None) if None in targets else None
        registration = Registration(part.device, part.schedule, keys, receives, sends, reply)
        others = set(whole.instructions) - set(part.schedule.instructions)
        return LinkedPart(self._links[devices.task_of(part.device)], registration, others)

    def _driven(self, part: Part, owners: Owners) -> LocalPart:
        (instruction,) = part.schedule.instructions
        assert isinstance(instruction, ControlInstruction)
        bodies = [
            self._split(x.schedule, dict(placer.owners_in(x, instruction, owners))).compute
            for x in instruction.subroutines
        ]
        closing = self._session.closing

        def drive(received: Mapping[int, Any], deadline: float | None) -> dict[int, Any]:
            known = {**part.schedule.constants, **received}
            inputs = list(map(known.get, instruction.inputs))
            results = control.run(instruction, bodies, inputs, deadline, closing)
            return dict(zip(instruction.outputs, results, strict=True))

        return drive


class _Gates:
    def __init__(self, own: Task, links: Mapping[str, SessionLink]) -> None:
        self._own, self._links = own, links

    def send(self, task: str, *message: Any) -> Callable[[], Any]:
        if task == self._own.name:
            return functools.partial(self._own.at_gate, *message)
        return self._links[task].connection().send("at_gate", *message).result

    def tell(self, task: str, *message: Any) -> None:
        if task == self._own.name:
            self._own.at_gate(*message)
        else:
            self._links[task].tell("at_gate", *message)


def _passes(task: str, home: str, filters: Sequence[str]) -> bool:
    requests = [devices.task_of(devices.merge("", request)) for request in filters]
    return task == home or not requests or any(devices.matches(x, task) for x in requests)


def _count_cpus(home: server.Home, links: Mapping[str, SessionLink], task: str, ask: bool) -> int:
    if task == home.name:
        return server.cpu_count(home.config)
    return links[task].link.count_cpus(ask)


def _release(task: Task, key: tuple[str, int], links: Mapping[str, SessionLink]) -> None:
    task.close(key)
    for link in links.values():
        link.release()


def reset(target: str, containers: Sequence[Any] | None, config: Any) -> None:
    if not target:
        return  # Each session without a cluster has state of its own.
    home = server.find(target)
    names = [text.as_text(container) for container in containers or [""]]
    for name, address in home.addresses.items():
        if name == home.name and home.task is not None:
            home.task.reset(names)
        elif _passes(name, home.name, getattr(config, "device_filters", ())):
            Link.to(name, address).connection().ask("reset", names)
