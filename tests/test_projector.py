"""The projector's files. test_tensorboard.py shows that TensorBoard reads them."""

import io

import numpy as np
import pytest
from PIL import Image

import headrace as tf
from headrace import projector
from headrace._src.formats.projector import read_config
from headrace._src.summary import embeddings
from tests.processes import python

pytestmark = pytest.mark.usefixtures("eager")

VECTORS = np.random.default_rng(0).normal(size=[5, 3]).astype(np.float32)
SUFFIX = "/.ATTRIBUTES/VARIABLE_VALUE"


@pytest.fixture(autouse=True)
def nothing_followed(monkeypatch):
    monkeypatch.setattr(embeddings, "_followed", {})
    monkeypatch.setattr(embeddings, "_without_checkpoint", set())


def shown(folder):
    """The vectors of each embedding that has a file of them."""
    return {
        x.tensor_name: np.fromfile(folder / x.tensor_path, "<f4").reshape(x.tensor_shape).tolist()
        for x in read_config(str(folder)).embeddings
        if x.tensor_path
    }


def config_for(name, **fields):
    return projector.ProjectorConfig(embeddings=[{"tensor_name": name, **fields}])


def test_an_embedding_replaces_only_its_namesake(tmp_path):
    for name, scale in [("a/b", 1), ("../a b", 2), ("a/b", 3)]:
        projector.write_embedding(tmp_path, name, tf.Variable(VECTORS * scale))
    assert shown(tmp_path) == {"a/b": (VECTORS * 3).tolist(), "../a b": (VECTORS * 2).tolist()}
    assert len(list(tmp_path.iterdir())) == 3


def test_each_label_takes_one_line_that_is_not_blank(tmp_path):
    projector.write_embedding(tmp_path, "e", VECTORS, tf.constant(["é", "", "a\tb", "\n", " "]))
    (path,) = tmp_path.glob("*.tsv")
    assert path.read_text("utf-8").splitlines() == ["é", "''", r"a\tb", r"\n", "' '"]


def test_sprites_fill_a_square_row_by_row(tmp_path):
    images = np.arange(1, 11, dtype=np.uint8).reshape(5, 1, 2)
    projector.write_embedding(tmp_path, "e", VECTORS, images=images)
    sprite = read_config(str(tmp_path)).embeddings[0].sprite
    sheet = np.asarray(Image.open(io.BytesIO((tmp_path / sprite.image_path).read_bytes())))
    assert sprite.single_image_dim == [2, 1]
    assert sheet.tolist() == [[1, 2, 3, 4, 5, 6], [7, 8, 9, 10, 0, 0], [0] * 6]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"vectors": [1, 2]}, "must be a matrix"),
        ({"labels": "abc"}, "5 vectors, but 3 of 'labels'"),
        ({"labels": {"a": range(5), "b": []}}, "5 vectors, but 0 of 'b'"),
        ({"images": np.zeros([4, 2, 2])}, "must be 5 pictures"),
        ({"images": np.zeros([5, 1, 3000])}, "1 to 2730 pixels a side"),
    ],
)
def test_bad_arguments_write_nothing(tmp_path, arguments, message):
    with pytest.raises(ValueError, match=message):
        projector.write_embedding(tmp_path, "e", **{"vectors": VECTORS, **arguments})
    assert not list(tmp_path.iterdir())


def test_the_vectors_follow_the_latest_checkpoint(tmp_path):
    words, logs = tf.Variable(VECTORS), tmp_path / "logs"
    checkpoint = tf.train.Checkpoint(words=words)
    projector.visualize_embeddings(logs, config_for("words" + SUFFIX))
    projector.write_embedding(logs, "other", VECTORS)
    manager = tf.train.CheckpointManager(checkpoint, logs, max_to_keep=1)
    for scale in (2, 3):
        words.assign(VECTORS * scale)
        manager.save()
    words.assign(VECTORS * 4)
    checkpoint.save(tmp_path / "elsewhere" / "model")
    assert shown(logs) == {"words" + SUFFIX: (VECTORS * 3).tolist(), "other": VECTORS.tolist()}


def test_an_entry_with_no_name_stands_for_every_matrix(tmp_path):
    variables = {"a": tf.Variable(VECTORS), "b": tf.Variable(VECTORS.T), "c": tf.Variable(1)}
    config = config_for("", metadata_path="labels.tsv")
    config.model_checkpoint_path = tf.train.Checkpoint(**variables).write(tmp_path / "x" / "model")
    projector.visualize_embeddings(tf.compat.v1.summary.FileWriter(tmp_path), config)
    assert shown(tmp_path) == {"a" + SUFFIX: VECTORS.tolist(), "b" + SUFFIX: VECTORS.T.tolist()}
    assert {x.metadata_path for x in read_config(str(tmp_path)).embeddings} == {"labels.tsv"}


def test_a_wrong_name_warns_and_the_save_goes_on(tmp_path):
    projector.visualize_embeddings(tmp_path, config_for("wrods"))
    with pytest.warns(UserWarning, match=r"no matrix named 'wrods'\. It has \['words/"):
        path = tf.train.Checkpoint(words=tf.Variable(VECTORS)).save(tmp_path / "model")
    assert tf.train.latest_checkpoint(tmp_path) == path


def test_a_program_that_never_saves_is_told_at_exit(tmp_path):
    code = f"""if True:
        from headrace import projector
        projector.visualize_embeddings({str(tmp_path)!r}, projector.ProjectorConfig())
    """
    assert f"No checkpoint was saved in {tmp_path}" in python("-c", code).stderr
