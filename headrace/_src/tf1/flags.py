"""`tf.flags` and `tf.app.run`: Abseil's flags, with the leniency that TF1 programs count on."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from absl import app, flags

_OLD_KEYWORDS = {"flag_name": "name", "default_value": "default", "docstring": "help"}


class _SelfParsingFlags:
    """Abseil's `FLAGS`, but reading a flag first parses the command line if nothing has."""

    def __getattribute__(self, name: str) -> Any:
        if name in flags.FLAGS and not flags.FLAGS.is_parsed():
            flags.FLAGS(sys.argv, known_only=True)
        return getattr(flags.FLAGS, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(flags.FLAGS, name, value)

    def __delattr__(self, name: str) -> None:
        delattr(flags.FLAGS, name)

    def __getitem__(self, name: str) -> flags.Flag:
        return flags.FLAGS[name]

    def __setitem__(self, name: str, flag: flags.Flag) -> None:
        flags.FLAGS[name] = flag

    def __contains__(self, name: str) -> bool:
        return name in flags.FLAGS

    def __iter__(self) -> Iterator[str]:
        return iter(flags.FLAGS)

    def __len__(self) -> int:
        return len(flags.FLAGS)

    def __dir__(self) -> list[str]:
        return dir(flags.FLAGS)

    def __str__(self) -> str:
        return str(flags.FLAGS)

    def __call__(self, *args: Any, **kwargs: Any) -> list[str]:
        return flags.FLAGS(*args, **kwargs)


FLAGS = _SelfParsingFlags()


def _with_old_keywords(define: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(define)
    def define_flag(*args: Any, **kwargs: Any) -> Any:
        return define(*args, **{_OLD_KEYWORDS.get(key, key): kwargs[key] for key in kwargs})

    return define_flag


flags.FLAGS["log_dir"].allow_override = True  # Many programs are older than Abseil's own.
flags.disclaim_key_flags()  # --help lists a flag under the module that called us.

DEFINE_bool = DEFINE_boolean = _with_old_keywords(flags.DEFINE_boolean)
DEFINE_float = _with_old_keywords(flags.DEFINE_float)
DEFINE_integer = _with_old_keywords(flags.DEFINE_integer)
DEFINE_string = _with_old_keywords(flags.DEFINE_string)


def run(main: Callable[[list[str]], Any] | None = None, argv: Sequence[str] | None = None) -> None:
    """Parses the flags that are defined, calls `main` with the other arguments, and exits."""
    app.run(
        main or sys.modules["__main__"].main,
        None if argv is None else list(argv),
        flags_parser=functools.partial(flags.FLAGS, known_only=True),
    )
