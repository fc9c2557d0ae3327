import collections
import dataclasses

import numpy as np
import pytest

import headrace as tf

pytestmark = pytest.mark.usefixtures("eager")

Point = collections.namedtuple("Point", "x y")


@dataclasses.dataclass
class Plain:
    value: int


@dataclasses.dataclass
class Masked:
    mask: bool
    value: object

    def __tf_flatten__(self):
        return (self.mask,), (self.value,)

    @classmethod
    def __tf_unflatten__(cls, metadata, components):
        return cls(*metadata, *components)


def test_flatten_sorts_keys_and_stops_at_leaves():
    array = np.zeros(2)
    structure = {"b": [1, (2, None)], "a": Point("text", {3}), "c": Plain(4), "d": range(2)}
    assert tf.nest.flatten(structure) == ["text", {3}, 1, 2, None, Plain(4), 0, 1]
    assert tf.nest.flatten(array)[0] is array
    assert [tf.nest.is_nested(x) for x in ([], {}, "a", {1}, array)] == [1, 1, 0, 0, 0]


def test_packing_keeps_types_and_key_order():
    ordered = collections.OrderedDict(b=0, a=Point(0, [0]))
    packed = tf.nest.pack_sequence_as(ordered, [1, 2, 3])
    assert packed == collections.OrderedDict(b=3, a=Point(1, [2]))
    assert type(packed["a"]) is Point
    counts = tf.nest.map_structure(str, collections.defaultdict(list, a=1))
    assert (counts["a"], counts["new"]) == ("1", [])
    assert tf.nest.map_structure(abs, Masked(True, -1)) == Masked(True, 1)


def test_map_structure_takes_several():
    total = tf.nest.map_structure(lambda a, b: a + b, {"x": [1], "y": 2}, {"y": 20, "x": [10]})
    assert total == {"x": [11], "y": 22}
    assert tf.nest.map_structure(max, [1, 5], (2, 3), check_types=False) == [2, 5]


@pytest.mark.parametrize(
    ("a", "b", "error"),
    [
        ([1, 2], [1], ValueError),
        ([1, [2]], [1, 2], ValueError),
        ({"a": 1}, {"b": 1}, ValueError),
        ([1], (1,), TypeError),
        (Point(1, 2), collections.namedtuple("Other", "x y")(1, 2), TypeError),
    ],
)
def test_structures_that_differ(a, b, error):
    with pytest.raises(error):
        tf.nest.assert_same_structure(a, b)


def test_bad_input():
    with pytest.raises(ValueError):
        tf.nest.pack_sequence_as([0, 0], [1])
    with pytest.raises(TypeError):
        tf.nest.pack_sequence_as([0, 0], "ab")
    with pytest.raises(TypeError):
        tf.nest.flatten({1: 0, "a": 0})


def test_composites_are_leaves_unless_expanded():
    slices = tf.IndexedSlices(tf.constant([1.0]), tf.constant([2]))
    assert tf.nest.flatten([slices]) == [slices]
    [doubled] = tf.nest.map_structure(lambda x: x * 2, [slices], expand_composites=True)
    assert (doubled.values.numpy(), doubled.indices.numpy(), doubled.dense_shape) == (2, 4, None)
