"""Placement and partitioning, on the virtual CPUs of one process."""

import itertools
import random
import socket

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.distribute import envelopes, ray_cluster, read_ahead
from headrace._src.graph.cells import Cell
from tests import random_control_flow

TASK = "/job:localhost/replica:0/task:0"


def session_with(cpus, **options):
    return tf.Session(config=tf.ConfigProto(device_count={"CPU": cpus}, **options))


def parts(session):
    """The device index and the op types of each part of the step that was planned last."""
    plan = list(session._calls.values())[-1].plan
    return [
        (int(part.device[-1]), [i.definition.name for i in part.schedule.instructions])
        for part in plan.parts
    ]


def on(index):
    return tf.device(f"/cpu:{index}")


def test_an_unknown_device_lists_those_that_exist():
    with on(2):
        x = -tf.placeholder_with_default(1.0, [])
    session = session_with(2)
    assert [x.name for x in session.list_devices()] == [f"{TASK}/device:CPU:{n}" for n in (0, 1)]
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"CPU:2, but .*CPU:0, .*CPU:1"):
        session.run(x)
    assert session_with(2, allow_soft_placement=True).run(x) == -1


def test_placement_is_logged(capsys):
    with on(1):
        x = tf.negative(tf.placeholder_with_default(1.0, []), "first")
    with tf.colocate_with(x):
        y = tf.sin(tf.placeholder_with_default(1.0, []), "second")
    session_with(2, log_device_placement=True).run([x, y])
    logged = capsys.readouterr().out
    assert f"first: (Neg): {TASK}/device:CPU:1" in logged
    assert f"second: (Sin): {TASK}/device:CPU:1" in logged


def test_a_training_step_visits_its_variables_twice(jit):
    with on(1):
        w, b = tf.Variable(np.zeros((3, 1), "f")), tf.Variable(0.0, use_resource=True)
    with on(0):
        x = tf.placeholder(tf.float32, [None, 3])
        loss = tf.reduce_mean((x @ w + b - tf.reduce_sum(x, 1, True)) ** 2)
        train = tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss)
    session, data = session_with(2), np.random.default_rng(0).normal(size=(20, 3))
    session.run(tf.global_variables_initializer())
    losses = [session.run([loss, train], {x: data})[0] for _ in range(60)]
    assert [device for device, _ in parts(session)].count(1) == 2
    assert losses[-1] < 1e-6 * losses[0]


@pytest.mark.parametrize("use_resource", [False, True])
def test_each_layers_weights_cross_once_and_a_table_never(use_resource, jit):
    with on(1):
        table = tf.Variable(tf.ones([1000, 4]), use_resource=use_resource)
        layers = [tf.Variable(tf.eye(4), use_resource=use_resource) for _ in range(3)]
    with on(0):
        ids = tf.placeholder(tf.int32, [2])
        x = tf.nn.embedding_lookup(table, ids)
        for weights in layers:
            x = x @ weights
        train = tf.train.GradientDescentOptimizer(1.0).minimize(tf.reduce_sum(x))
    session = session_with(2)
    session.run(tf.global_variables_initializer())
    session.run(train, {ids: [3, 5]})
    pull, _, push = (kinds for _, kinds in parts(session)[:3])
    assert sorted(x for x in pull if x != "Identity") == [*["ReadVariableOp"] * 3, "ResourceGather"]
    assert [device for device, _ in parts(session)].count(1) == 2
    assert "ReadVariableOp" not in push
    rows, first = session.run([table[2:4, 0], layers[0][0]])
    assert (rows.tolist(), first.tolist()) == ([1, 0], [-1, -2, -2, -2])


def test_partition_graphs_are_joined_by_send_and_recv():
    x = tf.placeholder(tf.float32, [])
    with on(0):
        first = tf.sin(x)
    with on(1):
        second = tf.cos(first) * first
    asked, told = tf.RunOptions(output_partition_graphs=True), tf.RunMetadata()
    session_with(2).run(second, {x: 1}, asked, told)
    assert [
        [node.op for node in part.node if node.op != "Placeholder"]
        for part in told.partition_graphs
    ] == [["Sin", "_Send"], ["_Recv", "Cos", "Mul"]]


@pytest.mark.parametrize("use_locking", [False, True])
def test_only_a_lock_free_update_changes_what_another_step_is_reading(use_locking, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    v = tf.Variable(tf.ones([100]))
    train = tf.train.GradientDescentOptimizer(0.25, use_locking).minimize(tf.reduce_sum(v))
    session = tf.Session()
    session.run(v.initializer)
    cell = session._cell(v.op)
    cell.is_served, being_read = True, cell.read()
    session.run(train)
    assert (session.run(v)[0], being_read[0]) == (0.75, 1 if use_locking else 0.75)


def test_a_compiled_read_of_a_served_table_does_not_make_an_update_copy_it():
    cell = Cell("table", np.dtype("f"), (4,), "")
    cell.write(np.zeros(4))
    being_read = cell.uncounted()
    assert np.shares_memory(cell.writable(), being_read)
    snapshot = cell.read()
    assert not np.shares_memory(cell.writable(), snapshot)


def test_an_open_op_goes_where_least_must_move():
    with on(1):
        table = tf.Variable(tf.ones([100_000, 8]))
    ids, batch = tf.placeholder(tf.int32, [4]), tf.placeholder(tf.float32, [50_000, 8])
    result = tf.reduce_sum(tf.square(table)) + tf.matmul(batch, tf.gather(table, ids), False, True)
    session = session_with(3)
    session.run(table.initializer)
    session.run(result, {ids: range(4), batch: np.ones((50_000, 8))})
    where = {kind: device for device, kinds in parts(session) for kind in kinds}
    assert [where[kind] for kind in ("Square", "Sum", "ResourceGather", "MatMul")] == [1, 1, 1, 0]


def test_a_loop_is_given_a_copy_of_what_it_only_reads(jit):
    with on(1):
        w = tf.Variable(2.0)
    with on(0):
        power = tf.while_loop(lambda i, x: i < 5, lambda i, x: (i + 1, x * w), [0, 1.0])[1]
    session, (slope,) = session_with(2), tf.gradients(power, w)
    for value in (2.0, 3.0):
        w.load(value, session)
        assert session.run([power, slope]) == [value**5, 5 * value**4]
        assert parts(session)[0][0] == 1
        assert parts(session)[1][1].count("While") == 2


def test_a_branch_guards_a_variable_on_another_device():
    with on(1):
        v = tf.Variable(3.0)
    with on(0):
        value = tf.cond(tf.is_variable_initialized(v), lambda: v + 1, lambda: -1.0)
    session = session_with(2)
    assert session.run(value) == -1
    session.run(v.initializer)
    assert session.run(value) == 4


def test_a_seeded_stream_does_not_depend_on_its_device():
    with on(1):
        noise = tf.random.uniform([3], seed=1)
    sessions = session_with(2), session_with(1, allow_soft_placement=True)
    np.testing.assert_equal(*([each.run(noise) for _ in range(3)] for each in sessions))


def scattering(seed, names):
    """A device function that changes its mind every few ops."""
    rng = random.Random(seed)
    runs = (
        itertools.repeat(rng.choice([*names, ""]), rng.randint(1, 12)) for _ in itertools.count()
    )
    chosen = itertools.chain.from_iterable(runs)
    return lambda op: next(chosen)


@pytest.mark.parametrize("seed", range(12))
def test_random_control_flow_and_its_gradient_across_cuts(seed):
    with tf.device(scattering(seed, ["/cpu:0", "/cpu:1", "/cpu:2"])):
        random_control_flow.build(tf, seed)
    random_control_flow.check(session_with(3), seed, runs=2)


def test_a_cluster_spec():
    jobs = {"worker": {2: "b:2"}, "ps": ["a:1", "a:2"]}
    spec = tf.train.ClusterSpec(jobs)
    assert spec.as_dict() == jobs
    assert tf.train.ClusterSpec(spec.as_cluster_def()) == spec
    assert (spec.job_tasks("worker"), spec.num_tasks("worker")) == ([None, None, "b:2"], 1)
    with pytest.raises(ValueError, match="no job 'chief'"):
        spec.task_address("chief", 0)
    with pytest.raises(TypeError, match="must be a list"):
        tf.train.ClusterSpec({"ps": "a:1"})


def test_a_local_server_keeps_state_between_sessions_until_it_is_reset():
    v, target = tf.Variable(1.0, name="v"), tf.train.Server.create_local_server().target
    first = tf.Session(target)
    first.run(v.assign(5.0))
    with tf.Graph().as_default():
        assert tf.Session(target).run(tf.Variable(0.0, name="v")) == 5
    with tf.Graph().as_default(), pytest.raises(tf.errors.InvalidArgumentError, match="dtype"):
        tf.Session(target).run(tf.Variable(0, name="v"))
    for reset in (False, True):
        if reset:
            tf.Session.reset(target)
        apart = tf.Session(target, config=tf.ConfigProto(isolate_session_state=not reset))
        with pytest.raises(tf.errors.FailedPreconditionError):
            apart.run(v)
    with pytest.raises(tf.errors.AbortedError):
        first.run(v.assign(5.0))


def test_a_cluster_that_spans_machines_needs_a_token(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("RAY_AUTH_TOKEN", "RAY_AUTH_TOKEN_PATH"):
        monkeypatch.delenv(name, raising=False)
    with pytest.raises(tf.errors.FailedPreconditionError, match="RAY_AUTH_TOKEN"):
        tf.train.Server({"ps": ["ps.invalid:2222"]}, start=False)


def test_a_process_on_one_clusters_ray_cannot_join_anothers(monkeypatch):
    monkeypatch.setattr(ray_cluster._joined, "location", ray_cluster.Location("localhost:1", True))
    ray_cluster.join(ray_cluster.Location("localhost:1", True))
    with pytest.raises(tf.errors.FailedPreconditionError, match="cannot join a second"):
        ray_cluster.join(ray_cluster.Location("localhost:2", True))


def test_a_ray_address_that_is_no_address_or_has_no_head(monkeypatch):
    monkeypatch.setenv("HEADRACE_CLUSTER_WAIT", "0")
    with pytest.raises(tf.errors.InvalidArgumentError, match="host:port of Ray's head"):
        ray_cluster.join(ray_cluster.Location("local", False))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(tf.errors.UnavailableError, match="which RAY_ADDRESS names"):
            ray_cluster.join(ray_cluster.Location(f"127.0.0.1:{deaf.getsockname()[1]}", False))


def test_bad_addresses():
    with pytest.raises(tf.errors.InvalidArgumentError, match="host:port"):
        tf.train.Server({"ps": ["localhost"]})
    with pytest.raises(tf.errors.NotFoundError, match="grpc://host:port"):
        tf.Session("localhost")
    taken = tf.train.Server.create_local_server().target.removeprefix("grpc://")
    with pytest.raises(tf.errors.UnknownError, match=f"{taken}: Address already in use"):
        tf.train.Server({"ps": [taken]})


@pytest.mark.skipif(not envelopes.HAS_WINDOWS, reason="needs memfd_create")
def test_a_reading_is_used_only_if_no_other_call_has_finished_since_it_began():
    counter = read_ahead.CallCounter()
    kept = read_ahead.KeptReading(read_ahead.count_in(counter.window.address))

    def taken(during=None, after=None):
        kept.keep(counter.take_reading(lambda: [during and during(), [[1]]][1]))
        after and after()
        return kept.take(), kept.is_wanted

    assert taken() == ([[1]], True)
    assert kept.take() is None
    assert taken(during=counter.add_call) == taken(after=counter.add_call) == (None, False)


@pytest.mark.parametrize("has_server", [False, True])
def test_a_shared_name_means_the_same_with_and_without_a_cluster(has_server):
    session = tf.Session(tf.train.Server.create_local_server().target if has_server else "")
    types = {"key_dtype": tf.int64, "value_dtype": tf.int64}
    one, same = (tf.raw_ops.MutableHashTableV2(shared_name="t", **types) for _ in range(2))
    keys = tf.constant([1, 2], tf.int64)
    session.run(tf.raw_ops.LookupTableInsertV2(table_handle=one, keys=keys, values=keys))
    assert session.run(tf.raw_ops.LookupTableSizeV2(table_handle=same)) == 2
    session.run(tf.FIFOQueue(5, tf.int32, shared_name="q").size())
    with pytest.raises(tf.errors.InvalidArgumentError, match="differ in capacity: 6 and 5"):
        session.run(tf.FIFOQueue(6, tf.int32, shared_name="q").size())


def test_files_are_not_moved_to_where_the_data_is(tmp_path):
    with on(1):
        large = tf.Variable(tf.ones([300, 300]))
        saver = tf.train.Saver()
    write = tf.io.write_file(str(tmp_path / "copy"), tf.io.serialize_tensor(large))
    session = session_with(2)
    session.run(large.initializer)
    session.run(write)
    assert [device for device, types in parts(session) if "WriteFile" in types] == [0]
    saver.save(session, str(tmp_path / "model"), write_meta_graph=False)
    assert [device for device, types in parts(session) if "SaveV2" in types] == [0]


def test_a_container_is_reset_by_itself():
    target = tf.train.Server.create_local_server().target
    kept = tf.Variable(1.0, name="kept")
    with tf.container("trial"):
        cleared = tf.Variable(2.0, name="cleared", use_resource=True)
        queue = tf.FIFOQueue(2, tf.int32, shared_name="queue")
    tf.Session(target).run([kept.initializer, cleared.initializer, queue.enqueue(1)])
    tf.Session.reset(target, ["trial"])
    missing, size = tf.Session(target).run([tf.report_uninitialized_variables(), queue.size()])
    assert (missing.tolist(), size) == ([b"cleared"], 0)
    nodes = {node.name: node for node in tf.get_default_graph().as_graph_def().node}
    assert nodes["cleared"].attr["container"].s == b"trial"
