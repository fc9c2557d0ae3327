"""How many of a collection's models export to a target, with matching results.

    python -m tests.export.survey TARGET (models | ops | rows) [--pin | --samples] [SUBSTRING ...]

`models` and `ops` are the recorded public cases, judged by TensorFlow's recorded results. A case
counts if it has a run whose inputs and outputs are all numeric, and passes if all such runs match.
`rows` is the op table, judged by headrace's own results. `--pin` fixes the inputs' shapes, and
`--samples` gives the export the inputs, as the command's option does.
"""

import json
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import numpy as np

import headrace.compat.v1 as tf
from headrace._src.export import comparing, sources
from headrace._src.export.model import DEFAULT_SIGNATURE
from tests.export.harness import assert_matches, exported
from tests.op_table import all_rows, rows_of
from tests.row_graph import RowGraph

CASES = Path(__file__).parents[3] / "shared" / "cases"


def recorded_cases(collection, folder):
    """Pairs of a name, and a function of (target, folder, pin) that fails unless it exports."""
    with zipfile.ZipFile(CASES / f"{collection}.zip") as archive:
        archive.extractall(folder)
    for path in sorted(folder.rglob("case.json")):
        case = json.loads(path.read_text())
        if case.get("fetches"):
            with np.load(path.parent / "expected.npz") as npz:
                runs = [_arrays(run, npz) for run in [case, *case.get("more_runs", [])]]
            if runs := [run for run in runs if _is_numeric(*run[1:])]:
                name = f"{path.parent.parent.name}/{path.parent.name}"
                yield name, partial(_check_recorded, path.parent, case, runs)


def _arrays(run, npz):
    feeds, fetches = (
        {name: npz[key] for name, key in run[x].items()} for x in ("feeds", "fetches")
    )
    return run.get("signature"), feeds, fetches


def _is_numeric(feeds, fetches):
    return all(x.dtype.kind in "biufc" for x in (*feeds.values(), *fetches.values()))


def _check_recorded(home, case, runs, to, folder, pin):
    path = home / (case.get("dir") or case.get("meta") or case["file"])
    for n, (signature, feeds, fetches) in enumerate(runs):
        if signature:
            source = sources.open_model(path, [signature], case["tags"])
        else:
            ends = ({name: name for name in x} for x in (feeds, fetches))
            source = sources.open_model(path, None, case.get("tags"), *ends)
        (folder / str(n)).mkdir()
        _check(source, feeds, fetches, to, folder / str(n), pin)


def _check(source, feeds, wanted, to, folder, pin):
    ((name, original),) = source.items()
    shapes = {key: x.shape if pin is True else [None] * x.ndim for key, x in feeds.items()}
    _, runs = exported(source, to, folder, shapes, samples=feeds if pin == "samples" else None)
    assert_matches(runs[name](comparing.checked_samples(original.inputs, feeds)), wanted)


def table_rows(dtype="float32"):
    """The same, for each row of the op table that has only numeric tensors."""
    for name, row in all_rows().items():
        graph = RowGraph(tf, row, dtype if dtype in row.dtypes else row.dtypes[0])
        if all(x.dtype.is_numeric or x.dtype.is_bool for x in (*graph.feeds, *graph.outputs)):
            yield name, partial(_check_row, graph)


def check_row(name, to, folder, pin=False):
    """Fails unless the op table's row "family.name" exports, with matching results."""
    family, _, own_name = name.partition(".")
    (row,) = (row for row in rows_of(family) if row.name == own_name)
    _check_row(RowGraph(tf, row, row.dtypes[0]), to, folder, pin)


def _check_row(graph, to, folder, pin):
    inputs = {f"x{n}": x for n, x in enumerate(graph.feeds)}
    outputs = {f"y{n}": y for n, y in enumerate(graph.outputs)}
    source = sources.open_model(graph.session(), inputs=inputs, outputs=outputs)
    feeds = {name: np.asarray(graph.feeds[x]) for name, x in inputs.items()}
    _check(source, feeds, source[DEFAULT_SIGNATURE].run(feeds), to, folder, pin)


def survey(to, collection, pin=False, only=()):
    """Pairs of a case's name and the exception that it failed with, or None."""
    with tempfile.TemporaryDirectory() as home:
        cases = table_rows() if collection == "rows" else recorded_cases(collection, Path(home))
        for name, check in cases:
            if not only or any(part in name for part in only):
                with tempfile.TemporaryDirectory() as folder:
                    try:
                        check(to, Path(folder), pin)
                        yield name, None
                    except Exception as error:
                        yield name, error


def main(to, collection, *words):
    passed = total = 0
    pin = "samples" if "--samples" in words else "--pin" in words
    for name, error in survey(to, collection, pin, set(words) - {"--pin", "--samples"}):
        passed, total = passed + (error is None), total + 1
        if error is not None:
            print(
                f"{name}: {type(error).__name__}: {' '.join(str(error).split())[:300]}", flush=True
            )
    print(f"{passed} of {total} export with matching results")


if __name__ == "__main__":
    main(*sys.argv[1:])
