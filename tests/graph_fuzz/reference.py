"""Real TensorFlow, in a process of its own, since some graphs make it abort or hang."""

import importlib
import os
import pickle
import signal
import subprocess
import sys

from tests.graph_fuzz.graphs import FuzzedGraph
from tests.processes import ROOT

_PATIENCE = 30
"""The seconds after which a graph ends the process."""


class Reference:
    def __init__(self, python):
        self._command, self._process = [python, "-m", __name__], None

    def answer(self, seed):
        """A graph's outline, turns and results, or None if TensorFlow died of it."""
        if self._process is None:
            pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
            self._process = subprocess.Popen(
                self._command, stderr=subprocess.DEVNULL, cwd=ROOT, **pipes
            )
            pickle.load(self._process.stdout)  # If it cannot even start, that is an error.
        self._process.stdin.write(b"%d\n" % seed)
        self._process.stdin.flush()
        try:
            return pickle.load(self._process.stdout)
        except EOFError:
            return self.close()

    def close(self):
        if self._process:
            self._process.communicate()
        self._process = None


def serve():
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", TF_NUM_INTRAOP_THREADS="1")
    tf = importlib.import_module("tensorflow").compat.v1

    def send(answer):
        pickle.dump(answer, answers)
        answers.flush()

    send("ready")
    for line in sys.stdin:
        signal.alarm(_PATIENCE)
        graph = FuzzedGraph(tf, int(line))
        results = graph.run()
        signal.alarm(0)
        send((graph.outline(), graph.turns, results))


if __name__ == "__main__":
    serve()
