"""An experiment's runs: ordinary trainings, filed by their settings and data so that identical ones are shared."""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

from mtlhate.config import Config, DatasetConfig, ExperimentConfig, ModelConfig
from mtlhate.config.experiment import with_overrides
from mtlhate.config.schema import ComparedModel
from mtlhate.data import registry
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.preparation import read_all
from mtlhate.errors import TrainingError
from mtlhate.evaluation.evaluate import evaluate_dataset
from mtlhate.files import as_path, read_json, remove, write_json
from mtlhate.research.experiments.baseline import tfidf
from mtlhate.research.experiments.local_files import LocalFiles
from mtlhate.research.experiments.ranks import asks_for_ranks, train_on_ranks
from mtlhate.research.zeroshot.questions import LEVELS
from mtlhate.research.zeroshot.run import evaluate_zero_shot
from mtlhate.scoring.detector import Detector
from mtlhate.training import run as training
from mtlhate.training.run_folder import RunFolder, essentials

# Stored runs are found by a digest of their settings. A setting does not count in it where it has the value below,
# which is what runs did before the setting existed, so that their folders keep their names.
EARLIER: dict[str, list[Any]] = {
    **{key: [None] for key in ("most_posts", "parent", "parent_labels", "most_deviation", "least_confidence")},
    **{key: [None] for key in ("task", "votes", "head", "loss", "target", "policy", "init", "weighting", "sampler")},
    "split_seed": [None],
    "revision": [None],
    "context": [None],
    "sheet": [None],
    "lora": [None],
    "header": [True],
    "auxiliary": [False],
    "by_sentence": [False],
    "categories": [None, False],
    "long_posts": ["first"],
    "freeze_layers": [0],
    "repeat": [1],
    "backward_share": [1],
    "threshold_slack": [0],
    "join_rate": [0],
    "disguise_rate": [0],
}


@dataclass
class Run:
    """One training of an experiment, with the datasets that its model is then tested on."""

    config: Config
    versions: Mapping[str, str]
    unseen: dict[str, DatasetConfig] = field(default_factory=dict)  # to score with the finished model
    with_tfidf: bool = False
    continues: Path | None = None  # the folder of the run whose model this one starts from
    variants: tuple[str, ...] = ()  # of an ablation, which this run stands for

    @property
    def folder(self) -> Path:
        return Path(self.config.output)

    @property
    def title(self) -> str:
        """The run's name in a message."""
        return f"{self.folder.name} ({', '.join(self.variants)})" if self.variants else self.folder.name

    def results(self) -> dict[str, Any] | None:
        """Return the training's metrics, with `unseen` and `tfidf` added, or None until all are there."""
        files = [
            self.folder / "metrics.json",
            *map(self._unseen_file, self.unseen),
            *([self._tfidf_file] if self.with_tfidf else []),
        ]
        if not all(file.exists() for file in files):
            return None
        unseen = {name: read_json(self._unseen_file(name)) for name in self.unseen}
        return read_json(files[0]) | {
            "unseen": unseen,
            "tfidf": read_json(self._tfidf_file) if self.with_tfidf else None,
        }

    def execute(self) -> None:
        """Train, test and fit the baseline, skipping each part that is done."""
        if not (stored := RunFolder(self.folder)).finished:
            if self.continues and not RunFolder(self.continues).finished:
                raise TrainingError(f"It continues {self.continues.name}, which failed.")
            if asks_for_ranks(self.config):
                train_on_ranks(self.config)
            else:
                training.run_training(self.config, alone=True)
            remove(stored.checkpoint)  # several times the model's size, in each of many runs
        if missing := [name for name in self.unseen if not self._unseen_file(name).exists()]:
            # The config named any code that the model holds, so that is trusted.
            detector = Detector.load(self.folder, device=self.config.device, precision="fp32", trust_code=True)
            for name in missing:
                dataset = registry.create(name, self.unseen[name], self.config.data_dir)
                write_json(self._unseen_file(name), evaluate_dataset(detector, dataset))
        if self.with_tfidf and not self._tfidf_file.exists():
            write_json(
                self._tfidf_file, tfidf(self.config, left_out=[n for n in self.unseen if n in self.config.exclude])
            )

    def together_with(self, other: "Run") -> "Run":
        """Return the run that also does the tests of another use of the same training."""
        return replace(
            self,
            unseen=self.unseen | other.unseen,
            with_tfidf=self.with_tfidf or other.with_tfidf,
            variants=tuple(dict.fromkeys(self.variants + other.variants)),
        )

    def _unseen_file(self, name: str) -> Path:
        return self.folder / "unseen" / f"{name}-{self.versions[name]}-fp32.json"

    @property
    def _tfidf_file(self) -> Path:
        return self.folder / "tfidf.json"


@dataclass
class ZeroShotRun(Run):
    """A model on the config's one dataset, without training."""

    precision: str = "auto"

    def results(self) -> dict[str, Any] | None:
        return read_json(self._file) if self._file.exists() else None

    def execute(self) -> None:
        ((name, settings),) = self.config.datasets.items()
        dataset = registry.create(name, settings, self.config.data_dir)
        model = self.config.model.encoder
        write_json(self._file, evaluate_zero_shot(model, dataset, device=self.config.device, precision=self.precision))

    @property
    def _file(self) -> Path:
        return self.folder / "zeroshot.json"


@dataclass
class DatasetFacts:
    """What planning and reporting need to know of a dataset, so that its posts need not stay in memory."""

    settings: DatasetConfig
    version: str
    rows: int
    characters: int
    metric: str

    @classmethod
    def of(cls, dataset: DatasetModule) -> "DatasetFacts":
        """Take the facts of a dataset that is read, but not split."""
        texts = dataset.posts["text"]
        return cls(dataset.settings, dataset.fingerprint(), len(texts), texts.str.len().sum(), dataset.task.main_metric)


def read_datasets(config: Config) -> list[DatasetModule]:
    """Read a config's datasets, with those that it excludes."""
    datasets = registry.create_all(config.datasets | config.exclude, config.data_dir)
    read_all(datasets)
    return datasets


@dataclass
class Study:
    """An experiment's config, and a digest of each of its datasets' content."""

    config: ExperimentConfig
    versions: Mapping[str, str]
    local_files: LocalFiles = field(default_factory=LocalFiles)
    variants: Mapping[str, "Study"] = field(default_factory=dict)  # of an ablation, with its baseline

    @property
    def targets(self) -> list[str]:
        """The datasets that the experiment reports on."""
        return list(dict.fromkeys(self.config.experiment.targets or self.config.datasets))

    def others(self, target: str) -> list[str]:
        """Return the names of all datasets but the target."""
        return sorted(name for name in self.config.datasets if name != target)

    def run(
        self,
        seed: int,
        trained: Iterable[str],
        *,
        left_out: Sequence[str] = (),
        unseen: Sequence[str] = (),
        targets: Sequence[str] = (),
        with_tfidf: bool = False,
        overrides: Sequence[str] = (),
    ) -> Run:
        """Plan a run on some of the datasets. `left_out` and `unseen` are scored; `targets` choose the checkpoint."""
        base = with_overrides(self.config, overrides) if overrides else self.config
        datasets = {name: base.datasets[name] for name in sorted(trained)}
        choosing = [name for name in datasets if name in targets]
        chooses = len(choosing) < len(datasets) and base.experiment.select_on_target
        config = replace(
            Config(**{part.name: getattr(base, part.name) for part in fields(Config)}),
            seed=seed,
            split_seed=None if base.split_seed == seed and not base.model.init else base.split_seed,  # the same run
            datasets=datasets,
            exclude=base.exclude | {name: base.datasets[name] for name in left_out},
            training=replace(base.training, select_on=choosing if chooses else []),
            trainer=base.trainer if asks_for_ranks(base) else base.trainer | {"devices": 1},
            wandb=replace(base.wandb, group=base.wandb.group or os.getenv("WANDB_RUN_GROUP") or Path(base.output).name),
        )
        identity = [
            _as_named(essentials(asdict(config))) | {"recipe": "paper" if config.recipe == "paper" else "default"},
            {name: self.versions[name] for name in datasets | config.exclude},
            *self.local_files.of_training(config),
        ]
        about = "+".join(datasets) if len(datasets) < 3 else f"{len(datasets)}-datasets"
        name = f"without-{'+'.join(left_out)}" if left_out else about
        config.output = self._folder(f"{name}-seed{seed}", identity)
        return Run(config, self.versions, {name: base.datasets[name] for name in [*left_out, *unseen]}, with_tfidf)

    def last_stage(self, first: Run, target: str) -> Run:
        """Plan a run that goes on from another one's model, on the target alone."""
        run = self.run(first.config.seed, [target], overrides=self.config.experiment.last_stage)
        folder = self._folder(f"{target}-last-stage-seed{run.config.seed}", [first.folder.name, run.folder.name])
        # The window is the saved model's, and the config named any code that the model holds.
        model = replace(run.config.model, init=str(first.folder), trust_code=True, window=ModelConfig.window)
        return Run(replace(run.config, output=folder, model=model), self.versions, continues=first.folder)

    def zero_shot(self, entry: ComparedModel, target: str) -> ZeroShotRun:
        """Plan the test of a model that is not trained."""
        base = self.config
        identity = [entry.model, entry.precision, self.versions[target], *map(asdict, LEVELS.values())]
        identity += self.local_files.of_model(entry.model)
        config = Config(
            self._folder(f"zero-shot-{Path(entry.model).name}-{target}", identity),
            seed=base.experiment.seeds[0],
            data_dir=base.data_dir,
            model=ModelConfig(entry.model),
            datasets={target: base.datasets[target]},
            trainer=base.trainer,
        )
        return ZeroShotRun(config, self.versions, precision=entry.precision)

    def _folder(self, name: str, identity: Any) -> str:
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()[:10]
        return str(as_path(self.config.experiment.runs) / f"{name}-{digest}")


def _as_named(settings: Any) -> Any:
    if not isinstance(settings, dict):
        return settings
    if settings.get("quoted", True) is None:  # it was true by default
        settings = settings | {"quoted": True}
    return {key: _as_named(value) for key, value in settings.items() if value not in EARLIER.get(key, [])}
