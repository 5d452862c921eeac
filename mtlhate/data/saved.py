"""The parts of a saved model that concern data: its manifest, its tokenizer and the posts that it has seen."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from mtlhate import hub
from mtlhate.console import log
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ModelError, MtlhateError, first_line, is_out_of_memory
from mtlhate.files import as_path, read_json

FORMAT = 4
MANIFEST, TOKENIZER, SEEN = "detector.json", "tokenizer.json", "seen.safetensors"
MODEL_FILES = ["*.json", "*.safetensors", "README.md", "code/*.py"]  # so never a pickle; the code runs only if trusted


class SavedModel:
    """A model folder, given as itself, as the run folder that holds it, or as a hub id. See docs/formats.md."""

    def __init__(self, folder: str | Path) -> None:
        folder = _download(str(folder)) if hub.is_hub_id(folder) else as_path(folder)
        found = [candidate for candidate in (folder, folder / "model") if (candidate / MANIFEST).is_file()]
        if not found and (folder / "run.json").is_file():
            raise ModelError(f"The run in {folder} has no model yet. Run its 'train' command again to finish it.")
        if not found:
            raise ModelError(f"{folder} is not a model folder: it has no {MANIFEST}.")
        self.folder = found[0]
        with self.reading():
            self.manifest: dict[str, Any] = read_json(self.folder / MANIFEST)
            if (version := self.manifest["format"]) > FORMAT:
                raise ModelError(f"{self.folder} has model format {version}: upgrade mtlhate to open it.")

    def tokenizer(self) -> Tokenizer:
        """Load the tokenizer, with the model's own cleaning rules and window."""
        with self.reading():
            definition = (self.folder / TOKENIZER).read_text(encoding="utf-8")
            key_version = self.manifest.get("key_version", 1)  # formats 1 and 2 have no other
            sentence_ends = self.manifest.get("sentence_ends", [])  # nor formats 1 to 3 any of these
            return Tokenizer(definition, self.manifest["cleaning"], self.manifest["window"], key_version, sentence_ends)

    def seen(self) -> np.ndarray:
        """Load the keys of the posts that training or validation used."""
        with self.reading():
            return safetensors.numpy.load_file(self.folder / SEEN)["keys"]

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Report any failure inside the block as damage to this folder."""
        try:
            yield
        except MtlhateError:
            raise
        except Exception as error:  # `tokenizers` raises the bare class
            if is_out_of_memory(error):
                raise
            raise ModelError(f"The model in {self.folder} is damaged: {first_line(error)}") from error


def split_seed(training: dict[str, Any]) -> int:
    """Return the seed with which a model's datasets were split, given its record of training."""
    return training.get("split_seed", training["seed"])


def _download(hub_id: str) -> Path:
    log.info("There is no folder %s, so it is taken for an id on the Hugging Face hub.", hub_id)
    if not hub.has_file(hub_id, MANIFEST):
        raise ModelError(
            f"There is no folder {hub_id}, and no mtlhate model of that name was found on the Hugging Face hub or in "
            "its cache. A private model needs 'hf auth login'."
        )
    return hub.download(hub_id, MODEL_FILES)
