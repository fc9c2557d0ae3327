"""Train a network to tell drawn shapes apart, and make a web page that runs it.

    npm install @tensorflow/tfjs
    python examples/sketch/train.py site
    python -m http.server --bind 127.0.0.1 --directory site

The drawings that it trains on are generated, so it needs no data.
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import headrace as tf

SIZE = 24  # sketch.js draws its strokes to match `image_of`.
MARGIN = 3
POINTS = 32


def around(corners, turn=0.0):
    angles = turn + np.linspace(0, 2 * np.pi, corners + 1)
    return np.stack([np.sin(angles), -np.cos(angles)], 1)


SHAPES = {
    "circle": [around(24)],
    "triangle": [around(3)],
    "square": [around(4, np.pi / 4)],
    "star": [around(5)[[0, 2, 4, 1, 3, 0]]],
    "cross": [[(-1, -1), (1, 1)], [(1, -1), (-1, 1)]],
    "zigzag": [[(-1, 0.5), (-0.5, -0.5), (0, 0.5), (0.5, -0.5), (1, 0.5)]],
}


def unsteady(stroke, random):
    """Points along a stroke, as a hand might draw it."""
    corners = np.array(stroke, float)
    corners += random.normal(0, 0.3 / len(corners) + 0.01, corners.shape)
    along = np.linspace(0, len(corners) - 1, POINTS) * random.uniform(0.94, 1)
    points = np.stack([np.interp(along, range(len(corners)), axis) for axis in corners.T], 1)
    return points + random.normal(0, 0.012, points.shape).cumsum(0)


def image_of(strokes, width):
    """The strokes, scaled to fill a small square."""
    low, high = np.concatenate(strokes).min(0), np.concatenate(strokes).max(0)
    strokes = [(x - (low + high) / 2) * (SIZE - 2 * MARGIN) / max(high - low) for x in strokes]
    starts = np.concatenate([x[:-1] for x in strokes]) @ [1, 1j]
    steps = np.concatenate([np.diff(x, axis=0) for x in strokes]) @ [1, 1j]
    line = np.arange(SIZE) + 0.5 - SIZE / 2
    offsets = (line + 1j * line[:, None])[..., None] - starts
    distances = abs(offsets - steps * np.clip((offsets / steps).real, 0, 1)).min(-1)
    return np.clip(width / 2 + 0.5 - distances, 0, 1)


def drawings(count, random):
    labels = random.integers(len(SHAPES), size=count)
    images = []
    for label in labels:
        turn = random.normal(0, 0.15)
        skew = np.array([[1, turn], [-turn, 1]]) + random.normal(0, 0.12, (2, 2))
        strokes = [unsteady(stroke, random) @ skew for stroke in [*SHAPES.values()][label]]
        images.append(image_of(strokes, random.uniform(1, 2)))
    return np.float32(images)[..., None], labels


class Classifier(tf.Module):
    def __init__(self):
        shapes = [(3, 3, 1, 16), (3, 3, 16, 32), (32 * (SIZE // 4) ** 2, len(SHAPES))]
        scales = [(2 / np.prod(shape[:-1])) ** 0.5 for shape in shapes]
        self.weights = [tf.Variable(x) for x in map(tf.random.normal, shapes, [0] * 3, scales)]
        self.biases = [tf.Variable(tf.zeros(shape[-1])) for shape in shapes]

    def logits(self, x):
        for filters, bias in zip(self.weights[:2], self.biases, strict=False):
            x = tf.nn.max_pool2d(
                tf.nn.relu(tf.nn.conv2d(x, filters, 1, "SAME") + bias), 2, 2, "SAME"
            )
        return tf.reshape(x, [-1, self.weights[2].shape[0]]) @ self.weights[2] + self.biases[2]

    @tf.function(input_signature=[tf.TensorSpec([None, SIZE, SIZE, 1], name="image")])
    def classify(self, image):
        return {"probabilities": tf.nn.softmax(self.logits(image))}


def trained(steps):
    random = np.random.default_rng(0)
    tf.random.set_seed(0)
    model, optimizer = Classifier(), tf.compat.v1.train.AdamOptimizer(2e-3)

    @tf.function
    def step(images, labels):
        with tf.GradientTape() as tape:
            losses = tf.nn.sparse_softmax_cross_entropy_with_logits(labels, model.logits(images))
            loss = tf.reduce_mean(losses)
        variables = model.trainable_variables
        optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))

    images, labels = drawings(2400, random)
    for batch in random.integers(len(labels), size=(steps, 32)):
        step(images[batch], labels[batch])
    images, labels = drawings(300, random)
    right = np.argmax(model.classify(images)["probabilities"], 1) == labels
    print(f"Right on {right.sum()} of {len(right)} new drawings.", flush=True)
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("site", type=Path, help="the folder to make")
    parser.add_argument("--steps", type=int, default=400)
    parser.add_argument("--modules", type=Path, default="node_modules", help="where npm installs")
    options = parser.parse_args()
    library = options.modules / "@tensorflow/tfjs/dist/tf.min.js"
    if not library.is_file():
        sys.exit(f"There is no {library}. Run: npm install @tensorflow/tfjs")
    if options.site.exists():
        sys.exit(f"{options.site} exists. Name a new folder.")
    with tempfile.TemporaryDirectory() as folder:
        saved, site = Path(folder, "saved"), Path(folder, "site")
        tf.saved_model.save(trained(options.steps), saved)
        site.mkdir()
        export = ["export", saved, "--to", "tfjs", "--quantize", "int8", "-o", site / "model"]
        subprocess.run([sys.executable, "-m", "headrace", *export], check=True)
        (site / "labels.json").write_text(json.dumps(list(SHAPES)))
        for file in (library, *map(Path(__file__).with_name, ["index.html", "sketch.js"])):
            shutil.copy(file, site)
        shutil.move(site, options.site)
    print(f"The page is {options.site / 'index.html'}. Serve its folder over HTTP to open it.")


if __name__ == "__main__":
    main()
