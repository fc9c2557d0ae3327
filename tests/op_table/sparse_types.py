"""TensorFlow's sparse and ragged op types, in forms that its public functions seldom make."""

import functools

import numpy as np

from tests.op_table import array_types
from tests.op_table.row import Row, draw, positive
from tests.op_table.sparse import IDS, INDICES, OTHERS

SEGMENTS = np.int32([0, 0, 2, 2, 2])
SPLITS = np.int64([0, 2, 2, 5])
NONE = np.float32([])

raw = functools.partial(array_types.raw, native=False)


def to_tensor(tf, values, default, splits):
    def dense(shape, **partitions):
        return tf.raw_ops.RaggedTensorToTensor(
            shape=tf.constant(shape, tf.int64),
            values=values,
            default_value=default,
            row_partition_tensors=list(partitions.values()),
            row_partition_types=list(partitions),
        )

    count = tf.constant(4, tf.int64)
    return [
        dense(-1, ROW_SPLITS=splits),
        dense([-1, 2, 2], FIRST_DIM_SIZE=count, VALUE_ROWIDS=tf.cast(SEGMENTS, tf.int64)),
    ]


def ragged_gather(tf, values, splits, indices):
    return tf.nest.flatten(
        tf.raw_ops.RaggedGather(
            params_nested_splits=[splits],
            params_dense_values=values,
            indices=indices,
            OUTPUT_RAGGED_RANK=2,
        )
    )


def to_sparse(tf, values, splits):
    return list(tf.raw_ops.RaggedTensorToSparse(rt_nested_splits=[splits], rt_dense_values=values))


def row(name, build, *inputs):
    return Row(name, build, inputs, ("float32",), gradient_order=0, native=False)


ROWS = [
    raw(
        "SparseToDense",
        sparse_indices=np.int32([1, 3]),
        output_shape=[5],
        sparse_values=draw(),
        default_value=draw(),
        order=0,
    ),
    raw(
        "SparseFillEmptyRows",
        indices=INDICES[::-1],
        values=draw(5),
        dense_shape=[6, 5],
        default_value=draw(),
    ),
    raw("SparseFillEmptyRowsGrad", reverse_index_map=np.int64([3, 0]), grad_values=draw(5)),
    raw(
        "RaggedFillEmptyRows",
        value_rowids=np.int64(SEGMENTS),
        values=draw(5),
        nrows=4,
        default_value=draw(),
    ),
    raw(
        "SparseAddGrad",
        order=0,
        backprop_val_grad=draw(5),
        a_indices=INDICES,
        b_indices=OTHERS,
        sum_indices=INDICES,
    ),
    raw(
        "SparseSliceGrad",
        backprop_val_grad=draw(2),
        input_indices=INDICES,
        input_start=[2, 1],
        output_indices=np.int64([[0, 0], [1, 2]]),
    ),
    raw(
        "SparseDenseCwiseAdd",
        order=0,
        sp_indices=INDICES,
        sp_values=draw(5),
        sp_shape=[4, 5],
        dense=positive(5),
    ),
    raw(
        "SparseReduceMaxSparse",
        input_indices=INDICES,
        input_values=draw(5),
        input_shape=[4, 5],
        reduction_axes=[0],
        keep_dims=True,
    ),
    raw("SparseBincount", indices=INDICES, values=IDS, dense_shape=[4, 5], size=3, weights=NONE),
    raw("RaggedBincount", splits=SPLITS, values=IDS, size=3, weights=draw(5)),
    raw(
        "RaggedCountSparseOutput",
        splits=SPLITS,
        values=IDS,
        weights=NONE,
        binary_output=True,
        minlength=6,
    ),
    raw("RaggedRange", starts=np.int32([0, 4]), limits=6, deltas=2, Tsplits="int32"),
    *(
        raw(
            f"SparseSegment{kind}Grad",
            grad=draw(3, 2),
            indices=IDS,
            segment_ids=SEGMENTS,
            output_dim0=6,
        )
        for kind in ("Sum", "Mean", "SqrtN")
    ),
    raw(
        "SparseSegmentMeanGradV2",
        grad=draw(3, 2),
        indices=IDS * 2,
        segment_ids=SEGMENTS,
        dense_output_dim0=7,
    ),
    row("RaggedTensorToTensor", to_tensor, draw(5, 2), draw(), SPLITS),
    row("RaggedGather", ragged_gather, draw(5), SPLITS, np.int32([[2, 0], [1, 2]])),
    row("RaggedTensorToSparse", to_sparse, draw(5, 2), SPLITS),
]
