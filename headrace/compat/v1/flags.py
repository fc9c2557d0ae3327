"""`tf.compat.v1.flags`: all of `absl.flags`, with a few names replaced."""

from absl.flags import *  # noqa: F403

from headrace._src.core import namespaces as _namespaces
from headrace._src.tf1.flags import (  # type: ignore[assignment]
    FLAGS as FLAGS,
    DEFINE_bool as DEFINE_bool,
    DEFINE_boolean as DEFINE_boolean,
    DEFINE_float as DEFINE_float,
    DEFINE_integer as DEFINE_integer,
    DEFINE_string as DEFINE_string,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
