"""Time saving and restoring 1 GB of variables, in headrace and in TensorFlow. It needs Linux.

Each engine has processes of its own, and they take turns. A time is the best of the rounds, and the
memory that is needed beyond the variables is the worst. Headrace's save returns once the checkpoint
is on the disk, and TensorFlow's once it is in the page cache, so a save is also timed together with
a sync of its files. A restore is timed from the disk, and then from the page cache. TensorFlow runs
under the interpreter that TENSORFLOW_PYTHON names, or else under this one.

No synced save can beat the disk, whose own time is that of:
dd if=/dev/zero of=FOLDER/zeros bs=8M count=128 oflag=direct conv=fsync
"""

import argparse
import importlib
import json
import os
import re
import sys
import tempfile
import time
from pathlib import Path

from engines import ENGINES, measure_apart

ROW = "{:<40} {:>10} {:>11} {:>8}"
MEGABYTE = 2**20


def variable_shapes(megabytes):
    """An embedding that is a quarter of the floats, and 48 layers with a bias each."""
    rows = megabytes * MEGABYTE // 4 // 1024
    return [(rows // 4, 1024), *[(rows // 64, 1024), (1024,)] * 48]


def saver(tf, shapes):
    """Functions that save, that change every variable, that restore, and that sum them."""
    v1 = tf.compat.v1
    v1.disable_eager_execution()
    variables = [v1.Variable(tf.random.uniform(shape)) for shape in shapes]
    saver, session = v1.train.Saver(), v1.Session()
    sums = [tf.reduce_sum(variable[-1]) for variable in variables]

    def randomize():
        for variable in variables:
            session.run(variable.initializer)

    return (
        lambda prefix: saver.save(session, prefix, write_meta_graph=False),
        randomize,
        lambda path: saver.restore(session, path),
        lambda: [float(total) for total in session.run(sums)],
    )


def checkpoint(tf, shapes):
    variables = [tf.Variable(tf.zeros(shape)) for shape in shapes]
    checkpoint = tf.train.Checkpoint(variables=variables)

    def randomize():
        for variable in variables:
            variable.assign(tf.random.uniform(variable.shape))

    return (
        checkpoint.save,
        randomize,
        lambda path: checkpoint.restore(path).assert_consumed(),
        lambda: [float(tf.reduce_sum(variable[-1])) for variable in variables],
    )


APIS = {"Saver": saver, "Checkpoint": checkpoint}


def status_bytes(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


def observed(function, *arguments):
    """The result, the seconds that it took, and how far the resident memory rose meanwhile."""
    Path("/proc/self/clear_refs").write_text("5")
    before, start = status_bytes("VmRSS"), time.perf_counter()
    result = function(*arguments)
    return result, time.perf_counter() - start, status_bytes("VmHWM") - before


def on_each_file(folder, action):
    for path in (*Path(folder).iterdir(), folder):
        descriptor = os.open(path, os.O_RDONLY)
        action(descriptor)
        os.close(descriptor)


def drop_from_cache(descriptor):
    os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)


def measure(engine, api, options):
    save, randomize, restore, sums = APIS[api](
        importlib.import_module(engine), variable_shapes(options.megabytes)
    )
    randomize()
    expected = sums()
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        path, saving, saving_bytes = observed(save, f"{folder}/model")
        _, syncing, _ = observed(on_each_file, folder, os.fsync)
        on_each_file(folder, drop_from_cache)
        _, restoring_cold, cold_bytes = observed(restore, path)
        randomize()
        _, restoring, restoring_bytes = observed(restore, path)
    if sums() != expected:
        sys.exit("The values that were restored are not those that were saved.")
    percent = 100 / (options.megabytes * MEGABYTE)
    return {
        f"{api} save (s)": saving,
        f"{api} save and sync (s)": saving + syncing,
        f"{api} restore from the disk (s)": restoring_cold,
        f"{api} restore (s)": restoring,
        f"{api} save, extra memory (%)": saving_bytes * percent,
        f"{api} restore, extra memory (%)": max(cold_bytes, restoring_bytes) * percent,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--megabytes", type=int, default=1024, help="default: %(default)s")
    parser.add_argument("--folder", help="where to write; default: the temporary folder")
    parser.add_argument("--only", nargs=2, metavar=("ENGINE", "API"), help="print figures as JSON")
    options = parser.parse_args()
    if min(options.rounds, options.megabytes) < 1:
        parser.error("--rounds and --megabytes must be at least 1")
    if options.only:
        print(json.dumps(measure(*options.only, options)))
        return
    print(ROW.format(f"{options.megabytes:,} MB of variables", *ENGINES, "ratio"))
    for api in APIS:
        rounds = [
            [measure_apart(__file__, engine, api, *sys.argv[1:]) for engine in ENGINES]
            for _ in range(options.rounds)
        ]
        for name in rounds[0][0]:
            pick = min if name.endswith("(s)") else max
            ours, theirs = (pick(run[name] for run in runs) for runs in zip(*rounds, strict=True))
            ratio = f"{theirs / ours:.1f}x" if pick is min else ""
            print(ROW.format(name, f"{ours:,.2f}", f"{theirs:,.2f}", ratio), flush=True)


if __name__ == "__main__":
    main()
