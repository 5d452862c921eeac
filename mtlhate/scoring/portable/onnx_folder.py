"""A model as ONNX, with all that is needed to use it without mtlhate."""

import logging
import shutil
import warnings
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from mtlhate.data import respelling, windowing
from mtlhate.errors import ModelError, first_line
from mtlhate.files import write_json
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.portable.checks import (
    EMPTY_AND_LONG_POSTS,
    TEST_POSTS,
    random_batch,
    require_same_scores,
    write_test_vectors,
)
from mtlhate.scoring.portable.tokenizer_file import cleaning_tokenizer, plain_tokenizer
from mtlhate.tasks.base import Task
from mtlhate.tasks.categories import HEAD
from mtlhate.tasks.multilabel import MultiLabelTask
from mtlhate.tasks.single_label import SingleLabelTask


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
        return score, *(task.predict(logits[task.key]) for task in self.heads.post_tasks), *categories


def write_onnx(detector: Detector, folder: Path) -> None:
    """Write `model.onnx` and the files that prepare its input, and check the graph against the library."""
    import onnxruntime

    model = detector.model
    _write_graph(detector, folder / "model.onnx")
    session = onnxruntime.InferenceSession(folder / "model.onnx", providers=["CPUExecutionProvider"])
    names = [f"{label}_score" for label in ("problematic", *detector.categories)]
    require_same_scores(detector, lambda batch: np.stack(session.run(names, batch), axis=1))

    cleaning_tokenizer(model.tokenizer).save(str(folder / "tokenizer.json"), pretty=False)
    plain_tokenizer(model.tokenizer).save(str(folder / "plain-tokenizer.json"), pretty=False)
    write_test_vectors(detector, TEST_POSTS + EMPTY_AND_LONG_POSTS, folder)
    shutil.copyfile(respelling.__file__, folder / "respelling.py")
    shutil.copyfile(windowing.__file__, folder / "windowing.py")
    # The classes are not given by their paths, which may be local ones.
    tasks = [task.to_dict() | {"task": type(task).__name__, "head": None} for task in model.heads.post_tasks]
    facts = {"cleaning": model.tokenizer.clean.rules, "window": model.tokenizer.window, "datasets": tasks}
    framing = {"prefix": model.tokenizer.prefix.tolist(), "suffix": model.tokenizer.suffix.tolist()}
    verdicts = {"verdict": detector.verdict, "threshold": detector.threshold, "categories": detector.categories}
    cuts = {"stride": windowing.stride_for(model.tokenizer.room), "sentence_ends": model.tokenizer.sentence_ends}
    write_json(folder / "export.json", facts | framing | cuts | verdicts)


def _output_name(task: Task) -> str:
    return f"{task.name}_{'probabilities' if isinstance(task, SingleLabelTask | MultiLabelTask) else 'values'}"


def _write_graph(detector: Detector, path: Path) -> None:
    example = random_batch(detector.model, [7, 4, 5])[1]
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
                    *map(_output_name, detector.model.heads.post_tasks),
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
