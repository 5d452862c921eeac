"""From the best weights to a model that can be used: the NCH, calibration, precisions and test figures."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd
import torch

from mtlhate.config import Config
from mtlhate.data.multitask import CombinedData
from mtlhate.data.splits import TEST, TRAIN, VALIDATION
from mtlhate.evaluation.calibration import calibrate
from mtlhate.model.fast.frozen import measure_ranges
from mtlhate.model.folder import Model
from mtlhate.model.heads import Heads, worst
from mtlhate.scoring import quantization
from mtlhate.tasks.metrics import binary, classification, worst_errors
from mtlhate.training.card import model_card
from mtlhate.training.embedding import Embedded, embed
from mtlhate.training.module import MultiTaskModule
from mtlhate.training.nch import fit_nch

RANGE_POSTS = 256


@dataclass
class Outcome:
    model: Model
    figures: dict[str, Any]
    errors: pd.DataFrame


def finish(module: MultiTaskModule, data: CombinedData, config: Config) -> Outcome | None:
    """Every rank calls this, and helps to embed; the first does the rest and gets the outcome."""
    encoder, heads = module.encoder.to(module.trainer.strategy.root_device), module.heads.cpu().eval()
    fast = module.freeze_encoder(module.precision)
    train = embed(fast, data, TRAIN, "Embedding for the NCH") if "nch" in heads else None
    validation = embed(fast, data, VALIDATION, "Calibrating")
    del fast
    test = embed(module.freeze_encoder("fp32"), data, TEST, "Testing")
    if validation is None or test is None:
        return None
    if train:
        fit_nch(heads["nch"], train, validation, config)
    heads.requires_grad_(False)

    selected = [task for task in heads.tasks if task.name in (config.training.select_on or config.datasets)]
    chosen = np.isin(validation.tasks, [heads.tasks.index(heads.lineage(task)[0]) for task in selected])
    verdicts = {
        name: calibrate(
            _log_odds(heads, validation, name).numpy()[chosen],
            validation.problematic[chosen],
            validation.tasks[chosen],
            tune=config.training.tune_threshold and name != "mv",
        )
        for name in config.model.verdicts
    }
    seen = [
        dataset.posts["key"].to_numpy()[dataset.rows(split)]
        for dataset in data.modules
        for split in (TRAIN, VALIDATION)
    ]
    datasets = {name: asdict(settings) for name, settings in config.datasets.items()}
    training = {"seed": config.seed, "encoder": config.model.encoder, "datasets": datasets}
    model = Model(encoder, heads, data.tokenizer, verdicts, np.unique(np.concatenate(seen)), training)
    outcome = Outcome(
        model,
        {"test": _figures(model, test), "validation": _figures(model, validation)},
        _worst_errors(model, validation, data, config.wandb.log_errors),
    )
    model.card = model_card(model, config, data.modules, outcome.figures["test"])
    model.ranges = measure_ranges(encoder, data.sample(TRAIN, RANGE_POSTS))
    _measure_precisions(model, data.sample(VALIDATION, quantization.POSTS))
    return outcome


def _measure_precisions(model: Model, windows: list[np.ndarray]) -> None:
    """On the training device, then on the CPU, where the model stays. Where both have a precision, the worse counts."""
    for device in dict.fromkeys([model.encoder.device, torch.device("cpu")]):
        model.encoder.to(device)
        model.heads.to(device)
        for verdict, measured in quantization.measure_precisions(model, windows).items():
            known = model.precisions.setdefault(verdict, {})
            for precision, result in measured.items():
                known[precision] = max(
                    result, known.get(precision, result), key=lambda r: (not r["passed"], r["margin"])
                )


def _log_odds(heads: Heads, posts: Embedded, verdict: str) -> torch.Tensor:
    log_odds = heads.log_odds(heads(posts.vectors), verdict).double()
    return log_odds[worst(log_odds.numpy(), posts.windows)]


def _figures(model: Model, posts: Embedded) -> dict[str, Any]:
    heads = model.heads
    probabilities = heads.probabilities(heads(posts.vectors), posts.windows)
    scores = {name: verdict.score(_log_odds(heads, posts, name)).numpy() for name, verdict in model.verdicts.items()}
    figures = {}
    for index, (task, chances) in enumerate(zip(heads.tasks, probabilities, strict=True)):
        own = posts.tasks == index
        figures[task.name] = classification(posts.labels[own], chances[own].argmax(1), task.labels)
        figures[task.name]["verdicts"] = {
            name: binary(posts.problematic[own], scores[name][own], verdict.threshold)
            for name, verdict in model.verdicts.items()
            if not task.parent
        }
    return figures


def _worst_errors(model: Model, posts: Embedded, data: CombinedData, count: int) -> pd.DataFrame:
    name, verdict = next(iter(model.verdicts.items()))
    scores = verdict.score(_log_odds(model.heads, posts, name)).numpy()
    rows = []
    judged = np.flatnonzero(posts.judged)
    for post in judged[worst_errors(posts.problematic[judged], scores[judged], verdict.threshold, count)]:
        dataset = data.modules[posts.tasks[post]]
        text, label = dataset.posts["text"][posts.rows[post]], dataset.task.labels[posts.labels[post]]
        rows.append((dataset.name, text, label, scores[post]))
    return pd.DataFrame(rows, columns=["dataset", "text", "label", "problematic_score"])
