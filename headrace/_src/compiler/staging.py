"""Cutting a schedule into as few stages as it allows: native ones, with host ones between.

Most steps are one native stage. A cut falls at an op that does not compile, at an op whose
output's shape depends on a value that the step itself computes, and between two devices.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

from headrace._src.compiler.instruction import Instruction, Schedule, static_slots
from headrace._src.compiler.places import Place
from headrace._src.graph.registry import Effect

Edges = list[tuple[Instruction, int]]
"""What an instruction follows, and whether by a whole stage (1) or not (0)."""

_HANDING_ON = ("ReadVariableOp", "Identity", "NoOp")


@dataclass
class Stage:
    instructions: list[Instruction]
    native: bool
    inputs: list[int]
    """The slots of the arrays that it takes from feeds and earlier stages."""
    static_inputs: list[int]
    """Those of the inputs whose values, and not just shapes, compiled code is specialised on."""
    states: list[int]
    outputs: list[int]
    spent: list[int]
    """The inputs that nothing needs afterwards."""
    level: int = 0
    """Stages of one level do not depend on each other."""
    gpu: int | None = None
    """Which GPU it is for, if it is native and for one."""

    @property
    def name(self) -> str:
        """What a profile calls it."""
        count = len(self.instructions)
        return f"{count} ops, up to " * (count > 1) + self.instructions[-1].op.name


def make_stages(
    schedule: Schedule,
    untraceable: Collection[Instruction] = (),
    places: Mapping[Instruction, Place] = {},
) -> list[Stage]:
    """A tensor list has one form in compiled code and another outside, so none may cross a cut."""
    edges = dict(edges_of(schedule))
    on_host = {instruction for instruction in edges if not instruction.compiles} | {*untraceable}
    sharing, apart = _sharing_lists(schedule), _kept_apart(edges, places)
    for instruction, place in apart.items():
        edges[instruction] = [(x, gap or int(apart[x] != place)) for x, gap in edges[instruction]]
    while True:
        stages = _cut(schedule, _levels(edges, on_host, sharing), apart)
        passed = {slot for stage in stages if stage.native for slot in stage.inputs + stage.outputs}
        if not (crossing := passed & schedule.lists):
            return stages
        on_host.update(i for i in edges if crossing.intersection(i.inputs + i.outputs))


def _kept_apart(
    instructions: Collection[Instruction], places: Mapping[Instruction, Place]
) -> dict[Instruction, Place]:
    """With several GPUs, what asks for the first is apart from what goes there unasked.

    The first replica of a model is then a stage like the others, and runs beside them.
    """
    own = {i: places[i] for i in instructions} if places else {}
    has_several = len({place.gpu for place in own.values()} - {None}) > 1
    return own if has_several else {i: Place(place.gpu) for i, place in own.items()}


def why_on_host(stage: Stage) -> str:
    """For those of a host stage's instructions that would compile by themselves."""
    if all(instruction.definition.name in _HANDING_ON for instruction in stage.instructions):
        return "it only hands a value on"
    return "it shares a tensor list with an op on the host"


def _sharing_lists(schedule: Schedule) -> list[list[Instruction]]:
    """The groups of instructions that pass lists to each other, and so are best kept together."""
    leaders = {slot: slot for slot in schedule.lists}

    def leader(slot: int) -> int:
        while leaders[slot] != slot:
            leaders[slot] = leaders[leaders[slot]]
            slot = leaders[slot]
        return slot

    touched = {i: schedule.lists.intersection(i.inputs + i.outputs) for i in schedule.instructions}
    for slots in filter(None, touched.values()):
        leaders.update(dict.fromkeys([leader(slot) for slot in slots], leader(min(slots))))
    groups: dict[int, list[Instruction]] = defaultdict(list)
    for instruction, slots in touched.items():
        if slots:
            groups[leader(min(slots))].append(instruction)
    return list(groups.values())


def _cut(
    schedule: Schedule, levels: dict[Instruction, int], places: Mapping[Instruction, Place]
) -> list[Stage]:
    groups: dict[tuple[int, Place | None], list[Instruction]] = defaultdict(list)
    for instruction in schedule.instructions:
        level = levels[instruction]
        groups[level, None if level % 2 else places.get(instruction)].append(instruction)
    stages: list[Stage] = []
    needed_later = set(schedule.fetches)
    for (level, place), group in sorted(groups.items(), key=lambda item: -item[0][0]):
        gpu = place.gpu if place else None
        # Compiled code would copy the variables that it hands on, where the interpreter shares.
        hands_on = stages and gpu is None and all(i.definition.name in _HANDING_ON for i in group)
        native = level % 2 == 0 and not hands_on
        stages.append(_stage(group, native, schedule, needed_later))
        stages[-1].level, stages[-1].gpu = level, gpu
        needed_later.update(stages[-1].inputs)
    return stages[::-1]


def _levels(
    edges: dict[Instruction, Edges], on_host: set[Instruction], sharing: list[list[Instruction]]
) -> dict[Instruction, int]:
    """Each instruction's stage number: even if it is native, and odd if not."""
    levels: dict[Instruction, int] = {}
    for instruction, sources in edges.items():
        level = max((levels[source] + gap for source, gap in sources), default=0)
        levels[instruction] = level + (level % 2 != (instruction in on_host))
    # Native work moves as late as it can, so that values are not made early only to be passed on.
    last = max((level for level in levels.values() if level % 2 == 0), default=0)
    latest = dict.fromkeys(levels, last)
    for group in sharing:
        latest.update(dict.fromkeys(group, min(last, max(levels[member] for member in group))))
    for instruction in reversed(edges):
        if levels[instruction] % 2 == 0:
            levels[instruction] = latest[instruction] // 2 * 2
        for source, gap in edges[instruction]:
            latest[source] = min(latest[source], levels[instruction] - gap)
    return levels


def edges_of(
    schedule: Schedule, unordered: Collection[int] = ()
) -> Iterator[tuple[Instruction, Edges]]:
    """Those that use the same state keep their order, unless it is among the `unordered` slots."""
    counts = (n for n, t in enumerate(schedule.feeds) if t.dtype.is_integer and t.spec.shape == ())
    known_when_traced = {*schedule.constants, *counts}
    seen: set[Instruction] = set()
    producers: dict[int, Instruction] = {}
    last_write: dict[int, list[Instruction]] = defaultdict(list)
    reads_since: dict[int, list[Instruction]] = defaultdict(list)
    for instruction in schedule.instructions:
        sources = [
            *instruction.after,
            *(producers[s] for s in instruction.inputs if s in producers),
        ]
        for state in (slot for slot in instruction.states if slot not in unordered):
            sources += last_write[state]
            if state in instruction.written_states:
                sources += reads_since.pop(state, [])
                last_write[state] = [instruction]
            else:
                reads_since[state].append(instruction)
        computed = (set(instruction.static_inputs) - known_when_traced) & producers.keys()
        edges = [(source, 0) for source in sources if source in seen]
        yield instruction, edges + [(producers[slot], 1) for slot in computed]
        definition = instruction.definition
        folds = (
            definition.effect is Effect.PURE
            and definition.compiles
            and known_when_traced.issuperset(instruction.inputs)
        )
        if folds or definition.reads_shape_only:
            known_when_traced.update(instruction.outputs)
        seen.add(instruction)
        producers.update(dict.fromkeys(instruction.outputs, instruction))


def _stage(
    instructions: list[Instruction], native: bool, schedule: Schedule, needed_later: set[int]
) -> Stage:
    made = {slot for instruction in instructions for slot in instruction.outputs}
    used = {slot for instruction in instructions for slot in instruction.inputs}
    inputs = used - made - schedule.constants.keys() - schedule.states.keys()
    return Stage(
        instructions,
        native,
        inputs=sorted(inputs),
        static_inputs=sorted(inputs & static_slots(instructions, schedule.lists)),
        states=sorted(used & schedule.states.keys()),
        outputs=sorted(made & needed_later),
        spent=sorted(inputs - needed_later),
    )
