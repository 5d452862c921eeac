"""A plug-in dataset that misbehaves on cue: FAULT="KIND:CALL[:RANK]" strikes when rows are fetched the CALL-th time."""

import os
import resource
import signal
import time
from pathlib import Path

import torch

from mtlhate import DatasetModule, read_columns


class Faulty(DatasetModule):
    problematic = ("hate",)
    calls = 0

    def read(self):
        return read_columns(Path(self.settings.path), {"text": "post", "label": "label"})

    def __getitem__(self, rows):
        self.calls += 1
        kind, call, rank, *_ = [*os.environ.get("FAULT", "none:0").split(":"), "0"]
        if self.calls == int(call) and rank == os.environ.get("LOCAL_RANK", os.environ.get("SLURM_PROCID", "0")):
            self.strike(kind)
        return super().__getitem__(rows)

    def strike(self, kind):
        if kind.startswith("SIG"):
            os.kill(os.getpid(), signal.Signals[kind])
        elif kind == "crash":
            raise ZeroDivisionError
        elif kind == "memory":
            torch.empty(2**50)
        elif kind == "hold":
            Path(os.environ["HOLD"]).touch()
            while Path(os.environ["HOLD"]).exists():
                time.sleep(0.05)
        else:  # files cannot grow: an error as on a full disk, or death in the middle of a write
            signal.signal(signal.SIGXFSZ, signal.SIG_IGN if kind == "full" else signal.SIG_DFL)
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
