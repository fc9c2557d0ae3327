"""Feature columns. tests/compat/test_estimators.py checks the same against TensorFlow 1.15."""

import copy

import numpy as np
import pytest

import headrace
import headrace.compat.v1 as tf

fc, old = tf.feature_column, tf.contrib.layers
N = fc.numeric_column("n", 2)
BUCKETS = fc.bucketized_column(N, [0, 1])
WORDS = fc.categorical_column_with_vocabulary_list("s", ["a", "b"])
IDS = fc.categorical_column_with_identity("i", 3)
WEIGHTED = fc.weighted_categorical_column(IDS, "w")
TABLE = tf.constant_initializer([[1], [10], [100]])
DENSE = {"n": [[1, -1], [0.5, 2]], "s": [["b", "z"], ["", ""]], "i": [[1, 2], [2, -1]]}
DENSE["w"] = [[3.0, 4], [2, 0]]


def features(sparse=""):
    def as_sparse(x, blank):
        at = np.argwhere(x != blank)
        return tf.SparseTensor(at, x[x != blank].tolist(), x.shape)

    blanks = {"s": "", "i": -1, "w": 0}
    return DENSE | {key: as_sparse(np.array(DENSE[key]), blanks[key]) for key in sparse}


def run(fetches):
    with tf.Session() as session:
        session.run([tf.global_variables_initializer(), tf.tables_initializer()])
        return session.run(fetches)


def names():
    return [variable.op.name for variable in tf.global_variables()]


@pytest.mark.parametrize("sparse", ["", "siw", "i"])
def test_values(sparse):
    def embedded(column, combiner, **more):
        return fc.embedding_column(column, 1, combiner, TABLE, **more)

    others = fc.categorical_column_with_vocabulary_list("s", ["a", "b"], num_oov_buckets=1)
    expected = {
        fc.numeric_column("n", 2, normalizer_fn=lambda x: x * 2): [[2, -2], [1, 4]],
        BUCKETS: [[0, 0, 1, 1, 0, 0], [0, 1, 0, 0, 0, 1]],
        fc.indicator_column(BUCKETS): [[0, 0, 1, 1, 0, 0], [0, 1, 0, 0, 0, 1]],
        fc.indicator_column(WORDS): [[0, 1], [0, 0]],
        fc.indicator_column(others): [[0, 1, 1], [0, 0, 0]],
        fc.indicator_column(WEIGHTED): [[0, 3, 4], [0, 0, 2]],
        fc.indicator_column(fc.categorical_column_with_identity("i", 2, 0)): [[1, 1], [1, 0]],
        embedded(IDS, "mean"): [[55], [100]],
        embedded(IDS, "sum", max_norm=20): [[30], [20]],
        embedded(WEIGHTED, "sqrtn"): [[86], [100]],
        embedded(others, "sum"): [[110], [0]],
        old.one_hot_column(old.sparse_column_with_integerized_feature("i", 2)): [[1, 1], [1, 0]],
    }
    given = features(sparse)
    found = run([fc.input_layer(given, [copy.deepcopy(column)]) for column in expected])
    for column, value in zip(expected, found, strict=True):
        np.testing.assert_allclose(value, expected[column], 1e-6, err_msg=column.name)


def test_hashes_are_tensorflows():
    words, ids = (
        old.sparse_column_with_keys("s", "bz"),
        old.sparse_column_with_integerized_feature("i", 3),
    )
    columns = [
        fc.categorical_column_with_hash_bucket("s", 100),
        fc.categorical_column_with_hash_bucket("i", 100, tf.int64),
        fc.crossed_column(["s", IDS], 100),
        old.crossed_column([words, ids], 100),
    ]
    found = run([fc.input_layer(features("si"), fc.indicator_column(x)) for x in columns])
    assert [np.flatnonzero(rows[0]).tolist() for rows in found] == [
        [22, 37],
        [49, 59],
        [0, 43, 57, 83],
        [10, 34, 59, 87],
    ]


def test_a_vocabulary_file_in_eager_mode(tmp_path, eager):
    (tmp_path / "words").write_bytes(b"z\r\nb\r\nq")
    column = headrace.feature_column.categorical_column_with_vocabulary_file(
        "s", tmp_path / "words"
    )
    counts = fc.input_layer(features(), [fc.indicator_column(column)])
    assert counts.numpy().tolist() == [[1, 1, 0], [0, 0, 0]]


def test_names_of_variables():
    shared = fc.shared_embedding_columns([IDS, fc.categorical_column_with_identity("j", 3)], 2)
    given, made = features() | {"j": [0, 1]}, {}
    assert fc.input_layer(given, [*shared, fc.embedding_column(WORDS, 2), N]).shape == (2, 8)
    fc.linear_model(given, [WEIGHTED, N], 3, cols_to_vars=made)
    fc.linear_model(given, [N])
    old.weighted_sum_from_feature_columns(given, [old.real_valued_column("n", 2)], 1)
    assert names() == [
        "input_layer/i_j_shared_embedding/embedding_weights",
        "input_layer/s_embedding/embedding_weights",
        "linear_model/i_weighted_by_w/weights",
        "linear_model/n/weights",
        "linear_model/bias_weights",
        "linear_model_1/n_1/weights",
        "linear_model_1/bias_weights",
        "weighted_sum_from_feature_columns/n/weight",
        "weighted_sum_from_feature_columns/bias_weight",
    ]
    assert [x[0].shape for x in made.values()] == [(3, 3), (2, 3), (3,)]


def test_a_linear_model():
    with tf.variable_scope("", custom_getter=lambda getter, *a, **k: getter(*a, **k) + 1):
        total = fc.linear_model(features(), [WEIGHTED, N, BUCKETS, WORDS])
    assert run(total).tolist() == [[7 + 0 + 2 + 1 + 1], [2 + 2.5 + 2 + 0 + 1]]


@pytest.mark.parametrize("sparse", ["w", "iw"])
def test_sequences(sparse):
    ids = fc.embedding_column(fc.sequence_categorical_column_with_identity("i", 3), 1, "sum", TABLE)
    columns = [ids, fc.sequence_numeric_column("w", default_value=9)]
    values, lengths = run(tf.contrib.feature_column.sequence_input_layer(features(sparse), columns))
    assert values.tolist() == [[[10, 3], [100, 4]], [[100, 2], [0, 9]]]
    assert lengths.tolist() == [2, 1]
    assert names() == ["sequence_input_layer/i_embedding/embedding_weights"]


def test_the_spec_for_parsing():
    columns = [fc.crossed_column(["t", BUCKETS], 5), WEIGHTED, fc.numeric_column("d", 2, 7)]
    assert tf.estimator.classifier_parse_example_spec(columns, "y") == {
        "t": tf.VarLenFeature(tf.string),
        "n": tf.FixedLenFeature((2,), tf.float32),
        "i": tf.VarLenFeature(tf.int64),
        "w": tf.VarLenFeature(tf.float32),
        "d": tf.FixedLenFeature((2,), tf.float32, (7, 7)),
        "y": tf.FixedLenFeature((1,), tf.int64),
    }


def test_an_id_out_of_range():
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"'i' must be in \[0, 3\)"):
        run(fc.linear_model({"i": [0, 3]}, [IDS]))


@pytest.mark.parametrize(
    ("action", "words"),
    [
        (lambda: fc.input_layer(DENSE, [WORDS]), "Wrap it"),
        (lambda: fc.input_layer(DENSE, [N, N]), "repeat"),
        (lambda: fc.input_layer({}, [N]), "not in features"),
        (lambda: fc.input_layer(DENSE, [fc.sequence_numeric_column("w")]), "sequence"),
        (lambda: fc.linear_model({"s": [1]}, [WORDS]), "is int32"),
        (lambda: fc.bucketized_column(N, [1, 1]), "sorted"),
        (lambda: fc.numeric_column("n", 2, [1, 2, 3]), "default"),
        (lambda: fc.categorical_column_with_vocabulary_list("s", "aa"), "duplicates"),
        (lambda: fc.categorical_column_with_vocabulary_list("s", []), "positive"),
        (lambda: fc.crossed_column(["s", N], 3), "CategoricalColumn"),
        (lambda: fc.make_parse_example_spec([N, fc.numeric_column("n")]), "both"),
    ],
)
def test_mistakes(action, words):
    with pytest.raises(ValueError, match=words):
        action()


def test_blocks_of_ids_and_empty_batches():
    column, ids = fc.indicator_column(IDS), tf.placeholder(tf.int32)
    counts = fc.input_layer({"i": ids}, [column])
    with tf.Session():
        assert counts.eval({ids: [[[0, 0], [1, -1]], [[2, 2], [2, 2]]]}).tolist() == [
            [2, 1, 0],
            [0, 0, 4],
        ]
        assert counts.eval({ids: [2]}).tolist() == [[0, 0, 1]]
        assert counts.eval({ids: np.zeros([2, 0])}).tolist() == [[0, 0, 0]] * 2
        assert counts.eval({ids: np.zeros([0, 2])}).shape == (0, 3)


@pytest.mark.parametrize(("is_safe", "expected"), [(True, 10), (False, (30 - 100) / 2)])
def test_only_a_safe_lookup_leaves_out_negative_weights(is_safe, expected):
    options = {"initializer": TABLE, "use_safe_embedding_lookup": is_safe}
    columns = [fc.embedding_column(WEIGHTED, 1, **options)]
    columns += fc.shared_embedding_columns([WEIGHTED], 1, **options)
    found = fc.input_layer({"i": [[1, 2]], "w": [[3.0, -1.0]]}, columns)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run(found).tolist() == [[expected] * 2]
