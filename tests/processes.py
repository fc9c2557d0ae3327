"""Running Python, and the `headrace` command, as a user would."""

import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parent.parent


def write_files(folder, files):
    for name, content in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, str):
            content = textwrap.dedent(content).encode()
        path.write_bytes(content)


def python(*arguments, **options):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=300, **options)


def headrace(*arguments, **options):
    return python(Path(sys.executable).with_name("headrace"), *arguments, **options)


def output(done):
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


def run_code(code):
    """What `code` prints in a fresh interpreter, where it must end well."""
    return output(python("-c", textwrap.dedent(code)))
