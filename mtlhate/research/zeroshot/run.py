"""A zero-shot model against a dataset, or over a file of posts."""

from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data import registry
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.posts import cut_to_the_limit, extended, open_posts
from mtlhate.errors import ConfigError, DataError
from mtlhate.evaluation.labelled import announce_sides, labelled_dataset, load_unseen, remaining, row_counts
from mtlhate.evaluation.sides import LabelledFile, settle_problematic
from mtlhate.files import as_path
from mtlhate.research.zeroshot.classifier import CLEAN, ZeroShot
from mtlhate.research.zeroshot.questions import choose_question
from mtlhate.tables import TableOptions, check_output, write_table
from mtlhate.tasks import labels
from mtlhate.tasks.metrics import binary_metrics, classification_metrics
from mtlhate.tasks.single_label import SingleLabelTask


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
    harmless: Sequence[str] = (),
    batch_size: int | None = None,
    device: str = "auto",
    precision: str = "auto",
    trust_remote_code: bool = False,
    **table_options: Any,
) -> dict[str, Any]:
    """Measure a pretrained model on labelled posts without training it, or with `output`, label a file's rows.

    Args:
        model: A hub id, a folder or a preset. A language model is prompted, and an encoder compares embeddings.
        dataset: A dataset's name, or a file of posts.
        output: The table to write, with every row of the file and its label. The file then needs no labels.
        prompt: "a", "b", "c" or a YAML file. The default is the level that has the dataset's labels, or else A.
        data_dir: Where the corpora lie.
        text_column: The file's column with the posts, if it has no usual name.
        label_column: The file's column with the labels, if it is not `label`.
        problematic: The file's problematic labels.
        harmless: The file's harmless labels, with "" for a blank. With both sides named, others are left out.
        batch_size: How many posts are scored at once. By default their length decides.
        device: Where the model runs: auto, cpu, cuda or cuda:N.
        precision: The number format: fp32, bf16, fp16, or auto for half precision on a GPU.
        trust_remote_code: Whether to run code that comes with the model.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Returns:
        The metrics, such as `macro_f1`. With `output`, the number of posts that got each of the `labels`.

    Example:
        >>> zero_shot("google/flan-t5-small", "olid_a")["macro_f1"]
        >>> zero_shot("flan-t5", "posts.csv", prompt="policy.yaml", output="labelled.csv")
    """
    loading: dict[str, Any] = {"device": device, "precision": precision, "trust_remote_code": trust_remote_code}
    if not output:
        given = DatasetConfig(str(dataset), text=text_column, label=label_column, **table_options)
        try:
            module = labelled_dataset(given, problematic, harmless, data_dir, {})
        except DataError as error:
            if "--label-column" in str(error):
                raise DataError(f"{error} To label the posts instead, give -o OUT.") from None
            raise
        return evaluate_zero_shot(str(model), module, prompt, batch_size, **loading)

    if not registry.is_file(str(dataset)):
        raise ConfigError(f"--output labels the rows of a file, and '{dataset}' is a dataset's name.")
    table = open_posts(dataset, {"text": text_column}, TableOptions(**table_options))
    check_output(output := as_path(output), table.path)
    texts = cut_to_the_limit(table.read({"text": table.names[0]})["text"])
    classifier = ZeroShot(str(model), choose_question(prompt, ()), **loading)
    predictions = classifier.predict(texts, batch_size)
    write_table(output, extended(table, predictions), source=table.path)
    counts = predictions["zeroshot_label"].value_counts().to_dict()
    return _summary(model, classifier, predictions) | {"posts": len(predictions), "labels": counts}


def evaluate_zero_shot(
    model: str, module: DatasetModule, prompt: str | Path | None = None, batch_size: int | None = None, **loading: Any
) -> dict[str, Any]:
    """Measure a model by the question's labels if they are the dataset's, or else by problematic against harmless."""
    load_unseen(module, CLEAN)
    posts = remaining(module)
    question = choose_question(prompt, module.task.labels)
    names = list(question.labels)
    is_problematic = np.array([label in question.problematic for label in names])
    label_indices = np.array(labels.places(module.task.labels, names))
    has_classes = isinstance(module.task, SingleLabelTask)
    has_named_sides = module.named if isinstance(module, LabelledFile) else module.settings.problematic
    shares_labels = has_classes and -1 not in label_indices and not has_named_sides
    if shares_labels:
        module.task.problematic = list(compress(module.task.labels, is_problematic[label_indices]))
        targets = label_indices[posts["label"]]
    elif is_problematic.any() and (module.task.problematic or (has_classes and not module.is_auxiliary)):
        settle_problematic(module, zip(names, is_problematic.tolist(), strict=True))
        posts = posts.assign(problematic=module.problematic_posts()).dropna(subset="problematic")
        targets = posts["problematic"].to_numpy(bool)
    else:
        raise DataError(
            f"The prompt's labels ({labels.listing(names)}) are not those of '{module.name}' "
            f"({labels.listing(module.task.labels)}). Give a --prompt with these labels."
        )
    announce_sides(module)

    classifier = ZeroShot(model, question, **loading)
    predictions = classifier.predict(posts["text"], batch_size)
    first_harmless = names[is_problematic.argmin()]  # for a post of which the tokenizer keeps nothing
    predicted = pd.Index(names).get_indexer(predictions["zeroshot_label"].fillna(first_harmless))
    if shares_labels:
        metrics = classification_metrics(targets, predicted, names)
    else:
        metrics = binary_metrics(targets, is_problematic[predicted], 0.5)
    summary = _summary(model, classifier, predictions)
    return summary | {"dataset": module.name, **metrics, **row_counts(module)}


def _summary(model: str | Path, classifier: ZeroShot, predictions: pd.DataFrame) -> dict[str, Any]:
    return {
        "model": str(model),
        "method": classifier.method.name,
        "empty": int(predictions["zeroshot_label"].isna().sum()),
        "shortened": int(predictions["shortened"].sum()),
        "unreadable": int(predictions["unreadable"].sum()),
    }
