"""`tf.contrib.crf`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    CrfDecodeBackwardRnnCell="contrib.crf",
    CrfDecodeForwardRnnCell="contrib.crf",
    CrfForwardRnnCell="contrib.crf",
    crf_binary_score="contrib.crf",
    crf_decode="contrib.crf",
    crf_log_likelihood="contrib.crf",
    crf_log_norm="contrib.crf",
    crf_multitag_sequence_score="contrib.crf",
    crf_sequence_score="contrib.crf",
    crf_unary_score="contrib.crf",
    viterbi_decode="contrib.crf",
)
