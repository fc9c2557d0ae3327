"""`headrace profile`."""

import json
import re
import signal

import pytest

from headrace._src.cli import layout
from headrace._src.cli.profile.report import Report
from headrace._src.core.activity import Kind, Subject
from headrace._src.core.user_line import UserLine
from headrace._src.profiling.totals import KernelRow, Tally, Totals
from tests.processes import headrace, write_files

TRAINING = """
    import os, sys
    import tensorflow as tf
    from tensorflow.python.client import timeline

    os.environ["HEADRACE_JIT"] = "always"
    os.chdir("/")
    x = tf.placeholder(tf.float32, [16, 16])
    y = tf.nn.relu(x @ x)
    text = tf.as_string(y)
    session, metadata = tf.Session(), tf.RunMetadata()
    for _ in range(7):
        session.run(text, {x: [[1] * 16] * 16}, tf.RunOptions(trace_level=3), metadata)
    print(sys.argv[1:], "MatMul" in timeline.Timeline(metadata.step_stats).generate_chrome_trace_format())
"""  # noqa: E501


def test_a_program_runs_as_usual_and_its_profile_follows(tmp_path):
    write_files(tmp_path, {"train.py": TRAINING})
    arguments = "--trace", "t.json", "--rows", "5", "train.py", "--rows", "x"
    done = headrace("profile", *arguments, cwd=tmp_path)
    assert (done.returncode, done.stdout) == (0, "['--rows', 'x'] True\n")
    for expected in (
        r" 7 .* 2\.0 kB  product 16x16x16\n    MatMul, Relu +train.py:9  y = tf.nn.relu\(x @ x\)\n",
        r"Compiling: \d+ modules, of which \d+ came from the cache",
        r"because it runs only on the host\n.*\n.* 7 .* AsString +train.py:10 ",
        r" 7 .* Session.run +train.py:13 ",
    ):
        assert re.search(expected, done.stderr), done.stderr
    *parts, whole = map(float, re.findall(r"(\S+)%", done.stderr.split("\n\n")[0]))
    assert whole == 100 and min(parts) >= 0 and sum(parts) == pytest.approx(100, abs=0.5)
    trace = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [event["name"] for event in trace].count("MatMul+Relu") == 7


@pytest.mark.parametrize(
    ("ending", "status", "said"),
    [
        ("sys.exit(3)", 3, ""),
        ("1 / 0", 1, "ZeroDivisionError: division by zero\n"),
        ("signal.raise_signal(signal.SIGINT)", -signal.SIGINT, "KeyboardInterrupt\n"),
        ("sys.stdout.close(); sys.stderr = None; os.fork() and os.wait()", 0, ""),
    ],
)
def test_it_reports_once_however_the_program_ends(tmp_path, ending, status, said):
    code = f"import os, signal, sys, tensorflow as tf\ntf.sin(1.0)\n{ending}"
    write_files(tmp_path, {"program.py": code})
    done = headrace("profile", "-m", "program", cwd=tmp_path)
    before, report = done.stderr.split("\nProfile of program\n")
    assert done.returncode == status and before.endswith(said)
    assert re.search(r"Eager ops.*\n.*\n.* Sin +program.py:2  tf.sin\(1.0\)", report)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--trace", "program.py"], "'program.py' must end in .json or .json.gz"),
        (["--trace", "absent/t.json"], "can't write a file at 'absent/t.json'"),
        (["--rows", "many"], "'many' must be a whole number"),
    ],
)
def test_bad_options_are_refused_before_the_program_runs(tmp_path, arguments, message):
    write_files(tmp_path, {"program.py": "print('ran')"})
    done = headrace("profile", *arguments, "program.py", cwd=tmp_path)
    assert (done.returncode, done.stdout) == (2, "") and message in done.stderr


def test_the_figures_of_a_report(tmp_path):
    script = tmp_path / "model.py"
    script.write_text("y = f(x)  # \x1b[2J" + "漢" * 60, encoding="utf-8")
    line, sums = UserLine(str(script), 1), Totals()
    sums.kernels[KernelRow("product 1x2x3", 50_000_000, 4_000_000, ((line, ("MatMul",)),))] = Tally(
        1000, 2 * 10**9
    )
    for form in "map 1", "map 2":
        sums.kernels[KernelRow(form, 0, 0, ())] = Tally(5, 250 * 10**6)
    sums.kernel_time[True] = 25 * 10**8
    sums.spans[Subject(Kind.NATIVE, "stage"), True] = Tally(1000, 3 * 10**9, 3 * 10**9)
    sums.spans[Subject(Kind.INPUT, "blocked"), False] = Tally(1, 10**9, 10**9)
    lines = Report(sums, 4 * 10**9, rows=1, width=80).text("model.py").splitlines()
    assert lines[2:14] == [
        "     time  share                                        other threads",
        "   2.50 s  62.5%  compiled kernels",
        "     0 ns   0.0%  getting and waiting for input                1.00 s",
        "   500 ms  12.5%  starting steps, feeding and fetching",
        "   1.00 s  25.0%  outside headrace, and imports",
        "   4.00 s 100.0%  wall time",
        "",
        "Kernels, with their shares of the 2.50 s in all of them",
        "     time  share   calls     each GFLOP/s   GB/s   memory  kernel",
        "   2.00 s  80.0%   1,000  2.00 ms    25.0    2.0   4.0 MB  product 1x2x3",
        "    MatMul                        model.py:1  y = f(x)  # \\x1b[2J" + "漢" * 6 + "...",
        "   500 ms  20.0%      10  50.0 ms  2 more",
    ]


def test_durations_have_three_figures():
    texts = [layout.duration(x) for x in (12, 999.6, 99_960, 1.234e6, 12.34e9, 4321e9)]
    assert texts == ["12 ns", "1.00 us", "100 us", "1.23 ms", "12.3 s", "4321 s"]
