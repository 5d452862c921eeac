"""Each head's label and probabilities as columns. In a hierarchy, the labels form a path."""

from collections.abc import Sequence

import numpy as np

from mtlhate.model.heads import Heads


def head_columns(heads: Heads, chances: Sequence[np.ndarray], flagged: np.ndarray | None) -> dict[str, np.ndarray]:
    """Given the verdicts, a path starts with a harmless label where the verdict is harmless, and a head answers only
    where its parent gave a label that it refines."""
    answers = {task.name: p for task, p in zip(heads.tasks, chances, strict=True)}
    parents, labels = {task.parent for task in heads.tasks}, dict[str, np.ndarray]()
    for task in sorted(heads.tasks, key=lambda task: len(heads.lineage(task))):
        eligible = answers[task.name]
        if flagged is not None and task.parent:
            applies = np.isin(labels[task.parent], task.parent_labels)
            eligible = answers[task.name] = np.where(applies[:, None], eligible, np.nan)
        elif flagged is not None and task.name in parents:
            eligible = eligible - 2 * (~flagged[:, None] & task.flags)
        labels[task.name] = np.array([*task.labels, None])[np.where(np.isnan(eligible[:, 0]), -1, eligible.argmax(1))]
    columns = {}
    for task in heads.tasks:
        columns[f"{task.name}_label"] = labels[task.name]
        columns |= {f"{task.name}_p_{label}": p for label, p in zip(task.labels, answers[task.name].T, strict=True)}
    return columns
