"""Experiment, which came before `tf.estimator.train_and_evaluate`."""

from __future__ import annotations

import math
from typing import Any

from headrace._src.contrib.learn.estimator import Estimator, with_metrics
from headrace._src.contrib.learn.monitors import replace_monitors_with_hooks
from headrace._src.estimator.jobs import EvalSpec, TrainSpec, train_and_evaluate


class Experiment:
    """An Estimator of either kind, with its inputs. It evaluates each checkpoint that is saved."""

    def __init__(
        self,
        estimator: Any,
        train_input_fn: Any,
        eval_input_fn: Any,
        eval_metrics: Any = None,
        train_steps: int | None = None,
        eval_steps: int | None = 100,
        train_monitors: Any = None,
        eval_hooks: Any = None,
        *,
        eval_delay_secs: float = 120,
        min_eval_frequency: int | None = None,
        export_strategies: Any = None,
        saving_listeners: Any = None,
    ) -> None:
        if export_strategies:
            raise NotImplementedError(
                "For export strategies, give exporters to a tf.estimator.EvalSpec."
            )
        self.estimator, self.train_steps, self.eval_steps = estimator, train_steps, eval_steps
        core = estimator._core if isinstance(estimator, Estimator) else estimator
        self._core = with_metrics(core, eval_metrics)
        hooks = replace_monitors_with_hooks(train_monitors, estimator)
        self._training = TrainSpec(train_input_fn, train_steps, hooks, saving_listeners)
        # A frequency of 0 asks for few evaluations. Any other gets one at each checkpoint.
        pause = math.inf if min_eval_frequency == 0 else 0
        self._evaluation = EvalSpec(
            eval_input_fn, eval_steps, None, eval_hooks, None, eval_delay_secs, pause
        )

    def train(self) -> Any:
        spec = self._training
        self._core.train(spec.input_fn, spec.hooks, None, spec.max_steps, spec.saving_listeners)
        return self.estimator

    def evaluate(self, name: str | None = None) -> dict[str, Any]:
        spec = self._evaluation
        return self._core.evaluate(spec.input_fn, spec.steps, spec.hooks, None, name or "one_pass")

    def train_and_evaluate(self) -> Any:
        """Does what this task of TF_CONFIG is for. With no cluster, that is the whole job."""
        return train_and_evaluate(self._core, self._training, self._evaluation)

    local_run = continuous_train_and_eval = train_and_evaluate


def run(
    experiment_fn: Any,
    output_dir: Any = None,
    schedule: str | None = None,
    run_config: Any = None,
    hparams: Any = None,
) -> Any:
    """Calls the method `schedule` of `experiment_fn(output_dir)`, or of its other form's result."""
    if (output_dir is None) == (run_config is None):
        raise ValueError("Give either output_dir or run_config.")
    experiment = (
        experiment_fn(output_dir) if run_config is None else experiment_fn(run_config, hparams)
    )
    return getattr(experiment, schedule or "train_and_evaluate")()
