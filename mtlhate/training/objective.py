"""The loss of a batch: a weighted sum over its posts."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mtlhate.config import components
from mtlhate.data.batches import Batch, Targets, post_slices, token_slices
from mtlhate.errors import ConfigError, suggest
from mtlhate.model.fast.packing import to_device
from mtlhate.model.heads import Heads
from mtlhate.tasks.base import Task
from mtlhate.tasks.categories import HEAD
from mtlhate.tasks.spans import SpanTask
from mtlhate.tasks.verdicts import JOINT
from mtlhate.tasks.weighting import TaskWeighting
from mtlhate.training.merged_heads import merged_losses, plain_layer

GIVEN_AS_OBJECT = "(an object)"


class Objective(nn.Module):
    """Each task's loss and the weighting between them. Either may have parameters, which then train.

    Args:
        tasks: The tasks that have training data.
        losses: The loss of each task that does not use its default one.
        weighting: Maps a task's name and the losses of its posts to new losses.
        categories: How many of the shared categories have training data.
    """

    def __init__(
        self, tasks: Sequence[Task], losses: Mapping[str, nn.Module], weighting: nn.Module, categories: int
    ) -> None:
        super().__init__()
        self.tasks, self.weighting, self.categories = list(tasks), weighting, categories
        self.losses = nn.ModuleDict({task.key: losses.get(task.name, task.default_loss()) for task in tasks})
        self.joint_loss = JOINT.default_loss()
        for task in tasks:
            task.configure_loss(self.losses[task.key])

    @property
    def reads_tokens(self) -> bool:
        """Whether any task needs the state of every token."""
        return any(isinstance(task, SpanTask) for task in self.tasks)

    def forward(
        self, heads: Heads, vectors: Tensor, batch: Batch, states: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the weighted loss of the posts, and for the log each task's sum of unweighted losses.

        There is a vector for each post, and where it `reads_tokens` a state for each token of `all_windows`.
        """
        places, terms = post_slices(batch), []
        unweighted: dict[str, Tensor] = {}
        idle: list[Tensor] = [*self.weighting.parameters(), *([vectors] if self.reads_tokens else [])]
        with torch.autocast(vectors.device.type, enabled=False):
            if layers := self._plain_layers(heads):
                loss, by_task = merged_losses(layers, vectors, batch)
                terms.append(loss)
                unweighted.update(zip(layers, by_task, strict=True))
            for task in [task for task in self.tasks if task.name not in layers]:
                examples, head, criterion = batch[task.name], heads[task.key], self.losses[task.key]
                if not len(examples):
                    idle += [*head.parameters(), *criterion.parameters()]
                    unweighted[task.name] = vectors.new_zeros(())
                    continue
                if isinstance(task, SpanTask):
                    assert states is not None
                    logits = head(states[token_slices(batch)[task.name]])
                    by_post = losses = _mean_over_tokens(task, criterion, logits, examples.token_targets)
                else:
                    targets, weights = _on_device(examples.targets, vectors.device)
                    losses = task.loss(criterion, head(vectors[places[task.name]]), targets)
                    by_post = (losses * weights).sum(1)
                terms.append(self.weighting(task.name, by_post).sum() * examples.scale)
                unweighted[task.name] = losses.detach().sum()
            if "joint" in heads:
                targets, weights = _on_device(_shared_targets(batch, "joint"), vectors.device)
                terms.append((JOINT.loss(self.joint_loss, heads["joint"](vectors), targets) * weights).sum())
            if self.categories:
                targets, weights = _on_device(_shared_targets(batch, HEAD), vectors.device)
                logits = heads[HEAD](vectors)[:, : self.categories]  # further ones come from an initial model
                terms.append(F.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum"))
            elif HEAD in heads:
                idle += heads[HEAD].parameters()
        # Every rank must send a gradient for every parameter, also for those that none of its posts reach.
        terms += [0 * tensor.sum() for tensor in (idle if len(vectors) else [vectors, *idle])]
        return torch.stack(terms).sum(), torch.stack([unweighted[task.name] for task in self.tasks])

    def _plain_layers(self, heads: Heads) -> dict[str, nn.Linear]:
        """Return, by dataset, the heads that can be computed as one."""
        if type(self.weighting) is not TaskWeighting:
            return {}
        layers = {task.name: plain_layer(task, heads[task.key], self.losses[task.key]) for task in self.tasks}
        return {name: layer for name, layer in layers.items() if layer is not None}


def build_objective(
    tasks: Sequence[Task],
    categories: int,
    losses: Mapping[str, Any],
    weighting: Any,
    trust_code: bool,
    learned: Mapping[str, Tensor],
) -> Objective:
    """Build the objective from modules or from components. Parameters that fit those in `learned` start from them."""
    names = [task.name for task in tasks]
    for name in losses.keys() - set(names):
        raise ConfigError(f"'losses' names no dataset '{name}'. {suggest(name, names)}")
    objective = Objective(
        tasks,
        {name: _module(loss, f"the loss of '{name}'", trust_code) for name, loss in losses.items()},
        TaskWeighting(names) if weighting is None else _module(weighting, "the task weighting", trust_code, names),
        categories,
    )
    shapes = {key: values.shape for key, values in objective.state_dict().items()}
    objective.load_state_dict({key: v for key, v in learned.items() if v.shape == shapes.get(key)}, strict=False)
    return objective


def describe_parts(losses: Mapping[str, Any], weighting: Any) -> dict[str, Any]:
    """Return the losses and the weighting as hyperparameters, which cannot hold a module."""

    def described(part: Any) -> Any:
        return GIVEN_AS_OBJECT if isinstance(part, nn.Module) else part and components.as_component(part, "losses")

    return {"losses": {name: described(loss) for name, loss in losses.items()}, "weighting": described(weighting)}


def _module(given: Any, where: str, trust_code: bool, *arguments: Any) -> nn.Module:
    if isinstance(given, nn.Module):
        return given if list(given.parameters()) else copy.deepcopy(given)  # each task sets its own copy up
    if given == GIVEN_AS_OBJECT:
        raise ConfigError(f"The checkpoint cannot rebuild {where}, which was an object. Pass it again by its keyword.")
    component = components.as_component(given, where)
    if not trust_code:
        components.refuse_code([component], "the checkpoint")
    return components.build(component, nn.Module, where, *arguments)


def _mean_over_tokens(task: Task, criterion: nn.Module, logits: Tensor, windows: list[list[np.ndarray]]) -> Tensor:
    """Return each post's loss, given the targets of its windows. As in the metric, all posts count alike."""
    posts = [np.concatenate(own) for own in windows]
    owners = to_device(np.repeat(np.arange(len(posts)), list(map(len, posts))), logits.device)
    counts = np.array([max(np.count_nonzero(~np.isnan(post)), 1) for post in posts], np.float32)
    losses = task.loss(criterion, logits, to_device(np.concatenate(posts)[:, None], logits.device))[:, 0]
    return losses.new_zeros(len(posts)).index_add(0, owners, losses) / to_device(counts, logits.device)


def _shared_targets(batch: Batch, head: str) -> Targets:
    parts = [(examples.shared[head], examples.scale) for examples in batch.values()]
    values = np.concatenate([targets.values for targets, _ in parts])
    return Targets(values, np.concatenate([targets.weights * scale for targets, scale in parts]))


def _on_device(targets: Targets, device: torch.device) -> tuple[Tensor, ...]:
    """Move the values and their weights in one copy."""
    return to_device(np.stack([targets.values, targets.weights], dtype=np.float32), device).unbind()
