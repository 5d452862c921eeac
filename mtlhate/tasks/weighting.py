"""How much each task counts in the total loss, beyond its fixed `weight`."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn


class TaskWeighting(nn.Module):
    """The base class of task weightings. By itself it leaves every loss as it is.

    A weighting maps each post's loss to a new value. As it sees single posts and no sums, its result does not depend
    on how a step is shared among ranks. Its parameters train with the heads.

    Args:
        tasks: The names of the datasets.

    Example:
        >>> class HalveForum(TaskWeighting):
        ...     def forward(self, task, losses):
        ...         return losses / 2 if task == "forum" else losses
    """

    def __init__(self, tasks: Sequence[str]) -> None:
        super().__init__()
        self.tasks = list(tasks)

    def forward(self, task: str, losses: Tensor) -> Tensor:
        """Return the weighted loss of each post, given the name of the posts' dataset."""
        return losses


class UncertaintyWeighting(TaskWeighting):
    """Learns how noisy each task is, and counts the noisy ones less (Kendall, Gal and Cipolla, 2018).

    Args:
        tasks: The names of the datasets.

    Example:
        >>> module = MultiTaskModule(data.tasks, weighting=UncertaintyWeighting(["forum", "chat"]))
    """

    def __init__(self, tasks: Sequence[str]) -> None:
        super().__init__(tasks)
        self.log_variances = nn.Parameter(torch.zeros(len(self.tasks)))

    def forward(self, task: str, losses: Tensor) -> Tensor:
        log_variance = self.log_variances[self.tasks.index(task)]
        return losses * torch.exp(-log_variance) + log_variance / 2
