"""`train_and_evaluate`: each task's share of a training job."""

from __future__ import annotations

import math
import os
import time
from collections import namedtuple
from typing import Any, Self

import headrace.compat.v1 as tf
from headrace._src.estimator.estimator import Estimator, check_steps
from headrace._src.estimator.exporters import Exporter
from headrace._src.estimator.specs import checked_hooks
from headrace._src.training.checkpoint_hook import CheckpointSaverListener
from headrace._src.training.patience import Patience


def _checked_input(input_fn: Any) -> Any:
    if not callable(input_fn):
        raise TypeError(f"input_fn must be a function, but is {input_fn!r:.80}.")
    return input_fn


class TrainSpec(namedtuple("TrainSpec", "input_fn max_steps hooks saving_listeners")):
    """The arguments of `Estimator.train`."""

    def __new__(
        cls,
        input_fn: Any,
        max_steps: int | None = None,
        hooks: Any = None,
        saving_listeners: Any = None,
    ) -> Self:
        check_steps(max_steps=max_steps)
        listeners = tuple(saving_listeners or ())
        return super().__new__(
            cls, _checked_input(input_fn), max_steps, checked_hooks(hooks), listeners
        )


class EvalSpec(
    namedtuple("EvalSpec", "input_fn steps name hooks exporters start_delay_secs throttle_secs")
):
    """The arguments of `Estimator.evaluate`, how often to call it, and what to export after."""

    def __new__(
        cls,
        input_fn: Any,
        steps: int | None = 100,
        name: str | None = None,
        hooks: Any = None,
        exporters: Any = None,
        start_delay_secs: float = 120,
        throttle_secs: float = 600,
    ) -> Self:
        check_steps(steps=steps)
        if min(start_delay_secs, throttle_secs) < 0:
            raise ValueError("start_delay_secs and throttle_secs must not be negative.")
        exporters = (exporters,) if isinstance(exporters, Exporter) else tuple(exporters or ())
        names = [exporter.name for exporter in exporters]
        if not all(names) or len(set(names)) < len(names):
            raise ValueError(f"Each exporter needs a name of its own, but they have {names}.")
        arguments = _checked_input(input_fn), steps, name, checked_hooks(hooks), exporters
        return super().__new__(cls, *arguments, start_delay_secs, throttle_secs)


class _Evaluator(CheckpointSaverListener):
    """Evaluates and exports checkpoints, as they are saved or as it finds them."""

    def __init__(self, estimator: Estimator, spec: EvalSpec, max_steps: int | None) -> None:
        self._estimator, self._spec, self._max_steps = estimator, spec, max_steps
        self._checkpoint: str | None = None
        self._not_before = -math.inf
        self._has_trained = self.is_final = False
        self.outcome: tuple[Any, list[Any]] = None, []

    def after_save(self, session: Any, global_step_value: int) -> None:
        if self._has_trained and time.monotonic() >= self._not_before:
            self.evaluate_if_new()
        self._has_trained = True  # The first save comes before any step.

    def end(self, session: Any, global_step_value: int) -> None:
        self.evaluate_if_new()

    def evaluate_if_new(self) -> bool:
        estimator, spec = self._estimator, self._spec
        if (checkpoint := estimator.latest_checkpoint()) in (None, self._checkpoint):
            return False
        self._checkpoint, self._not_before = checkpoint, time.monotonic() + spec.throttle_secs
        results = estimator.evaluate(
            input_fn=spec.input_fn,
            steps=spec.steps,
            hooks=spec.hooks,
            checkpoint_path=checkpoint,
            name=spec.name,
        )
        self.is_final = bool(self._max_steps and results["global_step"] >= self._max_steps)
        folder = os.path.join(estimator.model_dir, "export")
        exported = [
            x.export(estimator, os.path.join(folder, x.name), checkpoint, results, self.is_final)
            for x in spec.exporters
        ]
        self.outcome = results, exported
        return True

    def follow_training(self) -> None:
        self._not_before = time.monotonic() + self._spec.start_delay_secs
        while not self.is_final:
            time.sleep(max(0, self._not_before - time.monotonic()))
            patience = Patience()
            while not self.evaluate_if_new():
                patience.pause(f"a new checkpoint in {self._estimator.model_dir}")


def train_and_evaluate(estimator: Estimator, train_spec: TrainSpec, eval_spec: EvalSpec) -> Any:
    """Does what this task of TF_CONFIG is for. With no cluster, that is the whole job.

    A task that evaluates gives the last evaluation's results, and its exports.
    """
    for value, kind in (estimator, Estimator), (train_spec, TrainSpec), (eval_spec, EvalSpec):
        if not isinstance(value, kind):
            raise TypeError(f"Expected a tf.estimator.{kind.__name__}, but got {value!r:.80}.")
    config, evaluator = estimator.config, _Evaluator(estimator, eval_spec, train_spec.max_steps)
    if config.task_type == "evaluator":
        evaluator.follow_training()
        return evaluator.outcome
    if config.cluster_spec.jobs:
        task = config.cluster_spec, config.task_type, config.task_id
        server = tf.train.Server(*task, protocol=config.protocol, config=config.session_config)
        if config.task_type == "ps":
            return server.join()
    evaluates = not config.cluster_spec.jobs or config.task_type == "master"
    estimator.train(
        input_fn=train_spec.input_fn,
        hooks=train_spec.hooks,
        max_steps=train_spec.max_steps,
        saving_listeners=[*train_spec.saving_listeners, *([evaluator] if evaluates else [])],
    )
    return evaluator.outcome if evaluates else None
