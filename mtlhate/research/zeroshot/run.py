"""A zero-shot model against a dataset, or over a file of posts."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data import labels, registry
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError, DataError
from mtlhate.evaluation.labelled import labelled_dataset, load_unseen, problematic_flags, remaining
from mtlhate.files import as_path
from mtlhate.research.zeroshot import questions
from mtlhate.research.zeroshot.classifier import CLEAN, ZeroShot
from mtlhate.tables import check_output, write_table
from mtlhate.tables.posts import extended, open_posts
from mtlhate.tasks.metrics import binary, classification


def zero_shot(
    model: str | Path,
    dataset: str | Path,
    *,
    output: str | Path | None = None,
    prompt: str | Path | None = None,
    data_dir: str | Path | None = None,
    text_column: str | None = None,
    label_column: str | None = None,
    problematic: Sequence[str] = (),
    encoding: str = "utf-8",
    quoted: bool = True,
    batch_size: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    trust_remote_code: bool = False,
) -> dict[str, Any]:
    """Figures on a dataset's name or a labelled file. With `output`, label every row of a file instead."""
    loading: dict[str, Any] = {"device": device, "precision": precision, "trust": trust_remote_code}
    if not output:
        given = DatasetConfig(str(dataset), text=text_column, label=label_column, encoding=encoding, quoted=quoted)
        try:
            module = labelled_dataset(given, problematic, data_dir, {})
        except DataError as error:
            remedy = " To label the posts instead, give -o OUT." * ("--label-column" in str(error))
            raise DataError(f"{error}{remedy}") from None
        return judge(str(model), module, prompt, batch_size, **loading)
    if not registry.is_file(str(dataset)):
        raise ConfigError(f"--output labels the rows of a file, and '{dataset}' is a dataset's name.")
    table = open_posts(dataset, {"text": text_column}, encoding, quoted)
    check_output(output := as_path(output), table.path)
    texts = table.read({"text": table.names[0]})["text"]
    classifier = ZeroShot(str(model), questions.choose(prompt, ()), **loading)
    predicted = classifier.predict(texts, batch_size)
    write_table(output, extended(table, predicted), source=table.path)
    counts = predicted["zeroshot_label"].value_counts().to_dict()
    return _facts(model, classifier, predicted) | {"posts": len(predicted), "labels": counts}


def judge(
    model: str, module: DatasetModule, prompt: str | Path | None = None, batch_size: int | None = None, **loading: Any
) -> dict[str, Any]:
    """By the question's labels where they are the dataset's, else by problematic against harmless."""
    load_unseen(module, CLEAN)
    posts, question = remaining(module), questions.choose(prompt, module.task.labels)
    names, says = list(question.labels), [label in question.problematic for label in question.labels]
    places = np.array(labels.places(module.task.labels, names))
    direct = -1 not in places and not module.settings.problematic
    if not direct and (module.parent or not any(says)):
        raise DataError(
            f"The prompt's labels ({labels.listing(names)}) are not those of '{module.name}' "
            f"({labels.listing(module.task.labels)}). Give a --prompt with these labels."
        )
    truth = places if direct else np.array(problematic_flags(module, zip(names, says, strict=True)))
    classifier = ZeroShot(model, question, **loading)
    predicted = classifier.predict(posts["text"], batch_size)
    called = pd.Index(names).get_indexer(predicted["zeroshot_label"])
    called = np.where(called < 0, np.argmin(says), called)  # a post of which the tokenizer keeps nothing is harmless
    truth = truth[posts["label"]]
    figures = classification(truth, called, names) if direct else binary(truth, np.array(says)[called], 0.5)
    facts = _facts(model, classifier, predicted)
    return facts | {"dataset": module.name, **figures, "left_out": module.summary()["dropped"]}


def _facts(model: str | Path, classifier: ZeroShot, predicted: pd.DataFrame) -> dict[str, Any]:
    counts = {name: int(predicted[name].sum()) for name in ("shortened", "unreadable")}
    return {"model": str(model), "method": classifier.method.name, **counts}
