"""Categories that all datasets share, such as `hate` and `threat`. One head learns them from partial labels."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import compress
from statistics import fmean
from typing import Any

import numpy as np
from torch import Tensor

from mtlhate.errors import ConfigError, suggest
from mtlhate.tasks.calibration import Calibration
from mtlhate.tasks.multilabel import MultiLabelTask
from mtlhate.tasks.windows import highest_over_windows

HEAD = "category_logits"  # the key of their head
BUILT_IN = ("hate", "abuse", "insult", "threat", "profanity")
KINDS_OF_ABUSE = ("hate", "insult", "threat")  # what is not abuse is none of these
TARGET = "target_"  # starts the name of a category that says which group a hateful post attacks


@dataclass
class Categories:
    """A model's categories, in the order of their head's outputs.

    Args:
        calibrations: Each category's map from its logit to a probability, and its threshold.
        policy: The categories that make a post problematic under the verdict `policy`.
    """

    calibrations: dict[str, Calibration] = field(default_factory=dict)
    policy: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        """The categories that every prediction has, so without the targeted groups."""
        return [name for name in self.calibrations if not name.startswith(TARGET)]

    def check_policy(self) -> None:
        """Refuse a policy that names a category which the model does not have."""
        for name in self.policy:
            if name not in self.names:
                known = suggest(name, self.names) if self.names else "It has no categories at all."
                raise ConfigError(f"The policy names '{name}', but the model has no such category. {known}")

    def policy_margin(self, logits: Tensor, shift: float = 0.0) -> Tensor:
        """Return by how much, in calibrated log-odds, each window passes the nearest threshold of the policy."""
        chosen = [self.calibrations[name] for name in self.policy]
        columns = [list(self.calibrations).index(name) for name in self.policy]
        slopes = logits.new_tensor([own.slope for own in chosen])
        offsets = logits.new_tensor(
            [own.intercept - np.log(own.threshold) + np.log1p(-own.threshold) for own in chosen]
        )
        return ((logits[:, columns] + shift) * slopes + offsets).amax(1)

    def policy_calibration(self) -> Calibration:
        """Return the map from `policy_margin` to a score. With one category, that is the category's own score."""
        from scipy.special import expit, logit  # slow to import, and scoring does not need it

        centre = fmean(logit(self.calibrations[name].threshold) for name in self.policy)
        return Calibration(1.0, centre, float(expit(centre)))

    def scores(self, logits: Tensor, window_counts: np.ndarray) -> dict[str, np.ndarray]:
        """Return each category's score for each post: that of the post's highest window."""
        by_category = zip(self.calibrations.items(), logits.detach().cpu().double().T, strict=True)
        return {
            name: highest_over_windows(calibration.score(own).numpy(), window_counts)
            for (name, calibration), own in by_category
        }

    def columns(self, scores: dict[str, np.ndarray], with_target_scores: bool) -> dict[str, np.ndarray]:
        """Lay scores out as columns. A post has a `target` only where it is in the category `hate`."""
        applies = {name: scores[name] >= calibration.threshold for name, calibration in self.calibrations.items()}
        groups = [name for name in self.calibrations if name.startswith(TARGET)]
        columns = {f"{name}_score": scores[name] for name in self.names}
        columns["categories"] = _joined({name: applies[name] for name in self.names})
        if groups:
            columns["target"] = _joined({name.removeprefix(TARGET): applies[name] & applies["hate"] for name in groups})
        if with_target_scores:
            columns |= {f"{name}_score": scores[name] for name in groups}
        return columns

    def to_dict(self) -> dict[str, Any]:
        """Return the form in which a model folder stores the categories."""
        return asdict(self)

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> "Categories":
        """Rebuild the categories from `to_dict`."""
        return cls({name: Calibration(**values) for name, values in saved["calibrations"].items()}, saved["policy"])


def category_task(names: Sequence[str]) -> MultiLabelTask:
    """Return the task as which these categories are trained."""
    return MultiLabelTask(name=HEAD, labels=list(names))


def _joined(applies: dict[str, np.ndarray]) -> np.ndarray:
    """For each post, the names that apply, as text."""
    flags = np.stack(list(applies.values()), axis=1)
    _, firsts, places = np.unique(flags.view(f"S{len(applies)}")[:, 0], return_index=True, return_inverse=True)
    return np.array([", ".join(compress(applies, row)) for row in flags[firsts]], object)[places]
