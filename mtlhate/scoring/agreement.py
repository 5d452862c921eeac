"""Whether a lower precision keeps a model's verdicts, measured on that model when it is saved."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mtlhate.model.folder import Model
from mtlhate.model.frozen import FrozenEncoder, precisions
from mtlhate.model.heads import BINARY_HEADS, Logits
from mtlhate.scoring.detector import Detector

POSTS = 1024  # fewer could not show that under 0.3% of verdicts change
MARGIN_QUANTILE = 0.85
MOST_CHANGED = 0.003
MOST_RECHECKED = 0.1
MOST_SCORE_DRIFT = 0.01


@torch.inference_mode()
def measure_precisions(model: Model, windows: Sequence[np.ndarray]) -> dict[str, dict[str, Any]]:
    """Compare each precision that the model's device has with fp32, on posts that it was not trained on."""
    detector = Detector(model, precision="fp32")
    exact = detector.logits(list(windows))
    expected = finer = detector.scores(exact)
    results: dict[str, dict[str, Any]] = {}
    for precision in reversed(precisions(model.encoder)[:-1]):
        rough = model.heads(FrozenEncoder(model.encoder, precision, model.ranges)(windows))
        margin = float(np.quantile(_errors(detector, rough, exact), MARGIN_QUANTILE))
        rechecked = detector.too_close(rough, margin)
        scores = np.where(rechecked, finer, detector.scores(rough))
        changed = float(np.mean((scores >= detector.threshold) != (expected >= detector.threshold)))
        drift = float(np.abs(scores - expected).mean())
        sound = changed < MOST_CHANGED and rechecked.mean() < MOST_RECHECKED and drift < MOST_SCORE_DRIFT
        results[precision] = {
            "passed": bool(sound and len(windows) >= POSTS),
            "posts": len(windows),
            "verdicts_changed": changed,
            "mean_score_difference": drift,
            "rechecked": float(rechecked.mean()),
            "margin": margin,
        }
        if results[precision]["passed"]:
            finer = detector.scores(rough)
    return results


def _errors(detector: Detector, rough: Logits, exact: Logits) -> np.ndarray:
    """In log-odds. A vote moves in jumps, so the heads' mean stands in for it."""
    verdict = detector.verdict if detector.verdict in BINARY_HEADS else "mean"
    log_odds = detector.model.heads.log_odds
    return (log_odds(rough, verdict) - log_odds(exact, verdict)).abs().cpu().numpy()
