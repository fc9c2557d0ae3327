"""Each family of ops against ONNX Runtime, with lengths that are not known until the call."""

import itertools

import numpy as np
import pytest

import headrace as tf
from tests.onnx_import.models import SIZES, check, feeds_for, model_of

IMAGE, ROWS, STEPS = "float[N,4,H,W] x", "float[N,H,4] x", "float[H,N,4] x, int32[N] lengths"
floats = np.float32


def resize(attributes, given="scales", opset=19):
    if given == "scales":
        nodes = f"y = Resize <{attributes}> (x, , s)"
        return model_of(IMAGE, nodes, opset=opset, s=floats([1, 1, 1.5, 0.625]))
    nodes = f"""a = Shape <end=2> (x)  sizes = Concat <axis=0> (a, s)
        y = Resize <{attributes}> (x, , , sizes)"""
    return model_of(IMAGE, nodes, opset=opset, s=[16, 4])


def recurrent(kind, gates, attributes, states=""):
    nodes = f'y, h{states} = {kind} <hidden_size=3, direction="bidirectional"{attributes}>'
    shapes = {"w": (2, 3 * gates, 4), "r": (2, 3 * gates, 3), "b": (2, 6 * gates)}
    return model_of(STEPS, nodes + "(x, w, r, b, lengths)", f"y, h{states}", **shapes)


LOOP = """n = Shape (x)  count = Gather (n, one)  start = ReduceMean <keepdims=0> (x, axes)
    y, z = Loop (count, {}, start) <body = step (int64 i, bool go, float[N,4] h) => (c, g, s) {{
        row = Gather <axis=1> (x, i)  p = MatMul (h, w)  q = Add (p, row)  g = Tanh (q)
        s = Mul (g, g)  {}
    }}>"""
LOOP_WEIGHTS = {"w": (4, 4), "one": 1, "three": 3, "axes": [1], "yes": True}
MODELS = {
    "grouped convolution": lambda: model_of(
        IMAGE,
        'y = Conv <group=2, strides=[2,3], auto_pad="SAME_LOWER"> (x, w, b)',
        w=(6, 2, 4, 2),
        b=(6,),
    ),
    "depthwise convolution": lambda: model_of(
        IMAGE, "y = Conv <group=4, dilations=[2,1], pads=[1,0,2,1]> (x, w)", w=(8, 1, 3, 2)
    ),
    "convolution of one axis": lambda: model_of(
        "float[N,4,H] x", "y = Conv <strides=[2], pads=[2,1]> (x, w)", w=(3, 4, 3)
    ),
    "transposed convolution": lambda: model_of(
        IMAGE,
        "y = ConvTranspose <group=2, strides=[2,3], pads=[1,0,0,1], output_padding=[1,2]>(x,w,b)",
        w=(4, 3, 3, 2),
        b=(6,),
    ),
    "max pool": lambda: model_of(
        IMAGE,
        "y, i = MaxPool <kernel_shape=[3,2], strides=[2,2], ceil_mode=1, pads=[1,0,1,1]> (x)",
        "y, i",
    ),
    "average pool": lambda: model_of(
        IMAGE,
        "y = AveragePool <kernel_shape=[3,2], strides=[2,2], ceil_mode=1, pads=[1,0,0,1]>(x)",
    ),
    "batch normalization": lambda: model_of(
        IMAGE,
        "y = BatchNormalization (x, s, b, m, v)",
        s=(4,),
        b=(4,),
        m=(4,),
        v=floats([1, 2, 3, 4]),
    ),
    "group normalization": lambda: model_of(
        IMAGE, "y = GroupNormalization <num_groups=2> (x, s, b)", opset=21, s=(4,), b=(4,)
    ),
    "resize by scales": lambda: resize('mode="cubic"'),
    "resize to sizes": lambda: resize('mode="linear"', "sizes"),
    "upsample": lambda: model_of(IMAGE, "y = Upsample (x, s)", opset=9, s=floats([1, 1, 2, 3])),
    "old attributes": lambda: model_of(
        IMAGE,
        """a = Slice <starts=[1], ends=[-1], axes=[2]> (x)
        b = Pad <pads=[0,0,1,0,0,0,0,2], value=2.> (a)
        c = Clip <min=-0.5> (b)  d, e = Split <axis=1, split=[1,3]> (c)  f = Squeeze <axes=[1]> (d)
        g = Softmax <axis=1> (f)  h = ReduceSum <axes=[1]> (g)  y, i = TopK <k=2> (h)""",
        opset=9,
    ),
    "shape arithmetic": lambda: model_of(
        IMAGE,
        """s = Shape (x)  h = Gather (s, last)  k = Unsqueeze (h, zero)
        t = Concat <axis=0> (zero, k, rest)
        a = Reshape (x, t)  r = Range (start, h, step)  f = Cast <to=1> (r)  u = Unsqueeze (f, rest)
        b = Add (a, u)  c = Slice (b, k, far, one, rest)  y = Pad <mode="reflect"> (c, pads)""",
        last=-1,
        zero=[0],
        rest=[-1],
        start=0,
        step=1,
        far=[-(2**63)],
        one=[1],
        pads=[0, 2, 0, 0, 1, 3],
    ),
    "attention": lambda: model_of(
        ROWS,
        """q = MatMul (x, w)  a = Attention <q_num_heads=2, kv_num_heads=2, is_causal=1> (q, x, x)
        g = Gelu (a)  y = LayerNormalization (g, s, b)""",
        opset=23,
        w=(4, 4),
        s=(4,),
        b=(4,),
    ),
    "fused transformer ops": lambda: model_of(
        ROWS,
        """a = com.microsoft.BiasGelu (x, b)  c = com.microsoft.FastGelu (a, b)
        d = com.microsoft.Gelu (c)
        y = com.microsoft.SkipLayerNormalization (d, x, s, b, b)""",
        s=(4,),
        b=(4,),
    ),
    "lstm": lambda: recurrent("LSTM", 4, ", clip=0.7", ", c"),
    "gru": lambda: recurrent("GRU", 3, ", linear_before_reset=1"),
    "rnn": lambda: recurrent(
        "RNN", 1, ', activations=["LeakyRelu", "Elu"], activation_alpha=[0.3, 0.6]'
    ),
    "counted loop": lambda: model_of(
        ROWS, LOOP.format("yes", "c = Identity (go)"), "y, z", **LOOP_WEIGHTS
    ),
    "loop with a condition": lambda: model_of(
        ROWS, LOOP.format("yes", "c = Less (i, three)"), "y, z", **LOOP_WEIGHTS
    ),
    "loop that grows": lambda: model_of(
        ROWS,
        """y = Loop (two, , x) <body = step (int64 i, bool go, float[?,?,?] h) => (c, g) {
            c = Identity (go)  p = Mul (h, w)  g = Concat <axis=2> (p, h) }>""",
        two=2,
        w=(1,),
    ),
    "branches": lambda: model_of(
        ROWS,
        """s = Size (x)  c = Greater (s, limit)  y = If (c) <
            then_branch = a () => (r) { r = MatMul (x, w) },
            else_branch = b () => (r) { t = Unsqueeze (x, axes)  u = Exp (t)
        r = Squeeze (u, axes) }>""",
        w=(4, 4),
        limit=100,
        axes=[1],
    ),
    "local function": lambda: model_of(
        ROWS,
        "a = local.Layer <slope=0.3> (x, w)  y = local.Layer (a, w)",
        functions="""<domain: "local", opset_import: ["": 18]>
        Layer <slope: float = 0.1> (x, w) => (y) {
            a = MatMul (x, w)  y = LeakyRelu <alpha: float = @slope> (a) }""",
        w=(4, 4),
    ),
    "quantized": lambda: model_of(
        IMAGE,
        """q = QuantizeLinear (x, s, z)
        c = QLinearConv <pads=[1,1,1,1]> (q, s, z, w, ws, wz, t, z, b)
        y = DequantizeLinear (c, t, z)""",
        s=floats(0.03),
        t=floats(0.11),
        z=np.uint8(120),
        ws=floats([0.01, 0.02]),
        wz=np.int8([0, 0]),
        w=np.arange(-36, 36, dtype=np.int8).reshape(2, 4, 3, 3),
        b=np.int32([100, -50]),
    ),
    "regions": lambda: model_of(
        IMAGE,
        "y = RoiAlign <output_height=2, output_width=3> (x, rois, images)",
        rois=floats([[0, 1, 5, 6], [2.5, 0.2, 3, 12]]),
        images=[1, 0],
    ),
}
TRAINED = [name for name, make in MODELS.items() if name not in ("quantized", "loop that grows")]


@pytest.mark.parametrize("name", MODELS)
def test_results_match_onnx_runtime(name):
    check(MODELS[name]())


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_results_match_when_compiled_and_after_saving(name, tmp_path, monkeypatch):
    monkeypatch.setenv("HEADRACE_JIT", "always")
    model = MODELS[name]()
    tf.saved_model.save(tf.onnx.load(model), tmp_path)
    check(model)
    check(model, tf.saved_model.load(tmp_path).signatures["serving_default"])


@pytest.mark.slow
@pytest.mark.parametrize("name", TRAINED)
def test_gradients_match_differences(name):
    model = MODELS[name]()
    module, feeds = tf.onnx.load(model), feeds_for(model, SIZES[0])
    feeds["x"] = tf.Variable(feeds["x"])
    variables = [feeds["x"], *module.trainable_variables]

    def loss():
        return tf.reduce_mean(tf.cast(tf.sin(module(**feeds)["y"]), tf.float64))

    with tf.GradientTape() as tape:
        before = loss()
    for variable, gradient in zip(variables, tape.gradient(before, variables), strict=True):
        gradient = tf.convert_to_tensor(gradient).numpy()
        step = 1e-3 * np.sign(gradient)
        variable.assign_add(step)
        higher = loss()
        variable.assign_sub(2 * step)
        lower = loss()
        variable.assign_add(step)
        assert float(higher - lower) / 2 == pytest.approx(np.sum(gradient * step), 0.05, 1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("given", ["scales", "sizes"])
@pytest.mark.parametrize(
    "places",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
@pytest.mark.parametrize(
    "mode",
    [
        'mode="linear"',
        'mode="linear", antialias=1, exclude_outside=1',
        'mode="cubic", exclude_outside=1',
    ]
    + [f'nearest_mode="{x}"' for x in ("floor", "ceil", "round_prefer_floor", "round_prefer_ceil")],
)
def test_every_way_to_resize(mode, places, given):
    check(resize(f'{mode}, coordinate_transformation_mode="{places}"', given))


POOLS = ["MaxPool <", "AveragePool <", "AveragePool <count_include_pad=1,"]
PADDINGS = ["pads=[1,0,2,1]", 'auto_pad="VALID"', 'auto_pad="SAME_UPPER"', 'auto_pad="SAME_LOWER"']
WINDOWS = [
    f"y = {kind} kernel_shape=[3,2], strides={strides}, {padding}> (x{', w' * ('Conv' in kind)})"
    for kind, strides, padding in itertools.product(
        ["Conv <", "ConvTranspose <", "LpPool <", *POOLS],
        [[1, 1], [3, 2]],
        PADDINGS,
    )
] + [
    f"y = {kind} kernel_shape=[3,2], strides=[3,2], dilations={gaps}, ceil_mode=1, pads={pads}> (x)"
    for kind in POOLS
    for gaps in ([1, 1], [2, 3])
    for pads in ([0, 0, 0, 0], [1, 0, 1, 1])
]


@pytest.mark.slow
@pytest.mark.parametrize("node", WINDOWS)
def test_every_way_to_place_windows(node):
    check(model_of(IMAGE, node, opset=19, w=(4, 4, 3, 2)))
