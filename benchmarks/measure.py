"""Time workloads on one engine and print a line of JSON for each.

    python measure.py ENGINE [WORKLOAD ...]

ENGINE is jax, torch, torch-compile, torch-graphs (compiled, with CUDA graphs), tensorflow,
tensorflow-xla, or any module with TensorFlow's API. A step takes NumPy inputs and returns a Python
float. `check` is the fifth step's value. GPUs are hidden unless BENCH_GPU is set.
"""

import functools
import importlib
import json
import os
import resource
import statistics
import sys
import time

import specs
import workloads_tf

WARM_S = float(os.environ.get("BENCH_WARM_S", "2"))
TIMED_S = float(os.environ.get("BENCH_TIMED_S", "1.5"))
ON_GPU = "BENCH_GPU" in os.environ
if not ON_GPU:
    os.environ["CUDA_VISIBLE_DEVICES"] = ""


def graph_step(module, name, xla=False):
    tf = importlib.import_module(module).compat.v1
    config = tf.ConfigProto()
    if xla:
        config.graph_options.optimizer_options.global_jit_level = tf.OptimizerOptions.ON_1
    if ON_GPU and not tf.test.is_gpu_available():
        sys.exit(f"{module} finds no GPU")
    with tf.Graph().as_default():
        fetches, feeds = getattr(workloads_tf, name)(tf)
        session = tf.Session(config=config)
        session.run(tf.global_variables_initializer())
    return lambda: float(session.run(fetches, feeds)[-1])


def make_step(engine, name):
    if engine == "jax":
        return getattr(importlib.import_module("workloads_jax"), name)()
    if engine.startswith("torch"):
        compiled = importlib.import_module("torch").compile
        graphed = functools.partial(compiled, mode="reduce-overhead")
        wrap = {"torch-compile": compiled, "torch-graphs": graphed}.get(engine, lambda f: f)
        return getattr(importlib.import_module("workloads_torch"), name)(wrap)
    if engine == "tensorflow-xla":
        os.environ["TF_XLA_FLAGS"] = "--tf_xla_auto_jit=2 --tf_xla_cpu_global_jit"
        return graph_step("tensorflow", name, xla=True)
    return graph_step(engine, name)


def times_for(step, seconds):
    times, end = [], time.perf_counter() + seconds
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return times


def measure(engine, name):
    step = make_step(engine, name)
    values = []
    early = times_for(lambda: values.append(step()), 0) + times_for(step, WARM_S)
    step_us = statistics.median(times_for(step, TIMED_S)) * 1e6
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return {
        "engine": engine,
        "workload": name,
        "step_us": round(step_us, 1),
        "first_ms": round(early[0] * 1e3),
        "slowest_ms": round(max(early) * 1e3),
        "check": values[4],
        "peak_mb": round(peak_mb),
    }


if __name__ == "__main__":
    for workload in sys.argv[2:] or specs.NAMES:
        print(json.dumps(measure(sys.argv[1], workload)), flush=True)
