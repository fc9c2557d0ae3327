"""Has TensorFlow write tests/files/graphs. Run it from the project's folder, with its Python:

python -m tests.files.make_graphs
"""

import gzip
import os
import shutil
from pathlib import Path

import tensorflow.compat.v1 as tf

from tests import random_control_flow, session_models

PROGRAMS = {"switches": (4, 6, 16, 36), "functions": (1, 4, 16)}


def main():
    folder = Path(__file__).parent / "graphs"
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.chdir(folder)  # So that no path of this machine gets into a file.
    for (system, seeds), kind in zip(PROGRAMS.items(), session_models.KINDS, strict=True):
        (tf.disable_control_flow_v2 if system == "switches" else tf.enable_control_flow_v2)()
        for seed in seeds:
            written = random_control_flow.written(tf, seed, system == "switches")
            Path(f"{system}-{seed}.pb.gz").write_bytes(gzip.compress(written, mtime=0))
        session_models.write(tf, kind, kind)
        print([session_models.read(tf, kind, form) for form in session_models.FORMS])
        Path(kind, "model.metatxt").unlink()  # It is large.


if __name__ == "__main__":
    main()
