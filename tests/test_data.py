"""Datasets in eager mode: random pipelines against lists, errors, demand, threads and files."""

import contextlib
import functools
import itertools
import os
import random
import signal
import threading

import numpy as np
import pytest

import headrace as tf
from headrace._src.data import stored
from headrace._src.data.stages import shuffling
from tests.processes import run_code

Dataset = tf.data.Dataset

pytestmark = pytest.mark.usefixtures("eager")


def values(source):
    return [x.numpy().tolist() for x in source]


def outcomes(iterator, count=None):
    """Elements, and the classes of errors in their places."""
    found = []
    while len(found) != count:
        try:
            found.append(next(iterator).numpy().tolist())
        except StopIteration:
            break
        except tf.errors.OpError as error:
            found.append(type(error))
    return found


def runs(items, size):
    return [items[at : at + size] for at in range(0, len(items), size)]


def interleaved(lists, cycle, block):
    waiting, places, found = list(map(list, lists)), [None] * cycle, []
    for turn in itertools.cycle(range(cycle)):
        if not waiting and places == [None] * cycle:
            return found
        if places[turn] is None and waiting:
            places[turn] = waiting.pop(0)
        items = places[turn] or []
        found += items[:block]
        places[turn] = items[block:] if len(items) >= block else None


def grouped(items, count):
    groups, found = {}, []
    for x in items:
        groups.setdefault(x % 3, []).append(x)
        if len(groups[x % 3]) == count:
            found += groups.pop(x % 3)
    return found + [x for key in sorted(groups) for x in groups[key]]


def steps(a, b):
    """Transformations of datasets of integers, each with what it does to a list."""
    return [
        (lambda d: d.map(lambda x: x * a - b), lambda s: [x * a - b for x in s]),
        (
            lambda d: d.map(lambda x: tf.numpy_function(np.negative, [x], tf.int64), b).map(
                lambda x: tf.reshape(x, [])
            ),
            lambda s: [-x for x in s],
        ),
        (lambda d: d.filter(lambda x: x % 5 != b), lambda s: [x for x in s if x % 5 != b]),
        (lambda d: d.take(9 * a), lambda s: s[: 9 * a]),
        (lambda d: d.skip(a), lambda s: s[a:]),
        (lambda d: d.shard(b + 1, a % b), lambda s: s[a % b :: b + 1]),
        (lambda d: d.repeat(2), lambda s: s * 2),
        (lambda d: d.prefetch(b - 2), list),
        (lambda d: d.cache().repeat(2), lambda s: s * 2),
        (lambda d: d.unique(), lambda s: list(dict.fromkeys(s))),
        (lambda d: d.concatenate(d.take(b)), lambda s: s + s[:b]),
        (lambda d: d.batch(a, True).unbatch(), lambda s: s[: len(s) // a * a]),
        (lambda d: d.batch(a).rebatch(b).map(tf.reduce_sum), lambda s: list(map(sum, runs(s, b)))),
        (
            lambda d: d.batch(a).padded_batch(b).map(tf.reduce_sum),
            lambda s: list(map(sum, runs(s, a * b))),
        ),
        (lambda d: d.batch(a).ragged_batch(b).map(lambda x: x.values).unbatch(), list),
        (lambda d: d.enumerate(a).map(tf.add), lambda s: [n + x for n, x in enumerate(s, a)]),
        (
            lambda d: Dataset.zip(d, d.skip(b)).map(tf.subtract),
            lambda s: [x - y for x, y in zip(s, s[b:], strict=False)],
        ),
        (
            lambda d: d.scan(np.int64(0), lambda total, x: (total + x, total + x)),
            lambda s: list(itertools.accumulate(s)),
        ),
        (
            lambda d: d.take_while(lambda x: x % 31 != 30),
            lambda s: list(itertools.takewhile(lambda x: x % 31 != 30, s)),
        ),
        (
            lambda d: d.window(b, a, 2).flat_map(lambda w: w),
            lambda s: [x for at in range(0, len(s), a) for x in s[at::2][:b]],
        ),
        (
            lambda d: d.take(20).interleave(
                lambda x: Dataset.range(x, x + x % 7), b, a % 3 + 1, 2 if a % 2 else None
            ),
            lambda s: interleaved([range(x, x + x % 7) for x in s[:20]], b, a % 3 + 1),
        ),
        (lambda d: d.group_by_window(lambda x: x % 3, lambda _, w: w, b), lambda s: grouped(s, b)),
    ]


def random_pipeline(seed, extras=()):
    rng = random.Random(seed)
    items = [rng.randrange(100) for _ in range(rng.choice([0, 7, 40, 90]))]
    dataset = Dataset.from_tensor_slices(np.array(items, np.int64))
    for _ in range(4):
        change, model = rng.choice([*steps(rng.randint(1, 9), rng.randint(1, 4)), *extras])
        dataset, items = change(dataset), model(items)
    return dataset, items


@pytest.mark.parametrize("seed", range(45))
def test_a_random_pipeline_gives_what_lists_do(seed):
    dataset, items = random_pipeline(seed)
    assert values(dataset) == items
    assert dataset.cardinality().numpy() in (len(items), tf.data.UNKNOWN_CARDINALITY)


UNPREDICTABLE = [
    (lambda d: d.shuffle(11).repeat(2), list),
    (lambda d: d.map(lambda x: x + tf.random.uniform([], 0, 99, tf.int64)), list),
    (lambda d: d.map(lambda x: 99 // (x % 9)).prefetch(3), list),
    (lambda d: Dataset.sample_from_datasets([d.take(9), Dataset.range(9)]), list),
]


@pytest.mark.parametrize("seed", range(40))
def test_a_checkpoint_at_any_point_resumes_exactly(seed):
    original = random_pipeline(seed, UNPREDICTABLE * 3)[0].take(150)
    iterator = iter(original)
    outcomes(iterator, random.Random(seed).choice([0, 1, 5, 17, 50]))
    state = iterator._serialize_to_tensors()
    resumed = iter(random_pipeline(seed, UNPREDICTABLE * 3)[0].take(150))
    resumed._restore_from_tensors(state)
    assert outcomes(resumed) == outcomes(iterator)


def write_records(path, count, compression=None):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for number in range(count):
            writer.write(b"%d" % number)


PIPELINE = """
files = tf.data.Dataset.list_files(folder + "/*.records")
records = tf.data.TFRecordDataset(files, "GZIP", num_parallel_reads=2)
iterator = iter(records.map(tf.strings.to_number).shuffle(30).repeat(2).batch(7).prefetch(2))
checkpoint = tf.train.Checkpoint(iterator=iterator)
"""


def test_a_checkpoint_resumes_in_a_new_process(tmp_path):
    for count in (20, 30, 40):
        write_records(tmp_path / f"{count}.records", count, "GZIP")
    exec(PIPELINE, names := {"tf": tf, "folder": str(tmp_path)})
    outcomes(names["iterator"], 3)
    path = names["checkpoint"].save(tmp_path / "saved")
    ending = f"checkpoint.restore({path!r})\nprint([x.numpy().tolist() for x in iterator])"
    printed = run_code(f"import headrace as tf\nfolder = {str(tmp_path)!r}{PIPELINE}{ending}")
    assert printed == f"{values(names['iterator'])}\n"


def test_a_state_that_is_damaged_or_of_another_dataset_is_refused():
    iterator = Dataset.range(9).shuffle(3).as_numpy_iterator()
    next(iterator)
    state = iterator.save().numpy()
    for bad in (b"", state[:-9], state[:40], state.replace(b"\0\1\0", b"\0\7\0", 1)):
        with pytest.raises(tf.errors.DataLossError):
            iterator.restore(bad)
    with pytest.raises(tf.errors.InvalidArgumentError, match="not of this dataset"):
        Dataset.range(9).skip(1).as_numpy_iterator().restore(state)
    assert len(list(iterator)) == 8
    assert stored.loads(stored.dumps({3: [None, np.array([b"a"], object)]}))[3][1] == [b"a"]


def test_seeded_shuffles_are_tensorflows():
    dataset = Dataset.range(12).shuffle(5, seed=1)
    assert [values(dataset), values(dataset)] == [
        [0, 5, 3, 6, 7, 4, 2, 8, 9, 1, 11, 10],
        [3, 0, 4, 6, 8, 1, 9, 11, 10, 5, 2, 7],
    ]


def test_shuffling_keeps_elements_of_any_shape_whole():
    rows = Dataset.range(3000).map(lambda x: tf.fill([tf.where(x < 1500, 2, 3)], x)).shuffle(1200)
    found = values(rows)
    assert found != sorted(found) == [[x] * (2 if x < 1500 else 3) for x in range(3000)]


def test_an_error_takes_the_place_of_its_element():
    texts = [str(n) if n % 150 != 77 else "x" for n in range(400)]
    numbers = Dataset.from_tensor_slices(texts).map(tf.strings.to_number).prefetch(4)
    expected = [tf.errors.InvalidArgumentError if x == "x" else float(x) for x in texts]
    assert outcomes(iter(numbers)) == expected
    assert values(numbers.ignore_errors()) == [float(x) for x in texts if x != "x"]


def test_what_a_program_can_see_is_done_only_on_demand():
    log, step = [], tf.Variable(0, dtype=tf.int64)

    def numbers():
        for n in itertools.count():
            log.append(n)
            yield n

    generated = Dataset.from_generator(numbers, output_signature=tf.TensorSpec((), tf.int64))
    iterator = iter(generated.map(lambda x: x + 1).filter(lambda x: x != 2).shuffle(1).batch(2))
    assert (values([next(iterator)]), log) == ([[1, 3]], [0, 1, 2])
    iterator = iter(Dataset.range(100).map(lambda x: x + step))
    assert [(int(next(iterator)), step.assign_add(10))[0] for _ in range(5)] == [0, 11, 22, 33, 44]


def test_a_generators_faults_reach_the_caller():
    def numbers():
        yield 1
        yield [2]
        raise KeyError("lost")

    iterator = iter(Dataset.from_generator(numbers, tf.int32, ()).prefetch(5))
    assert next(iterator) == 1
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"shape \(1,\)"):
        next(iterator)
    with pytest.raises(tf.errors.UnknownError, match="lost"):
        next(iterator)


def test_prefetching_and_parallel_calls_overlap():
    made, together = threading.Semaphore(0), threading.Barrier(3, timeout=60)

    def meet(x):
        together.wait()
        made.release()
        return x

    dataset = Dataset.range(6).map(lambda x: tf.numpy_function(meet, [x], tf.int64), 3)
    iterator = iter(dataset.prefetch(5))
    assert next(iterator) == 0
    assert all(made.acquire(timeout=60) for _ in range(6))
    assert values(iterator) == [1, 2, 3, 4, 5]


def test_a_loop_may_concatenate_thousands_of_datasets(tmp_path):
    whole = functools.reduce(Dataset.concatenate, (Dataset.range(n, n + 1) for n in range(2000)))
    first, second = iter(whole), iter(whole)
    assert list(map(int, itertools.islice(first, 700))) == list(range(700))
    tf.train.Checkpoint(it=second).read(tf.train.Checkpoint(it=first).write(tmp_path / "it"))
    assert (len(whole), list(map(int, second))) == (2000, list(range(700, 2000)))


def test_a_loop_may_add_hundreds_of_stages():
    code = """
        import headrace as tf
        for stage in tf.data.Dataset.zip, lambda x: x.shuffle(3):
            dataset = tf.data.Dataset.range(3)
            for _ in range(300 if stage == tf.data.Dataset.zip else 999):
                dataset = stage(dataset)
            print(sorted(map(int, dataset)))
    """
    assert run_code(code) == "[0, 1, 2]\n" * 2


def test_an_abandoned_iterator_frees_its_threads_files_and_generator(tmp_path):
    write_records(path := str(tmp_path / "records"), 100)
    closed, before = threading.Event(), set(threading.enumerate())

    def numbers():
        try:
            yield from itertools.count()
        finally:
            closed.set()

    # A thread ends with its input, so none of these has an end.
    records = Dataset.range(2).interleave(
        lambda _: tf.data.TFRecordDataset(path).repeat(), 2, num_parallel_calls=2
    )
    iterator = iter(Dataset.zip(records, Dataset.from_generator(numbers, tf.int32)).prefetch(2))
    next(iterator), next(iterator)
    threads = set(threading.enumerate()) - before
    del iterator
    for thread in threads:
        thread.join(60)
    assert (len(threads), any(x.is_alive() for x in threads), closed.wait(60)) == (3, False, True)
    if os.path.isdir("/proc/self/fd"):
        assert str(tmp_path / "records") not in [
            os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd")
        ]


def test_neither_exit_nor_fork_hangs():
    printed = run_code("""
        import os, warnings, headrace as tf
        warnings.simplefilter("ignore", DeprecationWarning)
        dataset = tf.data.Dataset.counter().map(lambda x: x * 2).prefetch(2)
        iterator, stuck = iter(dataset), iter(dataset.filter(lambda x: x < 1).prefetch(1))
        next(iterator), next(stuck)
        if not os.fork():
            try:
                sum(1 for _ in iterator)
            except tf.errors.FailedPreconditionError:
                print(int(next(iter(dataset.skip(3)))))
        else:
            print(os.wait()[1])
    """)
    assert printed == "6\n0\n"


def test_a_damaged_record_ends_its_file(tmp_path):
    for name in "ab":
        write_records(tmp_path / name, 3)
    (tmp_path / "a").write_bytes((tmp_path / "a").read_bytes()[:-1] + b"?")
    dataset = tf.data.TFRecordDataset([tmp_path / name for name in "acb"]).map(tf.strings.to_number)
    assert outcomes(iter(dataset)) == [
        0,
        1,
        tf.errors.DataLossError,
        tf.errors.NotFoundError,
        0,
        1,
        2,
    ]


@pytest.mark.parametrize("in_file", [False, True])
def test_only_a_whole_pass_is_cached(tmp_path, in_file):
    calls, name = tf.Variable(0), tmp_path / "cache" if in_file else ""
    dataset = Dataset.range(4).map(lambda x: tf.fill([x], calls.assign_add(1))).cache(name)
    assert (values(dataset.take(2)), os.listdir(tmp_path)) == ([[], [2]], [])
    assert values(dataset) == values(dataset) == [[], [4], [5, 5], [6, 6, 6]]
    if in_file:
        with pytest.raises(tf.errors.InvalidArgumentError, match="another type"):
            values(Dataset.range(3).cache(name))


@pytest.mark.parametrize("in_file", [False, True])
def test_a_pass_that_stops_at_the_last_element_is_cached(tmp_path, in_file):
    calls, name = tf.Variable(0), tmp_path / "cache" if in_file else ""
    dataset = Dataset.range(3).map(lambda x: calls.assign_add(1)).cache(name)
    for iterator in map(iter, [dataset, dataset]):
        assert [int(next(iterator)) for _ in range(3)] == [1, 2, 3]
    assert values(dataset) == [1, 2, 3]


def test_chunks_are_bounded_by_bytes():
    large = Dataset.range(10**9).map(lambda x: tf.fill([100_000], x)).shuffle(3)
    iterator = iter(large)
    outcomes(iterator, 12)
    assert len(iterator._serialize_to_tensors()["ITERATOR_STATE"].numpy()) < 8e6


def test_options_are_passed_on_and_merged():
    first, second = tf.data.Options(), tf.data.Options()
    first.experimental_deterministic, second.threading.private_threadpool_size = False, 3
    merged = Dataset.zip(
        Dataset.range(1).with_options(first), Dataset.range(1).with_options(second)
    )
    options = merged.batch(1).options()
    assert (options.deterministic, options.threading.private_threadpool_size) == (False, 3)
    with pytest.raises(AttributeError):
        first.determinstic = True


@pytest.mark.parametrize(
    ("make", "kind", "words"),
    [
        (lambda d: d.filter(lambda x: x), ValueError, "scalar bool"),
        (lambda d: d.flat_map(lambda x: x), TypeError, "must return a dataset"),
        (lambda d: d.concatenate(d.map(tf.as_string)), TypeError, "incompatible"),
        (lambda d: d.reduce(0.0, lambda a, b: b), TypeError, "The state is"),
        (lambda d: d.unbatch(), ValueError, "scalar cannot be sliced"),
        (lambda d: d.padded_batch(2, [3]), ValueError, "does not fit"),
        (lambda d: d.map(abs, 0), tf.errors.InvalidArgumentError, "num_parallel_calls"),
        (lambda d: d.take([1]), tf.errors.InvalidArgumentError, "count"),
        (lambda d: d.get_single_element(), tf.errors.InvalidArgumentError, "more than one"),
        (lambda d: len(d.repeat()), TypeError, "infinite"),
        (lambda d: tf.data.TFRecordDataset([1]), TypeError, "path|strings"),
    ],
)
def test_bad_arguments(make, kind, words):
    with pytest.raises(kind, match=words):
        make(Dataset.range(3))


def test_threads_may_be_the_first_to_load_the_native_image_loops():
    printed = run_code("""
        import headrace as tf
        files = [tf.io.encode_jpeg(tf.ones([50 + n, 60, 3], tf.uint8)) for n in range(8)]
        dataset = tf.data.Dataset.from_tensor_slices(files).repeat(5)
        resized = dataset.map(lambda x: tf.image.resize(tf.io.decode_jpeg(x), [64, 64]), 4)
        print({float(tf.reduce_mean(x)) for x in resized})
    """)
    assert printed == "{1.0}\n"


@pytest.mark.parametrize("stage", ["map", "scan", "flat_map", "window_size", "reduce_window"])
def test_an_interrupted_function_loses_no_element(stage):
    pending = [2, 5]

    def interrupt(x):
        if x in pending:
            pending.remove(x)
            raise KeyboardInterrupt
        return x

    def same(x):
        return tf.reshape(tf.numpy_function(interrupt, [x], tf.int64, stateful=False), [])

    def alone(x):
        return Dataset.from_tensors(same(x))

    numbers = Dataset.range(8)
    make = {
        "map": lambda: numbers.map(same, synchronous=True),
        "scan": lambda: numbers.scan(np.int64(0), lambda n, x: (n + 1, n + same(x) - x)),
        "flat_map": lambda: numbers.flat_map(alone),
        "window_size": lambda: numbers.group_by_window(
            lambda x: x, lambda key, window: window, None, lambda key: same(key) - key + 1
        ),
        "reduce_window": lambda: numbers.group_by_window(lambda x: x, lambda key, _: alone(key), 1),
    }
    iterator, found = iter(make[stage]()), []
    for _ in range(3):
        with contextlib.suppress(KeyboardInterrupt):
            for x in iterator:
                found.append(int(x))
    assert (found, pending) == (list(range(8)), [])


def test_a_checkpoint_takes_a_dataset_which_has_no_state(tmp_path):
    path = tf.train.Checkpoint(dataset=Dataset.range(3)).write(str(tmp_path / "a"))
    assert [name for name, _ in tf.train.list_variables(path)] == ["_CHECKPOINTABLE_OBJECT_GRAPH"]


def test_ctrl_c_inside_a_stage_loses_no_element(monkeypatch, ctrl_c):
    draw, handler = shuffling.Shuffle._draw, signal.getsignal(signal.SIGINT)

    def interrupted(*arguments):
        places = draw(*arguments)
        signal.raise_signal(signal.SIGINT)
        return places

    iterator = iter(Dataset.range(100).shuffle(10).map(lambda x: x + 1).batch(25))
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(shuffling.Shuffle, "_draw", interrupted)
        next(iterator)
    assert sorted(itertools.chain(*values(iterator))) == list(range(1, 101))
    assert signal.getsignal(signal.SIGINT) is handler


def test_ctrl_c_reaches_a_generator_that_never_returns(ctrl_c):
    def stuck():
        signal.raise_signal(signal.SIGINT)
        threading.Event().wait()
        yield 0

    with pytest.raises(KeyboardInterrupt):
        next(iter(Dataset.from_generator(stuck, tf.int32)))


def test_small_inner_datasets_are_joined_unless_that_would_show():
    windows = Dataset.range(200).window(3, 1, drop_remainder=True).flat_map(lambda x: x.batch(3))
    cursor = windows._tensor.value.item().open({})
    assert cursor.read().size > 32
    assert values(windows) == [[n, n + 1, n + 2] for n in range(198)]

    calls = []

    def one():
        calls.append(1)
        yield 1

    generated = Dataset.from_generator(one, tf.int32)
    next(iter(Dataset.range(50).flat_map(lambda _: generated)))
    assert calls == [1]


def test_a_captured_datasets_length_is_known_while_tracing(eager):
    dataset = tf.data.Dataset.range(7).batch(2)
    traced = tf.function(lambda: tf.range(dataset.cardinality())).get_concrete_function()
    assert traced.outputs[0].shape == [4]
