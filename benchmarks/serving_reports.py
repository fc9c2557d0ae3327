"""What users of TensorFlow Serving say is slow, measured on headrace's server alone."""

import json
import shutil
import time

import numpy as np
from serving_load import running

import headrace as tf

SMALL = "/v1/models/half_plus_two:predict", '{"instances": [1.0, 2.0, 5.0]}'
SWAPS = 100


def save(path, function, spec, **variables):
    module = tf.Module()
    vars(module).update(variables)
    tf.saved_model.save(module, str(path), tf.function(function, input_signature=[spec]))


def save_large(path):
    """It has 200 MB of weights."""
    weights = [tf.Variable(np.full((1000, 1000), 1e-3, np.float32)) for _ in range(50)]

    def layers(x):
        for kernel in weights:
            x = tf.nn.relu(x @ kernel)
        return x

    save(path, layers, tf.TensorSpec([None, 1000]), weights=weights)


def large_image(root):
    save(root / "sum/1", lambda x: tf.reduce_sum(x, [1, 2, 3]), tf.TensorSpec([None] * 4, tf.int32))
    image = np.random.default_rng(0).integers(256, size=(1, 1024, 1024, 3))
    body = json.dumps({"instances": image.tolist()}).encode()
    with running("headrace", [root / "sum"]) as server:
        server.wait_for("/readyz")
        _, reply, seconds = server.ask("/v1/models/sum:predict", body)
    is_right = json.loads(reply) == {"predictions": [image.sum()]}
    print(f"A first 1024x1024x3 image as JSON: {seconds:.2f} s, and the sum is right: {is_right}")
    return is_right


def health_while_loading(root):
    replies = []
    with running("headrace", [root / "large"]) as server:
        server.wait_for("/livez")
        while server.process.poll() is None and (not replies or replies[-1][0] != 200):
            replies.append(server.ask("/readyz"))
            time.sleep(0.002)
    slowest = 1000 * max(seconds for *_, seconds in replies)
    print(f"The slowest of {len(replies)} /readyz during a first 200 MB load: {slowest:.0f} ms")
    return replies[-1][0] == 200


def latency_while_loading(root, small):
    def load_another():
        staged.rename(root / "large/2")
        server.wait_for("/v1/models/large/versions/2/metadata")

    staged = shutil.copytree(root / "large/1", root / "staged")
    with running(
        "headrace", [small, root / "large"], "--file_system_poll_wait_seconds=0.05"
    ) as server:
        server.wait_for("/readyz")
        server.load(*SMALL, 1, 1)
        before, during = server.load(*SMALL, 2, 1), server.load(*SMALL, 60, 1, load_another)
    figures = f"{before['p99']:.2f} ms before and {during['p99']:.2f} ms during"
    print(f"p99 of a small model, as another loads 200 MB: {figures}, {during['failed']} failed")
    return not during["failed"]


def swaps(root, small):
    def swap():
        for version in range(2, SWAPS + 2):
            shutil.copytree(small / "1", root / "staged").rename(folder / str(version))
            server.wait_for(f"/v1/models/{folder.name}/versions/{version}/metadata")

    folder = shutil.copytree(small, root / "swapped" / small.name)
    with running("headrace", [folder], "--file_system_poll_wait_seconds=0.01") as server:
        server.wait_for("/readyz")
        figures = server.load(*SMALL, 300, 4, swap)
    print(f"Across {SWAPS} swaps, {figures['failed']} of {figures['requests']:,} requests failed")
    return not figures["failed"]


def measure(root, small):
    """Says whether every answer was right."""
    save_large(root / "large/1")
    checks = large_image(root), health_while_loading(root), latency_while_loading(root, small)
    return all([*checks, swaps(root, small)])
