"""The paper's new classification head: a binary one, trained on the frozen encoder's vectors of all training posts."""

import copy
import math
from collections.abc import Mapping

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtlhate.config import TrainingConfig
from mtlhate.console import stage
from mtlhate.data.schedule import oversampled
from mtlhate.tasks.losses import class_weights
from mtlhate.tasks.metrics import confusion_matrix, macro_f1
from mtlhate.training.embedding import Embedded
from mtlhate.training.optimizer import head_learning_rate


@stage("Training the NCH")
@torch.enable_grad()
def fit_nch(
    head: nn.Module,
    train: Mapping[str, Embedded],
    validation: Mapping[str, Embedded],
    settings: TrainingConfig,
    seed: int,
) -> None:
    """Train the head, and keep the epoch with the best macro-F1 on the validation posts. Test posts play no part."""
    rng = np.random.default_rng(seed)
    (vectors, targets), (validation_vectors, validation_targets) = _pooled(train), _pooled(validation)
    rows = np.arange(len(targets))
    if settings.oversample:
        rows = oversampled(rows, targets, rng)
    weights = torch.from_numpy(class_weights(np.bincount(targets[rows], minlength=2), settings.class_balance)).float()
    optimizer = torch.optim.Adam(head.requires_grad_().parameters(), head_learning_rate(settings), fused=True)
    epochs = []
    for _ in range(settings.nch_epochs):
        for batch in np.array_split(rng.permutation(rows), math.ceil(len(rows) / settings.batch_size)):
            F.cross_entropy(head(vectors[batch.tolist()]), torch.from_numpy(targets[batch]), weights).backward()
            optimizer.step()
            optimizer.zero_grad()
        predicted = head(validation_vectors).argmax(1).numpy()
        epochs.append((macro_f1(confusion_matrix(validation_targets, predicted, 2)), copy.deepcopy(head.state_dict())))
    head.requires_grad_(False).load_state_dict(max(epochs, key=lambda epoch: epoch[0])[1])


def _pooled(split: Mapping[str, Embedded]) -> tuple[Tensor, np.ndarray]:
    vectors = torch.cat([posts.judged_vectors() for posts in split.values()])
    return vectors, np.concatenate([posts.truth for posts in split.values()]).astype(np.int64)
