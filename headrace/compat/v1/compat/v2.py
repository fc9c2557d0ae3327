"""`tf.compat.v2` as seen from TensorFlow 1's API."""

import sys

import headrace

sys.modules[__name__] = headrace
