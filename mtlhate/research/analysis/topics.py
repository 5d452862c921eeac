"""Topics, each of which is a list of keywords."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd

from mtlhate.config.loading import load_section
from mtlhate.errors import ConfigError
from mtlhate.research.analysis.terms import words_of

TOPICS = {  # table 10 of the paper
    "Islam": "muslim muslims islamic islam religionofpeace",
    "Immigration & Refugees": "migrants migrant aliens alien illegal illegals refugees refugee immigrants immigrant "
    "immigration",
    "Race & Ethnicity": "racist black blacks asian asians jew jews",
    "Women": "woman women girl girls",
    "Terrorism & Extremism": "hamas terror terrorism terrorist terrorists radical",
    "US Politics": "hillary trump antifa liberals democrats democrat biden obama republican republicans president "
    "tcot tlot gop leftist",
}


@dataclass
class TopicsFile:
    """The YAML file of `--topics`, which gives each topic's keywords and phrases."""

    topics: dict[str, list[str]] = field(default_factory=dict)


def load_topics(path: str | Path | None) -> dict[str, list[str]]:
    """Read each topic's keywords from a YAML file, in the form of a post's words. The default is the paper's topics."""
    if path is None:
        return {name: keywords.split() for name, keywords in TOPICS.items()}
    written = load_section(TopicsFile, Path(path)).topics
    topics = {name: [" ".join(words_of(keyword)) for keyword in keywords] for name, keywords in written.items()}
    if not topics or not all(keywords and all(keywords) for keywords in topics.values()):
        raise ConfigError(f"{path} needs 'topics', each with a list of keywords.")
    return topics


def in_topics(posts: pd.Series, topics: Mapping[str, list[str]]) -> pd.DataFrame:
    """Tell for each post, given as its words joined by spaces, whether it has one of each topic's keywords."""
    patterns = {name: f"(?:^| )(?:{'|'.join(keywords)})(?: |$)" for name, keywords in topics.items()}
    return pd.DataFrame({name: posts.str.contains(pattern) for name, pattern in patterns.items()})
