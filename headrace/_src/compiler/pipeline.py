"""The passes from a traced program to loop nests with a memory plan, in order.

HEADRACE_DISABLE takes the names of optional passes, to find the one at fault.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping
from functools import partial

from headrace._src.compiler import (
    control_rewrites,
    fusion,
    gpu_products,
    integer_products,
    integer_winograd,
    kernels,
    loop_sums,
    memory,
    narrowing,
    rewrites,
    sweeps,
    tiling,
    views,
    winograd,
)
from headrace._src.core import settings
from headrace._src.ir import build, control, nodes
from headrace._src.ir.nodes import Node, Program

Pass = Callable[[Program], Program]

_NEEDED = "expand_other_contractions"
_ORDER = (
    "drop_identities",
    "share_duplicates",
    # After sharing, since a gradient does better to transform an image again than to keep it.
    "use_winograd",
    "accumulate_in_place",
    "drop_unused_results",
    "narrow_products",
    "sum_after_loops",
    "use_integer_winograd",
    "use_integer_tiles",
    "sweep_in_blocks",
    "split_deep_contractions",
    "tile_contractions",
    _NEEDED,
    "split_long_reductions",
    "hoist_invariants",
)
OPTIONAL_PASSES = (
    *(name for name in _ORDER if name != _NEEDED),
    "fuse",
    "update_in_place",
    # These are choices that a back end makes as it writes a kernel.
    "prefetch",
    "turn_operands",
    "peel_edges",
)


def lower(program: Program, registers: tiling.Registers, threads: int = 1) -> memory.NativeStep:
    """The threads have a bearing on the memory that it takes, and never on its results."""
    return _lower(program, _passes_for_cpu(registers), threads)


def lower_for_gpu(program: Program) -> memory.NativeStep:
    return _lower(program, _passes_for_gpu(), threads=1)


def _lower(program: Program, own_passes: Mapping[str, Pass], threads: int) -> memory.NativeStep:
    disabled, passes = settings.disabled_passes(), {**_common_passes(), **own_passes}
    if unknown := disabled.difference(OPTIONAL_PASSES):
        known = ", ".join(OPTIONAL_PASSES)
        raise settings.SettingError(
            f"HEADRACE_DISABLE names {min(unknown)!r}, but the passes are {known}."
        )
    for name in _ORDER:
        if name in passes and name not in disabled:
            program = passes[name](program)
    step = _plan(program, disabled, threads)
    if settings.debug_level() >= 2:
        tasks = "\n".join(map(str, step.tasks))
        settings.debug(f"loop nests, with an arena of {step.arena_bytes} bytes\n{tasks}")
    return step


def _everywhere(rule: rewrites.Rule, *kinds: type[Node]) -> Pass:
    return partial(rewrites.rewrite, rule=rule, kinds=kinds)


def _common_passes() -> dict[str, Pass]:
    return {
        "drop_identities": _everywhere(rewrites.drop_identities, nodes.Map),
        "share_duplicates": _everywhere(rewrites.share_duplicates(), Node),
        "accumulate_in_place": _everywhere(control_rewrites.accumulate_in_place, nodes.Map),
        "drop_unused_results": control_rewrites.drop_unused_results,
        "narrow_products": partial(rewrites.in_every_body, run=narrowing.narrow_products),
        "sum_after_loops": _everywhere(loop_sums.sum_after_loops(), nodes.Control, nodes.Result),
        _NEEDED: _everywhere(_expand_contraction, nodes.Contract),
        "split_long_reductions": _everywhere(rewrites.split_long_reductions, nodes.Reduce),
        "hoist_invariants": _everywhere(control_rewrites.hoist_invariants, nodes.Control),
    }


def _passes_for_cpu(registers: tiling.Registers) -> dict[str, Pass]:
    def on_products(rule: Callable[..., Node]) -> Pass:
        return _everywhere(partial(rule, registers=registers), nodes.Contract)

    return {
        "use_winograd": _everywhere(winograd.use_winograd, nodes.Contract),
        "use_integer_winograd": on_products(integer_winograd.use_integer_winograd),
        "use_integer_tiles": on_products(integer_products.use_integer_tiles),
        "sweep_in_blocks": partial(rewrites.in_every_body, run=sweeps.sweep_in_blocks),
        "split_deep_contractions": on_products(tiling.split_deep_contractions),
        "tile_contractions": on_products(tiling.tile_contractions),
    }


def _passes_for_gpu() -> dict[str, Pass]:
    return {
        "split_deep_contractions": _everywhere(
            gpu_products.split_deep_contractions, nodes.Contract
        ),
        "tile_contractions": _everywhere(gpu_products.lay_out_contractions, nodes.Contract),
    }


def _plan(program: Program, disabled: frozenset[str], threads: int) -> memory.NativeStep:
    program = _with_distinct_outputs(_with_distinct_updates(program))
    fused = fusion.fuse(program, "fuse" not in disabled)
    nests = kernels.make_kernels(fused)
    tasks: list[memory.Task] = []
    for group in fused.groups:
        if isinstance(group.anchor, nodes.Control):
            bodies = [_plan(body, disabled, threads) for body in group.anchor.bodies]
            at_once = threads if _runs_shares_at_once(group.anchor, threads) else 1
            if isinstance(group.anchor, nodes.Sweep) and at_once == threads:
                for kernel, _ in bodies[0].kernels():
                    kernel.is_alone = True
            count = _iterations(group.anchor)
            tasks.append(memory.Call(group.anchor, bodies, group.operands, at_once, count))
        elif isinstance(group.anchor, nodes.Check):
            tasks.append(group.anchor)
        elif group in nests:
            tasks.append(nests[group])
    return memory.plan_memory(program, tasks, "update_in_place" not in disabled)


def _iterations(node: nodes.Control) -> int | None:
    count, is_exact = control.iterations_of(node) if node.repeats else (None, False)
    return count if is_exact else None


def _runs_shares_at_once(node: nodes.Control, threads: int) -> bool:
    """If a sweep would leave most threads idle, they share each kernel. A loop's are too small."""
    if not isinstance(node, nodes.Sweep):
        return False
    has_loop = any(isinstance(x, nodes.Control) for x in node.bodies[0].nodes())
    return has_loop or threads <= 2 * node.shares


def _with_distinct_updates(program: Program) -> Program:
    """Every new value is a write, and only one input's."""
    updates: dict[int, Node] = {}
    taken: set[Node] = set()
    read = set(program.inputs_read())
    for position, value in program.updates.items():
        node = views.without_reshapes(value)
        is_write = isinstance(node, (nodes.Commit, nodes.Scatter, nodes.Result))
        # What no one reads can be overwritten at any time, by the kernel that makes its value.
        is_ours = bool(node.inputs) and not isinstance(node, nodes.LibraryContract)
        is_write |= is_ours and node.size > 1 and position not in read
        if node in taken or not is_write:
            # A loop's counters and its condition are updated by one kernel.
            update = -1 - position * (value.size > 1)
            node = nodes.Commit((value,), value.shape, value.dtype, update, origin=value.origin)
        updates[position] = node
        taken.add(node)
    return dataclasses.replace(program, updates=updates)


def _expand_contraction(node: Node) -> Node:
    return rewrites.as_reduction(node) if type(node) is nodes.Contract else node


def _with_distinct_outputs(program: Program) -> Program:
    """Every output is written by the step, into memory of its own."""
    taken = set(program.updates.values())
    outputs = []
    for node in map(views.without_reshapes, program.outputs):
        fresh = node.inputs and node not in taken
        outputs.append(node if fresh else nodes.on_behalf_of(node.origin, build.copy, node))
        taken.add(node)
    return dataclasses.replace(program, outputs=outputs)
