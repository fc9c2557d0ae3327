"""A source of one's own: a lookup table that follows a log of changes in an SQLite database.

Each version is built as a delta on the last, by reading only the changes since.

    python examples/custom_source.py
"""

import contextlib
import functools
import sqlite3
import tempfile
import threading

from headrace import serving

SCHEMA = "CREATE TABLE IF NOT EXISTS changes (number INTEGER PRIMARY KEY, key TEXT, value TEXT)"


def execute(path, statement, *arguments):
    with contextlib.closing(sqlite3.connect(path)) as database, database:
        database.execute(SCHEMA)
        return database.execute(statement, arguments).fetchall()


class ChangeLogSource(serving.Source):
    """A version is the number of the last change that it has. A null value removes its key."""

    def __init__(self, name, path, poll_seconds=0.05):
        self.name, self.path, self.poll_seconds = name, path, poll_seconds
        self.closing = threading.Event()

    def start(self, target):
        self.thread = threading.Thread(target=self.watch, args=[target], daemon=True)
        self.thread.start()

    def close(self):
        self.closing.set()
        self.thread.join()

    def watch(self, target):
        announced = None
        while not self.closing.wait(self.poll_seconds):
            [(version,)] = execute(self.path, "SELECT max(number) FROM changes")
            if version != announced:
                build = functools.partial(self.build, version)
                loader = serving.DeltaLoader(target, self.name, version, build)
                target.set_aspired_versions(self.name, {version: loader})
                announced = version

    def build(self, version, table, since):
        query = "SELECT key, value FROM changes WHERE number > ? AND number <= ? ORDER BY number"
        changes = dict(execute(self.path, query, since or 0, version))
        print(f"Version {version} reads {len(changes)} of the log's rows.")
        removed = [key for key, value in changes.items() if value is None]
        changed = {key: value for key, value in changes.items() if value is not None}
        return (serving.LookupTable() if table is None else table).updated(changed, removed)


def main():
    with tempfile.TemporaryDirectory() as folder, serving.Manager() as manager:
        path = f"{folder}/prices.db"
        manager.add_source(ChangeLogSource("prices", path))
        changes = [("tea", "3"), ("cake", "5"), ("tea", None)]
        for version, change in enumerate(changes, 1):
            execute(path, "INSERT INTO changes (key, value) VALUES (?, ?)", *change)
            manager.wait_until_available("prices", version, timeout=30)
            with manager.handle("prices") as handle:
                print({key: handle.servable.get(key) for key in ("tea", "cake")})


if __name__ == "__main__":
    main()
