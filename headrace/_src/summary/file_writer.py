"""TensorFlow 1's writer of event files."""

from __future__ import annotations

import threading
import time
import warnings
from typing import Any, ClassVar, Self

from headrace._src.core import locks
from headrace._src.formats import files
from headrace._src.formats.event_files import EventFile
from headrace._src.formats.events import Event, SessionLog, Summary
from headrace._src.formats.framework import GraphDef
from headrace._src.formats.meta_graph import MetaGraphDef
from headrace._src.graph.default_graph import get_default_graph
from headrace._src.ops.summaries import values
from headrace._src.saving.exporting import sizes
from headrace._src.summary import graphs


def _serialized(message: Any, kind: str) -> bytes:
    """TensorBoard's own message classes are as good as ours."""
    if getattr(getattr(message, "DESCRIPTOR", None), "name", None) != kind:
        advice = " Pass what session.run gives for it." if hasattr(message, "op") else ""
        raise TypeError(f"Expected a {kind}, but got a {type(message).__name__}.{advice}")
    return message.SerializeToString()


class FileWriter:
    """Writes a new event file in `logdir`, which starts with `graph` if that is given.

    The caller's own thread does the writing, so no event waits in a queue or needs a session.
    """

    def __init__(
        self,
        logdir: files.Path,
        graph: Any = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        graph_def: Any = None,
        filename_suffix: str | None = None,
        session: Any = None,
    ) -> None:
        self._logdir = files.as_path(logdir)
        self._suffix = filename_suffix or ("" if session is None else ".v2")
        self._flush_secs = flush_secs
        self._file: EventFile | None = None
        self._described_tags: set[str] = set()
        self._run_tags: set[str] = set()
        self.reopen()
        if (graph is not None or graph_def is not None) and not sizes.is_left_out(graph):
            written = self._add_graph(graph, graph_def, None)
            self.add_meta_graph(MetaGraphDef(graph_def=GraphDef.FromString(written)))

    def get_logdir(self) -> str:
        return self._logdir

    def add_event(self, event: Any) -> None:
        """Writes an Event as it is."""
        _serialized(event, "Event")
        if self._file is None:
            warnings.warn("This FileWriter is closed, so it writes nothing.", stacklevel=2)
        else:
            self._file.write(event)

    def _add(self, step: Any, **what: Any) -> None:
        self.add_event(Event(wall_time=time.time(), step=0 if step is None else int(step), **what))

    def add_summary(self, summary: Any, global_step: Any = None) -> None:
        """Writes a Summary, or the bytes of one. Only a tag's first value keeps its metadata."""
        data = summary if isinstance(summary, bytes) else _serialized(summary, "Summary")
        summary = values.parsed(Summary, data)
        for value in summary.value:
            if value.tag in self._described_tags:
                value.ClearField("metadata")
            elif value.HasField("metadata"):
                self._described_tags.add(value.tag)
        self._add(global_step, summary=summary)

    def add_graph(self, graph: Any, global_step: Any = None, graph_def: Any = None) -> None:
        """Writes a Graph or a GraphDef."""
        if not sizes.is_left_out(graph):
            self._add_graph(graph, graph_def, global_step)

    def _add_graph(self, graph: Any, graph_def: Any, step: Any) -> bytes:
        if graph is not None and graph_def is not None:
            raise ValueError("Pass graph or graph_def, but not both.")
        data = graphs.as_graph_def(graph_def if graph is None else graph).SerializeToString()
        self._add(step, graph_def=data)
        return data

    def add_meta_graph(self, meta_graph_def: Any, global_step: Any = None) -> None:
        """Writes a MetaGraphDef."""
        self._add(global_step, meta_graph_def=_serialized(meta_graph_def, "MetaGraphDef"))

    def add_run_metadata(self, run_metadata: Any, tag: str, global_step: Any = None) -> None:
        """Writes the RunMetadata of one run, under a tag that no other run has."""
        if tag in self._run_tags:
            raise ValueError(f"The tag {tag!r} was already used for run metadata.")
        tagged = {"tag": tag, "run_metadata": _serialized(run_metadata, "RunMetadata")}
        self._add(global_step, tagged_run_metadata=tagged)
        self._run_tags.add(tag)

    def add_session_log(self, session_log: Any, global_step: Any = None) -> None:
        """Writes a SessionLog."""
        log = SessionLog.FromString(_serialized(session_log, "SessionLog"))
        self._add(global_step, session_log=log)

    def flush(self) -> None:
        """Lets readers see all that has been written."""
        if self._file is not None:
            self._file.flush()

    def close(self) -> None:
        file, self._file = self._file, None
        if file is not None:
            file.close()

    def reopen(self) -> None:
        """Starts a new file, if the writer is closed."""
        if self._file is None:
            self._file = EventFile(self._logdir, self._suffix, self._flush_secs)
            self._described_tags.clear()  # TensorBoard may be given the new file alone.

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class FileWriterCache:
    """One FileWriter for each folder."""

    _writers: ClassVar[dict[str, FileWriter]] = {}
    _lock = locks.new_lock(threading.RLock)

    @staticmethod
    def get(logdir: files.Path) -> FileWriter:
        """The folder's writer. A new one starts with the default graph."""
        with FileWriterCache._lock:
            writers, folder = FileWriterCache._writers, files.as_path(logdir)
            if folder not in writers:
                writers[folder] = FileWriter(folder, get_default_graph())
            return writers[folder]

    @staticmethod
    def clear() -> None:
        """Closes all the writers, and forgets them."""
        with FileWriterCache._lock:
            while FileWriterCache._writers:
                FileWriterCache._writers.popitem()[1].close()
