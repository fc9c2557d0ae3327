"""Writing variables: whole, by rows, by coordinates and by slices."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import headrace.compat.v1 as tf
from tests.variable_kinds import both_kinds, bytes_allocated, started_session

TABLE = np.arange(24, 48).reshape(4, 3, 2)
COMBINERS = {
    "update": lambda old, new: new,
    "add": np.add,
    "sub": np.subtract,
    "mul": np.multiply,
    "div": np.divide,
    "min": np.minimum,
    "max": np.maximum,
}


def scattered(kind, table, places, updates):
    result = table.copy()
    for place, update in zip(places, updates, strict=True):
        result[place] = COMBINERS[kind](result[place], update)
    return result


@both_kinds
@pytest.mark.parametrize("dtype", ["float32", "float16", "int64", "complex64"])
def test_assignments_give_the_new_value(resource, dtype, jit):
    v = tf.Variable(np.array([1, 2], dtype), use_resource=resource)
    session = started_session()
    steps = [
        (tf.assign(v, [5, 6]), [5, 6]),
        (tf.assign_add(v, [1, 2]), [6, 8]),
        (tf.assign_sub(v, [3, 3]), [3, 5]),
        (v.assign(v * 2), [6, 10]),
        (tf.assign_sub(v.assign_add([4, 4]), [1, 2]), [9, 12]),
    ]
    for step, expected in steps:
        assert_array_equal(session.run(step), np.array(expected, dtype), strict=True)
        assert_array_equal(session.run(v), expected)
    assert session.run(v.assign([0, 1], read_value=False)) is None
    assert_array_equal(session.run(v), [0, 1])


@both_kinds
def test_fetched_and_fed_arrays_are_not_the_variable(resource, jit):
    v = tf.Variable([0.0, 0.0], use_resource=resource)
    value, fed = tf.placeholder(tf.float32), np.ones(2, np.float32)
    session = tf.Session()
    fetched = session.run(v.assign(value), {value: fed})
    session.run(tf.scatter_add(v, [0], [5.0]))
    assert fed.tolist() == fetched.tolist() == [1, 1]


@both_kinds
def test_a_value_must_fit(resource, jit):
    v = tf.Variable([1.0, 2.0], use_resource=resource)
    for write in (v.assign, v.assign_add):
        with pytest.raises(ValueError):
            write([1.0, 2.0, 3.0])
        with pytest.raises(ValueError if resource else TypeError):
            write(tf.constant([1, 2]))
    session, value = started_session(), tf.placeholder(tf.float32)
    for write in (v.assign, v.assign_add):
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(write(value), {value: [1.0]})
    assert session.run(v).tolist() == [1, 2]


def test_only_variables_can_be_written():
    with pytest.raises(TypeError, match="must be a variable"):
        tf.assign(tf.constant(1.0), 2.0)


@both_kinds
def test_a_variable_of_open_shape_can_grow(resource, jit):
    v = tf.Variable([1], shape=[None], validate_shape=False, use_resource=resource)
    grow = tf.assign(v, tf.concat([v, [7]], 0), validate_shape=False)
    session = started_session()
    assert [session.run(grow).tolist() for _ in range(2)] == [[1, 7], [1, 7, 7]]


@both_kinds
@pytest.mark.parametrize("dtype", ["float32", "int32"])
def test_scatters(resource, dtype, jit):
    table, updates = TABLE.astype(dtype), (TABLE[:3] % 7 * 7 - 9).astype(dtype)
    tables = {kind: tf.Variable(table, use_resource=resource) for kind in COMBINERS}
    indices = tf.placeholder(tf.int32, [3])
    steps = {k: getattr(tf, f"scatter_{k}")(v, indices, updates) for k, v in tables.items()}
    for kind, result in started_session().run(steps, {indices: [2, 0, 2]}).items():
        expected = scattered(kind, table, [2, 0, 2], updates)
        np.testing.assert_allclose(result, expected, 1e-6, err_msg=kind)


@both_kinds
@pytest.mark.parametrize("dtype", ["float16", "int64"])
def test_scatter_shapes(resource, dtype, jit):
    v = tf.Variable(np.zeros((3, 2), dtype), use_resource=resource)
    session = started_session()
    session.run(tf.scatter_update(v, 1, [1, 2]))
    session.run(tf.scatter_add(v, [[0, 1], [1, 1]], 10))
    session.run(tf.scatter_add(v, np.zeros(0, np.int64), np.zeros((0, 2), dtype)))
    rows = tf.IndexedSlices(tf.constant([[3, 4]], dtype), tf.constant([2]))
    assert session.run(v.scatter_sub(rows)).tolist() == [[10, 10], [31, 32], [-3, -4]]
    with pytest.raises(ValueError):
        tf.scatter_add(v, [0, 1], [[1, 2]])
    with pytest.raises(TypeError):
        v.scatter_add(tf.zeros([3, 2], dtype))


@both_kinds
def test_scattering_strings(resource):
    v = tf.Variable(["a", "b"], use_resource=resource)
    assert started_session().run(tf.scatter_update(v, [1], ["c"])).tolist() == [b"a", b"c"]


@both_kinds
@pytest.mark.parametrize("bad", [3, -1])
def test_an_index_out_of_range_writes_nothing(resource, bad, jit):
    v = tf.Variable(np.ones((3, 3), np.float32), use_resource=resource)
    indices = tf.placeholder(tf.int32, [2])
    session = started_session()
    for step in (tf.scatter_add(v, indices, 1.0), tf.scatter_nd_add(v, [[0, 0], indices], [1, 1])):
        with pytest.raises(tf.errors.InvalidArgumentError, match=f"indices.1. = .*{bad}"):
            session.run(step, {indices: [0, bad]})
    assert_array_equal(session.run(v), 1)


@both_kinds
def test_integers_cannot_be_divided_by_zero(resource, jit):
    v = tf.Variable([6, 8], use_resource=resource)
    with pytest.raises(tf.errors.InvalidArgumentError, match="must not contain 0"):
        started_session().run(tf.scatter_div(v, [0, 1], [2, 0]))


@both_kinds
@pytest.mark.parametrize(
    "indices",
    [
        [[3], [1], [3]],
        [[3, 2], [3, 0], [3, 2]],
        [[[0, 1, 1], [2, 0, 0]]],
        [[0, 1], [1, 1], [2, 2], [0, 1], [3, 0]],
        [2, 1],
    ],
)
def test_scatters_by_coordinates(resource, indices, jit):
    depth = np.shape(indices)[-1]
    places = list(map(tuple, np.reshape(indices, (-1, depth))))
    updates = np.stack([TABLE[place] * 3 - n for n, place in enumerate(places)])
    shaped = updates.reshape(np.shape(indices)[:-1] + TABLE.shape[depth:])
    tables = {kind: tf.Variable(TABLE, use_resource=resource) for kind in ("update", "add", "sub")}
    steps = {k: getattr(tf, f"scatter_nd_{k}")(v, indices, shaped) for k, v in tables.items()}
    for kind, result in started_session().run(steps).items():
        assert_array_equal(result, scattered(kind, TABLE, places, updates), kind)


@both_kinds
def test_extremes_by_coordinates(resource, jit):
    v = tf.Variable([[1, 5], [5, 1]], use_resource=resource)
    session = started_session()
    assert session.run(v.scatter_nd_max([[0, 0], [0, 1]], [3, 3])).tolist() == [[3, 5], [5, 1]]
    assert session.run(v.scatter_nd_min([[1]], [[3, 3]])).tolist() == [[3, 5], [3, 1]]
    for indices, updates in (([[0, 0, 0]], [1]), ([[0]], [1, 2, 3])):
        with pytest.raises(ValueError):
            v.scatter_nd_add(indices, updates)


@both_kinds
@pytest.mark.parametrize(
    "key", [np.s_[1:3], np.s_[-1], np.s_[::-2, None, ..., 1], np.s_[0, 1, 1], np.s_[2:2]]
)
def test_sliced_assignment(resource, key, jit):
    v, expected = tf.Variable(TABLE, use_resource=resource), TABLE.copy()
    expected[key] = -TABLE[key]
    assert_array_equal(started_session().run(v[key].assign(-TABLE[key])), expected)


@both_kinds
def test_other_spellings_of_sliced_assignment(resource, jit):
    v = tf.Variable([1, 2, 3, 4], use_resource=resource)
    session = started_session()
    assert session.run(tf.assign(v[:2], [5, 6])).tolist() == [5, 6, 3, 4]
    odd = tf.strided_slice(v, [1], [4], [2], var=v)
    assert session.run(odd.assign([7, 8])).tolist() == [5, 7, 3, 8]


@both_kinds
def test_sliced_assignment_at_a_fed_position(resource, jit):
    v = tf.Variable(np.zeros((3, 2), np.float32), use_resource=resource)
    row = tf.placeholder(tf.int32, [])
    step, session = v[row].assign([1, 2]), started_session()
    session.run(step, {row: 0})
    assert session.run(step, {row: -1}).tolist() == [[1, 2], [0, 0], [1, 2]]


@both_kinds
def test_writing_a_few_elements_does_not_copy_the_table(resource, jit):
    v = tf.Variable(tf.zeros([10_000, 64]), use_resource=resource)
    step = tf.group(tf.scatter_nd_add(v, [[5, 1], [9, 2]], [1, 1]), v[3:5].assign(tf.ones([2, 64])))
    assert bytes_allocated(step, {}) < 10_000 * 64 * 4 / 4


@both_kinds
def test_count_up_to(resource, jit):
    v = tf.Variable(1, use_resource=resource)
    count, session = tf.count_up_to(v, 3), started_session()
    assert [session.run(count), session.run(count)] == [1, 2]
    with pytest.raises(tf.errors.OutOfRangeError, match="limit of 3"):
        session.run(count)
    assert session.run(v) == 3


def test_batch_scatter_update():
    with tf.Session() as session:
        variable = tf.Variable(tf.zeros([2, 3]))
        delta = tf.IndexedSlices(tf.constant([[1.0], [2.0]]), tf.constant([[2], [0]]))
        session.run(variable.initializer)
        assert session.run(variable.batch_scatter_update(delta)).tolist() == [[0, 0, 1], [2, 0, 0]]
