"""The LightningModule: one shared encoder, and a head for each dataset."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import Tensor, nn
from torchmetrics.classification import MulticlassF1Score

from mtlhate.config import Config
from mtlhate.data.multitask import Batch
from mtlhate.data.schedule import passes
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.heads import Heads
from mtlhate.training.objective import Objective
from mtlhate.training.optimizer import adamw, schedule


class MultiTaskModule(LightningModule):
    def __init__(self, encoder: Encoder, heads: Heads, objective: Objective, config: Config) -> None:
        super().__init__()
        self.automatic_optimization = False  # a step takes as many passes as its tokens need
        self.encoder, self.heads, self.objective = encoder, heads, objective
        self.encode: Callable[[Sequence[np.ndarray]], Tensor] = encoder.forward  # `Accelerate` settles these two
        self.tokens_per_pass = 0
        self.settings, self.seed, self.clip = config.training, config.seed, config.trainer.get("gradient_clip_val")
        self.f1: Any = nn.ModuleList(MulticlassF1Score(len(task.labels), average="macro") for task in heads.tasks)

    @property
    def precision(self) -> str:
        return "bf16" if self.trainer.precision == "bf16-mixed" else "fp32"

    def training_step(self, batch: Batch, index: int) -> dict[str, Tensor]:
        moment = np.random.SeedSequence([self.seed, self.global_step, self.global_rank])
        torch.manual_seed(int(moment.generate_state(1)[0]))  # so that a resumed run draws the same dropout
        posts = [windows[0] for windows in batch.windows]
        # A rank without rows must still join in the exchange of gradients: it encodes one token, and keeps no row.
        parts = passes(np.array([len(post) for post in posts]), self.tokens_per_pass) or [slice(0, 0)]
        losses = torch.zeros(len(self.f1), device=self.device)
        for part in parts:
            with self.exchanging_gradients(part is parts[-1]):
                vectors = self.encode(posts[part] or [np.zeros(1, np.int32)])[: len(posts[part])]
                loss, by_dataset = self.objective(self.heads(vectors), batch.tasks[part], batch.shares[part])
                self.manual_backward(loss * self.trainer.world_size)  # DDP averages over the ranks
            losses += by_dataset
        optimizer: Any = self.optimizers()
        scheduler: Any = self.lr_schedulers()
        optimizer.step()
        optimizer.zero_grad()
        scheduler.step()
        return {"losses": losses}

    def exchanging_gradients(self, now: bool) -> Any:
        strategy: Any = self.trainer.strategy
        return nullcontext() if now or self.trainer.world_size == 1 else strategy.block_backward_sync()

    def on_before_optimizer_step(self, optimizer: torch.optim.Optimizer) -> None:
        if self.clip:
            nn.utils.clip_grad_norm_(self.parameters(), self.clip, foreach=True)

    def freeze_encoder(self, precision: str) -> FrozenEncoder:
        return FrozenEncoder(self.encoder, precision, most_tokens=self.tokens_per_pass)

    def on_validation_start(self) -> None:
        self.frozen = self.freeze_encoder(self.precision)

    def validation_step(self, batch: Batch, index: int) -> None:
        probabilities = self.heads.probabilities(self.heads(self.frozen(batch.flat_windows())), batch.window_counts())
        for task, (f1, chances) in enumerate(zip(self.f1, probabilities, strict=True)):
            if (own := batch.tasks == task).any():
                f1.update(*(torch.from_numpy(part[own]).to(self.device) for part in (chances.argmax(1), batch.labels)))

    def on_validation_epoch_end(self) -> None:
        del self.frozen
        scores = {task.name: f1.compute() for task, f1 in zip(self.heads.tasks, self.f1, strict=True)}
        self.log_dict({f"validation/{name}/macro_f1": score for name, score in scores.items()})
        mean = torch.stack([scores[name] for name in self.settings.select_on or scores]).mean()
        self.log("validation/macro_f1", mean)
        for f1 in self.f1:
            f1.reset()

    def configure_optimizers(self) -> Any:
        fused = self.trainer.precision != "16-mixed"  # fused, it would unscale only after the clipping
        optimizer = adamw(self.encoder, self.heads, self.settings, fused)
        return [optimizer], [schedule(optimizer, self.settings.schedule, self.trainer.estimated_stepping_batches)]
