"""`tf.compat.v1.data`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "experimental",
    AUTOTUNE="data.cursors",
    Dataset="data.datasets:DatasetV1",
    DatasetSpec="data.datasets",
    FixedLengthRecordDataset="data.text_readers:FixedLengthRecordDatasetV1",
    INFINITE_CARDINALITY="data.cursors:INFINITE",
    Iterator="data.iterators_v1",
    NumpyIterator="data.iterators",
    Options="data.options",
    TFRecordDataset="data.readers:TFRecordDatasetV1",
    TextLineDataset="data.text_readers:TextLineDatasetV1",
    ThreadingOptions="data.options",
    UNKNOWN_CARDINALITY="data.cursors:UNKNOWN",
    get_output_classes="data.iterators_v1",
    get_output_shapes="data.iterators_v1",
    get_output_types="data.iterators_v1",
    make_initializable_iterator="data.iterators_v1",
    make_one_shot_iterator="data.iterators_v1",
)
