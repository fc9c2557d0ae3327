"""When steps are compiled, and how they stand up to threads, interrupts and lack of memory."""

import gc
import itertools
import os
import sys
import tracemalloc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.backends.cpu import executable
from headrace._src.backends.llvm import code_cache, jit as llvm_jit
from headrace._src.compiler import fusion
from headrace._src.runtime import tiers
from tests.native import compiled_variants, ran_natively, runners


@pytest.fixture(autouse=True)
def automatic(monkeypatch):
    monkeypatch.delenv("HEADRACE_JIT", raising=False)


def test_a_one_off_initializer_is_never_compiled():
    tf.Variable(tf.truncated_normal([500, 500]))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert compiled_variants(session) == []


def test_a_light_step_is_compiled_once_it_is_hot():
    x = tf.placeholder("float32", [4])
    y = tf.reduce_sum(x * x + 1)
    with tf.Session() as session:
        compiled = []
        for n in range(1000):
            assert session.run(y, {x: [n, 0, 0, 0]}) == n * n + 4
            compiled.append(len(compiled_variants(session)))
    assert (compiled[10], compiled[-1]) == (0, 1)


@pytest.mark.parametrize(("size", "runs"), [(600, 2), (1000, 1)])
def test_a_heavy_step_is_compiled_at_its_second_run_unless_one_repays_it(size, runs):
    x = tf.placeholder("float32", [size, size])
    y = tf.reduce_max(x @ x)
    with tf.Session() as session:
        for run in range(1, runs + 1):
            assert session.run(y, {x: np.ones((size, size))}) == size
            assert ran_natively(session) == (run == runs)


def test_shapes_that_come_once_are_not_compiled_and_push_nothing_out():
    x = tf.placeholder("float32", [None])
    y = tf.reduce_sum(x * x + 1)
    with tf.Session() as session:
        for _ in range(1000):
            session.run(y, {x: [1]})
        (hot,) = compiled_variants(session)
        for length in range(2, 300):
            assert session.run(y, {x: np.ones(length)}) == 2 * length
        assert compiled_variants(session) == [hot]
        assert len(runners(session)[0].variants) <= tiers._KEPT_VARIANTS


def test_only_so_many_compiled_shapes_are_kept(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    monkeypatch.setattr(tiers, "_KEPT_VARIANTS", 4)
    x = tf.placeholder("float32", [None])
    y, made = tf.reduce_sum(x), weakref.WeakSet()
    with tf.Session() as session:
        for length in range(2, 12):
            assert session.run(y, {x: np.ones(length)}) == length
            made.update(compiled_variants(session))
        assert len(made) == 4


def test_closing_a_session_frees_its_code_and_variables(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    variable = tf.Variable(tf.ones([100]))
    with tf.Session() as session:
        session.run(variable.initializer)
        session.run(variable.assign_add(variable))
        value = weakref.ref(session._executor._cells[variable.op].value)
        references = [value, *map(weakref.ref, compiled_variants(session))]
    gc.collect()
    assert [reference() for reference in references] == [None] * 3


def test_readers_never_see_half_an_update(jit):
    first, second = (tf.Variable(tf.zeros([200_000]), use_resource=True) for _ in range(2))
    ones = tf.ones([200_000])
    forward = tf.group(first.assign_add(ones), second.assign_add(ones))
    backward = tf.group(second.assign_add(ones), first.assign_add(ones))
    value = first.read_value()
    spread = tf.reduce_max(value) - tf.reduce_min(value)
    with tf.Session() as session, ThreadPoolExecutor(4) as pool:
        session.run(tf.global_variables_initializer())
        results = list(pool.map(session.run, [forward, spread, backward, spread] * 100))
        assert results == [None, 0] * 200
        np.testing.assert_array_equal(session.run([first, second]), 200)


def test_concurrent_runs_share_no_scratch_memory(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    x = tf.placeholder("float32", [128, 128])
    y = tf.reduce_sum((x @ tf.ones([128, 128])) @ tf.ones([128, 128]), 0)
    with tf.Session() as session, ThreadPoolExecutor(4) as pool:
        results = pool.map(lambda n: session.run(y, {x: np.full((128, 128), n % 7)}), range(300))
        assert [set(result) for result in results] == [{n % 7 * 128**3} for n in range(300)]


def test_a_step_leaves_the_threads_floating_point_mode_alone(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    x = tf.placeholder("float32", [])
    tf.Session().run(x + 1, {x: 1})
    assert (np.finfo("float32").tiny / np.float32(4)).view("int32") == 2**21


def interrupted(action, moment):
    """Whether `action` got as far as the given call or return, where signals are handled."""
    moments = itertools.count()

    def interrupt(frame, event, argument):
        if event in ("call", "c_return") and next(moments) == moment:
            raise KeyboardInterrupt

    try:
        sys.setprofile(interrupt)
        action()
        sys.setprofile(None)
    except KeyboardInterrupt:
        return True
    return False


# Python reports and drops an interrupt that lands in a generator as it is being closed.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_an_interrupt_at_any_moment_leaves_no_lock_held(jit):
    total, other, step, rate = (tf.Variable(1.0) for _ in range(4))
    update = tf.group(total.assign_add(step * rate), other.assign_add(step))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        session.run(update)
        cells, moment = session._executor._cells.values(), 0
        while interrupted(lambda: session.run(update), moment):
            assert not [cell.name for cell in cells if cell.lock.locked()]
            moment += 1
        before = session.run(total)
        session.run(update)
        assert moment > 10
        assert session.run(total) == before + 1


def test_a_fault_in_the_compiler_leaves_the_step_to_the_interpreter(monkeypatch):
    monkeypatch.setattr(fusion, "fuse", lambda *_: [][0])
    count = tf.Variable(0)
    step = tf.while_loop(lambda i: i < 3, lambda i: i + 1, [0]) + count.assign_add(1)
    session = tf.Session()
    session.run(count.initializer)
    with pytest.warns(RuntimeWarning, match="compiler failed .*IndexError") as caught:
        assert [session.run(step) for _ in range(3)] == [4, 5, 6]
    assert len(caught) == 1
    monkeypatch.setenv("HEADRACE_JIT", "always")
    with pytest.raises(IndexError):
        session.run(step + 1)


HUGE = 2**28
TOO_LARGE = {
    "a result": lambda x: x + tf.zeros([HUGE, HUGE]),
    "a temporary": lambda x: tf.reduce_max(tf.nn.softmax(tf.exp(x + tf.zeros([HUGE, HUGE])))),
    "a broadcast": lambda x: tf.broadcast_to(x, [HUGE, HUGE]),
    "a constant": lambda x: tf.zeros([HUGE, HUGE]),
    "a variable": lambda x: tf.Variable(tf.fill([HUGE, HUGE], x)).initializer,
}


@pytest.mark.parametrize("build", TOO_LARGE.values(), ids=TOO_LARGE)
def test_running_out_of_memory(build, jit):
    x = tf.placeholder("float32", [])
    with tf.Session() as session:
        with pytest.raises(tf.errors.ResourceExhaustedError, match=r"(?i)out of memory"):
            session.run(build(x), {x: 1})
        assert session.run(x + 1, {x: 1}) == 2


def test_a_fed_broadcast_that_is_too_large_to_copy(jit):
    x = tf.placeholder("float32", [None, None])
    with pytest.raises(tf.errors.ResourceExhaustedError):
        tf.Session().run(x + 1, {x: np.broadcast_to(np.float32(1), (HUGE, HUGE))})


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """Where the disk cache keeps its files."""
    monkeypatch.setenv("HEADRACE_JIT", "always")
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(code_cache, "_memory", {})
    with llvm_jit.lock:
        executable.support.shared()
    for path in tmp_path.glob("kernels/*"):
        path.unlink()
    return tmp_path / "kernels"


@pytest.fixture
def modules_compiled(monkeypatch):
    """Runs a step as a new process would, and counts the modules that LLVM is given."""
    x, parse, parsed = tf.placeholder("float32", [3]), llvm_jit._parse, []
    monkeypatch.setattr(llvm_jit, "_parse", lambda *args: parsed.append(args) or parse(*args))

    def run():
        code_cache._memory.clear()
        parsed.clear()
        assert tf.Session().run(x * 3, {x: [1, 2, 3]}).tolist() == [3, 6, 9]
        return len(parsed)

    return run


def test_the_disk_cache_is_private_and_reused(folder, modules_compiled):
    assert (modules_compiled(), modules_compiled()) == (2, 0)
    assert {path.stat().st_mode & 0o077 for path in [folder, *folder.iterdir()]} == {0}


DAMAGE = {
    "emptied": lambda contents: [b"", b""],
    "cut short": lambda contents: [data[:-9] for data in contents],
    "one bit flipped": lambda contents: [d[:99] + bytes([d[99] ^ 1]) + d[100:] for d in contents],
    "exchanged": lambda contents: contents[::-1],
}


@pytest.mark.parametrize("damage", DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_cache_is_mended(damage, folder, modules_compiled):
    modules_compiled()
    paths = list(folder.iterdir())
    for path, data in zip(paths, damage([path.read_bytes() for path in paths]), strict=True):
        path.write_bytes(data)
    assert (modules_compiled(), modules_compiled()) == (2, 0)


def test_a_cache_that_others_can_write_is_not_used(folder, modules_compiled):
    modules_compiled()
    folder.chmod(0o777)
    assert modules_compiled() == 2


def test_a_full_disk_leaves_no_part_of_a_file_in_the_cache(folder, modules_compiled):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        count = modules_compiled()
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (count, list(folder.iterdir())) == (2, [])


def test_a_full_cache_drops_its_older_half(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "_KEPT_ON_DISK", 5)
    monkeypatch.setattr(code_cache, "_memory", {})
    for age, key in enumerate(["e", "d", "c", "b", "a"]):
        code_cache.get(key, bytes)
        os.utime(folder / key, (0, 100 - age))
    code_cache.get("f00", bytes)
    assert sorted(path.name for path in folder.iterdir()) == ["d", "e", "f00"]


def test_a_cache_that_cannot_be_written_is_done_without(folder, modules_compiled, monkeypatch):
    modules_compiled()
    paths = sorted(folder.iterdir())
    for path in paths:
        path.unlink()
        path.mkdir()
    assert (modules_compiled(), sorted(folder.iterdir())) == (2, paths)
    (folder / "file").touch()
    monkeypatch.setenv("HEADRACE_CACHE_DIR", str(folder / "file"))
    assert modules_compiled() == 2


def test_the_oldest_files_make_way(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "_KEPT_ON_DISK", 10)
    for n in range(40):
        code_cache.get(f"{n}00", lambda: b"code")
    assert 5 <= len(list(folder.iterdir())) <= 10


def test_making_way_takes_little_memory_for_each_file(folder, monkeypatch):
    monkeypatch.setattr(code_cache, "_KEPT_ON_DISK", 1000)
    code_cache.get("first", bytes)
    for n in range(2000):
        (folder / f"{n:064}").touch()
    tracemalloc.start()
    code_cache.get("last00", bytes)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(os.listdir(folder)) == 1001 and peak < 2000 * 50
