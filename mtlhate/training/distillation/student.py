"""A smaller model with the teacher's heads, and the LightningModule in which it learns the teacher's logits."""

import copy
import math
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
import transformers
from pytorch_lightning import LightningModule
from torch import Tensor, nn

from mtlhate.config import ModelConfig, TrainingConfig
from mtlhate.console import log
from mtlhate.errors import ConfigError
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.packing import to_device
from mtlhate.model.folder import Model
from mtlhate.model.heads import Heads
from mtlhate.model.pretrained import load_pretrained
from mtlhate.tasks.categories import HEAD
from mtlhate.tasks.verdicts import Logits
from mtlhate.training.optimizer import (
    MINILM_SIZE,
    adamw,
    clip_gradients,
    default_learning_rate,
    learning_rate_schedule,
)

SHRINK = 6  # a student that is cut from its teacher keeps one layer in this many
NARROWING = 4  # and one feed-forward unit in this many
NARROWABLE = ("bert", "roberta", "xlm-roberta")


def build_student(teacher: Model, encoder: str | None, layers: int | None) -> Model:
    """Return an untrained student: a pretrained encoder, or the teacher's own, cut to its lowest `layers`.

    With neither given, a large English teacher gets the default encoder, and any other a small part of its own.
    """
    depth = teacher.encoder.depth
    is_large = teacher.encoder.width * depth > MINILM_SIZE
    if not (encoder or layers) and is_large and teacher.training.get("languages") == ["en"]:
        encoder = ModelConfig.encoder
    training = {key: value for key, value in teacher.training.items() if key != "goal"}  # its bound is the teacher's
    student = Model(teacher.encoder, _heads_for(teacher), teacher.tokenizer, teacher.verdicts, teacher.seen, training)
    if encoder:
        student = _on_pretrained(student, encoder)
    if layers:
        student.encoder = _lowest_layers(student.encoder, layers)
    elif not encoder:
        student.encoder = _narrowed(_lowest_layers(student.encoder, max(depth // SHRINK, 1)))
    return student


def _heads_for(teacher: Model) -> Heads:
    """Copy the teacher's heads, without the claim to anything that the student is not taught."""
    heads = copy.deepcopy(teacher.heads)
    if heads.reads_context:
        log.warning("The student learns from posts without their context, so it will not take one.")
    for task in heads.tasks:
        task.reads_context = False
    for task in heads.span_tasks:
        log.warning("The student learns from whole posts, so it leaves out the spans of '%s'.", task.name)
        del heads[task.key]
    heads.tasks = heads.post_tasks
    return heads


def _on_pretrained(model: Model, name: str) -> Model:
    cleaning = model.training.get("cleaning") or "light"  # formats 1 and 2 do not record it
    by_sentence = bool(model.tokenizer.sentence_ends)
    encoder, tokenizer = load_pretrained(
        ModelConfig(name, cleaning=cleaning, window=model.tokenizer.window, by_sentence=by_sentence)
    )
    old = model.heads
    heads = Heads(old.tasks, list(model.verdicts), encoder.width, old.layers, old.width, old.categories)
    training = model.training | {"encoder": name, "cleaning": cleaning}
    return replace(model, encoder=encoder, tokenizer=tokenizer, heads=heads, training=training)


def _lowest_layers(encoder: Encoder, layers: int) -> Encoder:
    config = copy.deepcopy(encoder.model.config)
    if config.num_hidden_layers == 1:
        raise ConfigError("This encoder has only one layer, so no student can be cut from it. Distil a larger model.")
    if not 0 < layers < config.num_hidden_layers:
        raise ConfigError(
            f"The student needs fewer layers than its encoder's {config.num_hidden_layers}, and at least one. "
            "To keep all layers of a smaller pretrained encoder, give --encoder without --layers."
        )
    config.num_hidden_layers = layers
    if getattr(config, "layer_types", None):
        config.layer_types = config.layer_types[:layers]
    model = transformers.AutoModel.from_config(config, dtype=torch.float32)
    model.load_state_dict(encoder.model.state_dict(), strict=False)
    return Encoder(model, encoder.pooling, encoder.window)


def _narrowed(encoder: Encoder) -> Encoder:
    """Keep the feed-forward units with the largest weights. Those units are two thirds of a layer's arithmetic."""
    model = encoder.model
    if model.config.model_type not in NARROWABLE:
        return encoder
    model.config.intermediate_size = units = math.ceil(model.config.intermediate_size / NARROWING)
    for layer in model.encoder.layer:
        up, down = layer.intermediate.dense, layer.output.dense
        kept = (up.weight.norm(dim=1) * down.weight.norm(dim=0)).topk(units).indices
        up.weight, up.bias = nn.Parameter(up.weight[kept]), nn.Parameter(up.bias[kept])
        down.weight = nn.Parameter(down.weight[:, kept].contiguous())
        up.out_features = down.in_features = units
    return Encoder(model, encoder.pooling, encoder.window)


class Imitation(LightningModule):
    """Trains a student to give its teacher's logits, so that the teacher's calibrations and thresholds fit it too.

    Args:
        student: The model that learns.
        windows: The student's token ids of each example. A batch is a list of their numbers.
        targets: The teacher's logits for each example, by head.
    """

    def __init__(self, student: Model, windows: list[np.ndarray], targets: Logits) -> None:
        super().__init__()
        self.encoder, self.heads, self.windows, self.targets = student.encoder, student.heads, windows, targets
        # The heads behind the usual columns each count as much as all the others together.
        main = {HEAD, next(iter(student.verdicts), "")} & targets.keys()
        self.weights = {head: 1.0 if head in main else 1 / (len(targets) - len(main)) for head in targets}
        self.train()

    def on_fit_start(self) -> None:
        self.encoder.check()

    def training_step(self, examples: list[int]) -> Tensor:
        logits = self.heads(self.encoder([self.windows[example] for example in examples]))
        errors = [
            weight * F.mse_loss(logits[head], to_device(self.targets[head][examples].numpy(), self.device))
            for head, weight in self.weights.items()
        ]
        return torch.stack(errors).sum()

    def configure_optimizers(self) -> Any:
        settings = TrainingConfig(learning_rate=default_learning_rate(self.encoder))
        optimizer = adamw(self.encoder, self.heads, nn.Module(), settings, fused=self.trainer.precision != "16-mixed")
        scheduler = learning_rate_schedule(optimizer, settings.schedule, self.trainer.estimated_stepping_batches)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": scheduler, "interval": "step"}}

    def configure_gradient_clipping(self, optimizer: Any, *arguments: Any, **options: Any) -> None:
        clip_gradients(optimizer, self.encoder.forward, 1.0, by_value=False)
