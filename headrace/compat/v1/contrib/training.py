"""`tf.contrib.training`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    HParams="contrib.training.hparams",
    parse_values="contrib.training.hparams",
)
