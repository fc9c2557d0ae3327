"""The messages that checkpoints are stored as."""

from headrace._src.formats import messages

_CLASSES = {
    **messages.load("checkpoint.proto", __name__),
    **messages.load("trackable_object_graph.proto", __name__),
}

BundleEntryProto = _CLASSES["BundleEntryProto"]
BundleHeaderProto = _CLASSES["BundleHeaderProto"]
CheckpointState = _CLASSES["CheckpointState"]
SavedTensorSlices = _CLASSES["SavedTensorSlices"]
TrackableObjectGraph = _CLASSES["TrackableObjectGraph"]
