"""The words behind a score, by SHAP."""

from collections.abc import Callable
from itertools import compress

import numpy as np
import pandas as pd
import torch

from mtlhate.data.labels import Task
from mtlhate.errors import ConfigError, suggest
from mtlhate.extras import require
from mtlhate.model.folder import Model
from mtlhate.model.heads import Logits, head_key

MOST_PARTS = 200  # a longer post is explained in runs of words


def head_of(model: Model, name: str | None) -> Task | None:
    tasks = {task.name: task for task in model.heads.tasks}
    if name is not None and name not in tasks:
        raise ConfigError(f"This model has no head '{name}'. {suggest(name, tasks)}")
    return tasks.get(name or "")


def explain(
    model: Model, logits: Callable[[list[np.ndarray]], Logits], judge: Task | str, text: str, evaluations: int
) -> pd.DataFrame:
    """Partition SHAP over neighbouring words; a word that is absent is deleted. `judge` is a head or a verdict."""
    if isinstance(judge, Task) and judge.parent:
        raise ConfigError(f"'{judge.name}' has no problematic labels to explain. Name the top of its hierarchy.")
    require("analysis")
    import shap
    from scipy.cluster.hierarchy import linkage

    words = model.tokenizer.clean(text).split()
    parts = [
        " ".join(run) for run in np.array_split(np.array(words, object), min(len(words), MOST_PARTS) or 1) if len(run)
    ]

    def log_odds(masks: np.ndarray) -> np.ndarray:
        ids, offsets = model.tokenizer.encode([" ".join(compress(parts, mask)) for mask in masks])
        posts = [model.tokenizer.windows(post) for post in np.split(ids, offsets[1:-1])]
        values = _log_odds(model, logits([window for post in posts for window in post]), judge)
        return np.maximum.reduceat(values, np.cumsum([0, *map(len, posts[:-1])]))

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
    own, flags = logits[head_key(judge)].cpu().double(), torch.tensor(judge.flags)
    return (own[:, flags].logsumexp(1) - own[:, ~flags].logsumexp(1)).numpy()
