"""An experiment: its plan, the work shared among whoever runs it, and its results."""

import gc
import json
import math
import os
import subprocess
import sys
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd
import torch
from filelock import FileLock, Timeout

from mtlhate.config import ExperimentConfig, load_experiment
from mtlhate.console import log, stage
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError, Interrupted, MtlhateError, OutputError, TrainingError, cause_of
from mtlhate.files import as_path, remove, require_writable, write_text
from mtlhate.research.experiments import cost
from mtlhate.research.experiments.designs import DESIGNS, Design
from mtlhate.research.experiments.ranks import asks_for_ranks, require_importable
from mtlhate.research.experiments.runs import DatasetFacts, Run, Study, ZeroShotRun, read_datasets
from mtlhate.research.experiments.tables import Tables
from mtlhate.research.experiments.variants import Variants, plan_variants
from mtlhate.tasks.single_label import SingleLabelTask
from mtlhate.training.trainer import check_trainer


@dataclass
class Results:
    """The scores and tables of a finished experiment, and the runs that failed."""

    design: Design
    config: ExperimentConfig
    scores: pd.DataFrame  # a row for each model, target and seed
    tables: Tables
    failures: dict[str, str]
    caveats: list[str]  # what limits the comparison of variants
    datasets: dict[str, DatasetFacts]


class Experiment:
    """The runs that a protocol needs for a config. Creating it reads the datasets, but trains nothing."""

    @stage("Planning the runs")
    def __init__(self, config: ExperimentConfig) -> None:
        check_trainer(config)
        self.config, self.design = config, DESIGNS[config.experiment.protocol]
        datasets = read_datasets(config)
        _require_fit(config, self.design, [dataset for dataset in datasets if dataset.name in config.datasets])
        self.datasets = {dataset.name: DatasetFacts.of(dataset) for dataset in datasets}
        study = Study(config, {name: facts.version for name, facts in self.datasets.items()})
        variants = plan_variants(study) if config.experiment.protocol == "ablation" else Variants()
        study.variants, self.caveats = variants.studies, variants.caveats
        self.datasets |= {name: facts for name, facts in variants.datasets.items() if name not in self.datasets}
        for caveat in self.caveats:
            log.warning("%s", caveat)
        self.entries = [
            entry
            for seed in config.experiment.seeds
            for target in study.targets
            for entry in self.design.entries(study, seed, target)
        ]
        by_folder: dict[Path, Run] = {}
        for run, _ in self.entries:
            by_folder[run.folder] = by_folder.get(run.folder, run).together_with(run)
        self.runs = list(by_folder.values())
        for run in self.runs:
            require_importable(run.config)

    def plan(self) -> tuple[str, pd.DataFrame]:
        """Return a summary, and a row for each run."""
        trainings = [run for run in self.runs if not isinstance(run, ZeroShotRun)]
        rows = {name: facts.rows for name, facts in self.datasets.items()}
        characters = sum(facts.characters for facts in self.datasets.values()) / sum(rows.values())
        plan = pd.DataFrame(
            {
                "posts to train on": [cost.training_posts(run.config, rows) for run in trainings],
                "trained": [(run.folder / "metrics.json").exists() for run in trainings],
            },
            pd.Index([run.folder.name for run in trainings], name="run"),
        )
        due = [(run.config, posts) for run, (posts, done) in zip(trainings, plan.to_numpy(), strict=True) if not done]
        if self.config.experiment.variants:
            plan["variant"] = [", ".join(run.variants) for run in trainings]
        configs = {config.model.encoder: config for config, _ in due}
        paces = {encoder: cost.seconds_per_post(config, characters) for encoder, config in configs.items()}
        minutes = sum(posts * paces[config.model.encoder] for config, posts in due) / 60
        summary = f"{len(plan)} runs, {len(due)} to train: roughly {math.ceil(minutes):,} min on one device"
        if asks_for_ranks(self.config):
            summary += f", but each run takes trainer.devices={self.config.trainer['devices']}"
        others = len(self.runs) - len(trainings)
        return f"{summary}, besides {others} zero-shot tests" if others else summary, plan

    def run(self) -> Results | None:
        """Make the runs on every GPU. Returns None while another job is at some run: the last job gets the results."""
        require_writable(as_path(self.config.output) / "report.html")
        helpers = [
            subprocess.Popen(
                [sys.executable, "-m", __name__, json.dumps(asdict(self.config))],
                env=os.environ | {"CUDA_VISIBLE_DEVICES": gpu},
            )
            for gpu in self._gpus()[1:]
        ]
        try:
            elsewhere = self.work(self.runs)
            for helper in helpers:
                helper.wait()
        finally:
            for helper in helpers:
                helper.terminate()
        if elsewhere := self.work(elsewhere):
            log.info("Other jobs are at the last %d runs; the last to finish writes the report.", len(elsewhere))
            return None
        return self._results()

    def work(self, runs: list[Run]) -> list[Run]:
        """Make each run that no other process has claimed, and return the others. A failure stops only its run."""
        elsewhere: list[Run] = []
        for run in runs:
            if run.results():
                continue
            if run.continues in [other.folder for other in elsewhere]:
                elsewhere.append(run)
                continue
            try:
                with FileLock(run.folder / ".claim", blocking=False):
                    log.info("Run %s", run.title)
                    _attempt(run)
                    gc.collect()  # a Trainer and its module hold each other
            except Timeout:
                elsewhere.append(run)
            except OSError as error:
                raise OutputError(f"Cannot write the run folder {run.folder}: {error.strerror}.") from error
        return elsewhere

    def _gpus(self) -> list[str]:
        """The GPUs that each take runs of their own. A run on several ranks needs them for itself."""
        if any(asks_for_ranks(run.config) for run in self.runs):
            return []
        count = 0 if self.config.device == "cpu" else torch.cuda.device_count()
        return os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]

    def _results(self) -> Results:
        rows: list[dict[str, Any]] = []
        failures = {}
        for run, read in self.entries:
            if not (results := run.results()):
                error = run.folder / "error.txt"
                failures[run.folder.name] = error.read_text(encoding="utf-8") if error.exists() else "unfinished"
            else:
                for model, target, metrics in read(results):
                    measures = self._any_measures(target, metrics) if self.design.any_task else _class_measures(metrics)
                    rows.append(
                        {"model": model, "target": target, "seed": run.config.seed, **measures, "run": run.folder.name}
                    )
        if not rows:
            raise TrainingError(f"Every run failed. The first: {next(iter(failures.values()))}")
        scores = pd.DataFrame(rows).drop_duplicates(["model", "target", "seed"])  # every compared model brings TF-IDF
        order = {name: place for place, name in enumerate(self.config.datasets)}
        scores = scores.sort_values("target", key=lambda targets: targets.map(order), kind="stable")
        tables = self.design.tables(scores)
        return Results(self.design, self.config, scores, tables, failures, self.caveats, self.datasets)

    def _any_measures(self, target: str, metrics: dict[str, Any]) -> dict[str, Any]:
        """A task's main metric as `score`, or NaN where the run has none, and then all of its plain numbers."""
        metric = self.datasets[target].metric
        numbers = {name: value for name, value in metrics.items() if isinstance(value, int | float)}
        main = {"metric": metric, "score": float(numbers.get(metric, math.nan))}
        return main | {name: value for name, value in numbers.items() if name not in main}


def _class_measures(metrics: dict[str, Any]) -> dict[str, Any]:
    kept = {key: metrics[key] for key in ("posts", "macro_f1", "micro_f1", "weighted_f1", "confusion")}
    return kept | {"labels": list(metrics["classes"])}


def _require_fit(config: ExperimentConfig, design: Design, datasets: list[DatasetModule]) -> None:
    models = config.experiment.models.values()
    tested = {name for entry in models for name in entry.test or entry.train or config.datasets}
    for dataset in datasets:
        if dataset.parent and config.experiment.protocol not in ("compare", "ablation"):
            raise ConfigError(
                f"'{dataset.name}' refines another dataset, so it fits only the protocols 'compare' and 'ablation'."
            )
        is_target = not models and dataset.name in (config.experiment.targets or config.datasets)
        if (
            is_target
            and not design.any_task
            and not (isinstance(dataset.task, SingleLabelTask) and dataset.task.problematic)
        ):
            raise ConfigError(
                f"The paper's tables need single-label targets with problematic labels, and '{dataset.name}' is not "
                "one. It can still train beside them: list the other datasets in 'experiment.targets'. The protocols "
                "'ablation' and 'contribution' take any task."
            )
        if dataset.name in tested and not (dataset.official_test and (dataset.parent or len(dataset.task.labels) == 2)):
            raise ConfigError(
                f"'compare' cannot test on '{dataset.name}': only OffensEval's official test sets give every kind of "
                "model the same posts and labels."
            )


def _attempt(run: Run) -> None:
    remove(run.folder / "error.txt")
    try:
        run.execute()
    except Interrupted:
        raise
    except Exception as error:  # whatever it is, the other runs go on
        cause = cause_of(error)
        log.warning("The run %s failed: %s", run.title, cause)
        write_text(run.folder / "error.txt", cause)


if __name__ == "__main__":  # a helper on another GPU
    helper = Experiment(load_experiment(json.loads(sys.argv[1])))
    try:
        helper.work(helper.runs)
    except MtlhateError as stop:
        sys.exit(stop.status)
