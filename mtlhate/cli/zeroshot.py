"""The command `mtlhate zeroshot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtlhate.cli import options
from mtlhate.cli.output import print_classes, print_json, print_table

PRESETS = "falcon, redpajama, llama2, t0, flan-t5, hatebert or fbert"


def zeroshot(
    model: Annotated[str, Argument(metavar="LLM", help=f"A hub id, a folder, or {PRESETS}.")],
    dataset: Annotated[str, Argument(metavar="DATASET|FILE", help="A dataset's name, or a file of posts.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Label the file's rows, and write them here.")] = None,
    prompt: Annotated[str | None, Option(help="a, b, c, or a YAML file. Default: the dataset's level.")] = None,
    data_dir: options.DataDir = None,
    as_json: options.AsJson = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    problematic: options.Problematic = None,
    harmless: options.Harmless = None,
    batch_size: Annotated[int | None, Option(min=1, help="Posts at once. Default: by their length.")] = None,
    precision: Annotated[str, Option(help="fp32, bf16, fp16, or auto: half precision on a GPU, else fp32.")] = "auto",
    device: options.Device = "auto",
    trust_remote_code: Annotated[bool, Option("--trust-remote-code", help="Run code that the model brings.")] = False,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
) -> None:
    """Measure a model without training: a language model by prompt, an encoder by label embedding."""
    from mtlhate import zero_shot

    metrics = zero_shot(
        model,
        dataset,
        output=output,
        prompt=prompt,
        data_dir=data_dir,
        text_column=text_column,
        label_column=label_column,
        problematic=problematic or (),
        harmless=harmless or (),
        encoding=encoding,
        quoted=quoted,
        header=header,
        sheet=sheet,
        batch_size=batch_size,
        device=device,
        precision=precision,
        trust_remote_code=trust_remote_code,
    )
    if as_json:
        print_json(metrics)
    elif output:
        rows = list(metrics["labels"].items())
        if metrics["empty"]:
            rows.append(("(empty posts)", metrics["empty"]))
        print_table(f"Wrote {output}", ["label", "posts"], rows)
    else:
        print_classes(f"{metrics['dataset']}: {model}, by {metrics['method']}", metrics)
