"""The paper's new classification head: binary, on the frozen encoder's vectors of all training posts."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import nn

from mtlhate.config import Config
from mtlhate.data.schedule import oversampled
from mtlhate.tasks.metrics import binary
from mtlhate.training.embedding import Embedded
from mtlhate.training.objective import class_weights


def fit_nch(head: nn.Module, train: Embedded, validation: Embedded, config: Config) -> None:
    """Keeps the epoch with the best macro-F1 on the validation posts. Test posts play no part."""
    settings, random = config.training, np.random.default_rng(config.seed)
    vectors, targets = train.first_windows(), train.problematic.astype(np.int64)
    rows, judged = np.flatnonzero(train.judged), validation.judged
    if settings.oversample:
        rows = oversampled(rows, targets, random)
    weights = torch.from_numpy(class_weights(np.bincount(targets[rows]), settings.class_balance)).float()
    optimizer = torch.optim.Adam(
        head.requires_grad_().parameters(), settings.head_learning_rate or settings.learning_rate or 0.0, fused=True
    )
    epochs = []
    for _ in range(settings.nch_epochs):
        for batch in np.array_split(random.permutation(rows), -(-len(rows) // config.posts_per_step)):
            F.cross_entropy(head(vectors[batch]), torch.from_numpy(targets[batch]), weights).backward()
            optimizer.step()
            optimizer.zero_grad()
        with torch.no_grad():
            chances = head(validation.first_windows()[judged]).softmax(1)[:, 1].numpy()
        quality = binary(validation.problematic[judged], chances, 0.5)["macro_f1"]
        epochs.append((quality, copy.deepcopy(head.state_dict())))
    head.load_state_dict(max(epochs, key=lambda epoch: epoch[0])[1])
