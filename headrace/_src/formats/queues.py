"""The messages of queue runners and readers."""

from headrace._src.formats import messages

_CLASSES = messages.load("queues.proto", __name__)

QueueRunnerDef = _CLASSES["QueueRunnerDef"]
ReaderBaseState = _CLASSES["ReaderBaseState"]
