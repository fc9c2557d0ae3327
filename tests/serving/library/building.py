"""Tiny models and cores for the tests of the serving library."""

import time

import numpy as np

import headrace.compat.v1 as tf
from headrace import serving


def save(path, build, main_op=None):
    """`build` gives the inputs and the outputs of the default signature."""
    with tf.Graph().as_default(), tf.Session() as session:
        inputs, outputs = build()
        session.run(tf.global_variables_initializer())
        init = main_op() if main_op else None
        tf.saved_model.simple_save(session, str(path), inputs, outputs, init)
    return path


def save_function(path, function, shape=(None,), dtype=tf.float32):
    def build():
        x = tf.placeholder(dtype, shape)
        return {"x": x}, {"y": function(x)}

    return save(path, build)


def save_adder(path, amount):
    return save_function(path, lambda x: x + tf.Variable(float(amount)))


def config(**models):
    """Each model is a path, or a path and more of its config."""
    entries = []
    for name, model in models.items():
        path, more = model if isinstance(model, tuple) else (model, "")
        platform = "" if "model_platform" in more else 'model_platform: "tensorflow"'
        entries.append(f'config {{ name: "{name}" base_path: "{path}" {platform} {more} }}')
    return f"model_config_list {{ {' '.join(entries)} }}"


def core_of(model, **options):
    options = {"file_system_poll_wait_seconds": 0.02, "enable_model_warmup": False, **options}
    return serving.ServerCore(serving.ServerOptions(model_config=config(m=model), **options))


def answer(core, name="m", **choice):
    """What an adder makes of 0."""
    with core.handle(name, **choice) as handle:
        return serving.result_of(handle.servable.predict({"x": np.zeros(1, "f")}))["y"].item()


def states(manager, name="m"):
    return {status.version: status.state.name for status in manager.statuses(name)}


def eventually(condition):
    due = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < due
        time.sleep(0.005)
