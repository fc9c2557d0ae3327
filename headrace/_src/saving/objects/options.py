"""The options of `tf.saved_model.save` and `load`. There is one device, whichever they name."""

from __future__ import annotations

import enum
from collections.abc import Mapping
from typing import Any


class VariablePolicy(enum.Enum):
    """What a SavedModel keeps of where its variables were."""

    NONE = None
    SAVE_VARIABLE_DEVICES = "save_variable_devices"
    EXPAND_DISTRIBUTED_VARIABLES = "expand_distributed_variables"

    @staticmethod
    def from_obj(obj: Any) -> VariablePolicy:
        return VariablePolicy(obj.lower() if isinstance(obj, str) else obj)


class SaveOptions:
    """How to save. Custom gradients are traced and saved unless that is turned off."""

    def __init__(
        self,
        namespace_whitelist: list[str] | None = None,
        save_debug_info: bool = False,
        function_aliases: Mapping[str, Any] | None = None,
        experimental_debug_stripper: bool = False,
        experimental_io_device: str | None = None,
        experimental_variable_policy: Any = None,
        experimental_custom_gradients: bool = True,
        experimental_image_format: bool = False,
        experimental_skip_saver: bool = False,
        experimental_sharding_callback: Any = None,
        extra_tags: Any = None,
    ) -> None:
        if not isinstance(namespace_whitelist, (list, type(None))):
            raise TypeError(f"namespace_whitelist must be a list, but is {namespace_whitelist!r}.")
        self.namespace_whitelist = namespace_whitelist
        self.save_debug_info = save_debug_info
        self.function_aliases = dict(function_aliases or {})
        self.experimental_debug_stripper = experimental_debug_stripper
        self.experimental_io_device = experimental_io_device
        self.experimental_variable_policy = VariablePolicy.from_obj(experimental_variable_policy)
        self.experimental_custom_gradients = experimental_custom_gradients
        self.experimental_image_format = experimental_image_format
        self.experimental_skip_saver = experimental_skip_saver
        self.experimental_sharding_callback = experimental_sharding_callback
        self.extra_tags = extra_tags


_UNSUPPORTED = (
    "save_debug_info",
    "experimental_debug_stripper",
    "experimental_image_format",
    "experimental_sharding_callback",
)


def check_supported(options: SaveOptions) -> None:
    for name in _UNSUPPORTED:
        if getattr(options, name):
            raise NotImplementedError(f"headrace cannot save with the option {name}.")
    if options.experimental_variable_policy is VariablePolicy.EXPAND_DISTRIBUTED_VARIABLES:
        raise NotImplementedError("Cannot save with the policy EXPAND_DISTRIBUTED_VARIABLES.")


class LoadOptions:
    """How to load. A variable that is not restored has no value until it is assigned one."""

    def __init__(
        self,
        allow_partial_checkpoint: bool = False,
        experimental_io_device: str | None = None,
        experimental_skip_checkpoint: bool = False,
        experimental_variable_policy: Any = None,
        experimental_load_function_aliases: bool = False,
    ) -> None:
        self.allow_partial_checkpoint = allow_partial_checkpoint
        self.experimental_io_device = experimental_io_device
        self.experimental_skip_checkpoint = experimental_skip_checkpoint
        self.experimental_variable_policy = VariablePolicy.from_obj(experimental_variable_policy)
        self.experimental_load_function_aliases = experimental_load_function_aliases
