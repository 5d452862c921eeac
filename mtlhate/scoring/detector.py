"""One object that loads a trained model and scores posts."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import cached_property, partial
from operator import length_hint
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import torch

from mtlhate.console import log, progress, stage
from mtlhate.errors import ConfigError, DataError, ModelError, suggest
from mtlhate.model.exits import can_exit
from mtlhate.model.fast.devices import pick_device
from mtlhate.model.fast.frozen import FrozenEncoder, precisions
from mtlhate.model.folder import Model
from mtlhate.scoring.actions import ActionThresholds
from mtlhate.scoring.chunks import chunks_of
from mtlhate.scoring.context import replies, require_context
from mtlhate.scoring.explanation import explain, head_of
from mtlhate.scoring.forking import release_threads_at_fork
from mtlhate.scoring.hierarchy import head_columns
from mtlhate.scoring.outputs import Columns, Outputs, Prepared, as_text
from mtlhate.scoring.quantization import known_precisions
from mtlhate.scoring.spans import score_words
from mtlhate.tasks import labels
from mtlhate.tasks.categories import HEAD
from mtlhate.tasks.verdicts import Logits
from mtlhate.tasks.windows import highest_over_windows

CHUNK = 8192
LONG_JOB = 2000  # posts, from which a progress bar shows
Posts = Iterable[str | None] | str | None


class Detector:
    """A trained model, ready to score posts. It needs neither Lightning nor Weights & Biases.

    Args:
        model: A loaded model. `Detector.load` makes one from a folder.
        verdict: Which of the model's verdicts decides. The default is its first.
        precision: `fp32`, `bf16`, `fp16`, `int8`, or `auto`: the fastest that keeps the verdicts, with early exit.
        remove_at: The `problematic_score` from which a post's `action` is `remove`.
        review_at: The `problematic_score` from which a post's `action` is `review`.

    Example:
        >>> detector = Detector.load("runs/open/model")
        >>> detector.predict(["The bus was late again."])["problematic"].tolist()
        [False]
    """

    def __init__(
        self,
        model: Model,
        *,
        verdict: str | None = None,
        precision: str = "auto",
        remove_at: float | None = None,
        review_at: float | None = None,
    ) -> None:
        if verdict and verdict not in model.verdicts:
            raise ConfigError(
                f"This model has no '{verdict}' verdict. {suggest(verdict, model.verdicts)} "
                "Training builds those in 'model.verdicts'."
            )
        release_threads_at_fork()
        self.model, self.verdict = model, verdict or next(iter(model.verdicts), "")
        self.actions = ActionThresholds(remove_at, review_at)
        if self.actions.given:
            self.require_verdict()
        native = precisions(model.encoder)
        if precision not in ("auto", *native):
            raise ConfigError(f"The precision '{precision}' is not available here. Choose from: {', '.join(native)}.")
        measured = known_precisions(model, self.verdict)
        proven = [name for name in native if measured.get(name, {}).get("passed")]
        self.precision = [*proven, "fp32"][0] if precision == "auto" else precision
        self._asked, self._finer = precision, "bf16" if self.precision == "int8" and "bf16" in proven else "fp32"
        self._encode = FrozenEncoder(model.encoder, self.precision, model.ranges)
        self._margin = measured.get(self.precision, {}).get("margin", 0.0)

    @classmethod
    @stage("Loading the model")
    def load(
        cls,
        folder: str | Path,
        *,
        device: str = "auto",
        verdict: str | None = None,
        precision: str = "auto",
        policy: Sequence[str] = (),
        remove_at: float | None = None,
        review_at: float | None = None,
        trust_code: bool = False,
        scoring_only: bool = False,
    ) -> "Detector":
        """Load a saved model.

        Args:
            folder: A model folder, the run folder that holds one, or an id on the Hugging Face hub: `owner/name`, or
                `owner/name@revision`.
            device: `auto`, `cpu`, `cuda` or `cuda:N`.
            verdict: Which of the model's verdicts decides. The default is its first.
            precision: `fp32`, `bf16`, `fp16`, `int8`, or `auto`: the fastest that keeps the verdicts, with early exit.
            policy: The categories that make a post problematic, instead of the model's own verdict.
            remove_at: The `problematic_score` from which a post's `action` is `remove`.
            review_at: The `problematic_score` from which a post's `action` is `review`.
            trust_code: Whether to run the code of a custom task or head. Without it, such a model is refused.
            scoring_only: Whether to start sooner on a CPU, with a `model` that cannot be trained, saved or exported.
        """
        target = pick_device(device)
        model = Model.load(folder, trust_code, bare=scoring_only and target.type == "cpu")
        if policy:
            if verdict not in (None, "policy"):
                raise ConfigError(f"A policy is a verdict of its own, so it cannot go with the verdict '{verdict}'.")
            model.set_policy(labels.listed(policy))
        model.heads.to(target)
        model.encoder.to(target).check()
        return cls(model, verdict=verdict, precision=precision, remove_at=remove_at, review_at=review_at)

    @classmethod
    def of(cls, given: "Detector | str | Path", *, scoring_only: bool = False, **load_options: Any) -> "Detector":
        """Return a detector as it is, or load one with these options of `load`. An option that is None is not set."""
        chosen = {name: value for name, value in load_options.items() if value is not None}
        if not isinstance(given, Detector):
            return cls.load(given, scoring_only=scoring_only, **chosen)
        if chosen:
            raise ConfigError(f"The detector is already loaded. Pass {', '.join(chosen)} to Detector.load instead.")
        return given

    def __repr__(self) -> str:
        heads = [task.name for task in self.model.heads.tasks]
        device = str(self.model.encoder.device)
        return f"Detector(heads={heads}, verdict={self.verdict!r}, precision={self.precision!r}, device={device!r})"

    @property
    def threshold(self) -> float:
        """The `problematic_score` from which a post is problematic."""
        self.require_verdict()
        return self.model.verdicts[self.verdict].threshold

    @property
    def categories(self) -> dict[str, float]:
        """The model's categories, each with the score from which a post is in it."""
        categories = self.model.heads.categories
        return {name: categories.calibrations[name].threshold for name in categories.names}

    @property
    def exits_early(self) -> bool:
        """Whether plainly harmless posts skip the upper layers. That was checked for one verdict at its threshold."""
        if self._asked != "auto" or not self.model.exits or not can_exit(self.model.encoder):
            return False
        checked, lowest = self.model.early_exit, min([self.threshold, *self.actions.given])
        return self.verdict == checked["verdict"] and lowest >= checked["threshold"]

    def require_verdict(self) -> None:
        """Refuse a model whose tasks are all auxiliary, for work that needs a verdict."""
        if not self.verdict:
            raise ModelError("This needs a verdict, but none of the model's datasets has 'problematic' labels.")

    def predict(self, texts: Posts, *, context: Posts = None, heads: bool = False, paths: bool = True) -> pd.DataFrame:
        """Score posts, and return a row for each, in order.

        Args:
            texts: One post, or a list, Series or Arrow column of them. A missing one counts as empty. A Series lends
                its index to the result.
            context: For a model that trained with one: what each post answers, in the same order and with None where
                there is nothing, or one text for all.
            heads: Whether to add every verdict's score and each dataset's own answer. A model without a verdict
                always gives those answers.
            paths: Whether the answers in a hierarchy form a consistent path. Otherwise each head answers every post.
        """
        columns = self.columns(self.outputs(texts, heads, context), heads, paths)
        return pd.DataFrame(columns, index=texts.index if isinstance(texts, pd.Series) else None, copy=False)

    def outputs(self, texts: Posts, heads: bool = True, context: Posts = None) -> Outputs:
        """Do what `predict` does, but leave each head's predictions as one array."""
        if isinstance(texts, pd.DataFrame | pa.Table | dict):
            raise DataError("predict takes the texts themselves, such as table['text'], not a whole table.")
        if isinstance(texts, str | bytes) or not isinstance(texts, Iterable):
            texts = [texts]
        if context is not None:
            require_context(self.model)
        parts: list[Outputs] = []
        done = 0
        with progress(shown=length_hint(texts, LONG_JOB) >= LONG_JOB) as bars:
            bar = bars.add_task("Scoring", total=length_hint(texts) or None)
            size = LONG_JOB if self.model.encoder.device.type == "cpu" else CHUNK  # so that the bar moves
            for chunk in chunks_of(texts if context is None else replies(texts, context), size):
                parts.append(self._outputs(self.prepare(chunk, first_row=done), heads))
                done += len(chunk)
                bars.advance(bar, len(chunk))
        outputs = Outputs.concatenate(parts)
        warn_of_unreadable(int(outputs.unreadable.sum()))
        return outputs

    def columns(self, outputs: Outputs, heads: bool = False, paths: bool = True) -> Columns:
        """Lay outputs out as the columns of `predict`."""
        categories = self.model.heads.categories.columns(outputs.categories, heads) if outputs.categories else {}
        if not self.verdict:
            everywhere = np.ones(len(outputs.is_empty), bool) if paths else None
            answers = head_columns(self.model.heads, outputs.predictions, everywhere)
            return {"unreadable": outputs.unreadable} | categories | answers
        scores = outputs.scores[self.verdict]
        flagged = (scores >= self.threshold) & ~outputs.is_empty
        columns = {"problematic": flagged, "problematic_score": scores, "unreadable": outputs.unreadable} | categories
        if self.actions.given:
            columns["action"] = self.actions.actions(scores, outputs.unreadable)
        if heads:
            columns |= {f"{verdict}_score": scores for verdict, scores in outputs.scores.items()}
            columns |= head_columns(self.model.heads, outputs.predictions, flagged if paths else None)
        return columns

    def explain(self, text: str, *, head: str | None = None, evaluations: int = 1000) -> pd.DataFrame:
        """Return each word of the cleaned post, with its SHAP `contribution` to the log-odds of the score.

        The contributions add up from `attrs["base"]`, the log-odds of an empty text.

        Args:
            text: One post.
            head: A dataset, whose probability of a problematic label is explained instead of the verdict.
            evaluations: How many variants of the post may be scored.
        """
        self.require_verdict()
        text = as_text(text, 1)
        warn_of_unreadable(self.model.cannot_read(text))
        return explain(self.model, self.logits, head_of(self.model, head) or self.verdict, text, evaluations)

    def prepare(self, texts: list[Any], first_row: int = 0) -> Prepared:
        """Clean and tokenise posts. This part of `predict` needs no model, so it can run ahead of `score`."""
        return Prepared.of(self.model, texts, first_row)

    def score(self, posts: Prepared, heads: bool = False, paths: bool = True) -> Columns:
        """Return the columns of `predict` for posts that are prepared."""
        return self.columns(self._outputs(posts, heads), heads, paths)

    @torch.inference_mode()
    def logits(self, windows: list[np.ndarray]) -> Logits:
        """Return every head's logits, from all of the encoder's layers."""
        return self._rechecked(self._encode(windows), windows)

    @torch.inference_mode()
    def early_logits(self, windows: list[np.ndarray]) -> tuple[Logits, np.ndarray]:
        """Return logits that hold for the verdict and the categories alone, and the depth that each window reached."""
        assert self.model.exits
        vectors, depths = self.model.exits.encode(self._encode, windows)
        exited = np.flatnonzero(depths < self.model.encoder.depth)
        if len(doubted := exited[self.model.is_flagged(self.model.heads(vectors[exited.tolist()]), self.verdict)]):
            vectors[doubted] = self._encode([windows[index] for index in doubted])  # only the whole model may flag
            depths[doubted] = self.model.encoder.depth
        return self._rechecked(vectors, windows), depths

    def _rechecked(self, vectors: torch.Tensor, windows: list[np.ndarray]) -> Logits:
        """A window that a low precision could tip is encoded again at the next one."""
        logits = self.model.heads(vectors)
        if not self._margin:
            return logits
        if len(close := np.flatnonzero(self.model.too_close(logits, self.verdict, self._margin, self.actions.given))):
            vectors[close.tolist()] = self._encode_finely([windows[index] for index in close])
            return self.model.heads(vectors)
        return logits

    def word_scores(self, texts: list[str], contexts: Sequence[str] = ()) -> Columns:
        """Return, by dataset with spans, an array for each post with the start, end and score of each of its words."""
        if not self.model.heads.span_tasks:
            return {}
        # The other precisions were checked for verdicts only.
        encode = self._encode if self.precision in ("fp32", "bf16") else self._encode_finely
        return score_words(encode, self.model.heads, self.model.tokenizer, texts, contexts)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle for worker processes. Packed kernels cannot be pickled, so they are built again there."""
        return partial(Detector, verdict=self.verdict, precision=self._asked, **asdict(self.actions)), (self.model,)

    def _outputs(self, posts: Prepared, heads: bool) -> Outputs:
        wants_all = heads or not self.verdict
        may_exit = self.exits_early and not wants_all
        logits = self.early_logits(posts.windows)[0] if may_exit else self.logits(posts.windows)
        scores = {
            verdict: posts.for_each_post(highest_over_windows(self.model.scores(logits, verdict), posts.counts), 0.0)
            for verdict in (self.model.verdicts if wants_all else [self.verdict])
        }
        by_dataset = self.model.heads.predictions(logits, posts.counts) if wants_all else {}
        predictions = {name: posts.for_each_post(values, np.nan) for name, values in by_dataset.items()}
        predictions |= self.word_scores(posts.texts, posts.contexts) if wants_all else {}
        by_category = self.model.heads.categories.scores(logits[HEAD], posts.counts) if HEAD in logits else {}
        categories = {name: posts.for_each_post(values, 0.0) for name, values in by_category.items()}
        return Outputs(scores, predictions, categories, posts.places < 0, posts.unreadable)

    @cached_property
    def _encode_finely(self) -> FrozenEncoder:
        return FrozenEncoder(self.model.encoder, self._finer)


def warn_of_unreadable(count: int) -> None:
    """Say how many posts the model cannot read, if any."""
    if count:
        log.warning(
            "This model cannot read %s of the posts. They are marked as 'unreadable', and their verdicts mean "
            "nothing. The usual cause is a language or script that the model was not trained on.",
            f"{count:,}",
        )
