"""Text to learn from: a file, or sentences drawn from a small grammar."""

import random
import sys
from pathlib import Path

SENTENCES = 3000
HELD_OUT = 0.1
# Each topic's adjectives, subjects, verbs and objects. A sentence keeps to one topic.
TOPICS = [
    ("hungry sleepy wild", "cat dog fox owl", "chases catches hunts", "mouse rabbit frog"),
    ("busy careful tidy", "cook baker chef waiter", "slices serves tastes", "bread cheese melon"),
    ("brave weary bold", "sailor captain pirate pilot", "steers moors rows", "boat ship ferry"),
    ("young gifted shy", "singer pianist drummer poet", "plays hums writes", "song waltz tune"),
]


def generate():
    choose = random.Random(0).choice
    lines = []
    for _ in range(SENTENCES):
        adjective, subject, verb, thing = (choose(words.split()) for words in choose(TOPICS))
        lines.append(f"the {adjective} {subject} {verb} a {thing}.\n")
    return "".join(lines)


def load(path=None):
    """The UTF-8 text in `path` if given, else generated text. A bad file ends the program."""
    if path is None:
        return generate()
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig")
    except OSError as error:
        sys.exit(f"Cannot read {path}: {error.strerror}.")
    except UnicodeDecodeError:
        sys.exit(f"Cannot read {path}: it is not UTF-8 text.")


def require(count, minimum, things):
    if count < minimum:
        sys.exit(f"The text is too short: it needs {minimum:,} {things}, but has {count:,}.")


def split(items):
    """The start of `items`, to train on, and the end, to test on."""
    cut = len(items) - int(len(items) * HELD_OUT)
    return items[:cut], items[cut:]
