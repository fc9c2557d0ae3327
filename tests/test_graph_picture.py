"""The picture that a graph shows of itself in a notebook."""

import itertools
from xml.etree import ElementTree

import numpy as np

import headrace
import headrace.compat.v1 as tf
from headrace._src.summary import layout
from headrace._src.summary.outline import MAX_BOXES, outline
from tests import summary_programs


def texts(shown):
    picture = ElementTree.fromstring(shown._repr_svg_())
    return [text.text for text in picture.iterfind(".//{*}text")]


def arrows(graph):
    return {(source.name, box.name) for box in outline(graph).linked for source in box.sources}


def test_scopes_are_boxes_and_lone_ops_show_their_shapes():
    x = tf.placeholder(tf.float32, [None, 3], "x")
    weights = tf.Variable(tf.ones([3, 2]), name="weights")
    with tf.name_scope("layer"):
        tf.nn.relu(tf.nn.relu(x) + 1) @ weights
    graph = tf.get_default_graph()
    assert arrows(graph) == {("x", "layer"), ("weights", "layer")}
    assert {"Placeholder [?, 3]", "Variable [3, 2]", "layer"} < set(texts(graph))


def test_what_touches_every_layer_stands_aside():
    x = tf.placeholder(tf.float32, [1], "x")
    for name in "abcdef":
        with tf.name_scope(name):
            x = tf.tanh(x * tf.Variable(1.0))
    tf.train.GradientDescentOptimizer(0.1).minimize(x)
    graph = tf.get_default_graph()
    assert arrows(graph) == set(itertools.pairwise("xabcdef"))
    assert {box.name for box in outline(graph).aside} == {"gradients", "GradientDescent"}


def test_a_scope_around_everything_is_opened():
    with tf.name_scope("model"):
        summary_programs.v1_graph(tf)
    graph = tf.get_default_graph()
    assert {("input", "layer"), ("layer", "cost")} < arrows(graph)
    assert texts(graph)[0].endswith(" in model/")


def test_a_big_graph_has_few_boxes():
    x = tf.placeholder(tf.float32, name="x")
    for _ in range(500):
        x = tf.tanh(tf.exp(x))
    graph = tf.get_default_graph()
    assert arrows(graph) == {("x", "Exp*"), ("Exp*", "Tanh*")}
    for number in range(200):
        x = tf.exp(x, name=f"{number}th")
    assert texts(graph)[0] == f"Graph: 1,201 ops, of which {203 - MAX_BOXES} are not drawn"


def test_boxes_never_overlap_and_arrows_point_down():
    random, tensors = np.random.default_rng(0), [tf.placeholder(tf.float32)]
    for _ in range(60):
        with tf.name_scope(f"s{random.integers(40)}/"):
            tensors.append(tensors[random.integers(len(tensors))] + tensors[-1])
    places, routes = layout.arrange(outline(tf.get_default_graph()).linked, lambda box: 50)
    assert len(routes) > 20
    assert all(b.row == a.row + 1 for route in routes for a, b in itertools.pairwise(route))
    for a, b in itertools.combinations({*places.values(), *itertools.chain(*routes)}, 2):
        assert a.row != b.row or abs(a.x - b.x) > (a.width + b.width) / 2


def test_a_concrete_function_shows_its_graph_and_names_stay_text(eager):
    def function(x):
        with headrace.name_scope("a>b"):
            return x + 1

    function.__name__ = '<script>&"\0'
    concrete = headrace.function(function, autograph=False).get_concrete_function(tf.TensorSpec([]))
    assert texts(concrete) == texts(concrete.graph)
    assert texts(concrete)[0] == '<script>&"?: 3 ops'
    assert "a>b" in texts(concrete)


def test_an_empty_graph():
    assert texts(tf.Graph()) == ["Graph: 0 ops"]
