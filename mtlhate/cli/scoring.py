"""mtlhate predict, adapt and export"""

import os
import sys
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option

from mtlhate.cli import options
from mtlhate.cli.output import print_adaptation, print_json
from mtlhate.console import log
from mtlhate.errors import ConfigError

PIPE = Path("-")


def predict(
    model: options.Model,
    files: Annotated[
        list[Path],
        Argument(metavar="FILE", help="Files of posts, folders of such files, or globs. '-' reads stdin."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", help="The file to write. Its suffix sets the format. '-' writes to stdout.")
    ],
    text_column: options.TextColumn = None,
    context_column: options.ContextColumn = None,
    heads: Annotated[
        bool, Option("--heads", help="Also add the label and the probabilities from each dataset's head.")
    ] = False,
    verdict: options.Verdict = None,
    policy: options.Policy = None,
    remove_at: options.RemoveAt = None,
    review_at: options.ReviewAt = None,
    precision: options.Precision = "auto",
    device: Annotated[
        str, Option(help="Where the model runs: cpu, cuda:N, or several with commas. With auto, every GPU is used.")
    ] = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Score the posts in a file, and write every row with its score and verdict added.

    If it is interrupted, the same command continues. Several copies of the command share the work between them. With
    '-' as both the file and the output, it scores JSON Lines from stdin to stdout as they arrive.

    Example:
      mtlhate predict runs/open/model posts.csv -o scored.csv
      mtlhate predict runs/open/model - -o - --remove-at 0.9 < posts.jsonl
    """
    is_pipe = PIPE in (*files, output)
    if is_pipe and (files, output) != ([PIPE], PIPE):
        raise ConfigError("A pipe takes JSON Lines in and out, as in: predict MODEL - -o - < in.jsonl > out.jsonl")
    if is_pipe and (encoding != "utf-8" or quoted is not None or not header or sheet):
        raise ConfigError("A pipe takes JSON Lines in UTF-8. --encoding, --quoted, --no-header and --sheet need files.")

    from mtlhate.scoring.spreading import devices_named

    settings: dict[str, Any] = {
        "text_column": text_column,
        "context_column": context_column,
        "heads": heads,
        "verdict": verdict,
        "policy": policy,
        "remove_at": remove_at,
        "review_at": review_at,
        "precision": precision,
        "trust_code": trust_code,
    }
    if is_pipe:
        _score_pipe(model, device=devices_named(device)[0], **settings)
        return

    from mtlhate import score_file

    source = files if len(files) > 1 else files[0]
    score_file(
        model, source, output, device=device, encoding=encoding, quoted=quoted, header=header, sheet=sheet, **settings
    )


def _score_pipe(model: str, **settings: Any) -> None:
    """Score stdin to stdout. A reader that has had enough, such as `head`, ends it quietly."""
    from mtlhate import score_stream

    source, output = cast(BufferedIOBase, sys.stdin.buffer), cast(BufferedIOBase, sys.stdout.buffer)
    try:
        score_stream(model, source, output, **settings)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())  # Python flushes once more as it exits


def adapt(
    model: options.Model,
    file: Annotated[Path, Argument(metavar="FILE", help="Posts with the labels that you gave them.")],
    output: options.NewFolder,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    problematic: options.Problematic = None,
    harmless: options.Harmless = None,
    min_precision: Annotated[
        float | None,
        Option(min=0, max=1, help="Choose the threshold so that the precision is at least this, such as 0.9."),
    ] = None,
    min_recall: Annotated[
        float | None,
        Option(min=0, max=1, help="Choose the threshold so that the recall is at least this, such as 0.9."),
    ] = None,
    as_json: options.AsJson = False,
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Fit a model to your own moderation decisions, from about a hundred labelled posts or more.

    Example:
      mtlhate adapt runs/open/model reviewed.csv -o models/ours --problematic remove
      mtlhate adapt runs/open/model reviewed.csv -o models/strict --problematic remove --min-precision 0.9
    """
    from mtlhate import adapt

    metrics = adapt(
        model,
        file,
        output,
        text_column=text_column,
        label_column=label_column,
        problematic=problematic or (),
        harmless=harmless or (),
        min_precision=min_precision,
        min_recall=min_recall,
        device=device,
        trust_code=trust_code,
        encoding=encoding,
        quoted=quoted,
        header=header,
        sheet=sheet,
    )
    (print_json if as_json else print_adaptation)(metrics)


def export(
    model: options.Model,
    output: options.NewFolder,
    format: Annotated[str, Option(help="The library to export for: onnx or transformers.")] = "onnx",
    verdict: options.Verdict = None,
    policy: options.Policy = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Write a model in a form that ONNX Runtime or Transformers can run without mtlhate.

    The folder also holds the tokenizer, the thresholds, and some posts with their expected scores.

    Example:
      mtlhate export runs/open/model -o exported
      mtlhate export runs/open/model -o exported --format transformers
    """
    from mtlhate import export

    export(model, output, format=format, verdict=verdict, policy=policy or (), trust_code=trust_code)
    log.info("Wrote %s", output)
