"""The table of mappings, with a module for each family of ops."""

from headrace._src.export.tflite.mappings import (  # noqa: F401
    arithmetic,
    arrays,
    control,
    layers,
)
