"""A user's file that is labelled like one of a model's own datasets, or that has several yes-or-no columns."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data.declared import Declared
from mtlhate.data.posts import open_posts, table_options
from mtlhate.errors import ConfigError, DataError, suggest
from mtlhate.model.folder import Model
from mtlhate.tables import Table
from mtlhate.tables.header import listed, matches
from mtlhate.tasks import labels
from mtlhate.tasks.base import Task, code_of
from mtlhate.tasks.multilabel import MultiLabelTask
from mtlhate.tasks.single_label import SingleLabelTask


class HeadFile(Declared):
    """A file whose labels are read by a task of any kind.

    Args:
        table: The file, opened for its posts.
        settings: The task, and our names for the label columns.
        sources: The file's name for each of those columns.
        head: The name of the head that the labels are for, if any.
    """

    def __init__(self, table: Table, settings: DatasetConfig, sources: Mapping[str, str], head: str | None) -> None:
        super().__init__(str(table.path), replace(settings, text=table.names[0]), Path())
        self.source, self.sources, self.head = table, sources, head

    def columns(self) -> dict[str, str]:
        return super().columns() | {column: self.sources[name] for name, column in self.target_columns().items()}

    def read(self) -> pd.DataFrame:
        return self.source.read(self.columns(), self.list_columns)


def head_named(name: str, model: Model | None) -> Task:
    """Return the task of a model's head, or refuse the name."""
    tasks = {task.name: task for task in model.heads.tasks} if model else {}
    if name not in tasks:
        raise ConfigError(f"This model has no head '{name}'. {suggest(name, tasks) if tasks else ''}".strip())
    return tasks[name]


def head_file(
    model: Model | None, given: DatasetConfig, head: str | None, harmless: Sequence[str], categories: Collection[str]
) -> HeadFile | None:
    """Open a file for the named head, or for the one whose columns it has. Return None for a file of plain labels.

    A yes-or-no column that has the name of one of the `categories` holds the labels for that category.
    """
    named, names_a_side = labels.listed(given.label), bool(given.problematic or harmless)
    may_have_head = model and not names_a_side and any(map(_has_own_columns, model.heads.tasks))
    if not (head or len(named) > 1 or may_have_head):
        return None
    if harmless:
        raise ConfigError("--harmless is for one column of labels, so it goes with neither --head nor several columns.")
    table = open_posts(given.path, {"text": given.text}, table_options(given), model.datasets.values() if model else ())
    task = head_named(head, model) if head else model and _head_by_columns(model, table, named)
    if model and task:
        file = _for_head(table, task, model.datasets[task.name], named)
    elif len(named) > 1:
        settings = DatasetConfig(task="multilabel", label=named, problematic=named)
        file = HeadFile(table, settings, dict(zip(named, named, strict=True)), None)
    else:
        return None
    if not task or isinstance(task, MultiLabelTask):
        own = {labels.fold(column): [column] for column in file.sources if labels.fold(column) in categories}
        file.settings.categories = own | (file.settings.categories or {})
    if given.problematic:
        if task and not isinstance(task, SingleLabelTask | MultiLabelTask):
            raise ConfigError(f"The head '{task.name}' has no labels that could be problematic.")
        file.settings.problematic, file.auxiliary = given.problematic, False
    return file


def _has_own_columns(task: Task) -> bool:
    """Whether a task's labels are the names of its columns, and not the values in one."""
    return not isinstance(task, SingleLabelTask)


def _head_by_columns(model: Model, table: Table, named: list[str]) -> Task | None:
    """The head that has the named columns. With none named, a column of plain labels goes before any head's."""
    tasks = list(filter(_has_own_columns, model.heads.tasks))
    if named:
        fitting = [task for task in tasks if labels.same(named, task.labels)]
    else:
        plain = [model.datasets[task.name].label or "label" for task in model.heads.tasks if task not in tasks]
        if not any(labels.is_among("label", task.labels) for task in tasks):
            plain.append("label")
        if any(matches(table.header, name) for name in plain if isinstance(name, str)):
            return None
        fitting = [task for task in tasks if all(matches(table.header, label) for label in task.labels)]
    if len(fitting) > 1:
        heads = labels.listing([task.name for task in fitting])
        raise DataError(f"{table.path} has the columns of several heads: {heads}. Name one with --head.")
    return fitting[0] if fitting else None


def _for_head(table: Table, task: Task, trained: DatasetConfig, named: list[str]) -> HeadFile:
    """Labels mean what they meant in training. The verdict is judged too, if the file has the problematic columns."""
    settings = DatasetConfig(task=code_of(task.to_dict())[0], labels=trained.labels, categories=trained.categories)
    problematic = task.problematic
    if _has_own_columns(task):
        sources = _sources(table, task, named)
        settings.label = list(sources)
        if len(sources) < len(task.labels):
            settings.categories = None
        if not set(problematic) <= set(sources):
            problematic = []
    elif trained.votes and not named and all(matches(table.header, name) for name in trained.votes):
        sources, settings.votes = dict(zip(trained.votes, trained.votes, strict=True)), trained.votes
    elif len(named) > 1:
        raise ConfigError(f"The head '{task.name}' takes one column of labels, not {len(named)}.")
    else:
        usual = matches(table.header, (*labels.listed(trained.label), "label"))
        sources = {"label": [*named, *usual, "label"][0]}
    file = HeadFile(table, settings, sources, task.name)
    file.problematic, file.auxiliary = problematic, not problematic  # unlike a setting's, these labels need not occur
    return file


def _sources(table: Table, task: Task, named: list[str]) -> dict[str, str]:
    """The file's column for each label. Named columns stand for the labels of their names, or else for all in order."""
    if not named:
        if present := {label: found[0] for label in task.labels if (found := matches(table.header, label))}:
            return present
    elif -1 not in (places := labels.places(named, task.labels)):
        return {task.labels[place]: column for place, column in zip(places, named, strict=True)}
    elif len(named) == len(task.labels):
        return dict(zip(task.labels, named, strict=True))
    raise DataError(
        f"The head '{task.name}' has the labels {labels.listing(task.labels)}. Name a column for each, in that order, "
        f"with --label-column. The columns of {table.path} are: {listed(table.columns)}."
    )
