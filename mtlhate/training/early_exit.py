"""Fits a finished model's early exits, and keeps them only if they leave its verdicts and categories as they are."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from mtlhate.console import stage
from mtlhate.model.exits import Exits, can_exit, layer_means
from mtlhate.model.fast.frozen import FrozenEncoder
from mtlhate.model.fast.packing import Windows, lengths_of
from mtlhate.model.folder import Model
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.quantization import MOST_CHANGED

TRAINING_POSTS = 8192
VALIDATION_POSTS = 4096  # half of them set the cutoff, and half check it
MOST_SCORE_DRIFT = 0.02
AIMED_CHANGED, AIMED_DRIFT = 0.0015, 0.015  # among the posts that exit; this leaves room for other posts than these
LEAST_SPEED_UP = 1.1  # in layers, on harmless windows; less would not pay for the exits' own work
CUTOFFS = torch.logspace(-3, -0.7, 32).logit()
STEPS, BATCH, LEARNING_RATE, WEIGHT_DECAY = 500, 128, 5e-3, 1.0
FLAGGED_WEIGHT = 0.1  # a flagged post never exits, so its guess matters little


@stage("Fitting early exits")
def fit_exits(model: Model, training: Windows, validation: Windows) -> None:
    """Give a calibrated model on the CPU its exits, for its default verdict. It needs `VALIDATION_POSTS` for that."""
    model.exits, model.early_exit = None, {}
    if not model.verdicts or not can_exit(model.encoder) or len(validation) < VALIDATION_POSTS:
        return
    detector = Detector(model)
    verdict, frozen = detector.verdict, FrozenEncoder(model.encoder, detector.precision, model.ranges)
    with torch.random.fork_rng([]), torch.inference_mode(False), torch.enable_grad():
        torch.default_generator.manual_seed(0)
        exits = _fitted(model, verdict, layer_means(frozen, training))
    exits.cutoff.fill_(_highest_safe_cutoff(model, verdict, exits, layer_means(frozen, validation[::2])))
    model.exits, model.early_exit = exits, {"verdict": verdict, "threshold": detector.threshold}
    model.early_exit |= compare_with_whole_model(Detector(model), validation[1::2])
    if not model.early_exit["passed"]:
        model.exits = None


@torch.inference_mode()
def compare_with_whole_model(detector: Detector, windows: Windows) -> dict[str, Any]:
    """Measure a detector's default scoring against every layer in fp32, for the verdict and each category.

    Everyday traffic is far more harmless than a corpus. So scores must stay close among the windows that exit, and the
    gain that counts is that on the windows which are not flagged.
    """
    model, verdict = detector.model, detector.verdict
    logits, depths = detector.early_logits(list(windows))
    exact = model.heads(FrozenEncoder(model.encoder, "fp32")(windows))
    found, expected = (model.decision_log_odds(own, verdict).sigmoid() for own in (logits, exact))
    thresholds = model.thresholds(verdict)
    limits, exited = torch.tensor(list(thresholds.values())), torch.from_numpy(depths < model.encoder.depth)
    changed = ((found >= limits) != (expected >= limits)).double().mean(0)
    drift = (found - expected).abs().mean(0)
    exit_drift = (found - expected)[exited].abs().sum(0) / exited.sum().clamp(min=1)
    lengths, is_harmless = lengths_of(windows), ~model.is_flagged(exact, verdict)
    speed_up = model.encoder.depth / np.average(depths, weights=lengths)
    harmless_speed_up = model.encoder.depth * lengths[is_harmless].sum() / max((depths * lengths)[is_harmless].sum(), 1)
    agrees = changed.max() < MOST_CHANGED and max(drift.max(), exit_drift.max()) < MOST_SCORE_DRIFT
    return {
        "passed": bool(agrees and harmless_speed_up >= LEAST_SPEED_UP),
        "posts": len(windows),
        "posts_by_depth": np.bincount(depths, minlength=model.encoder.depth + 1)[1:].tolist(),
        "times_fewer_layers": float(speed_up),
        "times_fewer_layers_on_harmless": float(harmless_speed_up),
        "changed": dict(zip(thresholds, changed.tolist(), strict=True)),
        "mean_score_difference": dict(zip(thresholds, drift.tolist(), strict=True)),
        "mean_score_difference_of_exits": dict(zip(thresholds, exit_drift.tolist(), strict=True)),
    }


def _fitted(model: Model, verdict: str, means: Tensor) -> Exits:
    """Teach each exit the whole model's log-odds, and how near the nearest score comes to its threshold."""
    with torch.no_grad():
        targets = model.decision_log_odds(model.heads(means[-1]), verdict)
    nearness = (targets.sigmoid() / torch.tensor(list(model.thresholds(verdict).values()))).amax(1).clamp(max=1)
    weights = torch.where(nearness < 1, 1.0, FLAGGED_WEIGHT)
    exits = Exits(model.encoder)
    for way_out, inputs in zip(exits.layers, means[:-1], strict=True):
        _start(way_out, inputs, means[-1])
    parameters = list(exits.parameters())
    optimizer = torch.optim.AdamW(parameters, weight_decay=WEIGHT_DECAY, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=STEPS)
    for rows in torch.randint(len(targets), (STEPS, BATCH)):
        guesses, risks = _at_every_exit(model, verdict, exits, means[:, rows])
        guess_loss = ((guesses - targets[rows]).abs().mean(2) * weights[rows]).mean()
        risk_loss = F.binary_cross_entropy_with_logits(risks, nearness[rows].square().expand_as(risks))
        optimizer.zero_grad()
        (guess_loss + risk_loss).backward(inputs=parameters)
        optimizer.step()
        schedule.step()
    return exits.requires_grad_(False)


@torch.no_grad()
def _start(way_out: Any, inputs: Tensor, vectors: Tensor) -> None:
    """Standardise the exit's inputs, and let it begin by guessing the mean vector."""
    way_out.centre.copy_(inputs.mean(0))
    way_out.spread.copy_(inputs.std(0, correction=0).clamp(min=1e-6))
    way_out.vector.weight.zero_()
    way_out.vector.bias.copy_(vectors.mean(0))


def _at_every_exit(model: Model, verdict: str, exits: Exits, means: Tensor) -> tuple[Tensor, Tensor]:
    """The guessed log-odds as [exits, windows, decisions], and the risks as [exits, windows]."""
    vectors, risks = zip(*(way_out(own) for way_out, own in zip(exits.layers, means[:-1], strict=True)), strict=True)
    guesses = model.decision_log_odds(model.heads(torch.cat(vectors)), verdict)
    return guesses.unflatten(0, (len(vectors), -1)), torch.stack(risks)


@torch.no_grad()
def _highest_safe_cutoff(model: Model, verdict: str, exits: Exits, means: Tensor) -> float:
    guesses, risks = _at_every_exit(model, verdict, exits, means)
    logits = model.heads(means[-1])
    expected, is_flagged = model.decision_log_odds(logits, verdict).sigmoid(), model.is_flagged(logits, verdict)
    for cutoff in CUTOFFS.flip(0):
        exited, first_exit = (risks < cutoff).max(0)
        if not exited.any():
            break
        found = guesses[first_exit, torch.arange(len(expected))].sigmoid()
        drift = (found - expected)[exited].abs().mean(0).max()
        if is_flagged[exited.numpy()].mean() <= AIMED_CHANGED and drift <= AIMED_DRIFT:
            return float(cutoff)
    return -torch.inf
