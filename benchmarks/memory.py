"""Run many training steps, and print the resident memory along the way. It needs Linux."""

import argparse
import mmap
from pathlib import Path

import measure
import specs

READINGS = 10


def resident_mb():
    pages = int(Path("/proc/self/statm").read_text().split()[1])
    return pages * mmap.PAGESIZE / 2**20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workload", nargs="?", default="mlp", choices=specs.NAMES)
    parser.add_argument("--engine", default="headrace", help="default: %(default)s")
    parser.add_argument("--steps", type=int, default=100_000, help="default: %(default)s")
    options = parser.parse_args()
    if options.steps < READINGS:
        parser.error(f"--steps must be at least {READINGS}, but is {options.steps}")

    step = measure.make_step(options.engine, options.workload)
    marks = {options.steps * (n + 1) // READINGS for n in range(READINGS)}
    readings = []
    print(f"{'step':>9} {'resident (MB)':>14}")
    for count in range(1, options.steps + 1):
        step()
        if count in marks:
            readings.append(resident_mb())
            print(f"{count:>9,} {readings[-1]:>14.1f}", flush=True)
    print(f"Growth since step {min(marks):,}: {readings[-1] - readings[0]:+.1f} MB")


if __name__ == "__main__":
    main()
