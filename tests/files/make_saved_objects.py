"""Has TensorFlow write tests/files/saved_objects/.

With tensorflow and tf_keras installed, run: python -m tests.files.make_saved_objects
"""

import json
import shutil
import tempfile
from pathlib import Path

import tensorflow as tf

from tests import saved_object_cases as cases, saved_object_scenarios as scenarios


def main(folder):
    shutil.rmtree(folder, ignore_errors=True)
    answers = {}
    for case in cases.WRITTEN_BY_TENSORFLOW:
        cases.write(tf, case, folder / case)
        answers[case] = cases.answers(tf, case, folder / case)
        if case in cases.SERVED:
            answers[f"{case} served"] = cases.served(tf, case, folder / case)
    for name in scenarios.SCENARIOS:
        with tempfile.TemporaryDirectory() as scratch:
            answers[name] = scenarios.run(tf, name, Path(scratch))
    lines = [f"{json.dumps(case)}: {json.dumps(answer)}" for case, answer in answers.items()]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(__file__).parent / "saved_objects")
