"""Losses. Each gives a value for each post and label; the framework weighs and adds them."""

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn


class CrossEntropy(nn.Module):
    """Cross-entropy against a probability for each class, with each class's term kept apart."""

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        return -targets * logits.log_softmax(1)


class FocalLoss(nn.Module):
    """Cross-entropy that counts a post less the better it is already classified (Lin et al., 2017).

    It serves single-label and multi-label tasks.

    Args:
        gamma: How strongly easy posts are discounted. With 0, this is plain cross-entropy.

    Example:
        >>> settings = {"path": "forum.csv", "loss": {"class_path": "focal", "init_args": {"gamma": 1}}}
    """

    def __init__(self, gamma: float = 2.0) -> None:
        super().__init__()
        if gamma < 0:
            raise ValueError("gamma must not be negative")
        self.gamma = gamma
        self.multilabel = False  # whether each logit is a yes or no of its own; a multi-label task sets it

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.multilabel:
            return targets * self._term(F.logsigmoid(logits)) + (1 - targets) * self._term(F.logsigmoid(-logits))
        return targets * self._term(logits.log_softmax(1))

    def extra_repr(self) -> str:
        return f"gamma={self.gamma}"

    def _term(self, log_probabilities: Tensor) -> Tensor:
        doubt = (1 - log_probabilities.exp()).clamp(min=1e-8)  # at zero, a gamma below 1 has no finite gradient
        return -(doubt**self.gamma) * log_probabilities


def class_weights(counts: np.ndarray, balance: float) -> np.ndarray:
    """Weigh classes of these sizes so that rows weigh 1 on average.

    With a balance of 1 every class has the same total weight, and with 0 every row has the same weight.
    """
    weights = np.maximum(counts, 1) ** -float(balance)
    return weights * counts.sum() / (weights @ counts) if counts.any() else weights
