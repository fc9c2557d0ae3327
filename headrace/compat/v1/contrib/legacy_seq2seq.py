"""`tf.contrib.legacy_seq2seq`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    attention_decoder="contrib.legacy_seq2seq.decoders",
    basic_rnn_seq2seq="contrib.legacy_seq2seq.models",
    embedding_attention_decoder="contrib.legacy_seq2seq.decoders",
    embedding_attention_seq2seq="contrib.legacy_seq2seq.models",
    embedding_rnn_decoder="contrib.legacy_seq2seq.decoders",
    embedding_rnn_seq2seq="contrib.legacy_seq2seq.models",
    embedding_tied_rnn_seq2seq="contrib.legacy_seq2seq.models",
    model_with_buckets="contrib.legacy_seq2seq.losses",
    one2many_rnn_seq2seq="contrib.legacy_seq2seq.models",
    rnn_decoder="contrib.legacy_seq2seq.decoders",
    sequence_loss="contrib.legacy_seq2seq.losses",
    sequence_loss_by_example="contrib.legacy_seq2seq.losses",
    tied_rnn_seq2seq="contrib.legacy_seq2seq.models",
)
