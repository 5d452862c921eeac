"""mtlhate train, experiment and demo"""

from pathlib import Path
from typing import Annotated

from typer import Option

from mtlhate.cli import options
from mtlhate.cli.output import print_frame, print_table, print_training
from mtlhate.console import log
from mtlhate.errors import TrainingError


def train(config: options.ConfigFile, overrides: options.Overrides = None) -> None:
    """Train a detector. The same command again resumes it."""
    from mtlhate.config import load_config

    settings = load_config(config, overrides or [])
    from pytorch_lightning.utilities import rank_zero_only

    from mtlhate.training.run import run_training

    metrics = run_training(settings)
    rank_zero_only(print_training)(metrics)
    log.info("The model is in %s", Path(settings.output, "model"))


def experiment(
    config: options.ConfigFile,
    overrides: options.Overrides = None,
    plan: Annotated[bool, Option("--plan", help="Show the runs and their cost, and stop.")] = False,
) -> None:
    """Run an ablation or one of the papers' experiments, and write its tables and report."""
    from mtlhate.config import load_experiment

    settings = load_experiment(config, overrides or [])
    from mtlhate.research.experiments.experiment import Experiment
    from mtlhate.research.experiments.report import readable, write_report

    job = Experiment(settings)
    print_frame(*job.plan())
    if plan or not (results := job.run()):
        return
    for title, table in results.tables.items():
        print_frame(title, readable(table))
    log.info("The report is %s", write_report(results))
    if results.failures:
        raise TrainingError("\n".join(f"The run {name} failed: {cause}" for name, cause in results.failures.items()))


def demo(overrides: options.Overrides = None) -> None:
    """Train a toy detector on bundled, made-up posts, and score a few more."""
    from mtlhate import demo

    metrics, scored = demo.run(overrides or [])
    print_training(metrics)
    print_table("New posts", list(scored), scored.astype(object).itertuples(index=False))
    print(demo.NEXT_STEP)
