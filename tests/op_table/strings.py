import numpy as np

from tests.op_table.row import Row, draw


def texts(*items):
    return np.array([x if isinstance(x, bytes) else x.encode() for x in items], object)


WORDS = texts("a b", "", " Héllo,  wörld ", "x,,y,", "12\tfoo.bar", "ΟΔΟΣ😊")
GRID = WORDS.reshape(2, 3)
BROKEN = texts("é", b"\x80a", b"a\xe2\x82", b"\xed\xa0\x80\x01", "")
EVERY_LENGTH = texts(*(np.random.default_rng(n).bytes(n) for n in range(140)))
SPLITS = np.int64([0, 3, 3, 4, 6])
NUMBERS = np.float32([1.5, -np.inf, np.nan, 1e20, -0.0, 1e-5])
PATTERNS = (
    *("a*", r"\b", r"\w+", r"\S\s", "$", "(?i)h[É]|ς", r"[[:upper:]\d]", r"\p{Greek}+", r"[^\PL]"),
    *(r"\Q.\E", "(?U).+", r"\x{e9}|\141", ",{2}", "a{,2}", "[],]"),
)


def row(name, build, *inputs, dtypes=("string",), needs_static=""):
    def flattened(tf, *tensors):
        return tf.nest.flatten(build(tf, *tensors), expand_composites=True)

    return Row(name, flattened, inputs, dtypes, 0, native=False, needs_static=needs_static)


def ragged_row(name, build, *inputs):
    def with_ragged(tf, values, splits, *rest):
        return build(tf, tf.RaggedTensor.from_row_splits(values, splits), *rest)

    return row(name, with_ragged, WORDS, SPLITS, *inputs, needs_static="rank")


def hashes(tf, x):
    return [
        tf.strings.to_hash_bucket(x, 2**63 - 1),
        tf.strings.to_hash_bucket_fast(x, 2**63 - 1),
        tf.strings.to_hash_bucket_strong(x, 1000003, [-5, 2**62]),
    ]


def crosses(tf, x, dense):
    return [
        tf.sparse.cross([dense, x.to_sparse()], separator="+"),
        tf.sparse.cross_hashed([x.to_sparse(), dense]),
        tf.sparse.cross_hashed([x.to_sparse(), x.to_sparse()], 1000, 7),
        tf.ragged.cross([dense, x, x.to_sparse()]),
        tf.ragged.cross_hashed([x, dense], 1000),
    ]


def salted_cross(tf, indices, values, shape, dense):
    sparse = {"indices": [indices], "values": [values], "shapes": [shape]}
    options = {"dense_inputs": [dense], "num_buckets": 1000, "salt": [3, -4]}
    return [tf.raw_ops.SparseCrossHashed(**sparse, **options, strong_hash=s) for s in (True, False)]


ROWS = [
    row("join", lambda tf, x, y: tf.strings.join([x, y, x], "-"), GRID, np.array(b"+", object)),
    row(
        "reduce_join",
        lambda tf, x: [
            tf.strings.reduce_join(x, axis, keep, "-")
            for axis, keep in ((None, False), (-1, True), ([0, 1], False), ([1, 0], True))
        ],
        GRID,
    ),
    row(
        "segment_join",
        lambda tf, x, ids: tf.strings.unsorted_segment_join(x, ids, 3, ":"),
        GRID.T,
        np.int32([2, 0, 2]),
    ),
    row(
        "split",
        lambda tf, x: [
            tf.strings.split(x),
            tf.strings.split(x, ",", 1),
            tf.strings.split(x, "", 1),
        ],
        WORDS,
    ),
    row("split_matrix", lambda tf, x: tf.compat.v2.strings.split(x), GRID, needs_static="rank"),
    row(
        "string_split",
        lambda tf, x: [tf.string_split(x), tf.string_split(x, ", ", False), tf.string_split(x, "")],
        WORDS,
    ),
    row("bytes_split", lambda tf, x: tf.strings.bytes_split(x), WORDS, needs_static="rank"),
    row("ngrams", lambda tf, x: tf.strings.ngrams(x, [1, 2]), GRID, needs_static="shape"),
    ragged_row(
        "ngrams_padded",
        lambda tf, x: [
            tf.strings.ngrams(x, [3, 2], "|", ("<", ">")),
            tf.strings.ngrams(x, 5, "", "P", 1, preserve_short_sequences=True),
        ],
    ),
    ragged_row(
        "ragged",
        lambda tf, x: [
            *(tf.strings.reduce_join(x, axis, separator="-") for axis in (None, 0, 1)),
            tf.strings.join([x, "!"]),
            tf.strings.upper(x),
            tf.compat.v2.strings.split(x),
        ],
    ),
    ragged_row("crosses", crosses, np.int64([[1, -2], [3, 4], [5, 6], [7, 2**40]])),
    row(
        "length", lambda tf, x: [tf.strings.length(x, unit=u) for u in ("BYTE", "UTF8_CHAR")], GRID
    ),
    row(
        "case",
        lambda tf, x: [
            f(x, e) for f in (tf.strings.lower, tf.strings.upper) for e in ("", "utf-8")
        ],
        GRID,
    ),
    row(
        "salted_cross",
        salted_cross,
        *(np.int64([[0, 0], [0, 1], [1, 0]]), np.int64([1, -2, 2**40]), np.int64([2, 2]), GRID),
    ),
    row("strip", lambda tf, x: tf.strings.strip(x), GRID),
    row(
        "substr",
        lambda tf, x, pos, n: [tf.strings.substr(x, pos, n, unit=u) for u in ("BYTE", "UTF8_CHAR")],
        GRID,
        np.int32([-2, 0, 3]),
        np.int32([9, 1, 2]),
    ),
    row(
        "as_string",
        lambda tf, x: [tf.strings.as_string(x), tf.strings.as_string(x, width=7, fill="0")],
        draw(2, 3),
        dtypes=("float32", "float16", "int64", "uint8", "bool", "complex64"),
    ),
    row(
        "as_string_forms",
        lambda tf, x: [
            tf.strings.as_string(x, 2, scientific=True, fill="+"),
            tf.strings.as_string(x, shortest=True, width=8, fill="0"),
        ],
        NUMBERS,
    ),
    row("format", lambda tf, x, y: tf.strings.format("{}: {}", [x, y], summarize=2), GRID, NUMBERS),
    row(
        "to_number",
        lambda tf, x, y: [tf.strings.to_number(x), tf.strings.to_number(y, tf.int64)],
        texts(" 1.5", "-.5e1", "0x1p3", "-inf", "1e99"),
        texts("+7 ", "-9223372036854775808"),
    ),
    row("hashes", hashes, EVERY_LENGTH),
    row("hashes_of_many", hashes, np.repeat(EVERY_LENGTH[::3], 12).reshape(-1, 12)),
    row(
        "fingerprint",
        lambda tf, *xs: [tf.fingerprint(x) for x in xs],
        *(WORDS, GRID, NUMBERS, np.float16([[1, 2]]), np.zeros((2, 0))),
    ),
    row(
        "regex_full_match",
        lambda tf, x, p: [tf.strings.regex_full_match(x, each) for each in (p, r".*\pL", "")],
        GRID,
        np.array(rb"[^a].*", object),
    ),
    row(
        "regex_replace",
        lambda tf, x: [tf.strings.regex_replace(x, p, r"<\0>") for p in PATTERNS],
        np.concatenate([WORDS, BROKEN[:3]]),
    ),
    row(
        "regex_replace_first",
        lambda tf, x, pattern: tf.strings.regex_replace(x, pattern, r"\2\\\1", False),
        GRID,
        np.array(rb"(\w)(,)?", object),
    ),
    row(
        "unicode_decode",
        lambda tf, x: [
            tf.strings.unicode_decode(x, "UTF-8", replace_control_characters=True),
            tf.strings.unicode_decode_with_offsets(x, "UTF-8", "ignore"),
            tf.strings.unicode_split_with_offsets(x, "UTF-8"),
        ],
        BROKEN,
        needs_static="rank",
    ),
    row(
        "unicode_encode",
        lambda tf, x: [tf.strings.unicode_encode(x, e) for e in ("UTF-8", "UTF-16-BE")],
        np.int32([[97, -1, 0x1F60A], [0xD800, 0xE9, 0x110000]]),
        needs_static="rank",
    ),
    row("transcode", lambda tf, x: tf.strings.unicode_transcode(x, "latin1", "UTF-32-BE"), BROKEN),
    row("script", lambda tf, x: tf.strings.unicode_script(x), np.arange(-1, 2**21, 997, np.int32)),
]
