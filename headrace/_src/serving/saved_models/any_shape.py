"""A model's graph for inputs that are not of the declared shapes, which clients do send.

Importing works sizes out from the declared shapes and builds them in. So such inputs get a second
import, which is told no shapes and shares the first one's variables and tables.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from headrace._src.formats.meta_graph import MetaGraphDef
from headrace._src.graph.graph import Graph
from headrace._src.graph.registry import Effect
from headrace._src.ops import sources
from headrace._src.runtime.plan import Executor
from headrace._src.saving.importing.graphs import Imported
from headrace._src.serving.servables import invalid

MAX_GRAPH_BYTES = 1 << 25
"""A larger graph holds its own weights, and is not worth keeping a copy of."""


class AnyShape:
    def __init__(self, meta: Any, file_bytes: int, graph: Graph, executor: Executor) -> None:
        self._graph, self._executor = graph, executor
        self._serialized = meta.SerializeToString() if file_bytes <= MAX_GRAPH_BYTES else None

    def imported(self, names: Sequence[str], types: Sequence[Any]) -> Imported:
        """The graph, with placeholders of no shape for the tensors that have these names."""
        if self._serialized is None:
            raise invalid(f"A saved_model.pb of over {MAX_GRAPH_BYTES:,} bytes takes no other")
        with Graph().as_default() as graph:
            pairs = zip(names, types, strict=True)
            feeds = {name: sources.placeholder(dtype, name="AnyShape") for name, dtype in pairs}
            meta = MetaGraphDef.FromString(self._serialized)
            op_defs = meta.meta_info_def.stripped_op_list.op
            imported = Imported(meta.graph_def, op_defs, feeds, "", clear_devices=True)
        for op in graph.get_operations():
            if op.definition.effect is Effect.VARIABLE and op.name in self._graph._ops:
                self._executor.bind(op, self._executor.cell(self._graph._ops[op.name]))
        return imported
