"""The words behind a score, by SHAP."""

from collections.abc import Callable
from itertools import compress

import numpy as np
import pandas as pd
import torch

from mtlhate.errors import ConfigError, suggest
from mtlhate.extras import require
from mtlhate.model.folder import Model
from mtlhate.tasks.base import Task
from mtlhate.tasks.single_label import SingleLabelTask
from mtlhate.tasks.verdicts import Logits
from mtlhate.tasks.windows import highest_over_windows

MAX_PARTS = 200  # a longer post is explained in runs of words


def head_of(model: Model, name: str | None) -> Task | None:
    """Return the task of the head with this name, which must give one label a post, or None for no name."""
    tasks = {task.name: task for task in model.heads.tasks}
    if name is not None and name not in tasks:
        raise ConfigError(f"This model has no head '{name}'. {suggest(name, tasks)}")
    if name is not None and not isinstance(tasks[name], SingleLabelTask):
        raise ConfigError(f"This needs a single-label head, and '{name}' is a {type(tasks[name]).__name__}.")
    return tasks.get(name or "")


def explain(
    model: Model, logits: Callable[[list[np.ndarray]], Logits], judge: Task | str, text: str, evaluations: int
) -> pd.DataFrame:
    """Run partition SHAP over neighbouring words; a word that is absent is deleted. `judge` is a head or a verdict."""
    if isinstance(judge, Task) and not judge.problematic:
        raise ConfigError(
            f"'{judge.name}' has no problematic labels to explain. Name the top of its hierarchy, or no head."
        )
    require("analysis")
    import shap
    from scipy.cluster.hierarchy import linkage

    words = model.tokenizer.clean(text).split()
    parts = [
        " ".join(run) for run in np.array_split(np.array(words, object), min(len(words), MAX_PARTS) or 1) if len(run)
    ]

    def log_odds(masks: np.ndarray) -> np.ndarray:
        ids, offsets = model.tokenizer.encode([" ".join(compress(parts, mask)) for mask in masks])
        posts = [model.tokenizer.windows(post) for post in np.split(ids, offsets[1:-1])]
        values = _log_odds(model, logits([window for post in posts for window in post]), judge)
        return highest_over_windows(values, np.array([len(post) for post in posts]))

    absent, present = np.zeros((1, len(parts))), np.ones((1, len(parts)))
    base, whole = log_odds(np.concatenate([absent, present]))
    values = np.full(len(parts), whole - base)
    if len(parts) > 1:
        masker = shap.maskers.Partition(absent, clustering=linkage(np.c_[: len(parts)].astype(float), "complete"))
        values = shap.PartitionExplainer(log_odds, masker)(
            present, max_evals=evaluations, batch_size=64, silent=True
        ).values[0]
    result = pd.DataFrame({"word": parts, "contribution": values})
    result.attrs["base"] = float(base)
    return result


def _log_odds(model: Model, logits: Logits, judge: Task | str) -> np.ndarray:
    if isinstance(judge, str):
        calibration = model.verdicts[judge]
        return calibration.slope * model.heads.log_odds(logits, judge).cpu().double().numpy() + calibration.intercept
    own, flags = logits[judge.key].cpu().double(), torch.tensor(judge.is_problematic)
    return (own[:, flags].logsumexp(1) - own[:, ~flags].logsumexp(1)).numpy()
