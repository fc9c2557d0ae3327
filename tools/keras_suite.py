"""Runs Keras's own tests on headrace, and says how many of those that TensorFlow passes pass.

    python tools/keras_suite.py KERAS_SOURCE WORK_FOLDER --tensorflow /path/to/its/python

Keras's releases have no tests, so this runs a copy of a source tree. Some of its tests import jax,
torch or grain. Results are kept in the work folder as they come, so the same command resumes a run
that was stopped. Without TensorFlow's results, every test that is not skipped counts.
"""

import argparse
import collections
import faulthandler
import importlib.util
import json
import os
import re
import shutil
import subprocess
import sys
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

AREAS = ("layers", "ops", "losses", "metrics", "optimizers", "trainers")
SECONDS_FOR_A_TEST = 600
CRASHED = "the process died or ran out of time"


# This file is also the pytest plugin. It gets its job through the environment.


def job() -> dict:
    return json.loads(os.environ["KERAS_SUITE_JOB"])


def record(test: str, outcome: str, reason: str = "") -> None:
    with open(job()["log"], "a") as file:
        file.write(json.dumps([test, outcome, reason]) + "\n")


def pytest_collection_modifyitems(items: list) -> None:
    options = argparse.Namespace(**job())
    done = read(Path(options.work), options.runner)
    items[:] = [x for x in items if x.nodeid not in done and is_sampled(x.nodeid, options)]


def pytest_collectreport(report) -> None:
    if report.failed:
        record(report.nodeid, "failed", report.longreprtext[-500:])


def pytest_runtest_logstart(nodeid: str) -> None:
    record(nodeid, "failed", CRASHED)  # Until a later line says otherwise.
    faulthandler.dump_traceback_later(SECONDS_FOR_A_TEST, exit=True, file=sys.__stderr__)


def pytest_runtest_logreport(report) -> None:
    if report.when == "call" or not report.passed:
        record(report.nodeid, report.outcome, report.longreprtext if report.failed else "")


# Results


def is_sampled(test: str, options: argparse.Namespace) -> bool:
    return zlib.crc32(f"{options.seed} {test}".encode()) % options.sample == 0


def read(work: Path, runner: str) -> dict[str, tuple[str, str]]:
    """Each test's outcome and its reason. A failed subtest fails its test."""
    results: dict[str, tuple[str, str]] = {}
    for log in sorted(work.glob(f"{runner}-*.jsonl")):
        for test, outcome, reason in map(json.loads, log.read_text().splitlines()):
            before = results.get(test)
            if before is None or before[0] != "failed" or before[1] == CRASHED:
                results[test] = outcome, reason
    return results


def forget_failures(work: Path, excused: set[str]) -> None:
    failed = {test for test, (outcome, _) in read(work, "headrace").items() if outcome == "failed"}
    for log in work.glob("headrace-*.jsonl"):
        lines = log.read_text().splitlines(keepends=True)
        log.write_text("".join(x for x in lines if json.loads(x)[0] not in failed - excused))


def cause(reason: str) -> str:
    """The line that names the error, without its numbers."""
    lines = re.sub(r"\x1b\[\d+m", "", reason).splitlines()
    errors = [line[1:].strip() for line in lines if line.startswith("E ") and line[1:].strip()]
    errors = [line for line in errors if "Exception encountered when calling" not in line]
    return re.sub(r"\d+", "N", (errors or lines or ["skipped"])[0])[:140]


def report(work: Path, options: argparse.Namespace) -> None:
    ours, theirs = read(work, "headrace"), read(work, "tensorflow")
    counts: dict[str, collections.Counter] = collections.defaultdict(collections.Counter)
    causes = collections.defaultdict(list)
    for test in sorted(ours.keys() | theirs.keys()):
        area = test.split("/")[2]
        if not test.startswith(prefixes(options)) or not is_sampled(test, options):
            continue
        outcome, reason = ours.get(test, ("failed", "not collected"))
        expected = theirs[test][0] == "passed" if test in theirs else outcome != "skipped"
        outcome = "excused" if not expected else "passed" if outcome == "passed" else "failed"
        counts[area][outcome] += 1
        if outcome == "failed":
            causes[cause(reason)].append(test)
    for text, tests in sorted(causes.items(), key=lambda item: len(item[1])):
        print(f"{len(tests):5}  {text}\n       {tests[0]}")
    print(f"\n{'':12}{'passed':>8}{'failed':>8}{'share':>8}  not passed by TensorFlow")
    for area, count in [
        *sorted(counts.items()),
        ("all", sum(counts.values(), collections.Counter())),
    ]:
        passed, failed = count["passed"], count["failed"]
        share = passed / max(passed + failed, 1)
        print(f"{area:12}{passed:8}{failed:8}{share:8.1%}{count['excused']:8}")


# Running


def prefixes(options: argparse.Namespace) -> tuple[str, ...]:
    return tuple(f"keras/src/{path}" for path in options.only)


def prepare(source: Path, tree: Path, installed: bool) -> None:
    if (tree / "conftest.py").exists():
        return
    if not (source / "keras/src").is_dir():
        sys.exit(f"{source} is not a source tree of Keras.")
    package = (
        Path(importlib.util.find_spec("keras").origin).parent if installed else source / "keras"
    )
    shutil.copytree(package, tree / "keras", dirs_exist_ok=True)
    for path in [*source.glob("keras/src/**/*_test.py"), source / "pyproject.toml"]:
        (tree / path.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tree / path.relative_to(source))
    shutil.copy(source / "conftest.py", tree)


def run(runner: str, python: list[str], files: list[str], options: argparse.Namespace) -> None:
    """Shares the files among processes, and starts each again after a test that kills it."""

    def run_share(number: int) -> None:
        log = options.work / f"{runner}-{number}.jsonl"
        settings = {"runner": runner, "log": str(log), "work": str(options.work)}
        settings |= {"sample": options.sample, "seed": options.seed}
        paths = [str(Path(__file__).resolve().parent), os.environ.get("PYTHONPATH", "")]
        environment = {
            **os.environ,
            "KERAS_SUITE_JOB": json.dumps(settings),
            "KERAS_BACKEND": "tensorflow",
            "KERAS_HOME": str(options.work / "home"),
            "PYTHONHASHSEED": "0",
            "PYTHONPATH": os.pathsep.join(filter(None, paths)),
        }
        flags = "-p keras_suite -p no:cacheprovider --assert=plain --tb=short --no-summary"
        command = [*python, "-m", "pytest", *flags.split(), "--continue-on-collection-errors"]
        with open(log.with_suffix(".txt"), "w") as output:
            while share := files[number :: options.jobs]:
                log.touch()
                size = log.stat().st_size
                streams = {"stdout": output, "stderr": output}
                subprocess.run([*command, *share], cwd=tree, env=environment, **streams)
                if log.stat().st_size == size or CRASHED not in log.read_text().splitlines()[-1]:
                    break

    tree = options.work / "tree"
    with ThreadPoolExecutor(options.jobs) as pool:
        list(pool.map(run_share, range(options.jobs)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("source", type=Path, help="a source tree of Keras")
    parser.add_argument("work", type=Path, help="a folder for the copy and the results")
    parser.add_argument("--tensorflow", help="a Python with TensorFlow, pytest, SciPy and pandas")
    parser.add_argument("--only", nargs="+", default=AREAS, help="paths under keras/src")
    parser.add_argument("--sample", type=int, default=1, metavar="N", help="run one test in N")
    parser.add_argument("--seed", type=int, default=0, help="which sample")
    parser.add_argument("--jobs", type=int, default=1, help="processes to run at once")
    parser.add_argument("--retry", action="store_true", help="run headrace's failures again")
    parser.add_argument("--installed", action="store_true", help="test the installed Keras instead")
    options = parser.parse_args()
    work = options.work = options.work.resolve()
    prepare(options.source, work / "tree", options.installed)
    found = (str(x.relative_to(work / "tree")) for x in work.glob("tree/keras/**/*_test.py"))
    files = sorted(path for path in found if path.startswith(prefixes(options)))
    if options.retry:
        theirs = read(work, "tensorflow")
        forget_failures(work, {test for test in theirs if theirs[test][0] != "passed"})
    run("headrace", [sys.executable, "-m", "headrace", "run", "--v2"], files, options)
    if options.tensorflow:
        run("tensorflow", [options.tensorflow], files, options)
    report(work, options)


if __name__ == "__main__":
    main()
