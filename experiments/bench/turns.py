"""Lets contenders start and warm up side by side, and then be timed one at a time on a quiet machine.

The two sides signal through files in the contender's folder. Outside `Contender`, `wait_for_turn` and `end_turn`
do nothing.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

FOLDER = "BENCH_TURN_FOLDER"
POLL_SECONDS = 0.05


def wait_for_turn() -> None:
    """Say that this contender is warm, and return when it may be timed."""
    if folder := os.environ.get(FOLDER):
        (warm := Path(folder, "warm")).touch()
        while not Path(folder, "go").exists():
            if not warm.exists():  # the race was called off, and this process must not go on holding the GPU
                os._exit(1)
            time.sleep(POLL_SECONDS)


def end_turn(rate: float) -> None:
    """Hand in the rate, and end this process at once, so that it does not disturb the next contender."""
    if folder := os.environ.get(FOLDER):
        Path(folder, "rate").write_text(str(rate))
        os._exit(0)


class Contender:
    """One contender in a process of its own, which starts at once and sees one GPU."""

    def __init__(self, folder: Path, kind: str, name: str, **arguments: Any) -> None:
        folder.mkdir()
        self.folder, self.log = folder, folder / "log.txt"
        call = json.dumps([kind, name, arguments | {"folder": folder}], default=str)
        first_gpu = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]  # the Trainer would take them all
        environment = os.environ | {FOLDER: str(folder), "USE_HUB_KERNELS": "0", "CUDA_VISIBLE_DEVICES": first_gpu}
        with self.log.open("w") as log:
            command = [sys.executable, "-m", "experiments.bench.race", call]
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    @property
    def is_warm(self) -> bool:
        """Whether the contender is ready to be timed."""
        return (self.folder / "warm").exists()

    def wait_until_warm(self, deadline: float) -> None:
        """A contender that is not warm by the deadline, a value of `time.monotonic`, is stopped."""
        while not self.is_warm and self.process.poll() is None:
            if time.monotonic() > deadline:
                self.process.kill()
            time.sleep(POLL_SECONDS)

    def take_turn(self, seconds: float) -> float | None:
        """Return the contender's posts a second, or None if it failed or took longer than `seconds`."""
        (self.folder / "go").touch()
        try:
            self.process.wait(seconds)
        except subprocess.TimeoutExpired:
            self.process.kill()
        result = self.folder / "rate"
        return float(result.read_text()) if result.exists() else None
