"""`tf.compat.v1.summary`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.formats.events import (
    Event as Event,
    SessionLog as SessionLog,
    Summary as Summary,
    SummaryDescription as SummaryDescription,
    TaggedRunMetadata as TaggedRunMetadata,
)
from headrace._src.summary.file_writer import (
    FileWriter as FileWriter,
    FileWriterCache as FileWriterCache,
)
from headrace._src.summary.recording import all_v2_summary_ops as all_v2_summary_ops
from headrace._src.summary.v1 import (
    audio as audio,
    get_summary_description as get_summary_description,
    histogram as histogram,
    image as image,
    initialize as initialize,
    merge as merge,
    merge_all as merge_all,
    scalar as scalar,
    tensor_summary as tensor_summary,
    text as text,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
