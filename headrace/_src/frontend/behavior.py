"""The switches between TF1 and TF2 behaviour, and the version that programs check."""

from __future__ import annotations

from typing import Any, NoReturn

from headrace._src.core.settings import behavior

# These are versions of TensorFlow's API. Headrace's own is in its package metadata.
VERSION = __version__ = "2.22.0"
V1_VERSION = "1.15.5"


def disable_v2_behavior() -> None:
    """Switches to TF1's behaviour: Dimensions in shapes, and reference variables."""
    disable_v2_tensorshape()
    disable_resource_variables()


def enable_v2_behavior() -> None:
    """Switches to TF2's behaviour, which is the default, except that ops still build a graph."""
    enable_v2_tensorshape()
    enable_resource_variables()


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
    """Whether ops run as they are made. They never do: they build a graph."""
    return False


def disable_eager_execution() -> None:
    """Makes ops build a graph, as they do already."""


def enable_eager_execution(
    config: Any = None, device_policy: Any = None, execution_mode: Any = None
) -> NoReturn:
    """Raises NotImplementedError."""
    raise NotImplementedError(
        "headrace does not have eager execution yet. Build a graph, and run it in a "
        "tf.compat.v1.Session."
    )
