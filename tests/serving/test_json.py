"""Reading requests and writing replies, at every size and under seeded damage."""

import json
import tracemalloc

import numpy as np
import pytest

import headrace as tf
from headrace._src.serving.protocols import json_replies, json_requests, json_tensors, json_text
from tests.serving import fuzzing


@pytest.mark.parametrize("target", fuzzing.TARGETS)
def test_damaged_requests_are_read_rightly_or_refused(target):
    outcomes = fuzzing.fuzz(target, range(500))
    assert min(outcomes["accepted"], outcomes["refused"]) > 50


def test_tensors_that_are_read_in_pieces(monkeypatch):
    monkeypatch.setattr(json_tensors, "_PIECE_BYTES", 2)
    assert fuzzing.fuzz(fuzzing.json_predict, range(500, 1000))["accepted"] > 50


def by_the_contract(value):
    text = f"{value:g}"
    if not np.isfinite(value):
        return json.dumps(float(value))
    if type(value)(text) != value:
        text = f"{value:.{9 if type(value) is np.float32 else 17}g}"
    return text if "." in text or "e" in text else text + ".0"


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_floats_have_six_digits_or_all_of_them(dtype):
    rng = np.random.default_rng(0)
    decades = np.array([float(f"1e{x}") for x in range(-8, 12)], dtype)
    values = [
        rng.standard_normal(1000) * 10.0 ** rng.integers(-7, 9, 1000),
        rng.integers(-(10**6), 10**6, 1000) / 10.0 ** rng.integers(0, 11, 1000),
        rng.integers(1 << 24, size=1000) / 2.0 ** rng.integers(0, 30, 1000),
        *(decades, np.nextafter(decades, 0), np.nextafter(decades, np.inf)),
        [0, -0.0, np.nan, np.inf, -np.inf, 999_999, 999_999.5, 1e-45, 3.4e38],
    ]
    values = np.concatenate(values).astype(dtype)
    texts = json_replies.columns({"y": values}).decode()[len('{"outputs":[') : -2].split(",")
    assert texts == [by_the_contract(x) for x in values]


@pytest.mark.parametrize("shape", [(0,), (3, 0), (20,), (7, 2), (2, 9), (2, 3, 11)])
def test_replies_that_are_written_in_pieces(monkeypatch, shape):
    monkeypatch.setattr(json_replies, "_PIECE", 8)
    a, b = np.arange(np.prod(shape)).reshape(shape), np.arange(shape[0], dtype=np.float16)
    assert json.loads(json_replies.rows({"a": a})) == {"predictions": a.tolist()}
    rows = [{"a": x, "b": y} for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    assert json.loads(json_replies.rows({"a": a, "b": b})) == {"predictions": rows}


@pytest.mark.parametrize(
    ("signature", "template", "item"),
    [
        ("string", '{"inputs":[%s]}', "[]"),
        ("float32", '{"instances":[%s]}', '{"x":1}'),
        ("float32", '{"inputs":[%s]}', "NaN"),
        ("float32", "{%s}", '"a":1'),
    ],
)
def test_too_many_objects_are_refused_before_they_are_made(monkeypatch, signature, template, item):
    monkeypatch.setattr(json_text, "MAX_OBJECTS", 50)
    with pytest.raises(tf.errors.InvalidArgumentError, match="at most 50"):
        read((template % ",".join([item] * 51)).encode(), signature)
    assert read(json.dumps({"inputs": "[{:,NaN" * 99}).encode(), "string")["x"] == b"[{:,NaN" * 99


def read(body, signature):
    request = json_text.read_request(body)
    return json_requests.read_inputs(request, fuzzing.MODEL.signature(signature))


def test_a_numeric_tensor_takes_a_few_times_the_memory_of_its_text():
    body = b'{"instances":[%b]}' % b",".join([b"[[1]]"] * 300_000)
    tracemalloc.start()
    try:
        assert read(body, "int32")["x"].sum() == 300_000
        assert tracemalloc.get_traced_memory()[1] < 6 * len(body)
    finally:
        tracemalloc.stop()
