"""A saved model against labelled posts that it was not trained on."""

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.console import stage
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError
from mtlhate.evaluation.categories import VERDICT, require_category
from mtlhate.evaluation.comparison import compare
from mtlhate.evaluation.head_files import HeadFile, head_file, head_named
from mtlhate.evaluation.labelled import dataset_for, held_out_posts, names_a_file, path_or_frame
from mtlhate.evaluation.report import write_report
from mtlhate.evaluation.scored import ScoredPosts
from mtlhate.evaluation.sides import LabelledFile
from mtlhate.evaluation.thresholds import at_prevalence, prevalence_weights
from mtlhate.files import as_path
from mtlhate.model.folder import Model
from mtlhate.reports.pages import require_page
from mtlhate.scoring.classifier import Scorer, load_scorer, model_of
from mtlhate.scoring.context import NO_CONTEXT, trained_context
from mtlhate.tasks import labels


def evaluate(
    detector: Scorer | str | Path,
    dataset: str | Path | pd.DataFrame,
    *,
    against: Scorer | str | Path | None = None,
    output: str | Path | None = None,
    title: str = "Evaluation",
    prevalence: float | None = None,
    data_dir: str | Path | None = None,
    text_column: str | None = None,
    context_column: str | None = None,
    label_column: str | Sequence[str] | None = None,
    problematic: Sequence[str] = (),
    harmless: Sequence[str] = (),
    category: str | None = None,
    head: str | None = None,
    by: Sequence[str] = (),
    errors: int = 0,
    flag_on: Sequence[str] = (),
    verdict: str | None = None,
    policy: Sequence[str] = (),
    against_flag_on: Sequence[str] = (),
    against_verdict: str | None = None,
    against_policy: Sequence[str] = (),
    precision: str = "fp32",
    device: str = "auto",
    trust_code: bool = False,
    **table_options: Any,
) -> dict[str, Any]:
    """Measure a model on labelled posts. Posts that its training or validation used are left out.

    A dataset that the model was trained on is judged on its test split, and the metrics are those of its own head.
    So are those of a file with the columns of a multi-label or regression head. Anything else is judged by the verdict,
    on all rows or on an official test set. A lower level of a hierarchy is judged by a head that has its labels.

    Args:
        detector: A `Detector` or a `TransformersClassifier`, or the folder or hub id of either.
        dataset: The name of a dataset, the path of a labelled file, or a DataFrame of labelled posts.
        against: Another model, to compare with on the posts that neither has seen.
        output: An HTML file to write the report to.
        title: The report's title.
        prevalence: The share of problematic posts that you expect, such as 0.02, for the precision that follows.
        data_dir: The folder in which the corpora lie.
        text_column: The file's column with the posts, if it has no usual name.
        context_column: The column with what each post answers. The default is one that is named as in training.
        label_column: The file's column with the labels, if it is not `label`; or several columns of yes and no.
        problematic: The labels that count as problematic.
        harmless: The file's harmless labels, with "" for a blank. With both sides named, others are left out.
        category: The model's category to judge, or `problematic` for its verdict. The default is the category that the
            dataset's problematic labels stand for, where the model has it.
        head: The model's dataset whose head is judged, on labels like that dataset's.
        by: Columns by which accuracy, the false-positive rate and recall are broken down.
        errors: How many of the worst errors to list.
        flag_on: For a Transformers classifier, the outputs that make a post problematic.
        verdict: The verdict rule. The default is the model's first.
        policy: The categories that make a post problematic, instead of the model's own verdict rule.
        against_flag_on: The same as `flag_on`, for the other model.
        against_verdict: The same as `verdict`, for the other model.
        against_policy: The same as `policy`, for the other model.
        precision: The number format of a model that is given by its folder or hub id, as for `Detector.load`.
        device: Where such a model runs: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust_code: Whether to run code that the model folder names: a task, a head or a dataset's class.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Example:
        >>> evaluate("runs/open/model", "hatecheck")["verdict"]["accuracy"]
        >>> evaluate("runs/new", "labelled.csv", against="runs/old")["comparison"]["p_value"]
    """
    if prevalence is not None and not 0 < prevalence < 1:
        raise ConfigError(f"The prevalence is a share between 0 and 1, such as 0.02 for 2%, not {prevalence}.")
    if output:
        require_page(as_path(output))
    if against is None and (against_flag_on or against_verdict or against_policy):
        raise ConfigError("--against-flag-on, --against-verdict and --against-policy need --against.")
    load = partial(load_scorer, precision=precision, device=device, trust_code=trust_code)
    scorers = [load(detector, flag_on=flag_on, verdict=verdict, policy=policy)]
    if against is not None:
        try:
            scorers.append(load(against, flag_on=against_flag_on, verdict=against_verdict, policy=against_policy))
        except ConfigError as error:
            raise ConfigError(re.sub("--(?=flag-on|verdict|policy)", "--against-", f"--against: {error}")) from error
    if verdict or policy or against_verdict or against_policy:
        category = category or VERDICT
    for scorer in scorers:
        require_category(category, scorer)
    if head:
        head_named(head, model_of(scorers[0]))

    given = DatasetConfig(path_or_frame(dataset), text=text_column, label=label_column, **table_options)
    models = _best_informed_first(scorers, given)
    reader = next(iter(models), None)
    problematic, harmless = labels.listed(problematic), labels.listed(harmless)
    module: DatasetModule | None = None
    if names_a_file(given, reader.datasets if reader else {}):
        module = head_file(reader, replace(given, problematic=problematic), head, harmless, scorers[0].categories)
    if module is None:
        one_column = replace(given, label=next(iter(labels.listed(label_column)), None))
        module = dataset_for(reader, one_column, problematic, harmless, data_dir, trust_code)
    _choose_context(module, context_column, models)
    module.breakdown = labels.listed(by) or module.breakdown
    posts = held_out_posts(module, reader, None if problematic else category, others=models[1:])
    truth = posts["problematic"].dropna().astype(bool)
    weights = prevalence_weights(truth, prevalence) if prevalence else None

    head = head or (module.head if isinstance(module, HeadFile) else module.name)
    scored = [ScoredPosts(scorers[0], module, posts, category, head)]
    scored += [ScoredPosts(other, module, posts, category, head if truth.empty else None) for other in scorers[1:]]
    result, *of_others = [_result(each, errors, prevalence, weights) for each in scored]
    if of_others:
        result |= {"against": of_others[0], "comparison": compare(*scored)}
    if output:
        write_report(result, scored, weights, as_path(output), title)
    return result


def evaluate_dataset(scorer: Scorer, module: DatasetModule) -> dict[str, Any]:
    """Return the metrics of the verdict and of the dataset's own head, for a dataset that is not yet read."""
    posts = held_out_posts(module, model_of(scorer))
    return ScoredPosts(scorer, module, posts, VERDICT, module.name).metrics(errors=0)


def _best_informed_first(scorers: list[Scorer], given: DatasetConfig) -> list[Model]:
    """The mtlhate models, of which the first reads the labels: one that trained on the dataset, if any."""
    models = list(filter(None, map(model_of, scorers)))
    name = given.path if isinstance(given.path, str) else None
    return sorted(models, key=lambda model: (name not in model.datasets, not model.heads.reads_context))


def _choose_context(module: DatasetModule, named: str | None, models: list[Model]) -> None:
    """Have a dataset read its contexts. One that a model trained on has them if it had them then."""
    readers = [model for model in models if model.heads.reads_context]
    if named and not readers:
        raise ConfigError(NO_CONTEXT)
    if isinstance(module, LabelledFile | HeadFile):
        found = (trained_context(model, module.source.header) for model in readers)
        module.settings.context = named or next(filter(None, found), None)
    elif named and module.name in models[0].datasets and named != module.settings.context:
        raise ConfigError(f"'{module.name}' is evaluated with the context that it trained with. Name a file instead.")
    elif named:
        module.settings.context = named


@stage("Computing the metrics")
def _result(scored: ScoredPosts, errors: int, prevalence: float | None, weights: pd.Series | None) -> dict[str, Any]:
    result = scored.metrics(errors)
    result["at_prevalence"] = at_prevalence(result["verdict"]["confusion"], prevalence) if prevalence else None
    result["thresholds"] = {
        name: {"against": score.against, "posts": len(score.truth), "rows": score.table(weights)}
        for name, score in scored.judged_scores().items()
    }
    return result
