"""`tf.audio`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.ops.signal.wav import decode_wav as decode_wav, encode_wav as encode_wav

__getattr__, __dir__ = _namespaces.hooks(__name__)
