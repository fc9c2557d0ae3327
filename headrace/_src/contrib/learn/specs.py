"""What contrib.learn's model functions are told, and what they give back."""

from __future__ import annotations


class ModeKeys:
    """The same values as `tf.estimator.ModeKeys` has."""

    TRAIN = "train"
    EVAL = "eval"
    INFER = "infer"

    @classmethod
    def validate(cls, key: str) -> None:
        if key not in (cls.TRAIN, cls.EVAL, cls.INFER):
            raise ValueError(f"{key!r} is not a mode.")
