"""Weights & Biases. It gets settings and own; a post's text only through `wandb.log_errors`."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd
import wandb
from pytorch_lightning.loggers import WandbLogger

from mtlhate.config import Config, WandbConfig
from mtlhate.errors import ConfigError, first_line

NO_KEY = (
    "wandb.mode is online, but there is no API key. Run 'wandb login', set WANDB_API_KEY, or use wandb.mode=offline."
)


def require_key(settings: WandbConfig) -> None:
    """Without one, W&B would wait at a prompt."""
    if settings.mode == "online" and not os.environ.get("WANDB_IDENTITY_TOKEN_FILE"):
        from requests.utils import get_netrc_auth

        if not (os.environ.get("WANDB_API_KEY") or get_netrc_auth(wandb.setup().settings.base_url)):
            raise ConfigError(NO_KEY)


@contextmanager
def tracked(config: Config, folder: Path, run_id: str) -> Iterator[WandbLogger | None]:
    settings = config.wandb
    if settings.mode == "disabled":
        yield None
        return
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    private = wandb.Settings(
        console="off",
        disable_git=True,
        host="redacted",
        save_code=False,
        silent=settings.mode == "offline",
        x_disable_meta=True,
        x_save_requirements=False,
    )
    try:
        run = wandb.init(
            id=run_id,
            name=settings.name or folder.resolve().name,
            project=settings.project,
            entity=settings.entity,
            group=settings.group,
            tags=settings.tags,
            mode=settings.mode,  # type: ignore[arg-type]
            resume="allow" if settings.mode == "online" else None,
            dir=folder,
            config={key: value for key, value in asdict(config).items() if key not in ("data_dir", "cache_dir")},
            settings=private,
            reinit="create_new",
        )
    except wandb.Error as error:
        raise ConfigError(f"Cannot start the W&B run: {first_line(error)}") from error
    run.define_metric("*", step_metric="trainer/global_step")
    status = 1
    try:
        yield WandbLogger(experiment=run)
        status = 0
    finally:
        run.finish(exit_code=status)


def log_results(
    logger: WandbLogger, settings: WandbConfig, metrics: dict[str, Any], model: Path, errors: pd.DataFrame
) -> None:
    run = logger.experiment
    for name, own in metrics["test"].items():
        numbers = {f"test/{name}/{key}": value for key, value in own.items() if isinstance(value, float)}
        run.log(numbers, commit=False)
        if "confusion" not in own:
            continue
        labels = list(own["classes"])
        cells = [
            [actual, predicted, count]
            for actual, row in zip(labels, own["confusion"], strict=True)
            for predicted, count in zip(labels, row, strict=True)
        ]
        columns = ["Actual", "Predicted", "nPredictions"]
        table = wandb.Table(columns=list(columns), data=cells)
        chart = wandb.plot_table("wandb/confusion_matrix/v1", table, {c: c for c in columns}, {"title": name})
        run.log({f"test/{name}/confusion": chart}, commit=False)
    if settings.log_errors:
        run.log({"validation/worst_errors": wandb.Table(dataframe=errors)}, commit=False)
    run.log({"test/macro_f1": metrics["mean_test_macro_f1"], "validation/best_macro_f1": metrics["best"]["macro_f1"]})
    if settings.log_model:
        run.log_artifact(model, name=f"model-{run.id}", type="model")
