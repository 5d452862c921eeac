"""The commands under `mtlhate annotate`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option, Typer

from mtlhate.cli import options
from mtlhate.cli.output import print_facts, print_frame, print_json
from mtlhate.console import log
from mtlhate.errors import OutputError
from mtlhate.files import require_writable

app = Typer(no_args_is_help=True, help="Have a crowd label posts: select, export, check the workers, aggregate.")

Output = Annotated[Path, Option("--output", "-o", help="The table to write. Further files are named after it.")]
VoteFiles = Annotated[
    list[Path], Argument(metavar="FILE...", help="item,worker,label; or Turkle's or Label Studio's results.")
]
Labels = Annotated[str | None, Option(help="From mildest to worst, or a YAML file. Default: neutral,abuse,hate.")]
Posts = Annotated[Path | None, Option(help="The file that 'select' wrote, for the items' texts and authors.")]


@app.command()
def select(
    file: Annotated[Path, Argument(metavar="FILE", help="Posts: scored by 'mtlhate predict', or by --model.")],
    output: Output,
    model: Annotated[str | None, Option(help="The model that flags posts.")] = None,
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
    """Choose all flagged posts, and as many harmless ones for each author."""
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


@app.command()
def export(
    file: Annotated[Path, Argument(metavar="FILE", help="The posts to label.")],
    output: Output,
    labels: Labels = None,
    per_task: Annotated[int, Option(min=1, max=100, help="Posts in one Turkle task.")] = 10,
    seed: options.Seed = 0,
    text_column: options.TextColumn = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
) -> None:
    """Write tasks for Turkle and for Label Studio."""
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


@app.command()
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
    """Measure each worker, propose a blocklist, and list the items to redo."""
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


@app.command()
def aggregate(
    files: VoteFiles,
    output: Output,
    strategy: Annotated[str, Option(help="How ties break: HH, HL, LH, LL, NMV-H or NMV-L.")] = "HL",
    labels: Labels = None,
    blocklist: Annotated[
        Path | None, Option(help="The table that 'workers' wrote, or one with a column 'worker'.")
    ] = None,
    posts: Posts = None,
    gold: Annotated[Path | None, Option(help="item,label: known labels, to compare the strategies on.")] = None,
    report: Annotated[Path | None, Option(help="Also write the metrics and their plots as an HTML page.")] = None,
    text_column: options.TextColumn = None,
    author_column: options.AuthorColumn = None,
    as_json: options.AsJson = False,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    sheet: options.Sheet = None,
) -> None:
    """Turn votes into one label an item."""
    from mtlhate.research.annotation.aggregation import aggregate, metric_tables

    if report:
        if report.suffix.lower() != ".html":
            raise OutputError(f"The report's name must end in .html: {report}")
        require_writable(report)
    metrics = aggregate(
        files,
        output,
        strategy=strategy,
        labels=labels,
        blocklist=blocklist,
        posts=posts,
        gold=gold,
        text_column=text_column,
        author_column=author_column,
        encoding=encoding,
        quoted=quoted,
        sheet=sheet,
    )
    if report:
        from mtlhate import write_votes_report

        write_votes_report(metrics, report)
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
