"""`tf.compat.v1.python_io`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    TFRecordCompressionType="formats.record_options",
    TFRecordOptions="formats.record_options",
    TFRecordWriter="formats.records",
    tf_record_iterator="formats.records",
)
