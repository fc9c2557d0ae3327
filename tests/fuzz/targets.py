"""Every parser of ours, by name."""

from tests.fuzz import inputs, models, side_files, single_ops, texts, wiring

TARGETS = (
    models.TARGETS
    | single_ops.TARGETS
    | wiring.TARGETS
    | inputs.TARGETS
    | texts.TARGETS
    | side_files.TARGETS
)
