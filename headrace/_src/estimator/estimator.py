"""The Estimator: a model function, and a folder that holds its state between calls."""

from __future__ import annotations

import copy
import os
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import headrace.compat.v1 as tf
from headrace._src.data.datasets import Dataset
from headrace._src.estimator import callbacks, evaluations, exports, loops
from headrace._src.estimator.run_config import RunConfig, agreed_model_dir
from headrace._src.estimator.specs import EstimatorSpec, ModeKeys, WarmStartSettings, checked_hooks
from headrace._src.formats import files
from headrace._src.frontend.logs import get_logger
from headrace._src.saving.saved_models import folders
from headrace._src.training.hooks import SessionRunHook
from headrace._src.training.steering_hooks import StopAtStepHook

Function = Callable[..., Any]


class Estimator:
    """Each call builds a new graph, from an input function and `model_fn`.

    `model_fn` takes `features`, and any of `labels`, `mode`, `params` and `config`. An input
    function takes any of the last three, and gives features and labels, or a dataset of them.
    """

    def __init__(
        self,
        model_fn: Function,
        model_dir: Any = None,
        config: RunConfig | None = None,
        params: Any = None,
        warm_start_from: Any = None,
    ) -> None:
        config = RunConfig() if config is None else config
        if not isinstance(config, RunConfig):
            raise ValueError(f"config must be a RunConfig, but is {config!r}.")
        _check_model_fn(model_fn, params)
        if (folder := agreed_model_dir(model_dir, config.model_dir, "the RunConfig")) is None:
            folder = tempfile.mkdtemp()
            get_logger().warning("Using temporary folder as model directory: %s", folder)
        self._config = config.replace(model_dir=folder)
        self._model_fn, self._params = model_fn, copy.deepcopy(params or {})
        self._warm_start_settings = _warm_start_settings(warm_start_from)

    @property
    def model_dir(self) -> str:
        return self._config.model_dir

    @property
    def config(self) -> Any:
        return copy.copy(self._config)

    @property
    def params(self) -> Any:
        return copy.deepcopy(self._params)

    @property
    def model_fn(self) -> Function:
        """The model function as one of features, labels, mode and config."""
        return self._call_model_fn

    def latest_checkpoint(self) -> str | None:
        return tf.train.latest_checkpoint(self.model_dir)

    def get_variable_names(self) -> list[str]:
        """The names in the latest checkpoint."""
        return [name for name, _ in tf.train.list_variables(self._trained())]

    def get_variable_value(self, name: str) -> Any:
        """A value in the latest checkpoint."""
        return tf.train.load_variable(self._trained(), name)

    def eval_dir(self, name: str | None = None) -> str:
        """Where the evaluations called `name` write their summaries."""
        return os.path.join(self.model_dir, f"eval_{name}" if name else "eval")

    def train(
        self,
        input_fn: Function,
        hooks: Any = None,
        steps: int | None = None,
        max_steps: int | None = None,
        saving_listeners: Any = None,
    ) -> Any:
        """Trains for `steps` more steps, up to the step `max_steps`, or to the input's end."""
        if self._config.task_type in ("evaluator", "ps"):
            raise ValueError(f"A task of type {self._config.task_type} does not train.")
        if steps is not None and max_steps is not None:
            raise ValueError("Give steps or max_steps, but not both.")
        check_steps(steps=steps, max_steps=max_steps)
        if max_steps is not None and self._saved_step() >= max_steps:
            get_logger().info("Skipping training, since max_steps has been reached.")
            return self
        stops = [StopAtStepHook(steps, max_steps)] if steps or max_steps else []
        with self._new_graph() as graph, graph.device(self._device_function()):
            spec, starts = self._build(input_fn, ModeKeys.TRAIN)
            self._warm_start()
            every = [*starts, *checked_hooks(hooks), *stops]
            loss = loops.train(spec, self._config, every, list(saving_listeners or ()))
        get_logger().info("Loss for final step: %s.", loss)
        return self

    def evaluate(
        self,
        input_fn: Function,
        steps: int | None = None,
        hooks: Any = None,
        checkpoint_path: Any = None,
        name: str | None = None,
    ) -> dict[str, Any]:
        """The model's metrics, the mean "loss" of the batches, and the "global_step"."""
        check_steps(steps=steps)
        with self._new_graph():
            spec, starts = self._build(input_fn, ModeKeys.EVAL)
            every = [*starts, *checked_hooks(hooks)]
            checkpoint = self._checkpoint_to_use(checkpoint_path)
            results = loops.evaluate(spec, self._config, checkpoint, every, steps)
        evaluations.record(self.eval_dir(name), results)
        return results

    def predict(
        self,
        input_fn: Function,
        predict_keys: Any = None,
        hooks: Any = None,
        checkpoint_path: Any = None,
        yield_single_examples: bool = True,
    ) -> Iterator[Any]:
        """Yields the predictions for each example, or for each batch, until the input ends."""
        with self._new_graph():
            spec, starts = self._build(input_fn, ModeKeys.PREDICT)
            predictions = loops.chosen_predictions(spec.predictions, predict_keys)
            every = [*starts, *checked_hooks(hooks), *spec.prediction_hooks]
            checkpoint = self._checkpoint_to_use(checkpoint_path)
            session = loops.restored(spec, self._config, self._config.master, checkpoint, every)
        with session:  # The graph is no longer the default, so the caller's code is left alone.
            while not session.should_stop():
                batch = session.run(predictions)
                yield from loops.examples_in(batch) if yield_single_examples else [batch]

    def export_saved_model(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Function,
        assets_extra: Mapping[str, Any] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        experimental_mode: str = ModeKeys.PREDICT,
    ) -> bytes:
        """Writes a SavedModel to a new, numbered folder in `export_dir_base`. Gives its path."""
        receivers = {experimental_mode: serving_input_receiver_fn}
        return self.experimental_export_all_saved_models(
            export_dir_base, receivers, assets_extra, as_text, checkpoint_path
        )

    def experimental_export_all_saved_models(
        self,
        export_dir_base: Any,
        input_receiver_fn_map: Mapping[str, Function],
        assets_extra: Mapping[str, Any] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
    ) -> bytes:
        """`export_saved_model`, given the receiver by mode. The only mode on offer is PREDICT."""
        if list(input_receiver_fn_map) != [ModeKeys.PREDICT]:
            raise NotImplementedError("headrace exports an Estimator for predictions only.")
        receive = input_receiver_fn_map[ModeKeys.PREDICT]
        return Estimator.export_savedmodel(
            self, export_dir_base, receive, assets_extra, as_text, checkpoint_path, True
        )

    def export_savedmodel(
        self,
        export_dir_base: Any,
        serving_input_receiver_fn: Function,
        assets_extra: Mapping[str, Any] | None = None,
        as_text: bool = False,
        checkpoint_path: Any = None,
        strip_default_attrs: bool = False,
    ) -> bytes:
        """The older name of `export_saved_model`."""
        callbacks.check_parameters("serving_input_receiver_fn", serving_input_receiver_fn)
        with self._new_graph(), tf.Session(config=loops.session_config(self._config)) as session:
            receiver = serving_input_receiver_fn()
            spec = self._call_model_fn(receiver.features, None, ModeKeys.PREDICT, self.config)
            spec.scaffold.saver = spec.scaffold.saver or tf.train.Saver(sharded=True)
            checkpoint = self._checkpoint_to_use(checkpoint_path)
            if checkpoint is None and self._warm_start_settings:
                session.run(tf.global_variables_initializer())
            else:
                spec.scaffold.saver.restore(session, checkpoint or self._trained())
            signatures = exports.signatures(receiver, spec.export_outputs)
            options = assets_extra, as_text, strip_default_attrs
            return exports.write(export_dir_base, session, spec.scaffold, signatures, *options)

    @contextmanager
    def _new_graph(self) -> Iterator[tf.Graph]:
        with tf.Graph().as_default() as graph:
            tf.set_random_seed(self._config.tf_random_seed)
            yield graph

    def _device_function(self) -> Any:
        config = self._config
        if config.device_fn or not config.num_ps_replicas:
            return config.device_fn
        worker = f"/job:{config.task_type}/task:{config.task_id}"
        return tf.train.replica_device_setter(worker_device=worker, cluster=config.cluster_spec)

    def _build(self, input_fn: Function, mode: str) -> tuple[EstimatorSpec, list[SessionRunHook]]:
        """The model on its input, and the hooks that start the input."""
        tf.train.get_or_create_global_step()
        inputs, hooks = self._call_input_fn(input_fn, mode), list[SessionRunHook]()
        if isinstance(inputs, Dataset):
            iterator = tf.data.make_initializable_iterator(inputs)
            inputs, hooks = iterator.get_next(), [loops.StartIterator(iterator)]
        if not isinstance(inputs, (tuple, list)):
            inputs = inputs, None
        if len(inputs) != 2:
            raise ValueError(
                f"An input function must give (features, labels), but gave {len(inputs)} values."
            )
        labels = None if mode == ModeKeys.PREDICT else inputs[1]
        return self._call_model_fn(inputs[0], labels, mode, self.config), hooks

    def _call_input_fn(self, input_fn: Function, mode: str) -> Any:
        if not callable(input_fn):
            raise TypeError(f"input_fn must be a function, but is {input_fn!r:.80}.")
        return callbacks.call(input_fn, mode=mode, params=self._params_in(mode), config=self.config)

    def _params_in(self, mode: str) -> Any:
        return self.params

    def _call_model_fn(self, features: Any, labels: Any, mode: str, config: Any) -> EstimatorSpec:
        if labels is not None and "labels" not in callbacks.parameters(self._model_fn):
            raise ValueError("The input function gives labels, but model_fn does not take them.")
        tf.train.get_or_create_global_step()
        settings = {"mode": mode, "params": self._params_in(mode), "config": config}
        result = callbacks.call(self._model_fn, features=features, labels=labels, **settings)
        return self._as_spec(result, mode)

    def _as_spec(self, result: Any, mode: str) -> EstimatorSpec:
        if not isinstance(result, EstimatorSpec):
            raise ValueError(f"model_fn must return an EstimatorSpec, but gave {result!r:.80}.")
        return result

    def _warm_start(self) -> None:
        if self._warm_start_settings:
            tf.train.warm_start(*self._warm_start_settings)

    def _checkpoint_to_use(self, given: Any) -> str | None:
        """With none to use, the variables in the default graph are to start as in training."""
        if checkpoint := given or self.latest_checkpoint():
            return files.as_path(checkpoint)
        get_logger().warning("There is no trained model in %s.", self.model_dir)
        self._warm_start()
        return None

    def _trained(self) -> str:
        if (checkpoint := self.latest_checkpoint()) is None:
            raise ValueError(f"There is no trained model in {self.model_dir}.")
        return checkpoint

    def _saved_step(self) -> int:
        checkpoint = self.latest_checkpoint()
        return int(tf.train.load_variable(checkpoint, "global_step")) if checkpoint else 0


def _check_model_fn(model_fn: Function, params: Any) -> None:
    offered = "features", "labels", "mode", "params", "config"
    callbacks.check_parameters("model_fn", model_fn, *offered)
    taken = callbacks.parameters(model_fn)
    if "features" not in taken:
        raise ValueError("model_fn must have a parameter called features.")
    if params and "params" not in taken:
        raise ValueError("The Estimator is given params, but model_fn does not take them.")


def check_steps(**counts: int | None) -> None:
    for name, count in counts.items():
        if count is not None and count <= 0:
            raise ValueError(f"{name} must be positive, but is {count}.")


def _warm_start_settings(source: Any) -> WarmStartSettings | None:
    """`source` may also be a checkpoint, a folder of them, or a SavedModel."""
    if source is None or isinstance(source, WarmStartSettings):
        return source
    variables = folders.variables_prefix(files.as_path(source))
    return WarmStartSettings(variables if files.exists(f"{variables}.index") else source)
