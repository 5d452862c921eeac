"""The command `mtlhate zeroshot`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from mtlhate.cli import options
from mtlhate.cli.output import print_classes, print_json, print_table

PRESETS = "falcon, redpajama, llama2, t0, flan-t5, hatebert or fbert"


def zeroshot(
    model: Annotated[str, Argument(metavar="LLM", help=f"A Hugging Face hub id, a folder, or one of {PRESETS}.")],
    dataset: Annotated[str, Argument(metavar="DATASET|FILE", help="The name of a dataset, or a file of posts.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Label the file's posts and write them here, instead of measuring.")
    ] = None,
    prompt: Annotated[
        str | None,
        Option(
            help="A YAML file with your own prompt, or a, b or c for a level of OffensEval. The default is the "
            "level that has the dataset's labels, or else a."
        ),
    ] = None,
    data_dir: options.DataDir = None,
    as_json: options.AsJson = False,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    problematic: options.Problematic = None,
    harmless: options.Harmless = None,
    batch_size: Annotated[
        int | None, Option(min=1, help="How many posts are scored at once. By default, their length decides.")
    ] = None,
    precision: Annotated[
        str, Option(help="The number format: fp32, bf16 or fp16. With auto, a GPU uses 16 bits and a CPU fp32.")
    ] = "auto",
    device: options.Device = "auto",
    trust_remote_code: Annotated[
        bool, Option("--trust-remote-code", help="Allow the Python code that comes with the model to run.")
    ] = False,
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
) -> None:
    """Measure a pretrained model without training it, or have it label your posts.

    A language model is asked by a prompt. An encoder compares each post's embedding with those of the labels.

    Example:
      mtlhate zeroshot google/flan-t5-small labelled.csv --problematic remove
      mtlhate zeroshot google/flan-t5-small posts.csv --prompt policy.yaml -o labelled-posts.csv
    """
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
