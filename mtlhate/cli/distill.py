"""mtlhate distill"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtlhate.cli import options
from mtlhate.cli.output import print_json, print_table
from mtlhate.console import log


def distill(
    model: options.Model,
    output: options.NewFolder,
    files: Annotated[
        list[Path] | None, Argument(metavar="FILE", help="Your own posts to learn from. They need no labels.")
    ] = None,
    encoder: Annotated[str | None, Option(help="A pretrained encoder for the student to start from.")] = None,
    layers: Annotated[int | None, Option(min=1, help="How many of the encoder's layers the student keeps.")] = None,
    epochs: Annotated[
        int | None,
        Option(min=1, help="How many epochs to train for. The default is 3, or more if there are few posts."),
    ] = None,
    corpora: Annotated[bool, Option(help="Whether to learn also from the posts that the teacher trained on.")] = True,
    text_column: options.TextColumn = None,
    data_dir: options.DataDir = None,
    seed: options.Seed = 0,
    as_json: options.AsJson = False,
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Train a smaller, faster model (the student) to imitate a model that you have (the teacher).

    Example:
      mtlhate distill runs/open/model posts.csv -o models/small
    """
    from mtlhate import distill

    result = distill(
        model,
        files or [],
        output,
        encoder=encoder,
        layers=layers,
        epochs=epochs,
        corpora=corpora,
        text_column=text_column,
        data_dir=data_dir,
        seed=seed,
        device=device,
        trust_code=trust_code,
        encoding=encoding,
        quoted=quoted,
        header=header,
        sheet=sheet,
    )
    if as_json:
        print_json(result)
        return
    columns = [key.replace("_", " ") for key in result["agreement"]["problematic"]]
    rows = [[name, *figures.values()] for name, figures in result["agreement"].items()]
    print_table(f"Agreement on {result['held_out']:,} held-out posts", ["", *columns], rows)
    speeds = result["posts_per_second"]
    print(
        f"The student scores {speeds['student']:,.0f} posts a second and the teacher {speeds['teacher']:,.0f}: "
        f"{result['speed_up']:.1f} times as many."
    )
    log.info("The model is in %s", output)
