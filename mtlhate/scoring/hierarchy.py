"""Each head's predictions as columns. In a hierarchy, the labels form a path."""

import numpy as np

from mtlhate.model.heads import Heads


def head_columns(heads: Heads, predictions: dict[str, np.ndarray], flagged: np.ndarray | None) -> dict[str, np.ndarray]:
    """Decode every task's predictions.

    Given the verdicts in `flagged`, a path starts with a harmless label where the verdict is harmless, and a head
    answers only where its parent gave a label that it refines.
    """
    parents = {task.parent for task in heads.tasks}
    decoded: dict[str, dict[str, np.ndarray]] = {}
    for task in sorted(heads.tasks, key=lambda task: len(heads.lineage(task))):
        own = predictions[task.name]
        if flagged is not None and task.parent:
            applies = np.isin(decoded[task.parent]["label"], task.parent_labels)
            own = np.where(applies[:, None], own, np.nan)
        decoded[task.name] = task.decode(own)
        if flagged is not None and task.problematic and task.name in parents:
            ruled_out = ~flagged[:, None] & task.is_problematic & ~np.isnan(own)
            decoded[task.name]["label"] = task.decode(np.where(ruled_out, -np.inf, own))["label"]
    return {f"{task.name}_{name}": values for task in heads.tasks for name, values in decoded[task.name].items()}
