"""Compiled code over the life of a process: starting, forking, idling and exiting."""

import os
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.processes import ROOT, output, python

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses /proc, fork and prctl")

MODEL = """
import contextlib, ctypes, gc, hashlib, mmap, os, signal, threading, time, warnings
import numpy as np
import headrace.compat.v1 as tf
from tests.native import compiled_variants

warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
tf.disable_eager_execution()
tf.set_random_seed(1)
weights = tf.Variable(tf.truncated_normal([96, 96], stddev=0.1))
hidden = tf.nn.dropout(tf.tanh(tf.random_normal([64, 96]) @ weights), rate=0.25)
loss = tf.reduce_mean(tf.square(hidden - 0.5))
step = tf.train.AdamOptimizer().minimize(loss)
session = tf.Session()
session.run(tf.global_variables_initializer())

def train(steps):
    for _ in range(steps):
        session.run(step)

def train_for_ever():
    while True:
        train(1)

def status_of_child(action):
    pid = os.fork()
    if pid == 0:
        signal.alarm(20)
        action()
        os._exit(0)
    return os.waitpid(pid, 0)[1]
"""


def after_the_model(code, **environment):
    environment = {**os.environ, "HEADRACE_JIT": "auto", "OPENBLAS_NUM_THREADS": "1", **environment}
    return python("-c", MODEL + textwrap.dedent(code), cwd=ROOT, env=environment)


def printed(code, **environment):
    return output(after_the_model(code, **environment)).split()


def test_fresh_processes_that_share_a_cache_train_to_the_same_bits(tmp_path):
    code = """
        train(1)
        print(len(compiled_variants(session)))
        train(150)
        print(len(compiled_variants(session)), hashlib.sha256(session.run(weights)).hexdigest())
    """

    def run(n):
        return printed(code, HEADRACE_CACHE_DIR=str(tmp_path), PYTHONHASHSEED=str(n))

    with ThreadPoolExecutor(2) as pool:
        first, *others = pool.map(run, range(5))
    assert first[:2] == ["0", "1"]
    assert others == [first] * 4
    assert {len(path.name) for path in tmp_path.glob("kernels/*")} == {64}


def test_a_forked_child_trains_and_compiles_even_if_other_threads_were_busy():
    code = """
        def compile_for_ever():
            for n in range(2, 10**6):
                session.run(total, {x: np.ones(n)})

        def in_child():
            train(2)
            assert session.run(total, {x: np.ones(1)}) == 1
            assert session.run(total + 1, {x: np.ones(1)}) == 2

        x = tf.placeholder("float32", [None])
        total = tf.reduce_sum(x * x)
        train(2)
        print(status_of_child(in_child))
        for work in train_for_ever, compile_for_ever:
            threading.Thread(target=work, daemon=True).start()
        print(any(status_of_child(in_child) for _ in range(8)))
    """
    assert printed(code, HEADRACE_JIT="always") == ["0", "False"]


def test_a_child_that_is_forked_as_the_back_end_is_imported_compiles():
    code = """
        class SlowFinder:
            def find_spec(name, *_):
                if name.endswith("cpu.codegen") and not importing.is_set():
                    importing.set()
                    time.sleep(0.5)

        def in_child():
            assert session.run(total, {x: np.ones(1)}) == 1

        import sys
        os.environ["HEADRACE_JIT"] = "always"
        x, importing = tf.placeholder("float32", [None]), threading.Event()
        total, session = tf.reduce_sum(x * x), tf.Session()
        sys.meta_path.insert(0, SlowFinder)
        threading.Thread(target=session.run, args=(total, {x: np.ones(2)})).start()
        print(importing.wait(30), status_of_child(in_child))
    """
    assert printed(code, HEADRACE_JIT="never") == ["True", "0"]


def test_a_forked_child_leaves_its_parents_files_alone(tmp_path):
    code = """
        def write_for_ever():
            while True:
                writer.add_summary(tf.Summary())

        def count_rest():
            count = 0
            with contextlib.suppress(tf.errors.OutOfRangeError):
                while True:
                    count += len(session.run(batch))
            print(count, len(text.read()), sum(1 for _ in records), flush=True)

        os.chdir(os.environ["FOLDER"])
        with open("lines", "w") as file, tf.io.TFRecordWriter("records") as writer:
            for _ in range(300):
                file.write("x" * 9999 + "\\n")
                writer.write(bytes(9999))
        lines = tf.data.TextLineDataset("lines")
        batch = tf.data.make_one_shot_iterator(lines.batch(10)).get_next()
        text, records = tf.gfile.GFile("lines"), tf.io.tf_record_iterator("records")
        session.run(batch), text.readline(), next(records)
        status_of_child(count_rest)
        count_rest()

        writer = tf.summary.FileWriter("events")
        threading.Thread(target=write_for_ever, daemon=True).start()
        print(any(status_of_child(writer.close) for _ in range(8)), flush=True)
        os._exit(0)
    """
    assert printed(code, FOLDER=str(tmp_path)) == ["290", "2990000", "299"] * 2 + ["False"]


def test_a_signal_handler_and_a_pool_of_processes_work_with_no_home(tmp_path):
    code = """
        import multiprocessing

        def stop(number, frame):
            if compiled_variants(session):
                signal.setitimer(signal.ITIMER_REAL, 0)
                raise TimeoutError

        def mean_loss(steps):
            return np.mean([session.run(loss) for _ in range(steps)])

        start = tf.placeholder("float32", [])
        endless = tf.while_loop(lambda x: x < 1, tf.sin, [start])
        signal.signal(signal.SIGALRM, stop)
        signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
        with contextlib.suppress(TimeoutError):
            session.run(endless, {start: 0.5})
        print(session.run(endless, {start: 3}))
        with multiprocessing.get_context("fork").Pool(1) as pool:
            print(all(0 < x < 2 for x in pool.map(mean_loss, [2, 3])))
    """
    (tmp_path / "file").touch()
    homeless = {"HOME": str(tmp_path / "file/home"), "HEADRACE_CACHE_DIR": "", "XDG_CACHE_HOME": ""}
    assert printed(code, HEADRACE_JIT="always", **homeless) == ["3.0", "True"]


def test_exit_is_clean_with_daemon_threads_inside_a_step():
    code = """
        def multiply_for_ever():
            while True:
                session.run(product, {x: ones})
                running.release()

        x, ones = tf.placeholder("float32", [900, 900]), np.ones((900, 900), "float32")
        product, running = tf.reduce_sum(x @ x @ x), threading.Semaphore(0)
        for _ in range(3):
            threading.Thread(target=multiply_for_ever, daemon=True).start()
        print(all(running.acquire() for _ in range(4)))
    """
    assert printed(code) == ["True"]


@pytest.mark.skipif(os.cpu_count() < 2, reason="needs a second core")
def test_idle_workers_go_to_sleep_and_wake_for_work():
    code = """
        def status(thread):
            with open(f"/proc/self/task/{thread}/status") as file:
                return dict(line.split(":", 1) for line in file)

        def sleeps_so_far(thread):
            while status(thread)["State"].split()[0] != "S":
                time.sleep(0.01)
            return int(status(thread)["voluntary_ctxt_switches"])

        signal.alarm(60)
        others = set(os.listdir("/proc/self/task"))
        train(150)
        workers = set(os.listdir("/proc/self/task")) - others
        for worker in workers:
            before = sleeps_so_far(worker)
            while sleeps_so_far(worker) == before:
                train(1)
        from headrace._src.backends.cpu.cores import usable_cores
        print(len(workers) + 1 - usable_cores())
    """
    assert printed(code) == ["0"]


def test_where_memory_cannot_be_made_executable_it_warns_once_and_interprets():
    code = """
        PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))):
            raise SystemExit(77)
        warnings.simplefilter("always")
        before = session.run(weights)
        train(150)
        for _ in range(150):
            session.run(loss)
        print(len(compiled_variants(session)), (session.run(weights) != before).all())
    """
    done = after_the_model(code)
    if done.returncode == 77:
        pytest.skip("needs Linux 6.3")
    assert (done.returncode, done.stdout) == (0, "0 True\n")
    assert done.stderr.count("RuntimeWarning: headrace cannot run compiled code here") == 1


def test_memory_stays_flat_over_many_steps_and_sessions():
    code = """
        def growth_in_kilobytes(action, count):
            sizes = []
            for _ in range(2):
                for _ in range(count):
                    action()
                gc.collect()
                with open("/proc/self/statm") as file:
                    sizes.append(int(file.read().split()[1]) * mmap.PAGESIZE // 1024)
            return sizes[1] - sizes[0]

        def use_a_session():
            with tf.Session() as brief:
                brief.run(table.initializer)
                brief.run(update, {x: 1})

        x, table = tf.placeholder("float32", []), tf.Variable(tf.zeros([10_000]))
        update, counter = table.assign(table + x), tf.Variable(0.0)
        count = [counter.assign_add(x), x * 2]
        session.run(counter.initializer)
        print(growth_in_kilobytes(lambda: session.run(count, {x: 1}), 10_000))
        print(growth_in_kilobytes(use_a_session, 60))
    """
    steps, sessions = map(int, printed(code, HEADRACE_JIT="always"))
    assert steps < 200
    assert sessions < 500
