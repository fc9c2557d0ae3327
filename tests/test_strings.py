"""String ops: values that TensorFlow gives, edges and errors."""

import numpy as np
import pytest

import headrace as tf

strings = tf.strings
Invalid = tf.errors.InvalidArgumentError
pytestmark = pytest.mark.usefixtures("eager")


def listed(x):
    return x.to_list() if hasattr(x, "to_list") else np.array(x.numpy(), object).tolist()


@pytest.mark.parametrize("copies", [1, 20])
def test_hashes_are_tensorflows(copies):
    texts = [bytes(range(n)) for n in (0, 3, 7, 16, 32, 64, 65, 200)] * copies
    fast = [397263, 466970, 184225, 750420, 979081, 367243, 373374, 148851]
    legacy = [283899, 166953, 362843, 868653, 632321, 190612, 391444, 144042]
    strong = [117435, 582361, 876562, 144078, 107339, 824100, 312037, 131710]
    assert listed(strings.to_hash_bucket_fast(texts, 10**6)) == fast * copies
    assert listed(strings.to_hash_bucket(texts, 10**6)) == legacy * copies
    assert listed(strings.to_hash_bucket_strong(texts, 10**6, [1, 2])) == strong * copies


def test_crosses():
    words = tf.ragged.constant([["a", "b"], [], ["c"]])
    numbers = tf.constant([[1, 2], [3, 4], [5, 6]])
    crossed = tf.sparse.cross([numbers, words.to_sparse()])
    assert listed(tf.RaggedTensor.from_sparse(crossed)) == [
        [b"a_X_1", b"a_X_2", b"b_X_1", b"b_X_2"],
        [],
        [b"c_X_5", b"c_X_6"],
    ]
    assert listed(tf.ragged.cross([numbers[:, :1], words]))[2] == [b"5_X_c"]
    hashed = tf.sparse.cross_hashed([words.to_sparse(), numbers], 1000)
    assert listed(hashed.values) == [485, 987, 983, 357, 7, 994]
    with pytest.raises(Invalid, match="one number of rows"):
        tf.sparse.cross([words.to_sparse(), numbers[:2]])


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        (lambda: strings.join([["a", "b"], "c"], "-"), [b"a-c", b"b-c"]),
        (lambda: strings.join(["é", b"\xff"], b"\xfe"), b"\xc3\xa9\xfe\xff"),
        (lambda: strings.reduce_join([["a", "b"], ["c", "d"]], [0, 1]), b"acbd"),
        (lambda: strings.reduce_join([["a", "b"], ["c", "d"]]), b"abcd"),
        (lambda: strings.reduce_join(tf.zeros([2, 0], tf.string), 1), [b"", b""]),
        (lambda: strings.unsorted_segment_join(["a", "b", "c"], [1, 0, 1], 3), [b"b", b"ac", b""]),
        (lambda: strings.split(" a  b "), [b"a", b"b"]),
        (lambda: strings.split(["a,,b", ""], ","), [[b"a", b"", b"b"], [b""]]),
        (lambda: strings.split([" a b"], maxsplit=0), [[b" a b"]]),
        (lambda: strings.split([["a b"], [""]]), [[[b"a", b"b"]], [[]]]),
        (lambda: strings.split(tf.zeros([0], tf.string)), []),
        (lambda: strings.bytes_split("é"), [b"\xc3", b"\xa9"]),
        (lambda: strings.ngrams(["a", "b"], 2, pad_values="_"), [b"_ a", b"a b", b"b _"]),
        (lambda: strings.ngrams(["a"], 3, preserve_short_sequences=True), [b"a"]),
        (lambda: strings.length(["é", b"\xff"], "UTF8_CHAR"), [1, 1]),
        (lambda: strings.lower("ÉA"), "Éa".encode()),
        (lambda: strings.substr("héy", [-2, 3], [1, 1], "UTF8_CHAR"), ["é".encode(), b""]),
        (lambda: strings.as_string([1.5, np.inf], 1, width=5, fill="0"), [b"001.5", b"  inf"]),
        (lambda: strings.as_string([True, False]), [b"true", b"false"]),
        (lambda: strings.to_number([" 1e1", "0x10"]), [10.0, 16.0]),
        (lambda: strings.format("<{}>", tf.range(9), summarize=1), b"<[0 ... 8]>"),
        (lambda: strings.format("{}", tf.ragged.constant([["a"], []])), b"[['a'], []]"),
        (lambda: strings.format("{}", [tf.ragged.range([5, 1])], "{}", 1), b"[[0, ..., 4], [0]]"),
        (lambda: strings.unicode_decode(b"a\xe2\x82", "UTF-8"), [97, 0xFFFD]),
        (lambda: strings.unicode_decode(b"\xff\xfea\0", "UTF-16"), [97]),
        (lambda: strings.unicode_decode_with_offsets("é😊a", "UTF-8")[1], [0, 2, 6]),
        (lambda: strings.unicode_split(["éa", ""], "UTF-8"), [["é".encode(), b"a"], []]),
        (lambda: strings.unicode_encode([97, -1], "UTF-16-BE", "ignore"), b"\0a"),
        (lambda: strings.unicode_script([32, 97, 0x3B1, 0x378, -1]), [0, 25, 14, 103, -1]),
        (lambda: tf.fingerprint(tf.zeros([0, 2], tf.string)), []),
        (
            lambda: tf.fingerprint(tf.zeros([1, 0], tf.string)),
            [[79, 64, 144, 47, 59, 106, 225, 154]],
        ),
        (lambda: tf.fingerprint([""]), [[79, 64, 144, 47, 59, 106, 225, 154]]),
    ],
)
def test_values(call, expected):
    assert listed(call()) == expected


@pytest.mark.parametrize(
    ("text", "pattern", "expected"),
    [
        ("baab", "a*", "<>b<aa>b<>"),
        ("ab", "a*?", "<>a<>b<>"),
        ("a\n", "$", "a\n<>"),
        ("a\nb", "(?m)^.", "<a>\n<b>"),
        ("é1٣", r"\w|\d", "é<1>٣"),
        ("\v ", r"\s", "\v< >"),
        ("a!_", "[[:punct:]]+", "a<!_>"),
        ("aΣ1", r"\p{Greek}|\pN", "a<Σ><1>"),
        ("kK\u212ax", "(?i)[^k]", "kK\u212a<x>"),
        ("aBAB", "a(?i)b", "<aB>AB"),
        ("aa", "(?U)a+", "<a><a>"),
        ("a.{,2}", r"\Q.\E{,2}", "a<.{,2}>"),
        ("", r"\B", "<>"),
    ],
)
def test_patterns_mean_what_they_do_in_re2(text, pattern, expected):
    assert listed(strings.regex_replace(text, pattern, r"<\0>")) == expected.encode()


def test_bytes_that_are_not_utf8_match_nothing_and_survive():
    assert listed(strings.regex_replace(b"a\xffb", "[^x]", "-")) == b"-\xff-"


@pytest.mark.parametrize(
    "pattern",
    ["(", ")", "[a", "*", "a**", "a++", "a{1001}", "(?=a)", r"(a)\1", r"\Z", r"\p{Foo}", "[b-a]"],
)
def test_a_pattern_that_re2_refuses(pattern):
    with pytest.raises(Invalid, match="is not valid"):
        strings.regex_full_match("a", tf.constant(pattern))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: strings.join([["a"], ["a", "b"]]), Invalid, "must be equal"),
        (lambda: strings.reduce_join(["a"], 1), Invalid, "axis 1"),
        (lambda: strings.unsorted_segment_join(["a"], [2], 2), Invalid, "segment id 2"),
        (lambda: strings.substr("ab", 3, 1), Invalid, "out of range"),
        (lambda: strings.to_number("1_0"), Invalid, "cannot convert"),
        (lambda: strings.to_number("2147483648", tf.int32), Invalid, "cannot convert"),
        (lambda: strings.as_string(1, precision=2), Invalid, "do not apply"),
        (lambda: strings.as_string(1.0, width=2**40), Invalid, "at most"),
        (lambda: strings.to_hash_bucket_fast("a", 0), Invalid, "must be positive"),
        (lambda: strings.unicode_decode(b"\xff", "UTF-8", "strict"), Invalid, "well-formed"),
        (lambda: strings.unicode_decode("a", "zlib"), Invalid, "no encoding"),
        (lambda: strings.unicode_encode([0xD800], "UTF-8", "strict"), Invalid, "not a Unicode"),
        (lambda: strings.regex_full_match("a", r"\C"), NotImplementedError, "one byte"),
        (lambda: strings.ngrams(["a"], 0), ValueError, "must be positive"),
        (lambda: strings.format("{} {}", [1]), ValueError, "2 placeholders"),
        (lambda: tf.fingerprint([1], "md5"), Invalid, "farmhash64"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()
