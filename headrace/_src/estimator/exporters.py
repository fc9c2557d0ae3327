"""Which of the checkpoints that are evaluated get exported."""

from __future__ import annotations

import abc
import os
from collections.abc import Callable, Mapping
from typing import Any

from headrace._src.estimator import evaluations, exports
from headrace._src.formats import files

Results = Mapping[str, Any]


class Exporter(abc.ABC):
    @property
    @abc.abstractmethod
    def name(self) -> str:
        """The name of its folder, under the model's "export"."""

    @abc.abstractmethod
    def export(
        self,
        estimator: Any,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> Any:
        """Called after each evaluation. Gives the path of the export, or None if it made none."""


class LatestExporter(Exporter):
    """Exports every time, and keeps the newest `exports_to_keep`, or all if that is None."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Any,
        assets_extra: Any = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        if exports_to_keep is not None and exports_to_keep <= 0:
            raise ValueError(f"exports_to_keep must be positive, but is {exports_to_keep}.")
        self._name, self._exports_to_keep = name, exports_to_keep
        self._options = serving_input_receiver_fn, assets_extra, as_text

    @property
    def name(self) -> str:
        return self._name

    def export(
        self,
        estimator: Any,
        export_path: str,
        checkpoint_path: str,
        eval_result: Results,
        is_the_final_export: bool,
    ) -> Any:
        if not self._wants(estimator, eval_result, is_the_final_export):
            return None
        path = estimator.export_saved_model(export_path, *self._options, checkpoint_path)
        if self._exports_to_keep:
            base = files.as_path(export_path)
            for version in exports.versions(base)[: -self._exports_to_keep]:
                files.remove_tree(os.path.join(base, str(version)))
        return path

    def _wants(self, estimator: Any, results: Results, is_final: bool) -> bool:
        return True


class FinalExporter(LatestExporter):
    """Exports once training has reached the TrainSpec's `max_steps`."""

    def __init__(
        self,
        name: str,
        serving_input_receiver_fn: Any,
        assets_extra: Any = None,
        as_text: bool = False,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, None)

    def _wants(self, estimator: Any, results: Results, is_final: bool) -> bool:
        return is_final


def _loss_smaller(best_eval_result: Results, current_eval_result: Results) -> bool:
    return bool(current_eval_result["loss"] < best_eval_result["loss"])


class BestExporter(LatestExporter):
    """Exports a model that `compare_fn` prefers to the best so far, earlier runs included."""

    def __init__(
        self,
        name: str = "best_exporter",
        serving_input_receiver_fn: Any = None,
        event_file_pattern: str | None = "eval/*.tfevents.*",
        compare_fn: Callable[..., bool] = _loss_smaller,
        assets_extra: Any = None,
        as_text: bool = False,
        exports_to_keep: int | None = 5,
    ) -> None:
        super().__init__(name, serving_input_receiver_fn, assets_extra, as_text, exports_to_keep)
        self._pattern, self._compare = event_file_pattern, compare_fn
        self._model_dir: str | None = None
        self._best: Results | None = None

    def _wants(self, estimator: Any, results: Results, is_final: bool) -> bool:
        if self._model_dir != estimator.model_dir:
            self._model_dir, self._best = estimator.model_dir, None
            pattern = os.path.join(files.escape(estimator.model_dir), self._pattern or "")
            for step, earlier in (evaluations.read(pattern) if self._pattern else {}).items():
                if step != results.get("global_step"):  # That one is the evaluation at hand.
                    self._consider(earlier)
        return self._consider(results)

    def _consider(self, results: Results) -> bool:
        is_best = self._best is None or self._compare(
            best_eval_result=self._best, current_eval_result=results
        )
        if is_best:
            self._best = results
        return is_best
