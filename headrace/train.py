"""`tf.train`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.library.moving_averages import (
    ExponentialMovingAverage as ExponentialMovingAverage,
)

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    Checkpoint="saving.checkpoints.checkpoint",
    CheckpointManager="saving.checkpoints.manager",
    CheckpointOptions="saving.checkpoints.checkpoint",
    TrackableView="saving.checkpoints.object_graph",
    BytesList="formats.example",
    Coordinator="library.queues.coordinator",
    ClusterDef="formats.config",
    ClusterSpec="distribute.cluster_spec",
    JobDef="formats.config",
    ServerDef="formats.config",
    Example="formats.example",
    Feature="formats.example",
    FeatureList="formats.example",
    FeatureLists="formats.example",
    Features="formats.example",
    FloatList="formats.example",
    Int64List="formats.example",
    SequenceExample="formats.example",
    list_variables="saving.checkpoints.reading",
    load_checkpoint="saving.checkpoints.reading",
    load_variable="saving.checkpoints.reading",
    checkpoints_iterator="saving.checkpoints.latest",
    get_checkpoint_state="saving.checkpoints.latest",
    latest_checkpoint="saving.checkpoints.latest",
)
