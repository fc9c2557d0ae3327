"""Fuzzes our parsers with atheris: python -m tests.fuzz [--seconds N] [--keep FOLDER] [TARGET ...]

A target goes on after a finding, and keeps an input for each place that fails. Given such a file in
place of a target's name, this shows its traceback. Inputs that reach new code are kept too, and the
next run starts from them.
"""

import argparse
import ctypes
import gc
import itertools
import math
import multiprocessing
import os
import random
import resource
import sys
import tempfile
import time
import traceback
import types
from pathlib import Path

import atheris

from headrace._src.core import settings
from tests.fuzz import judging, mutation
from tests.fuzz.targets import TARGETS

MOST_CPU_SECONDS = 5
MOST_ADDRESS_BYTES = 4 << 30
MOST_GROWTH_BYTES = 600 << 20
"""Of the memory in use, by one input. A constant may be padded by 256 MiB, and then copied."""
_SMALL_BYTES = 2000
"""A seed that is larger is slower too, and so is chosen less often."""
_FLAGS = "-timeout=120", "-rss_limit_mb=0", "-mutate_depth=2"
_NOT_PARSERS = tuple(f"/_src/{x}/" for x in "graph ir frontend compiler backends runtime".split())


class Tally(ctypes.Structure):
    """In memory that the parent shares, so that it outlives a crash."""

    _fields_ = (
        *((name, ctypes.c_int64) for name in ("runs", "accepted", "findings")),
        ("seconds", ctypes.c_double),
    )

    def __str__(self):
        runs = f"{self.runs} runs in {self.seconds:.1f} s"
        return f"{runs}, {self.accepted} accepted, {self.findings} findings"


def instrument(run):
    """Only the files that `run` reaches, since the whole package would take minutes."""
    reached = set()
    sys.setprofile(lambda frame, *_: reached.add(frame.f_code.co_filename))
    run()
    sys.setprofile(None)
    chosen = {x for x in reached if "/headrace/" in x and not any(y in x for y in _NOT_PARSERS)}
    for x in gc.get_objects():
        if type(x) is types.FunctionType and x.__code__.co_filename in chosen:
            atheris.instrument_func(x)


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss << 10


def fuzz(name, folder, seconds, kept, tally):
    """Ends the process, as libFuzzer never returns."""
    target, found = TARGETS[name], set()
    seeds = list(target.seeds(folder))
    instrument(lambda: [judging.accepts(target, seed, folder) for seed in seeds[:4]])
    (corpus := kept / "corpus" / name).mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds[:40]):  # The others come in through `mutate`.
        (corpus / str(number)).write_bytes(seed)
    odds = list(itertools.accumulate(1 / (len(x) + _SMALL_BYTES) for x in seeds))
    gc.freeze()
    resource.setrlimit(resource.RLIMIT_AS, (MOST_ADDRESS_BYTES,) * 2)
    start, end = time.process_time(), math.inf

    def keep(key, data, words):
        if key not in found:
            found.add(key)
            tally.findings += 1
            (kept / f"{name}.{key}").write_bytes(data)
            print(f"  {name}.{words!a:.260}", flush=True)

    def test(data):
        before = peak_bytes()
        tally.runs += 1
        try:
            tally.accepted += judging.accepts(target, data, folder, MOST_CPU_SECONDS)
        except judging.Finding as finding:
            keep(finding.key, data, str(finding))
        if (growth := peak_bytes() - before) > MOST_GROWTH_BYTES:
            keep(f"memory-{growth >> 20}", data, f"memory-{growth >> 20}")
        tally.seconds = time.process_time() - start
        if start + tally.seconds > end:
            os._exit(0)

    def mutate(data, most, seed):
        nonlocal end
        end = min(end, time.process_time() + seconds)  # Reading the kept inputs is extra.
        if target.mutate is mutation.damaged and seed % 2:
            return atheris.Mutate(data, most)
        rng = random.Random(seed)  # Most of the corpus is past repair, so go back to a seed often.
        return target.mutate(rng, rng.choice([data, *rng.choices(seeds, cum_weights=odds)]))[:most]

    longest = max(map(len, seeds)) + 12_000
    flags = [*_FLAGS, f"-max_len={longest}", f"-artifact_prefix={kept}/{name}."]
    os.dup2(os.open(kept / f"{name}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    atheris.Setup([name, str(corpus), *flags], test, custom_mutator=mutate)
    atheris.Fuzz()


def fuzz_in_child(name, folder, seconds, kept):
    tally = multiprocessing.RawValue(Tally)
    if not (child := os.fork()):
        try:
            fuzz(name, folder, seconds, kept, tally)
        finally:  # The child must not go on with its parent's work.
            traceback.print_exc()
            os._exit(1)
    if os.waitpid(child, 0)[1]:
        tally.findings += 1
        print(f"  {name} crashed: see {kept}/{name}.log")
    print(f"{name}: {tally}", flush=True)
    return tally


def replay(path, folder):
    target = TARGETS[path.name.partition(".")[0]]
    list(target.seeds(folder))
    print(
        path, "is accepted" if judging.accepts(target, path.read_bytes(), folder) else "is refused"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", default=list(TARGETS), help=", ".join(TARGETS))
    parser.add_argument("--seconds", type=float, default=20, help="of CPU time, for each target")
    parser.add_argument("--keep", type=Path, default=Path("logs/fuzz"), help="where findings go")
    options, tallies = parser.parse_args(), []
    for name in options.targets:
        if Path(name).name.partition(".")[0] not in TARGETS:
            parser.error(f"{name} is neither a target nor a finding. --help lists the targets.")
    options.keep.mkdir(parents=True, exist_ok=True)
    settings.behavior.eager = True
    for name in options.targets:
        with tempfile.TemporaryDirectory() as folder:
            if name not in TARGETS:
                replay(Path(name), Path(folder))
            else:
                kept = options.keep.resolve()
                tallies.append(fuzz_in_child(name, Path(folder), options.seconds, kept))
    total = Tally(*(sum(getattr(x, field) for x in tallies) for field, _ in Tally._fields_))
    if tallies:
        print(f"All {len(tallies)} targets: {total}")
    return bool(total.findings)


if __name__ == "__main__":
    sys.exit(main())
