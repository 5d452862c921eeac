"""The command line. Each command imports what it needs, so that `--help` is instant."""

import logging
import sys
from pathlib import Path
from typing import Annotated

import typer

from mtlhate.cli import analyze, annotate, datasets, options, zeroshot
from mtlhate.cli.output import print_adaptation, print_evaluation, print_frame, print_json, print_table, print_training
from mtlhate.console import ConsoleHandler, log
from mtlhate.errors import MtlhateError, TrainingError

app = typer.Typer(
    help="Train one hate-speech detector on many datasets at once, and score posts with it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.add_typer(datasets.app, name="datasets")
app.add_typer(annotate.app, name="annotate")


@app.command()
def train(config: options.ConfigFile, overrides: options.Overrides = None) -> None:
    """Train a detector. The same command again resumes it."""
    from mtlhate.config import load_config

    settings = load_config(config, overrides or [])
    from mtlhate.training.run import train

    if metrics := train(settings):
        print_training(metrics)
        log.info("The model is in %s", Path(settings.output, "model"))


@app.command()
def predict(
    model: options.Model,
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON, JSON Lines, Parquet or xlsx.")],
    output: Annotated[Path, typer.Option("--output", "-o", help="The file to write; its suffix sets the format.")],
    text_column: options.TextColumn = None,
    heads: Annotated[bool, typer.Option("--heads", help="Add each dataset's own label and probabilities.")] = False,
    verdict: options.Verdict = None,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = True,
) -> None:
    """Score a file of posts. Run it again to continue, or several times at once to share the work."""
    from mtlhate import Detector, score_file

    detector = Detector.load(model, device=device, verdict=verdict, precision=precision)
    rows = score_file(detector, file, output, text_column=text_column, heads=heads, encoding=encoding, quoted=quoted)
    log.info("Wrote %s rows to %s (%s, threshold %.3f)", f"{rows:,}", output, detector.precision, detector.threshold)


@app.command()
def evaluate(
    model: options.Model,
    dataset: Annotated[str, typer.Argument(metavar="DATASET|FILE", help="A dataset's name, or a labelled file.")],
    data_dir: options.DataDir = None,
    as_json: options.AsJson = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    problematic: options.Problematic = None,
    by: Annotated[
        list[str] | None, typer.Option(help="A column to break accuracy down by; repeat it for more.")
    ] = None,
    errors: Annotated[int, typer.Option(min=0, help="How many of the worst errors to show.")] = 5,
    verdict: options.Verdict = None,
    precision: options.Precision = "fp32",
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = True,
) -> None:
    """Measure a model on labelled posts that it was not trained on."""
    from mtlhate import Detector, evaluate

    figures = evaluate(
        Detector.load(model, device=device, verdict=verdict, precision=precision),
        dataset,
        data_dir=data_dir,
        text_column=text_column,
        label_column=label_column,
        problematic=problematic or (),
        by=by or (),
        errors=errors,
        encoding=encoding,
        quoted=quoted,
    )
    (print_json if as_json else print_evaluation)(figures)


@app.command()
def adapt(
    model: options.Model,
    file: Annotated[Path, typer.Argument(help="Posts labelled by your policy.")],
    output: options.NewFolder,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    problematic: options.Problematic = None,
    min_precision: Annotated[
        float | None, typer.Option(min=0, max=1, help="Set the threshold for this precision.")
    ] = None,
    min_recall: Annotated[float | None, typer.Option(min=0, max=1, help="Set the threshold for this recall.")] = None,
    as_json: options.AsJson = False,
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = True,
) -> None:
    """Fit a model to a new policy from a hundred labelled posts or more."""
    from mtlhate import adapt

    figures = adapt(
        model,
        file,
        output,
        text_column=text_column,
        label_column=label_column,
        problematic=problematic or (),
        min_precision=min_precision,
        min_recall=min_recall,
        device=device,
        encoding=encoding,
        quoted=quoted,
    )
    (print_json if as_json else print_adaptation)(figures)


@app.command()
def experiment(
    config: options.ConfigFile,
    overrides: options.Overrides = None,
    plan: Annotated[bool, typer.Option("--plan", help="Show the runs and their cost, and stop.")] = False,
) -> None:
    """Run one of the paper's experiments, and write its tables and report."""
    from mtlhate.config import load_experiment

    settings = load_experiment(config, overrides or [])
    from mtlhate.protocols.experiment import Experiment
    from mtlhate.report.experiment import write_report

    job = Experiment(settings)
    print_frame(*job.plan())
    if plan or not (results := job.run()):
        return
    for title, table in results.tables.items():
        print_frame(title, table)
    log.info("The report is %s", write_report(results, Path(settings.output)))
    if results.failures:
        raise TrainingError("\n".join(f"The run {name} failed: {cause}" for name, cause in results.failures.items()))


@app.command()
def export(
    model: options.Model,
    output: options.NewFolder,
    verdict: options.Verdict = None,
) -> None:
    """Write a model as ONNX, with its tokenizer, cleaning rules, labels and threshold."""
    from mtlhate import export

    export(model, output, verdict=verdict)
    log.info("Wrote %s. Its scores are those of 'mtlhate predict --precision fp32'.", output)


for command in (zeroshot.zeroshot, analyze.analyze, analyze.explain):
    app.command()(command)


@app.command()
def demo(overrides: options.Overrides = None) -> None:
    """Train a toy detector on bundled, made-up posts, and score a few more."""
    from mtlhate import demo

    metrics, scored = demo.run(overrides or [])
    print_training(metrics)
    print_table("New posts", list(scored), scored.astype(object).itertuples(index=False))
    print(demo.NEXT_STEP)


def main() -> None:
    log.handlers = [ConsoleHandler()]
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        app(prog_name="mtlhate")
    except MtlhateError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.status)
