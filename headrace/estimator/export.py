"""`tf.estimator.export`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    ClassificationOutput="estimator.export_outputs",
    ExportOutput="estimator.export_outputs",
    PredictOutput="estimator.export_outputs",
    RegressionOutput="estimator.export_outputs",
    ServingInputReceiver="estimator.receivers",
    TensorServingInputReceiver="estimator.receivers",
    build_parsing_serving_input_receiver_fn="estimator.receivers",
    build_raw_serving_input_receiver_fn="estimator.receivers",
)
