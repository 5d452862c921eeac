"""The part of the LightningModule that validates, tests and predicts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from pytorch_lightning import LightningModule

from mtlhate.config import TrainingConfig
from mtlhate.data.batches import Batch, Examples, all_windows, post_slices
from mtlhate.data.located import LocatedPost
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.acceleration import tokens_per_pass
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.heads import Heads
from mtlhate.scoring.hierarchy import head_columns
from mtlhate.scoring.spans import score_located, score_words
from mtlhate.tasks.base import Task
from mtlhate.tasks.spans import SpanTask
from mtlhate.training.consistency import PRECISIONS
from mtlhate.training.metrics import summarise


class EvaluationSteps(LightningModule):
    """Scores posts with the encoder's present weights, as a `Detector` would. `MultiTaskModule` adds the training."""

    encoder: Encoder
    tokenizer: Tokenizer
    heads: Heads
    tasks: list[Task]
    settings: TrainingConfig
    task_metrics: Any  # a `ModuleList` with the metric of each task
    _checked_device: torch.device | None = None

    @property
    def tokens_per_pass(self) -> int:
        """The most tokens that go through the encoder at once."""
        return self.settings.tokens_per_pass or tokens_per_pass(self.encoder)

    @property
    def number_format(self) -> str:
        """The precision in which posts are encoded outside training steps."""
        return PRECISIONS[self.trainer.precision] if self._trainer else "fp32"

    def freeze_encoder(self, number_format: str) -> FrozenEncoder:
        """Return the encoder's present weights, made ready for scoring."""
        self.check_encoder()
        return FrozenEncoder(self.encoder, number_format, most_tokens=self.tokens_per_pass)

    def check_encoder(self) -> None:
        """Compare the fast pass with the plain one, once on each device."""
        if self._checked_device != self.encoder.device:
            self.encoder.check()
            self._checked_device = self.encoder.device

    def on_validation_start(self) -> None:
        self._frozen = self.freeze_encoder(self.number_format)

    def on_validation_end(self) -> None:
        del self._frozen

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        windows, window_counts = all_windows(batch)
        predictions = self.heads.predictions(self.heads(self._frozen(windows)), window_counts)
        for metric, (name, posts) in zip(self.task_metrics, post_slices(batch).items(), strict=True):
            examples, task = batch[name], metric.task
            own = self._score_words(task, examples) if isinstance(task, SpanTask) else predictions[name][posts]
            metric.update(own, examples.targets.values)

    def on_validation_epoch_end(self) -> None:
        self._log_metrics("validation", self.settings.select_on)

    def on_test_epoch_end(self) -> None:
        self._log_metrics("test", ())

    on_test_start = on_predict_start = on_validation_start
    on_test_end = on_predict_end = on_validation_end
    test_step = validation_step

    def predict_step(self, batch: Sequence[str], batch_idx: int = 0, dataloader_idx: int = 0) -> dict[str, np.ndarray]:
        """Return every head's columns, as `Detector.predict` names them, for a batch of raw posts."""
        posts = [self.tokenizer.windows(ids) for ids in self.tokenizer(batch)]
        logits = self.heads(self._frozen([window for windows in posts for window in windows]))
        predictions = self.heads.predictions(logits, np.array(list(map(len, posts))))
        return head_columns(
            self.heads, predictions | score_words(self._frozen, self.heads, self.tokenizer, batch), None
        )

    def _score_words(self, task: SpanTask, examples: Examples) -> np.ndarray:
        located = [LocatedPost.of(text, self.tokenizer) for text in examples.texts]
        return score_located(self._frozen, self.heads, [task], located, examples.windows)[task.name]

    def _log_metrics(self, stage: str, selected: Sequence[str]) -> None:
        metrics = {metric.task.name: metric.compute() for metric in self.task_metrics}
        means = summarise([task for task in self.tasks if task.name in (selected or metrics)], metrics)
        by_dataset = {f"{name}/{key}": value for name, own in metrics.items() for key, value in own.items()}
        self._log_numbers({f"{stage}/{key}": value for key, value in (by_dataset | means).items()})
        for metric in self.task_metrics:
            metric.reset()

    def _log_numbers(self, numbers: Mapping[str, float]) -> None:
        """Log values that are the same on every rank. Their maximum, unlike their mean, adds no rounding."""
        self.log_dict(numbers, batch_size=1, sync_dist=self.trainer.world_size > 1, reduce_fx="max")
