"""The LightningModule: one shared encoder, and a head for each task."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from mtlhate.config import Config, ModelConfig, TrainingConfig, components, load_config
from mtlhate.config.loading import Source, as_section
from mtlhate.data.batches import Batch, all_windows, keep_first_windows, limit_windows, split_into_passes
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.errors import ConfigError
from mtlhate.model.fast.hardware import seed_device
from mtlhate.model.fast.packing import to_device
from mtlhate.model.finetuning import prepare_for_training
from mtlhate.tasks.base import Task, code_of
from mtlhate.training import migrations
from mtlhate.training.consistency import check_trainer_and_data
from mtlhate.training.evaluation_steps import EvaluationSteps
from mtlhate.training.initial import initial_model
from mtlhate.training.metrics import LossMeter, is_log_step, metric_for
from mtlhate.training.objective import build_objective, describe_parts
from mtlhate.training.optimizer import adamw, clip_gradients, default_learning_rate, learning_rate_schedule
from mtlhate.training.postprocessing import save_detector
from mtlhate.training.sampled_backward import encode_with_sampled_backward

TRAINING_WINDOWS, TRAINING_SENTENCES = 16, 64  # the most that are read of one post


class MultiTaskModule(EvaluationSteps):
    """One encoder with a head for each task. It trains under any Lightning `Trainer`, on one device or with DDP.

    It logs `train/loss` and `train/<dataset>/loss`. Validation and testing log each dataset's metrics as
    `validation/<dataset>/<metric>`, the mean macro-F1 as `validation/macro_f1`, and the mean of each task's main
    metric as `validation/score`.

    Args:
        tasks: The task of each dataset, as `MultiTaskDataModule.tasks` gives them.
        model: The config's section `model`: the encoder or the saved model to start from, and the heads.
        training: The config's section `training`: the learning rates, their schedule and the task weighting.
        seed: The seed of the new weights and of dropout.
        categories: The shared categories to learn, as `MultiTaskDataModule.categories` gives them.
        losses: The loss of each dataset that does not use its task's default, as a module or as in a config.
        weighting: A `TaskWeighting`, instead of the one that `training.weighting` names.
        trust_code: Whether classes that the other arguments name by their path may be imported.

    Example:
        >>> data = MultiTaskDataModule.from_config("job.yaml")
        >>> module = MultiTaskModule.from_config("job.yaml", data)
        >>> Trainer(max_epochs=2, gradient_clip_val=1.0).fit(module, data)
        >>> module.save_detector("model", data)
    """

    def __init__(
        self,
        tasks: Sequence[Task | dict[str, Any]],
        model: ModelConfig | Mapping[str, Any] | None = None,
        training: TrainingConfig | Mapping[str, Any] | None = None,
        seed: int = 0,
        categories: Sequence[str] = (),
        losses: Mapping[str, Any] | None = None,
        weighting: Any = None,
        trust_code: bool = True,
    ) -> None:
        super().__init__()
        self.model_settings = as_section(ModelConfig, model, "model")
        self.settings, self.seed = as_section(TrainingConfig, training, "training"), seed
        if not trust_code:
            saved = [code for task in tasks if isinstance(task, dict) for code in code_of(task)]
            components.refuse_code(saved, "the checkpoint")
        given = [Task.from_dict(task) if isinstance(task, dict) else copy.deepcopy(task) for task in tasks]
        for name in set(self.settings.select_on) - {task.name for task in given}:
            raise ConfigError(f"'training.select_on' names no dataset '{name}'.")
        weighting = self.settings.weighting if weighting is None else weighting

        torch.manual_seed(seed)
        self.categories = list(categories)
        start = initial_model(given, self.categories, self.model_settings, trust_code)
        self.encoder, self.tokenizer, self.heads, self.lineage = start
        self.tasks = self.heads.tasks[: len(given)]  # further heads come from the initial model, and have no data
        self.objective = build_objective(
            self.tasks, len(categories), losses or {}, weighting, trust_code, self.lineage.objective
        )
        self.encoder = prepare_for_training(self.encoder, self.model_settings.lora, self.settings)
        if self.settings.learning_rate is None:
            self.settings.learning_rate = default_learning_rate(self.encoder)

        self.loss_meter = LossMeter(self.tasks)
        self.task_metrics = nn.ModuleList(map(metric_for, self.tasks))
        self.encode: Callable[[Sequence[np.ndarray]], Tensor] = self.encoder.forward  # `Accelerate` may replace it
        if self.settings.backward_share < 1:
            self._require_sampling_possible()
            self.encode = partial(encode_with_sampled_backward, self.encoder, self.settings.backward_share)
        self.logs_every_step = True  # for callbacks that read the loss; it takes time, and makes the ranks wait
        sections = {"model": asdict(self.model_settings), "training": asdict(self.settings), "seed": seed}
        parts = {"categories": self.categories, **describe_parts(losses or {}, weighting)}
        self.save_hyperparameters({"tasks": [task.to_dict() for task in given], **sections, **parts})
        self.train()

    @classmethod
    def from_config(
        cls, config: Source | Config, data: MultiTaskDataModule, *overrides: str, **arguments: Any
    ) -> "MultiTaskModule":
        """Build the module of a config, which is a YAML file or a dict.

        Args:
            config: The same config that `mtlhate train` takes. Its section `trainer` is left to your own Trainer.
            data: The data to train on, which gives the tasks.
            *overrides: Settings of the form `key=value`.
            **arguments: Further arguments of the constructor, such as `losses` or `weighting` objects.
        """
        config = load_config(config, overrides)
        losses = {name: entry.loss for name, entry in config.datasets.items() if entry.loss}
        arguments["losses"] = losses | dict(arguments.get("losses") or {})
        return cls(data.tasks, config.model, config.training, config.seed, data.categories, **arguments)

    @classmethod
    def load_from_checkpoint(cls, *arguments: Any, trust_code: bool = False, **options: Any) -> Self:
        """Load a Lightning checkpoint. One that names a class of your own needs `trust_code=True`."""
        return super().load_from_checkpoint(*arguments, trust_code=trust_code, **options)

    def save_detector(self, folder: str | Path, data: MultiTaskDataModule) -> None:
        """Calibrate the verdicts on the validation splits, and write the folder that `Detector.load` reads.

        Like `Trainer.save_checkpoint`, it must be called on every rank.
        """
        save_detector(self, data, folder)

    def forward(self, texts: Sequence[str]) -> dict[str, Tensor]:
        """Return each task's logits for raw posts, by the dataset's name, but none for spans.

        A long post is read to its first window.
        """
        windows = [
            self.tokenizer.first_window(ids) for ids in self.tokenizer([texts] if isinstance(texts, str) else texts)
        ]
        logits = self.heads(self.encoder(windows))
        return {task.name: logits[task.key] for task in self.heads.post_tasks}

    @property
    def learning_rate(self) -> float | None:
        """The encoder's learning rate. Lightning's `Tuner` reads and sets it."""
        return self.settings.learning_rate

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        self.settings.learning_rate = self.hparams["training"]["learning_rate"] = rate

    # Setting up

    def setup(self, stage: str) -> None:
        check_trainer_and_data(self, self.trainer, stage)
        data = getattr(self.trainer, "datamodule", None)
        if data is not None and stage == "fit":
            self.lineage.seen = np.union1d(self.lineage.seen, data.seen())
        if data is not None and stage == "test":
            data.leave_out_of_test(self.lineage.seen)

    def configure_optimizers(self) -> Any:
        fused = self.trainer.precision != "16-mixed"  # fused, it would unscale only after the clipping
        optimizer = adamw(self.encoder, self.heads, self.objective, self.settings, fused)
        scheduler = learning_rate_schedule(optimizer, self.settings.schedule, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["seen"] = torch.tensor(self.lineage.seen.view(np.int64))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        if "seen" in checkpoint:
            self.lineage.seen = np.union1d(self.lineage.seen, checkpoint["seen"].cpu().numpy().view(np.uint64))
        migrations.upgrade_checkpoint(checkpoint)

    def transfer_batch_to_device(self, batch: Any, device: torch.device, dataloader_idx: int) -> Any:
        """Leave the batch on the host: the encoder moves each pass as one block."""
        return batch

    # Training

    def on_fit_start(self) -> None:
        self.check_encoder()
        self.train()

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        """Return the loss of a batch. One with more tokens than a pass may hold is taken in several passes."""
        accumulated = batch_idx % self.trainer.accumulate_grad_batches
        if not accumulated:
            self.trainer.optimizers[0].zero_grad()
        moment = np.random.SeedSequence([self.seed, self.global_step, self.global_rank, accumulated])
        seed_device(self.encoder.device, int(moment.generate_state(1)[0]))  # a resumed run draws the same dropout

        if self.settings.long_posts == "first":
            keep_first_windows(batch, self.tokenizer)
        limit_windows(batch, TRAINING_SENTENCES if self.tokenizer.sentence_ends else TRAINING_WINDOWS)
        *earlier, last = split_into_passes(batch, self.tokens_per_pass)
        finished = sum(self._backward_now(self.compute_loss(part)) for part in earlier)
        loss = self.compute_loss(last) + finished
        if (is_logged := is_log_step(self.trainer, self.global_step + 1)) or self.logs_every_step:
            self.log("train/loss", loss, sync_dist=self.trainer.world_size > 1, batch_size=1)
        if is_logged:
            self._log_task_losses()
        return loss

    def optimizer_zero_grad(self, *arguments: Any) -> None:
        """Lightning would clear the gradients after `training_step`, which has by then added its earlier passes'."""

    def configure_gradient_clipping(
        self, optimizer: Any, gradient_clip_val: float | None = None, gradient_clip_algorithm: Any = None
    ) -> None:
        """Clip as the Trainer asks. Lightning's own clipping refuses a fused optimiser in mixed precision."""
        if gradient_clip_val:
            clip_gradients(optimizer, self.encode, gradient_clip_val, by_value=gradient_clip_algorithm == "value")

    def on_train_epoch_end(self) -> None:
        if self.loss_meter.update_called:
            self._log_task_losses()

    def compute_loss(self, batch: Batch) -> Tensor:
        """Return the loss of one pass. To change the loss in a subclass, override this and not `training_step`."""
        windows, window_counts = all_windows(batch)
        # A rank without posts must still join in the exchange of gradients: it encodes one token, and keeps no row.
        inputs = windows or [np.zeros(1, np.int32)]
        states = self.encoder.token_states(inputs) if self.objective.reads_tokens else None
        vectors = (self.encode(inputs) if states is None else self.encoder.pool(states, inputs))[: len(windows)]
        if len(windows) > len(window_counts):
            vectors = self.heads.riskiest(vectors, window_counts)
        loss, by_task = self.objective(self.heads, vectors, batch, states)
        posts = np.array([len(batch[task.name]) for task in self.tasks], np.float32)
        self.loss_meter.update(by_task, to_device(posts, self.device))
        return loss * self.trainer.world_size  # DDP takes the mean over the ranks, and the loss is their sum

    def _require_sampling_possible(self) -> None:
        if self.objective.reads_tokens:
            raise ConfigError("'training.backward_share' must be 1 in a job with spans.")
        if any(isinstance(layer, nn.Dropout) and layer.p for layer in self.encoder.modules()):
            raise ConfigError("'training.backward_share' must be 1 with dropout. Or set model.dropout=0.")

    def _backward_now(self, loss: Tensor) -> Tensor:
        """Add a pass's gradients on this rank, scaled as Lightning will scale the last pass's. That one syncs all."""
        scaled = loss / self.trainer.accumulate_grad_batches
        scaler = getattr(self.trainer.precision_plugin, "scaler", None)
        (scaler.scale(scaled) if scaler else scaled).backward()
        return loss.detach()

    def _log_task_losses(self) -> None:
        self._log_numbers({f"train/{name}/loss": loss for name, loss in self.loss_meter.compute().items()})
        self.loss_meter.reset()
