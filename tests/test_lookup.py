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


def mutable_tables():
    kinds = tf.lookup.experimental
    return {
        "plain": kinds.MutableHashTable(tf.string, tf.float32, [0, 0], name="plain"),
        "dense": kinds.DenseHashTable(tf.string, tf.float32, [0, 0], "", "$", 4, name="dense"),
    }


def test_a_checkpoint_keeps_mutable_tables(tmp_path, eager):
    tables = mutable_tables()
    for table in tables.values():
        table.insert([*"abcde"], np.arange(10).reshape(5, 2))
    path = tf.train.Checkpoint(**tables).write(f"{tmp_path}/saved")
    assert ("dense/.ATTRIBUTES/table-keys", [8, 1]) in tf.train.list_variables(path)
    tables = mutable_tables()
    tables["plain"].insert(["z"], [[1, 1]])
    tf.train.Checkpoint(**tables).read(path).assert_consumed()
    for table in tables.values():
        assert table.lookup(["b", "z"]).numpy().tolist() == [[2, 3], [0, 0]]


def test_a_saver_keeps_mutable_tables(tmp_path):
    tables = mutable_tables().values()
    tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0, checkpoint=False)
    tf.add_n([table.lookup(["b", "z"]) for table in tables], name="found")
    with v1.Session() as session:
        session.run([table.insert(["b"], [[2, 3]]) for table in tables])
        path = v1.train.Saver().save(session, f"{tmp_path}/saved")
    names = [name for name, _ in tf.train.list_variables(path)]
    assert names == ["dense-keys", "dense-values", "plain-keys", "plain-values"]
    with v1.Session() as session:
        v1.train.Saver().restore(session, path)
        assert session.run("found:0").tolist() == [[4, 6], [0, 0]]


def test_a_static_table_tracks_its_file(tmp_path, eager):
    (tmp_path / "words").write_text("a")
    table = tf.lookup.StaticVocabularyTable(from_file(tmp_path / "words"), 1)
    asset = table._trackable_children()["_initializer"]._trackable_children()["_filename"]
    assert tf.io.read_file(asset).numpy() == tf.io.read_file(asset.asset_path).numpy() == b"a"


@pytest.mark.parametrize(
    "op_type",
    [
        f"{start}{kind}HashTable{end}"
        for kind in ("", "Mutable", "MutableDense")
        for start, end in (("", ""), ("", "V2"), ("Anonymous", ""))
    ],
)
def test_every_type_of_table_op(op_type):
    def add(name, op, *inputs, **types):
        attrs = {key: v1.AttrValue(type=dtype.as_datatype_enum) for key, dtype in types.items()}
        return graph_def.node.add(name=name, op=op, input=inputs, attr=attrs)

    for name, value in {"keys": [5, 6], "values": [1, 2], "empty": 0, "deleted": -1}.items():
        tf.constant(value, tf.int64, name=name)
    graph_def, is_old = v1.get_default_graph().as_graph_def(), op_type.endswith("Table")
    is_old, is_static = is_old and "Anon" not in op_type, "Mutable" not in op_type
    end, types = "" if is_old else "V2", {"Tin": tf.int64, "Tout": tf.int64}
    reserved = ["empty", "deleted"][: 2 - is_old] if "Dense" in op_type else []
    for name in ("table", "same"):
        node = add(name, op_type, *reserved, key_dtype=tf.int64, value_dtype=tf.int64)
        if "Anon" not in op_type:
            node.attr["shared_name"].s = b"shared"
    if is_static:
        add(
            "fill", f"InitializeTable{end}", "table", "keys", "values", Tkey=tf.int64, Tval=tf.int64
        )
    else:
        add("fill", f"LookupTableInsert{end}", "table", "keys", "values", **types)
    table = "table" if "Anon" in op_type else "same"
    add("find", f"LookupTableFind{end}", table, "keys", "empty", **types)
    add("size", f"LookupTableSize{end}", table)
    add("all", f"LookupTableExport{end}", table, Tkeys=tf.int64, Tvalues=tf.int64)
    for _ in range(2):  # The second time, it is our own export.
        with tf.Graph().as_default() as graph, v1.Session() as session:
            tf.import_graph_def(graph_def, name="")
            assert graph.get_tensor_by_name("find:0").shape == [2]
            session.run("fill")
            found, size, values = session.run(["find:0", "size:0", "all:1"])
            assert (found.tolist(), size, values.sum()) == ([1, 2], 2, 3)
            graph_def = graph.as_graph_def()


def test_raw_ops_make_a_table_eagerly(eager):
    handle = tf.raw_ops.MutableHashTableV2(key_dtype=tf.string, value_dtype=tf.int32)
    tf.raw_ops.LookupTableInsertV2(table_handle=handle, keys=["a"], values=[1])
    found = tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=["a", "b"], default_value=7)
    assert found.numpy().tolist() == [1, 7]
    with pytest.raises(tf.errors.InvalidArgumentError, match="keys must be string, as in the"):
        tf.raw_ops.LookupTableFindV2(table_handle=handle, keys=[1], default_value=7)
