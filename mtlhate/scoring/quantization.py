"""Whether a lower precision keeps a model's verdicts, measured on that model when it is saved."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from mtlhate.console import stage
from mtlhate.model.fast.frozen import FrozenEncoder, precisions
from mtlhate.model.folder import Model
from mtlhate.tasks.verdicts import Logits

POSTS = 1024  # fewer could not show that under 0.3% of verdicts change
MARGIN_QUANTILE = 0.85
MOST_CHANGED = 0.003
MOST_RECHECKED = 0.1
MOST_SCORE_DRIFT = 0.01


@stage("Checking which number formats keep the verdicts")
@torch.inference_mode()
def measure_precisions(model: Model, windows: Sequence[np.ndarray]) -> dict[str, dict[str, Any]]:
    """For each verdict, compare the precisions of the model's device with fp32, on posts that it was not trained on."""
    logits = {
        precision: model.heads(FrozenEncoder(model.encoder, precision, model.ranges)(windows))
        for precision in reversed(precisions(model.encoder))
    }
    exact = logits.pop("fp32")
    results: dict[str, dict[str, Any]] = {verdict: {} for verdict in model.verdicts}
    for verdict, measured in results.items():
        for precision, rough in logits.items():
            falls_to_bf16 = precision == "int8" and measured.get("bf16", {}).get("passed")
            measured[precision] = _compare(model, verdict, rough, logits["bf16"] if falls_to_bf16 else exact, exact)
    return results


def known_precisions(model: Model, verdict: str) -> dict[str, dict[str, Any]]:
    """Return what was measured for a verdict. Where fp16 was not, it takes the pass of a format with fewer digits."""
    measured = model.precisions.get(verdict, {})
    coarser = [measured[name] for name in ("bf16", "int8") if measured.get(name, {}).get("passed")]
    return {"fp16": coarser[0]} | measured if coarser else measured


def _compare(model: Model, verdict: str, rough: Logits, finer: Logits, exact: Logits) -> dict[str, Any]:
    """Measure a precision as `Detector` uses it: windows near the threshold take the finer precision's score."""
    smooth = "mean" if verdict == "mv" else verdict  # a vote moves in jumps
    errors = (model.heads.log_odds(rough, smooth) - model.heads.log_odds(exact, smooth)).abs()
    margin = float(errors.quantile(MARGIN_QUANTILE))
    rechecked = model.too_close(rough, verdict, margin)
    scores = np.where(rechecked, model.scores(finer, verdict), model.scores(rough, verdict))
    expected, threshold = model.scores(exact, verdict), model.verdicts[verdict].threshold
    changed = float(np.mean((scores >= threshold) != (expected >= threshold)))
    drift = float(np.abs(scores - expected).mean())
    sound = changed < MOST_CHANGED and rechecked.mean() < MOST_RECHECKED and drift < MOST_SCORE_DRIFT
    return {
        "passed": bool(sound and len(scores) >= POSTS),
        "posts": len(scores),
        "verdicts_changed": changed,
        "mean_score_difference": drift,
        "rechecked": float(rechecked.mean()),
        "margin": margin,
    }
