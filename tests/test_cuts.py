"""A synchronous job's checkpoints and its recovery, with threads for workers on one server."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.ops.replicas import barrier
from headrace._src.runtime import costs, interpreter, tiers
from tests import classic_job

CONFIG = tf.ConfigProto(allow_soft_placement=True, operation_timeout_in_ms=60_000)
STEPS = 9


@pytest.fixture(scope="module", autouse=True)
def interpreted():
    """It saves time. The jobs in tests/on_ray are compiled."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HEADRACE_JIT", "never")
        yield


class KilledError(Exception):
    pass


class Faults(tf.train.SessionRunHook):
    """Raises each error once, after the run that has that number."""

    def __init__(self, errors):
        self.errors, self.runs = errors, 0

    def after_run(self, run_context, run_values):
        self.runs += 1
        if error := self.errors.pop(self.runs, None):
            raise error


def work(target, index, folder, faults, steps, required=2, model=classic_job.model):
    with tf.Graph().as_default():
        tf.set_random_seed(index)
        with tf.device(f"/job:worker/task:{index}"):
            _, train, optimizer = model(index, required, 2)
        for variable in tf.local_variables():  # One task stands for all, but these are private.
            variable.op.attrs = {**variable.op.attrs, "container": f"worker{index}"}
        hooks = [optimizer.make_session_run_hook(index == 0), faults]
        hooks += [tf.train.StopAtStepHook(last_step=steps)] if steps else []
        options = {"save_checkpoint_steps": 3, "save_summaries_steps": 4, "max_wait_secs": 60}
        with tf.train.MonitoredTrainingSession(
            target, index == 0, folder, hooks=hooks, config=CONFIG, save_graph_def=False, **options
        ) as session:
            for initializer in tf.get_collection("iterators"):
                session.run(initializer)
            while not session.should_stop():
                session.run(train)


def trained(folder, errors=({}, {}), steps=STEPS, **options):
    """The last checkpoint's values, and how many runs each worker made."""
    target, faults = tf.train.Server.create_local_server().target, [Faults(x) for x in errors]

    def keep_working(index):
        while True:
            with contextlib.suppress(KilledError):
                return work(target, index, folder, faults[index], steps, **options)

    with ThreadPoolExecutor() as pool:
        list(pool.map(keep_working, range(2)))
    reader = tf.train.load_checkpoint(folder)
    values = {x: reader.get_tensor(x).tobytes() for x in reader.get_variable_to_shape_map()}
    assert reader.get_tensor("global_step") == steps
    return values, [x.runs for x in faults]


@pytest.fixture(scope="module")
def left_alone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    values, runs = trained(folder)
    assert runs == [STEPS, STEPS]
    return values, folder


def test_a_job_goes_back_to_its_last_cut(left_alone, tmp_path):
    lost = tf.errors.UnavailableError(None, None, "lost")
    values, runs = trained(tmp_path, [{10: KilledError()}, {2: KilledError(), 7: lost}])
    assert values == left_alone[0]
    assert min(runs) > STEPS


def test_a_job_that_is_resumed_goes_on_as_if_it_had_not_stopped(left_alone, tmp_path):
    trained(tmp_path, steps=4)
    assert trained(tmp_path) == (left_alone[0], [5, 5])
    values, runs = trained(tmp_path)
    assert (values, runs[0]) == (left_alone[0], 0)


def test_a_cut_is_an_ordinary_checkpoint_with_one_more_file(left_alone):
    folder = left_alone[1]
    assert sorted(x.name for x in folder.glob("*.workers")) == [
        f"model.ckpt-{step}.workers" for step in (3, 6, 9)
    ]
    first, session = tf.get_variable("first", [6, 8]), tf.Session()
    tf.train.Saver().restore(session, tf.train.latest_checkpoint(folder))
    assert session.run(first).tobytes() == left_alone[0]["first"]
    tf.train.remove_checkpoint(folder / "model.ckpt-3")
    assert not list(folder.glob("model.ckpt-3*"))


def small_model(index, required, workers):
    """Its iterator is started by the program, and its random op is in a loop."""
    numbers = tf.data.make_initializable_iterator(tf.data.Dataset.range(99).shuffle(99))
    tf.add_to_collection("iterators", numbers.initializer)
    start = tf.cast(numbers.get_next(), tf.float32)
    noisy = tf.while_loop(lambda x: x < 100, lambda x: x + tf.random.uniform([], 0, 50), [start])
    step, weight = tf.train.get_or_create_global_step(), tf.Variable(1.0)
    descent = tf.train.GradientDescentOptimizer(0.25)
    optimizer = tf.train.SyncReplicasOptimizer(descent, required, workers)
    return step, optimizer.minimize((weight - start * noisy) ** 2, step), optimizer


def test_iterators_that_a_program_starts_loops_and_turns(tmp_path):
    options = {"model": small_model, "required": 3, "steps": 7}
    alone, _ = trained(tmp_path / "alone", **options)
    assert (
        trained(tmp_path / "hit", [{13: KilledError()}, {5: KilledError()}], **options)[0] == alone
    )


def test_a_damaged_file_of_workers_is_named(tmp_path):
    trained(tmp_path, steps=1, model=small_model)
    (tmp_path / "model.ckpt-1.workers").write_bytes(b"?")
    target = tf.train.Server.create_local_server().target
    with pytest.raises(tf.errors.DataLossError, match=r"ckpt-1\.workers is damaged"):
        work(target, 0, tmp_path, Faults({}), 2, model=small_model)


def counting_model(index, required, workers):
    """Each update takes 1 from the weight."""
    step, weight = tf.train.get_or_create_global_step(), tf.Variable(0.0, name="weight")
    descent = tf.train.GradientDescentOptimizer(1.0)
    optimizer = tf.train.SyncReplicasOptimizer(descent, required, workers)
    return step, optimizer.minimize(weight + 0, step), optimizer


def test_with_backup_workers_a_checkpoint_is_of_one_step(tmp_path):
    target = tf.train.Server.create_local_server().target
    with ThreadPoolExecutor() as pool:
        arguments = tmp_path, Faults({}), 60, 1, counting_model
        list(pool.map(lambda index: work(target, index, *arguments), range(2)))
    for path in tf.train.get_checkpoint_state(tmp_path).all_model_checkpoint_paths:
        step, weight = (tf.train.load_variable(path, x) for x in ("global_step", "weight"))
        assert step == -weight == int(path.rpartition("-")[2])


@pytest.mark.parametrize("takes_cuts", [True, False])
def test_a_chief_with_no_last_step_stops_when_its_worker_has(takes_cuts, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_CLUSTER_WAIT", "60" if takes_cuts else "0.05")
    target, chief = tf.train.Server.create_local_server().target, Faults({})
    options = {"folder": tmp_path if takes_cuts else None, "model": counting_model}
    with ThreadPoolExecutor() as pool:
        worker = pool.submit(work, target, 1, faults=Faults({}), steps=2, **options)
        work(target, 0, faults=chief, steps=None, **options)
        worker.result()
    assert chief.runs == 2
    monkeypatch.setenv("HEADRACE_CLUSTER_WAIT", "0.05")
    work(target, 0, faults=chief, steps=None, **options)  # As if it had died at the very end.
    assert chief.runs == 2
    assert not takes_cuts or tf.train.load_variable(tmp_path, "weight") == -2


def test_a_chief_whose_workers_left_before_the_end_says_so(monkeypatch):
    monkeypatch.setenv("HEADRACE_CLUSTER_WAIT", "0.01")
    meeting = barrier.Barrier(2, 2)
    meeting.leave("/job:worker/task:1")
    with pytest.raises(tf.errors.DeadlineExceededError, match="task:1 left, and must be started"):
        meeting.call_roll({})


def compiled_ops(session, train):
    (plan,) = (call.plan for key, call in session._calls.items() if key[0] is train)
    tiered = [
        (stage, runner)
        for stage, runner in zip(plan.stages, plan.runners, strict=True)
        if isinstance(runner, tiers.TieredRunner)
    ]
    assert all(x.compiled for _, runner in tiered for x in runner.variants.values())
    return {instruction.op.type for stage, _ in tiered for instruction in stage.instructions}


def test_stages_compile_at_once_unless_their_shapes_depend_on_data(monkeypatch, caplog):
    monkeypatch.delenv("HEADRACE_JIT")
    monkeypatch.setattr(tiers, "_PINNED_VARIANTS", 1)
    ids, weight = tf.placeholder(tf.int32, [None]), tf.Variable(1.0)
    distinct = tf.cast(tf.unique(tf.abs(ids)).y, tf.float32)
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(0.1), 1)
    loss = tf.reduce_sum(tf.exp(distinct) * weight)
    train = optimizer.minimize(loss, tf.train.get_or_create_global_step())
    with tf.train.SingularMonitoredSession([optimizer.make_session_run_hook(True)]) as monitored:
        session = monitored.raw_session()
        session.run(train, {ids: np.arange(3)})
        compiled = compiled_ops(session, train)
        assert "too many shapes" not in caplog.text
        session.run(train, {ids: np.arange(4)})
        assert "too many shapes" in caplog.text
    assert "Abs" in compiled
    assert "Exp" not in compiled


@pytest.mark.parametrize("is_synchronous", [True, False])
def test_the_layers_after_a_sharded_lookup_are_compiled(is_synchronous, monkeypatch):
    monkeypatch.delenv("HEADRACE_JIT")
    monkeypatch.setattr(costs, "break_even", lambda *_: 0)
    monkeypatch.setattr(tiers, "_STEADY_VARIANTS", 2)
    rows, ids = np.arange(8, dtype=np.float32)[:, None], tf.placeholder(tf.int32, [None])
    found = tf.nn.embedding_lookup([tf.Variable(rows[0::2]), tf.Variable(rows[1::2])], ids)
    total = tf.reduce_sum(tf.square(found))
    tf.get_default_graph().synchronous_ops.update([total.op] * is_synchronous)
    interpreted, execute = [], interpreter._execute
    monkeypatch.setattr(
        interpreter, "_execute", lambda i, x: (interpreted.append(i.op.type), execute(i, x))[1]
    )
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for odd in range(7):  # Each step takes another number of rows from each shard.
            interpreted.clear()
            assert session.run(total, {ids: [3] * odd + [2] * (6 - odd)}) == 24 + 5 * odd
    assert "ConcatV2" in interpreted and "Square" not in interpreted


def test_a_synchronous_jobs_elements_do_not_depend_on_how_many_came_before(monkeypatch):
    rows = np.random.default_rng(0).normal(size=(3000, 50)).astype(np.float32)
    curved = tf.data.Dataset.from_tensor_slices(rows).map(tf.tanh).repeat().batch(3000)
    epoch = tf.data.make_one_shot_iterator(curved).get_next()
    counting_model(0, 1, 1)
    monkeypatch.delenv("HEADRACE_JIT")
    with tf.Session() as session:
        assert len({session.run(epoch).tobytes() for _ in range(40)}) == 1
