"""Terms, topics, and how alike the vocabularies of datasets are."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import pandas as pd
import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from mtlhate.config.loading import load_section
from mtlhate.data.cleaning import masked
from mtlhate.errors import ConfigError

WORD = regex.compile(r"\[(?:link|email)\]|@user(?:'s)?|(\w+(?:'\w+)*)")  # masks match, but give no word
FILLERS = ENGLISH_STOP_WORDS | {"rt", "url", "http", "https", "just", "i'm", "don't", "we're", "can't", "i'll", "we've"}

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
    topics: dict[str, list[str]] = field(default_factory=dict)


def words_of(text: str) -> list[str]:
    """In lower case, and without links, handles or a possessive's ending."""
    return [word.removesuffix("'s") for word in WORD.findall(masked(text).lower().replace("’", "'")) if word]


def count_terms(posts: Iterable[str]) -> Counter[str]:
    """Of posts given as their words, joined by spaces."""
    return Counter(word for post in posts for word in post.split())


def commonest(counts: Counter[str], most: int = 100) -> pd.Series:
    telling = (term for term, _ in counts.most_common() if is_telling(term))
    return pd.Series({term: counts[term] for term, _ in zip(telling, range(most), strict=False)}, dtype=int)


def is_telling(term: str) -> bool:
    return len(term) > 1 and term not in FILLERS and not term.isdigit()


def load_topics(path: str | Path | None) -> dict[str, list[str]]:
    if path is None:
        return {name: keywords.split() for name, keywords in TOPICS.items()}
    topics = load_section(TopicsFile, Path(path)).topics
    topics = {name: [" ".join(words_of(keyword)) for keyword in keywords] for name, keywords in topics.items()}
    if not topics or not all(keywords and all(keywords) for keywords in topics.values()):
        raise ConfigError(f"{path} needs 'topics', each with a list of keywords.")
    return topics


def in_topics(posts: pd.Series, topics: Mapping[str, list[str]]) -> pd.DataFrame:
    """Whether each post, given as its words, has one of each topic's keywords or phrases."""
    patterns = {name: f"(?:^| )(?:{'|'.join(keywords)})(?: |$)" for name, keywords in topics.items()}
    return pd.DataFrame({name: posts.str.contains(pattern) for name, pattern in patterns.items()})


def ruzicka(counts: Mapping[str, Counter[str]]) -> pd.DataFrame:
    """The sum of the smaller over the sum of the larger of each term's shares, so that size does not count."""
    shares = pd.DataFrame(
        {name: pd.Series(terms, dtype=float) / terms.total() for name, terms in counts.items() if terms}
    )
    shares = shares.fillna(0)
    overlap = shares.apply(lambda own: shares.clip(upper=own, axis=0).sum())
    return overlap / (2 - overlap)
