"""Has TensorFlow write tests/files/saved_objects/. Run: python -m tests.files.make_saved_objects"""

import json
import shutil
from pathlib import Path

import tensorflow as tf

from tests import saved_object_cases as cases


def main(folder):
    shutil.rmtree(folder, ignore_errors=True)
    answers = {}
    for case in cases.WRITTEN_BY_TENSORFLOW:
        cases.write(tf, case, folder / case)
        answers[case] = cases.answers(tf, case, folder / case)
        if case in cases.SERVED:
            answers[f"{case} served"] = cases.served(tf, case, folder / case)
    lines = [f"{json.dumps(case)}: {json.dumps(answer)}" for case, answer in answers.items()]
    (folder / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main(Path(__file__).parent / "saved_objects")
