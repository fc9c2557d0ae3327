"""Time workloads on several engines, side by side, and print a table.

Each measurement has a process of its own. The engines take turns for a few rounds, so that a busy
spell on the machine falls on all of them, and the table gives the medians. "speed" is the first
engine's speed as a multiple of that row's. The exit status is 1 if a workload fails, or if the
engines' `check` values differ. "slowest" is the longest step while warming up, which is the one
that compiles. To hold every engine to one thread, run this under `taskset -c 0`.

An engine runs under the interpreter that TENSORFLOW_PYTHON, JAX_PYTHON or TORCH_PYTHON names, or
else under this one.
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import chart
import specs

MEASURE = Path(__file__).with_name("measure.py")
CHECK_TOLERANCE = 1e-4
FIGURES = ("step_us", "first_ms", "slowest_ms", "peak_mb")
ROW = "{:<12} {:<15} {:>11} {:>7} {:>10} {:>12} {:>9} {:>12}  {}"


class FailedError(Exception):
    """The measuring process did not end well."""


def measure(engine, workload, options):
    """The first of the jobs that run at once."""
    with tempfile.TemporaryDirectory() as empty, ThreadPoolExecutor(options.jobs) as pool:
        environment = {**os.environ, "BENCH_SIZES": options.sizes}
        if options.cold:
            environment |= {"HEADRACE_CACHE_DIR": empty, "TORCHINDUCTOR_CACHE_DIR": empty}
        jobs = [pool.submit(run_job, engine, workload, environment) for _ in range(options.jobs)]
        return [job.result() for job in jobs][0]  # noqa: RUF015


def run_job(engine, workload, environment):
    variable = engine.partition("-")[0].upper() + "_PYTHON"
    command = [os.environ.get(variable) or sys.executable, MEASURE, engine, workload]
    try:
        done = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=environment
        )
    except OSError as error:
        raise FailedError(f"cannot start {command[0]}: {error.strerror}") from None
    if done.returncode == 0:
        return json.loads(done.stdout.splitlines()[-1])
    last_line = done.stderr.strip().rpartition("\n")[2]
    raise FailedError(f"FAILED with status {done.returncode}: {last_line}")


def take_turns(engines, workload, options):
    """Each engine's measurements, and the error that stopped each of the others."""
    results, errors = {engine: [] for engine in engines}, {}
    for _ in range(options.rounds):
        for engine in list(results):
            try:
                results[engine].append(measure(engine, workload, options))
            except FailedError as error:
                errors[engine] = error
                del results[engine]
    return results, errors


def verdict(runs, others):
    """Whether every round of one engine gave the value that the other engines did."""
    checks = [run["check"] for run in runs]
    expected = [run["check"] for run in others] or checks
    if not all(math.isclose(a, b, rel_tol=CHECK_TOLERANCE) for a in checks for b in expected):
        return "DIFFERS"
    return "agrees" if others else "nothing to compare with"


def medians(runs):
    return [statistics.median(run[figure] for run in runs) for figure in FIGURES]


def report(engines, workload, options, steps):
    """Prints a row for each engine, and returns whether all is well. It adds to `steps`."""
    results, errors = take_turns(engines, workload, options)
    steps[workload] = {engine: medians(runs)[0] for engine, runs in results.items()}
    is_well = not errors
    for engine in engines:
        if engine in errors:
            print(f"{workload:<12} {engine:<15} {errors[engine]}", flush=True)
            continue
        runs = results[engine]
        step_us, *others = medians(runs)
        is_compared = engine != engines[0] and engines[0] in results
        speed = f"{step_us / medians(results[engines[0]])[0]:.2f}x" if is_compared else ""
        word = verdict(runs, [run for name in results if name != engine for run in results[name]])
        is_well &= word != "DIFFERS"
        cells = f"{step_us:,.1f}", speed, *(f"{figure:,.0f}" for figure in others)
        print(ROW.format(workload, engine, *cells, f"{runs[0]['check']:.7g}", word), flush=True)
    return is_well


def against_the_best(steps, ours):
    """By workload, our speed as a multiple of the quickest other engine's, and that engine."""
    found = {}
    for workload, times in steps.items():
        if ours in times and len(times) > 1:
            best = min(times.keys() - {ours}, key=times.get)
            found[workload] = times[best] / times[ours], best
    return found


def parse_arguments():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("workloads", nargs="*", help=f"any of: {' '.join(specs.NAMES)}")
    parser.add_argument(
        "--engines",
        default="headrace,tensorflow",
        help="some of headrace, tensorflow, tensorflow-xla, jax, torch and torch-compile, "
        "with commas between (default: %(default)s)",
    )
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--sizes", choices=specs.SIZES, default=specs.SIZES[0])
    parser.add_argument("--jobs", type=int, default=1, help="copies that share the cores")
    parser.add_argument("--cold", action="store_true", help="start with no cached code")
    parser.add_argument("--chart", type=Path, help="an SVG file to draw the speeds in")
    options = parser.parse_intermixed_args()
    if unknown := set(options.workloads) - set(specs.NAMES):
        parser.error(f"no workload is named {min(unknown)!r}; there are {', '.join(specs.NAMES)}")
    if min(options.rounds, options.jobs) < 1:
        parser.error("--rounds and --jobs must be at least 1")
    return options


def main():
    options = parse_arguments()
    engines = options.engines.split(",")
    titles = "workload,engine,step (us),speed,first (ms),slowest (ms),peak (MB),check,"
    print(ROW.format(*titles.split(",")).rstrip(), flush=True)
    steps = {}
    outcomes = [report(engines, x, options, steps) for x in options.workloads or specs.NAMES]
    if speeds := against_the_best(steps, engines[0]):
        mean = statistics.geometric_mean(speed for speed, _ in speeds.values())
        each = ", ".join(f"{name} {speed:.2f}x" for name, (speed, _) in speeds.items())
        print(f"Against the best of the others: {each}. Geometric mean {mean:.2f}x")
        if options.chart:
            options.chart.write_text(chart.bars(speeds))
    return 0 if all(outcomes) else 1


if __name__ == "__main__":
    sys.exit(main())
