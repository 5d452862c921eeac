"""A model in a form that other tools run without mtlhate."""

from collections.abc import Sequence
from pathlib import Path

from mtlhate.console import log, stage
from mtlhate.errors import ConfigError, suggest
from mtlhate.extras import require
from mtlhate.files import as_path, atomic, require_vacant
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.portable.onnx_folder import write_onnx
from mtlhate.scoring.portable.transformers_folder import write_transformers
from mtlhate.tasks import labels

WRITERS = {"onnx": write_onnx, "transformers": write_transformers}


def export(
    model_folder: str | Path,
    output: str | Path,
    *,
    format: str = "onnx",
    verdict: str | None = None,
    policy: Sequence[str] = (),
    trust_code: bool = False,
) -> None:
    """Write a model with its tokenizer and test vectors. It is kept only if it gives the library's fp32 scores.

    Args:
        model_folder: A model folder, or the run folder that holds one.
        output: A new folder.
        format: `onnx`, or `transformers` for a folder that `pipeline("text-classification")` loads.
        verdict: Which of the model's verdicts gives the score. The default is its first.
        policy: The categories that make a post problematic, instead of the model's own verdict.
        trust_code: Whether to run the code of a custom task or head.

    Example:
        >>> export("runs/open/model", "exported", format="transformers")
    """
    if format not in WRITERS:
        raise ConfigError(f"There is no export format '{format}'. {suggest(format, WRITERS)}")
    if format == "onnx":
        require("onnx")
    require_vacant(output := as_path(output))
    detector = Detector.load(
        model_folder, device="cpu", verdict=verdict, policy=policy, precision="fp32", trust_code=trust_code
    )
    detector.require_verdict()
    with stage("Writing and checking the export"), atomic(output) as draft:
        draft.mkdir()
        WRITERS[format](detector, draft)
    if any(rule["rule"] == "respell" for rule in detector.model.tokenizer.clean.rules):
        log.info("Unlike mtlhate, the exported tokenizer.json does not undo disguised spellings such as 'f00l'.")
    if span_tasks := detector.model.heads.span_tasks:
        log.warning("The export leaves out the spans of %s.", labels.listing([task.name for task in span_tasks]))
    if detector.model.heads.reads_context:
        log.info("Unlike mtlhate, the export reads each post without its context.")
    if format == "transformers":
        window = detector.model.tokenizer.window
        log.info("Call the pipeline with truncation=True. It then reads the first %s tokens of a post.", window)
