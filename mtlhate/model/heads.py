"""A head for each task, and the binary heads of the verdicts."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mtlhate.model.fast.packing import to_device
from mtlhate.tasks import verdicts
from mtlhate.tasks.base import Task, perceptron
from mtlhate.tasks.categories import HEAD, Categories
from mtlhate.tasks.spans import SpanTask
from mtlhate.tasks.verdicts import Logits
from mtlhate.tasks.windows import worst_windows


def adapter_inputs(vectors: Tensor, logits: Logits) -> Tensor:
    """Return what the head that `adapt` fits reads: the encoder's vector, then every other head's logits."""
    return torch.cat([vectors, *(values for key, values in logits.items() if key != "adapted")], 1)


class Heads(nn.ModuleDict):
    """All the heads of a model, each of which reads the encoder's vector, or for spans the state of each token.

    Args:
        tasks: The tasks, which build their own heads.
        verdict_names: The verdicts. `joint`, `nch` and `adapted` each get a binary head.
        in_features: The width of the encoder.
        layers: The number of linear layers in a default head.
        width: The width of its hidden layers.
        categories: The shared categories, which get one linear head together.
    """

    def __init__(
        self,
        tasks: Sequence[Task],
        verdict_names: Sequence[str],
        in_features: int,
        layers: int,
        width: int,
        categories: Categories | None = None,
    ) -> None:
        super().__init__({task.key: task.build_head(in_features, layers, width) for task in tasks})
        self.tasks, self.layers, self.width = list(tasks), layers, width
        outputs = sum(len(task.labels) for task in self.post_tasks)
        for name in ("joint", "nch"):
            if name in verdict_names:
                self[name] = perceptron(in_features, 2, layers, width)
                outputs += 2
        self.categories = categories or Categories()
        if self.categories.calibrations:
            self[HEAD] = nn.Linear(in_features, len(self.categories.calibrations))
            outputs += len(self.categories.calibrations)
        if "adapted" in verdict_names:
            self["adapted"] = nn.Linear(in_features + outputs, 2)

    @property
    def post_tasks(self) -> list[Task]:
        """The tasks that answer for a whole post."""
        return [task for task in self.tasks if not isinstance(task, SpanTask)]

    @property
    def span_tasks(self) -> list[SpanTask]:
        """The tasks that answer for each token."""
        return [task for task in self.tasks if isinstance(task, SpanTask)]

    @property
    def judges(self) -> list[Task]:
        """The tasks that have a say in verdicts."""
        return [task for task in self.tasks if task.problematic]

    @property
    def reads_context(self) -> bool:
        """Whether any task learned from posts with their context."""
        return any(task.reads_context for task in self.tasks)

    def lineage(self, task: Task) -> list[Task]:
        """Return the tasks from the top of a task's hierarchy down to the task itself."""
        parent = next((other for other in self.tasks if other.name == task.parent), None)
        return [*self.lineage(parent), task] if parent else [task]

    def forward(self, vectors: Tensor) -> Logits:
        """Return the logits of every head but those for spans, for every vector, in fp32."""
        others = {"adapted", *(task.key for task in self.span_tasks)}
        with torch.autocast(vectors.device.type, enabled=False):
            logits = {key: head(vectors) for key, head in self.items() if key not in others}
            if "adapted" in self:
                logits["adapted"] = self["adapted"](adapter_inputs(vectors, logits))
        return logits

    def token_probabilities(self, states: Tensor, tasks: Sequence[SpanTask]) -> Tensor:
        """Return the probability that each token is marked, with a column for each of these tasks."""
        states = states.to(next(self.parameters()).device)
        with torch.autocast(states.device.type, enabled=False):
            return torch.cat([task.predict(self[task.key](states)) for task in tasks], 1)

    def log_odds(self, logits: Logits, verdict: str, shift: float = 0.0) -> Tensor:
        """Return a verdict's log-odds for each window. `shift` is added to the logit of every problematic label."""
        if verdict == "policy":
            return self.categories.policy_margin(logits[HEAD], shift)
        return verdicts.log_odds(self.tasks, logits, verdict, shift)

    def riskiest(self, vectors: Tensor, window_counts: np.ndarray) -> Tensor:
        """Return, for each post, the vector of the window that the joint head finds the most problematic.

        That is the window which scoring would judge the post by. Without a joint head, it is the mean of the windows.
        """
        posts = to_device(np.repeat(np.arange(len(window_counts)), window_counts), vectors.device)
        with torch.no_grad(), torch.autocast(vectors.device.type, enabled=False):
            risks = self["joint"](vectors).diff()[:, 0] if "joint" in self else vectors.new_zeros(len(vectors))
            highest = risks.new_full((len(window_counts),), -torch.inf).scatter_reduce(0, posts, risks, "amax")
            chosen = (risks == highest[posts]).to(vectors.dtype)
            chosen /= torch.zeros_like(highest).index_add(0, posts, chosen)[posts]
        return vectors.new_zeros(len(window_counts), vectors.shape[1]).index_add(0, posts, vectors * chosen[:, None])

    def predictions(self, logits: Logits, window_counts: np.ndarray) -> dict[str, np.ndarray]:
        """Return each task's predictions for each post, from the logits of the posts' windows.

        A lower level of a hierarchy answers for the window that its top level finds the most problematic.
        """
        by_window = {task.name: task.predict(logits[task.key]).detach().cpu().numpy() for task in self.post_tasks}
        by_post = {}
        for task in self.post_tasks:
            top = self.lineage(task)[0]
            if task.parent and top.problematic:
                risks = top.verdict_targets(by_window[top.name])
                by_post[task.name] = by_window[task.name][worst_windows(risks, window_counts)]
            else:
                by_post[task.name] = task.pool(by_window[task.name], window_counts)
        return by_post
