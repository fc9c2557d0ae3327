"""The model server's library, with no protocol: a request's cost, and what loading does to others.

python -m benchmarks.serving_library [overhead] [sizes] [threads] [loading] [memory]
"""

from __future__ import annotations

import multiprocessing
import os
import sys
import tempfile
import threading
import time
import timeit
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import headrace.compat.v1 as tf
from headrace import serving

SMALL, MIDDLING = (16, 16, 4), (784, 512, 512, 10)
FIFTY_MB, TWO_HUNDRED_MB = (1250,) * 9, (1250,) * 33


def _export(path: Path, widths: tuple[int, ...]) -> None:
    with tf.Graph().as_default(), tf.Session() as session:
        y = x = tf.placeholder(tf.float32, [None, widths[0]])
        for width in widths[1:]:
            weights = tf.Variable(tf.random_normal([int(y.shape[1]), width], stddev=0.03))
            y = tf.nn.relu(y @ weights + tf.Variable(tf.zeros([width])))
        session.run(tf.global_variables_initializer())
        tf.saved_model.simple_save(session, str(path), {"x": x}, {"y": y})


def export(path: Path, widths: tuple[int, ...]) -> Path:
    """In another process, which leaves this one's memory and caches as they were."""
    process = multiprocessing.get_context("spawn").Process(target=_export, args=(path, widths))
    process.start()
    process.join()
    return path


def config(**paths: Path) -> str:
    entry = 'config {{ name: "{}" base_path: "{}" model_platform: "tensorflow" }}'
    return f"model_config_list {{ {' '.join(entry.format(*x) for x in paths.items())} }}"


def started(**paths: Path) -> serving.ServerCore:
    core = serving.ServerCore(serving.ServerOptions(model_config=config(**paths))).start()
    core.wait_until_ready()
    return core


def requester(core: serving.ServerCore, name: str, rows: int, width: int) -> Callable[[], None]:
    inputs = {"x": np.ones((rows, width), np.float32)}

    def request() -> None:
        with core.handle(name) as handle:
            handle.servable.predict(inputs)

    return request


def microseconds(call: Callable[[], object], number: int) -> float:
    return min(timeit.repeat(call, number=number, repeat=7)) / number * 1e6


def overhead(folder: Path) -> None:
    path = export(folder / "1", SMALL)
    with started(m=folder) as core, tf.Graph().as_default(), tf.Session() as session:
        signature = tf.saved_model.load(session, ["serve"], path).signature_def["serving_default"]
        y, feeds = signature.outputs["y"].name, {signature.inputs["x"].name: np.ones((1, 16), "f")}
        print(f"Session.run: {microseconds(lambda: session.run(y, feeds), 5000):.1f} us")
        print(f"handle and predict: {microseconds(requester(core, 'm', 1, 16), 5000):.1f} us")
        print(f"handle alone: {microseconds(lambda: core.handle('m').release(), 5000):.2f} us")


def sizes(folder: Path) -> None:
    export(folder / "1", MIDDLING)
    with started(m=folder) as core:
        requests = [requester(core, "m", rows, MIDDLING[0]) for rows in range(1, 129)]
        for seconds in range(1, 7):
            times, due = [], time.monotonic() + 1
            while time.monotonic() < due:
                times.append(timeit.timeit(lambda: [x() for x in requests], number=1))
            print(f"batches of 1 to 128, second {seconds}: {np.median(times) / 128 * 1e6:.0f} us")


def threads(folder: Path) -> None:
    export(folder / "1", MIDDLING)
    with started(m=folder) as core:
        for rows in (1, 32):
            request = requester(core, "m", rows, MIDDLING[0])
            for _ in range(10):
                request()
                time.sleep(0.1)
            for count in (1, 2, 8):
                with ThreadPoolExecutor(count) as pool:
                    start = time.monotonic()
                    list(pool.map(timeit.Timer(request).timeit, [4000 // count] * count))
                rate = 4000 / (time.monotonic() - start)
                print(f"{rows} rows from {count} threads: {rate:,.0f} requests/s")


def loading(folder: Path) -> None:
    export(folder / "small/1", SMALL)
    export(folder / "large/1", SMALL)
    staged = export(folder / "staged", TWO_HUNDRED_MB)
    with started(small=folder / "small", large=folder / "large") as core:
        request = requester(core, "small", 1, SMALL[0])

        def latencies(is_over: Callable[[], bool]) -> str:
            times = []
            while not is_over():
                start = time.monotonic()
                for _ in range(4):  # A protocol lets go of the interpreter several times too.
                    time.sleep(1e-4)
                request()
                times.append((time.monotonic() - start) * 1000)
            return (
                f"p99 {np.percentile(times, 99):.1f} ms, most {max(times):.1f} ms, of {len(times)}"
            )

        timer = threading.Timer(2, lambda: None)
        timer.start()
        print("at rest:", latencies(timer.finished.is_set))
        staged.rename(folder / "large/2")
        while len(core.statuses("large")) < 2:
            time.sleep(0.001)
        print("loading:", latencies(lambda: core.statuses("large")[1].state is serving.State.END))


def resident_mb() -> float:
    """Without libraries' pages, since an unload drops some of those, which could hide a leak."""
    _, resident, of_files, *_ = map(int, Path("/proc/self/statm").read_text().split())
    return (resident - of_files) * os.sysconf("SC_PAGE_SIZE") / 1e6


def memory(folder: Path) -> None:
    export(folder / "1", FIFTY_MB)
    with started() as core:
        print(f"with no model: {resident_mb():.0f} MB")
        for _ in range(3):
            core.reload_config(config(**dict.fromkeys("abcde", folder)))
            with ThreadPoolExecutor(4) as pool:
                for name in "abcde" * 4:
                    pool.submit(requester(core, name, 8, FIFTY_MB[0]))
            loaded = resident_mb()
            core.reload_config(config())
            core.manager.wait_until(lambda: not core.models())
            print(f"with five: {loaded:.0f} MB, and without: {resident_mb():.0f} MB")


def main() -> None:
    measures = {x.__name__: x for x in (memory, overhead, sizes, threads, loading)}
    for name in sys.argv[1:] or measures:
        with tempfile.TemporaryDirectory() as folder:
            os.environ["HEADRACE_CACHE_DIR"] = f"{folder}/cache"
            measures[name](Path(folder))


if __name__ == "__main__":
    main()
