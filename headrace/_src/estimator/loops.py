"""The sessions that train, evaluate and predict with a model that is in the default graph."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.estimator.run_config import RunConfig
from headrace._src.estimator.specs import EstimatorSpec
from headrace._src.formats.config import ConfigProto
from headrace._src.training.checkpoint_hook import CheckpointSaverHook
from headrace._src.training.hooks import SessionRunHook
from headrace._src.training.monitored_sessions import MonitoredSession
from headrace._src.training.reporting_hooks import LoggingTensorHook
from headrace._src.training.session_creators import ChiefSessionCreator
from headrace._src.training.steering_hooks import FinalOpsHook, NanTensorHook
from headrace._src.training.training_session import MonitoredTrainingSession

Hooks = Sequence[SessionRunHook]


class StartIterator(SessionRunHook):
    def __init__(self, iterator: Any) -> None:
        self._initializer = iterator.initializer

    def after_create_session(self, session: Any, coord: Any) -> None:
        session.run(self._initializer)


def session_config(config: RunConfig) -> Any:
    return config.session_config or ConfigProto(allow_soft_placement=True)


def train(spec: EstimatorSpec, config: RunConfig, hooks: Hooks, listeners: Sequence[Any]) -> Any:
    """Runs steps until a hook or the input's end stops them. Gives the last loss."""
    if not any(x.op.name == "loss" for x in tf.get_collection(tf.GraphKeys.SUMMARIES)):
        tf.summary.scalar("loss", spec.loss)
    _add_saver(spec, config)
    every = [*hooks, NanTensorHook(spec.loss), *spec.training_hooks]
    if config.log_step_count_steps:
        logged = {"loss": spec.loss, "step": tf.train.get_global_step()}
        every.append(LoggingTensorHook(logged, config.log_step_count_steps))
    saving = _saving_hooks(spec, config, [*every, *spec.training_chief_hooks], listeners)
    loss = None
    with MonitoredTrainingSession(
        config.master,
        config.is_chief,
        config.model_dir,
        spec.scaffold,
        every,
        [*saving, *spec.training_chief_hooks],
        save_checkpoint_secs=None,
        save_summaries_steps=config.save_summary_steps,
        config=session_config(config),
        log_step_count_steps=config.log_step_count_steps,
        max_wait_secs=config.session_creation_timeout_secs,
    ) as session:
        fetches = [spec.train_op, spec.loss]
        while not session.should_stop():
            loss = session.run(fetches)[1]
    return loss


def _add_saver(spec: EstimatorSpec, config: RunConfig) -> None:
    if spec.scaffold.saver is None and not tf.get_collection(tf.GraphKeys.SAVERS):
        saver = tf.train.Saver(
            sharded=True,
            max_to_keep=config.keep_checkpoint_max,
            keep_checkpoint_every_n_hours=config.keep_checkpoint_every_n_hours,
            defer_build=True,
            save_relative_paths=True,
        )
        tf.add_to_collection(tf.GraphKeys.SAVERS, saver)


def _saving_hooks(
    spec: EstimatorSpec, config: RunConfig, given: Hooks, listeners: Sequence[Any]
) -> Hooks:
    """The hook that saves checkpoints, unless the program has its own."""
    if own := [hook for hook in given if isinstance(hook, CheckpointSaverHook)]:
        own[0]._listeners += [x for x in listeners if x not in own[0]._listeners]
        return []
    period = config.save_checkpoints_secs or None, config.save_checkpoints_steps or None
    if any(period):
        options: dict[str, Any] = {
            "scaffold": spec.scaffold,
            "listeners": listeners,
            "save_graph_def": config.checkpoint_save_graph_def,
        }
        return [CheckpointSaverHook(config.model_dir, *period, **options)]
    if listeners:
        raise ValueError("saving_listeners need checkpoints, which the RunConfig has switched off.")
    return []


def restored(
    spec: EstimatorSpec, config: RunConfig, master: str, checkpoint: str | None, hooks: Hooks
) -> MonitoredSession:
    """A session with the checkpoint's values, or with initial ones if there is none."""
    creator = ChiefSessionCreator(spec.scaffold, master, session_config(config), None, checkpoint)
    return MonitoredSession(creator, hooks)


def evaluate(
    spec: EstimatorSpec, config: RunConfig, checkpoint: str | None, hooks: Hooks, steps: int | None
) -> dict[str, Any]:
    """The metrics over `steps` batches, or over all of the input."""
    if taken := spec.eval_metric_ops.keys() & {"loss", "global_step"}:
        raise ValueError(f"A metric cannot be called {taken.pop()!r}: the Estimator reports that.")
    metrics = {**spec.eval_metric_ops, "loss": tf.metrics.mean(spec.loss)}
    values = {name: metrics[name][0] for name in sorted(metrics)}
    final = FinalOpsHook({**values, "global_step": tf.train.get_global_step()})
    update = tf.group(*(update for _, update in metrics.values()))
    every = [*hooks, *spec.evaluation_hooks, final]
    with restored(spec, config, config.evaluation_master, checkpoint, every) as session:
        done = 0
        while not session.should_stop() and (steps is None or done < steps):
            session.run(update)
            done += 1
    return final.final_ops_values


def chosen_predictions(predictions: Any, keys: Any) -> Any:
    if not keys:
        return predictions
    if not isinstance(predictions, Mapping):
        raise ValueError("predict_keys needs a model whose predictions are a dict.")
    keys = [keys] if isinstance(keys, str) else keys
    if chosen := {key: value for key, value in predictions.items() if key in keys}:
        return chosen
    raise ValueError(f"The model predicts {list(predictions)}, and none of {list(keys)}.")


def examples_in(batch: Any) -> Iterator[Any]:
    if not isinstance(batch, Mapping):
        return iter(batch)
    sizes = {key: value.shape[:1] for key, value in batch.items()}
    if len(set(sizes.values())) > 1 or () in sizes.values():
        raise ValueError(
            f"Predictions must have one batch size, but have {sizes}. "
            "To get them as they are, pass yield_single_examples=False."
        )
    return (dict(zip(batch, row, strict=True)) for row in zip(*batch.values(), strict=True))
