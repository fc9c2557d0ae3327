"""A row of the op table as a GraphDef, in headrace or in TensorFlow."""

from typing import NamedTuple

from tests.row_graph import RowGraph


class GraphFile(NamedTuple):
    serialized: bytes
    feeds: dict
    fetches: list
    expected: list


def write_row(tf, row, dtype, known="shape"):
    """The row and its gradients, and the values that their writer gives for them."""
    graph = RowGraph(tf, row, dtype, known)
    tensors = graph.outputs + graph.gradients()
    return GraphFile(
        graph.graph.as_graph_def().SerializeToString(),
        {tensor.name: value for tensor, value in graph.feeds.items()},
        [tensor.name for tensor in tensors],
        graph.run(tensors),
    )


def run_file(tf, file):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.import_graph_def(tf.GraphDef.FromString(file.serialized), name="")
        return session.run(file.fetches, file.feeds)
