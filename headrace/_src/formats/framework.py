"""The messages that tensors, graphs and functions are stored as."""

from headrace._src.formats import messages

_CLASSES = messages.load("framework.proto", __name__)

AttrValue = _CLASSES["AttrValue"]
FunctionDef = _CLASSES["FunctionDef"]
FunctionDefLibrary = _CLASSES["FunctionDefLibrary"]
GraphDef = _CLASSES["GraphDef"]
NameAttrList = _CLASSES["NameAttrList"]
NodeDef = _CLASSES["NodeDef"]
OpDef = _CLASSES["OpDef"]
TensorProto = _CLASSES["TensorProto"]
TensorShapeProto = _CLASSES["TensorShapeProto"]
TensorSliceProto = _CLASSES["TensorSliceProto"]
VersionDef = _CLASSES["VersionDef"]

GRAPH_VERSION = 2474
"""That of TensorFlow 2.22's GraphDefs."""
DATA_TYPE = TensorProto.DESCRIPTOR.fields_by_name["dtype"].enum_type
