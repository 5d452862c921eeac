"""The commands `mtlhate analyze` and `mtlhate explain`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtlhate.cli import options
from mtlhate.cli.output import print_frame, print_json, print_table
from mtlhate.console import log


def analyze(
    model: options.Model,
    file: Annotated[Path, Argument(metavar="FILE", help="The posts to analyse. They need no labels.")],
    output: options.NewFolder,
    head: options.Head = None,
    text_column: options.TextColumn = None,
    author_column: options.AuthorColumn = None,
    group_column: Annotated[
        str | None, Option(help="The column with each post's group, such as a party. The default is 'group'.")
    ] = None,
    date_column: Annotated[
        str | None, Option(help="The column with the dates. The default is 'date', 'created_at' or 'timestamp'.")
    ] = None,
    date_format: Annotated[
        str | None, Option(help="The format of the dates, such as '%d/%m/%Y', if they are ambiguous.")
    ] = None,
    names: Annotated[bool, Option("--names", help="Show the authors' names instead of pseudonyms.")] = False,
    topics: Annotated[
        Path | None,
        Option(help="A YAML file with the keywords of each topic. By default, six built-in topics are used."),
    ] = None,
    encoder: Annotated[
        str | None, Option(help="The encoder that training started from, if it is not where the model says.")
    ] = None,
    data_dir: options.DataDir = None,
    seed: options.Seed = 0,
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Write a report on what a model flags in a file of posts: how often, by whom, and with which words.

    The report also has rates by month and topic, SHAP values, and maps of the posts' embeddings.

    Example:
      mtlhate analyze runs/open/model posts.csv -o findings --group-column party
    """
    from mtlhate import analyze

    findings = analyze(
        model,
        file,
        output,
        head=head,
        text_column=text_column,
        author_column=author_column,
        group_column=group_column,
        date_column=date_column,
        date_format=date_format,
        names=names,
        topics=topics,
        encoder=encoder,
        data_dir=data_dir,
        seed=seed,
        device=device,
        encoding=encoding,
        quoted=quoted,
        header=header,
        sheet=sheet,
        trust_code=trust_code,
    )
    print_frame(f"Labels by {findings.labelled_by}", findings.rates["all"])
    log.info("The report is %s", output / "report.html")


def explain(
    model: options.Model,
    text: Annotated[str, Argument(metavar="TEXT", help="The text of one post.")],
    head: options.Head = None,
    as_json: options.AsJson = False,
    device: options.Device = "auto",
    trust_code: options.TrustCode = False,
) -> None:
    """Show how much each word of a post raises or lowers its score.

    The numbers are SHAP values, which add up to the log-odds of the score.

    Example:
      mtlhate explain runs/open/model "Zorblins are all liars."
    """
    from mtlhate import Detector

    words = Detector.load(model, device=device, precision="fp32", trust_code=trust_code).explain(text, head=head)
    if as_json:
        print_json({"base": words.attrs["base"], "words": words.to_dict("records")})
    else:
        rows = [("(no word)", words.attrs["base"]), *words.itertuples(index=False)]
        total = sum(log_odds for _, log_odds in rows)
        print_table("SHAP values", ["word", "log-odds"], [*rows, ("(all)", total)])
