"""mtlhate audit"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtlhate.cli import options
from mtlhate.cli.output import print_json, print_table
from mtlhate.console import log

AnyModel = Annotated[
    str, Argument(metavar="MODEL", help="A model or run folder, or a Transformers classifier's hub id or folder.")
]
FlagOn = Annotated[
    list[str] | None, Option(help="An output of a Transformers classifier that counts; repeat it for several.")
]


def audit(
    model: AnyModel,
    output: Annotated[Path, Option("--output", "-o", help="The HTML report to write.")] = Path("audit.html"),
    as_json: options.AsJson = False,
    data_dir: options.DataDir = None,
    scale: Annotated[float, Option(help="Make every sample this many times as large.")] = 1.0,
    seed: options.Seed = 0,
    flag_on: FlagOn = None,
    verdict: options.Verdict = None,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
) -> None:
    """Show where a model fails: by kind of hate, identity term and dialect, and on disguised or buried posts."""
    from mtlhate import audit
    from mtlhate.evaluation.audit.summary import findings
    from mtlhate.scoring.classifier import load_scorer

    result = audit(
        load_scorer(model, flag_on=flag_on or (), verdict=verdict, precision=precision, device=device),
        output=output,
        title=f"Audit of {model}",
        data_dir=data_dir,
        scale=scale,
        seed=seed,
    )
    if as_json:
        print_json(result)
    else:
        print_table("Audit", ["test", "judged by", "measure", "overall", "worst"], findings(result))
    for name, metrics in result["sets"].items():
        if metrics["sampled_from"]:
            log.info("%s: a sample of %s posts, with seed %s.", name, f"{metrics['posts']:,}", seed)
    for name, remedy in result["missing"].items():
        log.warning("%s is not on disk, so it was not tested. %s", name, remedy)
    log.info("Wrote %s", output)
