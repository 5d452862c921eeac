"""A model's answers to labelled posts, and how good they are."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.data.dataset import DatasetModule
from mtlhate.errors import ConfigError, DataError
from mtlhate.evaluation.categories import VERDICT, flags_for, labelled_category
from mtlhate.evaluation.labelled import row_counts
from mtlhate.evaluation.rates import group_names, rates, rates_by
from mtlhate.evaluation.thresholds import JudgedScore
from mtlhate.model.folder import Model
from mtlhate.scoring.classifier import Scorer, model_of
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.outputs import Columns
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task
from mtlhate.tasks.metrics import auroc, binary_metrics, calibration_error, worst_errors
from mtlhate.tasks.multilabel import MultiLabelTask
from mtlhate.tasks.single_label import SingleLabelTask
from mtlhate.tasks.spans import SpanTask, f1_by_post, spans_in


class ScoredPosts:
    """Scores posts, and measures the answers against their labels.

    Args:
        scorer: The model.
        module: The dataset, loaded.
        posts: Its posts to score, as `held_out_posts` gives them.
        category: The category to judge. The default is the one that the problematic labels stand for.
        head: The head to judge as well, if the model has it. Without problematic labels, any head that fits is judged.
    """

    def __init__(
        self, scorer: Scorer, module: DatasetModule, posts: pd.DataFrame, category: str | None, head: str | None
    ) -> None:
        self.scorer, self.module, self.posts = scorer, module, posts
        self.category = category or labelled_category(module, scorer)
        self.groups = {column: group_names(values[posts.index]) for column, values in module.details.items()}
        self.truth = posts["problematic"].dropna().astype(bool)
        model = model_of(scorer)
        tasks = {task.name: task for task in model.heads.tasks} if model else {}
        self.task = tasks.get(head or "") or (None if len(self.truth) else _head_for(module, tasks.values()))
        if self.groups and self.truth.empty and not isinstance(self.task, SingleLabelTask):
            raise ConfigError(
                f"'{module.name}' has neither classes nor problematic labels, so it has no rates by group."
            )
        if len(self.truth) and self.category == VERDICT and isinstance(scorer, Detector):
            scorer.require_verdict()
        self.targets = _targets_for(self.task, module, posts.index.to_numpy()) if self.task else np.empty(0)
        self.predicted, by_head = _predict(scorer, posts["text"], _contexts_for(model, posts))
        self.predictions = by_head[self.task.name] if self.task else np.empty(0)

    @cached_property
    def flagged(self) -> pd.Series:
        """Whether the judged category or verdict applies to each post that has a truth."""
        return flags_for(self.predicted.loc[self.truth.index], self.category)

    @cached_property
    def scores(self) -> pd.Series:
        """The score of the judged category or verdict, for each post that has a truth."""
        return self.predicted.loc[self.truth.index, f"{self.category}_score"]

    def metrics(self, errors: int) -> dict[str, Any]:
        """Return the metrics of the head and of the verdict, with up to `errors` of the worst errors."""
        result = self._of_verdict(errors) if len(self.truth) else self._without_verdict(errors)
        return {
            "dataset": self.module.name,
            "judged": "head" if self.task else "verdict",
            "head": self.task.name if self.task else None,
            **(self.head_metrics(np.arange(len(self.posts))) if self.task else self._binary_metrics),
            **result,
            "unreadable": int(self.predicted["unreadable"].sum()),
            **row_counts(self.module),
        }

    def judged_scores(self) -> dict[str, JudgedScore]:
        """Return the verdict's score, each category's, and those of a multi-label head, each beside its truth."""
        own_labels = self.module.category_targets().loc[self.posts.index]
        thresholds = dict(self.scorer.categories)
        if f"{VERDICT}_score" in self.predicted:
            thresholds = {VERDICT: self.scorer.threshold} | thresholds
        judged = {}
        for name, threshold in thresholds.items():
            truth, against = self.truth, "problematic labels"
            if name != self.category and name in own_labels and (own_labels[name] >= 0.5).any():
                truth, against = own_labels[name].dropna() >= 0.5, "own labels"
            judged[name] = JudgedScore(truth, self.predicted.loc[truth.index, f"{name}_score"], threshold, against)
        if isinstance(self.task, MultiLabelTask):
            for label, targets, scores in zip(self.task.labels, self.targets.T, self.predictions.T, strict=True):
                truth = pd.Series(targets, self.posts.index).dropna() >= 0.5
                known = pd.Series(scores, self.posts.index)[truth.index]
                threshold = self.task.thresholds.get(label, 0.5)
                judged[f"{self.task.name}_p_{label}"] = JudgedScore(truth, known, threshold, "own labels")
        return {name: score for name, score in judged.items() if len(score.truth)}

    def head_metrics(self, places: np.ndarray) -> dict[str, Any]:
        """Return the head's metrics on the posts at these places."""
        assert self.task
        return {"posts": len(places), **self.task.metrics(self.predictions[places], self.targets[places])}

    def head_answers(self) -> pd.Series:
        """Return the head's answer to each post: its labels, its values, or the text of its spans."""
        assert self.task
        if isinstance(self.task, SpanTask):
            return self._quoted(self.task.decode(self.predictions)["spans"], self.posts.index)
        return pd.Series(_in_words(self.task, self.predictions), self.posts.index)

    def head_errors(self) -> pd.Series:
        """Return how wrong the head is on each post: its number of wrong labels, or else its distance."""
        if isinstance(self.task, SingleLabelTask):
            errors = self.task.strata(self.targets) != self.predictions.argmax(1)
        elif isinstance(self.task, MultiLabelTask):
            applies = self.predictions >= [self.task.thresholds.get(label, 0.5) for label in self.task.labels]
            errors = ((applies != (self.targets >= 0.5)) & ~np.isnan(self.targets)).sum(1)
        else:
            errors = self._distances()
        return pd.Series(errors, self.posts.index, float)

    def described(self, rows: pd.Index) -> pd.DataFrame:
        """Return the text and the label of each of these rows."""
        task, targets = self.module.task, self.module.targets[rows]
        if isinstance(task, SpanTask):
            return pd.DataFrame({"text": self.posts["text"][rows], "label": self._quoted(map(spans_in, targets), rows)})
        written = _in_words(task, (targets >= 0.5).astype(float) if isinstance(task, MultiLabelTask) else targets)
        return pd.DataFrame({"text": self.posts["text"][rows], "label": written}, rows)

    def _quoted(self, spans: Iterable[Any], rows: pd.Index) -> pd.Series:
        """The text of each row's spans, between bars."""
        posts = zip(self.posts["text"][rows], spans, strict=True)
        return pd.Series([" | ".join(text[start:end] for start, end in own) for text, own in posts], rows, object)

    @cached_property
    def _binary_metrics(self) -> dict[str, Any]:
        return binary_metrics(self.truth.to_numpy(), self.flagged.to_numpy(), 0.5)

    def _of_verdict(self, errors: int) -> dict[str, Any]:
        truth, scores, rule = self.truth.to_numpy(), self.scores.to_numpy(), _rule(self.scorer, self.category)
        overall, model = rates(self.flagged, self.truth), model_of(self.scorer)
        of_score = {name: overall[name] for name in ("accuracy", "false_positive_rate", "recall")}
        of_score |= {"auroc": auroc(truth, scores), "calibration_error": calibration_error(truth, scores)}
        judged = self.predicted.loc[self.truth.index]
        worst = self.truth.index[worst_errors(truth, scores, rule["threshold"], errors)]
        return {
            "verdict": rule | of_score | self._binary_metrics,
            "verdicts": {
                verdict: binary_metrics(truth, judged[f"{verdict}_score"].to_numpy(), calibration.threshold)
                for verdict, calibration in (model.verdicts.items() if model else ())
            },
            "worst_errors": self.described(worst).assign(score=self.scores[worst]).to_dict("records"),
            "by": {column: rates_by(names, self.flagged, self.truth) for column, names in self.groups.items()},
        }

    def _without_verdict(self, errors: int) -> dict[str, Any]:
        result: dict[str, Any] = {"verdict": None, "verdicts": {}, "worst_errors": []}
        are_alike = self.predictions.shape == self.targets.shape  # a custom task's need not be
        if errors and (are_alike or isinstance(self.task, SpanTask)):
            worst = pd.Series(self._distances(), self.posts.index)[self.head_errors() > 0].nlargest(errors).index
            result["worst_errors"] = self.described(worst).assign(answer=self.head_answers()[worst]).to_dict("records")
        by = {column: _accuracy_by(names, self.head_errors() == 0) for column, names in self.groups.items()}
        return result | {"by": by}

    def _distances(self) -> np.ndarray:
        """Each post's mean absolute error, or for spans what its F1 lacks to be 1."""
        if isinstance(self.task, SpanTask):
            return 1 - f1_by_post(self.predictions, self.targets, self.task.threshold)
        if self.predictions.shape != self.targets.shape:
            raise ConfigError(f"The answers to '{self.module.name}' cannot be compared with its labels post by post.")
        return np.nanmean(np.abs(self.predictions - self.targets), axis=1)


def _contexts_for(model: Model | None, posts: pd.DataFrame) -> pd.Series | None:
    """The posts' contexts, if they have them and the model reads them."""
    if "context" in posts and not (model and model.heads.reads_context):
        log.warning("A model that was trained without context is measured on the posts alone.")
        return None
    return posts.get("context")


def _predict(scorer: Scorer, texts: pd.Series, contexts: pd.Series | None) -> tuple[pd.DataFrame, Columns]:
    """The columns of `predict` with every verdict's score, and each head's predictions as one array."""
    if not isinstance(scorer, Detector):
        return scorer.predict(texts), {}
    outputs = scorer.outputs(texts, context=contexts)
    by_verdict = {f"{verdict}_score": scores for verdict, scores in outputs.scores.items()}
    return pd.DataFrame(scorer.columns(outputs) | by_verdict, texts.index), outputs.predictions


def _head_for(module: DatasetModule, tasks: Iterable[Task]) -> Task:
    for task in tasks:
        same_kind = type(task) is type(module.task) and bool(task.parent) == bool(module.parent)
        if same_kind and (isinstance(task, SpanTask) or labels.same(task.labels, module.task.labels)):
            return task
    raise DataError(f"This model has no head for the labels of '{module.name}': {labels.listing(module.task.labels)}.")


def _targets_for(task: Task, module: DatasetModule, rows: np.ndarray) -> np.ndarray:
    """A dataset's targets with their columns in the order of a model's head."""
    if type(task).__name__ != type(module.task).__name__:
        raise DataError(f"The head '{task.name}' has another kind of task than '{module.name}'.")
    targets = module.targets[rows]
    if module.task.labels == task.labels or isinstance(task, SpanTask):
        return targets
    has_classes = isinstance(task, SingleLabelTask)
    used = np.flatnonzero(targets.any(0)) if has_classes else np.arange(targets.shape[1])
    names = [module.task.labels[column] for column in used]
    labels.require(names, task.labels, task.name, "the data")
    aligned = np.full((len(rows), len(task.labels)), 0 if has_classes else np.nan, np.float32)
    aligned[:, labels.places(names, task.labels)] = targets[:, used]
    return aligned


def _in_words(task: Task, values: np.ndarray) -> list[Any]:
    """Each row of targets or predictions as its labels, its one value, or its values as text."""
    if isinstance(task, SingleLabelTask | MultiLabelTask):
        return task.decode(np.nan_to_num(values))["label"].tolist()
    if values.shape[1] == 1:
        return values[:, 0].tolist()
    return [", ".join(f"{value:.3g}" for value in row) for row in values]


def _rule(scorer: Scorer, category: str) -> dict[str, Any]:
    """What decides whether a post is flagged. A classifier's rule is named after the outputs that count."""
    if not isinstance(scorer, Detector):
        name = ", ".join(scorer.outputs[category])
    else:
        name = scorer.verdict if category == VERDICT else category
    threshold = scorer.threshold if category == VERDICT else scorer.categories[category]
    return {"name": name, "category": category, "threshold": threshold}


def _accuracy_by(groups: pd.Series, correct: pd.Series) -> dict[str, dict[str, float]]:
    by_group = correct.groupby(groups).agg(posts="size", accuracy="mean")
    return by_group.sort_values("accuracy", kind="stable").to_dict("index")
