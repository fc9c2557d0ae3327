"""contrib.learn's preprocessing. The expected values are TensorFlow 1.15's."""

import pickle

from headrace.compat.v1.contrib import learn

preprocessing = learn.preprocessing


def listed(rows):
    return [row.tolist() for row in rows]


def test_words_are_numbered_as_they_come():
    words = preprocessing.VocabularyProcessor(3)
    ids = words.fit_transform(iter(["b a a c", "c HTMLParser it-s"]))
    assert listed(ids) == [[1, 2, 2], [3, 4, 5]]
    assert listed(words.transform(["it-s, new"])) == [[6, 0, 0]]
    assert len(words.vocabulary_) == 7


def test_rare_words_are_dropped_and_the_rest_is_saved(tmp_path):
    words = preprocessing.VocabularyProcessor(3, min_frequency=1).fit(["b d d c", "c c a a"])
    assert words.vocabulary_._mapping == {"<UNK>": 0, "c": 1, "a": 2, "d": 3}
    words.save(tmp_path / "ours")
    theirs = pickle.dumps(words, 0).replace(
        b"headrace._src.contrib.learn.vocabularies",
        b"tensorflow.contrib.learn.python.learn.preprocessing.text",
    )
    (tmp_path / "theirs").write_bytes(theirs)
    for name in ("ours", "theirs"):
        restored = preprocessing.VocabularyProcessor.restore(tmp_path / name)
        assert list(restored.reverse(restored.transform(["c b d"]))) == ["c <UNK> d"]


def test_categories_and_bytes():
    rows = [["a", 1], ["b", float("nan")], ["b", None]]
    assert listed(preprocessing.CategoricalProcessor().fit_transform(rows)) == [
        [1, 1],
        [2, 0],
        [2, 2],
    ]
    letters = preprocessing.ByteProcessor(3)
    assert listed(letters.transform(["a", "é€"])) == [[97, 0, 0], [195, 169, 226]]
    assert list(letters.reverse(letters.transform(["a", "éb"]))) == ["a", "éb"]
    assert learn.ModeKeys.INFER == "infer"
