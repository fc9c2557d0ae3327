"""How large a model's variables and activations are."""

from __future__ import annotations

from typing import Any

from headrace._src.graph.graph import Graph


def tensor_description(var: Any) -> str:
    """Such as "(float32 3x4)"."""
    return f"({var.dtype.name} {'x'.join(str(size) for size in var.shape.dims or ())})"


def analyze_vars(variables: Any, print_info: bool = False) -> tuple[int, int]:
    """How many numbers the variables hold, and how many bytes. It can print a line for each."""
    sizes = [(v, v.shape.num_elements() or 0) for v in variables]
    total, total_bytes = sum(n for _, n in sizes), sum(n * v.dtype.size for v, n in sizes)
    if print_info:
        print("---------", "Variables: name (type shape) [size]", "---------", sep="\n")
        for v, size in sizes:
            print(v.name, tensor_description(v), f"[{size}, bytes: {size * v.dtype.size}]")
        print(f"Total size of variables: {total}\nTotal bytes of variables: {total_bytes}")
    return total, total_bytes


def analyze_ops(graph: Graph, print_info: bool = False) -> int:
    """How many numbers the ops give, as far as their shapes are known."""
    if print_info:
        print("---------", "Operations: name -> (type shapes) [size]", "---------", sep="\n")
    total = 0
    for op in graph.get_operations():
        total += (size := sum(output.shape.num_elements() or 0 for output in op.outputs))
        if print_info:
            print(op.name, "\t->", ", ".join(map(tensor_description, op.outputs)), f"[{size}]")
    return total
