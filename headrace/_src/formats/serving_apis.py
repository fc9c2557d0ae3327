"""The messages that clients and a model server exchange."""

from headrace._src.formats import messages

_CLASSES = messages.load("serving_apis.proto", __name__)

ModelSpec = _CLASSES["ModelSpec"]
PredictRequest = _CLASSES["PredictRequest"]
PredictResponse = _CLASSES["PredictResponse"]
Input = _CLASSES["Input"]
ClassificationRequest = _CLASSES["ClassificationRequest"]
ClassificationResponse = _CLASSES["ClassificationResponse"]
ClassificationResult = _CLASSES["ClassificationResult"]
RegressionRequest = _CLASSES["RegressionRequest"]
RegressionResponse = _CLASSES["RegressionResponse"]
RegressionResult = _CLASSES["RegressionResult"]
MultiInferenceRequest = _CLASSES["MultiInferenceRequest"]
MultiInferenceResponse = _CLASSES["MultiInferenceResponse"]
SignatureDefMap = _CLASSES["SignatureDefMap"]
GetModelMetadataRequest = _CLASSES["GetModelMetadataRequest"]
GetModelMetadataResponse = _CLASSES["GetModelMetadataResponse"]
ModelVersionStatus = _CLASSES["ModelVersionStatus"]
GetModelStatusRequest = _CLASSES["GetModelStatusRequest"]
GetModelStatusResponse = _CLASSES["GetModelStatusResponse"]
ReloadConfigRequest = _CLASSES["ReloadConfigRequest"]
ReloadConfigResponse = _CLASSES["ReloadConfigResponse"]
PredictionLog = _CLASSES["PredictionLog"]
