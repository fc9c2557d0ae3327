"""Lookup tables: eager, in functions and in graphs."""

import codecs

import numpy as np
import pytest

import headrace as tf
from tests import record_cases

ANSWERS = record_cases.tensorflows_answers()
v1 = tf.compat.v1
Pairs = tf.lookup.KeyValueTensorInitializer


def from_file(path):
    index = tf.lookup.TextFileIndex
    return tf.lookup.TextFileInitializer(
        path, tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER
    )


@pytest.mark.parametrize("case", record_cases.TABLE_CASES)
def test_as_tensorflow(case, eager):
    assert record_cases.evaluate(tf, case) == ANSWERS[case]
    if "raises" not in ANSWERS[case] and "listed" not in case:
        traced = record_cases.evaluate(tf, case, tf.function(autograph=False))
        assert traced == ANSWERS[case]


@pytest.mark.parametrize(
    "data",
    [codecs.BOM_UTF8 + b"a\r\nb\r\n", b"a\rb\r", b"a\nb", b"a\r\nb\n\r\n\n"],
    ids=["mark and CRLF", "CR", "no last newline", "empty lines at the end"],
)
def test_vocabularies_as_editors_save_them(data, tmp_path, eager):
    (tmp_path / "words").write_bytes(data)
    table = tf.lookup.StaticHashTable(from_file(tmp_path / "words"), -1)
    assert (table.lookup(["a", "b"]).numpy().tolist(), table.size().numpy()) == ([0, 1], 2)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("a\nb".encode("utf-16"), "is in UTF-16"),
        (b"a\n\nb", "line 2: it is empty"),
        (b"", "is empty"),
    ],
)
def test_a_bad_vocabulary_is_named(data, message, tmp_path, eager):
    (tmp_path / "words").write_bytes(data)
    with pytest.raises(tf.errors.InvalidArgumentError, match=f"words,? {message}"):
        tf.lookup.StaticHashTable(from_file(tmp_path / "words"), -1)


def test_tables_in_a_graph(tmp_path, jit):
    (tmp_path / "words").write_text("a\nb\n")
    words = v1.lookup.StaticVocabularyTable(from_file(tmp_path / "words"), 1)
    weights = v1.lookup.StaticHashTable(Pairs(np.int64([0, 2]), [0.5, 1.5]), 0.0)
    keys = v1.placeholder(tf.string, [None])
    result = weights.lookup(words.lookup(keys)) * 2
    assert result.shape.as_list() == [None]
    assert v1.get_collection("table_initializer") == [words.initializer, weights.initializer]
    [path] = v1.get_collection(v1.GraphKeys.ASSET_FILEPATHS)
    (tmp_path / "words").rename(tmp_path / "moved")
    for _ in range(2):
        with v1.Session() as session:
            with pytest.raises(tf.errors.FailedPreconditionError, match="tables_initializer"):
                session.run(result, {keys: ["a"]})
            for _ in range(2):
                session.run(v1.tables_initializer(), {path: f"{tmp_path}/moved"})
            assert session.run(result, {keys: ["a", "b", "c"]}).tolist() == [1, 0, 3]
            (tmp_path / "other").write_text("b\na\n")
            with pytest.raises(tf.errors.FailedPreconditionError, match="different data"):
                session.run(words.initializer, {path: f"{tmp_path}/other"})


@pytest.mark.parametrize("dense", [False, True])
def test_a_loop_in_a_graph_changes_a_table(dense, jit):
    kinds = tf.lookup.experimental
    arguments = tf.int64, tf.int64, 0
    table = (
        kinds.DenseHashTable(*arguments, -1, -2) if dense else kinds.MutableHashTable(*arguments)
    )

    def count(n):
        with tf.control_dependencies([table.insert(n % 2, table.lookup(n % 2) + n)]):
            return [n + 1]

    loop = tf.while_loop(lambda n: n < 6, count, [tf.constant(0, tf.int64)])
    with v1.Session() as session:
        session.run(loop)
        assert session.run(table.lookup([0, 1, 2])).tolist() == [6, 9, 0]


def test_a_function_uses_a_table_in_program_order(eager, jit):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, 0)

    @tf.function
    def count(words):
        before = table.size()
        for word in words:
            table.insert(word, table[word] + 1)
        table.remove(["b"])
        return before, table.lookup(words)

    words = tf.constant(["a", "b", "a"])
    assert [x.numpy().tolist() for x in count(words)] == [0, [2, 0, 2]]
    tf.random.set_seed(1)
    assert [x.numpy().tolist() for x in count(words)] == [1, [4, 0, 4]]


def test_a_function_may_compute_the_contents(eager):
    @tf.function
    def look_up(keys):
        return tf.lookup.StaticHashTable(Pairs(keys, tf.range(tf.size(keys))), -1).lookup(["y"])

    assert look_up(tf.constant(["x", "y"])).numpy().tolist() == [1]


def test_a_mutable_table_is_a_dict(eager):
    rng, expected = np.random.default_rng(0), {}
    table = tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, [-1, -1])
    for _ in range(60):
        keys, values = rng.integers(0, 40, 6), np.float32(rng.normal(size=(6, 2)))
        if rng.random() < 0.6:
            table.insert(keys, values)
            expected.update(zip(keys.tolist(), values.tolist(), strict=True))
        else:
            table.remove(keys)
            expected = {key: value for key, value in expected.items() if key not in keys}
        found = table.lookup(np.arange(40)).numpy().tolist()
        assert found == [expected.get(key, [-1, -1]) for key in range(40)]
