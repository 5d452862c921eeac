"""A pretrained model that labels posts without any training."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
import torch

from mtlhate.console import log, progress
from mtlhate.data.cleaning import CLEANINGS, Cleaner
from mtlhate.errors import ModelError
from mtlhate.research.zeroshot import pretrained
from mtlhate.research.zeroshot.methods import LabelEmbedding, Likelihood
from mtlhate.research.zeroshot.questions import Question
from mtlhate.scoring.detector import CHUNK, as_text, warn_of_unreadable

CPU_TOKENS, GPU_TOKENS = 2048, 16_384  # in one batch
CLEAN = Cleaner(CLEANINGS["light"])


class ZeroShot:
    """A language model is prompted; an encoder compares embeddings."""

    @torch.inference_mode()
    def __init__(
        self, name: str, question: Question, device: str = "auto", precision: str = "auto", trust: bool = False
    ) -> None:
        model, tokenizer = pretrained.load(name, device, precision, trust)
        self.method = (LabelEmbedding if pretrained.is_encoder(model.config) else Likelihood)(
            model, tokenizer, question
        )
        self.question, self._tokens = question, GPU_TOKENS if model.device.type == "cuda" else CPU_TOKENS

    def predict(self, texts: Iterable[str | None], batch_size: int | None = None) -> pd.DataFrame:
        """A row for each text: its label, each label's score, and whether it was shortened or is unreadable."""
        frame, names = self.method.frame, list(self.question.labels)
        raw = [as_text(text, row) for row, text in enumerate(texts, 1)]
        places, distinct = pd.factorize(np.array([CLEAN(text) for text in raw], object))
        scores, lengths = np.full((len(distinct), len(names)), np.nan), np.zeros(len(distinct), int)
        with progress() as bars:
            bar = bars.add_task("Scoring", total=len(distinct))
            for start in range(0, len(distinct), CHUNK):
                posts = frame.posts(distinct[start : start + CHUNK].tolist(), self.method.lead)
                lengths[start : start + CHUNK] = list(map(len, posts))
                for batch in self._batches(np.minimum(lengths[start : start + CHUNK], frame.room), batch_size):
                    scores[start + batch] = self._score([posts[index][: frame.room] for index in batch])
                    bars.advance(bar, len(batch))
        chosen = np.array([*names, None])[np.where(lengths > 0, scores.argmax(1), -1)]
        columns = {"zeroshot_label": chosen}
        columns |= {
            f"zeroshot_{self.method.column}_{name}": values for name, values in zip(names, scores.T, strict=True)
        }
        result = pd.DataFrame({name: values[places] for name, values in columns.items()})
        result["shortened"] = (lengths > frame.room)[places]
        result["unreadable"] = np.fromiter(map(frame.alphabet.cannot_read, raw), bool, len(raw))
        if shortened := int(result["shortened"].sum()):
            log.warning("%d posts were cut to their first %d tokens.", shortened, frame.room)
        warn_of_unreadable(int(result["unreadable"].sum()))
        return result

    def _batches(self, lengths: np.ndarray, size: int | None) -> Iterable[np.ndarray]:
        frame = self.method.frame
        for length in np.unique(lengths[lengths > 0]):
            rows = np.flatnonzero(lengths == length)
            most = size or max(self._tokens // (length + len(frame.prefix) + len(frame.suffix)), 1)
            yield from np.array_split(rows, -(-len(rows) // most))

    @torch.inference_mode()
    def _score(self, posts: list[list[int]]) -> np.ndarray:
        try:
            return self.method(posts).cpu().numpy()
        except torch.OutOfMemoryError as error:
            raise ModelError(f"Out of memory with {len(posts)} posts at once. Lower --batch-size.") from error
