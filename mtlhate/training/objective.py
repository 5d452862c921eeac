"""The loss: a weighted sum over datasets of cross-entropy, with the weights of classes and datasets in one table."""

import numpy as np
import torch
from torch import Tensor, nn

from mtlhate.config import TrainingConfig
from mtlhate.data.multitask import CombinedData
from mtlhate.model.fast.packing import MASKED, to_device
from mtlhate.model.heads import Logits, head_key


def class_weights(counts: np.ndarray, balance: float) -> np.ndarray:
    """With a balance of 1 every class weighs the same in total, with 0 every row does. Rows weigh 1 on average."""
    weights = np.maximum(counts, 1) ** -balance
    return weights * counts.sum() / (weights @ counts)


class Objective(nn.Module):
    """A row's weight depends on its label alone, so the loss of a step is the same however its rows are shared out."""

    owners: Tensor
    flags: Tensor
    weights: Tensor

    def __init__(self, data: CombinedData, settings: TrainingConfig) -> None:
        super().__init__()
        self.keys = [head_key(module.task) for module in data.modules]
        sizes = np.array([len(rows) for rows in data.schedule.rows])
        shares = sizes ** (1 - settings.dataset_balance)
        owners, flags, weights = [], [], []
        for index, (module, rows) in enumerate(zip(data.modules, data.schedule.rows, strict=True)):
            counts = np.bincount(module.targets[rows], minlength=len(module.task.labels))
            sides = np.array(module.task.flags, int)
            own = class_weights(counts, settings.class_balance)
            joint = class_weights(np.bincount(sides, counts), settings.class_balance)[sides] * (not module.task.parent)
            rows_a_step = sizes[index] / data.schedule.steps
            weights.append(
                np.stack([own, joint], 1) * module.settings.weight * shares[index] / shares.mean() / rows_a_step
            )
            owners += [index] * len(counts)
            flags += sides.tolist()
        self.register_buffer("owners", torch.tensor(owners), persistent=False)
        self.register_buffer("flags", torch.tensor(flags), persistent=False)
        self.register_buffer("weights", torch.from_numpy(np.concatenate(weights)).float(), persistent=False)

    def forward(self, logits: Logits, tasks: np.ndarray, shares: np.ndarray) -> tuple[Tensor, Tensor]:
        """The loss of these rows, and for the log each dataset's unweighted sum."""
        owners, targets = (to_device(values, self.owners.device) for values in (tasks, shares))
        side_by_side = torch.cat([logits[key] for key in self.keys], 1)
        own = -targets * side_by_side.masked_fill(self.owners != owners[:, None], MASKED).log_softmax(1)
        loss = own * self.weights[:, 0]
        if "joint" in logits:
            loss = loss - targets * logits["joint"].log_softmax(1)[:, self.flags] * self.weights[:, 1]
        return loss.sum(), own.new_zeros(len(self.keys)).index_add_(0, owners, own.detach().sum(1))
