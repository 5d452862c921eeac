"""The heads and losses of all ordinary classification tasks, computed as one.

Task by task they take some thirty small operators each, and the host then spends longer on starting those than a GPU
spends on the encoder.
"""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtlhate.data.batches import Batch, post_slices
from mtlhate.model.fast.layout import is_hooked
from mtlhate.model.fast.packing import MASKED, to_device
from mtlhate.tasks.base import Task
from mtlhate.tasks.losses import CrossEntropy


def plain_layer(task: Task, head: nn.Module, criterion: nn.Module) -> nn.Linear | None:
    """Return the head's layer if the task is one linear layer under cross-entropy, with nothing of the user's in it."""
    if type(task).loss is not Task.loss or type(criterion) is not CrossEntropy or type(head) is not nn.Sequential:
        return None
    layer, *further = head
    if further or type(layer) is not nn.Linear or layer.bias is None or any(map(is_hooked, (head, layer, criterion))):
        return None
    return layer


def merged_losses(layers: dict[str, nn.Linear], vectors: Tensor, batch: Batch) -> tuple[Tensor, Sequence[Tensor]]:
    """Return the weighted loss of the datasets whose layers are given, and each one's sum of unweighted losses.

    Every post gets the logits of all these heads. Those of other datasets' heads are masked out of its softmax.
    """
    labels = [layer.out_features for layer in layers.values()]
    tables = np.zeros((3, len(vectors), sum(labels)), np.float32)  # the mask, the targets and their weights
    tables[0] = MASKED
    posts, first = post_slices(batch), 0
    for name, count in zip(layers, labels, strict=True):
        examples, own = batch[name], tables[:, posts[name], first : first + count]
        own[0], own[1], own[2] = 0, examples.targets.values, examples.targets.weights * examples.scale
        first += count
    tables[np.isnan(tables)] = 0  # a missing target has no loss
    mask, targets, weights = to_device(tables, vectors.device)

    weight = torch.cat([layer.weight for layer in layers.values()])
    bias = torch.cat([layer.bias for layer in layers.values()])
    losses = -targets * (F.linear(vectors, weight, bias) + mask).log_softmax(1)
    task_of_label = to_device(np.repeat(np.arange(len(labels)), labels), vectors.device)
    by_task = losses.new_zeros(len(labels)).index_add(0, task_of_label, losses.detach().sum(0))
    return (losses * weights).sum(), by_task.unbind()
