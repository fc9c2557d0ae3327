"""Expressions that parse records and use tables, for headrace and TensorFlow alike."""

import gzip
import json
import tempfile
import zlib
from pathlib import Path

import numpy as np

RECORDS = [b"", b"a", bytes(range(256)), b"\0" * 300, b"tail"]
COMPRESSIONS = {"plain": "", "gzip": "GZIP", "zlib": "ZLIB"}

SETUP = """
io, L, c, i64, f32, s = tf.io, tf.lookup, tf.constant, tf.int64, tf.float32, tf.string
Fixed, Var, Seq = io.FixedLenFeature, io.VarLenFeature, io.FixedLenSequenceFeature
Sparse, R = io.SparseFeature, io.RaggedFeature
parse, one = io.parse_example, io.parse_single_example
parse_lists, one_list = io.parse_sequence_example, io.parse_single_sequence_example
Static, Words, Pairs = L.StaticHashTable, L.StaticVocabularyTable, L.KeyValueTensorInitializer
Mutable, Dense = L.experimental.MutableHashTable, L.experimental.DenseHashTable
batch, sequences = c(EXAMPLES), c(SEQUENCES)
letters = lambda: Pairs(["a", "b", "c"], np.int64([0, 1, 2]))
numbers = lambda: Pairs(np.int64([5, 6]), np.int64([0, 1]))
rows = tf.ragged.constant([["a", "zz"], [], ["c"]])
scattered = tf.SparseTensor([[0, 1], [1, 0]], ["b", "q"], [2, 2])
ints = lambda *values: c(values, i64)
raw = tf.raw_ops
lists = {"context_sparse_keys": [], "context_sparse_types": [], "context_dense_keys": ["n"]}
lists |= {"context_dense_shapes": [[]], "context_dense_defaults": [c(9, i64)]}
lists |= {"feature_list_sparse_keys": ["words"], "feature_list_sparse_types": [s]}
lists |= {"feature_list_dense_keys": ["xy", "no"], "feature_list_dense_types": [f32, s]}
lists |= {"feature_list_dense_shapes": [[2], []]}
lists |= {"feature_list_dense_missing_assumed_empty": ["no"]}
counts = {"Ncontext_dense": 1, "Nfeature_list_sparse": 1, "Nfeature_list_dense": 2}
old = {"sparse_keys": ["ids", "word"], "sparse_types": [i64, s], "dense_keys": ["pair", "v"]}
old |= {"dense_defaults": [c([7.0, 8.0]), c(-1.0)], "dense_shapes": [[2], [None]]}
def cut(*partitions, **options):
    return {"r": R(f32, "v", partitions, **options)}
def listed(data, key=(s, -2), value=(i64, -1), default=-1, **options):
    table = Static(L.TextFileInitializer(written(data), *key, *value, **options), default)
    keys, values = table.export()
    return sorted(zip(keys.numpy().tolist(), values.numpy().tolist()))
def filled(table, keys, values):
    table.insert(keys, values)
    return table
"""

PARSING = """
parse(batch, {"n": Fixed([], i64), "pair": Fixed([2], f32, [7, 8]), "word": Fixed([1], s, "?")})
parse(batch, {"pair": Fixed([2, 1], f32, c([[7.0], [8.0]])), "word": Fixed([], s, c("?"))})
parse(batch, {"v": Var(f32), "word": Var(s), "ids": Var(i64), "absent": Var(s), "blank": Var(i64)})
parse(batch, {"v": Seq([2], f32, True, -1.0), "word": Seq([], s, True), "no": Seq([3], i64, True)})
parse(batch, {"v": R(f32), "word": R(s, row_splits_dtype=i64), "absent": R(i64), "ids": R(i64)})
parse(batch, {"blank": Fixed([], i64, 3), "none": Var(f32)}) ; parse(batch, {"no": Fixed([0], i64)})
parse(batch[:0], {"n": Fixed([], i64), "v": Var(f32), "word": R(s), "ids": Seq([], i64, True)})
parse(batch, {"x": Sparse("at", "v", f32, 9)})
parse(batch, {"x": Sparse("at", "v", f32, 9, True)})
parse(batch, {"x": Sparse(["at", "rowids"], "v", f32, [9, 4]), "v": Var(f32)})
one(batch[0], {"n": Fixed([], i64), "v": Var(f32), "word": R(s), "ids": Seq([], i64, True)})
one(batch[0], {"x": Sparse("at", "v", f32, 9), "word": Fixed([], s), "no": Var(s)})
one(b"", {"n": Fixed([], i64, 4)}) ; parse(batch[0], {"v": Var(f32)}) ; one(batch, {"v": Var(f32)})
parse(batch, {"pair": Fixed([2], f32)}) ; parse(batch, {"v": Fixed([4], f32, [0.0] * 4)})
parse(batch, {"none": Fixed([], f32, 1.0)}) ; parse(batch, {"v": Seq([3], f32, True)})
parse(batch, {"n": Fixed([], f32)}) ; parse(batch, {"n": Var(s)}) ; parse(batch, {"none": R(i64)})
parse([example(n=[1])[:-1]], {"n": Var(i64)}) ; parse([batch], {"n": Var(i64)}) ; parse(batch, {})
parse(batch, {"v": Seq([], f32)}) ; parse(batch, {"n": Fixed([None], i64)}) ; parse(batch, {"n": 1})
parse(batch, {"n": Var(i64)}, ["x", "y", "z"]) ; parse(batch, {"n": Var(i64)}, ["x"])
parse(batch, {"n": Fixed([], tf.int32)})
parse(batch, cut(R.RowLengths("lengths"))) ; parse(batch, cut(R.RowSplits("splits"), validate=True))
parse(batch, cut(R.RowStarts("starts"))) ; parse(batch, cut(R.RowLimits("limits"), validate=True))
parse(batch, cut(R.ValueRowIds("rowids"), row_splits_dtype=i64))
parse(batch, cut(R.UniformRowLength(2))) ; parse(batch, cut(R.RowLengths("n"), validate=True))
parse(batch, cut(R.RowLengths("outer"), R.RowSplits("splits")))
parse(batch, cut(R.RowLengths("halves"), R.UniformRowLength(2)))
parse(batch, cut(R.UniformRowLength(1), R.UniformRowLength(2)))
parse(batch, cut(R.UniformRowLength(1), R.RowLengths("lengths")))
one(batch[0], cut(R.RowLengths("outer"), R.RowSplits("splits")))
one(batch[0], cut(R.UniformRowLength(2))) ; one(batch[0], cut(R.ValueRowIds("rowids")))
one(batch[0], cut(R.UniformRowLength(3), R.RowStarts("starts"))) ; R(tf.int32) ; R(f32, "v", [1])
parse_lists(sequences, {"n": Fixed([], i64, 9)}, {"xy": Seq([2], f32), "words": Var(s)})
parse_lists(sequences, {"n": Var(i64)}, {"v": R(f32), "tag": Seq([], s, True), "no": R(s)})
parse_lists(sequences, {"n": R(i64)}) ; parse_lists(sequences, None, cut(R.RowLengths("lengths")))
parse_lists(sequences, None, cut(R.UniformRowLength(1))) ; parse_lists(sequences)
parse_lists(sequences, None, {"no": Var(i64), "neither": Seq([2], i64, True)})
parse_lists(sequences, None, {"tag": Seq([], s)}) ; parse_lists(sequences, None, {"xy": Var(s)})
parse_lists(sequences, None, {"xy": Seq([3], f32)}) ; parse_lists(sequences, {"n": Fixed([], i64)})
parse_lists(sequences, None, {"xy": Seq([2], f32, True, 1.0)})
parse_lists(sequences[:0], {"n": Var(i64)}, {"xy": Seq([2], f32), "words": Var(s)})
one_list(sequences[0], {"n": Fixed([], i64)}, {"xy": Seq([2], f32), "words": Var(s), "v": R(f32)})
one_list(sequences[0], {"n": R(i64)}, cut(R.RowLengths("lengths")))
one(sequences[0], {"n": R(i64)})
raw.ParseExample(serialized=batch, names=[], **old)
raw.ParseSingleExample(serialized=batch[0], num_sparse=2, **old)
raw.ParseSequenceExample(serialized=sequences, debug_name=[], **lists, **counts)
raw.ParseSingleSequenceExample(serialized=sequences[0], debug_name="", **lists)
io.decode_raw([b"abcd", b"efgh"], tf.int16) ; io.decode_raw([[b"abcd"]], tf.int32, False)
io.decode_raw(b"?\\x80\\0\\0@\\0\\0\\0", tf.complex64, False) ; io.decode_raw(b"\\0<", tf.float16)
io.decode_raw([b"", b""], f32) ; io.decode_raw(batch[:0], i64) ; io.decode_raw(b"\\0\\1", tf.bool)
io.decode_raw([b"a", b"abcdef"], tf.int16, False, 4) ; io.decode_raw([b"a", b"ab"], tf.uint8)
io.decode_raw(b"abc", tf.int16) ; io.decode_raw(b"abc", tf.int16, fixed_length=3)
io.decode_compressed([zlib.compress(b"abc"), b""], "ZLIB") ; io.decode_compressed(b"abc")
io.decode_compressed(gzip.compress(b"ab") * 2, "GZIP") ; io.decode_compressed(b"abc", "GZIP")
io.decode_compressed(b"abc", "LZ4") ; io.decode_json_example("{")
io.decode_json_example(['{"features": {"feature": {"n": {"bytesList": {"value": ["YQ=="]}}}}}'])
[io.serialize_tensor(x) for x in (1, [1.0], ["a", ""], np.zeros((0, 2)), np.float16([1]), [True])]
[io.parse_tensor(io.serialize_tensor(x), x.dtype) for x in (batch[0], c([[1j]]), c([[1], [2]]))]
io.parse_tensor(io.serialize_tensor([1]), f32) ; io.parse_tensor(b"junk", f32)
[io.encode_base64([b"", b"a", b"\\xfb\\xff", b"abc"], pad) for pad in (False, True)]
io.decode_base64([["", "YQ", "YQ==", "-_8=", "YWJj", "YR"]]) ; io.decode_base64("+/8=")
io.decode_base64("YQ=") ; io.decode_base64("YWJjZ") ; io.decode_base64("YQ==YQ==")
io.read_file(written(b"\\0a\\r\\n")) ; io.read_file("absent")
"""

TABLES = """
Static(letters(), -1).lookup(c([["c", "x"], ["a", "a"]])) ; Static(letters(), 7)[c("x")]
Static(letters(), -1).lookup(rows) ; Static(letters(), -1).lookup(scattered)
Static(Pairs([1, 2], ["x", "y"]), "?").lookup(c([2, 3])) ; Static(letters(), -1).size()
Static(Pairs(["a", "a"], [1.5, 1.5]), 0.0).export() ; Static(Pairs(["a", "a"], [1, 2]), -1)
Static(letters(), -1).lookup(c([1])) ; Static(letters(), [1]) ; Static(Pairs(["a"], [1, 2]), -1)
Static(letters(), -1).lookup(c([], s)) ; Static(Pairs(["a"], [True]), False).lookup(c(["a", "b"]))
Words(letters(), 3).lookup(c(["a", "zz", "q", "c"])) ; Words(letters(), 3).size() ; Words(None, 0)
Words(letters(), 5).lookup(rows) ; Words(letters(), 5).lookup(scattered) ; Words(None, 7)[c(["a"])]
Words(numbers(), 9).lookup(c([5, 77, -8], i64)) ; Words(numbers(), 9, tf.int32).lookup(c([6, 77]))
Words(Pairs(["a"], [0]), 1) ; Words(numbers(), 1, s) ; Words(None, 3).size()
listed(b"a\\r\\nb\\rc\\r\\nd") ; listed(b" a b\\t\\n") ; listed(b"a\\nb\\nc\\n", vocab_size=2)
listed(b"a\\nb\\n", value_index_offset=5) ; listed(b"a\\nb\\n", (i64, -1), (s, -2), "?")
listed(b"a\\t1\\nb\\t 2 \\n", (s, 0), (i64, 1), value_index_offset=5) ; listed(b"7\\n-8", (i64, -2))
listed(b"a,,1.5\\n", (s, 0), (f32, 2), 0.0, delimiter=",") ; listed(b"a\\nb\\n", vocab_size=3)
listed(b"a\\n\\nb\\n") ; listed(b"a\\na\\n") ; listed(b"a\\t1\\nb\\n", (s, 0), (i64, 1))
listed(b"a\\t1_0\\n", (s, 0), (i64, 1)) ; listed(b"a\\t3000000000\\n", (s, 0), (tf.int32, 1))
listed(b"a\\n", (s, -1)) ; listed(b"a\\n", (s, -3)) ; listed(b"a\\n", delimiter=",,")
(t := filled(Mutable(s, i64, -1), ["a", "b", "a"], [1, 2, 3])).lookup(c(["a", "b", "z"])), t.size()
filled(Mutable(s, i64, -1), ["a"], [1]).lookup(c(["a", "y", "z"]), c([7, 8, 9], i64))
(t := filled(Mutable(i64, f32, [0.0, 1.0]), [1], [[3, 4]])).lookup(c([[1, 3]], i64)), t.export()
(t := filled(Mutable(i64, s, ""), [1, 2], ["x", "y"])).size(), [t.remove(ints(1, 3)), t.export()][1]
filled(Mutable(s, i64, -1), ["a"], [1, 2])
filled(Mutable(s, i64, -1), [["a"], ["b"]], [[1], [2]]).size()
filled(Dense(i64, i64, -1, 0, -9, 8), [1, 9, 17, -3], [5, 6, 7, 8]).export()
filled(Dense(i64, f32, -1, 0, -9, 4), [1, 2, 3, 4, 5, 6, 7], [1.0] * 7).export()
filled(Dense(s, i64, [-1, -2], "", "$", 16), ["a", "a rather long key"], [[5, 6], [7, 8]]).export()
filled(Dense(i64, i64, -1, [0, 0], [9, 9], 8), [[1, 2], [-3, 4]], [5, 6]).export()
filled(Dense(i64, i64, -1, [0, 0], [9, 9], 8), [[1, 2], [-3, 4]], [5, 6])[ints([1, 2], [2, 2])]
Dense(i64, i64, -1, 0, -9).lookup(c([0], i64)) ; filled(Dense(i64, i64, -1, 0, -9), [-9], [1])
Dense(i64, i64, -1, 0, -9, 10) ; Dense(i64, i64, -1, 0, 0) ; Dense(s, f32, 2.5, "", "$")[c(["a"])]
"""


def _cases(text):
    return [case.strip() for case in text.replace("\n", ";").split(";") if case.strip()]


PARSING_CASES, TABLE_CASES = _cases(PARSING), _cases(TABLES)


def field(number, payload):
    return varint(number << 3 | 2) + varint(len(payload)) + payload


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def _feature(values):
    """None is a Feature of no kind, and () one with no floats."""
    if values is None:
        return b""
    if values and isinstance(values[0], bytes):
        return field(1, b"".join(field(1, value) for value in values))
    if values and isinstance(values[0], int):
        return field(3, field(1, b"".join(map(varint, values))))
    return field(2, field(1, np.float32(values).tobytes()) if values else b"")


def _entries(values):
    return b"".join(field(1, field(1, key.encode()) + field(2, value)) for key, value in values)


def example(**features):
    """A serialized Example, made with no protobuf library."""
    return field(1, _entries((key, _feature(values)) for key, values in features.items()))


def sequence_example(context, **lists):
    encoded = (
        (key, b"".join(field(1, _feature(x)) for x in steps)) for key, steps in lists.items()
    )
    return example(**context) + field(2, _entries(encoded))


_FEATURES = {
    "n": ([3], [-4], [300]),
    "pair": ([1.0, 2.0], ..., ...),
    "word": ([b"a\0"], ..., [b""]),
    "ids": ([-1, 2**40, 0], ..., ...),
    "blank": (None, ..., ...),
    "none": ((), ..., ...),
    "v": ([0.5, 1.5, 2.5, 3.5], ..., [4.5, 5.5]),
    "at": ([7, 1, 4, 0], ..., [2, 3]),
    "rowids": ([0, 2, 2, 2], ..., [1, 1]),
    "lengths": ([1, 0, 3], ..., [2]),
    "splits": ([0, 1, 1, 4], [0], [0, 2]),
    "starts": ([0, 1, 1], ..., [0]),
    "limits": ([1, 1, 4], ..., [2]),
    "halves": ([2, 0], ..., [1]),
    "outer": ([2, 1], ..., [0, 1]),
}
"""Each feature's values in three examples, with an ellipsis where one lacks it."""
EXAMPLES = [
    example(**{key: row[n] for key, row in _FEATURES.items() if row[n] is not ...})
    for n in range(3)
]
SEQUENCES = [
    sequence_example(
        {"n": [1]},
        xy=[[1.0, 2.0], [3.0, 4.0], [5.0, 6.0]],
        words=[[b"a", b"b"], None, [b"c"]],
        tag=[[b"x"]],
        v=[[1.0, 2.0, 3.0], [4.0]],
        lengths=[[2, 1], [0, 1]],
    ),
    sequence_example({}, xy=[[7.0, 8.0]], words=[], v=[[5.0]], lengths=[[1]]),
]


def describe(tf, value):
    """A value as JSON would have it, with its dtypes and shapes."""
    if isinstance(value, dict):
        return {key: describe(tf, item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [describe(tf, item) for item in value]
    if isinstance(value, tf.SparseTensor):
        return ["sparse", *describe(tf, [value.indices, value.values, value.dense_shape])]
    if isinstance(value, tf.RaggedTensor):
        return ["ragged", *describe(tf, [value.row_splits, value.values])]
    if isinstance(value, tf.Tensor):
        return f"{value.dtype.name}{list(value.shape)} {np.asarray(value).tolist()!r}"
    return repr(value)


def evaluate(tf, case, wrap=lambda function: function):
    """What `describe` says of the case's value, or the class of its error."""
    with tempfile.TemporaryDirectory() as folder:

        def written(data):
            Path(folder, "file").write_bytes(data)
            return f"{folder}/file"

        names = {"tf": tf, "np": np, "gzip": gzip, "zlib": zlib, "written": written}
        names |= {"example": example, "EXAMPLES": EXAMPLES, "SEQUENCES": SEQUENCES}
        exec(SETUP, names)
        try:
            return describe(tf, wrap(lambda: eval(case, names))())
        except Exception as error:
            return f"raises {type(error).__name__}"


def tensorflows_answers():
    """What tests/files/make_records.py recorded."""
    return json.loads((Path(__file__).parent / "files/records/answers.json").read_text())
