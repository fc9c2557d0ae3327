"""`write_graph`."""

from __future__ import annotations

import os
from typing import Any

from headrace._src.formats import files, message_files
from headrace._src.graph.graph import Graph


def write_graph(graph_or_graph_def: Any, logdir: Any, name: Any, as_text: bool = True) -> str:
    """Writes a graph, or any message, as `name` in the folder `logdir`, and gives its path."""
    given = graph_or_graph_def
    message = given.as_graph_def() if isinstance(given, Graph) else given
    path = os.path.join(files.as_path(logdir), files.as_path(name))
    files.makedirs(os.path.dirname(path) or ".")
    message_files.write(path, message, as_text)
    return path
