"""Drives a server with the real tensorflow-serving-api, and prints what it was told as JSON."""

import json
import sys

import grpc
import numpy as np
import tensorflow as tf
from google.protobuf import json_format, text_format
from tensorflow_serving.apis import (
    classification_pb2,
    get_model_metadata_pb2,
    get_model_status_pb2,
    inference_pb2,
    model_management_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)

target, new_config = sys.argv[1:]
channel = grpc.insecure_channel(target, [("grpc.enable_http_proxy", 0)])
predictions = prediction_service_pb2_grpc.PredictionServiceStub(channel)
models = model_service_pb2_grpc.ModelServiceStub(channel)
features = [{"feature": {"x": {"float_list": {"value": [x]}}}} for x in (2, 4)]
examples = {"example_list": {"examples": [{"features": x} for x in features]}}


def spec(signature="", name="m", **choice):
    return {"name": name, "signature_name": signature, **choice}


def predict(x, **choice):
    request = predict_pb2.PredictRequest(model_spec=spec(**choice), inputs={"x": x})
    try:
        return tf.make_ndarray(predictions.Predict(request).outputs["y"]).tolist()
    except grpc.RpcError as error:
        return error.code().name


def plain(message):
    return json_format.MessageToDict(
        message, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )


column = tf.make_tensor_proto(np.float32([[1], [2], [5]]))
tasks = [
    {"model_spec": spec(name), "method_name": f"tensorflow/serving/{name}"}
    for name in ("classify", "regress")
]
classify = classification_pb2.ClassificationRequest(model_spec=spec("classify"), input=examples)
regress = regression_pb2.RegressionRequest(model_spec=spec("regress"), input=examples)
both = inference_pb2.MultiInferenceRequest(tasks=tasks, input=examples)
metadata = get_model_metadata_pb2.GetModelMetadataRequest(
    model_spec=spec(), metadata_field=["signature_def"]
)
reload = model_management_pb2.ReloadConfigRequest()
text_format.Parse(new_config, reload.config)
told = {
    "predict": predict(column, version={"value": 1}),
    "filled": predict(tf.make_tensor_proto(2.0, shape=[2, 1])),
    "absent": predict(column, name="absent"),
    "classify": plain(predictions.Classify(classify)),
    "regress": plain(predictions.Regress(regress)),
    "both": plain(predictions.MultiInference(both)),
    "metadata": plain(predictions.GetModelMetadata(metadata)),
    "status": plain(
        models.GetModelStatus(get_model_status_pb2.GetModelStatusRequest(model_spec=spec()))
    ),
    "reload": plain(models.HandleReloadConfigRequest(reload)),
    "labelled": predict(column, version_label="stable"),
}
print(json.dumps(told))
