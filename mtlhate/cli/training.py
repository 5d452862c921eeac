"""mtlhate train, experiment and demo"""

from pathlib import Path
from typing import Annotated

from typer import Option

from mtlhate.cli import options
from mtlhate.cli.output import print_frame, print_table, print_training
from mtlhate.console import log, without_repeats
from mtlhate.errors import TrainingError


def train(config: options.ConfigFile, overrides: options.Overrides = None) -> None:
    """Train a model on the datasets that a config names.

    If the run is interrupted, the same command resumes it.

    Example:
      mtlhate train experiments/open.yaml
      mtlhate train job.yaml output=runs/longer trainer.max_epochs=5 training.learning_rate=5e-5
    """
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
    plan: Annotated[bool, Option("--plan", help="List the runs and estimate their time, without training.")] = False,
) -> None:
    """Run an ablation or another experiment of many runs, and write its tables and report.

    If it is interrupted, the same command goes on with the runs that are not finished.

    Example:
      mtlhate experiment experiments/ablation.yaml --plan
      mtlhate experiment experiments/ablation.yaml "experiment.seeds=[0,1,2]"
    """
    from mtlhate.config import load_experiment

    settings = load_experiment(config, overrides or [])
    from mtlhate.research.experiments.experiment import Experiment
    from mtlhate.research.experiments.report import readable, write_report

    with without_repeats():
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
    """Train a toy model on made-up posts that come with mtlhate, and score a few new ones.

    Example:
      mtlhate demo
      mtlhate demo output=runs/first-try
    """
    from mtlhate import demo

    metrics, scored = demo.run(overrides or [])
    print_training(metrics)
    print_table("New posts", list(scored), scored.astype(object).itertuples(index=False))
    print(demo.NEXT_STEP)
