"""Parsing examples and decoding strings."""

import gzip

import numpy as np
import pytest

import headrace as tf
from headrace._src.formats import example_columns, example_scan
from headrace._src.ops.io import decoding
from tests import record_cases
from tests.record_cases import EXAMPLES, SEQUENCES, example, field, varint

ANSWERS = record_cases.tensorflows_answers()
v1 = tf.compat.v1


@pytest.mark.parametrize("case", record_cases.PARSING_CASES)
def test_as_tensorflow(case, eager):
    assert record_cases.evaluate(tf, case) == ANSWERS[case]
    if "raises" not in ANSWERS[case]:
        traced = record_cases.evaluate(tf, case, tf.function(autograph=False))
        assert traced == ANSWERS[case]


@pytest.mark.parametrize(("shape", "batch"), [([None], [None]), ([3], [3]), ([], [])])
def test_static_shapes(shape, batch):
    features = {
        "pair": tf.io.FixedLenFeature([2], tf.float32),
        "v": tf.io.FixedLenSequenceFeature([2], tf.float32, True),
        "ids": tf.io.VarLenFeature(tf.int64),
        "word": tf.io.RaggedFeature(tf.string),
    }
    tensors = v1.io.parse_example(v1.placeholder(tf.string, shape), features)
    assert tensors["pair"].shape.as_list() == [*batch, 2]
    assert tensors["v"].shape.as_list() == [*batch, None, 2]
    assert tensors["ids"].shape.rank == len(batch) + 1
    assert tensors["word"].shape.as_list() == [*batch, None]


def test_a_placeholder_of_any_rank(jit):
    serialized = v1.placeholder(tf.string)
    features = {"n": tf.io.FixedLenFeature([], tf.int64)}
    many = tf.io.parse_example(serialized, features)["n"] * 2
    single = tf.io.parse_single_example(serialized, features)["n"]
    with v1.Session() as session:
        assert session.run(many, {serialized: EXAMPLES}).tolist() == [6, -8, 600]
        assert session.run([many, single], {serialized: EXAMPLES[0]}) == [6, 3]
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(single, {serialized: EXAMPLES})


def test_errors_name_the_example_and_the_feature(eager):
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"example 1 \(b\), the feature 'pair' is"
    ):
        tf.io.parse_example(EXAMPLES, {"pair": tf.io.FixedLenFeature(2, tf.float32)}, [*"abc"])
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"step 1 of example 0, .* has 1 values"
    ):
        lists = {"v": tf.io.FixedLenSequenceFeature([3], tf.float32)}
        tf.io.parse_sequence_example(SEQUENCES, sequence_features=lists)


def test_decompression_has_a_limit(eager, monkeypatch):
    monkeypatch.setattr(decoding, "MAX_DECOMPRESSED_BYTES", 100)
    with pytest.raises(tf.errors.InvalidArgumentError, match="limit of 100 bytes"):
        tf.io.decode_compressed(gzip.compress(bytes(101)), "GZIP")


KEYS = ["", "a", "a\0", "eight___", "eight___9", "image/object/class/label", "k" * 130, "é"]
DTYPES = [tf.int64, tf.float32, tf.string]


def random_values(rng, dtype, longest):
    count = rng.integers(1, longest)
    if dtype is tf.string:
        return [rng.bytes(rng.choice([0, 3, 127, 128, 20_000 // longest])) for _ in range(count)]
    if dtype is tf.float32:
        return rng.normal(size=count).tolist()
    return (rng.integers(-(2**63), 2**63, count) >> rng.integers(0, 64, count)).tolist()


def random_batch(rng, size):
    """Records, and some of their features to ask for."""
    kinds = {key: DTYPES[rng.integers(3)] for key in KEYS}
    longest = rng.choice([2, 4, 30])

    def record():
        keys = [KEYS[n] for n in rng.permutation(len(KEYS))[: rng.integers(len(KEYS) + 1)]]
        return example(
            **{
                k: random_values(rng, kinds[k], longest) if rng.random() < 0.9 else None
                for k in keys
            }
        )

    asked = [KEYS[n] for n in rng.permutation(len(KEYS))[: rng.integers(1, len(KEYS) + 1)]]
    return [record() for _ in range(size)], tuple((key.encode(), kinds[key]) for key in asked)


def by_protobuf(records, wanted):
    """The columns, from each record by itself."""
    parts = [example_columns.read_examples(example_columns.Batch([x]), wanted) for x in records]
    return [[np.concatenate(x) for x in zip(*one, strict=True)] for one in zip(*parts, strict=True)]


@pytest.mark.parametrize("seed", range(40))
def test_a_scan_finds_what_protobuf_does(seed):
    records, wanted = random_batch(np.random.default_rng(seed), 1 + seed % 12)
    records += [b"", field(1, b"")]
    scanned = example_scan.scan(records, wanted)
    np.testing.assert_equal([list(column) for column in scanned], by_protobuf(records, wanted))


@pytest.mark.parametrize("seed", range(20))
def test_a_scan_of_damaged_records_gives_up_or_agrees(seed):
    rng = np.random.default_rng(seed)
    records, wanted = random_batch(rng, 3)
    for _ in range(40):
        damaged = bytearray(records[1])
        at = rng.integers(min(len(damaged), 60))
        damaged[at : at + rng.choice([1, 1, 2, 10**6])] = rng.bytes(rng.choice([0, 1, 1]))
        batch = [records[0], bytes(damaged), records[2]]
        scanned = example_scan.scan(batch, wanted)
        try:
            expected = by_protobuf(batch, wanted)
        except ValueError:
            expected = None  # A scan does not look inside the features that are not asked for.
        if scanned and expected:
            np.testing.assert_equal([list(column) for column in scanned], expected)


@pytest.mark.parametrize(
    "record",
    [
        example(n=[5]) + example(n=[1, 300]),
        field(1, example(n=[5])[2:] + example(n=[1, 300])[2:]),
        field(1, field(1, field(1, b"n") + field(2, field(3, b"\x08\x01\x08" + varint(300))))),
        field(1, field(1, field(2, field(3, field(1, b"\x01" + varint(300)))) + field(1, b"n"))),
        field(9, b"unknown") + example(n=[1, 300]),
    ],
    ids=["joined", "repeated key", "unpacked", "value first", "unknown field"],
)
@pytest.mark.parametrize("count", [1, 300])
def test_every_encoding_of_an_example(record, count, eager):
    parsed = tf.io.parse_example([record] * count, {"n": tf.io.FixedLenFeature([2], tf.int64)})
    assert parsed["n"].numpy().tolist() == [[1, 300]] * count
