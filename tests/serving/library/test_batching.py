import random
import time
from concurrent.futures import Future

import numpy as np
import pytest

import headrace as tf
from headrace import errors, serving

ANY = tf.TensorSpec(None, tf.int32)
NEVER = 10**9
"""A timeout, so that only a full batch, or draining, runs anything."""


def model_of(function, runs):
    def run(x):
        runs.append(x.shape)
        if (x < 0).any():
            raise errors.InvalidArgumentError(None, None, "negative")
        return {"y": function(x)}

    signature = serving.Signature.of(run, {"x": ANY}, {"y": ANY}, is_batchable=True)
    return serving.Model({"serving_default": signature})


def batched(requests, function=lambda x: x * 2, **options):
    """Each request's result or error, and the shapes that were run."""
    runs = []
    options = serving.BatchingOptions(batch_timeout_micros=NEVER, num_batch_threads=1, **options)
    with serving.Batcher(options) as batcher:
        model = batcher.add(model_of(function, runs))
        futures = [model.predict({"x": x}) for x in requests]
    return [str(x.exception(30) or "") or x.result()["y"].tolist() for x in futures], runs


SPLIT = {"enable_large_batch_splitting": True, "max_execution_batch_size": 2}
PAD = {"pad_variable_length_inputs": True}


@pytest.mark.parametrize(
    ("requests", "options", "results", "runs"),
    [
        ([[1], [2, 3]], {}, [[2], [4, 6]], [(3,)]),
        ([[1], [2, 3], [4]], {"max_batch_size": 3}, [[2], [4, 6], [8]], [(3,), (1,)]),
        ([[1], [2, 3]], {"allowed_batch_sizes": [2, 4, 1000]}, [[2], [4, 6]], [(4,)]),
        ([[[1]], [[2, 3]]], {}, [[[2]], [[4, 6]]], [(1, 1), (1, 2)]),
        ([[[1]], [[2, 3]]], PAD, [[[2, 0]], [[4, 6]]], [(2, 2)]),
        ([[1, 2, 3], [4]], SPLIT, [[2, 4, 6], [8]], [(2,), (2,)]),
        ([[1, 2, 3]], {"max_batch_size": 2}, [[2, 4, 6]], [(3,)]),
        ([1, 2], {}, [2, 4], [(), ()]),
        ([[1], [2], [-1], [3]], {}, [[2], [4], "negative", [6]], [(4,), (2,), (2,), (1,), (1,)]),
        ([[1, 2, -1], [4]], SPLIT, ["negative", [8]], [(2,), (2,), (1,), (1,)]),
    ],
)
def test_requests_share_batches(requests, options, results, runs):
    assert batched(requests, **options) == (results, runs)


@pytest.mark.parametrize("options", [{}, SPLIT, {"allowed_batch_sizes": [1000]}])
def test_results_without_rows_come_from_each_request_alone(options):
    assert batched([[1, 2, 3], [4]], np.sum, **options)[0] == [6, 4]


def test_a_batch_is_not_padded_out_of_proportion():
    requests = [np.ones((1, 1, 3000), np.int32), np.ones((1, 3000, 1), np.int32)]
    assert batched(requests, **PAD)[1] == [(1, 1, 3000), (1, 3000, 1)]


def test_any_requests_get_their_own_results():
    rng = random.Random(0)
    for _ in range(40):
        requests = [[rng.randrange(-1, 20) for _ in range(rng.randrange(1, 9))] for _ in range(9)]
        options = rng.choice([SPLIT, {"max_batch_size": 6, "allowed_batch_sizes": [2, 6]}])
        expected = ["negative" if -1 in x else [2 * n for n in x] for x in requests]
        assert batched(requests, max_enqueued_batches=99, **options)[0] == expected


def test_a_full_queue_sheds_load_and_expired_requests_are_not_run():
    runs, gate = [], Future()
    options = serving.BatchingOptions(max_batch_size=1, max_enqueued_batches=3, num_batch_threads=1)
    with serving.Batcher(options) as batcher:
        slow = batcher.add(model_of(lambda x: gate.result(30), []))
        model = batcher.add(model_of(lambda x: x, runs))
        slow.predict({"x": [0]})
        deadline = time.monotonic() + 0.3
        late = [model.predict({"x": [[1]]}, deadline=deadline) for _ in range(3)]
        with pytest.raises(errors.UnavailableError, match="is full"):
            model.predict({"x": [1]})
        time.sleep(max(deadline - time.monotonic(), 0) + 0.001)
        cancelled, fresh = model.predict({"x": [[1]]}), model.predict({"x": [7]})
        cancelled.cancel()
        gate.set_result([0])
        assert fresh.result(30)["y"] == 7
    assert {type(future.exception()) for future in late} == {errors.DeadlineExceededError}
    assert runs == [(1,)]


def test_a_batch_that_does_not_fill_runs_at_its_timeout():
    with serving.Batcher(serving.BatchingOptions(batch_timeout_micros=1000)) as batcher:
        assert batcher.add(model_of(abs, [])).predict({"x": [1]}).result(30)["y"] == 1


def test_a_model_may_answer_later():
    later = Future()
    model = serving.Model({"later": serving.Signature.of(lambda x: later, {"x": ANY}, {"y": ANY})})
    result = model.predict({"x": 1}, "later")
    later.set_result({"y": 5})
    assert result.result(0) == {"y": 5}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("max_batch_size { value: 0 }", "must be positive"),
        ("max_batch_size: 4", "is not a BatchingParameters"),
        ("max_batch_size { value: 4 } allowed_batch_sizes: 2", "end at 4"),
        ("max_batch_size { value: 4 } allowed_batch_sizes: [4, 2, 4]", "must increase"),
    ],
)
def test_bad_parameters_are_refused(tmp_path, text, problem):
    (tmp_path / "batching").write_text(text)
    with pytest.raises(errors.InvalidArgumentError, match=problem):
        serving.BatchingOptions.read(tmp_path / "batching")
