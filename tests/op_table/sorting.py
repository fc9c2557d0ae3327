import numpy as np

from tests.op_table.row import Row, draw
from tests.op_table.shaping import query

TIES = np.float32([[1, 3, 1, 3, 0, 1], [2, 2, 2, 2, 2, 2]])
DTYPES = ("float32", "float64", "float16", "int32", "uint8")


def sorts(tf, x):
    ways = [(-1, "ASCENDING"), (0, "ASCENDING"), (1, "DESCENDING")]
    return [function(x, *way) for function in (tf.sort, tf.argsort) for way in ways]


ROWS = [
    Row("top_k", lambda tf, x: tf.nn.top_k(x, 2), (draw(2, 3, 5),), DTYPES, native=False),
    query(
        "top_k_ties",
        lambda tf, x: [y for k in (0, 1, 4, 6) for y in tf.nn.top_k(x, k)],
        TIES,
        native=False,
    ),
    Row("sort", sorts, (draw(3, 4, 2),), DTYPES, native=False),
    query("sort_ties", sorts, TIES, native=False),
]
