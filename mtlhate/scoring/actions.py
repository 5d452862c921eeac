"""What to do with a post: remove it, have a person review it, or keep it."""

from dataclasses import dataclass

import numpy as np

from mtlhate.errors import ConfigError

REMOVE, REVIEW, KEEP = "remove", "review", "keep"


@dataclass(frozen=True)
class ActionThresholds:
    """The values of `problematic_score` from which a post is removed and reviewed. Either may be left out."""

    remove_at: float | None = None
    review_at: float | None = None

    def __post_init__(self) -> None:
        for threshold in self.given:
            if not 0 < threshold <= 1:
                raise ConfigError(f"--remove-at and --review-at take a score above 0 and up to 1, not {threshold}.")
        if self.remove_at and self.review_at and self.review_at > self.remove_at:
            raise ConfigError(f"--review-at ({self.review_at}) must not be above --remove-at ({self.remove_at}).")

    @property
    def given(self) -> list[float]:
        """The thresholds that are set."""
        return [threshold for threshold in (self.remove_at, self.review_at) if threshold is not None]

    def actions(self, scores: np.ndarray, unreadable: np.ndarray) -> np.ndarray:
        """Return each post's action. A post without a meaningful score is neither removed nor kept, but reviewed."""
        actions = np.full(len(scores), KEEP, object)
        if self.review_at:
            actions[scores >= self.review_at] = REVIEW
        if self.remove_at:
            actions[scores >= self.remove_at] = REMOVE
        actions[unreadable | np.isnan(scores)] = REVIEW
        return actions
