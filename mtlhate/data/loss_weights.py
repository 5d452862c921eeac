"""How much each dataset and each category counts in the loss."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from mtlhate.data.batches import Targets
from mtlhate.data.schedule import ByDataset
from mtlhate.tasks.categories import TARGET, category_task

GROUP_WEIGHT = 0.2  # of a targeted group, beside a category's 1: there are many of them


def post_scales(
    sizes: Mapping[str, int], weights: Mapping[str, float], steps: int, dataset_balance: float
) -> dict[str, float]:
    """Return what multiplies the loss of a post of each dataset, given the datasets' sizes in an epoch of `steps`."""
    importance = {name: size ** (1 - dataset_balance) for name, size in sizes.items()}
    mean_importance = sum(importance.values()) / len(importance)
    return {name: weights[name] * importance[name] / mean_importance / (size / steps) for name, size in sizes.items()}


def weighted_category_targets(
    tables: Mapping[str, pd.DataFrame], categories: Sequence[str], epoch: ByDataset, class_balance: float
) -> dict[str, Targets]:
    """Return each dataset's targets for the shared head. A category that is unknown for a post has the weight 0."""
    values = {name: table.reindex(columns=categories).to_numpy(np.float32) for name, table in tables.items()}
    pooled = np.concatenate([values[name][rows] for name, rows in epoch.items()])
    importance = np.array([GROUP_WEIGHT if name.startswith(TARGET) else 1 for name in categories], np.float32)
    task, targets = category_task(list(categories)), {}
    for name, own in values.items():
        weights = task.loss_weights(own, pooled, class_balance) * importance
        targets[name] = Targets(np.nan_to_num(own), np.where(np.isnan(own), 0, weights))
    return targets
