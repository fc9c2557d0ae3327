"""tf.contrib.training, lookup and data."""

import contextlib

import numpy as np
import pytest

import headrace.compat.v1 as tf

training, lookup, data = tf.contrib.training, tf.contrib.lookup, tf.contrib.data


def hparams():
    return training.HParams(a=1, f=0.5, s="x", b=True, sizes=[1, 2], n=None)


def test_hparams_are_overridden_in_their_own_types():
    found = hparams().parse("a=2,f=1,s=/a b=c,b=0, sizes=[3, 4],").parse_json('{"n": "z"}')
    assert str(found) == "a=2,f=1.0,s=/a b=c,b=False,sizes=[3, 4],n=z"
    found.del_hparam("n")
    assert ("n" in found, found.get("n", 3), found.get("a", 3)) == (False, 3, 2)
    assert training.HParams(found.to_proto()).values() == found.values()
    assert hparams().parse_json(found.to_json()).values() == {**found.values(), "n": None}
    assert training.parse_values("a[1]=2,a[0]=3,z=4", {"a": int}, True) == {"a": {1: 2, 0: 3}}
    stored = training.HParams(bl=[False]).to_proto().SerializeToString()
    assert stored == b"\n\x0b\n\x02bl\x12\x05B\x03\n\x01\x00"


@pytest.mark.parametrize(
    "text", ["a=1.5", "z=1", "sizes=3", "a=[1]", "sizes[0]=3", "a=1,a=2", "b=yes", "s=a[1]", " a=2"]
)
def test_bad_hparams_text(text):
    with pytest.raises(ValueError, match=r"hyperparameter|more than one|name=value"):
        hparams().parse(text)


@pytest.mark.parametrize(("name", "value"), [("a", 1.0), ("f", True), ("s", 1), ("b", 1)])
def test_an_hparam_keeps_its_type(name, value):
    with pytest.raises(ValueError, match=f"hyperparameter {name} is a"):
        hparams().set_hparam(name, value)


def test_training_and_evaluating(tmp_path):
    x = tf.Variable(8.0)
    optimizer, clip = tf.train.GradientDescentOptimizer(1), training.clip_gradient_norms_fn(2)
    step = training.create_train_op(x * x, optimizer, transform_grads_fn=clip)
    assert training.train(step, str(tmp_path), hooks=[tf.train.StopAtStepHook(3)]) == 16

    tf.reset_default_graph()
    x = tf.Variable(0.0)
    tf.summary.scalar("x", x)
    hooks = [training.StopAfterNEvalsHook(2), training.SummaryAtEndHook(str(tmp_path / "eval"))]
    options = {"eval_ops": x, "final_ops": [x, training.get_or_create_eval_step()], "hooks": hooks}
    folder = str(tmp_path)
    assert training.evaluate_repeatedly(folder, max_number_of_evaluations=1, **options) == [2, 2]
    assert training.evaluate_once(training.wait_for_new_checkpoint(folder), **options) == [2, 2]
    tf.summary.FileWriterCache.clear()
    events = tf.train.summary_iterator(str(next((tmp_path / "eval").iterdir())))
    assert [(e.step, v.simple_value) for e in events for v in e.summary.value] == [(3, 2)] * 2


def test_buckets_by_length():
    length = tf.data.Dataset.from_tensor_slices([1, 5, 2, 3, 9]).make_one_shot_iterator().get_next()
    options = {"dynamic_pad": True, "allow_smaller_final_batch": True, "keep_input": length < 9}
    batch = training.bucket_by_sequence_length(length, {"x": tf.ones([length])}, 2, [3], **options)
    found = []
    with tf.train.MonitoredSession() as session:
        while True:
            lengths, values = session.run(batch)
            found.append((lengths.tolist(), values["x"].shape))
    assert sorted(found) == [([1, 2], (2, 2)), ([5, 3], (2, 5))]


def test_variables_go_to_the_least_loaded_server():
    strategy = training.GreedyLoadBalancingStrategy(2, training.byte_size_load_fn)
    with tf.device(tf.train.replica_device_setter(2, ps_strategy=strategy)):
        devices = [tf.Variable(tf.zeros([size])).device for size in (9, 1, 1, 20, 1)]
    assert [device[-1] for device in devices] == list("01110")


def test_vocabulary_tables(tmp_path):
    (path := tmp_path / "words").write_text("a\nb\n")
    words, strong = tf.constant(["b", "z"]), lookup.StrongHashSpec((1, 2))
    found = [
        lookup.index_table_from_file(str(path), default_value=7).lookup(words),
        lookup.index_table_from_tensor(mapping=["a", "b"], num_oov_buckets=1).lookup(words),
        lookup.index_table_from_tensor([5, 6], dtype=tf.int32).lookup(tf.constant([6, 0])),
        lookup.index_to_string_table_from_file(str(path)).lookup(tf.constant([1, 2], tf.int64)),
        lookup.index_to_string(lookup.string_to_index(words, ["b"]), ["c"], "?"),
        lookup.IdTableWithHashBuckets(None, 99, strong).lookup(words)
        - tf.string_to_hash_bucket_strong(words, 99, (1, 2)),
    ]
    with tf.Session() as session:
        session.run(tf.tables_initializer())
        values = [x.tolist() for x in session.run(found)]
    assert values == [[1, 7], [1, 2], [1, -1], [b"b", b"UNK"], [b"c", b"?"], [0, 0]]


SUM = data.Reducer(lambda key: key * 100, lambda total, x: total + x, lambda total: -total)


@pytest.mark.parametrize(
    ("transformation", "expected"),
    [
        (data.batch_and_drop_remainder(2), [[0, 1], [2, 3]]),
        (data.padded_batch_and_drop_remainder(3, []), [[0, 1, 2]]),
        (data.map_and_batch(lambda x: -x, 3), [[0, -1, -2], [-3, -4]]),
        (data.sliding_window_batch(3, window_shift=2), [[0, 1, 2], [2, 3, 4]]),
        (data.parallel_interleave(tf.data.Dataset.range, 1), [0, 0, 1, 0, 1, 2, 0, 1, 2, 3]),
        (data.assert_element_shape([]), [0, 1, 2, 3, 4]),
        (data.group_by_reducer(lambda x: x % 2, SUM), [-6, -104]),
    ],
)
def test_dataset_transformations(transformation, expected):
    element = tf.data.Dataset.range(5).apply(transformation).make_one_shot_iterator().get_next()
    found = []
    with tf.Session() as session, contextlib.suppress(tf.errors.OutOfRangeError):
        while True:
            found.append(np.array(session.run(element)).tolist())
    assert found == expected


def test_the_asserted_shapes_of_a_nest_may_be_lists():
    unknown = tf.data.Dataset.from_generator(list, (tf.int32, {"a": tf.int32}))
    known = unknown.apply(data.assert_element_shape(([2], {"a": [1, 3]})))
    assert tf.data.get_output_shapes(known) == ([2], {"a": [1, 3]})
