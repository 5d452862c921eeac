"""How often a model gives each label."""

import numpy as np
import pandas as pd

Z = 1.959964


def rates(posts: pd.DataFrame, by: pd.Series) -> pd.DataFrame:
    """For each value of `by`: the posts, those with each label, and the flagged share with Wilson's 95% interval."""
    table = pd.get_dummies(posts["label"]).add_prefix("labelled ").groupby(by).sum()
    table.insert(0, "posts", total := table.sum(axis=1))
    share = posts["flagged"].groupby(by).mean()
    centre, scale = share + Z**2 / (2 * total), 1 + Z**2 / total
    reach = Z * np.sqrt(share * (1 - share) / total + Z**2 / (4 * total**2))
    return table.assign(
        rate=share, low=((centre - reach) / scale).clip(0, share), high=((centre + reach) / scale).clip(share, 1)
    )
