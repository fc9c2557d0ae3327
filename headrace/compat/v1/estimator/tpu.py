"""`tf.compat.v1.estimator.tpu`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    InputPipelineConfig="estimator.tpu",
    RunConfig="estimator.tpu",
    TPUConfig="estimator.tpu",
    TPUEstimator="estimator.tpu",
    TPUEstimatorSpec="estimator.tpu",
)
