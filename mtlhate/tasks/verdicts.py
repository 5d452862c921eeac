"""The ways from the heads' logits to one verdict."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mtlhate.tasks.base import Task
from mtlhate.tasks.single_label import SingleLabelTask

Logits = dict[str, Tensor]  # by the key of the head

BINARY_HEADS = ("joint", "nch", "adapted")  # the verdicts that have a head of their own
JOINT = SingleLabelTask(name="joint", labels=["harmless", "problematic"], problematic=["problematic"])


def log_odds(tasks: Sequence[Task], logits: Logits, verdict: str, shift: float = 0.0) -> Tensor:
    """Return a value that is above zero where the verdict is "problematic".

    `shift` is added to the logit of every problematic label.
    """
    if verdict in BINARY_HEADS:
        return logits[verdict][:, 1] - logits[verdict][:, 0] + shift
    votes, probabilities = [], []
    for task in [task for task in tasks if task.problematic]:
        own = logits[task.key]
        predictions = task.predict(own + shift * own.new_tensor(task.is_problematic))
        votes.append(task.vote(predictions))
        probabilities.append(task.problematic_probability(predictions))
    probability = torch.stack(probabilities).mean(0)
    if verdict == "mv":  # the mean probability is worth less than one vote, so it only breaks ties
        probability = (torch.stack(votes).sum(0) + probability) / (len(votes) + 1)
    return torch.logit(probability, eps=1e-6)
