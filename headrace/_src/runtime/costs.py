"""Rough costs, in microseconds, of interpreting a program and of compiling it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

from headrace._src.compiler.instruction import ControlInstruction, Instruction
from headrace._src.ir import nodes

_INTERPRETING_AN_OP = 4
_CALLING_NUMPY = 0.3
_INTERPRETING_AN_ELEMENT = 5e-4
_INTERPRETING_A_MULTIPLY = 5e-5
_COMPILING_A_STAGE = 20_000
_COMPILING_A_NODE = 1000
_ASSUMED_ITERATIONS = 32


def break_even(program: nodes.Program, instructions: Sequence[Instruction]) -> float:
    """How many interpreted runs cost as much as compiling."""
    work = list(_work(program, 1))
    interpreting = _INTERPRETING_AN_OP * _ops_run(instructions) + sum(
        times * (_CALLING_NUMPY + _cost(node)) for node, times in work
    )
    return (_COMPILING_A_STAGE + _COMPILING_A_NODE * len(work)) / interpreting


def _ops_run(instructions: Sequence[Instruction]) -> int:
    return len(instructions) + sum(
        _ops_run(body.schedule.instructions) * (_ASSUMED_ITERATIONS if i.repeats else 1)
        for i in instructions
        if isinstance(i, ControlInstruction)
        for body in i.subroutines
    )


def _work(program: nodes.Program, times: int) -> Iterator[tuple[nodes.Node, int]]:
    """The nodes that compute something, and how often each does."""
    for node in program.nodes():
        if isinstance(node, nodes.Control):
            for body in node.bodies:
                yield from _work(body, times * _ASSUMED_ITERATIONS if node.repeats else times)
        elif node.inputs and not isinstance(node, (nodes.View, nodes.Reshape, nodes.Result)):
            yield node, times


def _cost(node: nodes.Node) -> float:
    if isinstance(node, nodes.Contract):
        a = node.inputs[0]
        depth = math.prod(a.shape[a.ndim - node.depth_rank :])
        return _INTERPRETING_A_MULTIPLY * node.size * depth + _INTERPRETING_AN_ELEMENT * a.size
    touched = node.inputs[-1] if isinstance(node, (nodes.Reduce, nodes.Scatter)) else node
    return _INTERPRETING_AN_ELEMENT * touched.size
