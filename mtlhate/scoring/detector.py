"""One object that loads a trained model and scores posts."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from mtlhate.console import log, progress
from mtlhate.data.cleaning import refuse_overlong
from mtlhate.errors import ConfigError, DataError, suggest
from mtlhate.files import as_path
from mtlhate.model.fast.frozen import FrozenEncoder, precisions
from mtlhate.model.fast.hardware import pick_device
from mtlhate.model.folder import Model
from mtlhate.model.heads import Logits, worst
from mtlhate.scoring.explanation import explain, head_of
from mtlhate.scoring.hierarchy import head_columns

CHUNK = 8192
LONG_JOB = 2000  # posts, from which a progress bar shows
Columns = dict[str, np.ndarray]


@dataclass
class Prepared:
    """Posts cleaned and tokenised, each distinct one once."""

    windows: list[np.ndarray]
    counts: np.ndarray  # of windows, for each distinct post
    places: np.ndarray  # of each post among the distinct ones; -1 for an empty post
    unreadable: np.ndarray  # for each post


class Detector:
    def __init__(self, model: Model, *, verdict: str | None = None, precision: str = "auto") -> None:
        self.model, self.verdict = model, verdict or next(iter(model.verdicts))
        if self.verdict not in model.verdicts:
            raise ConfigError(
                f"This model has no '{self.verdict}' verdict. {suggest(self.verdict, model.verdicts)} "
                "Training builds those in 'model.verdicts'."
            )
        native = precisions(model.encoder)
        if precision not in ("auto", *native):
            raise ConfigError(f"The precision '{precision}' is not available here. Choose from: {', '.join(native)}.")
        measured = model.precisions.get(self.verdict, {})
        proven = [name for name in native if measured.get(name, {}).get("passed")]
        self.precision = [*proven, "fp32"][0] if precision == "auto" else precision
        self._asked, self._finer = precision, "bf16" if self.precision == "int8" and "bf16" in proven else "fp32"
        self._encode = FrozenEncoder(model.encoder, self.precision, model.ranges)
        self._margin = measured.get(self.precision, {}).get("margin", 0.0)

    @classmethod
    def load(
        cls, folder: str | Path, *, device: str = "auto", verdict: str | None = None, precision: str = "auto"
    ) -> "Detector":
        """`precision` is fp32, bf16, int8, or auto: the fastest that was shown to keep this model's verdicts."""
        target = pick_device(device)
        model = Model.load(as_path(folder))
        model.heads.to(target)
        model.encoder.to(target).check()
        return cls(model, verdict=verdict, precision=precision)

    @classmethod
    def of(cls, given: "Detector | str | Path", precision: str = "auto") -> "Detector":
        return given if isinstance(given, Detector) else cls.load(given, precision=precision)

    @property
    def threshold(self) -> float:
        """A post is problematic from this `problematic_score` on."""
        return self.model.verdicts[self.verdict].threshold

    def predict(self, texts: Iterable[str | None] | str, *, heads: bool = False, paths: bool = True) -> pd.DataFrame:
        """One row a text, in order. `heads` adds every verdict's score, and each dataset's label and probabilities.

        In a hierarchy those form a consistent path; without `paths`, each head answers for every post.
        """
        if isinstance(texts, pd.DataFrame | dict):
            raise DataError("predict takes the texts themselves, such as table['text'], not a whole table.")
        remaining = iter([texts] if isinstance(texts, str) else texts)
        parts: list[Columns] = []
        with progress(shown=length_hint(texts, LONG_JOB) >= LONG_JOB and not isinstance(texts, str)) as bars:
            bar = bars.add_task("Scoring", total=length_hint(texts) or None)
            while (chunk := list(islice(remaining, CHUNK))) or not parts:
                parts.append(self.score(self.prepare(chunk, first_row=len(parts) * CHUNK), heads, paths))
                bars.advance(bar, len(chunk))
        columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        warn_of_unreadable(int(columns["unreadable"].sum()))
        return pd.DataFrame(columns, index=texts.index if isinstance(texts, pd.Series) else None, copy=False)

    def explain(self, text: str, *, head: str | None = None, evaluations: int = 1000) -> pd.DataFrame:
        """Each word of the cleaned post, with its SHAP `contribution` to the log-odds of the score.

        They add up from `attrs["base"]`, the log-odds of an empty text. With `head`, the score is that dataset's
        probability of a problematic label.
        """
        text = as_text(text, 1)
        warn_of_unreadable(self.model.tokenizer.alphabet.cannot_read(text))
        return explain(self.model, self.logits, head_of(self.model, head) or self.verdict, text, evaluations)

    def prepare(self, texts: list[Any], first_row: int = 0) -> Prepared:
        """The part of `predict` that needs no model, so that it can run ahead of `score`."""
        tokenizer = self.model.tokenizer
        distinct: dict[str, int] = {}
        texts = [as_text(text, row) for row, text in enumerate(texts, first_row + 1)]
        places = [distinct.setdefault(tokenizer.clean(text), len(distinct)) for text in texts]
        ids, offsets = tokenizer.encode(list(distinct))
        filled = np.diff(offsets) > 0
        posts = [tokenizer.windows(ids[offsets[post] : offsets[post + 1]]) for post in np.flatnonzero(filled)]
        return Prepared(
            [window for post in posts for window in post],
            np.array([len(post) for post in posts], np.int64),
            np.where(filled, np.cumsum(filled) - 1, -1)[places],
            np.fromiter(map(tokenizer.alphabet.cannot_read, texts), bool, len(texts)),
        )

    def score(self, posts: Prepared, heads: bool = False, paths: bool = True) -> Columns:
        def spread(values: np.ndarray, empty: float) -> np.ndarray:
            return np.concatenate([values, np.full((1, *values.shape[1:]), empty)])[posts.places]

        logits = self.logits(posts.windows)

        def post_scores(verdict: str) -> np.ndarray:
            scores = self.model.scores(logits, verdict)
            return spread(scores[worst(scores, posts.counts)], 0.0)

        scores = post_scores(self.verdict)
        flagged = (scores >= self.threshold) & (posts.places >= 0)
        columns = {"problematic": flagged, "problematic_score": scores, "unreadable": posts.unreadable}
        if heads:
            columns |= {f"{verdict}_score": post_scores(verdict) for verdict in self.model.verdicts}
            chances = [spread(p, np.nan) for p in self.model.heads.probabilities(logits, posts.counts)]
            columns |= head_columns(self.model.heads, chances, flagged if paths else None)
        return columns

    @torch.inference_mode()
    def logits(self, windows: list[np.ndarray]) -> Logits:
        """Windows so close to the threshold that a lower precision could tip them are encoded again at the next one."""
        vectors = self._encode(windows)
        logits = self.model.heads(vectors)
        if self._margin and len(close := np.flatnonzero(self.model.too_close(logits, self.verdict, self._margin))):
            vectors[close] = self._encode_finely([windows[index] for index in close])
            return self.model.heads(vectors)
        return logits

    def __reduce__(self) -> tuple[Any, ...]:
        """For worker processes. Packed kernels cannot be pickled, so they are built again there."""
        return partial(Detector, verdict=self.verdict, precision=self._asked), (self.model,)

    @cached_property
    def _encode_finely(self) -> FrozenEncoder:
        return FrozenEncoder(self.model.encoder, self._finer)


def warn_of_unreadable(count: int) -> None:
    if count:
        log.warning(
            "This model cannot read the script of %s posts, so its verdicts on them mean nothing. They are marked as "
            "'unreadable', and need a multilingual model.",
            f"{count:,}",
        )


def as_text(text: Any, row: int) -> str:
    if isinstance(text, str):
        refuse_overlong(len(text), f"Post {row}")
        return text.encode(errors="replace").decode()  # half an emoji, as left by cutting a post short
    if pd.isna(text) is True:
        return ""
    raise DataError(f"Post {row} is of type {type(text).__name__}, not text.")
