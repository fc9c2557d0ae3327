"""Exporting a model for any target, and running the result in that target's real runtime."""

import importlib.util
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import headrace.compat.v1 as tf
from headrace._src.export import comparing, exporting, sources, targets
from headrace._src.export.model import DEFAULT_SIGNATURE

needs_keras = pytest.mark.skipif(not importlib.util.find_spec("keras"), reason="needs Keras")


class Case(NamedTuple):
    """A small model."""

    build: Callable
    """(*placeholders) to a tensor or a list of them. It may make variables."""
    inputs: list
    """For each input an array, or the shape of random float32s. None in a shape is the batch."""


def exported(source, to, folder, shapes=None, transforms=(), samples=None, **options):
    """The lowered model, and a function for each signature that runs the target's file."""
    target = targets.find(to)
    path = folder / "exported"
    model = exporting.write(source, target, path, shapes or {}, samples, transforms, **options)
    return model, target.load(path, model)


def assert_matches(got, wanted):
    for name, value in wanted.items():
        difference = comparing.difference(name, np.asarray(got[name]), np.asarray(value))
        assert difference.matches, f"{difference}: {_kind(got[name])}, against {_kind(value)}"


def _kind(array):
    return f"{array.dtype} {list(array.shape)}"


def feeds_of(case, batch):
    random = np.random.default_rng(batch)
    return {
        f"x{n}": x
        if isinstance(x, (np.ndarray, np.generic))
        else random.uniform(-1, 1, [batch if dim is None else dim for dim in x]).astype(np.float32)
        for n, x in enumerate(case.inputs)
    }


def source_of(case):
    with tf.Graph().as_default():
        tf.set_random_seed(0)
        inputs = {
            f"x{n}": tf.placeholder(getattr(x, "dtype", tf.float32), getattr(x, "shape", x))
            for n, x in enumerate(case.inputs)
        }
        results = case.build(*inputs.values())
        results = results if isinstance(results, (list, tuple)) else [results]
        session = tf.Session()
        session.run(tf.global_variables_initializer())
    outputs = {f"y{n}": y for n, y in enumerate(results)}
    return sources.open_model(session, inputs=inputs, outputs=outputs)


def check_case(case, to, folder, batches=(3, 1), pin=False, **options):
    """One export must give the original's results at each batch size. Gives the lowered signature.

    With `pin`, the export is for the first batch size alone.
    """
    source, batches = source_of(case), batches[: 1 if pin else None]
    shapes = {name: x.shape for name, x in feeds_of(case, batches[0]).items()} if pin else None
    try:
        model, runs = exported(source, to, folder, shapes, **options)
    except targets.CannotCompareError as error:
        pytest.skip(str(error))
    for feeds in (feeds_of(case, batch) for batch in batches):
        assert_matches(runs[DEFAULT_SIGNATURE](feeds), source[DEFAULT_SIGNATURE].run(feeds))
    return model[DEFAULT_SIGNATURE]
