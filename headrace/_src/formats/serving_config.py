"""The messages of a model server's config files."""

from headrace._src.formats import messages

_CLASSES = messages.load("serving_config.proto", __name__)

BatchingParameters = _CLASSES["BatchingParameters"]
ModelConfig = _CLASSES["ModelConfig"]
ModelServerConfig = _CLASSES["ModelServerConfig"]
MonitoringConfig = _CLASSES["MonitoringConfig"]
SSLConfig = _CLASSES["SSLConfig"]
