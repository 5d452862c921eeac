"""A trained model, and the folder that holds it. docs/formats.md describes the files."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from safetensors import SafetensorError
from torch import Tensor

from mtlhate.config import DatasetConfig
from mtlhate.data.labels import Task
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ModelError, MtlhateError, first_line, is_out_of_memory
from mtlhate.files import atomic, read_json, write_json
from mtlhate.model.encoder import Encoder
from mtlhate.model.fast.frozen import Ranges
from mtlhate.model.heads import Heads, Logits
from mtlhate.model.pretrained import load_model, quietly

FORMAT = 2
MANIFEST, CARD = "detector.json", "README.md"


@dataclass
class Calibration:
    """From a verdict's log-odds to a probability, and the probability from which a post is flagged."""

    slope: float = 1.0
    intercept: float = 0.0
    threshold: float = 0.5

    def score(self, log_odds: Tensor) -> Tensor:
        return torch.sigmoid(self.slope * log_odds + self.intercept)


@dataclass
class Model:
    encoder: Encoder
    heads: Heads
    tokenizer: Tokenizer
    verdicts: dict[str, Calibration]  # the first is the default
    seen: np.ndarray  # keys of the posts that training or validation used
    training: dict[str, Any]  # the seed, the pretrained encoder's name (from format 2), and each dataset's settings
    ranges: Ranges = field(default_factory=dict)
    precisions: dict[str, dict[str, Any]] = field(default_factory=dict)  # by verdict; see scoring/quantization.py
    card: str = ""

    @property
    def datasets(self) -> dict[str, DatasetConfig]:
        """The settings that each dataset was trained with."""
        return {name: DatasetConfig(**settings) for name, settings in self.training["datasets"].items()}

    def scores(self, logits: Logits, verdict: str, shift: float = 0.0) -> np.ndarray:
        """Of each window."""
        return self.verdicts[verdict].score(self.heads.log_odds(logits, verdict, shift).cpu().double()).numpy()

    def too_close(self, logits: Logits, verdict: str, margin: float) -> np.ndarray:
        """The windows whose verdict an error of `margin` in the logits could tip."""
        low, high = (self.scores(logits, verdict, shift) for shift in (-margin, margin))
        return (low < self.verdicts[verdict].threshold) & (high >= self.verdicts[verdict].threshold)

    def manifest(self) -> dict[str, Any]:
        return {
            "format": FORMAT,
            "cleaning": self.tokenizer.clean.rules,
            "window": self.tokenizer.window,
            "pooling": self.encoder.pooling,
            "head_layers": self.heads.layers,
            "head_width": self.heads.width,
            "datasets": [asdict(task) for task in self.heads.tasks],
            "verdicts": {name: asdict(calibration) for name, calibration in self.verdicts.items()},
            "precisions": self.precisions,
            "training": self.training,
        }

    def save(self, folder: Path) -> None:
        with atomic(folder) as draft, quietly():
            try:
                self.encoder.model.save_pretrained(draft / "encoder")
                safetensors.torch.save_file(self.heads.state_dict(), draft / "heads.safetensors")
                safetensors.torch.save_file(self.ranges, draft / "ranges.safetensors")
                safetensors.numpy.save_file({"keys": self.seen}, draft / "seen.safetensors")
            except SafetensorError as error:
                raise OSError(str(error)) from error
            (draft / "tokenizer.json").write_text(self.tokenizer.definition, encoding="utf-8")
            (draft / CARD).write_text(self.card, encoding="utf-8")
            write_json(draft / MANIFEST, self.manifest())

    @classmethod
    def load(cls, folder: Path) -> "Model":
        """From a model folder, or from the run folder that holds one."""
        folder = locate(folder)
        try:
            manifest = read_json(folder / MANIFEST)
            if manifest["format"] > FORMAT:
                raise ModelError(f"{folder} has model format {manifest['format']}: upgrade mtlhate to open it.")
            window, pooling = manifest["window"], manifest["pooling"]
            tokenizer = Tokenizer((folder / "tokenizer.json").read_text(encoding="utf-8"), manifest["cleaning"], window)
            encoder = Encoder(load_model(str((folder / "encoder").resolve(strict=True)), pooling), pooling, window)
            verdicts = {name: Calibration(**values) for name, values in manifest["verdicts"].items()}
            tasks = [Task(**task) for task in manifest["datasets"]]
            heads = Heads(tasks, list(verdicts), encoder.width, manifest["head_layers"], manifest["head_width"])
            heads.load_state_dict(safetensors.torch.load_file(folder / "heads.safetensors"))
            ranges = safetensors.torch.load_file(folder / "ranges.safetensors")
            seen = safetensors.numpy.load_file(folder / "seen.safetensors")["keys"]
            card = (folder / CARD).read_text(encoding="utf-8", errors="replace") if (folder / CARD).exists() else ""
            training, precisions = manifest["training"], manifest["precisions"]
            return cls(encoder, heads, tokenizer, verdicts, seen, training, ranges, precisions, card)
        except MtlhateError:
            raise
        except Exception as error:  # `tokenizers` raises the bare class
            if is_out_of_memory(error):
                raise
            raise ModelError(f"The model in {folder} is damaged: {first_line(error)}") from error


def locate(folder: Path) -> Path:
    for candidate in (folder, folder / "model"):
        if (candidate / MANIFEST).is_file():
            return candidate
    raise ModelError(f"{folder} is not a model folder: it has no {MANIFEST}.")
