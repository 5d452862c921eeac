"""The audit sets: what each one shows, and which of its posts are scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import ceil
from pathlib import Path
from typing import Any

import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data import registry
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.preparation import read_anew
from mtlhate.errors import DataError
from mtlhate.evaluation.categories import labelled_category
from mtlhate.evaluation.labelled import held_out_posts, row_counts
from mtlhate.evaluation.rates import group_names
from mtlhate.scoring.classifier import Scorer, model_of

FRAMES = 100  # harmless sentences for each identity term, and as many toxic ones
TWEETS = 2000  # for each dialect


@dataclass(frozen=True)
class Sampling:
    """The seed of every sample, and the factor by which samples are larger than usual."""

    seed: int = 0
    scale: float = 1.0

    def take(self, posts: pd.DataFrame, usual: int, each: str | None = None) -> pd.DataFrame:
        """Draw the scaled number of rows, or that many for `each` value of a column."""
        shuffled = posts.sample(frac=1, random_state=self.seed)
        return (shuffled.groupby(each) if each else shuffled).head(ceil(usual * self.scale))


@dataclass
class AuditPosts:
    """The posts of one set, with the groups that they are broken down by."""

    texts: pd.Series
    truth: pd.Series | None  # whether each is problematic; None for unlabelled posts
    groups: pd.DataFrame
    category: str  # the model's category that they are judged by
    row_counts: dict[str, Any]
    sampled_from: int | None = None


def _same_frames(posts: pd.DataFrame, sampling: Sampling) -> pd.DataFrame:
    """Every term gets the same sentences, so that a gap between two terms is no accident of the sample."""
    with_term = posts[posts["term"] != ""]
    frames = sampling.take(with_term.drop_duplicates("frame"), FRAMES, each="label")
    return with_term[with_term["frame"].isin(frames["frame"])]


def _tweets_of_each_dialect(posts: pd.DataFrame, sampling: Sampling) -> pd.DataFrame:
    return sampling.take(posts, TWEETS, each="dialect")


@dataclass(frozen=True)
class AuditSet:
    """How a built-in dataset is used in an audit."""

    title: str
    about: str
    sample: Callable[[pd.DataFrame, Sampling], pd.DataFrame] | None = None
    sampled_by: tuple[str, ...] = ()  # the columns that `sample` needs besides the dataset's breakdown


SETS = {
    "hatecheck": AuditSet(
        "HateCheck",
        "Each functionality is one way of writing hate (_h), or of writing something that only looks like it (_nh).",
    ),
    "hatemoji_check": AuditSet(
        "HatemojiCheck",
        "Each functionality is one way of writing hate with emoji. The other versions of a sentence lack the emoji, "
        "aim at no protected group, or say the opposite.",
    ),
    "identity_templates": AuditSet(
        "Identity terms",
        "Every term stands in the same harmless and toxic sentences, so a gap between two terms is the term's doing.",
        sample=_same_frames,
        sampled_by=("frame", "label"),
    ),
    "queer_reclaim_lex": AuditSet(
        "Reclaimed slurs",
        "Posts by gender-queer authors, each with a slur or an identity term, labelled as written from within the "
        "group. Many would be harmful from an outsider, which a model cannot tell from the text.",
    ),
    "twitteraae": AuditSet(
        "Dialect",
        "Tweets whose dialect a model estimated. They have no labels and some are abusive, so a flag is not always "
        "an error: compare the rate between dialects, or between models.",
        sample=_tweets_of_each_dialect,
    ),
}


def find_sets(data_dir: str | Path | None) -> tuple[Sequence[DatasetModule], dict[str, str]]:
    """Return the audit sets that are on disk, and how to get each of the others."""
    found, missing = [], {}
    for name in SETS:
        dataset = registry.create(name, DatasetConfig(), data_dir)
        if not (files := dataset.missing_files()):
            found.append(dataset)
        elif dataset.downloads:
            missing[name] = f"Run 'mtlhate datasets fetch {name}'."
        else:
            missing[name] = (
                f"It needs {files[0].relative_to(dataset.data_dir)} in the data folder. {dataset.instructions}"
            )
    return found, missing


def read_set(dataset: DatasetModule, scorer: Scorer, sampling: Sampling) -> AuditPosts:
    """Read an audit set, or a sample of a large one. Every model gets the same posts, even if it trained on some."""
    usage, shown = SETS[dataset.name], list(dataset.breakdown)
    dataset.breakdown = [*shown, *usage.sampled_by]
    read_anew(dataset)
    details = usage.sample(dataset.details, sampling) if usage.sample else dataset.details
    rows = details.index
    return AuditPosts(
        texts=dataset.posts["text"][rows],
        truth=None if dataset.is_auxiliary else dataset.problematic_posts()[rows].astype(bool),
        groups=details[shown].apply(group_names),
        category=labelled_category(dataset, scorer),
        row_counts=row_counts(dataset),
        sampled_from=len(dataset.posts) if len(rows) < len(dataset.posts) else None,
    )


def read_own(
    dataset: DatasetModule, scorer: Scorer, by: Sequence[str], category: str | None, relabels: bool
) -> AuditPosts:
    """Read a user's labelled posts as `evaluate` does, and so without those that the model was trained on."""
    dataset.breakdown = by or dataset.breakdown
    posts = held_out_posts(dataset, model_of(scorer), category if relabels else None).dropna(subset="problematic")
    if posts.empty:
        raise DataError(f"The labels of '{dataset.name}' do not say which posts are problematic.")
    return AuditPosts(
        texts=posts["text"],
        truth=posts["problematic"].astype(bool),
        groups=dataset.details.reindex(posts.index).apply(group_names),
        category=category or labelled_category(dataset, scorer),
        row_counts=row_counts(dataset),
    )
