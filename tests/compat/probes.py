"""Questions for headrace and TensorFlow alike. Run as a script, this asks TensorFlow."""

import functools
import importlib
import inspect
import pickle
import re
import sys
from pathlib import Path

from tests import (
    cluster_graphs,
    graph_files,
    op_table,
    random_control_flow,
    saved_object_cases,
    saved_object_scenarios,
    session_models,
)
from tests.compat import (
    composite_cases,
    dataset_cases,
    queue_cases,
    strategy_cases,
    summary_cases,
    training_graphs,
)
from tests.row_graph import RowGraph, static_shape

all_rows = functools.cache(op_table.all_rows)


def attempt(function):
    """The function's result, or the name and text of what it raised."""
    try:
        return function()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def results(tf, case):
    """A row's values, gradients and static shapes. A part that fails is its error's text."""
    row, dtype = all_rows()[case[0]], case[1]

    def graph(known="shape"):
        return RowGraph(tf.compat.v1, row, dtype, known)

    def values():
        built = graph()
        return [y.dtype.name for y in built.outputs], built.run(built.outputs)

    def gradients():
        built = graph()
        grads = built.gradients()
        return built.run(grads) if grads else []

    def shapes(known):
        return attempt(lambda: [static_shape(y) for y in graph(known).outputs])

    levels = ("shape", "rank") if dtype == row.dtypes[0] else ()
    return attempt(values), attempt(gradients), {known: shapes(known) for known in levels}


def queue_case(tf, question):
    function, argument = question
    return attempt(lambda: getattr(queue_cases, function)(tf.compat.v1, argument))


def graph_file(tf, key):
    row = all_rows()[key]
    return attempt(lambda: graph_files.write_row(tf.compat.v1, row, row.dtypes[0]))


def graph_file_with_switches(tf, key):
    tf.compat.v1.disable_control_flow_v2()
    return graph_file(tf, key)


def file_results(tf, pickled):
    _, file = pickle.loads(pickled)
    return attempt(lambda: graph_files.run_file(tf.compat.v1, file))


def random_program(tf, question):
    seed, switches = question[0], question[1] == "switches"
    if switches:
        tf.compat.v1.disable_control_flow_v2()
    return random_control_flow.written(tf.compat.v1, seed, switches)


def random_program_verdict(tf, question):
    seed, file = question
    return attempt(lambda: bool(random_control_flow.check_file(tf.compat.v1, file, seed)))


def session_model(tf, question):
    return session_models.read(tf.compat.v1, *question)


composite = composite_cases.evaluate
dataset, dataset_graph, dataset_graph_results = (
    dataset_cases.eagerly,
    dataset_cases.write,
    dataset_cases.run,
)
summary_events, summary_meta_graph = summary_cases.events, summary_cases.meta_graph
summary_results = summary_cases.run_meta_graph
classic_devices, partitions = cluster_graphs.classic_devices, cluster_graphs.partitions
train_table, accumulate = cluster_graphs.train_table, cluster_graphs.accumulate
sync_graph, run_sync_graph = cluster_graphs.sync_graph, cluster_graphs.run_sync_graph
training_graph, training_results = training_graphs.write, training_graphs.train


def saved_object(tf, question):
    """What a function of tests/saved_object_cases.py gives for a case in a folder."""
    function, case, folder = question
    return attempt(lambda: getattr(saved_object_cases, function)(tf, case, folder))


def saved_object_scenario(tf, question):
    function, name, folder = question
    return attempt(lambda: getattr(saved_object_scenarios, function)(tf, name, folder))


def image_call(tf, call):
    """The result of a function of `tf.image`, given its name and its arguments."""
    function, arguments = call
    return attempt(lambda: getattr(tf.image, function)(*arguments).numpy())


def strategy(tf, name):
    return strategy_cases.run(tf, name)


def timeline(tf, metadata):
    """The Chrome trace of a serialized RunMetadata, which must have no field that is unknown."""
    message = tf.compat.v1.RunMetadata.FromString(metadata)
    message.DiscardUnknownFields()
    assert message.ByteSize() == len(metadata)
    module = importlib.import_module("tensorflow.python.client.timeline")
    return module.Timeline(message.step_stats).generate_chrome_trace_format(show_memory=True)


def served_results(tf, question):
    """What the default signature of a SavedModel gives for pickled inputs."""
    folder, feeds = question
    loaded = tf.saved_model.load(folder)
    inputs = {name: tf.constant(x) for name, x in pickle.loads(feeds).items()}
    return {name: x.numpy() for name, x in loaded.signatures["serving_default"](**inputs).items()}


def checkpoint_bytes(tf, folder):
    reader = tf.train.load_checkpoint(folder)
    return {x: reader.get_tensor(x).tobytes() for x in reader.get_variable_to_shape_map()}


def signature(tf, path):
    """A public name's parameters and their defaults: None if it has none, and False if absent."""
    try:
        value = functools.reduce(getattr, path.split("."), tf)
    except AttributeError:
        return False
    if not callable(value) or (isinstance(value, type) and issubclass(value, Exception)):
        return None
    try:
        parameters = inspect.signature(value).parameters.values()
    except (TypeError, ValueError):
        return None
    texts = (str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)
    return [re.sub(" at 0x[0-9a-f]+", "", text) for text in texts]  # A default may be a function.


if __name__ == "__main__":
    tensorflow, probe = importlib.import_module("tensorflow"), globals()[sys.argv[1]]
    answers = [probe(tensorflow, question) for question in pickle.load(sys.stdin.buffer)]
    Path(sys.argv[2]).write_bytes(pickle.dumps(answers))
