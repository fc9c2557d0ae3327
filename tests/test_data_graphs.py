"""Datasets inside tf.function, and TF1's iterators."""

import threading

import numpy as np
import pytest

import headrace as tf
from headrace.compat import v1

Dataset = tf.data.Dataset


def drained(session, fetch, feeds=None):
    results = []
    with pytest.raises(tf.errors.OutOfRangeError, match="End of sequence"):
        while True:
            results.append(session.run(fetch, feeds).tolist())
    return results


def test_shapes_may_change_in_a_loop_over_a_dataset_but_not_an_iterator(eager):
    @tf.function
    def joined(batches):
        seen, before = tf.zeros([0], tf.int64), tf.zeros([0], tf.int64)
        for batch in batches:
            before, seen = seen, tf.concat([seen, batch], 0)
        return before, seen

    dataset = Dataset.range(5).batch(2)
    assert [x.numpy().tolist() for x in joined(dataset)] == [[0, 1, 2, 3], [0, 1, 2, 3, 4]]
    with pytest.raises(ValueError, match="'seen' has shape"):
        joined(iter(dataset))


def test_a_function_loops_over_any_dataset_with_one_trace(eager):
    @tf.function
    def total(dataset):
        result = tf.constant(0, tf.int64)
        for position, x in enumerate(dataset):
            if x > 5:
                break
            result += position * x
        return result

    assert [total(Dataset.range(n)) for n in (0, 4, 100)] == [0, 14, 55]
    assert total.experimental_get_tracing_count() == 1


def test_a_break_takes_no_element_that_it_does_not_use(eager):
    @tf.function
    def until_odd(iterator):
        for x in iterator:
            last = x
            if x % 2 == 1:
                break
        return last

    first, second = iter(Dataset.range(9)), iter(Dataset.range(4, 9))
    assert [until_odd(first), until_odd(first), until_odd(second), next(first)] == [1, 3, 5, 4]
    assert until_odd.experimental_get_tracing_count() == 1


def test_steps_from_an_iterator_update_variables(eager):
    iterator, total = (
        iter(Dataset.from_tensor_slices([1.0, 2, 3, 4, 5]).prefetch(1)),
        tf.Variable(0.0),
    )

    @tf.function
    def steps():
        for _ in tf.range(2):
            total.assign_add(next(iterator))

    steps(), steps()
    assert total == 10
    with pytest.raises(tf.errors.OutOfRangeError):
        steps()
    assert total == 15


def test_a_dataset_is_built_from_symbolic_tensors_and_returned(eager):
    @tf.function
    def scaled(rows, factor):
        dataset = Dataset.from_tensor_slices(rows).map(lambda x: x * factor)
        pairs = 0
        for a, b in zip(dataset, dataset.skip(1)):  # noqa: B905
            pairs += a * b
        return dataset.batch(2), dataset.reduce(0, tf.add), len(dataset), pairs

    batches, *numbers = scaled(tf.constant([1, 2, 3]), tf.constant(10))
    assert ([x.tolist() for x in batches.as_numpy_iterator()], numbers) == (
        [[10, 20], [30]],
        [60, 3, 800],
    )


def test_reduce_may_update_variables(eager):
    seen = tf.Variable(0, dtype=tf.int64)
    dataset = Dataset.range(4).map(lambda x: x + seen)
    assert dataset.reduce(np.int64(0), lambda total, x: total + x + 0 * seen.assign_add(1)) == 12


def test_optionals(eager):
    @tf.function(input_signature=[tf.data.IteratorSpec(tf.TensorSpec((), tf.int64))])
    def following(iterator):
        return next(iterator, tf.constant(-1, tf.int64))

    iterator = iter(Dataset.range(2))
    assert iterator.get_next_as_optional().get_value() == 0
    assert [following(iterator), following(iterator)] == [1, -1]
    with pytest.raises(tf.errors.InvalidArgumentError, match="no value"):
        iterator.get_next_as_optional().get_value()
    assert tf.experimental.Optional.from_value({"a": 2}).get_value() == {"a": 2}
    assert Dataset.range(3).batch(3).get_single_element().numpy().tolist() == [0, 1, 2]


def test_one_shot_iterators_start_afresh_in_each_session():
    dataset = v1.data.Dataset.range(5).map(lambda x: x * x).batch(2)
    assert (dataset.output_types, dataset.output_shapes.as_list()) == (tf.int64, [None])
    batch = dataset.make_one_shot_iterator().get_next()
    for _ in range(2):
        assert drained(v1.Session(), batch) == [[0, 1], [4, 9], [16]]
    with pytest.raises(ValueError, match="make_initializable_iterator"):
        v1.data.Dataset.range(v1.placeholder(tf.int64)).make_one_shot_iterator()


@pytest.mark.parametrize("is_resource", [False, True])
def test_an_initializable_iterator_uses_feeds_tables_and_variables(is_resource):
    words, calls = v1.placeholder(tf.string, [None]), v1.Variable(0, use_resource=is_resource)
    table = v1.lookup.StaticHashTable(v1.lookup.KeyValueTensorInitializer(["a", "b"], [10, 20]), 0)
    dataset = v1.data.Dataset.from_tensor_slices(words)
    iterator = dataset.map(
        lambda x: table.lookup(x) + calls.assign_add(1)
    ).make_initializable_iterator()
    number, session = iterator.get_next(), v1.Session()
    with pytest.raises(tf.errors.FailedPreconditionError, match="initializer"):
        session.run(number)
    session.run([calls.initializer, v1.tables_initializer()])
    for fed, expected in ((["b", "c"], [21, 2]), (["a"], [13])):
        session.run(iterator.initializer, {words: fed})
        assert drained(session, number) == expected
    assert "MapDataset" in {node.op for node in session.graph_def.node}


def test_reinitializable_and_feedable_iterators():
    small, large = v1.data.Dataset.range(2), v1.data.Dataset.range(10, 13)
    shared = v1.data.Iterator.from_structure(tf.int64, [])
    other, handle = large.make_one_shot_iterator(), v1.placeholder(tf.string, [])
    number = v1.data.Iterator.from_string_handle(handle, tf.int64).get_next()
    session = v1.Session()
    first, second = session.run([shared.string_handle(), other.string_handle()])
    assert session.run(number, {handle: second}) == 10
    for dataset, expected in ((small, [0, 1]), (large, [10, 11, 12])):
        session.run(shared.make_initializer(dataset))
        assert drained(session, number, {handle: first}) == expected
    assert drained(session, number, {handle: second}) == [11, 12]
    with pytest.raises(tf.errors.NotFoundError):
        session.run(number, {handle: "other"})
    with pytest.raises(TypeError, match="The iterator gives"):
        shared.make_initializer(small.batch(2))


def test_a_saver_saves_an_iterator_and_its_graph(tmp_path):
    dataset = v1.data.Dataset.range(50).shuffle(20).map(lambda x: x + 1).batch(4).prefetch(2)
    iterator = dataset.make_one_shot_iterator()
    saveable = v1.data.experimental.make_saveable_from_iterator(iterator)
    batch, saver, session = iterator.get_next("batch"), v1.train.Saver([saveable]), v1.Session()
    session.run(batch)
    path = saver.save(session, str(tmp_path / "model"))
    rest = drained(session, batch)
    saver.restore(session, path)
    assert drained(session, batch) == rest
    with tf.Graph().as_default(), v1.Session() as other:
        v1.train.import_meta_graph(path + ".meta").restore(other, path)
        assert drained(other, "batch:0") == rest


def test_an_imported_graph_writes_no_cache_and_runs_no_generator(tmp_path):
    cached = v1.data.Dataset.range(3).cache(str(tmp_path / "cache"))
    generated = v1.data.Dataset.from_generator(lambda: [1], tf.int64)
    cached.make_one_shot_iterator().get_next("cached")
    generated.make_one_shot_iterator().get_next("generated")
    graph_def = v1.get_default_graph().as_graph_def()
    with tf.Graph().as_default(), v1.Session() as session:
        v1.import_graph_def(graph_def, name="")
        with pytest.raises(tf.errors.PermissionDeniedError):
            session.run("cached:0")
        with pytest.raises(tf.errors.OpError, match="calls Python"):
            session.run("generated:0")


def test_a_wait_obeys_the_timeout_and_loses_nothing():
    gate = threading.Event()

    def numbers():
        yield 1
        gate.wait()
        yield 2

    dataset = v1.data.Dataset.from_generator(numbers, tf.int32).prefetch(1).batch(2)
    batch, session = dataset.make_one_shot_iterator().get_next(), v1.Session()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(batch, options=v1.RunOptions(timeout_in_ms=100))
    gate.set()
    assert drained(session, batch) == [[1, 2]]


def test_threads_share_an_iterator():
    number = v1.data.Dataset.range(600).prefetch(3).make_one_shot_iterator().get_next()
    session, found = v1.Session(), []
    threads = [
        threading.Thread(target=lambda: found.extend(drained(session, number))) for _ in "abc"
    ]
    for action in (threading.Thread.start, threading.Thread.join):
        for thread in threads:
            action(thread)
    assert np.sort(found).tolist() == list(range(600))


def test_a_loop_may_start_with_an_optional_of_no_type(eager):
    @tf.function
    def second(iterator):
        start = 0, tf.experimental.Optional.empty(None)
        return tf.while_loop(
            lambda n, _: n < 2, lambda n, _: (n + 1, iterator.get_next_as_optional()), start
        )[1].get_value()

    assert second(iter(Dataset.range(5))) == 1


def test_a_graph_that_calls_python_can_be_written():
    doubled = Dataset.range(3).map(lambda x: tf.py_function(lambda y: y * 2, [x], tf.int64))
    assert drained(v1.Session(), v1.data.make_one_shot_iterator(doubled).get_next()) == [0, 2, 4]
    functions = v1.get_default_graph().as_graph_def().library.function
    assert "PyFunc" in {node.op for function in functions for node in function.node_def}


def test_a_saved_model_keeps_the_datasets_of_its_functions(eager, tmp_path):
    module = tf.Module()
    module.total = tf.function(
        lambda n: Dataset.range(n).map(tf.square).reduce(np.int64(0), tf.add),
        input_signature=[tf.TensorSpec((), tf.int64)],
    )
    tf.saved_model.save(module, str(tmp_path))
    assert tf.saved_model.load(str(tmp_path)).total(4) == 14


def test_saved_functions_take_and_give_datasets_iterators_and_optionals(eager, tmp_path):
    module, numbers = tf.Module(), Dataset.range(5)
    module.unused = numbers
    module.pairs = tf.function(lambda dataset: dataset.map(lambda x: {"x": x}).batch(2))
    module.first = tf.function(lambda iterator: iterator.get_next_as_optional())
    module.pairs(numbers), module.first(iter(numbers))
    tf.saved_model.save(module, str(tmp_path))
    loaded = tf.saved_model.load(str(tmp_path))
    assert [x["x"].numpy().tolist() for x in loaded.pairs(Dataset.range(3))] == [[0, 1], [2]]
    assert loaded.first(iter(Dataset.range(7, 9))).get_value() == 7


def test_a_function_that_captures_a_dataset_is_not_saved(eager, tmp_path):
    module, numbers = tf.Module(), Dataset.range(5)
    module.total = tf.function(lambda: numbers.reduce(np.int64(0), tf.add), input_signature=[])
    with pytest.raises(ValueError, match=r"holds a dataset.*pass it as an argument"):
        tf.saved_model.save(module, str(tmp_path))
