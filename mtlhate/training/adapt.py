"""A saved model fitted to a new policy: one small logistic head on what the model already computes."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import nn

from mtlhate.config import DatasetConfig
from mtlhate.console import log, stage
from mtlhate.data.copies import is_among, traces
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
from mtlhate.tasks.metrics import binary_metrics
from mtlhate.tasks.windows import first_windows
from mtlhate.training.adapter import Adaptation, Baseline, Head, for_goal, for_macro_f1
from mtlhate.training.bounds import Goal
from mtlhate.training.card import adaptation_section
from mtlhate.training.examples import Examples

MIN_POSTS = 10  # on each side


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
    """Fit a model to a new policy, write it, and return its metrics from before and after.

    The new head is kept only if it beats the old verdict by more than chance would explain. An adapted model
    can be adapted again: the posts of all rounds count together, and a post's latest label wins.

    Args:
        model_folder: A model folder, or the run folder that holds one.
        file: A file or a DataFrame of posts that are labelled by the policy.
        output: A new folder for the adapted model.
        text_column: The column with the posts, if it has no usual name.
        label_column: The column with the labels, if it is not `label`.
        problematic: The labels that count as problematic.
        harmless: The file's harmless labels, with "" for a blank. With both sides named, others are left out.
        min_precision: The precision that the threshold should keep, such as 0.9. Half of the file's posts are held
            out, to give a lower bound on it.
        min_recall: The same for recall.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust_code: Whether to run the code of a custom task or head.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Example:
        >>> adapt("runs/open/model", "reviewed.csv", "models/ours", problematic=["remove"], min_precision=0.9)
    """
    goal = _goal(min_precision, min_recall)
    require_vacant(output := as_path(output))
    detector = Detector.load(model_folder, device=device, precision="fp32", trust_code=trust_code)
    detector.require_verdict()
    model = detector.model
    given = DatasetConfig(path_or_frame(file), text=text_column, label=label_column, **table_options)
    dataset = labelled_file(given, problematic, harmless, model.datasets.values())
    new, windows = _read_examples(detector, dataset)
    earlier = _earlier_examples(model, new)
    posts = earlier + new
    if posts.rarer_side() < MIN_POSTS:
        raise DataError(
            f"Adapting needs {MIN_POSTS} posts on each side that training has not seen, but {dataset.name} has "
            f"{posts.rarer_side()} on one."
        )

    baseline = _baseline(model)
    with stage("Fitting the new head"):
        adaptation = for_goal(goal, new, earlier, baseline) if goal else for_macro_f1(posts, baseline)
    result = {**_describe(adaptation, baseline, goal), "earlier_posts": len(earlier), **row_counts(dataset)}
    _warn_about_goal(adaptation, goal, model.training.get("goal"))
    if adaptation.head and not goal and result["after"]["macro_f1"] < result["before"]["macro_f1"]:
        log.warning(
            "WARNING: The new head does worse than none. Are the labels on the same sides as in earlier rounds?"
        )
    if adaptation.head:
        _install(model, adaptation.head)
    verdict = next(iter(model.verdicts))
    if adaptation.head or goal:
        model.verdicts[verdict].threshold = adaptation.threshold
        model.training["goal"] = goal and asdict(goal)
        model.seen = np.union1d(model.seen, traces(posts.identities))
        _measure_precisions(model, verdict, windows)
    model.examples = posts.arrays
    model.card += adaptation_section(result, verdict, len(posts))
    model.heads.cpu()
    model.save(output)
    return result


def _goal(min_precision: float | None, min_recall: float | None) -> Goal | None:
    if min_precision and min_recall:
        raise ConfigError("Ask for a precision or for a recall, not both: one threshold cannot set the two.")
    if not (least := min_precision or min_recall):
        return None
    metric = "precision" if min_precision else "recall"
    if not 0 < least <= 1:
        raise ConfigError(f"The wanted {metric} must be between 0 and 1, such as 0.9.")
    return Goal(metric, least)


@stage("Encoding the labelled posts")
@torch.inference_mode()
def _read_examples(detector: Detector, dataset: DatasetModule) -> tuple[Examples, list[np.ndarray]]:
    """The dataset's posts that training has not seen, and their distinct windows."""
    model = detector.model
    adapted_on = traces(Examples(**model.examples).identities) if model.examples else np.empty(0, np.uint64)
    posts = held_out_posts(dataset, replace(model, seen=np.setdiff1d(model.seen, adapted_on)))
    prepared = detector.prepare(posts["text"].tolist())
    posts, places = posts[prepared.places >= 0], prepared.places[prepared.places >= 0]
    vectors = FrozenEncoder(model.encoder, "fp32")(prepared.windows)
    inputs = adapter_inputs(vectors, model.heads(vectors)).cpu().numpy()
    counts = prepared.counts[places]
    shifts = first_windows(prepared.counts)[places] - first_windows(counts)
    windows_in_order = np.arange(counts.sum()) + np.repeat(shifts, counts)
    truth, keys, openings = posts["problematic"].to_numpy(bool), posts["key"].to_numpy(), posts["opening"].to_numpy()
    return Examples(inputs[windows_in_order], counts, truth, keys, openings), prepared.windows


def _earlier_examples(model: Model, new: Examples) -> Examples:
    """The posts of earlier rounds, except those that are labelled anew."""
    if not model.examples:
        if "adapted" in model.verdicts:
            log.warning(
                "This model has not kept the posts that it was adapted on. If a new head replaces the present one, it "
                "follows this file alone. To keep the earlier rounds, adapt the model that still has them."
            )
        return new[np.zeros(len(new), bool)]
    earlier = Examples(**model.examples)
    return earlier[~is_among(earlier.identities, traces(new.identities)).to_numpy()]


def _baseline(model: Model) -> Baseline:
    """A head from an earlier round has seen that round's posts, so the verdict behind it is the one to compare with."""
    verdicts = list(model.verdicts)
    is_refitted = bool(model.examples) and verdicts[0] == "adapted"
    verdict, width = verdicts[1] if is_refitted else verdicts[0], model.encoder.width

    @torch.inference_mode()
    def score_windows(inputs: np.ndarray) -> np.ndarray:
        vectors = torch.tensor(inputs[:, :width], device=model.encoder.device)
        return model.scores(model.heads(vectors), verdict)

    return Baseline(score_windows, model.verdicts[verdict].threshold, width, is_refitted)


def _describe(adaptation: Adaptation, baseline: Baseline, goal: Goal | None) -> dict[str, Any]:
    posts = adaptation.measured_on
    without_head = "the threshold" if goal else "nothing, as no gain was clear"
    return {
        "before": binary_metrics(posts.truth, baseline.scores(posts), baseline.threshold),
        "after": binary_metrics(posts.truth, adaptation.flagged, 0.5),
        "measured": "held out" if goal else "cross-validated",
        "changed": "the head and its threshold" if adaptation.head else without_head,
        "threshold": adaptation.threshold,
        "at_least": {goal.metric: adaptation.bound} if goal else {},
    }


def _warn_about_goal(adaptation: Adaptation, goal: Goal | None, earlier_goal: dict[str, Any] | None) -> None:
    if goal and (adaptation.bound or 0) < goal.least:
        log.warning("The held-out posts do not confirm a %s of %s. More posts would tell.", goal.metric, goal.least)
    if earlier_goal and adaptation.head and not goal:
        log.warning(
            "The new threshold no longer keeps a %(metric)s of %(least)s. To keep it, adapt on a random sample with "
            "--min-%(metric)s again.",
            earlier_goal,
        )


def _install(model: Model, head: Head) -> None:
    layer = nn.Linear(len(head.weights), 2).requires_grad_(False)
    layer.weight.copy_(torch.from_numpy(np.stack([np.zeros_like(head.weights), head.weights])))
    layer.bias.copy_(torch.tensor([0.0, head.bias]))
    model.heads["adapted"] = layer.to(model.encoder.device)
    others = {name: calibration for name, calibration in model.verdicts.items() if name != "adapted"}
    model.verdicts = {"adapted": Calibration(), **others}


def _measure_precisions(model: Model, verdict: str, windows: list[np.ndarray]) -> None:
    """An approval of int8 or bf16 holds for one head and threshold, so it is earned anew.

    So that a model that scored fast still can, few posts are made up to enough by joining the halves of two.
    """
    was_fast = any(result["passed"] for measured in model.precisions.values() for result in measured.values())
    if was_fast:
        count = len(windows)
        pairs = np.random.default_rng(0).choice(count**2, min(count**2, quantization.POSTS), replace=False)
        halves = [(windows[first], windows[second]) for first, second in zip(*divmod(pairs, count), strict=True)]
        windows = windows + [np.r_[first[: len(first) // 2], second[len(second) // 2 :]] for first, second in halves]
    model.forget_checks(verdict)
    model.precisions[verdict] = quantization.measure_precisions(model, windows[: quantization.POSTS])[verdict]
    if was_fast and not any(result["passed"] for result in model.precisions[verdict].values()):
        log.warning("These posts confirm no faster number format, so the model scores in fp32. More posts may help.")
