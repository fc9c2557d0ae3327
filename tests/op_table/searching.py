"""Searching, counting and sets."""

import numpy as np

from tests.op_table.row import Row, draw
from tests.op_table.sparse import IDS, INDICES, OTHERS, parts

SORTED = np.float32([[[-1, 0, 0, 0, 2]], [[1, 1, 3, 4, 9]]])
MEMBERS = np.int64([[3, 1, 1], [0, 2, 5], [7, 7, 7], [2, 4, 3]])
SPLITS = np.int64([0, 2, 2, 5])


def row(name, build, *inputs, native=False, dtypes=("float32",), **options):
    return Row(name, build, inputs, dtypes, gradient_order=0, native=native, **options)


def sets(tf, dense, ids):
    a, b = tf.SparseTensor(INDICES, ids, [4, 5]), tf.SparseTensor(OTHERS, ids[:3], [4, 5])
    results = [
        tf.sets.difference(dense, dense[::-1]),
        tf.sets.difference(dense, a, aminusb=False),
        tf.sets.intersection(dense, a),
        tf.sets.union(a, b),
    ]
    return [*parts(*results), tf.sets.size(a)]


def edit_distances(tf, ids):
    a, b = tf.SparseTensor(INDICES, ids, [4, 5]), tf.SparseTensor(OTHERS, ids[2:], [5, 4])
    return [tf.edit_distance(a, b, normalize) for normalize in (True, False)]


def composites(tf, values):
    return tf.SparseTensor(INDICES, values, [4, 5]), tf.RaggedTensor.from_row_splits(values, SPLITS)


def composite_counts(tf, ids, weights):
    ragged, weighted = composites(tf, ids)[1], composites(tf, weights)[1]
    bincount = tf.compat.v2.math.bincount
    return [
        bincount(ragged, weighted, axis=-1),
        bincount(ragged, maxlength=3, binary_output=True),
        *(
            bincount(composites(tf, ids + 1)[0], axis=axis, minlength=6)[..., 1:]
            for axis in (0, -1)
        ),
    ]


def sparse_counts(tf, dense, ids, weights):
    pairs = zip(composites(tf, ids), composites(tf, weights), strict=True)
    return parts(
        tf.sparse.bincount(dense, axis=-1, maxlength=5),
        tf.sparse.bincount(dense, minlength=10, binary_output=True),
        *(tf.sparse.bincount(x, w, axis=-1) for x, w in pairs),
    )


def merged(tf, ids, values):
    sp_ids, sp_values = (tf.SparseTensor(INDICES, x, [4, 5]) for x in (ids, values))
    return parts(tf.sparse.merge(sp_ids, sp_values, 6))


def masked(tf, x):
    kept = tf.sparse.mask(tf.IndexedSlices(x, tf.constant([4, 0, 2]), [5, 2]), [0, 3])
    return [kept.indices, kept.values]


def dealt(tf, x, ids):
    stacked = tf.ragged.stack_dynamic_partitions(x, ids, 5)
    return [stacked.row_splits, stacked.values]


ROWS = [
    row(
        "searchsorted",
        lambda tf, rows, x: [
            tf.searchsorted(rows, x),
            tf.searchsorted(rows, x, "right", tf.int64),
        ],
        SORTED,
        np.float32([[[0, -5, 2, 7]], [[1, 3.5, 9, np.nan]]]),
        native=True,
    ),
    row("unravel_index", lambda tf, x: tf.unravel_index(x, [2, 3, 4]), IDS * 7, native=True),
    row(
        "histogram",
        lambda tf, x, limits: [
            tf.histogram_fixed_width(x, tf.cast(limits, x.dtype), 5),
            tf.histogram_fixed_width_bins(x, tf.cast(limits, x.dtype), 5),
        ],
        draw(4, 6),
        np.int32([-1, 2]),
        native=True,
    ),
    row(
        "monotony",
        lambda tf, x: [tf.math.is_non_decreasing(x), tf.math.is_strictly_increasing(x)],
        SORTED[0],
        native=True,
    ),
    row("setdiff1d", lambda tf, x, y: tf.setdiff1d(x, y, tf.int64), IDS, np.int64([3, 8])),
    row("sets", sets, MEMBERS, IDS),
    row("edit_distance", edit_distances, IDS),
    row("composite_bincount", composite_counts, IDS, draw(5), needs_static="rank"),
    row("sparse_bincount", sparse_counts, MEMBERS, IDS, draw(5), needs_static="rank"),
    row("sparse_merge", merged, IDS, draw(5)),
    row("sparse_mask", masked, draw(3, 2)),
    row("stack_dynamic_partitions", dealt, draw(5, 2), IDS, needs_static="rank"),
    row("batch_gather", lambda tf, x: tf.batch_gather(x, MEMBERS), draw(4, 8), native=True),
]
