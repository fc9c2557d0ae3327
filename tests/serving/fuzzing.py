"""Seeded damage to valid requests. For a long run: python -m tests.serving.fuzzing SEEDS"""

import base64
import collections
import json
import random
import sys
import warnings

import numpy as np
from google.protobuf.message import DecodeError

import headrace as tf
from headrace._src.formats import serving_apis as apis
from headrace._src.serving import request_values
from headrace._src.serving.protocols import json_requests, json_text
from tests.serving import sample_models
from tests.serving.endpoints import predict_request

MODEL = sample_models.echo()
SCALARS = {
    "float32": [0, -1, 2.5, 1e-7, 3e38, 1e39, 2**70, float("nan"), float("inf"), -float("inf")],
    "int8": [0, 1, -128, 127],
    "uint64": [0, 7, 2**64 - 1],
    "bool": [True, False],
    "string": ["", "NaN", 'a"\\', "[1,]", "é😀", {"b64": "/wA="}],
}
TOKENS = [
    *(bytes([x]) for x in b'[]{},:"\\-.e01 \n\x00\xff'),
    *rb'[] [1] ,[] ], ,1 null true NaN -Infinity 1e999 "" \ud800 "b64" {"x":1} "inputs":'.split(),
    b"9" * 5000,
]


def nested(rng, scalars, shape):
    return (
        [nested(rng, scalars, shape[1:]) for _ in range(shape[0])] if shape else rng.choice(scalars)
    )


def damaged(rng, data, start=0):
    data = bytearray(data)
    for _ in range(rng.randrange(3)):
        at = rng.randrange(start, len(data) + 1)
        other = rng.randrange(len(data) + 1)
        new = rng.choice([b"", rng.choice(TOKENS), data[other : other + 8], rng.randbytes(1)])
        data[at : at + rng.randrange(3)] = new
    return bytes(data)


def plainly_read(value, dtype):
    """What a tensor's JSON means, by the simplest code. It raises if that is nothing."""
    if type(value) is list:
        rows = [plainly_read(item, dtype) for item in value]
        return np.stack(rows) if rows else np.empty(0, dtype.as_numpy_dtype)
    if dtype == tf.string:
        return np.array(
            base64.b64decode(value["b64"]) if type(value) is dict else value.encode(), object
        )
    if type(value) not in (
        (bool,) if dtype.is_bool else (int,) if dtype.is_integer else (int, float)
    ):
        raise TypeError(value)
    with np.errstate(over="ignore"):
        return np.array(value, dtype.as_numpy_dtype)


def json_predict(rng):
    """Whatever is accepted has the value that Python's own parser gives it."""
    name = rng.choice(list(SCALARS))
    shape = [rng.randrange(4) for _ in range(rng.randrange(4))]
    text = json.dumps(nested(rng, SCALARS[name], shape), indent=rng.choice([None, 1])).encode()
    body = b'{"inputs":{"x":%b}}' % (changed := damaged(rng, text))
    try:
        x = json_requests.read_inputs(json_text.read_request(body), MODEL.signature(name))["x"]
    except tf.errors.InvalidArgumentError:
        assert changed != text
        raise
    # The server is the more lenient about the padding of base64, and about NaN's spelling.
    if changed == text or not (b"b64" in changed or b"Inf" in changed or b"-NaN" in changed):
        expected = plainly_read(json.loads(body)["inputs"]["x"], tf.as_dtype(name))
        np.testing.assert_array_equal(x, expected, strict=True)


def json_rows(rng):
    rows = [{"n": [1, 2], "s_bytes": rng.choice(SCALARS["string"])} for _ in range(2)]
    body = json.dumps({"signature_name": "pair", "instances": rows}).encode()
    request = json_text.read_request(damaged(rng, body))
    json_requests.signature_name(request)
    json_requests.read_inputs(request, MODEL.signature("pair"))


def json_examples(rng):
    def example():
        return {"a": nested(rng, rng.choice(list(SCALARS.values())), [2] * rng.randrange(2))}

    body = json.dumps({"examples": [example(), example()], "context": example()}).encode()
    request_values.read_examples(
        json_requests.read_examples(json_text.read_request(damaged(rng, body)))
    )


def tensor_protos(rng):
    x = rng.choice([1.5, [1, 2], [b"a", b"bc"], [True], np.float16(1), 1j, np.zeros((2, 0))])
    request = predict_request("m", x=x)
    for _ in range(rng.randrange(3)):
        request.inputs["x"].tensor_shape.dim.add(size=rng.choice([-1, 0, 1, 3, 2**31, 2**62]))
    if rng.random() < 0.3:
        request.inputs["x"].dtype = rng.randrange(130)
    request = apis.PredictRequest.FromString(damaged(rng, request.SerializeToString()))
    for array in request_values.read_inputs(request.inputs).values():
        assert array.nbytes <= request_values.MAX_IMPLIED_BYTES + request.ByteSize() * 16


TARGETS = json_predict, json_rows, json_examples, tensor_protos


def fuzz(target, seeds):
    """How many requests were accepted and refused. Any other outcome raises."""
    outcomes = collections.Counter()
    for seed in seeds:
        try:
            target(random.Random(seed))
            outcomes["accepted"] += 1
        except (tf.errors.InvalidArgumentError, DecodeError):
            outcomes["refused"] += 1
        except Exception as error:
            error.add_note(f"{target.__name__}, with seed {seed}")
            raise
    return outcomes


if __name__ == "__main__":
    warnings.simplefilter("error")
    for each in TARGETS:
        print(each.__name__, dict(fuzz(each, range(int(sys.argv[1])))))
