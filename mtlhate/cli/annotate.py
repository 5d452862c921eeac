"""The commands under `mtlhate annotate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from mtlhate.cli import options
from mtlhate.cli.output import print_facts, print_frame, print_json
from mtlhate.cli.registering import add_commands
from mtlhate.console import log

SUMMARY = "Prepare posts for crowd workers to label, and turn their votes into a dataset."
app = Typer(no_args_is_help=True, help=f"{SUMMARY}\n\nExample: mtlhate annotate export selected.csv -o batch.csv")

Output = Annotated[Path, Option("--output", "-o", help="The table to write. Further files are named after it.")]
VoteFiles = Annotated[
    list[Path],
    Argument(
        metavar="FILE",
        help="The votes: results from Turkle or Label Studio, or a table with item, worker and label.",
    ),
]
Labels = Annotated[
    str | None, Option(help="The labels from mildest to worst, or a YAML file. The default is neutral,abuse,hate.")
]
Posts = Annotated[Path | None, Option(help="The file that 'select' wrote, which has the texts and authors.")]


def select(
    file: Annotated[
        Path, Argument(metavar="FILE", help="Posts that 'mtlhate predict' has scored, or any posts with --model.")
    ],
    output: Output,
    model: Annotated[str | None, Option(help="The model that scores the posts, if FILE has no scores.")] = None,
    budget: Annotated[int | None, Option(min=1, help="Select this many posts at most.")] = None,
    seed: options.Seed = 0,
    text_column: options.TextColumn = None,
    author_column: options.AuthorColumn = None,
    as_json: options.AsJson = False,
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Choose the posts to label: every flagged post, and for each author as many harmless ones.

    Example:
      mtlhate annotate select posts.csv -o selected.csv --model runs/open/model --budget 5000
    """
    from mtlhate import select

    summary = select(
        file,
        output,
        model=model,
        budget=budget,
        seed=seed,
        text_column=text_column,
        author_column=author_column,
        trust_code=trust_code,
        device=device,
        encoding=encoding,
        quoted=quoted,
        header=header,
        sheet=sheet,
    )
    _print_summary(summary, as_json)


def export(
    file: Annotated[Path, Argument(metavar="FILE", help="The posts to label.")],
    output: Output,
    labels: Labels = None,
    per_task: Annotated[int, Option(min=1, max=100, help="How many posts one Turkle task has.")] = 10,
    seed: options.Seed = 0,
    text_column: options.TextColumn = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
) -> None:
    """Write posts as labelling tasks that Turkle and Label Studio can import.

    Example:
      mtlhate annotate export selected.csv -o batch.csv
    """
    from mtlhate import export_tasks

    summary = export_tasks(
        file,
        output,
        labels=labels,
        per_task=per_task,
        seed=seed,
        text_column=text_column,
        encoding=encoding,
        quoted=quoted,
        header=header,
        sheet=sheet,
    )
    _print_summary(summary, as_json)


def workers(
    files: VoteFiles,
    output: Output,
    labels: Labels = None,
    posts: Posts = None,
    text_column: options.TextColumn = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    sheet: options.Sheet = None,
) -> None:
    """Measure each crowd worker, propose which ones to block, and list the posts to label again.

    Example:
      mtlhate annotate workers results.csv -o workers.csv --posts selected.csv
    """
    from mtlhate import review_workers

    summary = review_workers(
        files,
        output,
        labels=labels,
        posts=posts,
        text_column=text_column,
        encoding=encoding,
        quoted=quoted,
        sheet=sheet,
    )
    _print_summary(summary, as_json)


def aggregate(
    files: VoteFiles,
    output: Output,
    strategy: Annotated[
        str,
        Option(
            help="How ties are broken. HH, HL, LH and LL first vote on harmless or problematic, and then on the label. "
            "The two letters say whether each tie goes to the higher or the lower. NMV-H and NMV-L vote only once."
        ),
    ] = "HL",
    labels: Labels = None,
    blocklist: Annotated[
        Path | None,
        Option(help="The workers to leave out: the table that 'workers' wrote, or one with a column 'worker'."),
    ] = None,
    posts: Posts = None,
    gold: Annotated[
        Path | None, Option(help="Known labels to compare the strategies on, as a table with item and label.")
    ] = None,
    report: Annotated[Path | None, Option(help="Also write the metrics and their plots as an HTML page.")] = None,
    text_column: options.TextColumn = None,
    author_column: options.AuthorColumn = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    sheet: options.Sheet = None,
) -> None:
    """Turn the workers' votes into one label for each post, and measure how far they agree.

    Example:
      mtlhate annotate aggregate results.csv -o labelled.csv --posts selected.csv --blocklist workers.csv
    """
    from mtlhate.research.annotation.aggregation import aggregate, metric_tables

    metrics = aggregate(
        files,
        output,
        strategy=strategy,
        labels=labels,
        blocklist=blocklist,
        posts=posts,
        gold=gold,
        report=report,
        text_column=text_column,
        author_column=author_column,
        encoding=encoding,
        quoted=quoted,
        sheet=sheet,
    )
    if report:
        log.info("The report is %s", report)
    if as_json:
        print_json(metrics)
        return
    for title, table in metric_tables(metrics).items():
        print_frame(title, table)
    print_facts({key: metrics[key] for key in ("labels", "left_out", "files")})


def _print_summary(summary: dict[str, Any], as_json: bool) -> None:
    if as_json:
        print_json(summary)
    else:
        print_facts(summary)


add_commands(app, select, export, workers, aggregate)
