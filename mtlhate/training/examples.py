"""The labelled posts of `adapt`, in the form in which a model keeps them for later rounds: without their text."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.model_selection import StratifiedGroupKFold

FOLDS = 5


@dataclass
class Examples:
    """Labelled posts, as numbers. `inputs` has a row for each window, and every other field one for each post."""

    inputs: np.ndarray  # what the adapted head reads: the encoder's vector, then the other heads' logits
    window_counts: np.ndarray
    truth: np.ndarray
    keys: np.ndarray  # these two tell near-copies; see data/copies.py
    openings: np.ndarray

    def __len__(self) -> int:
        return len(self.truth)

    def __getitem__(self, chosen: np.ndarray) -> "Examples":
        """Return the posts that a boolean mask marks."""
        by_post = (self.window_counts, self.truth, self.keys, self.openings)
        return Examples(self.inputs[np.repeat(chosen, self.window_counts)], *(values[chosen] for values in by_post))

    def __add__(self, other: "Examples") -> "Examples":
        return Examples(**{name: np.concatenate([own, getattr(other, name)]) for name, own in self.arrays.items()})

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        """The fields by name, as a model stores them."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def folds(self) -> list[np.ndarray]:
        """A mask for each fold of a cross-validation. Near-copies share a fold."""
        splits = StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(self.truth, self.truth, self.keys)
        return [np.isin(np.arange(len(self)), held) for _, held in splits]

    @property
    def identities(self) -> pd.DataFrame:
        """The posts' hashes, as the functions of `copies` take them."""
        return pd.DataFrame({"key": self.keys, "opening": self.openings})

    def distinct(self) -> "Examples":
        """Return the first of each set of near-copies."""
        return self[~pd.Index(self.keys).duplicated()]

    def rarer_side(self) -> int:
        """Count the distinct posts on the side that has fewer."""
        return min(len(np.unique(self.keys[side])) for side in (self.truth, ~self.truth))
