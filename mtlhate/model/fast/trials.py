"""A fast kernel is tried beside its plain form before it is used, because torch may drop or change a private one."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from mtlhate.console import log
from mtlhate.errors import first_line

Trial = Callable[[], Iterable[tuple[Tensor, Tensor]]]


def passes_trial(name: str, trial: Trial, tolerance: float) -> bool:
    """Return whether each pair from `trial`, a fast result and the plain one, agrees within a relative tolerance."""
    try:
        if all((fast.float() - plain).norm() <= tolerance * plain.norm() for fast, plain in trial()):
            return True
        reason = "its results differ"
    except Exception as error:  # a missing operator, a changed signature and a failed compiler each have their own type
        reason = first_line(error).rstrip(".")
    log.warning("%s is not usable here (%s), so a slower path takes its place.", name, reason)
    return False


def random_tensors(device: torch.device, *shapes: tuple[int, ...]) -> list[Tensor]:
    """Return fixed standard normal tensors, without drawing from the random state that training depends on."""
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator).to(device) for shape in shapes]
