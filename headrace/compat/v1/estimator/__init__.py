"""`tf.compat.v1.estimator`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "tpu",
    BaselineClassifier="estimator.canned.constructors:BaselineClassifierV1",
    BaselineEstimator="estimator.canned.constructors:BaselineEstimatorV1",
    BaselineRegressor="estimator.canned.constructors:BaselineRegressorV1",
    DNNClassifier="estimator.canned.constructors:DNNClassifierV1",
    DNNEstimator="estimator.canned.constructors:DNNEstimatorV1",
    DNNLinearCombinedClassifier="estimator.canned.constructors:DNNLinearCombinedClassifierV1",
    DNNLinearCombinedEstimator="estimator.canned.constructors:DNNLinearCombinedEstimatorV1",
    DNNLinearCombinedRegressor="estimator.canned.constructors:DNNLinearCombinedRegressorV1",
    DNNRegressor="estimator.canned.constructors:DNNRegressorV1",
    LinearClassifier="estimator.canned.constructors:LinearClassifierV1",
    LinearEstimator="estimator.canned.constructors:LinearEstimatorV1",
    LinearRegressor="estimator.canned.constructors:LinearRegressorV1",
)
