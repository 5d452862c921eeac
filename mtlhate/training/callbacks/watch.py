"""Keeps the ranks in touch, so that the job ends when one of them fails.

A rank that waits for another inside NCCL notices nothing for half an hour, and nor does one that shuts NCCL down.
"""

import atexit
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from pytorch_lightning import Callback, LightningModule, Trainer

from mtlhate.errors import TrainingError, first_line, printable

RUNNING, DONE, FAILED = range(3)
ROUND_SECONDS, GRACE_SECONDS, CONNECT_SECONDS = 0.25, 20, 45
LOST_CONTACT = "Lost contact with another rank. The same command resumes the run."
INTERFACE = "Set GLOO_SOCKET_IFNAME on every node to the network interface that joins them, such as eth0 or ib0."


def connect_hosts() -> dist.ProcessGroup:
    """Return a new group of all ranks that talks between their CPUs, and so never waits for a GPU."""
    try:
        group = dist.new_group(backend="gloo", timeout=timedelta(seconds=CONNECT_SECONDS))
    except RuntimeError as error:
        raise TrainingError(f"The ranks cannot reach each other ({first_line(error)}). {INTERFACE}") from error
    assert isinstance(group, dist.ProcessGroup)  # every rank is a member
    group.set_timeout(dist.default_pg_timeout)
    return group


class RankWatch(Callback):
    """A thread on each rank that tells the others its state. After a failure, it ends a rank that does not stop itself.

    With a single rank it does nothing.
    """

    def __init__(self) -> None:
        self._state, self._own_error, self._failure = RUNNING, "", ""
        self._thread: threading.Thread | None = None
        self._has_left = threading.Event()  # once set, this rank is no longer in code that could wait for the others

    def start(self, trainer: Trainer) -> None:
        """Start to watch. Every rank must call this, once the ranks are connected."""
        if trainer.world_size > 1 and not self._thread:
            trainer.strategy.barrier()
            self._hosts = connect_hosts()
            self._thread = threading.Thread(target=self._watch, daemon=True)
            self._thread.start()

    def setup(self, trainer: Trainer, module: LightningModule, stage: str) -> None:
        self.start(trainer)

    def on_exception(self, trainer: Trainer, module: LightningModule, exception: BaseException) -> None:
        self._state, self._own_error = FAILED, f" Here: {first_line(exception)}"  # Lightning's tidying up may hang

    @contextmanager
    def reporting_failure(self) -> Iterator[None]:
        """Tell the other ranks of any error in the block."""
        try:
            yield
        except BaseException:
            self._leave(FAILED)
            raise

    def share(self, result: Any) -> Any:
        """Wait until every rank is done, however long that takes, and return the first one's result."""
        if not self._thread:
            return result
        self._leave(DONE)
        if self._failure:
            raise TrainingError(self._failure)
        dist.broadcast_object_list(shared := [result], 0, self._hosts)
        dist.destroy_process_group(self._hosts)
        return shared[0]

    def _leave(self, state: int) -> None:
        self._state = state
        self._has_left.set()
        if self._thread:
            self._thread.join(GRACE_SECONDS if state == FAILED else None)

    def _watch(self) -> None:
        self._failure = self._first_failure()
        if not self._failure:
            return
        if hasattr(signal, "alarm"):  # this runs before Lightning's handler, which shuts NCCL down
            atexit.register(signal.alarm, GRACE_SECONDS)
        if not self._has_left.wait(GRACE_SECONDS):
            print(printable(f"Error: {self._failure}{self._own_error}"), file=sys.stderr, flush=True)
            os._exit(TrainingError.status)

    def _first_failure(self) -> str:
        """Exchange states in rounds, until one rank has failed or all are done."""
        states = torch.full([self._hosts.size()], RUNNING)
        while (states != DONE).any():
            self._has_left.wait(ROUND_SECONDS)
            try:  # each rank writes to every other, so all of them notice at once if one is dead
                dist.all_to_all_single(states, torch.full_like(states, self._state), group=self._hosts)
            except RuntimeError:
                return LOST_CONTACT
            if FAILED in states:
                return f"Rank {states.tolist().index(FAILED)} failed, so all stop. The same command resumes the run."
        return ""
