"""The words of posts, their counts, and how alike two vocabularies are."""

from collections import Counter
from collections.abc import Mapping
from itertools import islice

import pandas as pd
import regex
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from mtlhate.data.cleaning import masked

WORD = regex.compile(r"\[(?:link|email)\]|@user(?:'s)?|(\w+(?:'\w+)*)")  # A mask matches, but gives no word.
STOP_WORDS = ENGLISH_STOP_WORDS | {"rt", "url", "http", "https", "just"}
STOP_WORDS |= {"i'm", "don't", "we're", "can't", "i'll", "we've"}
NUM_TOP_TERMS = 100


def words_of(text: str) -> list[str]:
    """Split a post into words in lower case, without links, handles or a possessive's ending."""
    text = masked(text).lower().replace("’", "'")
    return [word.removesuffix("'s") for word in WORD.findall(text) if word]


def top_terms(counts: Counter[str]) -> pd.Series:
    """Return the counts of the commonest terms, without stop words, numbers and single letters."""
    ranked = ((term, count) for term, count in counts.most_common() if _is_content_word(term))
    return pd.Series(dict(islice(ranked, NUM_TOP_TERMS)), dtype=int)


def ruzicka(counts: Mapping[str, Counter[str]]) -> pd.DataFrame:
    """Compute the Ruzicka similarity between every two corpora, from their terms' counts.

    It is the sum of the smaller over the sum of the larger of each term's two relative frequencies, so the sizes of
    the corpora do not matter.
    """
    by_corpus = {name: pd.Series(terms, dtype=float) / terms.total() for name, terms in counts.items() if terms}
    frequencies = pd.DataFrame(by_corpus).fillna(0)
    sum_of_smaller = frequencies.apply(lambda corpus: frequencies.clip(upper=corpus, axis=0).sum())
    sum_of_larger = 2 - sum_of_smaller  # Each corpus's frequencies add up to 1.
    return sum_of_smaller / sum_of_larger


def _is_content_word(term: str) -> bool:
    return len(term) > 1 and term not in STOP_WORDS and not term.isdigit()
