"""`tf.contrib.learn`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    "datasets",
    "preprocessing",
    DNNClassifier="contrib.learn.canned",
    DNNLinearCombinedClassifier="contrib.learn.canned",
    DNNLinearCombinedRegressor="contrib.learn.canned",
    DNNRegressor="contrib.learn.canned",
    Estimator="contrib.learn.estimator",
    Experiment="contrib.learn.experiments",
    InputFnOps="contrib.learn.specs",
    LinearClassifier="contrib.learn.canned",
    LinearRegressor="contrib.learn.canned",
    MetricSpec="contrib.learn.specs",
    ModeKeys="contrib.learn.specs",
    ModelFnOps="contrib.learn.specs",
    NanLossDuringTrainingError="training.steering_hooks",
    NotFittedError="contrib.learn.estimator",
    PredictionKey="contrib.learn.specs",
    RunConfig="contrib.learn.specs",
    SKCompat="contrib.learn.estimator",
    infer_real_valued_columns_from_input="contrib.learn.inputs",
    infer_real_valued_columns_from_input_fn="contrib.learn.inputs",
)
