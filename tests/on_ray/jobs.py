"""Running tests/classic_job.py under `headrace launch`, and killing its tasks."""

import contextlib
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import headrace.compat.v1 as tf
from tests import classic_job

STEPS = 60
FLAGS = ["--job_name={job}", "--task_index={index}"]
FLAGS += ["--ps_hosts={ps_hosts}", "--worker_hosts={worker_hosts}", f"--steps={STEPS}"]


def processes():
    """The command line of each live process in this namespace, by its id."""
    found = {}
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with contextlib.suppress(OSError):
            found[int(path.parent.name)] = path.read_text(errors="replace")
    return {pid: command for pid, command in found.items() if command}


def pid_of(job, index):
    for pid, command in processes().items():
        with contextlib.suppress(OSError):
            for variable in Path(f"/proc/{pid}/environ").read_text().split("\0"):
                name, _, value = variable.partition("=")
                is_task = name == "TF_CONFIG" and "\0run\0" in command
                if is_task and json.loads(value)["task"] == {"type": job, "index": index}:
                    return pid
    raise LookupError(f"{job} {index} is not running")


def launch(*arguments, prefix=(), **options):
    command = [*prefix, sys.executable, "-m", "headrace", "launch", *map(str, arguments)]
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    return subprocess.Popen(command, **streams, **options)


def random_kills(seed):
    """For a worker, the chief and a server in some order: a step, and what to do at it."""
    chance = random.Random(seed)
    victims = [("worker", 1), ("worker", 0), ("ps", chance.randrange(2))]
    chance.shuffle(victims)
    steps = sorted(chance.sample(range(1, STEPS - 10, 4), len(victims)))
    pauses = [chance.uniform(0, 0.03) for _ in victims]

    def killer(victim, pause):
        return lambda: (time.sleep(pause), os.kill(pid_of(*victim), signal.SIGKILL))

    return [(step, killer(*rest)) for step, *rest in zip(steps, victims, pauses, strict=True)]


def train(folder, events=(), **options):
    """The job's output. Each event happens once the chief has printed its step."""
    events, lines = list(events), []
    arguments = ["--workers", 2, "--ps", 2, classic_job.__file__, *FLAGS, f"--folder={folder}"]
    with launch(*arguments, **options) as launcher:
        try:
            for line in launcher.stdout:
                print(line, end="")
                lines.append(line)
                if events and line.startswith("worker 0 | step"):
                    if int(line.split()[-1]) >= events[0][0]:
                        events.pop(0)[1]()
        except BaseException:
            launcher.kill()
            raise
    assert (launcher.returncode, events) == (0, [])
    return "".join(lines)


def weights(folder):
    """The bytes of every variable in the last checkpoint, Adam's too."""
    reader = tf.train.load_checkpoint(folder)
    assert reader.get_tensor("global_step") == STEPS
    return {x: reader.get_tensor(x).tobytes() for x in reader.get_variable_to_shape_map()}
