"""`tf.compat.v1.logging`."""

from headrace._src.core import namespaces as _namespaces
from headrace._src.tf1.logs import (
    DEBUG as DEBUG,
    ERROR as ERROR,
    FATAL as FATAL,
    INFO as INFO,
    WARN as WARN,
    debug as debug,
    error as error,
    fatal as fatal,
    flush as flush,
    get_verbosity as get_verbosity,
    info as info,
    log as log,
    log as vlog,
    log_every_n as log_every_n,
    log_first_n as log_first_n,
    log_if as log_if,
    set_verbosity as set_verbosity,
    task_level_status_message as TaskLevelStatusMessage,
    warning as warn,
    warning as warning,
)

__getattr__, __dir__ = _namespaces.hooks(__name__)
