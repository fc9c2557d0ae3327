"""What the profiler measures, and the traces that it gives."""

import gzip
import json
import os
import sys
import threading
from collections import Counter
from contextlib import contextmanager

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf
from headrace._src.backends.llvm import jit as llvm
from headrace._src.core import activity, waiting
from headrace._src.core.activity import Kind
from headrace._src.profiling import events, totals
from headrace.timeline import Timeline
from tests.native import compiled_variants

FULL_TRACE = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
profiler = headrace.profiler.experimental


@pytest.fixture(autouse=True)
def nothing_left_listening():
    yield
    assert activity.listeners == ()


@pytest.fixture
def compiled(monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")


@contextmanager
def summing():
    sums = totals.Totals()
    activity.listen(sums)
    try:
        yield sums
    finally:
        activity.stop_listening(sums)
        sums.finish()


def here():
    return sys._getframe(1).f_lineno


def fed(*shape, dtype="float32"):
    x = tf.placeholder(dtype, shape, name="x")
    return x, {x: np.linspace(0, 1, np.prod(shape), dtype=dtype).reshape(shape)}


def kernels_of(fetches, feeds):
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    with summing() as sums:
        session.run(fetches, feeds)
    return sums.kernels


def with_label(kernels, label, form=""):
    (row,) = (
        row
        for row in kernels
        if row.form.startswith(form) and any(label in labels for _, labels in row.lines)
    )
    return row


def lines_of(row):
    assert {line.filename for line, _ in row.lines} == {__file__}
    return {line.number: set(labels) for line, labels in row.lines}


def reasons(sums):
    return {(x.name, x.note) for x, _ in sums.spans if x.kind is Kind.INTERPRETED}


# What is measured


def test_profiling_changes_no_result_and_no_choice_of_tier():
    x, feeds = fed(32, 64)
    w = tf.Variable(tf.random.normal([64, 16], seed=1))
    loss = tf.reduce_mean(tf.tanh(x @ w) * tf.random.uniform([16], seed=2))
    step = [loss, tf.train.AdamOptimizer().minimize(loss)]

    def history(**tracing):
        session = tf.Session()
        session.run(tf.global_variables_initializer())
        runs = ((session.run(step, feeds, **tracing), session) for _ in range(150))
        return [(value.tobytes(), len(compiled_variants(s))) for (value, _), s in runs]

    plain = history()
    assert plain[0][1] == 0 and plain[-1][1] == 1
    assert history(options=FULL_TRACE, run_metadata=tf.RunMetadata()) == plain


def test_only_a_driver_is_made_for_timing_and_only_once(compiled, monkeypatch):
    made, object_code = [], llvm.object_code
    monkeypatch.setattr(llvm, "object_code", lambda x, t: made.append(x) or object_code(x, t))
    x, feeds = fed(8, 8)
    y, session = tf.exp(x @ x), tf.Session()
    session.run(y, feeds)
    assert any("define void @kernel_" in x for x in made)
    assert not any("headrace_lap" in text for text in made)
    made.clear()
    for _ in range(2):
        session.run(y, feeds, FULL_TRACE, tf.RunMetadata())
    assert len(made) == 2 and not any("define void @kernel_" in x for x in made)


def test_a_product_knows_its_ops_lines_and_work(compiled):
    x, feeds = fed(32, 48)
    w, bias = tf.Variable(tf.ones([48, 16])), tf.Variable(tf.ones([16]))
    y, line = tf.matmul(x, w) + bias, here()
    y = tf.nn.relu(y)
    row = with_label(kernels_of(y, feeds), "Relu")
    assert lines_of(row) == {line: {"MatMul", "AddV2"}, line + 1: {"Relu"}}
    assert row.lines[0][1][0] == "MatMul"
    assert (row.form, row.flops) == ("product 32x48x16", 2 * 32 * 48 * 16 + 2 * 32 * 16)
    assert row.bytes_moved == 4 * (32 * 48 + 48 * 16 + 16 + 32 * 16)


@pytest.mark.parametrize(
    ("function", "form", "flops", "elements"),
    [
        (lambda x: tf.exp(x) * x, "map 20x30", 1200, 1200),
        (lambda x: tf.reduce_sum(x * x, 1), "reduce 20x30", 1200, 620),
        (tf.transpose, "copy 30x20", 0, 1200),
        (lambda x: x[:2] + 1.0, "map 2x30", 60, 120),
        (lambda x: tf.cast(x, tf.int32) * 3, "map 20x30", 0, 1200),
    ],
)
def test_the_work_of_a_kernel(compiled, function, form, flops, elements):
    x, feeds = fed(20, 30)
    (row,) = kernels_of(function(x), feeds)
    assert row[:3] == (form, flops, 4 * elements)


def test_a_sparse_update_counts_only_its_rows(compiled):
    x, feeds = fed(2, 8)
    table = tf.Variable(tf.zeros([1000, 8]))
    row = with_label(kernels_of(tf.scatter_add(table, [3, 5], x).op, feeds), "ResourceScatterAdd")
    assert row.form == "scatter 16 into 1000x8"
    assert row.bytes_moved == 4 * (2 + 3 * 16)


def test_a_gradient_points_at_its_forward_line(compiled):
    x, feeds = fed(32, 48)
    w = tf.Variable(tf.ones([48, 16]))
    y, line = tf.matmul(x, w), here()
    loss = tf.reduce_sum(tf.tanh(y))
    train = tf.train.AdamOptimizer().minimize(loss)
    row = with_label(kernels_of(train, feeds), "grad MatMul", "product")
    assert lines_of(row) == {line: {"grad MatMul"}, line + 2: {"ResourceApplyAdam"}}


def test_kernels_in_loops_and_branches_count_their_calls(compiled):
    x, feeds = fed(50)

    def body(i, y):
        return i + 1, tf.cond(i % 3 > 0, lambda: tf.sin(y), lambda: tf.cos(y))

    _, y = tf.while_loop(lambda i, _: i < 10, body, [0, x])
    kernels = kernels_of(tf.cond(x[0] > 5, lambda: tf.exp(y), lambda: y), feeds)
    assert [kernels[with_label(kernels, op, "map")].calls for op in ("Sin", "Cos")] == [6, 4]
    assert not any("Exp" in labels for row in kernels for _, labels in row.lines)


def test_a_failed_step_keeps_its_error_and_its_kernels(compiled):
    x, feeds = fed(50)
    checked = tf.check_numerics(tf.log(x), "log of zero")
    with summing() as sums, pytest.raises(tf.errors.InvalidArgumentError, match="log of zero"):
        tf.Session().run(tf.sin(checked), feeds)
    labels = {label for row in sums.kernels for _, labels in row.lines for label in labels}
    assert "Log" in labels and "Sin" not in labels


def test_an_eager_product_goes_by_the_line_that_ran_it(eager, compiled):
    a = tf.ones([128, 128])
    with summing() as sums:
        _, line = a @ a, here()
        a @ a
    products = [lines_of(row) for row in sums.kernels if row.form == "product 128x128x128"]
    assert products == [{line: {"MatMul"}}, {line + 1: {"MatMul"}}]
    assert {x.line.number for x, _ in sums.spans if x.kind is Kind.EAGER} == {line, line + 1}


def test_why_ops_are_interpreted():
    x, feeds = fed(4)
    free = tf.placeholder(tf.float32, [None])
    loop = tf.while_loop(lambda y: y < 1, lambda y: y + tf.unique(x)[0][1], [0.0])
    session, sine = tf.Session(), tf.sin(free)
    with summing() as sums:
        session.run([loop, tf.identity(tf.as_string(x))], feeds)
        for length in range(6):
            session.run(sine, {free: np.ones(length)})
    assert reasons(sums) >= {
        ("AsString", "it runs only on the host"),
        ("Identity", "compiled code has no string tensors"),
        ("While", "it holds an op that does not compile, Unique"),
        ("Sin", "it had not yet run enough to repay compiling"),
        ("Sin", "its shapes change too often to repay compiling"),
    }


def test_why_an_op_failed_to_compile(compiled, monkeypatch):
    x, feeds = fed(4)
    growing = tf.while_loop(
        lambda y: tf.size(y) < 9, lambda y: tf.concat([y, y], 0), [x], [tf.TensorShape([None])]
    )
    with summing() as sums:
        tf.Session().run(growing, feeds)
        monkeypatch.setenv("HEADRACE_JIT", "never")
        tf.Session().run(-x, feeds)
    assert reasons(sums) == {
        ("While", "it does not compile: a loop variable has shapes (4,) and (8,)"),
        ("Neg", "HEADRACE_JIT is never"),
    }


def test_a_wait_is_noted_only_if_it_blocks():
    condition, answers = waiting.new_condition(), iter([True, False, True])
    with summing() as sums, condition:
        for _ in range(2):
            waiting.wait_until(condition, lambda: next(answers))
    assert {x.kind: tally.calls for (x, _), tally in sums.spans.items()} == {Kind.INPUT: 1}


def test_an_iterator_is_input_and_a_vectorised_map_keeps_its_line(eager, compiled):
    noisy, line = lambda x: x + tf.random.uniform([4]), here()
    dataset = headrace.data.Dataset.from_tensor_slices(tf.ones([6, 4])).map(noisy).batch(2)
    with summing() as sums:
        assert len(list(dataset)) == 3
    inputs = {x: tally.calls for (x, _), tally in sums.spans.items() if x.kind is Kind.INPUT}
    assert inputs == {(Kind.INPUT, "IteratorGetNext", "", (__file__, line + 3)): 4}
    assert {number for row in sums.kernels for number in lines_of(row)} == {line}


def test_own_times_and_overhead_account_for_a_step_exactly(compiled):
    x, feeds = fed(16, 16)
    y, session = tf.as_string(tf.exp(x @ x)), tf.Session()
    with summing() as sums, activity.span(Kind.STEP, "all"):
        session.run(y, feeds)
    whole = sums.spans[activity.Subject(Kind.STEP, "all"), True]
    own_times = [tally.own_time for tally in sums.spans.values()]
    assert min(own_times) >= 0
    assert sum(own_times) < whole.time < sum(own_times) + sums.overhead[True]
    (stage,) = (tally for (x, _), tally in sums.spans.items() if x.kind is Kind.NATIVE)
    assert 0 < sums.kernel_time[True] < stage.own_time


def test_totals_stay_bounded_and_lose_no_call(compiled, monkeypatch):
    monkeypatch.setattr(totals, "_MOST_ROWS", 4)
    monkeypatch.setattr(totals, "_MOST_UNFOLDED", 2)
    x, session = tf.placeholder(tf.float32, [None]), tf.Session()
    y = -x
    with summing() as sums:
        for length in [*range(2, 10)] * 2:
            session.run(y, {x: np.ones(length)})
    assert len(sums.kernels) == 5 and len(sums.spans) <= 4 + len(Kind)
    assert sum(tally.calls for tally in sums.kernels.values()) == 16


# RunMetadata


def traced(fetches, feeds, options=FULL_TRACE):
    session, metadata = tf.Session(), tf.RunMetadata()
    session.run(tf.global_variables_initializer())
    session.run(fetches, feeds, options, metadata)
    return metadata


def test_step_stats_have_each_op_once_with_its_time_and_outputs(jit):
    x, feeds = fed(32, 48)
    y = tf.nn.relu(tf.matmul(x, tf.ones([48, 16]), name="product"), name="relu")
    loop = tf.while_loop(lambda z: z[0, 0] < 999, lambda z: z * 2, [y], name="loop")
    cpu, host = traced([y, tf.as_string(loop, name="text")], feeds).step_stats.dev_stats
    assert cpu.device == "/job:localhost/replica:0/task:0/device:CPU:0"
    nodes = {node.node_name: node for node in cpu.node_stats}
    assert len(nodes) == len(cpu.node_stats)
    assert set(nodes) <= {node.name for node in tf.get_default_graph().as_graph_def().node}
    assert all(nodes[name].all_end_rel_micros > 0 for name in ("product", "relu", "loop", "text"))
    assert nodes["relu"].timeline_label == "relu = Relu(product)"
    output = nodes["product"].output[0].tensor_description
    assert (output.dtype, [dim.size for dim in output.shape.dim]) == (tf.float32, [32, 16])
    assert [x.total_bytes for x in nodes["relu"].memory] == [32 * 16 * 4]
    # Compiled, the product is never stored.
    assert output.allocation_description.allocated_bytes == (jit == "never") * 32 * 16 * 4
    kernels = [x for x in host.node_stats if x.node_name.startswith("kernel:")]
    assert any(x.node_name.startswith("kernel:MatMul+Relu") for x in kernels) == (jit == "always")


def test_ops_share_the_time_of_their_kernels(compiled):
    x, feeds = fed(32, 32)
    cpu, host = traced(tf.tanh(x @ x + 1), feeds).step_stats.dev_stats
    kernels = sum(x.all_end_rel_nanos for x in host.node_stats if x.node_name.startswith("kernel:"))
    assert sum(x.all_end_rel_nanos for x in cpu.node_stats) == pytest.approx(kernels, abs=3)


def test_other_runs_stay_out_of_a_traced_one():
    with tf.Graph().as_default():
        other, session = tf.negative(1.0, name="other"), tf.Session()

    def run_others():
        thread = threading.Thread(target=session.run, args=[other])
        thread.start()
        thread.join()
        return session.run(other)

    cpu, host = traced(tf.py_func(run_others, [], tf.float32, name="own"), {}).step_stats.dev_stats
    assert [node.node_name for node in cpu.node_stats] == ["own"]
    assert Counter(node.node_name for node in host.node_stats)["interpreted:Neg"] == 1


def test_metadata_holds_only_what_the_last_run_asked_for():
    x, feeds = fed(3)
    y, session, metadata = -x, tf.Session(), tf.RunMetadata()
    for _ in range(2):
        session.run(y, feeds, FULL_TRACE, metadata)
    assert len(metadata.step_stats.dev_stats[0].node_stats) == 1
    assert not metadata.partition_graphs
    session.run(y, feeds, run_metadata=metadata)
    assert metadata.ByteSize() == 0
    assert session.run(y, feeds, FULL_TRACE).tolist() == [0, -0.5, -1]
    with pytest.raises(TypeError, match=r"run_metadata must be a tf\.RunMetadata, but is a dict"):
        session.run(y, feeds, FULL_TRACE, {})


def test_the_partition_graph_is_what_ran():
    x, _ = fed(3)
    middle = tf.exp(x, name="middle")
    y, _ = tf.add(middle, 1.0, name="y"), tf.sin(x)
    metadata = traced(y, {middle: [1, 2, 3]}, tf.RunOptions(output_partition_graphs=True))
    (graph,) = metadata.partition_graphs
    nodes = {node.name: node.input for node in graph.node}
    assert nodes == {"y": ["_arg_middle_0_0", "y/y"], "y/y": [], "_arg_middle_0_0": []}
    assert {node.device for node in graph.node} == {"/job:localhost/replica:0/task:0/device:CPU:0"}
    assert not metadata.step_stats.dev_stats


# Timeline


def made_up_stats():
    stats = tf.RunMetadata().step_stats
    device = stats.dev_stats.add(device="/cpu:0")
    for label, start, length in ("a = A()", 100, 8), ("b = B()", 105, 0), ("c = C(a, b)", 120, 4):
        node = device.node_stats.add(node_name=label[0], timeline_label=label)
        node.all_start_micros, node.all_end_rel_micros = start, 10
        allocation = node.output.add().tensor_description.allocation_description
        allocation.allocator_name, allocation.allocated_bytes = "cpu", length
    return stats


def timeline_events(phases, **options):
    text = Timeline(made_up_stats()).generate_chrome_trace_format(**options)
    return [event for event in json.loads(text)["traceEvents"] if event["ph"] in phases]


def test_a_timeline_has_lanes_arrows_and_memory():
    bars = [(x["name"], x["tid"], x["ts"], x["dur"]) for x in timeline_events("X")]
    assert bars == [("A", 1000, 0, 10), ("B", 1001, 5, 10), ("C", 1000, 20, 10)]
    assert timeline_events("X")[2]["args"] == {"name": "c", "op": "C", "input0": "a", "input1": "b"}
    arrows = [(x["ph"], x["id"], x["tid"], x["ts"]) for x in timeline_events("sf")]
    assert arrows == [("s", 0, 1000, 5), ("f", 0, 1000, 25), ("s", 1, 1001, 10), ("f", 1, 1000, 25)]
    memory = [(x["ts"], x["args"]["cpu"]) for x in timeline_events("C", show_memory=True)]
    assert memory == [(0, 8), (20, 12), (30, 0)]
    assert timeline_events("sfC", show_dataflow=False) == []


def test_a_timeline_of_the_wrong_thing():
    with pytest.raises(TypeError, match="Pass its step_stats"):
        Timeline(tf.RunMetadata())
    with pytest.raises(ValueError, match="op_time must be one of"):
        Timeline(made_up_stats()).generate_chrome_trace_format(op_time="cpu")


# tf.profiler.experimental


def read_trace(logdir):
    (path,) = logdir.glob("plugins/profile/*/*")
    assert path.name.endswith(".trace.json.gz")
    return json.loads(gzip.decompress(path.read_bytes()))["traceEvents"]


def slices_in(logdir):
    return [event for event in read_trace(logdir) if event["ph"] == "X"]


def assert_nested(slices):
    """A viewer drops a slice that starts inside another of its thread and ends outside it."""
    open_until = {}
    for each in slices:
        start = round(each["ts"] * 1000)
        end, ends = start + round(each["dur"] * 1000), open_until.setdefault(each["tid"], [])
        while ends and ends[-1] <= start:
            ends.pop()
        assert not ends or end <= ends[-1], each
        ends.append(end)


def test_a_profile_has_threads_compiles_kernels_and_ops(eager, compiled, tmp_path):
    step = headrace.function(lambda x: tf.as_string(tf.tanh(x * 2)))
    name = 'tr"ain\n\udc80'
    with profiler.Profile(tmp_path):
        with profiler.Trace(name, step_num=3, _r=1) as trace:
            step(tf.ones([4]))
            trace.set_metadata(loss=0.5)
        worker = threading.Thread(target=lambda: tf.sin(1.0), name="worker")
        worker.start()
        worker.join()
    slices = slices_in(tmp_path)
    assert_nested(slices)
    by_name = {(x["cat"], x["name"]): x for x in slices}
    assert by_name["user", name]["args"] == {"step_num": "3", "_r": "1", "loss": "0.5"}
    assert by_name["kernel", "Tanh+Mul"]["args"]["flops"] == 8
    assert by_name["interpreted", "AsString"]["args"]["why"] == "it runs only on the host"
    assert ("compile", "linking") in by_name
    threads = {x["tid"]: x["args"]["name"] for x in read_trace(tmp_path) if "thread" in x["name"]}
    assert threads[by_name["eager", "Sin"]["tid"]] == "worker"
    assert threads[by_name["user", name]["tid"]] == threading.current_thread().name


def test_a_long_profile_keeps_its_start_and_its_end(tmp_path, monkeypatch):
    monkeypatch.setattr(events, "MOST_SLICES", 6)
    with profiler.Profile(tmp_path):
        for step in range(100):
            with profiler.Trace(str(step)):
                pass
    assert [x["name"] for x in slices_in(tmp_path)] == ["0", "1", "2", "97", "98", "99"]
    assert "94 slices left out" in read_trace(tmp_path)[0]["args"]["name"]


@pytest.mark.parametrize(
    ("options", "names"),
    [
        ({}, {"block", "Sin"}),
        ({"host_tracer_level": 1}, {"block"}),
        ({"host_tracer_level": 0}, set()),
        ({"python_tracer_level": 1}, {"block", "Sin", "work"}),
        ({"delay_ms": 3_600_000}, set()),
    ],
)
def test_options_choose_what_is_recorded(eager, tmp_path, options, names):
    def work():
        with profiler.Trace("block"):
            tf.sin(1.0)

    hook = sys.getprofile()
    with profiler.Profile(tmp_path, profiler.ProfilerOptions(**options)):
        work()
    found = {x["name"].rpartition(".")[2] for x in slices_in(tmp_path)}
    assert found & {"block", "Sin", "work"} == names
    assert sys.getprofile() is hook


def test_starting_and_stopping(tmp_path, monkeypatch):
    with pytest.raises(tf.errors.UnavailableError, match="no running profiler"):
        profiler.stop()
    monkeypatch.chdir(tmp_path)
    for save in True, False, True:
        os.chdir(tmp_path)
        profiler.start("logs")
        os.chdir("logs")
        with pytest.raises(tf.errors.AlreadyExistsError, match="running already"):
            profiler.start("logs")
        profiler.stop(save)
    assert len([*tmp_path.glob("logs/plugins/profile/*/*")]) == 2


def test_bad_arguments_start_nothing(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(tf.errors.OpError, match="file"):
        profiler.start(tmp_path / "file" / "logs")
    with pytest.raises(TypeError, match="logdir must be a path"):
        profiler.start(None)
    with pytest.raises(ValueError, match="delay_ms must be a number that is not negative"):
        profiler.start(tmp_path, profiler.ProfilerOptions(delay_ms=-1))
