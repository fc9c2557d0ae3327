"""The options of a session and of one run."""

from headrace._src.formats import messages

_CLASSES = messages.load("config.proto", __name__)

ConfigProto = _CLASSES["ConfigProto"]
GPUOptions = _CLASSES["GPUOptions"]
GraphOptions = _CLASSES["GraphOptions"]
OptimizerOptions = _CLASSES["OptimizerOptions"]
RewriterConfig = _CLASSES["RewriterConfig"]
RunOptions = _CLASSES["RunOptions"]
RunMetadata = _CLASSES["RunMetadata"]
StepStats = _CLASSES["StepStats"]
DeviceStepStats = _CLASSES["DeviceStepStats"]
