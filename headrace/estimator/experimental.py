"""`tf.estimator.experimental`."""

from headrace._src.core import namespaces as _namespaces

__getattr__, __dir__ = _namespaces.hooks(
    __name__,
    make_early_stopping_hook="estimator.stopping",
    make_stop_at_checkpoint_step_hook="estimator.stopping",
    stop_if_higher_hook="estimator.stopping",
    stop_if_lower_hook="estimator.stopping",
    stop_if_no_decrease_hook="estimator.stopping",
    stop_if_no_increase_hook="estimator.stopping",
)
