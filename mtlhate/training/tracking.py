"""Weights & Biases. It gets settings and metrics, but no host name or local path, and no post unless that is asked for.

A W&B run that cannot start is an error. Once training has begun, a failure of W&B is only a warning.
A run that disables W&B does not import it.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pydantic
from pytorch_lightning.loggers import WandbLogger

from mtlhate.config import Config, WandbConfig
from mtlhate.console import log
from mtlhate.errors import ConfigError, first_line

if TYPE_CHECKING:
    import wandb

OFFLINE_MODES = ("offline", "dryrun")  # The second is W&B's older name, which WANDB_MODE may still hold.
FINISH_SECONDS = 600  # Without a limit, a job would wait for good on a server that has gone.
PATH_SETTINGS = ("output", "path", "module", "init")
PATH_SUFFIXES = ("_dir", "_file", "dirpath", "filename")


class Tracker(WandbLogger):
    """Lightning's W&B logger, whose failures do not stop the training."""

    has_failed = False

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Log the metrics of one step."""
        with self.tolerating_failure():
            super().log_metrics(metrics, step)

    @contextmanager
    def tolerating_failure(self) -> Iterator[None]:
        """Turn any error in the block into a warning, which is given only once."""
        try:
            yield
        except Exception as error:  # The client also lets through the errors of its sockets and parsers.
            if not self.has_failed:
                log.warning("W&B failed, so its record is incomplete. The run itself goes on. %s", _cause(error))
            self.has_failed = True


def check_tracking(settings: WandbConfig) -> None:
    """Before any work, have W&B check its settings and, for an online run, log in."""
    if _mode(settings) == "disabled":
        return
    import wandb

    with _starting():
        if _wandb_settings(settings).mode not in OFFLINE_MODES:
            wandb.login(force=True, verify=False)


@contextmanager
def tracked(config: Config, folder: Path, run_id: str) -> Iterator[Tracker | None]:
    """Start or resume the W&B run with this id, give its logger, and finish it. Give None if W&B is disabled."""
    if _mode(config.wandb) == "disabled":
        yield None
        return
    import wandb

    with _starting():
        settings = _wandb_settings(config.wandb)
        run = wandb.init(
            id=run_id,
            name=settings.run_name or folder.resolve().name,
            dir=os.environ.get("WANDB_DIR") or folder,
            config=_without_folders(asdict(config)),
            settings=settings,
        )
    _stop_reporting_imports()
    tracker = Tracker(experiment=run)
    with tracker.tolerating_failure():
        run.define_metric("*", step_metric="trainer/global_step")
    exit_code = 1
    try:
        yield tracker
        exit_code = 0
    finally:
        with tracker.tolerating_failure():
            _finish(run, exit_code)


def log_results(
    tracker: Tracker, settings: WandbConfig, metrics: dict[str, Any], model: Path, errors: pd.DataFrame
) -> None:
    """Log the test metrics and confusion matrices, and on request the worst validation errors and the model."""
    run = tracker.experiment
    with tracker.tolerating_failure():
        results = {"test/macro_f1": metrics["mean_test_macro_f1"]}
        results["validation/best_macro_f1"] = metrics["best"]["macro_f1"]
        for name, own in metrics["test"].items():
            results |= {f"test/{name}/{key}": value for key, value in own.items() if isinstance(value, float)}
            if "confusion" in own:
                results[f"test/{name}/confusion"] = _confusion_chart(run, name, own)
        if settings.log_errors:
            results["validation/worst_errors"] = _table(run, "validation/worst_errors", errors)
        run.log(results)
        run.summary.update({f"hardware/{key}": value for key, value in metrics["hardware"].items()})
        if settings.log_model:
            run.log_artifact(model, name=f"model-{run.id}", type="model")


def _stop_reporting_imports() -> None:
    """The client reports each library that is imported during a run. If it has failed, that makes the import fail."""
    with suppress(ImportError):  # It has no public switch for this.
        from wandb.sdk.lib.import_hooks import unregister_all_post_import_hooks

        unregister_all_post_import_hooks()


def _finish(run: "wandb.Run", exit_code: int) -> None:
    import wandb

    try:
        run.finish(exit_code=exit_code)
    except Exception:
        wandb.teardown()  # The client's helper process has died, which would otherwise raise again on exit.
        raise


def _mode(configured: WandbConfig) -> str:
    return configured.mode or os.environ.get("WANDB_MODE") or "offline"


def _wandb_settings(configured: WandbConfig) -> "wandb.Settings":
    """Take each setting from the config, else from W&B's environment variable, else from our default."""
    import wandb

    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    mode = _mode(configured)
    tags = configured.tags or [tag for tag in os.environ.get("WANDB_TAGS", "").split(",") if tag]
    settings = wandb.Settings(
        mode=mode,  # type: ignore[arg-type]
        project=configured.project or os.environ.get("WANDB_PROJECT") or "mtlhate",
        entity=configured.entity or os.environ.get("WANDB_ENTITY"),
        run_name=configured.name or os.environ.get("WANDB_NAME"),
        run_group=configured.group or os.environ.get("WANDB_RUN_GROUP"),
        run_tags=tuple(tags) or None,
        resume="allow",
        reinit="create_new",
        finish_timeout=float(os.environ.get("WANDB_FINISH_TIMEOUT") or FINISH_SECONDS),
        # The rest keeps the console, the code, the command line and the host's name out of the run.
        console="off",
        disable_git=True,
        host="redacted",
        program="mtlhate",
        save_code=False,
        x_disable_meta=True,
        x_save_requirements=False,
        x_stats_typed=False,
    )
    if mode in OFFLINE_MODES:
        settings.silent = True
    return settings


def _without_folders(value: Any, is_path: bool = False) -> Any:
    """Return a config, or a part of one, with each local path cut down to its last name."""
    if isinstance(value, Mapping):
        return {
            key: _without_folders(item, is_path or key in PATH_SETTINGS or str(key).endswith(PATH_SUFFIXES))
            for key, item in value.items()
        }
    if isinstance(value, list | tuple):
        return [_without_folders(item, is_path) for item in value]
    if isinstance(value, str) and (is_path or _is_local_path(value)):
        return Path(value).name
    return value


def _is_local_path(text: str) -> bool:
    """Tell a path from a name with a slash in it, such as a hub id. A path may end in `:ClassName`."""
    has_folder = os.sep in text
    return has_folder and (text.startswith((os.sep, "~", ".")) or os.path.exists(text.split(":")[0]))  # noqa: PTH110 (never raises)


def _confusion_chart(run: "wandb.Run", dataset: str, metrics: dict[str, Any]) -> Any:
    import wandb

    labels = list(metrics["classes"])
    cells = [
        [actual, predicted, count]
        for actual, row in zip(labels, metrics["confusion"], strict=True)
        for predicted, count in zip(labels, row, strict=True)
    ]
    columns = ["Actual", "Predicted", "nPredictions"]
    table = _table(run, f"test/{dataset}/confusion_table", pd.DataFrame(cells, columns=columns))
    return wandb.plot_table("wandb/confusion_matrix/v1", table, {name: name for name in columns}, {"title": dataset})


def _table(run: "wandb.Run", key: str, frame: pd.DataFrame) -> "wandb.Table":
    """Make a table a file of the run. W&B would else make it an artifact too, whose manifest holds a local path."""
    import wandb

    table = wandb.Table(dataframe=frame)
    table.bind_to_run(run, key, run.step)
    return table


@contextmanager
def _starting() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ConfigError(f"Cannot start W&B: {_cause(error)} To train without it, set wandb.mode=disabled.") from error


def _cause(error: Exception) -> str:
    """Return the error as one sentence."""
    cause = first_line(error)
    if isinstance(error, pydantic.ValidationError):
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg'].removeprefix('Value error, ')}"
    return f"{cause.rstrip('.')}."
