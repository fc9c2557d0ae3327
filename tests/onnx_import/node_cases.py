"""ONNX's own test case for each op. `python -m tests.onnx_import.node_cases` prints the tally."""

import collections
import functools
import re
import sys
import warnings

import numpy as np
import onnx
from onnx import numpy_helper

import headrace as tf


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from onnx.backend.test.case import node  # noqa: PLC0415

        return {case.name: case for case in node.collect_testcases(None)}


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def with_constant_integers(model, inputs):
    """The cases feed what real models have as constants, such as axes."""
    changed = onnx.ModelProto.FromString(model.SerializeToString())
    for declared, value in list(zip(model.graph.input, inputs, strict=True))[1:]:
        if isinstance(value, (np.ndarray, np.generic)) and value.dtype.kind == "i":
            changed.graph.initializer.append(numpy_helper.from_array(value, declared.name))
    return changed


def check(case):
    """How the case passed. Raises NotImplementedError if the case is refused."""
    ((inputs, expected),) = case.data_sets
    inputs, verdict = [_array(x) for x in inputs], "passed"
    try:
        module = tf.onnx.load(case.model)
    except NotImplementedError as error:
        if not re.search("depend|rank", str(error)):
            raise
        module = tf.onnx.load(with_constant_integers(case.model, inputs))
        verdict = "passed with constants"
    fed = dict(zip((x.name for x in case.model.graph.input), inputs, strict=True))
    results = module(*(fed[name] for name in module.input_names))
    for name, want in zip(module.output_names, map(_array, expected), strict=True):
        got, want = np.asarray(results[name].numpy()), np.asarray(want)
        if want.dtype.kind in "OU":
            assert got.tolist() == np.char.encode(want.astype(str)).tolist()
            continue
        assert (got.dtype, got.shape) == (want.dtype, want.shape), (got.dtype, got.shape)
        if want.dtype.kind in "biu":
            np.testing.assert_array_equal(got, want)
        else:
            rtol = max(case.rtol, 2**-6) if want.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(got.astype(float), want.astype(float), rtol, case.atol)
    return verdict


def verdict_on(case):
    try:
        return check(case), ""
    except Exception as error:
        why = " ".join(str(error).split())[:300]
        return "refused" if isinstance(error, NotImplementedError) else "wrong", why


def main(*parts):
    tally = collections.Counter()
    for name, case in cases().items():
        if parts and not any(part in name for part in parts):
            continue
        verdict, why = verdict_on(case)
        if not verdict.startswith("passed"):
            print(verdict, name, why)
        tally[verdict] += 1
    print(dict(tally), "of", tally.total())


if __name__ == "__main__":
    main(*sys.argv[1:])
