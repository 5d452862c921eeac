"""How often a model gives each label."""

import pandas as pd

from mtlhate.evaluation.metrics import wilson


def rates(posts: pd.DataFrame, by: pd.Series) -> pd.DataFrame:
    """For each value of `by`: the posts, those with each label, and the flagged share with Wilson's 95% interval."""
    table = pd.get_dummies(posts["label"]).add_prefix("labelled ").groupby(by).sum()
    table.insert(0, "posts", total := table.sum(axis=1))
    share = posts["flagged"].groupby(by).mean()
    low, high = wilson(share, total)
    return table.assign(rate=share, low=low, high=high)
