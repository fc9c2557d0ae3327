"""The messages that MetaGraphs and SavedModels are stored as."""

from headrace._src.formats import messages

_CLASSES = {
    name: message_class
    for file in ("meta_graph.proto", "saved_object_graph.proto", "struct.proto", "variable.proto")
    for name, message_class in messages.load(file, __name__).items()
}

AssetFileDef = _CLASSES["AssetFileDef"]
CollectionDef = _CLASSES["CollectionDef"]
FunctionSpec = _CLASSES["FunctionSpec"]
MetaGraphDef = _CLASSES["MetaGraphDef"]
SavedModel = _CLASSES["SavedModel"]
SaverDef = _CLASSES["SaverDef"]
SaveSliceInfoDef = _CLASSES["SaveSliceInfoDef"]
SignatureDef = _CLASSES["SignatureDef"]
StructuredValue = _CLASSES["StructuredValue"]
TensorInfo = _CLASSES["TensorInfo"]
TypeSpecProto = _CLASSES["TypeSpecProto"]
VariableDef = _CLASSES["VariableDef"]
