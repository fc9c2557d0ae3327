"""Runs a model server as a process, until it is told to stop."""

from __future__ import annotations

import gc
import logging
import os
import queue
import signal
import sys
import threading
from typing import Any

from headrace._src.cli.serve import flags
from headrace._src.core import errors, namespaces
from headrace._src.serving import background
from headrace._src.serving.core import ServerCore
from headrace._src.serving.manager import log

_SIGNALS = signal.SIGTERM, signal.SIGINT
_SWITCH_SECONDS = 0.001
"""A request needs the GIL several times, and by default waits 5 ms for a busy thread each time."""
_UNLOAD_SECONDS = 1.0


def serve(arguments: list[str]) -> int:
    _log_to_stderr()
    options, network = flags.read(arguments, log.warning)
    statuses: queue.SimpleQueue[int] = queue.SimpleQueue()  # A signal handler may put to it.
    for number in _SIGNALS:
        signal.signal(number, lambda *_: statuses.put(0))
    server_class = _server_class()
    sys.setswitchinterval(_SWITCH_SECONDS)
    background.load_compiler()
    gc.freeze()  # A full collection stops every request, and need not go through our modules.
    try:
        core = ServerCore(options)
        with server_class(core, network):
            core.start()
            threading.Thread(target=_report_start, args=(core, statuses), daemon=True).start()
            status = statuses.get()
            log.info("Finishing the requests in flight.")
            signal.signal(signal.SIGINT, signal.SIG_DFL)  # For one who will not wait.
            core.drain()
    except errors.OpError as error:
        log.error("%s", error.message)
        return 1
    if not core.close(_UNLOAD_SECONDS):
        os._exit(status)  # A thread is still in a model, whose code the interpreter would free.
    return status


def _server_class() -> Any:
    try:
        return namespaces.deferred("serving.protocols.server:Server")
    except ModuleNotFoundError as error:
        advice = 'In headrace\'s folder, run: pip install ".[serving]"'
        sys.exit(f"headrace: serving needs {error.name}. {advice}")


def _report_start(core: ServerCore, statuses: queue.SimpleQueue[int]) -> None:
    try:
        if core.wait_until_ready():
            log.info("Ready.")
    except errors.OpError as error:
        log.error("%s", error.message)
        statuses.put(1)


def _log_to_stderr() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
