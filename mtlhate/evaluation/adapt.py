"""A saved model fitted to a new policy: one small logistic head on what the model already computes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import precision_recall_curve
from sklearn.model_selection import StratifiedGroupKFold
from torch import nn

from mtlhate.config import DatasetConfig
from mtlhate.data.declared import Files
from mtlhate.errors import ConfigError, DataError
from mtlhate.evaluation.labelled import find_columns, held_out_posts
from mtlhate.evaluation.metrics import binary, macro_f1
from mtlhate.files import require_vacant
from mtlhate.model.folder import Calibration, Model
from mtlhate.model.frozen import FrozenEncoder
from mtlhate.model.heads import features, worst
from mtlhate.scoring import agreement
from mtlhate.scoring.calibration import best_cut
from mtlhate.scoring.detector import Detector

FOLDS = 5
LEAST_POSTS = 10  # on each side


def adapt(
    model_folder: str | Path,
    file: str | Path,
    output: str | Path,
    *,
    text_column: str | None = None,
    label_column: str | None = None,
    problematic: Sequence[str] = (),
    min_precision: float | None = None,
    min_recall: float | None = None,
    device: str = "auto",
    encoding: str = "utf-8",
    quoted: bool = True,
) -> dict[str, Any]:
    """Write the adapted model, and return cross-validated figures before and after.

    The new head is kept only if it beats the old verdict by more than chance would explain.
    """
    if min_precision is not None and min_recall is not None:
        raise ConfigError("Ask for a precision or for a recall, not both: one threshold cannot set the two.")
    require_vacant(Path(output))
    detector = Detector.load(model_folder, device=device, precision="fp32")
    model, old = detector.model, detector.verdict
    settings = DatasetConfig(str(file), text=text_column, label=label_column, encoding=encoding, quoted=quoted)
    settings = replace(find_columns(settings, model), problematic=list(problematic))
    posts = held_out_posts(Files(str(file), settings, Path()), model, own_split=False)
    prepared = detector.prepare(posts["text"].tolist())
    posts, places = posts[prepared.places >= 0], prepared.places[prepared.places >= 0]
    truth, keys = posts["problematic"].to_numpy(), posts["key"].to_numpy()
    if (fewest := min(len(set(keys[side])) for side in (truth, ~truth))) < LEAST_POSTS:
        raise DataError(f"Adapting needs {LEAST_POSTS} new posts on each side, but {file} has {fewest} on one.")

    with torch.inference_mode():
        vectors = FrozenEncoder(model.encoder, "fp32")(prepared.windows)
        logits = model.heads(vectors)
        windows = worst(window_scores := model.scores(logits, old), prepared.counts)[places]
        inputs, old_scores = features(vectors, logits).cpu().double().numpy()[windows], window_scores[windows]

    folds = list(StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(inputs, truth, keys))
    new_scores = np.empty(len(truth))
    for fitted, held in folds:
        weights, bias = _fit(inputs[fitted], truth[fitted], model.encoder.width)
        new_scores[held] = 1 / (1 + np.exp(-inputs[held] @ weights - bias))

    def judged(scores: np.ndarray, **wanted: float | None) -> np.ndarray:
        """Each fold's verdicts, at the threshold that the other folds give."""
        flagged = np.empty(len(truth), bool)
        for others, held in folds:
            flagged[held] = scores[held] >= _threshold(scores[others], truth[others], **wanted)
        return flagged

    before = old_scores >= detector.threshold
    changed, verdict, scores = "nothing, as no gain was clear", old, old_scores
    if _clearly_better(judged(new_scores), before, truth):
        changed, verdict, scores = "the head and its threshold", "adapted", new_scores
        _install(model, *_fit(inputs, truth, model.encoder.width))
    after, wanted = before, {"precision": min_precision, "recall": min_recall}
    if scores is new_scores or min_precision is not None or min_recall is not None:
        changed = changed if scores is new_scores else "the threshold"
        _require_reachable(scores, truth, min_precision)
        after, model.verdicts[verdict].threshold = judged(scores, **wanted), _threshold(scores, truth, **wanted)
        model.seen = np.union1d(model.seen, keys)
    if scores is new_scores:
        measured = agreement.measure_precisions(model, prepared.windows[: agreement.POSTS])
        model.precisions["adapted"] = measured["adapted"]
    figures = {stage: binary(truth, flagged, 0.5) for stage, flagged in (("before", before), ("after", after))}
    threshold = model.verdicts[verdict].threshold
    model.card += (
        f"\n## Adapted to another policy\n\nThis overrides the above. {len(truth):,} labelled posts changed {changed}. "
        f"A post is flagged where the `{verdict}` verdict's score reaches {threshold:.3f}. Cross-validated macro-F1 on "
        f"those posts: {figures['before']['macro_f1']:.3f} before, {figures['after']['macro_f1']:.3f} after.\n"
    )
    model.heads.cpu()
    model.save(Path(output))
    return figures | {"changed": changed, "threshold": threshold}


def _fit(inputs: np.ndarray, truth: np.ndarray, width: int) -> tuple[np.ndarray, float]:
    """The heads' logits and the far more numerous entries of the vector each get the same total prior variance."""
    counts = np.where(np.arange(inputs.shape[1]) < width, width, inputs.shape[1] - width)
    centre, scale = inputs.mean(0), (inputs.std(0) + 1e-6) * np.sqrt(counts)
    fit = LogisticRegression(C=1.0, max_iter=500).fit((inputs - centre) / scale, truth)
    weights = fit.coef_[0] / scale
    return weights, float(fit.intercept_[0] - weights @ centre)


def _threshold(
    scores: np.ndarray, truth: np.ndarray, precision: float | None = None, recall: float | None = None
) -> float:
    """For the most recall at a precision, the most precision at a recall, or else the best macro-F1."""
    precisions, recalls, cuts = precision_recall_curve(truth, scores)
    if precision is not None:
        return float(cuts[np.argmax(precisions[:-1] >= min(precision, precisions[:-1].max()))])
    if recall is not None:
        return float(cuts[np.flatnonzero(recalls[:-1] >= recall)[-1]])
    return best_cut(scores, truth, np.zeros(len(truth)))


def _require_reachable(scores: np.ndarray, truth: np.ndarray, precision: float | None) -> None:
    best = precision_recall_curve(truth, scores)[0][:-1].max()
    if precision is not None and best < precision:
        raise DataError(f"No threshold gives a precision of {precision} on these posts; the most is {best:.2f}.")


def _clearly_better(new: np.ndarray, old: np.ndarray, truth: np.ndarray) -> bool:
    """Whether macro-F1 is higher in nine of ten resamples of the posts."""
    shares = np.bincount(4 * truth + 2 * new + old, minlength=8) / len(truth)
    draws = np.random.default_rng(0).multinomial(len(truth), shares, 1000).reshape(-1, 2, 2, 2)
    return bool(np.mean(macro_f1(draws.sum(3)) > macro_f1(draws.sum(2))) >= 0.9)


def _install(model: Model, weights: np.ndarray, bias: float) -> None:
    head = nn.Linear(len(weights), 2).requires_grad_(False)
    head.weight.copy_(torch.from_numpy(np.stack([np.zeros_like(weights), weights])))
    head.bias.copy_(torch.tensor([0.0, bias]))
    model.heads["adapted"] = head.to(model.encoder.device)
    model.verdicts = {"adapted": Calibration()} | {name: v for name, v in model.verdicts.items() if name != "adapted"}
