"""A head for each dataset, and the ways from their logits to one verdict."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mtlhate.data.labels import Task

BINARY_HEADS = ("joint", "nch", "adapted")
Logits = dict[str, Tensor]


def head_key(task: Task) -> str:
    return "dataset:" + task.name.replace(".", ":")  # ModuleDict refuses dots, and names such as "train"


def perceptron(inputs: int, outputs: int, layers: int, width: int) -> nn.Sequential:
    sizes = [inputs, *[width] * (layers - 1)]
    hidden = [part for size in sizes[:-1] for part in (nn.Linear(size, width), nn.ReLU())]
    return nn.Sequential(*hidden, nn.Linear(sizes[-1], outputs))


def features(vectors: Tensor, logits: Logits) -> Tensor:
    """What the head that `adapt` fits reads: the encoder's vector, then every other head's logits."""
    return torch.cat([vectors, *(values for key, values in logits.items() if key != "adapted")], 1)


class Heads(nn.ModuleDict):
    """Every head sees every row. That costs next to nothing, and no rank ever leaves a head unused."""

    def __init__(self, tasks: Sequence[Task], verdicts: Sequence[str], inputs: int, layers: int, width: int) -> None:
        classes = {head_key(task): len(task.labels) for task in tasks}
        classes |= {name: 2 for name in ("joint", "nch") if name in verdicts}
        super().__init__({key: perceptron(inputs, outputs, layers, width) for key, outputs in classes.items()})
        if "adapted" in verdicts:
            self["adapted"] = nn.Linear(inputs + sum(classes.values()), 2)
        self.tasks, self.layers, self.width = list(tasks), layers, width

    @property
    def roots(self) -> list[Task]:
        """The tasks that have a say in verdicts."""
        return [task for task in self.tasks if not task.parent]

    def lineage(self, task: Task) -> list[Task]:
        """From the task's root down to itself."""
        parent = next((other for other in self.tasks if other.name == task.parent), None)
        return [*self.lineage(parent), task] if parent else [task]

    def forward(self, vectors: Tensor) -> Logits:
        with torch.autocast(vectors.device.type, enabled=False):
            logits = {key: head(vectors) for key, head in self.items() if key != "adapted"}
            if "adapted" in self:
                logits["adapted"] = self["adapted"](features(vectors, logits))
        return logits

    def log_odds(self, logits: Logits, verdict: str, shift: float = 0.0) -> Tensor:
        """Above zero where the verdict is "problematic". `shift` is added to every problematic class's logit."""
        if verdict in BINARY_HEADS:
            return logits[verdict][:, 1] - logits[verdict][:, 0] + shift
        votes, chances = [], []
        for task in self.roots:
            flags = logits[head_key(task)].new_tensor(task.flags)
            shifted = logits[head_key(task)] + shift * flags
            votes.append(flags[shifted.argmax(1)])
            chances.append((shifted.softmax(1) * flags).sum(1))
        share = torch.stack(chances).mean(0)
        if verdict == "mv":  # the mean chance is worth less than one vote, so it only breaks ties
            share = (torch.stack(votes).sum(0) + share) / (len(votes) + 1)
        return torch.logit(share, eps=1e-6)

    def probabilities(self, logits: Logits, windows: np.ndarray) -> list[np.ndarray]:
        """For each dataset, its classes' probabilities in the window of each post that its root finds worst."""
        chances = {task.name: logits[head_key(task)].softmax(1).cpu().numpy() for task in self.tasks}
        chosen = {task.name: worst(chances[task.name] @ task.flags, windows) for task in self.roots}
        return [chances[task.name][chosen[self.lineage(task)[0].name]] for task in self.tasks]


def worst(risks: np.ndarray, windows: np.ndarray) -> np.ndarray:
    """The index of each post's riskiest window, given the number of windows of each post."""
    return np.lexsort((risks, np.repeat(np.arange(len(windows)), windows)))[np.cumsum(windows) - 1]
