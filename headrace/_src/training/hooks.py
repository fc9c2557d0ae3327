"""What a hook is, what it is given, and how one run serves all the hooks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from headrace._src.formats.config import RunMetadata, RunOptions


class SessionRunArgs(NamedTuple):
    """What a hook wants added to a run."""

    fetches: Any
    feed_dict: Any = None
    options: Any = None


class SessionRunValues(NamedTuple):
    """The values of a hook's fetches, with the options and the metadata of the whole run."""

    results: Any
    options: Any
    run_metadata: Any


class SessionRunContext:
    """The run that the program asked for, and a session on which runs call no hooks."""

    def __init__(self, original_args: SessionRunArgs, session: Any) -> None:
        self.original_args = original_args
        self.session = session
        self.stop_requested = False

    def request_stop(self) -> None:
        """Makes `should_stop` true after this run."""
        self.stop_requested = True


class SessionRunHook:
    """Takes part in the life of a monitored session."""

    def begin(self) -> None:
        """Called once, while ops can still be added to the graph."""

    def after_create_session(self, session: Any, coord: Any) -> None:
        """Called for the first session, and for each that replaces a lost one."""

    def before_run(self, run_context: SessionRunContext) -> SessionRunArgs | None:
        """May give fetches, feeds and options to add to the run."""
        return None

    def after_run(self, run_context: SessionRunContext, run_values: SessionRunValues) -> None:
        """Called after each run that succeeds."""

    def end(self, session: Any) -> None:
        """Called as the session closes, unless an error other than the input's end closes it."""


def run_with_hooks(
    hooks: Sequence[SessionRunHook], context: SessionRunContext, run_metadata: Any
) -> Any:
    """The program's results. The same requests give the same run, so they share a plan."""
    fetches, feeds, options = context.original_args
    requests = [hook.before_run(context) for hook in hooks]
    wanted = {id(fetches): fetches}  # Most hooks ask for one and the same global step.
    for request in filter(None, requests):
        if request.fetches is not None:
            wanted[id(request.fetches)] = request.fetches
        if request.feed_dict:
            feeds = _merged_feeds(feeds or {}, request.feed_dict)
        if request.options is not None:
            options = _merged_options(options or RunOptions(), request.options)
    metadata = RunMetadata() if run_metadata is None else run_metadata
    # A session that is given metadata takes a slower path, so it gets none that would stay empty.
    asked = run_metadata if options is None else metadata
    values = context.session.run(list(wanted.values()), feeds, options, asked)
    results, options = dict(zip(wanted, values, strict=True)), options or RunOptions()
    for hook, asked_for in zip(hooks, requests, strict=True):
        own = None if asked_for is None else results.get(id(asked_for.fetches))
        hook.after_run(context, SessionRunValues(own, options, metadata))
    return results[id(fetches)]


def _merged_feeds(feeds: Any, more: Any) -> dict[Any, Any]:
    if both := feeds.keys() & more.keys():
        raise RuntimeError(f"A hook feeds what is fed already: {', '.join(map(str, both))}.")
    return {**feeds, **more}


def _merged_options(options: Any, more: Any) -> Any:
    """Each option is the greater of the two."""
    merged = RunOptions.FromString(options.SerializeToString())
    for name in RunOptions.DESCRIPTOR.fields_by_name:
        setattr(merged, name, max(getattr(merged, name), getattr(more, name)))
    return merged
