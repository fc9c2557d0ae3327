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

_STATS = messages.load("step_stats.proto", __name__)

AllocationDescription = _STATS["AllocationDescription"]
AllocationRecord = _STATS["AllocationRecord"]
AllocatorMemoryUsed = _STATS["AllocatorMemoryUsed"]
DeviceStepStats = _STATS["DeviceStepStats"]
MemoryStats = _STATS["MemoryStats"]
NodeExecStats = _STATS["NodeExecStats"]
NodeOutput = _STATS["NodeOutput"]
StepStats = _STATS["StepStats"]
TensorDescription = _STATS["TensorDescription"]

_CLUSTER = messages.load("cluster.proto", __name__)

ClusterDef = _CLUSTER["ClusterDef"]
JobDef = _CLUSTER["JobDef"]
ServerDef = _CLUSTER["ServerDef"]
