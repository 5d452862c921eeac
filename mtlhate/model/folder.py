"""A trained model, and the folder that holds it. docs/formats.md describes the files."""

import shutil
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from mtlhate.config import DatasetConfig, components
from mtlhate.data.readability import is_unreadable
from mtlhate.data.saved import FORMAT, MANIFEST, SEEN, TOKENIZER, SavedModel
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.files import atomic, read_json, write_json
from mtlhate.hub import quietly
from mtlhate.model.bare import load_bare
from mtlhate.model.encoder import Encoder
from mtlhate.model.exits import Exits
from mtlhate.model.fast.frozen import Ranges
from mtlhate.model.heads import Heads
from mtlhate.model.pretrained import load_model
from mtlhate.model.sharing import without_local_paths
from mtlhate.tasks.base import Task, code_of
from mtlhate.tasks.calibration import Calibration
from mtlhate.tasks.categories import HEAD, Categories
from mtlhate.tasks.verdicts import Logits

CARD, HEADS, RANGES, OBJECTIVE = "README.md", "heads.safetensors", "ranges.safetensors", "objective.safetensors"
EXAMPLES, EXITS = "examples.safetensors", "exits.safetensors"
SOURCES = "sources.json"  # lies in the run folder, beside the model folder


@dataclass
class Model:
    """Everything that a model folder holds."""

    encoder: Encoder
    heads: Heads
    tokenizer: Tokenizer
    verdicts: dict[str, Calibration]  # the first is the default; there is none where every task is auxiliary
    seen: np.ndarray  # the `copies.traces` of the posts that training or validation used
    training: dict[str, Any]  # the seed, the pretrained encoder's name (from format 2), and each dataset's settings
    ranges: Ranges = field(default_factory=dict)
    precisions: dict[str, dict[str, Any]] = field(default_factory=dict)  # by verdict; see scoring/quantization.py
    exits: Exits | None = None  # only if they passed their check
    early_exit: dict[str, Any] = field(default_factory=dict)  # that check; see training/early_exit.py
    card: str = ""
    objective: dict[str, Tensor] = field(default_factory=dict)  # what the losses and the task weighting have learned
    examples: dict[str, np.ndarray] = field(default_factory=dict)  # what `adapt` was given; see training/examples.py

    def __post_init__(self) -> None:
        self.encoder.separator = self.tokenizer.separator if self.heads.reads_context else None

    @property
    def datasets(self) -> dict[str, DatasetConfig]:
        """The settings that each dataset was trained with. The only task that they can name is the loaded one."""
        loaded = {task.name: code_of(task.to_dict())[0] for task in self.heads.tasks}
        stored = {name: DatasetConfig(**settings) for name, settings in self.training["datasets"].items()}
        return {
            name: replace(entry, task=entry.task and loaded[name]) for name, entry in stored.items() if name in loaded
        }

    def cannot_read(self, text: str, cleaned: str | None = None) -> bool:
        """Whether a post is `unreadable`. Giving its `cleaned` form spares cleaning it again."""
        cleaned = self.tokenizer.clean(text) if cleaned is None else cleaned
        return is_unreadable(text, cleaned, self.tokenizer, self.training.get("languages"))

    def set_policy(self, categories: list[str]) -> None:
        """Make the default verdict that a post is in one of these categories."""
        shared = self.heads.categories
        measured_for = set(shared.policy), self.verdicts.get("policy")
        shared.policy = categories
        shared.check_policy()
        if measured_for != (set(categories), shared.policy_calibration()):
            self.forget_checks("policy")
        others = {name: calibration for name, calibration in self.verdicts.items() if name != "policy"}
        self.verdicts = {"policy": shared.policy_calibration(), **others}

    def forget_checks(self, verdict: str) -> None:
        """Drop the lower precisions and the early exits that were approved for a verdict which has since changed."""
        self.precisions.pop(verdict, None)
        if self.early_exit.get("verdict") == verdict:
            self.exits, self.early_exit = None, {}

    def thresholds(self, verdict: str) -> dict[str, float]:
        """Return the threshold of each decision that a prediction shows: the verdict, and then each category."""
        return {name: calibration.threshold for name, calibration in self._decisions(verdict).items()}

    def decision_log_odds(self, logits: Logits, verdict: str, shift: float = 0.0) -> Tensor:
        """Return the calibrated log-odds of those decisions, as [windows, decisions]."""
        categories = self.heads.categories
        by_category = dict(zip(categories.calibrations, logits[HEAD].T + shift, strict=True)) if HEAD in logits else {}
        raw = by_category | {"problematic": self.heads.log_odds(logits, verdict, shift)}
        return torch.stack([own.slope * raw[name] + own.intercept for name, own in self._decisions(verdict).items()], 1)

    def is_flagged(self, logits: Logits, verdict: str) -> np.ndarray:
        """Mark the windows that are problematic, or in some category."""
        scores = self.decision_log_odds(logits, verdict).detach().cpu().double().sigmoid().numpy()
        return np.logical_or.reduce(scores >= np.array(list(self.thresholds(verdict).values())), axis=1)

    def _decisions(self, verdict: str) -> dict[str, Calibration]:
        categories = self.heads.categories
        return {"problematic": self.verdicts[verdict]} | {
            name: categories.calibrations[name] for name in categories.names
        }

    def scores(self, logits: Logits, verdict: str, shift: float = 0.0) -> np.ndarray:
        """Return a verdict's calibrated score for each window."""
        log_odds = self.heads.log_odds(logits, verdict, shift)
        return self.verdicts[verdict].score(log_odds.detach().cpu().double()).numpy()

    def too_close(self, logits: Logits, verdict: str, margin: float, others: Sequence[float] = ()) -> np.ndarray:
        """Mark the windows where an error of `margin` in the logits could tip a decision, or pass one of `others`."""
        low, high = (
            self.decision_log_odds(logits, verdict, shift).detach().cpu().double().sigmoid().numpy()
            for shift in (-margin, margin)
        )
        thresholds = np.array([*self.thresholds(verdict).values(), *others])
        columns = [*range(low.shape[1]), *[0] * len(others)]  # the others are on the verdict's score
        return np.logical_or.reduce((low[:, columns] < thresholds) & (high[:, columns] >= thresholds), axis=1)

    def manifest(self) -> dict[str, Any]:
        """Return what describes the model besides its weights."""
        return {
            "format": FORMAT,
            "cleaning": self.tokenizer.clean.rules,
            "key_version": self.tokenizer.clean.key_version,
            "window": self.tokenizer.window,
            "sentence_ends": self.tokenizer.sentence_ends,
            "pooling": self.encoder.pooling,
            "head_layers": self.heads.layers,
            "head_width": self.heads.width,
            "datasets": [task.to_dict() for task in self.heads.tasks],
            "verdicts": {name: asdict(calibration) for name, calibration in self.verdicts.items()},
            "categories": self.heads.categories.to_dict(),
            "precisions": self.precisions,
            "early_exit": self.early_exit,
            "training": without_local_paths(self.training),
        }

    def save(self, folder: Path) -> None:
        """Write the model as a new folder, whole or not at all."""
        with atomic(folder) as draft, quietly():
            try:
                self.encoder.model.save_pretrained(draft / "encoder")
                safetensors.torch.save_model(self.heads, str(draft / HEADS))
                safetensors.torch.save_file(self.ranges, draft / RANGES)
                safetensors.torch.save_file(self.objective, draft / OBJECTIVE)
                safetensors.numpy.save_file({"keys": self.seen}, draft / SEEN)
                if self.examples:
                    safetensors.numpy.save_file(self.examples, draft / EXAMPLES)
                if self.exits:
                    safetensors.torch.save_model(self.exits, str(draft / EXITS))
            except SafetensorError as error:
                raise OSError(str(error)) from error
            (draft / TOKENIZER).write_text(self.tokenizer.definition, encoding="utf-8")
            (draft / CARD).write_text(self.card, encoding="utf-8")
            manifest = self.manifest()
            for task in manifest["datasets"]:
                _copy_code(task, draft)
            write_json(draft / MANIFEST, manifest)

    @classmethod
    def load(
        cls, folder: str | Path, trust_code: bool = False, dropout: float | None = None, bare: bool = False
    ) -> "Model":
        """Load a model folder, or the one in a run folder. Code that it names runs only with `trust_code`.

        With `bare`, the encoder is a `BareEncoder` where it can be.
        """
        saved = SavedModel(folder)
        folder, manifest = saved.folder, saved.manifest
        with saved.reading():
            if not trust_code:
                components.refuse_code([code for task in manifest["datasets"] for code in code_of(task)], folder)
            tasks = [Task.from_dict(_locate_code(task, folder)) for task in manifest["datasets"]]
            tokenizer, pooling = saved.tokenizer(), manifest["pooling"]
            source = (folder / "encoder").resolve(strict=True)
            quick = load_bare(source, pooling, tokenizer.window) if bare else None
            encoder = quick or Encoder(load_model(str(source), pooling, dropout), pooling, tokenizer.window)
            verdicts = {name: Calibration(**values) for name, values in manifest["verdicts"].items()}
            categories = Categories.from_dict(manifest["categories"]) if manifest["format"] >= 3 else None
            sizes = encoder.width, manifest["head_layers"], manifest["head_width"]
            heads = Heads(tasks, list(verdicts), *sizes, categories)
            safetensors.torch.load_model(heads, folder / HEADS)
            model = cls(encoder, heads.eval(), tokenizer, verdicts, saved.seen(), _training_record(saved))
            model.ranges, model.precisions = safetensors.torch.load_file(folder / RANGES), manifest["precisions"]
            if (folder / CARD).exists():
                model.card = (folder / CARD).read_text(encoding="utf-8", errors="replace")
            if manifest["format"] >= 3:
                model.objective = safetensors.torch.load_file(folder / OBJECTIVE)
            if (folder / EXAMPLES).exists():
                model.examples = safetensors.numpy.load_file(folder / EXAMPLES)
            model.early_exit = manifest.get("early_exit", {})
            if model.early_exit.get("passed"):
                model.exits = Exits(encoder).requires_grad_(False)
                safetensors.torch.load_model(model.exits, folder / EXITS)
            return model


def is_whole(folder: Path) -> bool:
    """Return whether a folder has the files without which no model opens."""
    files = (MANIFEST, TOKENIZER, SEEN, HEADS, RANGES, "encoder/config.json", "encoder/*.safetensors")
    return all(any(folder.glob(pattern)) for pattern in files)


def _training_record(saved: SavedModel) -> dict[str, Any]:
    """A model that still lies in its run folder gets its local paths back from there."""
    stored, sources = saved.manifest["training"], saved.folder.resolve().parent / SOURCES
    if saved.folder.resolve().name == "model" and sources.is_file():
        complete = read_json(sources)
        return complete if without_local_paths(complete) == stored else stored
    return stored


def _class_paths(task: dict[str, Any]) -> list[tuple[dict[str, Any], str]]:
    """The places where a saved task names a class, each as a mapping and its key."""
    places = [(task, "task"), (task.get("head") or {}, "class_path")]
    return [(holder, key) for holder, key in places if key in holder]


def _copy_code(task: dict[str, Any], folder: Path) -> None:
    """Copy the files of classes named as `file.py:Class` into the model folder, so that it opens anywhere."""
    for holder, key in _class_paths(task):
        if file := components.file_of(holder[key]):
            copy = Path("code", f"{task['name']}-{'task' if key == 'task' else 'head'}.py")
            (folder / "code").mkdir(exist_ok=True)
            shutil.copyfile(file, folder / copy)
            holder[key] = f"{copy.as_posix()}:{holder[key].rpartition(':')[2]}"


def _locate_code(task: dict[str, Any], folder: Path) -> dict[str, Any]:
    for holder, key in _class_paths(task):
        if components.file_of(holder[key]):
            holder[key] = str(folder.resolve() / holder[key])
    return task
