"""From the windows of long posts back to posts. `window_counts` holds the number of windows of each post, in order."""

import numpy as np


def worst_windows(risks: np.ndarray, window_counts: np.ndarray) -> np.ndarray:
    """Return the index of each post's window with the highest risk."""
    posts = np.repeat(np.arange(len(window_counts)), window_counts)
    last_of_post = np.cumsum(window_counts) - 1
    return np.lexsort((risks, posts))[last_of_post]


def highest_over_windows(risks: np.ndarray, window_counts: np.ndarray) -> np.ndarray:
    """Return the highest risk among each post's windows."""
    return np.maximum.reduceat(risks, first_windows(window_counts))


def mean_over_windows(values: np.ndarray, window_counts: np.ndarray) -> np.ndarray:
    """Return the mean row among each post's windows."""
    sums = np.add.reduceat(values, first_windows(window_counts))
    return sums / window_counts[:, None].astype(values.dtype)


def first_windows(window_counts: np.ndarray) -> np.ndarray:
    """Return the index of each post's first window."""
    return np.cumsum(window_counts) - window_counts
