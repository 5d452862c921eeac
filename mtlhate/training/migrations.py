"""What runs of earlier formats need in order to resume."""

import hashlib
from dataclasses import replace
from typing import Any

import numpy as np

from mtlhate.config import Config, ModelConfig
from mtlhate.data import splits
from mtlhate.data.dataset import DatasetModule


def upgrade_checkpoint(checkpoint: dict[str, Any]) -> None:
    """Move the count of steps from Lightning's manual optimisation, as in formats 1 and 2, to its automatic one."""
    loop = checkpoint.get("loops", {}).get("fit_loop", {})
    manual = loop.get("epoch_loop.manual_optimization.optim_step_progress")
    if manual and manual["total"]["completed"]:
        loop["epoch_loop.automatic_optimization.optim_progress"]["optimizer"]["step"] = manual
        loop["epoch_loop.manual_optimization.optim_step_progress"] = {
            part: dict.fromkeys(manual[part], 0) for part in manual
        }


def with_early_settings(config: Config, record: dict[str, Any]) -> Config:
    """Turn off what training did not yet do in the format of a run's record."""
    model, training = config.model, config.training
    if record["format"] < 4:
        has_default_window = model.window == ModelConfig.window
        window = record["config"]["model"]["window"] if has_default_window else model.window
        model = replace(model, window=ModelConfig.window if model.init else window, by_sentence=False)
    if record["format"] < 3:
        model = replace(model, categories=False)
        training = replace(training, long_posts="first", join_rate=0.0, disguise_rate=0.0)
    return replace(config, model=model, training=training)


def early_checksum(dataset: DatasetModule) -> str:
    """Return the digest of a dataset that formats 1 and 2 stored."""
    digest = hashlib.sha256(splits.kept(dataset.posts, "copy", "label", "split").to_numpy(np.uint64).tobytes())
    if dataset.soft_labels:  # they held the soft labels alone
        digest.update(dataset.soft_targets.tobytes())
    return digest.hexdigest()[:16]
