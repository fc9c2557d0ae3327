"""Giving numbers to words and to other categories."""

from __future__ import annotations

import collections
import io
import itertools
import math
import pickle
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import numpy as np

from headrace._src.formats import files

TOKENIZER_RE = re.compile(r"[A-Z]{2,}(?![a-z])|[A-Z][a-z]+(?=[A-Z])|[\'\w\-]+")
_PICKLED_AS = "tensorflow.contrib.learn.python.learn.preprocessing."


def tokenizer(iterator: Iterable[str]) -> Iterator[list[str]]:
    """The words of each text. CamelCase is split, and punctuation is dropped."""
    return map(TOKENIZER_RE.findall, iterator)


# The attributes of these classes have TensorFlow's names, which its pickles and programs use.
class CategoricalVocabulary:
    """Ids in order of first sight. Id 0 is for what is first seen after `freeze`."""

    def __init__(self, unknown_token: Any = "<UNK>", support_reverse: bool = True) -> None:
        self._unknown_token, self._support_reverse = unknown_token, support_reverse
        self._freq: dict[Any, int] = collections.defaultdict(int)
        self._freeze = False
        self._number([])

    def _number(self, categories: Iterable[Any]) -> None:
        self._reverse_mapping = [self._unknown_token, *categories]
        self._mapping = {category: at for at, category in enumerate(self._reverse_mapping)}

    def __len__(self) -> int:
        return len(self._mapping)

    def freeze(self, freeze: bool = True) -> None:
        self._freeze = freeze

    def get(self, category: Any) -> int:
        """Its id, which is a new one if need be, unless the vocabulary is frozen."""
        if category not in self._mapping and not self._freeze:
            self._mapping[category] = len(self._mapping)
            if self._support_reverse:
                self._reverse_mapping.append(category)
        return self._mapping.get(category, 0)

    def add(self, category: Any, count: int = 1) -> None:
        if self.get(category) > 0:
            self._freq[category] += count

    def trim(self, min_frequency: int, max_frequency: int = -1) -> None:
        """Keeps what was counted strictly between the two, and numbers it anew, commonest first."""
        limit = max_frequency if max_frequency > 0 else math.inf
        kept = [item for item in self._freq.items() if min_frequency < item[1] < limit]
        kept.sort(key=lambda item: (-item[1], isinstance(item[0], str), item[0]))
        self._freq = collections.defaultdict(int, kept)
        self._number(self._freq)

    def reverse(self, class_id: int) -> Any:
        """The category of an id."""
        if not self._support_reverse:
            raise ValueError("This vocabulary was made with support_reverse=False.")
        return self._reverse_mapping[class_id]


class VocabularyProcessor:
    """Turns each text into `max_document_length` word ids, padded with zeros."""

    def __init__(
        self,
        max_document_length: int,
        min_frequency: int = 0,
        vocabulary: CategoricalVocabulary | None = None,
        tokenizer_fn: Callable[..., Any] | None = None,
    ) -> None:
        self.max_document_length, self.min_frequency = max_document_length, min_frequency
        self.vocabulary_ = vocabulary or CategoricalVocabulary()
        self._tokenizer = tokenizer_fn or tokenizer

    def fit(self, raw_documents: Iterable[str], unused_y: Any = None) -> Self:
        """Learns the words that occur more than `min_frequency` times."""
        for word in itertools.chain.from_iterable(self._tokenizer(raw_documents)):
            self.vocabulary_.add(word)
        _settle(self.vocabulary_, self.min_frequency)
        return self

    def fit_transform(self, raw_documents: Any, unused_y: Any = None) -> Iterator[np.ndarray]:
        documents = _repeatable(raw_documents)
        return self.fit(documents).transform(documents)

    def transform(self, raw_documents: Iterable[str]) -> Iterator[np.ndarray]:
        for words in self._tokenizer(raw_documents):
            ids = map(self.vocabulary_.get, words)
            yield _padded(ids, self.max_document_length, np.int64)

    def reverse(self, documents: Iterable[Iterable[int]]) -> Iterator[str]:
        """The words of each row of ids, joined by spaces."""
        return (" ".join(map(self.vocabulary_.reverse, ids)) for ids in documents)

    def save(self, filename: Any) -> None:
        files.write_atomically(filename, pickle.dumps(self))

    @classmethod
    def restore(cls, filename: Any) -> VocabularyProcessor:
        """Reads what headrace or TensorFlow saved. It is a pickle, so it must be trusted."""
        return _Unpickler(io.BytesIO(files.read(filename)), encoding="utf-8").load()


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return super().find_class(__name__ if module.startswith(_PICKLED_AS) else module, name)


class ByteProcessor:
    """Turns each text into `max_document_length` bytes of its UTF-8, padded with zeros."""

    def __init__(self, max_document_length: int) -> None:
        self.max_document_length = max_document_length

    def fit(self, x: Any) -> None:
        """There is nothing to learn."""

    def transform(self, x: Iterable[Any]) -> Iterator[np.ndarray]:
        for text in x:
            data = text.encode() if isinstance(text, str) else text
            yield _padded(data, self.max_document_length, np.uint8)

    fit_transform = transform

    def reverse(self, x: Iterable[Any]) -> Iterator[str]:
        """The text of each row. A character that was cut in two is dropped."""
        return (
            np.asarray(row, np.uint8).tobytes().rstrip(b"\0").decode(errors="ignore") for row in x
        )


class CategoricalProcessor:
    """Turns rows of categories into rows of ids, with a vocabulary for each column or for all."""

    def __init__(
        self, min_frequency: int = 0, share: bool = False, vocabularies: Any = None
    ) -> None:
        self.min_frequency, self.share, self.vocabularies_ = min_frequency, share, vocabularies

    def freeze(self, freeze: bool = True) -> None:
        for vocabulary in self.vocabularies_:
            vocabulary.freeze(freeze)

    def fit(self, x: Iterable[Any], unused_y: Any = None) -> Self:
        for row in map(_as_row, x):
            if self.vocabularies_ is None:
                shared = CategoricalVocabulary()
                self.vocabularies_ = [
                    shared if self.share else CategoricalVocabulary() for _ in row
                ]
            for vocabulary, value in zip(self.vocabularies_, row, strict=True):
                if not _is_nan(value):
                    vocabulary.add(value)
        for vocabulary in self.vocabularies_:
            _settle(vocabulary, self.min_frequency)
        return self

    def fit_transform(self, x: Any, unused_y: Any = None) -> Iterator[np.ndarray]:
        rows = _repeatable(x)
        return self.fit(rows).transform(rows)

    def transform(self, x: Iterable[Any]) -> Iterator[np.ndarray]:
        self.freeze()
        for row in map(_as_row, x):
            pairs = zip(self.vocabularies_, row, strict=True)
            yield np.array([vocabulary.get(value) for vocabulary, value in pairs], np.int64)


def _settle(vocabulary: CategoricalVocabulary, min_frequency: int) -> None:
    if min_frequency > 0:
        vocabulary.trim(min_frequency)
    vocabulary.freeze()


def _repeatable(items: Any) -> Any:
    """Something that can be gone through twice. A pandas table gives its rows."""
    return list(items) if isinstance(items, Iterator) else getattr(items, "values", items)


def _padded(values: Iterable[int], length: int, dtype: Any) -> np.ndarray:
    row, kept = np.zeros(length, dtype), list(itertools.islice(values, length))
    row[: len(kept)] = kept
    return row


def _as_row(row: Any) -> Any:
    return [row] if np.isscalar(row) else row


def _is_nan(value: Any) -> bool:
    return isinstance(value, (float, np.floating)) and math.isnan(value)
