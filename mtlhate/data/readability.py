"""Whether a model can read a post: its script, its language and its tokens."""

from collections.abc import Iterable, Sequence

import regex

from mtlhate.data.cleaning import EMOJI
from mtlhate.data.languages import is_foreign, languages_of_datasets
from mtlhate.data.tokenizer import Tokenizer

EMOJI_PATTERN = regex.compile(EMOJI)
LEAST_UNKNOWN_CHARACTERS = 5


def is_unreadable(text: str, cleaned: str, tokenizer: Tokenizer, languages: Sequence[str] | None) -> bool:
    """Whether a post is in a script that the vocabulary lacks, in none of the `languages`, or mostly unknown tokens.

    A model with no record of its languages is judged by the script alone.
    """
    if languages is None:
        return tokenizer.alphabet.cannot_read(text)
    prose = _prose(text, cleaned, tokenizer)
    if tokenizer.alphabet.cannot_read(prose) or (languages and is_foreign(prose, languages)):
        return True
    unknown = tokenizer.count_unknown_characters(cleaned)
    return unknown >= LEAST_UNKNOWN_CHARACTERS and 2 * unknown > len(cleaned.replace(" ", ""))


def find_languages(samples: Iterable[Iterable[str]], tokenizer: Tokenizer) -> list[str]:
    """Return the languages that are common in any of these samples of raw posts."""
    return languages_of_datasets([_prose(text, tokenizer.clean(text), tokenizer) for text in own] for own in samples)


def _prose(text: str, cleaned: str, tokenizer: Tokenizer) -> str:
    """Return the cleaned post without its emoji, whose names would pass for English."""
    if text.isascii() or not EMOJI_PATTERN.search(text):
        return cleaned
    return tokenizer.clean(EMOJI_PATTERN.sub(" ", text))
