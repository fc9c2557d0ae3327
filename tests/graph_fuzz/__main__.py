"""Compares seeded random graphs, compiled, eager and in TensorFlow, with the interpreter."""

import argparse
import collections
import contextlib
import faulthandler
import math
import os
import sys
import time
from unittest import mock

from tests.graph_fuzz import catalog
from tests.graph_fuzz.comparing import MODES, TAPED_MODES, Comparison
from tests.graph_fuzz.reference import Reference


def parse():
    parser = argparse.ArgumentParser("python -m tests.graph_fuzz", description=__doc__)
    parser.add_argument("first", type=int, help="the first seed")
    parser.add_argument("count", type=int, nargs="?", default=1, help="how many seeds")
    modes = [*MODES, *TAPED_MODES, "tensorflow"]
    default = modes if "TENSORFLOW_PYTHON" in os.environ else modes[:-1]
    parser.add_argument("--modes", nargs="+", choices=modes, default=default)
    parser.add_argument("--seconds", type=float, default=math.inf, help="when to stop early")
    parser.add_argument(
        "--crashes-only",
        action="store_true",
        help="spare no lone row any kind of input, and so ignore differences",
    )
    return parser.parse_args()


def problems_in(comparison, mode, reference):
    if mode in MODES:
        yield from comparison.against_compiled(mode)
    elif mode in TAPED_MODES:
        yield from comparison.against_tape(mode)
    elif answer := reference.answer(comparison.seed):
        yield from comparison.against_tensorflow(*answer)
    else:
        comparison.tally["graphs that TensorFlow died of"] += 1


def only_run(seed, modes, reference, tally):
    """A row with no one answer must still keep within its buffers."""
    with mock.patch.dict(catalog.ROWS_WITHOUT, dict.fromkeys(catalog.VARIATIONS, "^$")):
        with contextlib.redirect_stdout(None):
            check(seed, modes, reference, tally)
    del tally["findings"]


def check(seed, modes, reference, tally):
    """In a graph that is not a table, what follows the first fault is only its echo."""
    comparison = Comparison(seed, tally)
    for mode in modes:
        if mode in TAPED_MODES and not comparison.graph.turns:
            continue  # Tables and networks are only graphs.
        tally[f"graphs {mode}"] += 1
        for problem in problems_in(comparison, mode, reference):
            tally["findings"] += 1
            print(f"seed {seed}, {mode}, {problem}", flush=True)
            if not comparison.graph.is_table:
                print(*(f"    {step.label}" for step in comparison.graph.steps), sep="\n")
                return


def main():
    faulthandler.enable()
    options, tally, began = parse(), collections.Counter(), time.monotonic()
    with contextlib.closing(Reference(os.environ.get("TENSORFLOW_PYTHON"))) as reference:
        for seed in range(options.first, options.first + options.count):
            if time.monotonic() - began > options.seconds:
                break
            print(f"seed {seed}", end="\r", file=sys.stderr, flush=True)  # In case of a crash.
            (only_run if options.crashes_only else check)(seed, options.modes, reference, tally)
    print(
        f"In {time.monotonic() - began:.0f} s:", *(f"{n} {x}" for x, n in tally.items()), sep="\n  "
    )
    return 1 if tally["findings"] else 0


if __name__ == "__main__":
    sys.exit(main())
