"""A run on several ranks. Lightning starts ranks by running its program again, so each run is a program of its own."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

from mtlhate.config import Config, load_config
from mtlhate.console import ConsoleHandler, log
from mtlhate.errors import ConfigError, Interrupted, TrainingError, cause_of
from mtlhate.files import as_path, remove, write_text
from mtlhate.research.experiments.local_files import class_paths
from mtlhate.training.run import run_training
from mtlhate.workers import STOP_SIGNALS

# The tasks of srun or torchrun are jobs that share an experiment's runs, so they must not join as ranks of one run.
LAUNCHER = re.compile(r"SLURM_N(TASKS.*|NODES)|TORCHELASTIC_.*|MASTER_.*|(LOCAL_|GROUP_|NODE_)?(RANK|WORLD_SIZE)")


def asks_for_ranks(config: Config) -> bool:
    """Return whether a config names several devices for each training."""
    return config.trainer.get("devices") not in (None, 1, "auto")


def require_importable(config: Config) -> None:
    """Refuse a class that the processes of a run on several ranks could not import."""
    for path in class_paths(config):
        if asks_for_ranks(config) and path.startswith("__main__"):
            raise ConfigError(
                f"The class {path} is defined in your script, which the ranks of an experiment do not run. "
                "Move it to a file of its own, or leave out 'trainer.devices'."
            )


def train_on_ranks(config: Config) -> None:
    """Train in new processes, and raise the error of the rank that failed first."""
    environment = {name: value for name, value in os.environ.items() if not LAUNCHER.fullmatch(name)}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    write_text(job := as_path(config.output) / ".job.json", json.dumps(asdict(config)))
    command = [sys.executable, "-m", __name__, str(job), str(log.getEffectiveLevel())]
    with subprocess.Popen(command, env=environment) as process, _passing_on_signals(process) as received:
        status = process.wait()
    remove(job)
    if received or status - 128 in STOP_SIGNALS:
        raise Interrupted("Stopped. The same command resumes.", received[0] if received else status - 128)
    if status:
        error = job.with_name("error.txt")
        raise TrainingError(error.read_text(encoding="utf-8") if error.exists() else f"It ended with status {status}.")


@contextmanager
def _passing_on_signals(process: subprocess.Popen[bytes]) -> Iterator[list[int]]:
    """Have the ranks save and stop. They get SIGTERM, as Ctrl-C reaches them too, and a second one would not save."""
    received: list[int] = []

    def pass_on(number: int, frame: object) -> None:
        received.append(number)
        process.terminate()

    in_main_thread = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, pass_on) for number in STOP_SIGNALS if in_main_thread}
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _train_as_rank(job: Path, log_level: int) -> None:
    log.addHandler(ConsoleHandler())
    log.setLevel(log_level)
    try:
        run_training(load_config(json.loads(job.read_text(encoding="utf-8"))))
    except Interrupted as stop:
        sys.exit(stop.status)
    except Exception as error:  # the experiment reports it, and goes on with its other runs
        if not (file := job.with_name("error.txt")).exists():
            write_text(file, cause_of(error))
        sys.exit(1)


if __name__ == "__main__":
    _train_as_rank(Path(sys.argv[1]), int(sys.argv[2]))
