"""A model as ONNX, with all that is needed to use it without mtlhate."""

import logging
import shutil
import warnings
from pathlib import Path

import numpy as np
import tokenizers
import torch
from torch import Tensor, nn

from mtlhate.data import respelling
from mtlhate.errors import ModelError, first_line
from mtlhate.extras import require
from mtlhate.files import as_path, atomic, require_vacant, write_json
from mtlhate.model.folder import Model
from mtlhate.scoring.detector import Detector
from mtlhate.tasks.base import Task
from mtlhate.tasks.categories import HEAD
from mtlhate.tasks.multilabel import MultiLabelTask
from mtlhate.tasks.single_label import SingleLabelTask

TOLERANCE = 1e-4


class Exported(nn.Module):
    """The graph to export: padded windows in, the score and each task's predictions out."""

    def __init__(self, detector: Detector) -> None:
        super().__init__()
        self.encoder, self.heads, self.verdict = detector.model.encoder, detector.model.heads, detector.verdict
        self.calibration = detector.model.verdicts[detector.verdict]

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> tuple[Tensor, ...]:
        logits = self.heads(self.encoder.padded(input_ids, attention_mask))
        score = self.calibration.score(self.heads.log_odds(logits, self.verdict))
        by_category = enumerate(self.heads.categories.calibrations.values())
        categories = [calibration.score(logits[HEAD][:, column]) for column, calibration in by_category]
        return score, *(task.predict(logits[task.key]) for task in self.heads.tasks), *categories


def export(
    model_folder: str | Path, output: str | Path, *, verdict: str | None = None, trust_code: bool = False
) -> None:
    """Write `model.onnx` and the files that prepare its input, once the graph has given the library's fp32 scores.

    Args:
        model_folder: A model folder, or the run folder that holds one.
        output: A new folder.
        verdict: Which of the model's verdicts gives the score. The default is its first.
        trust_code: Whether to run the code of a custom task or head.

    Example:
        >>> export("runs/open/model", "exported")
    """
    require("onnx")
    require_vacant(output := as_path(output))
    detector = Detector.load(model_folder, device="cpu", verdict=verdict, precision="fp32", trust_code=trust_code)
    detector.require_verdict()
    model = detector.model
    with atomic(output) as draft:
        draft.mkdir()
        _write_graph(detector, draft / "model.onnx")
        _verify(detector, draft / "model.onnx")
        tokenizer = tokenizers.Tokenizer.from_str(model.tokenizer.definition)
        tokenizer.no_truncation()
        tokenizer.no_padding()
        tokenizer.save(str(draft / "tokenizer.json"))
        shutil.copyfile(respelling.__file__, draft / "respelling.py")
        tasks = [task.to_dict() | {"task": type(task).__name__, "head": None} for task in model.heads.tasks]  # no paths
        facts = {"cleaning": model.tokenizer.clean.rules, "window": model.tokenizer.window, "datasets": tasks}
        framing = {"prefix": model.tokenizer.prefix.tolist(), "suffix": model.tokenizer.suffix.tolist()}
        verdicts = {"verdict": detector.verdict, "threshold": detector.threshold, "categories": detector.categories}
        write_json(draft / "export.json", facts | framing | {"stride": model.tokenizer.stride} | verdicts)


def _output_name(task: Task) -> str:
    return f"{task.name}_{'probabilities' if isinstance(task, SingleLabelTask | MultiLabelTask) else 'values'}"


def _probes(model: Model, lengths: list[int]) -> tuple[list[np.ndarray], dict[str, np.ndarray]]:
    """Random windows, and the same as a padded batch."""
    vocabulary = model.encoder.model.get_input_embeddings().num_embeddings
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    ids = np.random.default_rng(0).integers(vocabulary // 2, vocabulary * 3 // 4, mask.shape) * mask
    windows = [row[:length] for row, length in zip(ids, lengths, strict=True)]
    return windows, {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def _write_graph(detector: Detector, path: Path) -> None:
    example = _probes(detector.model, [7, 4, 5])[1]
    free = {0: "windows", 1: "tokens"}
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                Exported(detector).eval(),
                tuple(map(torch.from_numpy, example.values())),
                input_names=list(example),
                output_names=[
                    "problematic_score",
                    *map(_output_name, detector.model.heads.tasks),
                    *(f"{name}_score" for name in detector.model.heads.categories.calibrations),
                ],
                dynamic_shapes=(free, free),
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise ModelError(f"This encoder cannot be exported: {first_line(error.__cause__ or error)}") from error
    assert program
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    program.save(path, external_data=False)


def _verify(detector: Detector, path: Path) -> None:
    import onnxruntime

    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    for lengths in ([3], [detector.model.tokenizer.window, 6]):
        windows, batch = _probes(detector.model, lengths)
        difference = np.abs(
            session.run(["problematic_score"], batch)[0]
            - detector.model.scores(detector.logits(windows), detector.verdict)
        ).max()
        if not difference <= TOLERANCE:
            raise ModelError(f"The exported graph's scores are {difference:.2g} off the library's, so it was not kept.")
