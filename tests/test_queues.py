"""Queues: their order, their blocking, and steps that use them twice."""

import random
import signal
import subprocess
import sys
import textwrap
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace.compat.v1 as tf

SOON = tf.RunOptions(timeout_in_ms=20)


@pytest.fixture
def session():
    """A deadlock is an error."""
    with tf.Session(config=tf.ConfigProto(operation_timeout_in_ms=60_000)) as session:
        yield session


@pytest.fixture
def pool():
    with ThreadPoolExecutor(8) as pool:
        yield pool


def wait_for(condition):
    for _ in range(30_000):
        if condition():
            return
        time.sleep(0.002)
    pytest.fail("It never came true.")


def blocked(pool, session, queue, fetches):
    """The future of a run, once that is waiting on `queue`."""
    store = session._cell(queue.queue_ref.op).value.item()
    before = len(store._offers) + len(store._requests)
    future = pool.submit(session.run, fetches)
    wait_for(lambda: len(store._offers) + len(store._requests) > before)
    return future


@pytest.mark.parametrize("seed", range(5))
def test_a_fifo_queue_is_a_list(session, seed):
    rng, model, queue = random.Random(seed), [], tf.FIFOQueue(-1, tf.int32, ())
    items, count = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    enqueue, dequeue, size = queue.enqueue_many([items]), queue.dequeue_many(count), queue.size()
    for _ in range(60):
        new = np.int32([rng.randrange(99) for _ in range(rng.randrange(4))])
        session.run(enqueue, {items: new})
        model += new.tolist()
        new[:] = -1  # The queue has its own copy.
        taken = rng.randint(0, len(model))
        assert session.run(dequeue, {count: taken}).tolist() == model[:taken]
        del model[:taken]
        assert session.run(size) == len(model)


@pytest.mark.parametrize("kind", ["fifo", "shuffle"])
def test_threads_pass_each_element_once(session, pool, kind):
    is_fifo = kind == "fifo"
    queue = tf.FIFOQueue(3, tf.int32, ()) if is_fifo else tf.RandomShuffleQueue(3, 2, tf.int32, ())
    start = tf.placeholder(tf.int32, ())
    enqueue, dequeue = queue.enqueue_many([start + tf.range(5)]), queue.dequeue_up_to(7)

    def consume():
        taken = []
        with pytest.raises(tf.errors.OutOfRangeError):
            while True:
                taken += session.run(dequeue).tolist()
        return taken

    consumers = [pool.submit(consume) for _ in range(3)]
    list(pool.map(lambda n: session.run(enqueue, {start: n}), range(0, 500, 5)))
    session.run(queue.close())
    assert sorted(x for consumer in consumers for x in consumer.result()) == list(range(500))


def test_padding_and_priority(session):
    padded = tf.PaddingFIFOQueue(5, [tf.int32, tf.string], [[None], [None]], names=["n", "s"])
    ranked = tf.PriorityQueue(5, tf.string, ())
    for rank, word in ((2, "b"), (1, "a"), (2, "c")):
        session.run(padded.enqueue({"n": [rank] * rank, "s": [word] * (3 - rank)}))
        session.run(ranked.enqueue([rank, word]))
    batch = session.run(padded.dequeue_many(2))
    assert batch["n"].tolist() == [[2, 2], [1, 0]]
    assert batch["s"].tolist() == [[b"b", b""], [b"a", b"a"]]
    assert session.run(ranked.dequeue_many(3))[1].tolist() == [b"a", b"b", b"c"]


def test_a_shuffle_queue_keeps_some_back_until_it_is_closed(session):
    queue = tf.RandomShuffleQueue(30, 15, tf.int32, (), seed=1)
    session.run(queue.enqueue_many([tf.range(20)]))
    first = session.run(queue.dequeue_many(5)).tolist()
    with pytest.raises(tf.errors.DeadlineExceededError):
        session.run(queue.dequeue(), options=SOON)
    session.run(queue.close())
    every = first + session.run(queue.dequeue_up_to(99)).tolist()
    assert every != sorted(every) == list(range(20))


def test_a_timeout_loses_and_adds_nothing(session):
    queue = tf.FIFOQueue(2, tf.int32, ())
    session.run(queue.enqueue_many([[1, 2]]))
    for step in (queue.dequeue_many(3), queue.enqueue(3)):
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(step, options=SOON)
    session.run(queue.close())
    assert session.run(queue.dequeue_up_to(9)).tolist() == [1, 2]


@pytest.mark.parametrize("cancels", [False, True])
def test_closing_with_an_enqueue_waiting(session, pool, cancels):
    queue = tf.FIFOQueue(1, tf.int32, ())
    waiting = blocked(pool, session, queue, queue.enqueue_many([[1, 2, 3]]))
    session.run(queue.close(cancels))
    with pytest.raises(tf.errors.CancelledError, match="closed"):
        session.run(queue.enqueue(4))
    assert session.run(queue.dequeue_up_to(9)).tolist() == ([1] if cancels else [1, 2, 3])
    assert isinstance(waiting.exception(), tf.errors.CancelledError) is cancels


def test_waiting_dequeues_are_served_in_turn(session, pool):
    queue = tf.FIFOQueue(1, tf.int32, ())
    futures = [blocked(pool, session, queue, queue.dequeue_many(n)) for n in (3, 1, 2, 1)]
    session.run(queue.enqueue_many([tf.range(6)]))
    session.run(queue.close())
    assert [future.result().tolist() for future in futures[:3]] == [[0, 1, 2], [3], [4, 5]]
    assert isinstance(futures[3].exception(), tf.errors.OutOfRangeError)


def test_a_blocked_run_holds_no_variable_and_ends_with_the_session(session, pool, jit):
    queue, total = tf.FIFOQueue(1, tf.int32, ()), tf.Variable(0)
    session.run(total.initializer)
    future = blocked(pool, session, queue, total.assign_add(queue.dequeue()))
    assert session.run(total.assign_add(5)) == 5
    session.close()
    assert isinstance(future.exception(), tf.errors.CancelledError)


def test_an_unordered_enqueue_and_dequeue(session, jit):
    queue, x = tf.FIFOQueue(1, tf.float32, ()), tf.placeholder(tf.float32, ())
    early, enqueue = queue.dequeue() + 1, queue.enqueue(x * 2)
    assert session.run([early, enqueue], {x: 3}) == [7, None]
    session.run(enqueue, {x: 4})
    assert session.run([enqueue, queue.dequeue() + x], {x: 5}) == [None, 13]


@pytest.mark.parametrize("seed", range(6))
def test_a_chain_of_queues_made_in_any_order(session, seed):
    queues = [tf.FIFOQueue(1, tf.int32, ()) for _ in range(4)]
    links = {0: lambda: queues[0].enqueue_many([[1, 2, 3]]), 4: lambda: queues[3].dequeue_many(3)}
    for n in (1, 2, 3):
        links[n] = lambda n=n: queues[n].enqueue_many([queues[n - 1].dequeue_many(3) * 2])
    step = {n: links[n]() for n in random.Random(seed).sample(range(5), 5)}
    for _ in range(2):
        assert session.run(step)[4].tolist() == [8, 16, 24]


def test_two_loops_in_one_step(session):
    queue = tf.FIFOQueue(1, tf.int32, ())

    def produce(n):
        with tf.control_dependencies([queue.enqueue(n)]):
            return n + 1

    total = tf.while_loop(lambda n, _: n < 9, lambda n, x: (n + 1, x + queue.dequeue()), [0, 0])
    assert session.run([total[1], tf.while_loop(lambda n: n < 9, produce, [0])]) == [36, 9]


def test_a_failure_ends_the_waits_beside_it(session):
    empty, closed = tf.FIFOQueue(1, tf.int32), tf.FIFOQueue(1, tf.int32)
    session.run(closed.close())
    with pytest.raises(tf.errors.OutOfRangeError, match="fifo_queue_1_Dequeue"):
        session.run([empty.dequeue(), closed.dequeue()])
    session.run(empty.enqueue(1))
    assert session.run(empty.size()) == 1


INTERRUPTED = """
    import headrace.compat.v1 as tf, threading, time
    tf.disable_eager_execution()
    queue, other, session = tf.FIFOQueue(5, tf.int32, ()), tf.FIFOQueue(1, tf.int32), tf.Session()
    session.run(queue.enqueue_many([[1, 2]]))

    def announce():
        while session.run(size):  # What a dequeue is waiting with does not count.
            time.sleep(0.01)
        print("waiting", flush=True)

    size = queue.size()
    for step in (queue.dequeue_many(3), [other.dequeue(), queue.dequeue_many(3)]):
        announcer = threading.Thread(target=announce)
        announcer.start()
        try:
            session.run(step)
        except KeyboardInterrupt:
            announcer.join()
    print(session.run(queue.dequeue_many(2)), threading.active_count())
"""


def test_ctrl_c_ends_a_wait_and_loses_nothing(ctrl_c):
    command = [sys.executable, "-c", textwrap.dedent(INTERRUPTED)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            for _ in range(2):
                assert child.stdout.readline() == "waiting\n"
                child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "[1 2] 1\n"
        finally:
            child.kill()


def test_shared_names_and_from_list(session):
    queues = [tf.FIFOQueue(5, tf.int32, (), shared_name=name) for name in "aab"]
    index = tf.placeholder(tf.int32, ())
    chosen = tf.QueueBase.from_list(index, queues)
    session.run(chosen.enqueue(7), {index: 1})
    assert session.run([queue.size() for queue in queues]) == [1, 1, 0]
    assert session.run(chosen.dequeue(), {index: 0}) == 7
    with pytest.raises(tf.errors.InvalidArgumentError, match="one of 3 queues"):
        session.run(chosen.size(), {index: 3})
    with pytest.raises(tf.errors.InvalidArgumentError, match="shared_name 'a', but differ"):
        session.run(tf.FIFOQueue(5, tf.int64, shared_name="a").size())


def test_eager_queues_and_functions(eager, pool):
    queue = tf.queue.FIFOQueue(1, tf.int32, (), shared_name="shared")
    same = tf.queue.FIFOQueue(1, tf.int32, (), shared_name="shared")
    assert tf.queue.FIFOQueue(1, tf.int32).size() == 0

    @tf.function
    def total():
        return queue.dequeue() + tf.reduce_sum(queue.dequeue_many(2))

    future = pool.submit(same.enqueue_many, [[1, 2, 3]])
    assert total() == 6
    assert future.result() is None
    tf.QueueBase.from_list(1, [tf.queue.FIFOQueue(1, tf.int32), queue]).close()
    with pytest.raises(tf.errors.OutOfRangeError):
        queue.dequeue()
    handle = tf.raw_ops.FIFOQueueV2(component_types=[tf.int32])
    tf.raw_ops.QueueEnqueueV2(handle=handle, components=[4])
    assert tf.raw_ops.QueueDequeueV2(handle=handle, component_types=[tf.int32])[0] == 4


def test_bad_elements_are_refused(session):
    queue, x = tf.FIFOQueue(5, tf.int32, [[2]]), tf.placeholder(tf.int32)
    with pytest.raises(tf.errors.InvalidArgumentError, match="component 0 must have shape"):
        session.run(queue.enqueue(x), {x: [1]})
    with pytest.raises(tf.errors.InvalidArgumentError, match="given shapes"):
        session.run(tf.FIFOQueue(5, tf.int32).dequeue_many(1))
    with pytest.raises(ValueError, match="min_after_dequeue"):
        tf.RandomShuffleQueue(5, 5, tf.int32)
    with pytest.raises(ValueError, match="1 components, but got a list of 2"):
        queue.enqueue([1, 2])
