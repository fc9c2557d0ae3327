"""`tf.compat.v2`, which is `headrace` itself."""

import sys

import headrace

sys.modules[__name__] = headrace
