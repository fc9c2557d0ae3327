"""Rewrites the tables of op types and symbols at the end of docs/compatibility.md."""

import inspect
import itertools
import textwrap
from pathlib import Path

import headrace
from headrace._src.formats import op_signatures
from headrace._src.graph.registry import OPS
from headrace._src.saving import reading, translation
from headrace._src.saving.importing.ops import STRUCTURAL_TYPES

PAGE = Path(__file__).parent.parent / "docs" / "compatibility.md"
MARK = "<!-- The rest of this page is written by `make docs`. -->\n"
NOT_LISTED = {"compat", "compiler", "core", "keras", "python", "raw_ops"}
"""These repeat other namespaces, or are Keras's."""


def runs(op_type):
    return op_type in STRUCTURAL_TYPES or reading.is_known(op_type)


def marked(op_type):
    on_host = op_type in OPS and not OPS[op_type].compiles and op_type not in translation.READERS
    return op_type + "†" * on_host


def op_rows():
    for letter, group in itertools.groupby(sorted(op_signatures.op_types()), lambda x: x[0]):
        op_types = list(group)
        present = [marked(x) for x in op_types if runs(x)]
        yield letter, present, [x for x in op_types if not runs(x)]


def names_under(top):
    """Each namespace's own names, by its shortest path."""
    found, paths = {}, {top: ""}
    for module in (queue := [top]):
        members = {name: getattr(module, name) for name in sorted({*module.__all__} - NOT_LISTED)}
        inner = {name: x for name, x in members.items() if inspect.ismodule(x)}
        found[paths[module]] = members.keys() - inner.keys()
        for name, x in inner.items():
            if x.__name__.startswith("headrace.") and x not in paths:
                paths[x] = f"{paths[module]}.{name}"
                queue.append(x)
    return found


def symbol_rows():
    new, old = names_under(headrace), names_under(headrace.compat.v1)
    for path in sorted(new.keys() | old.keys()):
        in_new, in_old = new.get(path, set()), old.get(path, set())
        if in_new or in_old:
            yield (
                f"tf{path}",
                sorted(in_new & in_old),
                sorted(in_new - in_old),
                sorted(in_old - in_new),
            )


def table(summary, header, rows):
    def cell(names):
        return " ".join(f"`{name}`" for name in names)

    lines = [f"| `{label}` | {' | '.join(map(cell, cells))} |" for label, *cells in rows]
    top = [f"| {' | '.join(header)} |", "|---" * len(header) + "|"]
    return "\n".join([f"<details><summary>{summary}</summary>", "", *top, *lines, "", "</details>"])


def tables():
    translation.load_all()
    ops, symbols = list(op_rows()), list(symbol_rows())
    present, missing = (sum(len(row[column]) for row in ops) for column in (1, 2))
    both, new, old = (sum(len(row[column]) for row in symbols) for column in (1, 2, 3))
    about_ops = (
        f"Of TensorFlow's {present + missing:,} op types, leaving out those for TPUs, XLA and "
        f"NVIDIA's libraries, {present:,} run from a file or through `tf.raw_ops`. A † marks one "
        "that always runs in the interpreter."
    )
    about_symbols = f"`tf` has {both + new:,} names, and `tf.compat.v1` has {both + old:,}."
    parts = [
        "## Op types",
        textwrap.fill(about_ops, 100),
        table("Every op type", ["", "Runs", "Does not run"], ops),
        "## Symbols",
        about_symbols,
        table("Every name", ["Namespace", "TF1 and TF2", "TF2 only", "TF1 only"], symbols),
    ]
    return "\n" + "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(PAGE.read_text().partition(MARK)[0] + MARK + tables())
