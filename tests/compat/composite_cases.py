"""Expressions over sparse and ragged tensors, which headrace and TensorFlow both evaluate."""

import numpy as np

SETUP = """
S, R, RT, c = tf.sparse, tf.ragged, tf.RaggedTensor, tf.constant
v1, safe_lookup = tf.compat.v1, tf.nn.safe_embedding_lookup_sparse
a = tf.SparseTensor([[0, 1], [0, 3], [2, 0], [2, 1]], [1.0, -2.0, 3.0, 4.0], [4, 5])
b = tf.SparseTensor([[0, 1], [1, 1], [2, 0]], [-1.0, 5.0, 0.5], [4, 5])
mixed = tf.SparseTensor([[2, 0], [0, 3], [0, 1]], [b"x", b"y", b"z"], [3, 4])
cube = tf.SparseTensor([[0, 0, 1], [0, 2, 0], [0, 2, 3], [1, 1, 1]], [1.0, 2, -3, 4], [2, 3, 4])
none = tf.SparseTensor(np.zeros((0, 2), np.int64), np.float32([]), [4, 5])
outside = tf.SparseTensor([[0, 5]], [1.0], [4, 5])
ids = tf.SparseTensor([[0, 0], [0, 1], [2, 0], [2, 2]], c([1, 3, 0, 1], tf.int64), [4, 3])
weights = ids.with_values([2.0, 0.5, -1.0, 3.0])
d = c(np.arange(20, dtype=np.float32).reshape(4, 5) + 1)
r = R.constant([[3.0, 1.0, 4.0], [], [5.0, 9.0], [6.0]])
n = R.constant([[3, 1, 0], [], [2, 2], [1]])
deep = R.constant([[[1, 2], [3]], [], [[], [4, 5, 6], [7]]])
wide = R.constant([[[1.0, 2.0], [3.0, 4.0]], [], [[5.0, 6.0]]], ragged_rank=1)
even = RT.from_uniform_row_length(n, 2)
"""

SPARSE = """
a ; repr(a) ; a.shape ; tf.shape(a) ; tf.size(a) ; tf.rank(a) ; tf.cast(a, tf.int32) ; tf.abs(a)
tf.square(a) ; tf.negative(a) ; tf.sign(a) ; tf.identity(a) ; tf.SparseTensorSpec.from_value(a)
tf.SparseTensor([[0]], [1, 2], [3]) ; tf.SparseTensor([[0]], [1], [3, 3])
S.to_dense(a) ; S.to_dense(a, 7) ; S.to_dense(mixed) ; S.to_dense(mixed, "?", False)
S.to_dense(none) ; S.to_dense(outside) ; S.to_dense(outside, validate_indices=False)
S.to_dense(tf.SparseTensor([[1], [1]], [1, 2], [3])) ; S.to_dense(d)
v1.sparse_to_dense(2, [4], 7) ; v1.sparse_to_dense([0, 2], [4], 1.0, -1.0)
v1.sparse_to_dense([[0, 1], [1, 0]], [2, 2], [3, 4])
S.from_dense([[0, 1], [2, 0]]) ; S.from_dense(["", "a"]) ; S.from_dense([False, True])
S.add(a, b) ; S.add(a, b, 2.5) ; S.add(a, d) ; S.add(d, a) ; S.add(a, none) ; S.add(d, d)
S.add(a, S.reset_shape(b, [5, 5])) ; S.add(outside, d) ; S.add(a, d[1:])
v1.sparse_add(a, b, thresh=0.1) ; S.maximum(a, b) ; S.minimum(a, b)
a * 2 ; a * d ; a / d ; a * d[0] ; a * d[:, :1] ; a * d[1:] ; a * d[None] ; cube * d[:3, :1]
ids / 2
S.slice(a, [0, 1], [3, 9]) ; S.slice(a, [9, 0], [1, 1]) ; S.slice(a, [0], [1])
S.split(a, 2, 1) ; S.split(a, 3, 0) ; S.split(cube, 2, -1) ; S.split(a, 9, 0)
v1.sparse_split(sp_input=a, num_split=2, axis=0)
S.concat(0, [a, b]) ; S.concat(1, [a, b, none]) ; S.concat(-1, [cube, cube])
S.concat(0, [a, S.transpose(a)]) ; S.concat(0, [a, S.transpose(a)], True)
S.reduce_sum(a) ; S.reduce_sum(a, 0) ; S.reduce_sum(a, -1, True) ; S.reduce_sum(cube, [0, 2])
S.reduce_sum(a, []) ; S.reduce_sum(cube, 1, output_is_sparse=True) ; S.reduce_sum(a, 2)
S.reduce_sum(a, None, True, True) ; S.reduce_sum(a, output_is_sparse=True) ; S.reduce_sum(none)
S.reduce_max(a) ; S.reduce_max(a, 0) ; S.reduce_max(cube, [1], True) ; S.reduce_max(none, 1)
v1.sparse_reduce_max_sparse(a, 0) ; v1.sparse_reduce_sum(a, reduction_axes=1, keep_dims=True)
S.reorder(mixed) ; S.reorder(none) ; S.transpose(a) ; S.transpose(cube, [1, 2, 0])
S.reshape(a, [2, -1]) ; S.reshape(cube, [24]) ; S.reshape(a, [3, -1]) ; S.reshape(none, [-1, 2, 2])
S.expand_dims(a) ; S.expand_dims(a, 0) ; S.expand_dims(a, -2)
S.retain(a, [True, False, False, True]) ; S.retain(a, [True])
S.reset_shape(a) ; S.reset_shape(none) ; S.reset_shape(a, [9, 9]) ; S.reset_shape(a, [3, 9])
S.fill_empty_rows(a, 9) ; S.fill_empty_rows(mixed, "-") ; S.fill_empty_rows(none, 1.0)
S.softmax(a) ; S.softmax(cube) ; S.eye(3) ; S.eye(2, 4, tf.int32)
S.map_values(tf.add, a, a) ; S.map_values(tf.add, a, y=1.0) ; S.to_indicator(ids, 5)
S.sparse_dense_matmul(a, d, adjoint_b=True) ; S.sparse_dense_matmul(a, d, True)
S.sparse_dense_matmul(d, a, True) ; S.sparse_dense_matmul(d, a, False, True)
S.sparse_dense_matmul(a, d) ; S.sparse_dense_matmul(outside, d, True)
S.sparse_dense_matmul(none, d, True)
S.segment_sum(d, [0, 3, 1], [0, 0, 2]) ; S.segment_mean(d, [0, 3, 1], [0, 0, 2], 5)
S.segment_sqrt_n(d, [0, 3, 1], [1, 1, 2]) ; S.segment_sum(d, [0, 1], [1, 0])
S.segment_sum(d, [4], [0]) ; S.segment_sum(d, [0], [3], 2)
[tf.nn.embedding_lookup_sparse(d, ids, w, k) for w in (None, weights) for k in ("sqrtn", None)]
tf.nn.embedding_lookup_sparse(d, ids, weights, max_norm=9.0)
tf.nn.embedding_lookup_sparse([d[:2], d[2:]], ids, None)
v1.nn.embedding_lookup_sparse([d[:2], d[2:]], ids, None, combiner="sum")
tf.nn.embedding_lookup_sparse(d, ids, None, "max") ; tf.nn.embedding_lookup_sparse(d, n, r)
[safe_lookup(d, ids, weights, k, i) for k in ("sum", "mean") for i in (None, 2)]
tf.nn.safe_embedding_lookup_sparse(d, ids.with_values(ids.values - 1))
tf.nn.safe_embedding_lookup_sparse(d, S.expand_dims(ids, 1))
tf.nn.safe_embedding_lookup_sparse(d, n, default_id=1)
"""

RAGGED = """
r ; repr(r) ; repr(deep) ; repr(wide) ; str(n) ; repr(even) ; repr(R.constant([["a"], ["b", "c"]]))
repr(R.constant([[1, 2], [3, 4]])) ; repr(R.constant([[0.1, 1e-9], [True + 0.5]]))
repr(R.constant([[], []])) ; repr(r.numpy()) ; R.constant([[1], [2]]).numpy() ; deep.to_list()
R.constant([]) ; R.constant([[]]) ; R.constant([1, 2]) ; R.constant(3) ; R.constant([[1], 2])
R.constant([[[1, 2]], []], inner_shape=(2,)) ; R.constant([[1]], ragged_rank=2)
R.constant([[[1], [2, 3]]], ragged_rank=1) ; R.constant([np.arange(2), np.arange(1)])
R.constant([[1], []], tf.float64, row_splits_dtype=tf.int32) ; R.constant([[]], ragged_rank=2)
repr(v1.ragged.constant_value([[1], [2, 3]])) ; str(v1.ragged.constant_value([[[1]], []]))
R.range([3, 0, 2]) ; R.range([0, 5], [3, 1], [1, -2]) ; R.range(0.0, [1.0], 0.25) ; R.range(3)
R.range([1], [5], 0) ; R.range([1, 2], [3, 4, 5])
RT.from_row_splits([1, 2, 3], [0, 2, 2, 3]) ; RT.from_row_splits([1, 2, 3], [0, 2])
RT.from_row_splits([1, 2, 3], [1, 3]) ; RT.from_row_splits([1, 2, 3], [0, 2, 1, 3])
RT.from_row_splits([1], [0.0, 1.0]) ; RT.from_row_splits([1], np.int32([0, 1]))
RT.from_row_lengths([1, 2, 3], [2, 0, 1]) ; RT.from_row_lengths([1, 2, 3], [4, -1])
RT.from_row_lengths(n, [1, 3]) ; RT.from_row_starts([1, 2, 3], [0, 2])
RT.from_row_starts([1], [1])
RT.from_row_limits([1, 2, 3], [1, 3]) ; RT.from_value_rowids([1, 2, 3], [0, 0, 2])
RT.from_value_rowids([1, 2], [0, 1], 4) ; RT.from_value_rowids([1, 2], [1, 0])
RT.from_value_rowids([1, 2], [0, 3], 2) ; even ; RT.from_uniform_row_length([1, 2, 3], 2)
RT.from_uniform_row_length(c([], tf.int32), 0, 3) ; even.uniform_row_length
RT.from_nested_row_splits([1, 2, 3], ([0, 2], [0, 1, 3]))
RT.from_nested_row_lengths([1, 2, 3], ([2, 0], [1, 2]))
RT.from_tensor(d) ; RT.from_tensor(d, [1, 0, 9, -1]) ; RT.from_tensor(n.to_tensor(), padding=0)
RT.from_tensor(deep.to_tensor(), deep.nested_row_lengths()) ; RT.from_tensor(d[0])
RT.from_tensor(deep.to_tensor(), padding=0, ragged_rank=2)
RT.from_tensor(wide.to_tensor(), padding=[0.0, 0.0])
RT.from_sparse(r.to_sparse()) ; RT.from_sparse(a) ; deep.to_sparse() ; wide.to_sparse()
[deep.values, deep.flat_values, deep.nested_row_splits, deep.ragged_rank, deep.nrows()]
[deep.row_starts(), deep.row_limits(), deep.value_rowids(), deep.nested_value_rowids()]
[deep.row_lengths(k) for k in (0, 1, 2, -1)] ; wide.row_lengths(2)
[deep.bounding_shape(), wide.bounding_shape(1), even.bounding_shape([0, 2], out_type=tf.int32)]
r.with_values(n.values) ; deep.with_flat_values(-deep.flat_values)
[deep.merge_dims(*k) for k in ((0, 1), (1, 2), (0, -1), (1, 1))]
[wide.merge_dims(*k) for k in ((0, 1), (1, 2), (0, 2))] ; deep.merge_dims(2, 1)
r.to_tensor() ; deep.to_tensor(-1) ; wide.to_tensor([8.0, 9.0]) ; r.to_tensor(shape=[5, 2])
deep.to_tensor(shape=[None, 1, 4]) ; wide.to_tensor(shape=[2, None, 3])
R.constant([["a"], []]).to_tensor() ; r.to_tensor(shape=c([2, 2]))
r[0] ; r[-1] ; r[4] ; r[2, 1] ; r[1:] ; r[::-2] ; r[:, :2] ; r[:, -2:] ; r[:, ::-1] ; r[:, 2:0:-1]
r[:, 0] ; r[c(2)] ; r[c(1) :, : c(1)] ; r[None] ; r[:, None] ; r[..., None] ; r[5:] ; list(r)
deep[2] ; deep[2, 1] ; deep[2, 1, 0] ; deep[:, 1:, :1] ; deep[..., 1:] ; wide[:, :, 0]
wide[..., ::-1]
even[:, 1] ; even[1] ; even[:, :1] ; even[1:]
r + 1 ; 2 - r ; r * r ; r / 2 ; n / n[:] ; n // 2 ; n % 2 ; r**2 ; -r ; abs(r) ; r > 3 ; n == 2
n != n
(r > 1) & (r < 6) ; ~(r > 3) ; r + [[1], [2], [3], [4]] ; d[:, :1] * r ; np.float32(2) * r
r + d ; r + r[:, :1] ; r + r[1:] ; r + n ; r + [1.0] ; r + [[1.0]]
wide + [10, 20] ; wide * d[:3, :2][:, None] ; deep + c([[[1]], [[2]], [[3]]]) ; r[:1] + d[:, :1]
deep + tf.reduce_sum(deep, 2, keepdims=True) ; wide + wide[:, :, :1] ; r[None] + d[:2, :1, None]
R.constant([[1, 2], [3, 4]]) + [[1, 2], [3, 4]] ; R.constant([[1, 2], [3, 4]]) + [10, 20]
tf.exp(r) ; tf.nn.relu(r - 4) ; tf.maximum(r, 4) ; tf.add(x=r, y=r) ; tf.cast(r, tf.int32)
tf.zeros_like(r) ; tf.ones_like(n) ; tf.clip_by_value(r, 2, 5) ; tf.add_n([r, r]) ; tf.round(r / 2)
tf.identity(r) ; tf.size(deep) ; tf.rank(deep) ; tf.math.is_nan(r) ; tf.nn.leaky_relu(-r, 0.5)
tf.where(r > 3, r, 0.0) ; tf.where(r > 3, 1, n) ; tf.where(deep > 3) ; tf.where(d[:, :1] > 7, r, -r)
v1.where(c([True, False, False, True]), r, r[::-1]) ; v1.where(r > 3, r, -r)
[f(r, k) for f in (tf.reduce_sum, tf.reduce_mean, tf.reduce_prod) for k in (None, 0, 1)]
[f(r, k) for f in (tf.reduce_max, tf.reduce_min) for k in (None, 0, -1)]
[tf.reduce_sum(deep, k) for k in (0, 1, 2, [0, 1], [1, 2], [0, 2], [])]
[tf.reduce_mean(wide, k) for k in (0, 1, 2, [1, 2])] ; tf.reduce_mean(n, 1) ; tf.reduce_max(deep, 1)
[tf.reduce_sum(deep, k, True) for k in (None, 0, 1, 2)] ; tf.reduce_sum(r, 2)
[f(r > 3, k) for f in (tf.reduce_any, tf.reduce_all) for k in (None, 0, 1)]
v1.reduce_sum(r, reduction_indices=1) ; tf.reduce_sum(even, 0) ; tf.reduce_sum(even, 1)
tf.concat([r, r], 0) ; tf.concat([r, d, r], 1) ; tf.concat([d, r], 0) ; tf.concat([r, r[1:]], 1)
[tf.concat([deep, deep], k) for k in (0, 1, 2, -1)] ; tf.concat([wide, wide], 2)
tf.concat([n, [[7], [8], [9], [0]]], 1)
[R.stack([r, r * 2], k) for k in (0, 1, 2)] ; R.stack([c([1, 2]), c([3])]) ; tf.stack([r, r[1:]])
R.stack([d, d[1:, 2:]]) ; R.stack([c([1, 2]), c([3, 4])], 1) ; R.stack([r])
[R.stack([r, r * 2], k).to_list() for k in (1, 2)] ; R.stack([c([1, 2]), c([3])]).to_list()
tf.gather(deep, [[2, 0], [1, 1]]).to_list() ; R.stack([r, r[:, 1:], r])
[tf.expand_dims(deep, k) for k in (0, 1, 2, 3)]
tf.gather(r, [2, 0, 2]) ; tf.gather(r, 2) ; tf.gather(deep, [[2, 0], [1, 1]]) ; tf.gather(r, [4])
tf.gather(d, n) ; tf.gather(r, n) ; tf.gather(wide, [1, 0], axis=2)
tf.gather(d, n, batch_dims=1) ; tf.gather(r, R.constant([[2, 0], [], [1], []]), batch_dims=1)
tf.gather(r, R.constant([[3], [], [], []]), batch_dims=1) ; tf.gather(r[::2], [1, 0], axis=1)
tf.nn.embedding_lookup(d, n) ; tf.nn.embedding_lookup(d, n, max_norm=2.0)
R.map_flat_values(tf.multiply, r, r) ; R.map_flat_values(tf.matmul, wide, d[:2])
R.map_flat_values(tf.add, r, r[::-1]) ; R.map_flat_values(lambda x: x[1:], r)
R.boolean_mask(r, r > 3) ; R.boolean_mask(r, [True, False, True, False]) ; R.boolean_mask(d, d > 8)
R.boolean_mask(deep, deep > 2) ; R.boolean_mask(deep, deep.row_lengths(2) > 1)
R.row_splits_to_segment_ids([0, 2, 2, 3]) ; R.segment_ids_to_row_splits([0, 0, 2], 4)
tf.nest.flatten([deep, a], expand_composites=True) ; repr(tf.RaggedTensorSpec.from_value(wide))
"""

DIFFERENCES = {
    "RT.from_value_rowids([1, 2], [0, 3], 2)": "we raise InvalidArgumentError, even for constants",
    "RT.from_uniform_row_length([1, 2, 3], 2)": "we raise InvalidArgumentError, even for constants",
    "wide.to_tensor(shape=[2, None, 3])": "we pad inner dimensions too",
    "R.constant([[1, 2], [3, 4]]) + [10, 20]": "we broadcast a vector along rows of its length",
    "[R.stack([r, r * 2], k) for k in (0, 1, 2)]": "we know more of the shape",
    "tf.gather(deep, [[2, 0], [1, 1]])": "we know more of the shape",
    "R.stack([c([1, 2]), c([3])])": "our row splits are int64 here too",
    "tf.gather(r, R.constant([[3], [], [], []]), batch_dims=1)": "TensorFlow reads the next row",
}

CASES = [case.strip() for case in (SPARSE + RAGGED).replace("\n", ";").split(";") if case.strip()]


def plain(tf, value):
    """`value` as lists and arrays, with the kinds and static shapes of its composites."""
    if isinstance(value, (list, tuple)):
        return [plain(tf, item) for item in value]
    if isinstance(value, tf.SparseTensor):
        return ["sparse", *plain(tf, [value.indices, value.values, value.dense_shape])]
    if isinstance(value, tf.RaggedTensor):
        return ["ragged", str(value.shape), *plain(tf, [value.row_splits, value.values])]
    if not isinstance(value, (tf.Tensor, np.ndarray)):
        return repr(value)
    array = np.asarray(value)
    return repr(array.tolist()) if array.dtype == object else array


def evaluate(tf, case):
    names = {"tf": tf, "np": np}
    exec(SETUP, names)
    try:
        return plain(tf, eval(case, names))
    except Exception as error:
        return f"raises {type(error).__name__}"
