"""tf.train.CheckpointManager: numbered checkpoints in a folder, of which the old are deleted."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import Any

from headrace._src.formats import files
from headrace._src.formats.checkpoints import bundle_files
from headrace._src.graph.building import is_tensor
from headrace._src.graph.defaults import executing_eagerly
from headrace._src.saving.checkpoints import latest, soundness, state
from headrace._src.saving.checkpoints.checkpoint import CheckpointOptions, run_callbacks
from headrace._src.saving.checkpoints.status import session_or_default


def _number(value: Any) -> int:
    needs_session = is_tensor(value) and not executing_eagerly()
    return int(session_or_default(None).run(value) if needs_session else value)


class CheckpointManager:
    """Keeps the newest `max_to_keep` checkpoints, and one for good every so many hours.

    It takes over the checkpoints that an earlier manager left in the folder. With
    `checkpoint_interval`, it saves only when `step_counter` has gone on by that much.
    """

    def __init__(
        self,
        checkpoint: Any,
        directory: Any,
        max_to_keep: int | None,
        keep_checkpoint_every_n_hours: float | None = None,
        checkpoint_name: str = "ckpt",
        step_counter: Any = None,
        checkpoint_interval: int | None = None,
        init_fn: Callable[[], Any] | None = None,
        last_checkpoint_step: int | None = None,
    ) -> None:
        if max_to_keep is not None and max_to_keep <= 0:
            raise ValueError(f"max_to_keep must be positive or None, but is {max_to_keep}.")
        if checkpoint_interval is not None and step_counter is None:
            raise ValueError("checkpoint_interval needs a step_counter.")
        self.checkpoint = checkpoint
        self.directory = directory
        self.checkpoint_interval = checkpoint_interval
        self._folder = files.as_path(directory)
        self._prefix = os.path.join(self._folder, checkpoint_name)
        self._max_to_keep = max_to_keep
        self._keep_every_seconds = (keep_checkpoint_every_n_hours or 0) * 3600
        self._step_counter = step_counter
        self._last_step = last_checkpoint_step
        self._init_fn = init_fn
        self.latest_checkpoint: str | None = None
        self._last_preserved = time.time() - 1
        self._saved_at: dict[str, float] = {}
        """The checkpoints that may yet be deleted, oldest first."""
        if (earlier := latest.get_checkpoint_state(directory)) is not None:
            self._take_over(earlier)

    def _take_over(self, earlier: Any) -> None:
        now = time.time()
        self.latest_checkpoint = earlier.model_checkpoint_path
        self._last_preserved = min(earlier.last_preserved_timestamp, now)
        paths, times = earlier.all_model_checkpoint_paths, earlier.all_model_checkpoint_timestamps
        own_folder = os.path.join(os.path.abspath(self._folder), "")
        for path, saved_at in zip(paths, times, strict=False):
            is_own = os.path.abspath(path).startswith(own_folder)
            if is_own and min(saved_at, now) > self._last_preserved:
                self._saved_at[path] = min(saved_at, now)

    @property
    def checkpoints(self) -> list[str]:
        """The prefixes, oldest first, but for those that are kept for good."""
        return list(self._saved_at)

    def save(
        self,
        checkpoint_number: Any = None,
        check_interval: bool = True,
        options: CheckpointOptions | None = None,
    ) -> str | None:
        """Writes a checkpoint and gives its prefix, or gives None if one is not due."""
        step = self._step()
        if step is not None and self._last_step is not None:
            due = self._last_step + (self.checkpoint_interval or 0)
            if step == self._last_step or (check_interval and step < due):
                return None
        count = self.checkpoint._count_save(None)
        number = count if checkpoint_number is None else _number(checkpoint_number)
        path = self.checkpoint._write(f"{self._prefix}-{number}")
        self._record(path)
        self._last_step = step
        run_callbacks(options, path)
        return path

    def _step(self) -> int | None:
        return None if self.checkpoint_interval is None else _number(self._step_counter)

    def _record(self, path: str) -> None:
        """Old checkpoints are deleted only once the folder's list no longer has them."""
        spelled = os.path.abspath(path)
        kept = [x for x in self._saved_at.items() if os.path.abspath(x[0]) != spelled]
        kept.append((path, time.time()))
        preserved, doomed = self._last_preserved, []
        while len(kept) > (self._max_to_keep or len(kept)):
            oldest, saved_at = kept.pop(0)
            if self._keep_every_seconds and saved_at - preserved >= self._keep_every_seconds:
                preserved = saved_at
            else:
                doomed.append(oldest)
        paths, times = zip(*kept, strict=True)
        listing = state.generate_checkpoint_state_proto(self._folder, path, paths, times, preserved)
        state.write_state(self._folder, listing, relative=True)
        self.latest_checkpoint, self._saved_at, self._last_preserved = path, dict(kept), preserved
        for oldest in doomed:
            soundness.set_aside_if_damaged(oldest)
            bundle_files.delete(oldest)

    def restore_or_initialize(self) -> str | None:
        """Restores the latest checkpoint and gives its prefix. With none, it calls `init_fn`."""
        if self.latest_checkpoint is not None:
            self.checkpoint.restore(self.latest_checkpoint).run_restore_ops()
            self._last_step = self._step()
        elif self._init_fn is not None:
            self._init_fn()
        return self.latest_checkpoint

    def sync(self) -> None:
        """Returns at once, since no save goes on in the background."""
