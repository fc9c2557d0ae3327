"""`tf.compat.v1` as seen from TensorFlow 1's API."""

import sys

import headrace.compat.v1

sys.modules[__name__] = headrace.compat.v1
