"""The language of a post, as the Compact Language Detector 2 finds it."""

from collections import Counter
from collections.abc import Iterable, Sequence

import regex

# The placeholders that cleanings and corpora leave, hashtags, and the characters that the detector refuses.
NO_PROSE = regex.compile(r"@\s?\w+|#\s?\w+|\b(?:http|URL|RT)\b|[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]")
SHORTEST_TEXT = 15  # characters; the language of a shorter text is a guess
LEAST_PERCENT = 25  # of a post, for a language to count as one of the post's
LEAST_SHARE = 0.02  # of a dataset's posts, for a language to count as one of the dataset's
UNSURE = {"un", "xxx", "zzp", "sco"}  # unknown, ignored, Pig Latin and Scots, which English slang often passes for


def languages_of_post(cleaned: str, expected: str | None = None) -> list[str]:
    """Returns the codes of the post's languages, the main one first, or none if they cannot be told.

    A close call goes to the `expected` language.
    """
    import pycld2

    prose = NO_PROSE.sub(" ", cleaned).strip()
    if len(prose) < SHORTEST_TEXT:
        return []
    hint = {"hintLanguage": expected} if expected else {}
    is_reliable, _, found = pycld2.detect(prose, isPlainText=True, bestEffort=True, **hint)
    codes = [code for _, code, percent, _ in found if percent >= LEAST_PERCENT]
    return codes if is_reliable and UNSURE.isdisjoint(codes) else []


def languages_of_datasets(samples: Iterable[Iterable[str]]) -> list[str]:
    """Returns the languages that are common in any of these samples of cleaned posts, the commonest first."""
    common: Counter[str] = Counter()
    for sample in samples:
        counts = Counter(codes[0] for codes in map(languages_of_post, sample) if codes)
        common.update({code: count for code, count in counts.items() if count >= LEAST_SHARE * counts.total()})
    return [code for code, _ in common.most_common()]


def is_foreign(cleaned: str, languages: Sequence[str]) -> bool:
    """Whether the post is clearly in none of these languages, of which the first is the likeliest."""
    found = languages_of_post(cleaned, expected=languages[0])
    return bool(found) and set(found).isdisjoint(languages)
