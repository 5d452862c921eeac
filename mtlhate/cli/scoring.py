"""mtlhate predict, adapt and export"""

import os
import sys
from functools import partial
from io import BufferedIOBase
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

from mtlhate.cli import options
from mtlhate.cli.output import print_adaptation, print_json
from mtlhate.console import log
from mtlhate.errors import ConfigError

if TYPE_CHECKING:
    from mtlhate import Detector

PIPE = Path("-")


def predict(
    model: options.Model,
    files: Annotated[list[Path], Argument(metavar="FILE...", help="Tables, folders of parts or globs; - for stdin.")],
    output: Annotated[Path, Option("--output", "-o", help="A file, whose suffix sets the format; - for stdout.")],
    text_column: options.TextColumn = None,
    context_column: options.ContextColumn = None,
    heads: Annotated[bool, Option("--heads", help="Add each dataset's own label and probabilities.")] = False,
    verdict: options.Verdict = None,
    policy: options.Policy = None,
    remove_at: options.RemoveAt = None,
    review_at: options.ReviewAt = None,
    precision: options.Precision = "auto",
    device: Annotated[str, Option(help="cpu, cuda:N, a list with commas, or auto: every GPU, else the CPU.")] = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Score a file of posts. Run it again to continue, or several times at once to share the work.

    With '- -o -', it scores JSON Lines from stdin to stdout as they come.
    """
    is_pipe = PIPE in (*files, output)
    if is_pipe and (files, output) != ([PIPE], PIPE):
        raise ConfigError("A pipe takes JSON Lines in and out, as in: predict MODEL - -o - < in.jsonl > out.jsonl")
    if is_pipe and (encoding != "utf-8" or quoted is not None or not header or sheet):
        raise ConfigError("A pipe takes JSON Lines in UTF-8. --encoding, --quoted, --no-header and --sheet need files.")

    from mtlhate import Detector, score_file
    from mtlhate.scoring.spreading import devices_named

    first, *further = devices_named(device)
    load = partial(
        Detector.load,
        model,
        verdict=verdict,
        policy=policy or (),
        remove_at=remove_at,
        review_at=review_at,
        trust_code=trust_code,
        scoring_only=True,
    )
    detector = load(device=first, precision=precision)
    if is_pipe:
        _score_pipe(detector, text_column, context_column, heads)
        return
    source = files if len(files) > 1 else files[0]
    rows = score_file(
        detector,
        source,
        output,
        text_column=text_column,
        context_column=context_column,
        heads=heads,
        helpers=[partial(load, device=name, precision=detector.precision) for name in further],
        encoding=encoding,
        quoted=quoted,
        header=header,
        sheet=sheet,
    )
    rule = f"threshold {detector.threshold:.3f}" if detector.verdict else "no verdict"
    devices = ", ".join([str(detector.model.encoder.device), *further])
    arithmetic = f"{detector.precision} with early exit" if detector.exits_early and not heads else detector.precision
    log.info("Wrote %s rows to %s (%s on %s; %s)", f"{rows:,}", output, arithmetic, devices, rule)


def _score_pipe(detector: "Detector", text_column: str | None, context_column: str | None, heads: bool) -> None:
    """Score stdin to stdout. A reader that has had enough, such as `head`, ends it quietly."""
    from mtlhate import score_stream

    source, output = cast(BufferedIOBase, sys.stdin.buffer), cast(BufferedIOBase, sys.stdout.buffer)
    try:
        score_stream(detector, source, output, text_column=text_column, context_column=context_column, heads=heads)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())  # Python flushes once more as it exits


def adapt(
    model: options.Model,
    file: Annotated[Path, Argument(metavar="FILE", help="Posts labelled by your policy.")],
    output: options.NewFolder,
    text_column: options.TextColumn = None,
    label_column: options.LabelColumn = None,
    problematic: options.Problematic = None,
    harmless: options.Harmless = None,
    min_precision: Annotated[float | None, Option(min=0, max=1, help="Keep this precision, such as 0.9.")] = None,
    min_recall: Annotated[float | None, Option(min=0, max=1, help="Keep this recall, such as 0.9.")] = None,
    as_json: options.AsJson = False,
    device: options.Device = "auto",
    encoding: options.Encoding = "utf-8",
    quoted: options.Quoted = None,
    header: options.Header = True,
    sheet: options.Sheet = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Fit a model to a new policy from a hundred labelled posts or more."""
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
    format: Annotated[str, Option(help="onnx, or transformers for a folder that its pipeline loads.")] = "onnx",
    verdict: options.Verdict = None,
    policy: options.Policy = None,
    trust_code: options.TrustCode = False,
) -> None:
    """Write a model for ONNX Runtime or Transformers, with its tokenizer, thresholds and test vectors."""
    from mtlhate import export

    export(model, output, format=format, verdict=verdict, policy=policy or (), trust_code=trust_code)
    log.info("Wrote %s", output)
