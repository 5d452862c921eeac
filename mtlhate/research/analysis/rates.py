"""How often a model gives each label."""

import numpy as np
import pandas as pd

Z_95 = 1.959964


def rates(posts: pd.DataFrame, by: pd.Series) -> pd.DataFrame:
    """Count the posts and their labels for each value of `by`, and add the flagged rate with Wilson's 95% interval."""
    table = pd.get_dummies(posts["label"]).add_prefix("labelled ").groupby(by).sum()
    total = table.sum(axis=1)
    table.insert(0, "posts", total)
    rate = posts["flagged"].groupby(by).mean()
    scale = 1 + Z_95**2 / total
    centre = (rate + Z_95**2 / (2 * total)) / scale
    half_width = Z_95 * np.sqrt(rate * (1 - rate) / total + Z_95**2 / (4 * total**2)) / scale
    return table.assign(rate=rate, low=(centre - half_width).clip(0, rate), high=(centre + half_width).clip(rate, 1))
