"""The switches between TF1 and TF2 behaviour, and the version that programs check."""

from __future__ import annotations

import datetime
from typing import Any

from headrace._src.core.settings import behavior
from headrace._src.graph import default_graph, defaults

# These are versions of TensorFlow's API. Headrace's own is in its package metadata.
VERSION = __version__ = "2.22.0"
V1_VERSION = "1.15.5"
GIT_VERSION = COMPILER_VERSION = "headrace"


def disable_v2_behavior() -> None:
    """Switches to TF1's behaviour: graphs, Dimensions in shapes, and reference variables."""
    disable_eager_execution()
    disable_tensor_equality()
    disable_v2_tensorshape()
    disable_resource_variables()


def enable_v2_behavior() -> None:
    """Switches to TF2's behaviour, which is the default."""
    enable_eager_execution()
    enable_tensor_equality()
    enable_v2_tensorshape()
    enable_resource_variables()


def disable_tensor_equality() -> None:
    """Makes `==` compare tensors by identity."""
    behavior.tensor_equality = False


def enable_tensor_equality() -> None:
    """Makes `==` compare the elements of eager tensors, and of those in a `tf.function`."""
    behavior.tensor_equality = True


def disable_v2_tensorshape() -> None:
    """Makes a TensorShape's items Dimensions."""
    behavior.v2_tensorshape = False


def enable_v2_tensorshape() -> None:
    """Makes a TensorShape's items ints or None."""
    behavior.v2_tensorshape = True


def disable_resource_variables() -> None:
    """Makes new TF1 variables reference variables."""
    behavior.resource_variables = False


def enable_resource_variables() -> None:
    """Makes new TF1 variables resource variables."""
    behavior.resource_variables = True


def resource_variables_enabled() -> bool:
    """Whether new TF1 variables are resource variables."""
    return behavior.resource_variables


def executing_eagerly() -> bool:
    """Whether ops run as they are made, and do not go into a graph."""
    return defaults.executing_eagerly()


def disable_eager_execution() -> None:
    """Makes ops build the default graph."""
    behavior.eager = False


def enable_eager_execution(
    config: Any = None, device_policy: Any = None, execution_mode: Any = None
) -> None:
    """Makes ops run as they are made. They always run in order."""
    if not behavior.eager and default_graph.get_default_graph().version:
        raise ValueError("tf.enable_eager_execution must be called before any op is made.")
    behavior.eager = True


def control_flow_v2_enabled() -> bool:
    """There is one kind of control flow, whose bodies are functions, as in TF2."""
    return True


def choose_control_flow() -> None:
    """TensorFlow has two kinds, which give the same results. Here there is one."""


def output_all_intermediates(state: Any) -> None:
    """A gradient here keeps whatever it needs of a body's values, whichever is chosen."""


def forward_compatible(year: int, month: int, day: int) -> bool:
    """Whether what TensorFlow added on a date may be used."""
    return datetime.date(year, month, day) < datetime.date.today()
