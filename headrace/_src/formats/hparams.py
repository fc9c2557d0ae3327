"""The message of a set of hyperparameters."""

from headrace._src.formats import messages

HParamDef = messages.load("hparams.proto", __name__)["HParamDef"]
