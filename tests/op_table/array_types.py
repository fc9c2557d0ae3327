"""TensorFlow's array, math and random op types that no public function makes."""

import numpy as np

from tests.op_table.row import Draw, Row, draw, positive

ROWS_OF_THREE = np.int32([2, 0])
KEY, COUNTER = np.uint64([2**63 + 5]), np.uint64([2**32 - 1, 7])


def raw(op_type, dtypes=("float32",), native=True, order=1, label="", rank="", **arguments):
    """Draws and arrays among the arguments are fed, and the rest are passed as they are."""
    fed = {name: x for name, x in arguments.items() if isinstance(x, (Draw, np.ndarray))}

    def build(tf, *tensors):
        given = arguments | dict(zip(fed, tensors, strict=True))
        return tf.nest.flatten(getattr(tf.raw_ops, op_type)(**given))

    return Row(op_type + label, build, (*fed.values(),), dtypes, order, native, needs_static=rank)


def listed(op_type, arguments_of, *inputs, native=True, order=1):
    def build(tf, *tensors):
        return getattr(tf.raw_ops, op_type)(**arguments_of(list(tensors)))

    return Row(op_type, build, inputs, ("float32",), order, native)


def keyed(op_type, **arguments):
    return raw(op_type, order=0, key=KEY, counter=COUNTER, alg=1, **arguments)


def equality(tf, x, y):
    return [
        compare(x=x, y=other, incompatible_shape_error=False)
        for compare in (tf.raw_ops.Equal, tf.raw_ops.NotEqual)
        for other in (y, x[0])
    ]


def truncating_casts(tf, x):
    return [
        tf.bitcast(tf.raw_ops.Cast(x=x, DstT=dtype, Truncate=True), tf.int16)
        for dtype in (tf.float16, tf.bfloat16)
    ]


ROWS = [
    *(raw(kind, ("float32", "int32"), x=draw(2, 3), y=positive(3)) for kind in ("Div", "Mod")),
    raw("Inv", x=positive(3)),
    raw("InvGrad", y=draw(3), dy=draw(3)),
    raw("TopKV2", ("float32", "int32"), False, input=draw(3, 200), k=7, sorted=False),
    raw("GatherV2", label="_of_nothing", params=draw(2, 0), indices=np.int32([5]), axis=0, order=0),
    raw("ApproximateEqual", x=draw(9), y=draw(9), tolerance=1.5),
    raw("PopulationCount", ("int8", "uint64"), False, x=draw(9)),
    raw("ClipByValue", t=draw(9), clip_value_min=draw(high=-0.5), clip_value_max=positive()),
    raw("CheckNumericsV2", tensor=draw(3), message="bad"),
    *(raw(kind, input=draw(3)) for kind in ("Snapshot", "GuaranteeConst")),
    raw("PreventGradient", order=0, input=draw(3), message="no"),
    raw("DebugIdentity", input=draw(3), tensor_name="x:0"),
    raw("DeepCopy", x=draw(3)),
    Row("unequal_shapes", equality, (draw(2, 3), draw(2)), ("int32",), needs_static="shape"),
    Row("truncating_casts", truncating_casts, (draw(9),), ("float32",), 0),
    raw("BatchMatMul", x=draw(2, 3, 4), y=draw(2, 3, 2), adj_x=True),
    raw("BatchMatMulV3", x=np.int8([[[100, 90]]]), y=np.int8([[50], [-7]]), Tout="int32"),
    raw("SparseMatMul", a=draw(3, 2), b=draw(3, 4), transpose_a=True, a_is_sparse=True),
    raw("Gather", params=draw(3, 2), indices=ROWS_OF_THREE),
    raw("GatherV2", label="_int16", params=draw(2, 3), indices=np.int16([2, 0]), axis=1),
    raw("Reverse", tensor=draw(2, 3), dims=[False, True]),
    listed("Concat", lambda xs: {"concat_dim": 1, "values": xs}, draw(2, 1), draw(2, 3)),
    listed("AccumulateNV2", lambda xs: {"inputs": xs, "shape": [2]}, draw(2), draw(2)),
    listed(
        "ParallelDynamicStitch",
        lambda xs: {"indices": [[2, 0], 1], "data": xs},
        draw(2, 3),
        draw(3),
        native=False,
    ),
    Row(
        "parallel_stack",
        lambda tf, *xs: tf.parallel_stack(list(xs)),
        (draw(2), draw(2)),
        ("float32",),
        0,
        needs_static="shape",
    ),
    raw("Empty", shape=[2, 3], dtype="int64", init=True, native=False),
    raw("LinSpace", order=0, start=draw(), stop=draw(), num=5),
    raw("Diag", diagonal=draw(2, 2)),
    raw("DiagPart", input=draw(2, 3, 2, 3)),
    raw("MatrixDiag", diagonal=draw(2, 3)),
    raw("MatrixDiagPart", input=draw(2, 3, 4)),
    raw("MatrixSetDiag", input=draw(2, 3), diagonal=draw(2)),
    raw("MatrixDiagV2", diagonal=draw(3, 3), k=[-1, 1], num_rows=3, num_cols=4, padding_value=7),
    # TensorFlow's gradients of these two put the short diagonals at the wrong end.
    raw("MatrixDiagPartV2", order=0, input=draw(3, 3), k=[-1, 1], padding_value=7),
    raw("MatrixSetDiagV2", order=0, input=draw(3, 3), diagonal=draw(3, 3), k=[-1, 1]),
    *(
        raw(f"Inplace{kind}", x=draw(3, 2), i=ROWS_OF_THREE, v=draw(2, 2))
        for kind in ("Update", "Add", "Sub")
    ),
    raw("ScatterNdNonAliasingAdd", input=draw(3), indices=np.int32([[1], [1]]), updates=draw(2)),
    raw(
        "TensorStridedSliceUpdate",
        order=2,
        input=draw(4, 3),
        begin=[3, 1],
        end=[0, 2],
        strides=[-2, 1],
        value=draw(2),
        shrink_axis_mask=2,
    ),
    raw("Bucketize", ("float32", "int64"), input=draw(3, 4), boundaries=[-1.0, 0.0, 0.0, 1.5]),
    raw("Bincount", order=0, arr=np.int32([[1, 7], [1, 0]]), size=3, weights=draw(2, 2)),
    raw("DenseBincount", input=np.int32([[1, 7], [1, 1]]), size=3, weights=np.float32([])),
    raw("UniqueV2", native=False, x=np.int32([[1, 2, 1], [0, 3, 0]]), axis=[-1]),
    raw("UniqueWithCountsV2", native=False, x=np.float32([[1, 2], [0, 3], [1, 2]]), axis=[0]),
    raw("StatelessRandomGetKeyCounterAlg", seed=np.int32([3, -4])),
    keyed("StatelessRandomUniformV2", shape=[3, 5]),
    keyed("StatelessRandomNormalV2", shape=[3, 5]),
    keyed("StatelessTruncatedNormalV2", shape=[3, 5], native=False),
    keyed("StatelessRandomUniformIntV2", shape=[3, 5], minval=-3, maxval=40),
    keyed("StatelessRandomUniformFullIntV2", shape=[3, 5]),
    keyed("StatelessRandomGammaV3", shape=[3, 2], alpha=positive(2), native=False),
    keyed("StatelessShuffle", value=draw(9, 2), native=False),
]
