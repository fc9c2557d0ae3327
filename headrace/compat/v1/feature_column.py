"""`tf.compat.v1.feature_column`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    bucketized_column="tf1.columns.numeric",
    categorical_column_with_hash_bucket="tf1.columns.categorical",
    categorical_column_with_identity="tf1.columns.categorical",
    categorical_column_with_vocabulary_file="tf1.columns.categorical:categorical_column_with_vocabulary_file_v1",
    categorical_column_with_vocabulary_list="tf1.columns.categorical",
    crossed_column="tf1.columns.combined",
    embedding_column="tf1.columns.embedded",
    indicator_column="tf1.columns.embedded",
    input_layer="tf1.columns.models",
    linear_model="tf1.columns.models",
    make_parse_example_spec="tf1.columns.models",
    numeric_column="tf1.columns.numeric",
    sequence_categorical_column_with_hash_bucket="tf1.columns.categorical",
    sequence_categorical_column_with_identity="tf1.columns.categorical",
    sequence_categorical_column_with_vocabulary_file="tf1.columns.categorical",
    sequence_categorical_column_with_vocabulary_list="tf1.columns.categorical",
    sequence_numeric_column="tf1.columns.numeric",
    shared_embedding_columns="tf1.columns.embedded",
    weighted_categorical_column="tf1.columns.combined",
)
