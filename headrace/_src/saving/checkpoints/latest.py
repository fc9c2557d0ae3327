"""Finding a folder's newest sound checkpoint, and waiting for the next."""

from __future__ import annotations

import contextlib
import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any

from headrace._src.formats import files
from headrace._src.formats.checkpoints import locations
from headrace._src.frontend.logs import get_logger
from headrace._src.saving.checkpoints import soundness, state


def latest_checkpoint(checkpoint_dir: Any, latest_filename: str | None = None) -> str | None:
    """The prefix of the checkpoint that was last saved in a folder, or None.

    One that is incomplete or damaged is passed over for an earlier one, with a warning.
    """
    return _listing_and_newest(checkpoint_dir, latest_filename)[1]


def get_checkpoint_state(checkpoint_dir: Any, latest_filename: str | None = None) -> Any:
    """A folder's CheckpointState, or None. It names the checkpoint that a restart can use."""
    listing, newest = _listing_and_newest(checkpoint_dir, latest_filename)
    if newest is not None:
        listing.model_checkpoint_path = newest
    return listing


def _listing_and_newest(folder: Any, filename: str | None) -> tuple[Any, str | None]:
    """A fault counts only if the list still stands, since a saver deletes what it has replaced."""
    fault_in: Callable[[str], str | None] = soundness.fault_in
    while (listing := state.read_listing(folder, filename)) is not None:
        with contextlib.suppress(soundness.ChangedError):
            newest, faults = _newest_sound(listing, fault_in)
            if not faults or state.read_listing(folder, filename) == listing:
                for path, fault in faults.items():
                    get_logger().warning(
                        "The checkpoint %s is incomplete or damaged: %s", path, fault
                    )
                return listing, newest
        fault_in = soundness.gap_in  # Another reading might be overtaken by the next save too.
    return None, None


def _newest_sound(
    listing: Any, fault_in: Callable[[str], str | None]
) -> tuple[str | None, dict[str, str]]:
    """The first sound one of a CheckpointState's, and the faults of those that were passed over.

    With none, any damaged latest one is given. Restoring that fails, where None would let a program
    start afresh and save over what is left.
    """
    faults: dict[str, str] = {}
    for path in _candidates(listing):
        if path in faults:
            continue
        if (fault := fault_in(path)) is None:
            return path, faults
        faults[path] = fault
    latest = listing.model_checkpoint_path
    return latest if locations.leading_files(latest) else None, faults


def _candidates(listing: Any) -> Iterator[str]:
    latest, listed = listing.model_checkpoint_path, list(listing.all_model_checkpoint_paths)
    yield latest
    # A list that was edited to go back to an old checkpoint still has the newer ones.
    earlier = listed[: listed.index(latest)] if latest in listed else []
    yield from (x for x in reversed(earlier) if os.path.dirname(x) == os.path.dirname(latest))
    yield from _with_lower_numbers(latest)


def _with_lower_numbers(prefix: str) -> list[str]:
    """Highest first. `Checkpoint.save` and a restarted Saver list none of these."""
    stem, _, number = prefix.rpartition("-")
    if not re.fullmatch("[0-9]+", number):
        return []
    paths = files.glob(f"{files.escape(stem)}-*.index")
    found = [re.search(r"-([0-9]+)\.index$", path) for path in paths]
    lower = {x[1] for x in found if x and int(x[1]) < int(number)}
    prefixes = [f"{stem}-{digits}" for digits in sorted(lower, key=int, reverse=True)]
    return [prefix for prefix in prefixes if locations.leading_files(prefix)]


def checkpoints_iterator(
    checkpoint_dir: Any,
    min_interval_secs: float = 0,
    timeout: float | None = None,
    timeout_fn: Callable[[], bool] | None = None,
) -> Iterator[str]:
    """Yields the latest checkpoint whenever there is a new one.

    It ends when none has come for `timeout` seconds, if `timeout_fn` is absent or then says so.
    """
    last = None
    while True:
        found = wait_for_new_checkpoint(checkpoint_dir, last, timeout=timeout)
        if found is not None:
            last, start = found, time.monotonic()
            yield found
            time.sleep(max(start + min_interval_secs - time.monotonic(), 0))
        elif timeout_fn is None or timeout_fn():
            return


def wait_for_new_checkpoint(
    checkpoint_dir: Any,
    last_checkpoint: str | None = None,
    seconds_to_sleep: float = 1,
    timeout: float | None = None,
) -> str | None:
    """The newest checkpoint, once it is another than the last. None if the time runs out."""
    deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
    while (found := latest_checkpoint(checkpoint_dir)) in (None, last_checkpoint):
        if (left := deadline - time.monotonic()) <= 0:
            return None
        time.sleep(min(left, seconds_to_sleep))
    return found
