"""By which of a model's categories a dataset is judged. `problematic` stands for the model's verdict."""

import pandas as pd

from mtlhate.data import splits
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError, suggest
from mtlhate.scoring.classifier import Scorer
from mtlhate.tasks import labels

VERDICT = "problematic"


def require_category(category: str | None, scorer: Scorer) -> None:
    """Refuse a category that the model does not have."""
    if category is not None and category not in (VERDICT, *scorer.categories):
        raise ConfigError(
            f"This model has no category '{category}'. {suggest(category, [VERDICT, *scorer.categories])}"
        )


def labelled_category(module: DatasetModule, scorer: Scorer) -> str:
    """Return the category that a dataset's problematic labels stand for, if the model has it, or else `problematic`."""
    for category, (applies, unknown) in module.category_rules.items():
        present = [label for label in applies if labels.is_among(label, module.task.labels)]
        if category in scorer.categories and present and labels.same(present, module.task.problematic) and not unknown:
            return category
    return VERDICT


def relabel(module: DatasetModule, category: str) -> None:
    """Make a dataset's labels for a category its problematic ones, and leave out rows for which they do not tell."""
    task, (applies, unknown) = module.task, module.category_rules[category]
    task.problematic = [label for label in task.labels if labels.is_among(label, applies)]
    splits.drop(module.posts, module.category_targets()[category].isna(), f"no label for {category}")
    module.labelled.origins = {
        (written, "" if labels.is_among(label, unknown) else label): count
        for (written, label), count in module.labelled.origins.items()
    }


def flags_for(predicted: pd.DataFrame, category: str) -> pd.Series:
    """Return whether each post is in a category, from the columns of `predict`."""
    if category == VERDICT:
        return predicted[VERDICT]
    return predicted["categories"].map(lambda names: category in names.split(", ")).astype(bool)
