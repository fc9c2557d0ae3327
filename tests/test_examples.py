"""The short examples: each learns, or computes, what it says it does."""

import collections
import itertools
import math
import re
import struct
import zlib

import numpy as np
import pytest

from examples import text_data
from tests.processes import ROOT, headrace, output

EXAMPLES = ROOT / "examples"


def run(name, *arguments):
    return headrace("run", EXAMPLES / f"{name}.py", *arguments)


def figures(printed):
    """The figure on the last line: as it was at the start, and as it ended."""
    after, before = re.fullmatch(r".*: (\S+) \(.*: (\S+)\)", printed.splitlines()[-1]).groups()
    return float(before), float(after)


def test_word2vec_puts_like_words_together():
    printed = output(run("word2vec", "--steps", 1000))
    before, after = figures(printed)
    assert before == pytest.approx(0.5, abs=0.05)
    assert after > 0.8
    groups = [set(words.split()) for topic in text_data.TOPICS for words in topic]
    found = re.findall(r"Nearest to (\w+): (\w+), (\w+)", printed)
    assert sum(any(set(words) <= group for group in groups) for words in found) >= 6


def bigram_bits(text):
    """The fewest bits per character for a model that remembers only the last character."""
    firsts, pairs = collections.Counter(text[:-1]), collections.Counter(itertools.pairwise(text))
    return -sum(n * math.log2(n / firsts[a]) for (a, _), n in pairs.items()) / pairs.total()


def test_char_rnn_remembers_and_writes():
    printed = output(run("char_rnn", "--steps", 120))
    before, after = figures(printed)
    text = text_data.generate()
    assert before > bigram_bits(text) > 3 * after
    written = printed.split("\n\n")[1].split()
    assert np.isin(written, text.split()).mean() > 0.8


def test_seq2seq_reverses_digits():
    printed = output(run("seq2seq", "--steps", 250))
    before, after = figures(printed)
    assert before < 0.05
    assert after > 0.85
    shown = re.findall(r"(\d+) -> (\d+)", printed)
    assert sum(question[::-1] == answer for question, answer in shown) >= 4


def test_gan_covers_the_whole_ring():
    printed = output(run("gan", "--steps", 2000))
    before, after = figures(printed)
    assert before < 0.1
    assert after > 0.7
    inked = np.array([list(line) for line in printed.splitlines()[-16:-1]]) != " "
    rows, columns = np.nonzero(inked)
    angles = np.arctan2(rows - 7, (columns - 14.5) / 2)
    assert np.histogram(angles, 8, (-np.pi, np.pi))[0].min() >= 4


def test_cart_pole_stays_up():
    before, after = figures(output(run("cart_pole", "--steps", 50)))
    assert before < 40
    assert after > 150


def test_gaussian_mixture_finds_the_true_components():
    printed = output(run("gaussian_mixture"))
    before, after = figures(printed)
    assert after > before + 1
    assert "Converged" in printed
    table = np.loadtxt(line for line in printed.splitlines() if line.startswith("  "))
    np.testing.assert_allclose(table[3:, 0], table[:3, 0], atol=0.03)
    np.testing.assert_allclose(table[3:, 1:], table[:3, 1:], atol=0.15)


def read_png(path):
    content, chunks = path.read_bytes(), {}
    assert content.startswith(b"\x89PNG\r\n\x1a\n")
    content = content[8:]
    while content:
        end = 8 + int.from_bytes(content[:4])
        assert zlib.crc32(content[4:end]) == int.from_bytes(content[end : end + 4])
        chunks[content[4:8]], content = content[8:end], content[end + 4 :]
    assert list(chunks) == [b"IHDR", b"IDAT", b"IEND"]
    width, height, *kind = struct.unpack(">2I5B", chunks[b"IHDR"])
    rows = np.frombuffer(zlib.decompress(chunks[b"IDAT"]), np.uint8).reshape(height, -1)
    assert (kind, rows[:, 0].any()) == ([8, 2, 0, 0, 0], False)
    return rows[:, 1:].reshape(height, width, 3)


def gray_scott(steps):
    def laplacian(x):
        x = np.pad(x, 1, mode="wrap")
        return x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:] - 4 * x[1:-1, 1:-1]

    u, v = np.ones([256, 256]), np.zeros([256, 256])
    for row, column in np.random.default_rng(1).integers(248, size=[20, 2]):
        drop = np.s_[row : row + 8, column : column + 8]
        u[drop], v[drop] = 0.5, 0.25
    for _ in range(steps):
        u, v = (
            u + 0.16 * laplacian(u) - u * v**2 + 0.04 * (1 - u),
            v + 0.08 * laplacian(v) + u * v**2 - 0.1 * v,
        )
    return v


def test_reaction_diffusion_paints_the_solution(tmp_path):
    path = tmp_path / "dish.png"
    before, after = figures(output(run("reaction_diffusion", "--steps", 400, "--output", path)))
    assert after > 2 * before
    green = np.interp(gray_scott(400), [0, 0.2, 0.4], [20, 110, 235])
    np.testing.assert_allclose(read_png(path)[..., 1], green, atol=1.1)
    assert list(tmp_path.iterdir()) == [path]


def test_a_picture_that_cannot_be_saved_leaves_nothing_behind(tmp_path):
    path = tmp_path / "folder"
    path.mkdir()
    done = run("reaction_diffusion", "--steps", 1, "--output", path)
    assert (done.returncode, done.stderr) == (1, f"Cannot write {path}: Is a directory.\n")
    assert list(tmp_path.iterdir()) == [path]


def test_a_bom_and_crlf_are_not_part_of_the_text(tmp_path):
    (tmp_path / "text").write_bytes("\ufeffcafé\r\nau lait\r\n".encode())
    assert text_data.load(tmp_path / "text") == "café\nau lait\n"


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("word2vec", None, "Cannot read {}: No such file or directory."),
        ("word2vec", b"", "The text is too short: it needs 1,000 pairs of words, but has 0."),
        ("char_rnn", b"caf\xe9", "Cannot read {}: it is not UTF-8 text."),
        ("char_rnn", b"abc", "The text is too short: it needs 1,000 characters, but has 3."),
    ],
)
def test_bad_text_ends_it_with_one_line(tmp_path, name, content, message):
    path = tmp_path / "text"
    if content is not None:
        path.write_bytes(content)
    done = run(name, "--text", path)
    assert (done.returncode, done.stderr) == (1, message.format(path) + "\n")


def test_steps_must_be_positive():
    done = run("gan", "--steps", 0)
    assert done.returncode == 2
    assert done.stderr.endswith("--steps: must be a whole number from 1 up, but is '0'\n")
