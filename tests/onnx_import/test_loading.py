"""The module that `headrace.onnx.load` returns, and the files that it refuses."""

import importlib.util

import numpy as np
import onnx
import pytest

import headrace as tf
from headrace._src.export.model import ops_between
from tests.onnx_import.models import check, model_of
from tests.serving.endpoints import config_text, core_of, in_process

X = np.arange(8, dtype=np.float32).reshape(2, 4) / 8


def two_layers():
    nodes = "a = Gemm (x, w, b)  hidden = Tanh (a)  c = Mul (hidden, gain)  y = MatMul (c, v)"
    return model_of(
        "float[N,4] x", nodes, w=(4, 3), b=(3,), v=(3, 1), gain=np.float32(2), idle=(2,)
    )


def test_weights_become_variables_and_settings_do_not():
    assert list(tf.onnx.load(two_layers()).weights) == ["w", "b", "v"]
    nodes = "a = BatchNormalization (x, s, b, m, s)  k = Identity (f)  y = Resize (a, , k)"
    weights = {"s": np.float32([1, 2]), "b": (2,), "m": (2,), "f": np.float32([1, 1, 2])}
    model = model_of("float[N,2,H] x", nodes, **weights)
    assert list(tf.onnx.load(model).weights) == ["s", "b"]
    check(model)


def test_training_lowers_a_loss_and_leaves_frozen_weights():
    module = tf.onnx.load(two_layers(), trainable=lambda name: name != "b")
    frozen, optimizer = module.weights["b"].numpy(), tf.compat.v1.train.AdamOptimizer(0.05)
    losses = []
    for _ in range(8):
        with tf.GradientTape() as tape:
            losses.append(tf.reduce_mean((module(X)["y"] - 3) ** 2))
        variables = module.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(losses[-1], variables), variables, strict=True))
    assert losses[-1] < losses[0] / 2
    assert np.array_equal(module.weights["b"], frozen)
    assert tf.onnx.load(two_layers(), trainable=False).trainable_variables == ()


def test_chosen_outputs_drop_what_they_do_not_need():
    model = model_of(
        "float[N,4] x, float[N,4] z", "h = Mul (x, w)  y = local.Odd (h, z, v)", w=(4,), v=(4,)
    )
    module = tf.onnx.load(model, outputs=["h"])
    assert (module.input_names, module.output_names, [*module.weights]) == (("x",), ("h",), ["w"])
    np.testing.assert_allclose(module(X)["h"], X * module.weights["w"])
    with pytest.raises(ValueError, match="it has no tensor named 'g'"):
        tf.onnx.load(model, outputs=["g"])


def test_any_names_survive_saving_alone_or_inside_another_module(tmp_path):
    inputs = 'float[N,4] "input.1", float[N,4] input_1, float[N,4] "a b:0/é", float[N,4] self'
    nodes = 'a = Sub ("input.1", input_1)  b = Sum (a, "a b:0/é", self)  "out:0" = Mul (b, "/w 0")'
    module = tf.onnx.load(model_of(inputs, nodes, '"out:0"', **{"/w 0": (4,)}))
    feeds = {"input.1": X, "input_1": X * 3, "a b:0/é": X * 7, "self": X * 0}
    module.weights["/w 0"].assign([1, 2, 3, 4])
    expected = X * 5 * [1, 2, 3, 4]
    np.testing.assert_allclose(module(**feeds)["out:0"], expected)
    outer = tf.Module()
    outer.inner = module
    tf.saved_model.save(module, tmp_path / "alone")
    tf.saved_model.save(outer, tmp_path / "inside")
    served = tf.saved_model.load(tmp_path / "alone").signatures["serving_default"]
    np.testing.assert_allclose(served(**feeds)["out:0"], expected)
    inner = tf.saved_model.load(tmp_path / "inside").inner
    np.testing.assert_allclose(inner(*feeds.values())["out:0"], expected)


def test_it_loads_into_a_graph_too():
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        y = tf.onnx.load(two_layers().SerializeToString())(X)["y"]
        session.run(tf.compat.v1.global_variables_initializer())
        got = session.run(y)
    np.testing.assert_allclose(got, tf.onnx.load(two_layers())(X)["y"], 1e-6)


def test_one_error_lists_every_op_and_attribute_that_is_lacking():
    nodes = """a = local.Odd (x)  b = local.Odd (a)  c = Relu <alpha=2.> (b)  y = If (c) <
        then_branch = t () => (r) { r = DFT (c) }, else_branch = e () => (r) { r = Abs (c) }>"""
    listed = r"DFT, Relu with the attribute alpha, local.Odd \(2 nodes\)\.$"
    with pytest.raises(NotImplementedError, match=f"these ops are not supported: {listed}"):
        tf.onnx.load(model_of("float[N,4] x", nodes))


@pytest.mark.parametrize(
    ("nodes", "opset", "error", "message"),
    [
        ("y = Add (x, x)", 6, NotImplementedError, "Add of opset 6"),
        ("y = Gelu (x)", 13, NotImplementedError, "Gelu of opset 13"),
        ("y = BatchNormalization <spatial=0> (x, x, x, x, x)", 7, NotImplementedError, "spatial"),
        ('y = Gelu <approximate="fast"> (x)', 20, NotImplementedError, "but is 'fast'"),
        ("a = Cast <to=7> (x)  y = Squeeze (x, a)", 18, NotImplementedError, "axes must be const"),
        ("y = Add (x, absent)", 18, ValueError, "nothing before it computes the Add node's input"),
        ("y = Add (x, x, x)", 18, ValueError, "in the Add node 'y', 3 is the wrong number"),
        ("y = Concat (x, x)", 18, ValueError, "the Concat node 'y' lacks the attribute axis"),
        (
            'y = Softmax <axis="a"> (x)',
            18,
            ValueError,
            "axis of the Softmax node 'y' has the wrong",
        ),
        ("y = MatMul (x, x)", 18, ValueError, "in the MatMul node 'y', .*inner dimensions"),
    ],
)
def test_a_bad_node_is_named(nodes, opset, error, message):
    with pytest.raises(error, match=f"^Cannot load the ONNX model: .*{message}"):
        tf.onnx.load(model_of("float[2,4] x", nodes, opset=opset))


def test_a_function_that_calls_itself_is_refused():
    function = '<domain: "local", opset_import: ["local": 1]> F (x) => (y) { y = local.F (x) }'
    with pytest.raises(ValueError, match="the function 'F' calls itself"):
        tf.onnx.load(model_of("float[2] x", "y = local.F (x)", functions=function))


def test_damage_anywhere_gives_a_short_error_or_a_model(tmp_path):
    data, path = two_layers().SerializeToString(), tmp_path / "model.onnx"
    for cut in (0, 1, len(data) // 2):
        path.write_bytes(data[:cut])
        with pytest.raises(
            ValueError, match=r"^Cannot load '.*model.onnx': .* not an ONNX file\.$"
        ):
            tf.onnx.load(path)
    for place in range(0, len(data), 3):
        try:
            tf.onnx.load(
                data[:place] + bytes([data[place] ^ (0x81, 3)[place % 2]]) + data[place + 1 :]
            )
        except (ValueError, NotImplementedError) as error:
            assert str(error).startswith("Cannot load") and len(str(error)) < 300


@pytest.fixture
def external(tmp_path):
    """A model whose weights are in a file beside it."""
    path = tmp_path / "model" / "model.onnx"
    path.parent.mkdir()
    onnx.save(two_layers(), path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def test_external_data_is_read(external):
    check(two_layers(), tf.onnx.load(external))
    with pytest.raises(ValueError, match="so the model must be given by its path"):
        tf.onnx.load(external.read_bytes())


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("location", "../elsewhere", "outside the model's folder"),
        ("location", "{}/elsewhere", "outside the model's folder"),
        ("location", "link", "outside the model's folder"),
        ("location", "absent", "there is no such file"),
        ("offset", "-1", "bytes do not include"),
        ("length", "1000000", "bytes do not include"),
        ("length", "4", "does not fit its type and its shape"),
    ],
)
def test_external_data_stays_in_its_folder_and_its_file(external, tmp_path, key, value, message):
    (tmp_path / "elsewhere").write_bytes((external.parent / "data").read_bytes())
    (external.parent / "link").symlink_to(tmp_path / "elsewhere")
    model = onnx.load(external, load_external_data=False)
    (entry,) = (x for x in model.graph.initializer[0].external_data if x.key == key)
    entry.value = value.format(tmp_path)
    external.write_bytes(model.SerializeToString())
    with pytest.raises(ValueError, match=message):
        tf.onnx.load(external)


def test_without_the_onnx_package_it_says_what_to_install(monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(ImportError, match=r'pip install "\.\[onnx\]"'):
        tf.onnx.load("model.onnx")


@pytest.mark.slow
def test_the_server_takes_any_batch(tmp_path):
    module = tf.onnx.load(two_layers())
    tf.saved_model.save(module, tmp_path / "layers" / "1")
    core = core_of({}, model_config=config_text([tmp_path / "layers"]))
    assert core.wait_until_ready(60)
    with in_process(core) as server:
        for rows in (X, X[:1]):
            _, reply = server.ask("/v1/models/layers:predict", {"inputs": {"x": rows.tolist()}})
            np.testing.assert_allclose(reply["outputs"], module(rows)["y"], 1e-5)


def test_images_keep_their_channels_last_between_convolutions():
    nodes = """
        a = Conv (x, w)  b = BatchNormalization (a, s, s, s, s)  c = HardSwish (b)
        d = Pad (c, pads)  e = Conv <group=3> (d, each)  f = Add (e, a)  g = Concat <axis=1> (f, a)
        y = MaxPool <kernel_shape=[2, 2]> (g)
    """
    weights = {"w": (3, 2, 1, 1), "each": (3, 1, 3, 3), "s": np.float32([1, 2, 3])}
    model = model_of("float[N,2,H,W] x", nodes, pads=np.int64([0, 0, 1, 1] * 2), **weights)
    check(model)
    graph = vars(tf.onnx.load(model))["__call__"].get_concrete_function().graph
    moved = [op for op in ops_between([], graph.outputs) if op.type == "Transpose"]
    assert sum(op.outputs[0].shape[0] is None for op in moved) == 2
