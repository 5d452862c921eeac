"""A saved model fitted to a new policy: one small logistic head on what the model already computes."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold
from torch import nn

from mtlhate.config import DatasetConfig
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError, DataError
from mtlhate.evaluation.labelled import held_out_posts, labelled_file, path_or_frame, row_counts
from mtlhate.files import as_path, require_vacant
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.folder import Model
from mtlhate.model.heads import adapter_inputs
from mtlhate.scoring import quantization
from mtlhate.scoring.detector import Detector
from mtlhate.tasks.calibration import Calibration
from mtlhate.tasks.metrics import binary_metrics, macro_f1
from mtlhate.tasks.thresholds import best_threshold
from mtlhate.tasks.windows import worst_windows
from mtlhate.training.bounds import cut_for

FOLDS = 5
MIN_POSTS = 10  # on each side
SLACK = 0.05  # how far the lower bound of a wanted figure may fall short, where posts are few
CARD = """
## Adapted to another policy

This overrides the above. {before[posts]:,} labelled posts changed {changed}. A post is flagged where the `{verdict}`
verdict's score reaches {threshold:.3f}. Cross-validated macro-F1 on those posts: {before[macro_f1]:.3f} before,
{after[macro_f1]:.3f} after.
"""
Goal = tuple[str, float] | None  # "precision" or "recall", and the least wanted


@dataclass
class Examples:
    """The labelled posts, and what the model makes of them."""

    truth: np.ndarray
    keys: np.ndarray
    scores: np.ndarray
    inputs: np.ndarray  # of the new head
    folds: list[tuple[np.ndarray, np.ndarray]]
    windows: list[np.ndarray]


def adapt(
    model_folder: str | Path,
    file: str | Path | pd.DataFrame,
    output: str | Path,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    problematic: Sequence[str] = (),
    harmless: Sequence[str] = (),
    min_precision: float | None = None,
    min_recall: float | None = None,
    device: str = "auto",
    trust_code: bool = False,
    **table_options: Any,
) -> dict[str, Any]:
    """Fit a model to a new policy, write it, and return cross-validated metrics from before and after.

    The new head is kept only if it beats the old verdict by more than chance would explain.

    Args:
        model_folder: A model folder, or the run folder that holds one.
        file: A file or a DataFrame of posts that are labelled by the policy.
        output: A new folder for the adapted model.
        text_column: The column with the posts, if it has no usual name.
        label_column: The column with the labels, if it is not `label`.
        problematic: The labels that count as problematic.
        harmless: The file's harmless labels, with "" for a blank. With both sides named, others are left out.
        min_precision: The precision that the threshold should keep, such as 0.9.
        min_recall: The recall that the threshold should keep.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust_code: Whether to run the code of a custom task or head.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Example:
        >>> adapt("runs/open/model", "reviewed.csv", "models/ours", problematic=["remove"], min_precision=0.9)
    """
    goal = ("precision", min_precision) if min_precision else ("recall", min_recall) if min_recall else None
    if min_precision and min_recall:
        raise ConfigError("Ask for a precision or for a recall, not both: one threshold cannot set the two.")
    if goal and not 0 < goal[1] <= 1:
        raise ConfigError(f"The wanted {goal[0]} must be between 0 and 1, such as 0.9.")
    require_vacant(output := as_path(output))
    detector = Detector.load(model_folder, device=device, precision="fp32", trust_code=trust_code)
    detector.require_verdict()
    model, verdict = detector.model, detector.verdict
    given = DatasetConfig(path_or_frame(file), text=text_column, label=label_column, **table_options)
    dataset = labelled_file(given, problematic, harmless, model.datasets.values())
    posts = _examine(detector, dataset)

    before = after = posts.scores >= detector.threshold
    changed, scores, new_scores = "nothing, as no gain was clear", posts.scores, np.empty(len(posts.truth))
    for fitted, held in posts.folds:
        weights, bias = _fit(posts.inputs[fitted], posts.truth[fitted], model.encoder.width)
        new_scores[held] = expit(posts.inputs[held] @ weights + bias)
    if better := _clearly_better(_cross_validated(posts, new_scores, None), before, posts.truth):
        changed, verdict, scores = "the head and its threshold", "adapted", new_scores
        _install(model, *_fit(posts.inputs, posts.truth, model.encoder.width))
    at_least = _lower_bound(goal, scores, posts.truth) if goal else {}
    if better or goal:
        changed = changed if better else "the threshold"
        after = _cross_validated(posts, scores, goal)
        model.verdicts[verdict].threshold = _threshold(goal, scores, posts.truth)
        model.seen = np.union1d(model.seen, posts.keys)
    if better:
        _measure_precisions(model, posts.windows)

    metrics = {
        stage: binary_metrics(posts.truth, flagged, 0.5) for stage, flagged in (("before", before), ("after", after))
    }
    threshold = model.verdicts[verdict].threshold
    model.card += CARD.format(changed=changed, verdict=verdict, threshold=threshold, **metrics)
    model.heads.cpu()
    model.save(output)
    return metrics | {"changed": changed, "threshold": threshold, "at_least": at_least, **row_counts(dataset)}


@torch.inference_mode()
def _examine(detector: Detector, dataset: DatasetModule) -> Examples:
    model = detector.model
    posts = held_out_posts(dataset, model)
    prepared = detector.prepare(posts["text"].tolist())
    posts, places = posts[prepared.places >= 0], prepared.places[prepared.places >= 0]
    truth, keys = posts["problematic"].to_numpy(bool), posts["key"].to_numpy()
    if (fewest := min(len(set(keys[side])) for side in (truth, ~truth))) < MIN_POSTS:
        raise DataError(
            f"Adapting needs {MIN_POSTS} posts on each side that the model has not seen, but {dataset.name} has "
            f"{fewest} on one."
        )
    vectors = FrozenEncoder(model.encoder, "fp32")(prepared.windows)
    logits = model.heads(vectors)
    scores = model.scores(logits, detector.verdict)
    chosen = worst_windows(scores, prepared.counts)[places]
    inputs = adapter_inputs(vectors, logits).cpu().double().numpy()[chosen]
    folds = list(StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(inputs, truth, keys))
    return Examples(truth, keys, scores[chosen], inputs, folds, prepared.windows)


def _fit(inputs: np.ndarray, truth: np.ndarray, width: int) -> tuple[np.ndarray, float]:
    """The heads' logits and the far more numerous entries of the vector each get the same total prior variance."""
    counts = np.where(np.arange(inputs.shape[1]) < width, width, inputs.shape[1] - width)
    centre, scale = inputs.mean(0), (inputs.std(0) + 1e-6) * np.sqrt(counts)
    fit = LogisticRegression(C=1.0, max_iter=500).fit((inputs - centre) / scale, truth)
    weights = fit.coef_[0] / scale
    return weights, float(fit.intercept_[0] - weights @ centre)


def _threshold(goal: Goal, scores: np.ndarray, truth: np.ndarray) -> float:
    return cut_for(*goal, scores, truth)[0] if goal else best_threshold(scores, truth)


def _cross_validated(posts: Examples, scores: np.ndarray, goal: Goal) -> np.ndarray:
    """Each fold's verdicts, at the threshold that the other folds give."""
    flagged = np.empty(len(scores), bool)
    for others, held in posts.folds:
        flagged[held] = scores[held] >= _threshold(goal, scores[others], posts.truth[others])
    return flagged


def _lower_bound(goal: tuple[str, float], scores: np.ndarray, truth: np.ndarray) -> dict[str, float]:
    """That of the wanted precision or recall at the best threshold, unless it falls too far short."""
    name, least = goal
    if (bound := cut_for(name, least, scores, truth)[1]) <= max(least - SLACK, 0):
        raise DataError(
            f"No threshold can be trusted for a {name} of {least} on the {len(truth):,} posts that are new to the "
            "model. Label more posts, or ask for less."
        )
    return {name: bound}


def _clearly_better(new: np.ndarray, old: np.ndarray, truth: np.ndarray) -> bool:
    """Whether macro-F1 is higher in nine of ten resamples of the posts."""
    cells = np.ravel_multi_index(np.array([truth, new, old], int), (2, 2, 2))
    probabilities = np.bincount(cells, minlength=8) / len(truth)
    draws = np.random.default_rng(0).multinomial(len(truth), probabilities, 1000).reshape(-1, 2, 2, 2)
    return bool(np.mean(macro_f1(draws.sum(3)) > macro_f1(draws.sum(2))) >= 0.9)


def _install(model: Model, weights: np.ndarray, bias: float) -> None:
    head = nn.Linear(len(weights), 2).requires_grad_(False)
    head.weight.copy_(torch.from_numpy(np.stack([np.zeros_like(weights), weights])))
    head.bias.copy_(torch.tensor([0.0, bias]))
    model.heads["adapted"] = head.to(model.encoder.device)
    model.verdicts = {"adapted": Calibration()} | {name: v for name, v in model.verdicts.items() if name != "adapted"}


def _measure_precisions(model: Model, windows: list[np.ndarray]) -> None:
    """So that a model that scored fast still does, few posts are made up to enough by joining their halves."""
    if any(result["passed"] for measured in model.precisions.values() for result in measured.values()):
        pairs = np.random.default_rng(0).choice(len(windows), (quantization.POSTS, 2))
        joined = [np.r_[windows[a][: len(windows[a]) // 2], windows[b][len(windows[b]) // 2 :]] for a, b in pairs]
        windows = windows + joined
    model.precisions["adapted"] = quantization.measure_precisions(model, windows[: quantization.POSTS])["adapted"]
