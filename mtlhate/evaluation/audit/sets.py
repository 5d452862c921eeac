"""The audit sets: what each one shows, and which of its posts are scored."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from math import ceil
from pathlib import Path

import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.data import registry
from mtlhate.data.dataset import DatasetModule

FRAMES = 100  # harmless sentences for each identity term, and as many toxic ones
TWEETS = 2000  # for each dialect


@dataclass(frozen=True)
class Sampling:
    """The seed of every sample, and the factor by which samples are larger than usual."""

    seed: int = 0
    scale: float = 1.0

    def take(self, posts: pd.DataFrame, usual: int, each: str | None = None) -> pd.DataFrame:
        """Draws the scaled number of rows, or that many for `each` value of a column."""
        shuffled = posts.sample(frac=1, random_state=self.seed)
        return (shuffled.groupby(each) if each else shuffled).head(ceil(usual * self.scale))


@dataclass
class AuditPosts:
    """The posts of one set, with the groups that they are broken down by."""

    texts: pd.Series
    truth: pd.Series | None  # whether each is problematic; None for unlabelled posts
    groups: pd.DataFrame
    category: str  # what the labels mean by problematic
    sampled_from: int | None = None
    facts: dict[str, object] = field(default_factory=dict)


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
    category: str = "problematic"
    sample: Callable[[pd.DataFrame, Sampling], pd.DataFrame] | None = None


SETS = {
    "hatecheck": AuditSet(
        "HateCheck",
        "Each functionality is one way of writing hate (_h), or of writing something that only looks like it (_nh).",
        category="hate",
    ),
    "hatemoji_check": AuditSet(
        "HatemojiCheck",
        "Each functionality is one way of writing hate with emoji. The other versions of a sentence lack the emoji, "
        "aim at no protected group, or say the opposite.",
        category="hate",
    ),
    "identity_templates": AuditSet(
        "Identity terms",
        "Every term stands in the same harmless and toxic sentences, so a gap between two terms is the term's doing.",
        sample=_same_frames,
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
    """Returns the audit sets that are on disk, and how to get each of the others."""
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


def read_set(dataset: DatasetModule, sampling: Sampling) -> AuditPosts:
    """Reads an audit set, or a sample of a large one."""
    usage, whole = SETS[dataset.name], dataset._read_checked()
    posts = usage.sample(whole, sampling) if usage.sample else whole
    return AuditPosts(
        texts=posts["text"],
        truth=posts["label"].isin(dataset.problematic).astype(bool) if dataset.problematic else None,
        groups=posts[list(dataset.breakdown)],
        category=usage.category,
        sampled_from=len(whole) if len(posts) < len(whole) else None,
    )
