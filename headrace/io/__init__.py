"""`tf.io`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "gfile",
    FixedLenFeature="library.parsing.features",
    FixedLenSequenceFeature="library.parsing.features",
    RaggedFeature="library.parsing.features",
    SparseFeature="library.parsing.features",
    TFRecordOptions="formats.record_options",
    TFRecordWriter="formats.records",
    VarLenFeature="library.parsing.features",
    decode_compressed="ops.io.decoding",
    decode_json_example="ops.io.decoding",
    decode_raw="ops.io.decoding",
    matching_files="ops.io.filesystem",
    parse_example="library.parsing.examples",
    parse_sequence_example="library.parsing.examples",
    parse_single_example="library.parsing.examples",
    parse_single_sequence_example="library.parsing.examples",
    parse_tensor="ops.io.decoding",
    read_file="ops.io.filesystem",
    serialize_tensor="ops.io.decoding",
    write_file="ops.io.filesystem",
)
