"""tf.app, tf.flags and tf.logging."""

import logging

import headrace.compat.v1 as tf
from tests.processes import python, write_files

PROGRAM = """
    import headrace.compat.v1 as tf

    flags = tf.app.flags
    flags.DEFINE_integer(flag_name="steps", default_value=1, docstring="How many.")
    flags.DEFINE_list("sizes", [], "Of layers.")
    flags.DEFINE_string("log_dir", None, "What to do.")
    flags.DEFINE_float("rate", 1, "Of learning.")
    flags.DEFINE_bool("fast", True, "")
    flags.DEFINE_boolean("quiet", False, "")
    flags.mark_flag_as_required("log_dir")
    FLAGS = flags.FLAGS
    print(FLAGS.steps, "steps" in FLAGS, FLAGS.__flags["steps"].default, FLAGS.is_parsed())

    def main(argv):
        FLAGS.steps += 1
        print(FLAGS.flag_values_dict()["steps"], FLAGS.sizes, argv[1:])
        print(FLAGS.log_dir, FLAGS.rate, FLAGS.fast, FLAGS.quiet)
        print([flag.name for flag in FLAGS.get_key_flags_for_module("main.py")])
        tf.logging.info("%d steps", FLAGS.steps)
        return 3

    tf.app.run()
"""


def test_flags_parse_on_first_use_and_main_gets_the_rest(tmp_path):
    write_files(tmp_path, {"main.py": PROGRAM})
    arguments = "--steps=5 --sizes=1,2 --log_dir train --nofast --quiet --other file"
    result = python("main.py", *arguments.split(), cwd=tmp_path)
    assert result.stdout.splitlines() == [
        "5 True 1 True",
        "6 ['1', '2'] ['--other', 'file']",
        "train 1.0 False True",
        "['steps', 'sizes', 'log_dir', 'rate', 'fast', 'quiet']",
    ]
    assert result.stderr.endswith("main.py:20] 6 steps\n")
    assert result.returncode == 3


def test_logging_follows_its_verbosity_and_counts_by_line(caplog):
    caplog.set_level(logging.DEBUG, "tensorflow")
    tf.logging.set_verbosity(tf.logging.INFO)
    assert tf.logging.get_verbosity() == tf.get_logger().level == logging.INFO
    tf.logging.debug("hidden")
    for step in range(4):
        tf.logging.log_every_n(tf.logging.WARN, "every %d", 3, step)
        tf.logging.log_first_n(tf.logging.INFO, "first %d", 2, step)
        tf.logging.log_if(tf.logging.ERROR, "if %d", step == 2, step)
    assert caplog.messages == ["every 0", "first 0", "first 1", "if 2", "every 3"]
    assert {record.pathname for record in caplog.records} == {__file__}
