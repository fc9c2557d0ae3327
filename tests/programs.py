"""Compiling a NumPy function directly, with no graph or session around it."""

import numpy as np

from headrace._src.backends.cpu.executable import Executable
from headrace._src.ir import nodes
from headrace._src.ir.tracer import Tracer, as_node


def traced(function, *arrays):
    """The program of a function that gives a list of arrays."""
    inputs = [nodes.Input((), array.shape, array.dtype) for array in arrays]
    with np.errstate(all="ignore"):
        outputs = [as_node(result) for result in function(*map(Tracer, inputs))]
    return nodes.Program(inputs, outputs, {}, [])


def run_compiled(function, *arrays, threads=0):
    program = traced(function, *arrays)
    executable = Executable(program, threads)
    outputs = [np.empty(node.shape, node.dtype) for node in program.outputs]
    dense = [np.asarray(array, order="C") for array in arrays]
    constants = [np.asarray(node.value, order="C") for node in executable.step.constants]
    # Ones in every bit are NaN, so that reading what was never written shows.
    arena = np.full(executable.step.arena_bytes, 255, np.uint8)
    assert executable.run((*dense, *outputs, *constants, arena)) == 0
    return outputs
