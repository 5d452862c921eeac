"""From a teacher to a saved student, with its speed and how well the two agree."""

import math
import signal
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
from more_itertools import chunked
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch.utils.data import DataLoader

from mtlhate.config import Config
from mtlhate.console import log, progress, stage
from mtlhate.data.posts import cut_to_the_limit, open_posts
from mtlhate.errors import ConfigError, DataError, Interrupted
from mtlhate.files import as_path, require_vacant
from mtlhate.model.fast.frozen import measure_ranges
from mtlhate.model.folder import Model
from mtlhate.scoring import quantization
from mtlhate.scoring.detector import Detector
from mtlhate.tables import TableOptions
from mtlhate.tasks.verdicts import Logits
from mtlhate.training.card import distilled_card
from mtlhate.training.distillation.posts import paired_windows, training_posts, with_variants
from mtlhate.training.distillation.student import Imitation, build_student
from mtlhate.training.early_exit import TRAINING_POSTS, VALIDATION_POSTS, fit_exits
from mtlhate.training.epochs import MAX_EPOCHS
from mtlhate.training.launch import Launch
from mtlhate.training.postprocessing import RANGE_POSTS, measure_precisions
from mtlhate.training.trainer import build_trainer, quiet_lightning

MIN_POSTS, MAX_POSTS = 100, 2_000_000
HELD_OUT = VALIDATION_POSTS  # or a tenth of all posts, if that is fewer
TIMED_POSTS = 1024
BATCH_SIZE, EPOCHS, MIN_STEPS = 64, 3, 1000
CHUNK = 1024
LEAST_KAPPA = 0.7  # of the student's verdicts against the teacher's
type Posts = str | Path | pd.DataFrame


def distill(
    model_folder: str | Path,
    files: Posts | Sequence[Posts],
    output: str | Path,
    *,
    encoder: str | None = None,
    layers: int | None = None,
    epochs: int | None = None,
    corpora: bool = True,
    text_column: str | None = None,
    data_dir: str | Path | None = None,
    seed: int = 0,
    device: str = "auto",
    trust_code: bool = False,
    **table_options: Any,
) -> dict[str, Any]:
    """Train a smaller model to give a model's outputs, write it, and return its speed and its agreement.

    The student has every head, category and threshold of its teacher.

    Args:
        model_folder: The teacher: a model folder, the run folder that holds one, or a hub id.
        files: Files or DataFrames of your own posts, which need no labels. The list may be empty.
        output: A new folder for the student.
        encoder: The pretrained encoder that the student starts from. The default is MiniLM for a larger English
            teacher, and otherwise the teacher's own.
        layers: How many of that encoder's lowest layers the student keeps. By default it keeps all layers of a
            pretrained encoder, and a sixth of the teacher's own.
        epochs: The number of passes over the posts. The default is 3, or more where there are few posts.
        corpora: Whether the student also learns from the posts that the teacher trained on.
        text_column: The column with the posts, if it has no usual name.
        data_dir: The folder in which the built-in corpora lie.
        seed: The seed of the held-out posts, the order and the new weights.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust_code: Whether to run the code of a custom dataset, task or head.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Example:
        >>> distill("runs/open/model", ["posts.csv"], "models/small")["speed_up"]
    """
    require_vacant(output := as_path(output))
    if epochs is not None and epochs < 1:
        raise ConfigError("Distilling needs at least one epoch.")
    teacher = Detector.load(model_folder, device=device, trust_code=trust_code)
    teacher.require_verdict()
    torch.manual_seed(seed)
    student = build_student(teacher.model, encoder, layers)

    texts = _own_posts(files, text_column, TableOptions(**table_options), teacher.model)
    if corpora:
        texts += training_posts(teacher.model, data_dir, trust_code)
    rng = np.random.default_rng(seed)
    held_out, texts = _split(texts, rng)
    log.info(f"The student learns from {len(texts):,} posts, and {len(held_out):,} are held out.")
    windows, targets = _examples(with_variants(texts, rng), teacher, student)
    module, target = Imitation(student, windows, targets), teacher.model.encoder.device
    _fit(module, epochs, target, seed)

    module.eval().to(target)
    student.ranges = measure_ranges(student.encoder, windows[:RANGE_POSTS])
    unseen = [student.tokenizer.first_window(ids) for ids in student.tokenizer(held_out)]
    measure_precisions(student, unseen[: quantization.POSTS])
    fit_exits(student, windows[:TRAINING_POSTS], unseen)
    module.to(target)  # those two end on the CPU
    result = {"posts": len(texts), **_compare(teacher, Detector(student), held_out)}
    _warn_if_poor(**result["agreement"]["problematic"])
    student.card = distilled_card(student, teacher.model.card, result)
    module.cpu()
    student.save(output)
    return result


def _own_posts(files: Posts | Sequence[Posts], column: str | None, options: TableOptions, teacher: Model) -> list[str]:
    texts: list[str] = []
    for file in [files] if isinstance(files, str | Path | pd.DataFrame) else files:
        table = open_posts(file, {"text": column}, options, teacher.datasets.values())
        posts = table.read({"text": table.names[0]})["text"]
        if len(texts) + len(posts) > MAX_POSTS:
            raise DataError(f"Distilling takes at most {MAX_POSTS:,} posts of your own. Give it a sample of them.")
        texts += cut_to_the_limit(posts).tolist()
    return texts


def _split(texts: list[str], rng: np.random.Generator) -> tuple[list[str], list[str]]:
    """Shuffle the distinct posts, and return those that are held out and the rest."""
    distinct = list(dict.fromkeys(filter(str.strip, texts)))
    if len(distinct) < MIN_POSTS:
        raise DataError(
            f"Distilling needs at least {MIN_POSTS} different posts, and works best with 100,000, but there are "
            f"{len(distinct)}. Name more files of posts, or add the teacher's corpora: leave out --no-corpora, and "
            "name their folder with --data-dir."
        )
    shuffled = [distinct[post] for post in rng.permutation(len(distinct))]
    count = min(HELD_OUT, len(shuffled) // 10)
    return shuffled[:count], shuffled[count:]


def _examples(texts: list[str], teacher: Detector, student: Model) -> tuple[list[np.ndarray], Logits]:
    """The student's windows of these posts, and the teacher's logits for each."""
    windows, parts = [], []
    with progress() as bars:
        bar = bars.add_task("Asking the teacher", total=len(texts))
        for chunk in chunked(texts, CHUNK):
            teachers, students = paired_windows(chunk, teacher.model.tokenizer, student.tokenizer)
            windows += students
            parts.append(teacher.logits(teachers))
            bars.advance(bar, len(chunk))
    return windows, {head: torch.cat([part[head].cpu() for part in parts]) for head in parts[0]}


def _fit(module: Imitation, epochs: int | None, device: torch.device, seed: int) -> None:
    examples: Any = range(len(module.windows))
    loader = DataLoader(examples, BATCH_SIZE, shuffle=True, collate_fn=list, generator=torch.manual_seed(seed))
    epochs = epochs or min(max(EPOCHS, math.ceil(MIN_STEPS / len(loader))), MAX_EPOCHS)
    log.info(f"Training the student for {epochs * len(loader):,} steps")
    config = Config(trainer={"max_epochs": epochs, "enable_checkpointing": False})
    devices = [device.index or 0] if device.type == "cuda" else 1
    launch = Launch("a student trains on one device", {"devices": devices}, LightningEnvironment())
    try:
        with quiet_lightning():
            build_trainer(config, [], len(loader), device, launch).fit(module, loader)
    except SIGTERMException:  # left alone, it would exit with status 0
        raise Interrupted("Stopped. No student was saved.", signal.SIGTERM) from None


@stage("Comparing the student with its teacher")
def _compare(teacher: Detector, student: Detector, texts: list[str]) -> dict[str, Any]:
    expected, scored = (detector.score(detector.prepare(texts)) for detector in (teacher, student))
    thresholds = {"problematic": teacher.threshold, **teacher.categories}
    agreement = {}
    for name, threshold in thresholds.items():
        teachers, students = expected[f"{name}_score"], scored[f"{name}_score"]
        agreement[name] = {
            "same_verdict": float(((teachers >= threshold) == (students >= threshold)).mean()),
            "teacher_flags": float((teachers >= threshold).mean()),
            "student_flags": float((students >= threshold).mean()),
            "mean_score_difference": float(np.abs(teachers - students).mean()),
        }
    slow, fast = (_posts_per_second(detector, texts[:TIMED_POSTS]) for detector in (teacher, student))
    speeds = {"teacher": slow, "student": fast}
    return {"held_out": len(texts), "agreement": agreement, "posts_per_second": speeds, "speed_up": fast / slow}


def _warn_if_poor(same_verdict: float, teacher_flags: float, student_flags: float, **_: float) -> None:
    """Where few posts are flagged, most verdicts agree by chance. Cohen's kappa allows for that."""
    by_chance = teacher_flags * student_flags + (1 - teacher_flags) * (1 - student_flags)
    if same_verdict - by_chance < LEAST_KAPPA * (1 - by_chance):
        log.warning(
            f"WARNING: The student imitates its teacher poorly. It gives the same verdict on {same_verdict:.0%} of the "
            f"held-out posts, where chance would give {by_chance:.0%}. Give it more posts, epochs or layers."
        )


def _posts_per_second(detector: Detector, texts: list[str]) -> float:
    """Time a detector that has scored before, since kernels are built and words are cached on first use."""
    start = time.perf_counter()
    detector.score(detector.prepare(texts))
    return len(texts) / (time.perf_counter() - start)
