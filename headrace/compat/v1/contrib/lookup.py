"""`tf.contrib.lookup`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    FastHashSpec="tf1.lookup_tables",
    HashTable="tf1.lookup_tables",
    HasherSpec="tf1.lookup_tables",
    IdTableWithHashBuckets="tf1.lookup_tables",
    InitializableLookupTableBase="library.lookup.static:StaticHashTableV1",
    KeyValueTensorInitializer="library.lookup.initializers",
    LookupInterface="library.lookup.base",
    MutableDenseHashTable="library.lookup.mutable:DenseHashTable",
    MutableHashTable="library.lookup.mutable",
    StrongHashSpec="tf1.lookup_tables",
    TableInitializerBase="library.lookup.initializers:TableInitializer",
    TextFileIdTableInitializer="tf1.lookup_tables",
    TextFileIndex="library.lookup.initializers",
    TextFileInitializer="library.lookup.initializers",
    TextFileStringTableInitializer="tf1.lookup_tables",
    index_table_from_file="tf1.lookup_tables",
    index_table_from_tensor="tf1.lookup_tables",
    index_to_string="tf1.lookup_tables",
    index_to_string_table_from_file="tf1.lookup_tables",
    index_to_string_table_from_tensor="tf1.lookup_tables",
    string_to_index="tf1.lookup_tables",
    string_to_index_table_from_file="tf1.lookup_tables:index_table_from_file",
    string_to_index_table_from_tensor="tf1.lookup_tables:index_table_from_tensor",
)
