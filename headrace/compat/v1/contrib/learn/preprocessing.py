"""`tf.contrib.learn.preprocessing`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    ByteProcessor="contrib.learn.vocabularies",
    CategoricalProcessor="contrib.learn.vocabularies",
    CategoricalVocabulary="contrib.learn.vocabularies",
    TOKENIZER_RE="contrib.learn.vocabularies",
    VocabularyProcessor="contrib.learn.vocabularies",
    tokenizer="contrib.learn.vocabularies",
)
