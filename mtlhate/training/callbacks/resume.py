"""The resume checkpoint: written atomically on a timer, at each epoch's end, and when the job is told to stop."""

import signal
import threading
import time
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from mtlhate.errors import Interrupted, TrainingError
from mtlhate.files import atomic
from mtlhate.training.callbacks.selection import require_finite
from mtlhate.training.callbacks.watch import connect_hosts
from mtlhate.workers import STOP_SIGNALS


class AtomicCheckpointIO(TorchCheckpointIO):
    """A Trainer plug-in that writes a checkpoint whole or not at all, and loads one without running any pickled code.

    Example:
        >>> trainer = Trainer(plugins=[AtomicCheckpointIO()])
    """

    def save_checkpoint(self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None) -> None:
        with atomic(Path(path)) as draft, draft.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # torch hides a full disk behind an error of its own
                raise error.__context__ or error from None

    def load_checkpoint(self, path: Any, map_location: Any = None, weights_only: bool | None = None) -> dict[str, Any]:
        try:
            return torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # its type depends on where the damage is
            raise TrainingError(f"The checkpoint {path} is damaged. Delete it to train from the start.") from error


class ResumeCheckpoint(Checkpoint):
    """Writes one checkpoint to resume from: on a timer, at each epoch's end, and on SIGTERM, SIGUSR1 or Ctrl-C.

    A signal only sets a flag. The ranks compare their flags between steps, so that they save together and then raise
    `Interrupted`.

    Args:
        path: The file to write.
        minutes: The time between checkpoints.

    Example:
        >>> trainer = Trainer(callbacks=[ResumeCheckpoint("last.ckpt")], plugins=[AtomicCheckpointIO()])
        >>> trainer.fit(module, data, ckpt_path="last.ckpt" if Path("last.ckpt").exists() else None)
    """

    def __init__(self, path: str | Path, minutes: float = 10.0) -> None:
        self.path, self.interval = path, minutes * 60
        self.received, self.stopped_early = 0, False

    def state_dict(self) -> dict[str, Any]:
        return {"stopped_early": self.stopped_early}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.stopped_early = state["stopped_early"]

    def on_train_start(self, trainer: Trainer, module: LightningModule) -> None:
        trainer.should_stop = self.stopped_early  # Lightning forgets that a callback has ended the run
        self.saved_at = time.monotonic()
        trainer.strategy.barrier()  # some ranks may still be compiling, and connecting has a time limit
        self.hosts = connect_hosts() if trainer.world_size > 1 else None
        self._listen()

    def on_train_batch_end(
        self, trainer: Trainer, module: LightningModule, outputs: Any, batch: Any, index: int
    ) -> None:
        validates_next = trainer.is_last_batch or (index + 1) % (trainer.val_check_batch or 1) == 0
        if not validates_next:
            self._save_if_due(trainer, module, always=False)

    def on_validation_start(self, trainer: Trainer, module: LightningModule) -> None:
        self._listen()

    def on_validation_end(self, trainer: Trainer, module: LightningModule) -> None:
        if trainer.state.fn == "fit" and not trainer.sanity_checking and not trainer.is_last_batch:
            self._save_if_due(trainer, module, always=False)

    def on_train_epoch_end(self, trainer: Trainer, module: LightningModule) -> None:
        self._save_if_due(trainer, module, always=True)

    def _listen(self) -> None:
        """Replace Lightning's handlers, which it installs just before, and takes away after the fit."""
        if threading.current_thread() is threading.main_thread():
            for number in STOP_SIGNALS:
                signal.signal(number, self._receive)

    def _receive(self, number: int, frame: Any) -> None:
        if number == self.received == signal.SIGINT:
            raise KeyboardInterrupt
        self.received = number

    def _save_if_due(self, trainer: Trainer, module: LightningModule, always: bool) -> None:
        flags = torch.tensor([self.received, time.monotonic() - self.saved_at >= self.interval])
        if self.hosts is not None:
            dist.all_reduce(flags, dist.ReduceOp.MAX, self.hosts)
        received, due = flags.tolist()
        if always or due or received:
            require_finite(module)
            self.stopped_early = trainer.should_stop
            trainer.save_checkpoint(self.path, weights_only=False)
            self.saved_at = time.monotonic()
        if received:
            raise Interrupted(f"Stopped and saved at step {trainer.global_step}. The same command resumes.", received)
