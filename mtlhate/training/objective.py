"""The loss: a weighted sum over datasets of cross-entropy, with the weights of classes and datasets in one table."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtlhate.config import TrainingConfig
from mtlhate.data.combined import CombinedData
from mtlhate.model.heads import Logits, head_key
from mtlhate.model.packing import to_device


def class_weights(counts: np.ndarray, balance: float) -> np.ndarray:
    """With a balance of 1 every class weighs the same in total, with 0 every row does. Rows weigh 1 on average."""
    weights = np.maximum(counts, 1) ** -balance
    return weights * counts.sum() / (weights @ counts)


class Objective(nn.Module):
    """A row's weight depends on its class alone, so the loss of a step is the same however its rows are shared out."""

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
            joint = class_weights(np.bincount(sides, counts), settings.class_balance)[sides]
            rows_a_step = sizes[index] / data.schedule.steps
            weights.append(
                np.stack([own, joint], 1) * module.settings.weight * shares[index] / shares.mean() / rows_a_step
            )
            owners += [index] * len(counts)
            flags += sides.tolist()
        self.offsets = np.searchsorted(owners, np.arange(len(sizes)))
        self.register_buffer("owners", torch.tensor(owners), persistent=False)
        self.register_buffer("flags", torch.tensor(flags), persistent=False)
        self.register_buffer("weights", torch.from_numpy(np.concatenate(weights)).float(), persistent=False)

    def forward(self, logits: Logits, tasks: np.ndarray, labels: np.ndarray) -> tuple[Tensor, Tensor]:
        """The loss of these rows, and for the log each dataset's unweighted sum."""
        classes = to_device(self.offsets[tasks] + labels, self.owners.device)
        owners, weights = self.owners[classes], self.weights[classes]
        side_by_side = torch.cat([logits[key] for key in self.keys], 1)
        own = F.cross_entropy(
            side_by_side.masked_fill(self.owners != owners[:, None], -torch.inf), classes, reduction="none"
        )
        loss = own * weights[:, 0]
        if "joint" in logits:
            loss = loss + F.cross_entropy(logits["joint"], self.flags[classes], reduction="none") * weights[:, 1]
        return loss.sum(), own.new_zeros(len(self.keys)).index_add_(0, owners, own.detach())
