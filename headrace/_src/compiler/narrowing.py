"""Computing only the part of a product that is read, such as the state's part of an RNN's input."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from headrace._src.compiler import axes, rewrites
from headrace._src.ir import build, nodes
from headrace._src.ir.nodes import Node, Program


def narrow_products(program: Program) -> Program:
    readers = defaultdict(list)
    for node in program.nodes():
        for source in node.inputs:
            if isinstance(source, nodes.Contract):
                readers[source].append(node)
    kept = {*program.outputs, *program.updates.values()}
    parts: dict[Node, list[range]] = {}
    for product, found in readers.items():
        views = [reader for reader in found if isinstance(reader, nodes.View)]
        if product not in kept and len(views) == len(found):
            if tuple(map(len, ranges := _reach(views))) != product.shape:
                parts[product] = ranges
    return rewrites.rewrite_some(program, parts, _narrowed) if parts else program


def _reach(views: Sequence[nodes.View]) -> list[range]:
    lows, highs = zip(*(build.reach_of(x.shape, x.starts, x.steps) for x in views), strict=True)
    return list(map(range, np.min(lows, 0).astype(int), np.max(highs, 0).astype(int) + 1))


def _narrowed(product: Node, ranges: Sequence[range]) -> Node:
    """The padding is never read, so it costs nothing."""
    assert isinstance(product, nodes.Contract)
    wanted = [list(map(range, source.shape)) for source in product.inputs]
    for axis, part in enumerate(ranges):
        for own, cut in zip(wanted, axes.cuts_for(product, axis) or (), strict=True):
            if cut is not None:
                own[cut] = part
    a, b = map(build.sliced, product.inputs, wanted)
    widths = [(x.start, extent - x.stop) for x, extent in zip(ranges, product.shape, strict=True)]
    narrow = build.contract(a, b, product.batch_rank, product.depth_rank, product.dtype)
    return build.pad(narrow, widths, build.constant(0, product.dtype))
