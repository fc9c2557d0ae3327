"""Every parser of ours, by name."""

from tests.fuzz import inputs, models, texts

TARGETS = models.TARGETS | inputs.TARGETS | texts.TARGETS
