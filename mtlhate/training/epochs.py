"""How long a run trains where its config does not say."""

import math

from mtlhate.config import Config

EPOCHS, MAX_EPOCHS, MIN_STEPS = 2, 20, 200


def planned_epochs(config: Config, steps_per_epoch: int) -> int | None:
    """Return the number of epochs, or None where only `max_steps` ends the run.

    On small datasets it is more than `EPOCHS`, up to `MAX_EPOCHS`, so that the run reaches `MIN_STEPS` steps.
    """
    if config.trainer.get("max_epochs") or config.trainer.get("max_steps", -1) != -1:
        return config.trainer.get("max_epochs")
    return min(max(EPOCHS, math.ceil(MIN_STEPS / steps_per_epoch)), MAX_EPOCHS)
