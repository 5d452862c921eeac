"""A pretrained model that labels posts without any training."""

import math
from collections.abc import Iterable, Iterator

import numpy as np
import pandas as pd
import torch

from mtlhate.console import log, progress
from mtlhate.data.cleaning import CLEANINGS, Cleaner
from mtlhate.errors import ModelError
from mtlhate.model.fast.hardware import without_cudnn_attention
from mtlhate.research.zeroshot.label_embedding import LabelEmbedding
from mtlhate.research.zeroshot.likelihood import AnswerLikelihood
from mtlhate.research.zeroshot.pretrained import is_encoder, load_language_model
from mtlhate.research.zeroshot.questions import Question
from mtlhate.scoring.detector import CHUNK, warn_of_unreadable
from mtlhate.scoring.outputs import as_text

CPU_BATCH_TOKENS = 2048
GPU_BATCH_TOKENS = 16_384
CLEAN = Cleaner(CLEANINGS["light"])


class ZeroShot:
    """Labels posts by prompting a language model, or by comparing an encoder's embeddings.

    Args:
        name: A hub id, a folder or a preset.
        question: What the model is asked, with its labels.
        device: Where the model runs: auto, cpu, cuda or cuda:N.
        precision: The number format: auto, fp32, bf16 or fp16.
        trust_remote_code: Whether to run code that comes with the model.
    """

    @torch.inference_mode()
    def __init__(
        self,
        name: str,
        question: Question,
        device: str = "auto",
        precision: str = "auto",
        trust_remote_code: bool = False,
    ) -> None:
        model, tokenizer = load_language_model(name, device, precision, trust_remote_code)
        method = LabelEmbedding if is_encoder(model.config) else AnswerLikelihood
        with without_cudnn_attention():
            self.method = method(model, tokenizer, question)
        self.question = question
        self._batch_tokens = GPU_BATCH_TOKENS if model.device.type == "cuda" else CPU_BATCH_TOKENS

    def predict(self, texts: Iterable[str | None], batch_size: int | None = None) -> pd.DataFrame:
        """Return a row for each text: its label, each label's score, and whether it is shortened or unreadable.

        An empty text gets no label and no scores.
        """
        frame = self.method.frame
        raw = [as_text(text, row) for row, text in enumerate(texts, 1)]
        inverse, distinct = pd.factorize(np.array([CLEAN(text) for text in raw], object))
        scores, lengths = self._score_texts(distinct.tolist(), batch_size)
        scores, lengths = scores[inverse], lengths[inverse]

        labels = np.array(list(self.question.labels), object)
        predictions = pd.DataFrame(scores, columns=[f"zeroshot_{self.method.score_name}_{label}" for label in labels])
        predictions.insert(0, "zeroshot_label", np.where(lengths > 0, labels[scores.argmax(axis=1)], np.array(None)))
        predictions["shortened"] = lengths > frame.max_post_tokens
        predictions["unreadable"] = np.fromiter(map(frame.alphabet.cannot_read, raw), bool, len(raw))
        if shortened := int(predictions["shortened"].sum()):
            log.warning("%d posts were cut to their first %d tokens.", shortened, frame.max_post_tokens)
        warn_of_unreadable(int(predictions["unreadable"].sum()))
        return predictions

    def _score_texts(self, texts: list[str], batch_size: int | None) -> tuple[np.ndarray, np.ndarray]:
        """Return the scores by text and label, and each text's whole length in tokens."""
        frame = self.method.frame
        scores = np.full((len(texts), len(self.question.labels)), np.nan)
        lengths = np.zeros(len(texts), int)
        with progress() as bars:
            bar = bars.add_task("Scoring", total=len(texts))
            for start in range(0, len(texts), CHUNK):
                posts = frame.encode_posts(texts[start : start + CHUNK])
                lengths[start : start + CHUNK] = [len(post) for post in posts]
                posts = [post[: frame.max_post_tokens] for post in posts]
                for rows in self._batches(posts, batch_size):
                    scores[start + rows] = self._score_batch([posts[row] for row in rows])
                    bars.advance(bar, len(rows))
        return scores, lengths

    def _batches(self, posts: list[list[int]], batch_size: int | None) -> Iterator[np.ndarray]:
        """Yield the rows of each batch. Its posts have one length, so that nothing is ever padded."""
        frame_length = len(self.method.frame.prefix) + len(self.method.frame.suffix)
        lengths = np.array([len(post) for post in posts])
        for length in np.unique(lengths[lengths > 0]).tolist():
            rows = np.flatnonzero(lengths == length)
            size = batch_size or max(self._batch_tokens // (length + frame_length), 1)
            yield from np.array_split(rows, math.ceil(len(rows) / size))

    @torch.inference_mode()
    def _score_batch(self, posts: list[list[int]]) -> np.ndarray:
        try:
            with without_cudnn_attention():
                scores = self.method(posts).cpu().numpy()
        except torch.OutOfMemoryError as error:
            raise ModelError(f"Out of memory with {len(posts)} posts at once. Lower --batch-size.") from error
        if not np.isfinite(scores).all():
            raise ModelError("This model's numbers overflow, as some models' do in fp16. Use --precision fp32.")
        return scores
