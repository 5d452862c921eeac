"""mtlhate audit"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtlhate.cli import options
from mtlhate.cli.output import print_json, print_table
from mtlhate.console import log


def audit(
    model: options.AnyModel,
    file: Annotated[
        str | None, Argument(metavar="FILE", help="Your own labelled posts, to audit the model on as well.")
    ] = None,
    output: Annotated[Path, Option("--output", "-o", help="The HTML report to write.")] = Path("audit.html"),
    as_json: options.AsJson = False,
    data_dir: options.DataDir = None,
    sets: Annotated[
        bool, Option(help="Whether to use the published test sets. With --no-sets, only FILE is used.")
    ] = True,
    by: options.By = None,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    problematic: options.Problematic = None,
    harmless: options.Harmless = None,
    scale: Annotated[float, Option(help="Multiply the size of every sample by this factor.")] = 1.0,
    seed: options.Seed = 0,
    category: Annotated[
        str | None, Option(help="The model's category to measure on FILE, instead of the verdict.")
    ] = None,
    flag_on: options.FlagOn = None,
    verdict: options.Verdict = None,
    policy: options.Policy = None,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Show where a model fails: by kind of hate, identity term and dialect, and on disguised or buried posts.

    A buried post is one that is hidden inside harmless text. The audit uses published test sets, which
    'mtlhate datasets fetch' downloads, and any labelled posts of your own.

    Example:
      mtlhate audit runs/open/model -o audit.html
      mtlhate audit runs/open/model reviewed.csv --problematic remove --by community
    """
    from mtlhate import audit
    from mtlhate.evaluation.audit.summary import findings

    result = audit(
        model,
        file,
        output=output,
        title=f"Audit of {model}",
        data_dir=data_dir,
        scale=scale,
        seed=seed,
        sets=sets,
        category=category,
        flag_on=flag_on or (),
        verdict=verdict,
        policy=policy or (),
        precision=precision,
        device=device,
        by=by or (),
        text_column=text_column,
        label_column=label_column,
        problematic=problematic or (),
        harmless=harmless or (),
        encoding=encoding,
        quoted=quoted,
        header=header,
        sheet=sheet,
        trust_code=trust_code,
    )
    if as_json:
        print_json(result)
    else:
        print_table("Audit", ["test", "judged by", "measure", "overall", "worst"], findings(result))
    for name, metrics in result["sets"].items():
        if metrics["sampled_from"]:
            log.info("%s: a sample of %s posts, with seed %s.", name, f"{metrics['posts']:,}", seed)
        if seen := metrics["seen_in_training"]:
            log.warning("%s: the model was trained on %s of these posts, or on near copies.", name, f"{seen:,}")
    for name, remedy in result["missing"].items():
        log.warning("%s is not on disk, so it was not tested. %s", name, remedy)
    log.info("Wrote %s", output)
