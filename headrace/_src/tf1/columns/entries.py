"""The values of a feature, each with its example and its place in that example."""

from __future__ import annotations

from typing import Any, NamedTuple

import headrace.compat.v1 as tf
from headrace._src.library.sparse.lookups import combine_rows


class Entries(NamedTuple):
    """Vectors with an item for each value.

    The blanks of a dense feature stay, marked in `present`. No shape then depends on a value, so
    the lookups that follow are compiled together with the rest of the step.
    """

    values: Any
    rows: Any
    steps: Any
    """Indices along axis 1, which for a sequence is time."""
    row_count: Any
    step_count: Any
    present: Any = None
    weights: Any = None

    @staticmethod
    def of(tensor: Any, blank: Any = None) -> Entries:
        """From a batch of rank 2 or more. In a dense one, `blank` stands for no value."""
        if isinstance(tensor, tf.SparseTensor):
            rows, steps = (tf.gather(tensor.indices, axis, axis=1) for axis in (0, 1))
            return Entries(tensor.values, rows, steps, *tf.unstack(tensor.dense_shape[:2], 2))
        shape, values = tf.shape(tensor, out_type=tf.int64), tf.reshape(tensor, [-1])
        places = tf.range(tf.size(values, out_type=tf.int64))
        if tensor.shape.rank != 2:
            shape, places = shape[:2], places // tf.reduce_prod(shape[2:])
        row_count, step_count = tf.unstack(shape, 2)
        rows, steps = places // step_count, places % step_count
        present = tf.ones_like(rows, tf.bool) if blank is None else tf.not_equal(values, blank)
        return Entries(values, rows, steps, row_count, step_count, present)

    def with_ids(self, ids: Any) -> Entries:
        """The same entries with these values. A blank gets -1, which every lookup skips."""
        ids = tf.cast(ids, tf.int64)
        if self.present is not None:
            ids = tf.where_v2(self.present, ids, tf.constant(-1, tf.int64))
        return self._replace(values=ids)

    def without_blanks(self) -> Entries:
        if self.present is None:
            return self
        vectors = {name: getattr(self, name) for name in ("values", "rows", "steps", "weights")}
        kept = {k: tf.boolean_mask(x, self.present) for k, x in vectors.items() if x is not None}
        return self._replace(present=None, **kept)

    def as_sparse(self) -> tf.SparseTensor:
        own = self.without_blanks()
        shape = tf.stack([own.row_count, own.step_count])
        return tf.SparseTensor(tf.stack([own.rows, own.steps], 1), own.values, shape)

    def by_step(self) -> Entries:
        """With a row for each step of each example."""
        rows = self.rows * self.step_count + self.steps
        return self._replace(rows=rows, row_count=self.row_count * self.step_count)

    def lengths(self) -> Any:
        """For each example, the number of steps up to its last value."""
        ends = self.steps + 1
        ends = ends if self.present is None else ends * tf.cast(self.present, tf.int64)
        return tf.maximum(tf.unsorted_segment_max(ends, self.rows, self.row_count), 0)

    def look_up(self, table: Any, combiner: str, max_norm: Any = None, is_safe: bool = True) -> Any:
        """For each row, the rows of `table` that its ids pick, combined.

        A safe lookup leaves out negative weights where it would divide by the weights.
        """
        weights = tf.cast(self.values >= 0, table.dtype)
        if self.weights is not None:
            is_pruned = is_safe and combiner != "sum"
            weights *= tf.maximum(self.weights, 0.0) if is_pruned else self.weights
        found = tf.nn.embedding_lookup(table, tf.maximum(self.values, 0), "div", max_norm=max_norm)
        return combine_rows(found, weights, self.rows, self.row_count, combiner)

    def counts(self, id_count: int) -> Any:
        """For each row, the total weight of each id."""
        weights = tf.cast(self.values >= 0, tf.float32)
        weights = weights if self.weights is None else weights * self.weights
        places = tf.stack([self.rows, tf.maximum(self.values, 0)], 1)
        return tf.scatter_nd(places, weights, tf.stack([self.row_count, id_count]))
