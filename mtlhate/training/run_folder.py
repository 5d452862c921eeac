"""A run's folder: one job at a time, and one config and one set of data for good."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml
from filelock import FileLock, Timeout

from mtlhate.config import Config, load_config, sweep_trial
from mtlhate.data.multitask import MultiTaskDataModule
from mtlhate.errors import OutputError, TrainingError
from mtlhate.files import UNFINISHED, read_json, remove, write_json, write_text
from mtlhate.model.folder import SOURCES, Model, is_whole
from mtlhate.training.migrations import early_checksum, with_early_settings

FORMAT = 4

# These say where and how a run is carried out, not what it learns.
FREE = (
    *("output", "data_dir", "cache_dir", "wandb"),
    "split_file",  # the splits that it gives are compared with the data
    *("training.tokens_per_pass", "training.checkpoint_minutes", "training.accelerate", "training.tune_scoring"),
    *("trainer.accelerator", "trainer.devices", "trainer.num_nodes", "trainer.strategy"),
    *("trainer.enable_progress_bar", "trainer.enable_model_summary", "trainer.log_every_n_steps", "trainer.profiler"),
    *("trainer.logger", "model.trust_code", "training.gradient_checkpointing"),
)
READING = (".path", ".encoding", ".quoted", ".header", ".sheet")  # where a dataset lies, and in what form


class RunFolder:
    """The files of one run. docs/formats.md describes them."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.record, self.config, self.checkpoint = path / "run.json", path / "config.yaml", path / "last.ckpt"
        self.model, self.metrics = path / "model", path / "metrics.json"
        self.sources = path / SOURCES

    @property
    def finished(self) -> bool:
        """Whether the run is done. Its metrics are written last."""
        return self.metrics.exists()

    def require_model(self) -> None:
        """Refuse a finished run whose model was moved or deleted, and say how to get it back."""
        if not is_whole(self.model):
            how = f"from {self.checkpoint.name}" if self.checkpoint.exists() else "by training from the start"
            raise TrainingError(
                f"The run in {self.path} is finished, but its model is gone or incomplete. Put it back, or delete "
                f"{self.metrics} and run this again to make it {how}."
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other jobs out. The system drops the lock when its holder dies, however it dies."""
        lock = FileLock(self.path / ".lock", blocking=False)
        try:
            lock.acquire()
        except Timeout:
            raise TrainingError(f"Another job is using {self.path}. Wait for it, or choose another 'output'.") from None
        except OSError as error:
            raise OutputError(f"Cannot write the run folder {self.path}: {error.strerror}.") from error
        try:
            yield
        finally:
            lock.release()

    def as_started(self, config: Config) -> Config:
        """Return the config, with the settings that a stored run's format lacks set to what that run was doing."""
        if self.checkpoint.exists() or self.finished:
            with suppress(FileNotFoundError):
                return with_early_settings(config, read_json(self.record))
        return config

    def check(self, config: Config, data: MultiTaskDataModule) -> None:
        """Refuse to mix this job with another one's work."""
        found = [path for path in (self.config, self.checkpoint, self.model, self.metrics) if path.exists()]
        if found and not self.record.exists():
            raise TrainingError(f"{found[0]} is in the way, and is not from a run. Choose another 'output'.")
        if found in ([], [self.config]):  # nothing was learned yet
            return
        record = read_json(self.record)
        if record["format"] > FORMAT:
            raise TrainingError(f"{self.path} has run format {record['format']}: upgrade mtlhate to open it.")
        changes = _differences(
            essentials(asdict(self.as_started(load_config(record["config"])))), essentials(asdict(config)), ""
        )
        if changes := changes or _differences(record["data"], _contents(data, record["format"]), "data of "):
            raise TrainingError(
                f"{self.path} holds a run that differs from this one: {'; '.join(changes)}. "
                "Undo the change, or choose another 'output'."
            )

    def begin(self, config: Config, data: MultiTaskDataModule) -> str:
        """Record the job, clear what a killed one left half-written, and return the run's lasting id."""
        resumes = self.checkpoint.exists()
        run_id = read_json(self.record)["id"] if resumes else sweep_trial() or secrets.token_hex(6)
        for path in self.path.glob(f"{UNFINISHED}*"):
            remove(path)
        write_json(self.record, {"format": FORMAT, "id": run_id, "data": _contents(data), "config": asdict(config)})
        write_text(self.config, yaml.safe_dump(asdict(config), sort_keys=False, allow_unicode=True))
        return run_id

    def save(self, model: Model, metrics: dict[str, Any]) -> None:
        """Write the model, and then the metrics, which mark the run as finished."""
        remove(self.model)  # left by a job that was killed just before its end
        model.save(self.model)
        write_json(self.sources, model.training)
        write_json(self.metrics, metrics)


def _contents(data: MultiTaskDataModule, run_format: int = FORMAT) -> dict[str, Any]:
    """What a run of some format records of each dataset."""
    return {
        name: {"rows_read": len(d.posts), "checksum": d.fingerprint() if run_format >= 3 else early_checksum(d)}
        for name, d in data.datasets.items()
    }


def essentials(settings: Any, key: str = "") -> Any:
    """Return a config's dictionary without the free settings."""
    if not isinstance(settings, dict):
        return settings
    paths = {name: f"{key}.{name}".lstrip(".") for name in settings}
    return {name: essentials(settings[name], path) for name, path in paths.items() if path not in FREE}


def _differences(old: Any, new: Any, key: str) -> list[str]:
    is_source = key.startswith(("datasets.", "exclude.")) and key.endswith(READING)
    if is_source or key == "recipe":  # data is compared by its content, and a recipe by the settings that it gives
        return []
    if not (isinstance(old, Mapping) and isinstance(new, Mapping)):
        shown = ["given" if isinstance(value, Mapping) else "unset" if value is None else value for value in (old, new)]
        return [] if old == new else [f"{key} was {shown[0]}, is now {shown[1]}"]
    if key == "datasets" and old.keys() == new.keys() and list(old) != list(new):
        return [f"the order of datasets was {', '.join(old)}"]
    dot = "" if key.endswith(" ") or not key else "."
    return [line for name in {**old, **new} for line in _differences(old.get(name), new.get(name), f"{key}{dot}{name}")]
