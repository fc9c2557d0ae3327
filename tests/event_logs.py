"""Reading back what was written for TensorBoard."""

import headrace.compat.v1 as tf


def events_in(folder):
    paths = sorted(folder.glob("events.out.tfevents.*"))
    return [event for path in paths for event in tf.train.summary_iterator(path)]


def values_in(folder):
    """Pairs of a step and a Summary's value."""
    return [(event.step, value) for event in events_in(folder) for value in event.summary.value]


def tensors_in(folder):
    """The step, the tag and the contents of each TF2 summary."""
    return [(step, x.tag, tf.make_ndarray(x.tensor).tolist()) for step, x in values_in(folder)]
