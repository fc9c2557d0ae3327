"""Fuzzes our parsers with atheris: python -m tests.fuzz [--seconds N] [--keep FOLDER] [TARGET ...]

A target goes on after a finding, and keeps an input for each place that fails. Given such a file in
place of a target's name, this shows its traceback.
"""

import argparse
import collections
import gc
import os
import random
import resource
import sys
import tempfile
import time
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
_FLAGS = "-timeout=120", "-rss_limit_mb=0", "-mutate_depth=2"
_NOT_PARSERS = tuple(f"/_src/{x}/" for x in "graph ir frontend compiler backends runtime".split())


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


def fuzz(name, folder, seconds, kept):
    """Ends the process, as libFuzzer never returns."""
    target, counts, found = TARGETS[name], collections.Counter(), set()
    seeds = list(target.seeds(folder))
    instrument(lambda: [judging.accepts(target, seed, folder) for seed in seeds[:4]])
    (corpus := folder / "corpus").mkdir()
    for number, seed in enumerate(seeds[:40]):  # The others come in through `mutate`.
        (corpus / str(number)).write_bytes(seed)
    gc.freeze()
    resource.setrlimit(resource.RLIMIT_AS, (MOST_ADDRESS_BYTES,) * 2)
    end = time.process_time() + seconds

    def keep(key, data, words):
        if key not in found:
            found.add(key)
            (kept / f"{name}.{key}").write_bytes(data)
            print(f"  {name}.{words!a:.260}", flush=True)

    def test(data):
        before = peak_bytes()
        try:
            counts[judging.accepts(target, data, folder, MOST_CPU_SECONDS)] += 1
        except judging.Finding as finding:
            counts[None] += 1
            keep(finding.key, data, str(finding))
        if (growth := peak_bytes() - before) > MOST_GROWTH_BYTES:
            keep(f"memory-{growth >> 20}", data, f"memory-{growth >> 20}")
        if time.process_time() > end:
            runs = f"{counts.total()} runs in {seconds:g} s, {counts[True]} accepted"
            print(f"{name}: {runs}, {len(found)} findings", flush=True)
            os._exit(bool(found))

    def mutate(data, most, seed):
        if target.mutate is mutation.damaged and seed % 2:
            return atheris.Mutate(data, most)
        rng = random.Random(seed)  # Most of the corpus is past repair, so go back to a seed often.
        return target.mutate(rng, rng.choice([data, rng.choice(seeds)]))[:most]

    longest = max(map(len, seeds)) + 12_000
    flags = [*_FLAGS, f"-max_len={longest}", f"-artifact_prefix={kept}/{name}."]
    os.dup2(os.open(kept / f"{name}.log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    atheris.Setup([name, str(corpus), *flags], test, custom_mutator=mutate)
    atheris.Fuzz()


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
    options, failures = parser.parse_args(), 0
    options.keep.mkdir(parents=True, exist_ok=True)
    settings.behavior.eager = True
    for name in options.targets:
        with tempfile.TemporaryDirectory() as folder:
            if name not in TARGETS:
                replay(Path(name), Path(folder))
            elif not (child := os.fork()):
                fuzz(name, Path(folder), options.seconds, options.keep.resolve())
            elif status := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]):
                failures += 1
                if status != 1:
                    print(f"{name} crashed: see {options.keep}/{name}.log", flush=True)
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
