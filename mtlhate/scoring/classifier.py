"""A Transformers sequence classifier that answers as a `Detector` does, so that the two can be compared."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch
import transformers

from mtlhate.console import log, progress, stage
from mtlhate.data.saved import MANIFEST
from mtlhate.errors import ConfigError, ModelError, suggest
from mtlhate.files import as_path
from mtlhate.hub import has_file, is_hub_id, load_config_and_tokenizer, load_weights
from mtlhate.model.fast.devices import pick_device
from mtlhate.model.fast.hardware import without_cudnn_attention
from mtlhate.model.folder import Model
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.forking import release_threads_at_fork
from mtlhate.scoring.outputs import as_text

BATCH_TOKENS = 2048
DTYPES = {"auto": torch.float32, "fp32": torch.float32, "bf16": torch.bfloat16}

# The usual names of outputs, in lower case and without separators.
HATE = {"hate", "hateful", "hatespeech", "identityhate", "identityattack"}
ABUSE = HATE | {"abuse", "abusive", "offensive", "offensivelanguage", "toxic", "toxicity"}
CATEGORIES = {
    "hate": HATE,
    "abuse": ABUSE,
    "insult": {"insult"},
    "threat": {"threat"},
    "profanity": {"obscene", "profanity"},
}
HARMLESS = {"harmless", "neither", "neutral", "none", "normal", "not"}
HARMLESS |= {negation + name for negation in ("no", "non", "not") for name in ABUSE}


class TransformersClassifier:
    """A sequence classifier from the Hugging Face hub or a folder, for `evaluate` and `audit`.

    It is run as its own users run it: on the text as written, cut to the model's length, with a threshold of 0.5.
    A multi-label model's score is the highest of the outputs that count, and a softmax model's is their sum.
    Code that comes with the model is never run.

    Args:
        name: An id on the hub, or a folder.
        flag_on: The outputs that make a post problematic. By default they are those with a usual name for hate or
            abuse, and outputs such as `identity_hate` also give categories.
        device: `auto`, `cpu`, `cuda` or `cuda:N`.
        precision: `fp32` or `bf16`.

    Example:
        >>> classifier = TransformersClassifier("unitary/toxic-bert", flag_on=["toxic"])
        >>> classifier.predict(["Have a nice day."])["problematic"].tolist()
        [False]
    """

    threshold = 0.5

    def __init__(
        self, name: str | Path, *, flag_on: Sequence[str] = (), device: str = "auto", precision: str = "fp32"
    ) -> None:
        if precision not in DTYPES:
            raise ConfigError(f"A Transformers classifier runs in fp32 or bf16, not '{precision}'.")
        release_threads_at_fork()
        source = str(as_path(name))
        config, self._tokenizer = load_config_and_tokenizer(source)
        if not _is_classifier(config):
            raise ModelError(f"'{name}' is neither an mtlhate model nor a Transformers sequence classifier.")
        self._labels = [config.id2label[index] for index in range(config.num_labels)]
        self._multi_label = config.problem_type == "multi_label_classification" or config.num_labels == 1
        #: For `problematic` and for each category, the outputs that count.
        self.outputs = _named_outputs(flag_on, self._labels) if flag_on else self._usual_outputs(str(name))
        kind = transformers.AutoModelForSequenceClassification
        self._model = load_weights(source, kind, DTYPES[precision], config).to(pick_device(device))
        for category, outputs in self.outputs.items():
            log.info("For '%s', these outputs count: %s.", category, ", ".join(map(repr, outputs)))

    @property
    def categories(self) -> dict[str, float]:
        """The categories that the outputs' names stand for, each with the score from which a post is in it."""
        return {name: self.threshold for name in self.outputs if name != "problematic"}

    def probabilities(self, texts: Iterable[str | None] | str) -> pd.DataFrame:
        """Return one row a text, with a column for each of the classifier's own outputs."""
        posts = [as_text(text, row) for row, text in enumerate([texts] if isinstance(texts, str) else texts, 1)]
        return pd.DataFrame(self._probabilities(posts), columns=self._labels)

    def predict(self, texts: Iterable[str | None] | str) -> pd.DataFrame:
        """Return one row a text, with the columns of `Detector.predict`. No post is marked as unreadable."""
        probabilities = self.probabilities(texts)
        combine = "max" if self._multi_label else "sum"
        scores = pd.DataFrame(
            {name: probabilities[outputs].agg(combine, axis=1) for name, outputs in self.outputs.items()}
        )
        flags = scores >= self.threshold
        predicted = scores.add_suffix("_score").assign(problematic=flags.pop("problematic"), unreadable=False)
        if len(flags.columns):
            predicted["categories"] = [", ".join(flags.columns[row]) for row in flags.to_numpy()]
        return predicted.set_axis(texts.index) if isinstance(texts, pd.Series) else predicted

    def _usual_outputs(self, name: str) -> dict[str, list[str]]:
        """A softmax class with an unknown name could lie on either side, so it is refused."""
        keys = {label: re.sub(r"[\W_]", "", label.casefold()) for label in self._labels}

        def among(names: set[str]) -> list[str]:
            return [label for label, key in keys.items() if key in names]

        problematic = among({"problematic"}) or among(ABUSE)
        unknown = set(self._labels) - {*problematic, *among(HARMLESS)}
        if not problematic or (unknown and not self._multi_label):
            raise ConfigError(
                f"Say which outputs of '{name}' are problematic with --flag-on. It has: {', '.join(map(repr, keys))}."
            )
        categories = {category: outputs for category, names in CATEGORIES.items() if (outputs := among(names))}
        return {"problematic": problematic} | categories

    @torch.inference_mode()
    def _probabilities(self, posts: list[str]) -> np.ndarray:
        """Posts of one length share a batch, so that no padding is needed and none depends on its neighbours."""
        probabilities = np.zeros((len(posts), len(self._labels)))
        filled = {row: post for row, post in enumerate(posts) if post.strip()}
        ids = pd.Series({row: self._token_ids(post) for row, post in filled.items()}, dtype=object)
        with progress() as bars, without_cudnn_attention():
            bar = bars.add_task("Scoring", total=len(ids))
            for length, alike in ids.groupby(ids.map(len)):
                size = 1 if self._model.config.pad_token_id is None else max(BATCH_TOKENS // length, 1)
                for start in range(0, len(alike), size):
                    batch = alike.iloc[start : start + size]
                    logits = self._model(torch.tensor(batch.tolist(), device=self._model.device)).logits.float().cpu()
                    probabilities[batch.index] = logits.sigmoid() if self._multi_label else logits.softmax(-1)
                    bars.advance(bar, len(batch))
        return probabilities

    def _token_ids(self, post: str) -> list[int]:
        positions = getattr(self._model.config, "max_position_embeddings", 512)
        embeddings = getattr(self._model.base_model, "embeddings", None)
        reserved = getattr(embeddings, "padding_idx", -1) + 1  # RoBERTa's first positions
        longest = min(self._tokenizer.model_max_length, positions - reserved)
        return self._tokenizer(post, truncation=True, max_length=longest)["input_ids"]


Scorer = Detector | TransformersClassifier


@stage("Loading the model")
def load_scorer(
    model: Scorer | str | Path,
    *,
    flag_on: Sequence[str] = (),
    verdict: str | None = None,
    policy: Sequence[str] = (),
    precision: str = "auto",
    device: str = "auto",
    trust_code: bool = False,
) -> Scorer:
    """Load an mtlhate model or a Transformers classifier, whichever `model` names."""
    if isinstance(model, Scorer):
        if flag_on or verdict or policy:
            raise ConfigError("The model is already loaded. Pass flag_on, verdict or policy where you load it.")
        return model
    if _names_transformers_model(model):
        if verdict or policy:
            raise ConfigError("--verdict and --policy are for mtlhate models. A classifier takes --flag-on.")
        if not as_path(model).exists():
            log.info("There is no folder %s, so it is taken for an id on the Hugging Face hub.", model)
        return TransformersClassifier(model, flag_on=flag_on, device=device, precision=precision)
    if flag_on:
        raise ConfigError("--flag-on is for Transformers classifiers, not for mtlhate models.")
    return Detector.load(
        model, device=device, verdict=verdict, policy=policy, precision=precision, trust_code=trust_code
    )


def model_of(scorer: Scorer) -> Model | None:
    """Return what a model folder tells of a scorer's training. Of a Transformers classifier nothing is known."""
    return scorer.model if isinstance(scorer, Detector) else None


def _names_transformers_model(name: str | Path) -> bool:
    if is_hub_id(name):
        return not has_file(str(name), MANIFEST)
    folder = as_path(name)
    return (folder / "config.json").is_file() and not (folder / MANIFEST).exists()


def _is_classifier(config: Any) -> bool:
    has_head = any(name.endswith("ForSequenceClassification") for name in config.architectures or ())
    return has_head and config.problem_type != "regression"


def _named_outputs(flag_on: Sequence[str], labels: list[str]) -> dict[str, list[str]]:
    named = list(dict.fromkeys([flag_on] if isinstance(flag_on, str) else flag_on))
    for name in named:
        if name not in labels:
            raise ConfigError(f"This classifier has no output '{name}'. {suggest(name, labels)}")
    return {"problematic": named}
