"""The messages that TensorBoard reads."""

from headrace._src.formats import messages

_CLASSES = messages.load("event.proto", __name__)

Event = _CLASSES["Event"]
HistogramProto = _CLASSES["HistogramProto"]
LogMessage = _CLASSES["LogMessage"]
SessionLog = _CLASSES["SessionLog"]
SourceMetadata = _CLASSES["SourceMetadata"]
Summary = _CLASSES["Summary"]
SummaryDescription = _CLASSES["SummaryDescription"]
SummaryMetadata = _CLASSES["SummaryMetadata"]
TaggedRunMetadata = _CLASSES["TaggedRunMetadata"]
