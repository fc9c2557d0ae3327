"""What `tensorflow.python` and `tensorflow.core` have beyond the public API."""

import functools

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace.core.framework import types_pb2
from headrace.python import pywrap_tensorflow
from headrace.python.client import device_lib
from headrace.python.eager import context
from headrace.python.framework import function, ops, smart_cond, tensor_shape, tensor_util
from headrace.python.lib.io import file_io
from headrace.python.ops import control_flow_ops, gen_nn_ops, resource_variable_ops, resources
from headrace.python.tools import freeze_graph, inspect_checkpoint, optimize_for_inference_lib
from headrace.python.training import moving_averages, slot_creator, training_ops
from headrace.python.util import deprecation, function_utils, nest

VALUES = [
    (lambda: nest.flatten_up_to([0, {"a": 0}], [[1, 2], {"a": (3,)}]), [[1, 2], (3,)]),
    (lambda: nest.map_structure_up_to((0, 0), max, ([1], [4]), ([2], [3])), ([2], [4])),
    (lambda: nest.map_structure_with_paths(lambda p, x: p * x, {"a": [2]}), {"a": ["a/0a/0"]}),
    (lambda: nest.flatten_with_joined_string_paths({"a": (1,)}), [("a/0", 1)]),
    (lambda: nest.flatten_dict_items({(1, (2,)): ["a", ["b"]]}), {1: "a", 2: "b"}),
    (lambda: ops.strip_name_scope("^a/b/c", "a/"), "^b/c"),
    (lambda: ops.prepend_name_scope("loc:@b", "a"), "loc:@a/b"),
    (lambda: [x.name for x in ops.convert_n_to_tensor([1, 2], name="n")], ["n_0:0", "n_1:0"]),
    (lambda: ["Relu" in (known := ops._gradient_registry._registry), "X" in known], [True, False]),
    (lambda: (tensor_shape.scalar(), tensor_shape.unknown_shape(ndims=1)), ([], [None])),
    (
        lambda: tensor_util.constant_value_as_shape([2, -1, tf.placeholder(tf.int32, [])]),
        [2, None, None],
    ),
    (lambda: tensor_util.constant_value_as_shape(tf.zeros([0], tf.int32)), []),
    (lambda: smart_cond.smart_cond(tf.constant(1) > 2, None, lambda: 7), 7),
    (lambda: (types_pb2.DT_INT64, types_pb2.DataType.Name(1)), (9, "DT_FLOAT")),
    (
        lambda: [(x.name, x.device_type) for x in device_lib.list_local_devices()],
        [("/device:CPU:0", "CPU")],
    ),
    (lambda: function_utils.fn_args(functools.partial(lambda a, b, c, **d: 0, 1, c=2)), ("b",)),
]


@pytest.mark.parametrize(("compute", "expected"), VALUES)
def test_values(compute, expected):
    assert compute() == expected


def test_a_shallow_structure_must_fit():
    for other, error in ((1, TypeError), ((1, 2), TypeError), ([1], ValueError)):
        with pytest.raises(error):
            nest.assert_shallow_structure([0, 0], other)


def test_modes_and_kinds_of_variable():
    with context.eager_mode():
        assert tf.add(1, 2).numpy() == 3
        with context.graph_mode():
            assert tf.add(1, 2).op.type == "AddV2"
    kind = resource_variable_ops.ResourceVariable
    assert [isinstance(x, kind) for x in (kind(1.0), tf.Variable(1.0, use_resource=False))] == [
        True,
        False,
    ]


def test_generated_ops_and_averages():
    v, average = tf.Variable([1.0, 2.0]), tf.Variable(0.0)
    slot = slot_creator.create_zeros_slot(v, "slot", tf.int32)
    step = training_ops.apply_gradient_descent(v, 0.5, gen_nn_ops._relu_grad([2.0, 4], [1.0, -1]))
    debiased = moving_averages.assign_moving_average(average, 10.0, 0.9)
    weighted = moving_averages.weighted_moving_average(tf.constant(3.0), 0.5, tf.constant(2.0))
    resources.register_resource(None, tf.global_variables_initializer(), None)
    with tf.Session() as session:
        session.run(resources.initialize_resources(resources.shared_resources()))
        assert control_flow_ops.with_dependencies([step], v).eval().tolist() == [0, 2]
        assert session.run([debiased, weighted]) == pytest.approx([10, 3])
        assert (slot.name, slot.eval().tolist()) == ("Variable/slot:0", [0, 0])


def selected(x, choice, functions):
    sides = [control_flow_ops.switch(x, tf.equal(choice, n))[1] for n in range(len(functions))]
    return [function(side) for function, side in zip(functions, sides, strict=True)]


def test_a_merge_gives_the_branch_that_its_switches_took():
    x, choice = tf.constant(3.0), tf.placeholder(tf.int32, [])

    def nested(y):
        return control_flow_ops.merge(selected(y, choice - 1, [tf.square, tf.exp]))[0]

    branches = selected(x, choice, [tf.negative, nested])
    y, index = control_flow_ops.merge(branches)
    fetches = [y, index, *tf.gradients(y, x)]
    with tf.Session() as session:
        assert [session.run(fetches, {choice: n}) for n in (0, 1)] == [[-3, 0, -1], [9, 1, 6]]
        for fetch, problem in ((branches[0], "was not taken"), (y, "No input")):
            with pytest.raises(tf.errors.InvalidArgumentError, match=problem):
                session.run(fetch, {choice: 2})
    with pytest.raises(NotImplementedError, match="has an effect"):
        control_flow_ops.merge(selected(x, choice, [tf.Variable(0.0).assign]))


def test_two_merges_of_a_branch_share_its_random_numbers():
    branches = selected([4], 1, [tf.ones, tf.random_uniform])
    first, second = (control_flow_ops.merge([x * n for x in branches])[0] for n in (1, 2))
    np.testing.assert_array_equal(*tf.Session().run([first * 2, second]))


def test_the_old_profiler_counts_parameters(capsys):
    analyzer = tf.contrib.tfprof.model_analyzer
    tf.layers.dense(tf.ones([1, 3]), 2)
    options = analyzer.TRAINABLE_VARS_PARAMS_STAT_OPTIONS
    totals = analyzer.print_model_analysis(tf.get_default_graph(), tfprof_options=options)
    assert totals.total_parameters == 8
    assert "dense/kernel" in capsys.readouterr().out


def test_a_defun_may_have_its_own_gradient():
    x = tf.constant(3.0)
    square = function.Defun(tf.float32, noinline=True)(tf.square)
    by_inputs = function.Defun(grad_func=lambda x, grad: grad * x)(tf.square)
    by_op = function.Defun(python_grad_func=lambda op, grad: grad * op.outputs[0])(tf.square)
    grads = [tf.gradients(f(x), x)[0] for f in (square, by_inputs, by_op)]
    assert tf.Session().run([square(2), *grads]) == [4, 6, 3, 9]


def test_deprecation_warns_once(caplog):
    double = deprecation.deprecated_args(None, "Use x.", "old")(lambda x, old=None: 2 * x)
    assert (double(1), caplog.messages) == (2, [])
    assert (double(2, 0), double(3, old=0), len(caplog.messages)) == (4, 6, 1)
    always = deprecation.deprecated(None, "Use x.", warn_once=False)(lambda: 0)
    assert (always(), always(), len(caplog.messages)) == (0, 0, 3)


def test_files_and_events(tmp_path):
    file_io.write_string_to_file(tmp_path / "a", "é")
    assert file_io.read_file_to_string(tmp_path / "a", binary_mode=True) == "é".encode()
    with pytest.raises(tf.errors.AlreadyExistsError):
        file_io.atomic_write_string_to_file(tmp_path / "a", "", overwrite=False)
    writer = pywrap_tensorflow.EventsWriter(bytes(tmp_path / "events"))
    writer.WriteEvent(tf.Event(step=3))
    writer.Close()
    assert [event.step for event in tf.train.summary_iterator(writer.FileName())] == [0, 3]


@pytest.mark.parametrize("source", ["graph", "meta graph", "saved model"])
def test_freezing_from_files(tmp_path, capsys, source):
    x = tf.placeholder(tf.float32, [2], "x")
    w = tf.Variable([2.0, 3.0], name="w", use_resource=source == "graph")
    y = tf.identity(tf.identity(x + 1, "inner") * w, "y")
    with tf.Session() as session:
        session.run(w.assign([4.0, 5.0]))
        prefix = tf.train.Saver().save(session, str(tmp_path / "model"))
        tf.saved_model.simple_save(session, str(tmp_path / "export"), {"x": x}, {"y": y})
        graph = tf.train.write_graph(session.graph, tmp_path, "graph.pbtxt")
    more = {
        "meta graph": {"input_meta_graph": f"{prefix}.meta"},
        "saved model": {"input_saved_model_dir": tmp_path / "export"},
    }.get(source, {})
    output = tmp_path / "frozen.pb"
    freeze_graph.freeze_graph(graph, "", False, prefix, "y", None, None, output, True, "", **more)
    frozen = tf.GraphDef.FromString(output.read_bytes())
    trimmed = optimize_for_inference_lib.optimize_for_inference(frozen, ["inner"], ["y"], 1)
    assert "x" not in [node.name for node in trimmed.node]
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(trimmed, name="")
        np.testing.assert_array_equal(session.run("y:0", {"inner:0": [1, 2]}), [4, 10])
    inspect_checkpoint.print_tensors_in_checkpoint_file(prefix, "w", False)
    assert capsys.readouterr().out == "tensor_name:  w\n[4. 5.]\n# Total number of params: 2\n"
