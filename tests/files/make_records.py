"""Has TensorFlow write tests/files/records/. Run: python -m tests.files.make_records [FOLDER]"""

import json
import sys
from pathlib import Path

import tensorflow as tf

from tests import record_cases


def main(folder):
    folder.mkdir(exist_ok=True)
    for name, compression in record_cases.COMPRESSIONS.items():
        with tf.io.TFRecordWriter(str(folder / f"{name}.tfrecord"), compression) as writer:
            for record in record_cases.RECORDS:
                writer.write(record)
    cases = record_cases.PARSING_CASES + record_cases.TABLE_CASES
    lines = [f"{json.dumps(case)}: {json.dumps(record_cases.evaluate(tf, case))}" for case in cases]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent / "records")
