"""The cleaning rule that restores disguised English words.

The rule brings its patterns, its look-alike letters and its word list as data. Stored models rely on what this code
does with them, so a change of behaviour needs a rule of a new name. An ONNX export gets a copy of this file, which
therefore imports nothing from mtlhate.
"""

import math
import re
from collections.abc import Callable, Mapping
from functools import cached_property, lru_cache
from itertools import islice, product
from typing import Any

import regex

LONGEST_WORD = 20
LONGEST_UNLISTED_WORD = 14
LONGEST_HANDLE = 20
MOST_READINGS = 32
UNLISTED_WORD_COST, UNLISTED_LETTER_COST = 8, 3
UNUSUAL_READING_COST = 3  # "bl@ck" is "black", even if "block" were the commoner word
ENGLISH_SHARE = 0.65
ENDINGS = ("s", "re", "ll", "ve", "d")  # after an apostrophe

Substitute = Callable[[Any, Callable[[Any], str], str], str]


def _substitute(pattern: Any, replacement: Callable[[Any], str], text: str) -> str:
    return pattern.sub(replacement, text)


class Lexicon:
    """A list of words, the commonest first, and the characters that people write in place of each letter."""

    def __init__(self, words: str, substitutes: Mapping[str, str]) -> None:
        # By Zipf's law, a word's cost is about its negative log-probability.
        self._costs = {word: math.log(10 * rank) for rank, word in enumerate(words.split(), 1)}
        self._letters = {"’": "'"}
        for letter, characters in substitutes.items():
            for character in characters:
                self._letters[character] = self._letters.get(character, "") + letter
        self._likeliest = lru_cache(maxsize=2**16)(self._likeliest_reading)

    def read(self, word: str) -> str:
        """Returns the word that these characters stand for, in lower case."""
        return self._likeliest(word) if len(word) <= LONGEST_WORD else self._usual_reading(word)

    def __contains__(self, word: str) -> bool:
        """Whether the word has a reading in the list."""
        return _stem(self.read(word)) in self._costs

    def cost(self, reading: str) -> float:
        """Returns how unlikely a word is. One that is not in the list costs more for each letter."""
        return self._costs.get(_stem(reading), UNLISTED_WORD_COST + UNLISTED_LETTER_COST * len(reading))

    def split(self, run: str) -> str:
        """Puts spaces into a run of letters, so that it makes the likeliest words."""
        plain = self._usual_reading(run)
        best = [(0.0, 0)]  # for each prefix, its cost and where its last word starts
        for end in range(1, len(run) + 1):
            starts = range(max(end - LONGEST_WORD, 0), end)
            best.append(min((best[start][0] + self.cost(plain[start:end]), start) for start in starts))
        words, end = [], len(run)
        while end:
            start = best[end][1]
            words.append(run[start:end])
            end = start
        return " ".join(reversed(words))

    def _usual_reading(self, word: str) -> str:
        return "".join(self._options(character)[0] for character in word)

    def _likeliest_reading(self, word: str) -> str:
        usual, *others = map("".join, islice(product(*map(self._options, word)), MOST_READINGS))
        other = min(others, key=self.cost, default=usual)
        return other if self.cost(other) + UNUSUAL_READING_COST < self.cost(usual) else usual

    def _options(self, character: str) -> str:
        return self._letters.get(character) or character.lower()[0]


class Respeller:
    """Joins spaced letters, frees words that pose as handles, and turns look-alikes and leetspeak into letters."""

    def __init__(self, rule: Mapping[str, Any]) -> None:
        self._rule = rule
        self._patterns = {name: regex.compile(pattern) for name, pattern in rule["patterns"].items()}
        self._hints = {name: re.compile(pattern) for name, pattern in rule["hints"].items()}

    def __call__(self, text: str, sub: Substitute = _substitute) -> str:
        """Returns the restored post. Every change to it goes through `sub`, by which a caller can follow them."""
        if not text.isascii() and self._hints["glued"].search(text):
            text = sub(self._patterns["glued"], self._unglue, text)
        if self._hints["spaced"].search(text):
            text = self._join_spaced(text, sub)
        if self._hints["chained"].search(text):
            text = sub(self._patterns["chained"], lambda chain: " ".join(chain.captures("word")), text)
        if "@" in text:
            text = self._free_handles(text, sub)
        if self._hints["substitute"].search(text):
            text = self._restore_letters(text, sub)
        return text

    @cached_property
    def _lexicon(self) -> Lexicon:
        return Lexicon(self._rule["words"], self._rule["substitutes"])

    def _unglue(self, run: regex.Match) -> str:
        """Turns invisible characters into spaces where they part words, and not the letters of one word."""
        words = run.captures("word")
        joined, parted = "".join(words), " ".join(words)
        are_words = len(joined) >= 2 * len(words) and joined not in self._lexicon and self._is_english(parted)
        return parted if are_words else joined

    def _join_spaced(self, text: str, sub: Substitute) -> str:
        joined = sub(self._patterns["spaced"], self._join, text)
        if joined == text:  # on its own, a pair of letters is no sign of a disguise
            return text
        return sub(self._patterns["spaced_pair"], self._join, joined)

    def _join(self, run: regex.Match) -> str:
        """Joins a run of parted characters if they spell words, or are too many letters to be anything else."""
        joined = "".join(run.captures("character"))
        letters = len(self._patterns["latin"].findall(joined))
        if letters and joined in self._lexicon:
            return joined
        if letters < 4:
            return run[0]
        split = self._patterns["word"].sub(lambda word: self._lexicon.split(word[0]), joined)
        if self._is_english(split) or letters > LONGEST_UNLISTED_WORD:
            return split
        return joined if joined.isascii() and joined.isalpha() else run[0]

    def _free_handles(self, text: str, sub: Substitute) -> str:
        """Takes the "@" off words, and off every handle if most of them are words or the post has nothing else."""
        names = self._patterns["handle"].findall(text)
        words = [name for name in names if self._is_no_handle(name)]
        mostly_words = len(words) >= 3 and 2 * len(words) > len(names)
        freed = set(names if mostly_words or self._patterns["only_handles"].fullmatch(text) else words)
        if not freed:
            return text

        def free(handle: regex.Match) -> str:
            name = handle[1]
            if name not in freed:
                return handle[0]
            return min(name, f"a{name}", key=lambda word: self._lexicon.cost(self._lexicon.read(word)))

        return sub(self._patterns["handle"], free, text)

    def _is_no_handle(self, name: str) -> bool:
        """Whether this is a word, perhaps with "@" as its first letter, or is too long for a handle."""
        return name in self._lexicon or f"a{name}" in self._lexicon or len(name) > LONGEST_HANDLE

    def _restore_letters(self, text: str, sub: Substitute) -> str:
        """Restores the words that are clearly disguised, and in a post with many of them the doubtful ones too."""
        words = self._patterns["word"].findall(text)
        doubtful = [word for word in words if not self._patterns["plain"].fullmatch(word)]
        clear = [word for word in doubtful if self._is_clearly_disguised(word)]
        if not clear:
            return text
        if "".join(doubtful).isascii() or self._is_english(text):
            clear += [word for word in doubtful if self._is_short_look_alike(word)]
        else:  # the post may be in another language
            clear = [word for word in clear if word in self._lexicon and self._patterns["telltale"].fullmatch(word)]
        restored = set(clear)
        if len(clear) >= max(2, len(words) / 10):
            restored.update(word for word in doubtful if word in self._lexicon or self._patterns["latin"].search(word))

        def restore(word: regex.Match) -> str:
            return _in_case_of(word[0], self._lexicon.read(word[0])) if word[0] in restored else word[0]

        return sub(self._patterns["word"], restore, text)

    def _is_clearly_disguised(self, word: str) -> bool:
        if self._patterns["innocent"].fullmatch(word):
            return False
        return word in self._lexicon or bool(self._patterns["telltale"].fullmatch(word))

    def _is_short_look_alike(self, word: str) -> bool:
        """Whether a word reads as English, and is too short to tell from one of another script by itself."""
        is_foreign = word.isalpha() and not self._patterns["latin"].search(word)
        return is_foreign and bool(self._patterns["innocent"].fullmatch(word)) and word in self._lexicon

    def _is_english(self, text: str) -> bool:
        """Whether most of the letters outside handles and links are in words of the list, however those are spelt."""
        words = [word for word in self._patterns["word"].findall(text) if not word.startswith(("@", "http"))]
        known = [word for word in words if word in self._lexicon or self._patterns["telltale"].fullmatch(word)]
        return sum(map(len, known)) >= ENGLISH_SHARE * sum(map(len, words))


def _stem(word: str) -> str:
    stem, _, ending = word.partition("'")
    return stem if ending in ENDINGS else word


def _in_case_of(word: str, reading: str) -> str:
    if word.isupper():
        return reading.upper()
    if word[0].isupper():
        return reading.capitalize()
    return reading
