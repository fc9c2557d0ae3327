"""`tf.summary`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.summary.graphs import (
    graph as graph,
    trace_export as trace_export,
    trace_off as trace_off,
    trace_on as trace_on,
)
from headrace._src.summary.kinds import (
    audio as audio,
    histogram as histogram,
    image as image,
    scalar as scalar,
    text as text,
)
from headrace._src.summary.recording import (
    SummaryWriter as SummaryWriter,
    create_file_writer as create_file_writer,
    create_noop_writer as create_noop_writer,
    flush as flush,
    record_if as record_if,
    should_record_summaries as should_record_summaries,
    write as write,
)

__getattr__, __dir__ = _namespaces.hooks(__name__, "experimental")
