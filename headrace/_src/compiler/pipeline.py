"""The passes from a traced program to loop nests with a memory plan, in order.

HEADRACE_DISABLE takes the names of optional passes, to find the one at fault.
"""

from __future__ import annotations

import dataclasses
from functools import partial

from headrace._src.compiler import fusion, kernels, memory, rewrites, tiling, views
from headrace._src.core import settings
from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node, Program

OPTIONAL_PASSES = (
    "drop_identities",
    "share_duplicates",
    "split_deep_contractions",
    "tile_contractions",
    "split_long_reductions",
    "fuse",
    "update_in_place",
)


def lower(program: Program, registers: tiling.Registers) -> memory.NativeStep:
    disabled = settings.disabled_passes()
    if unknown := disabled.difference(OPTIONAL_PASSES):
        known = ", ".join(OPTIONAL_PASSES)
        raise ValueError(f"HEADRACE_DISABLE names {min(unknown)!r}, but the passes are {known}.")
    rules: list[tuple[str, rewrites.Rule]] = [
        ("drop_identities", rewrites.drop_identities),
        ("share_duplicates", rewrites.share_duplicates()),
        ("split_deep_contractions", tiling.split_deep_contractions),
        ("tile_contractions", partial(tiling.tile_contractions, registers=registers)),
        ("expand_other_contractions", _expand_contraction),
        ("split_long_reductions", rewrites.split_long_reductions),
    ]
    for name, rule in rules:
        if name not in disabled:
            program = rewrites.rewrite(program, rule)
    program = _with_distinct_outputs(program)
    tasks = kernels.make_kernels(fusion.fuse(program, "fuse" not in disabled))
    return memory.plan_memory(program, tasks, "update_in_place" not in disabled)


def _expand_contraction(node: Node) -> Node:
    return rewrites.as_reduction(node) if type(node) is nodes.Contract else node


def _with_distinct_outputs(program: Program) -> Program:
    """Every output is written by the step, into memory of its own."""
    taken = set(program.updates.values())
    outputs = []
    for node in map(views.without_reshapes, program.outputs):
        fresh = node.inputs and node not in taken
        outputs.append(node if fresh else build.copy(node))
        taken.add(node)
    return dataclasses.replace(program, outputs=outputs)
