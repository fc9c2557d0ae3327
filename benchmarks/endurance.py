"""Work for a long time, and fail unless the process's use of resources stays flat. It needs Linux.

Each scenario has a process of its own, and they run at the same time. The first quarter of a run
warms it up. The start is the median of the readings in the next tenth, and the end in the last.
"""

import argparse
import contextlib
import mmap
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from endurance_scenarios import SCENARIOS

WARM, WINDOW = 0.25, 0.1
SLACK = {
    "resident (MB)": 4,
    "threads": 1,
    "descriptors": 1,
    "code mappings": 8,
    "code (kB)": 100,
}
"""How far each figure may rise. What is alive at the moment of a reading varies a little."""


def read_figures(pid):
    process = Path(f"/proc/{pid}")
    resident, of_files = map(int, (process / "statm").read_text().split()[1:3])
    code = generated_code(process)
    figures = (
        (resident - of_files) * mmap.PAGESIZE / 1e6,  # Linux evicts the pages of files at will.
        len(os.listdir(process / "task")),
        len(os.listdir(process / "fd")),
        len(code),
        sum(code) / 1e3,
    )
    return dict(zip(SLACK, figures, strict=True))


def generated_code(process):
    """The size of each executable mapping that comes from no file."""
    sizes = []
    for line in (process / "maps").read_text().splitlines():
        span, permissions, _, _, _, *file = line.split()
        if "x" in permissions and not file:
            start, end = (int(address, 16) for address in span.split("-"))
            sizes.append(end - start)
    return sizes


def watch(rounds, seconds):
    """After each round, the share of the time that has gone, and the figures of its process."""
    start = time.monotonic()
    with contextlib.closing(rounds):
        for pid in rounds:
            progress = (time.monotonic() - start) / seconds
            yield progress, read_figures(pid)
            if progress >= 1:
                return


def start_and_end(readings):
    """By name, each figure once warm and at the end."""
    warm = [figures for progress, figures in readings if progress >= WARM]
    count = round(len(warm) * WINDOW / (1 - WARM))
    if not count:
        sys.exit("FAILED: the run was too short to judge")
    return {
        name: [
            statistics.median_low(x[name] for x in part) for part in (warm[:count], warm[-count:])
        ]
        for name in SLACK
    }


def grown(figures):
    return [name for name, (start, end) in figures.items() if end > start + SLACK[name]]


def run(scenario, seconds, is_verbose):
    """Prints what happened, and says whether all stayed flat."""
    done, readings = Counter(), []
    with tempfile.TemporaryDirectory() as folder:
        os.environ["HEADRACE_CACHE_DIR"] = folder  # These kernels would push out the user's own.
        for progress, figures in watch(SCENARIOS[scenario](Path(folder), done), seconds):
            readings.append((progress, figures))
            if is_verbose:
                row = " ".join(map("{:.1f}".format, figures.values()))
                print(f"{scenario} {progress:.1%} {row}\n", end="", flush=True)  # In one write.
    figures = start_and_end(readings)
    lines = [f"{scenario}: " + ", ".join(f"{count:,} {name}" for name, count in done.items())]
    for name, (start, end) in figures.items():
        verdict = "GREW" if name in grown(figures) else "flat"
        lines.append(f"  {name:<14} {start:>9,.1f} {end:>9,.1f}  {verdict}")
    print("\n".join(lines))
    return not grown(figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", nargs="?", choices=SCENARIOS, help="default: all")
    parser.add_argument("--minutes", type=float, default=20, help="default: %(default)s")
    parser.add_argument("--verbose", action="store_true", help="print every reading")
    options = parser.parse_args()
    if not options.minutes > 0:
        parser.error(f"--minutes must be positive, but is {options.minutes}")
    if options.scenario:
        sys.exit(not run(options.scenario, 60 * options.minutes, options.verbose))
    processes = [subprocess.Popen([sys.executable, *sys.argv, name]) for name in SCENARIOS]
    statuses = [process.wait() for process in processes]
    sys.exit(any(statuses))


if __name__ == "__main__":
    main()
