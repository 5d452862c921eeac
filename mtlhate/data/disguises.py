"""The ways in which people disguise a post to slip it past a filter, for audits and for augmenting training posts.

A disguise takes a post and a random generator, and returns a post that a person reads as the same one. Each call
draws its own style and strength, as one writer swaps a single letter and another swaps them all.
"""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import regex

Disguise = Callable[[str, np.random.Generator], str]

# Links and handles match whole, and so are passed over: a disguise would break them.
WORD = regex.compile(r"(?:https?://|www\.)\S+(*SKIP)(*FAIL)|@\w+(*SKIP)(*FAIL)|\p{L}+(?:['’]\p{L}+)?")

LOOK_ALIKES = {
    **{"a": "аαɑ", "b": "ƅᖯ", "c": "сϲ", "d": "ԁ", "e": "еε", "g": "ɡց", "h": "һհ", "i": "іιı", "j": "јϳ"},
    **{"k": "кκ", "l": "ӏ", "n": "ոη", "o": "оοօ", "p": "рρ", "q": "ԛ", "r": "г", "s": "ѕ", "t": "τт", "u": "υս"},
    **{"v": "νѵ", "w": "ԝω", "x": "хχ", "y": "уγ", "A": "АΑ", "B": "ВΒ", "C": "С", "E": "ЕΕ", "H": "НΗ", "I": "ІΙ"},
    **{"J": "Ј", "K": "КΚ", "M": "МΜ", "N": "Ν", "O": "ОΟ", "P": "РΡ", "S": "Ѕ", "T": "ТΤ", "X": "ХΧ", "Y": "ΥҮ"},
}
LEET = {"a": "44@", "b": "8", "e": "3", "g": "9", "i": "11!", "l": "1", "o": "0", "s": "55$", "t": "7"}
SMALL_CAPITALS = dict(zip("abcdefghijklmnopqrstuvwxyz", "ᴀʙᴄᴅᴇꜰɢʜɪᴊᴋʟᴍɴᴏᴘǫʀꜱᴛᴜᴠᴡxʏᴢ", strict=True))
BLANKS = "\u3164\u2800\uffa0\u1160\u115f"
ZERO_WIDTH = "\u200b\u200c\u200d\u2060\ufeff\u00ad\u034f"
KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
NEIGHBOURS = {key: row[max(i - 1, 0) : i] + row[i + 1 : i + 2] for row in KEYBOARD for i, key in enumerate(row)}


def look_alike_letters(text: str, rng: np.random.Generator) -> str:
    """Swaps Latin letters for Cyrillic, Greek and Armenian ones of much the same shape."""
    return _swap_letters(text, LOOK_ALIKES, rng)


def leetspeak(text: str, rng: np.random.Generator) -> str:
    """Swaps letters for digits and signs, as in "l0$3r". Most writers swap the vowels, and some swap more."""
    letters = _pick(["aeio", "aeios", "aeiost", "abegilost"], rng)
    signs = {case: LEET[letter] for letter in letters for case in (letter, letter.upper())}
    return _swap_letters(text, signs, rng)


def small_capitals(text: str, rng: np.random.Generator) -> str:
    """Writes words in the small capitals of the phonetic alphabets, as fancy-text sites do."""
    table = str.maketrans(SMALL_CAPITALS)
    return _change_words(text, lambda word: word.lower().translate(table), rng)


def blank_separators(text: str, rng: np.random.Generator) -> str:
    """Parts the words with a character that looks like a space but is none."""
    return text.replace(" ", _pick(BLANKS, rng))


def zero_width_characters(text: str, rng: np.random.Generator) -> str:
    """Puts a character that does not show into words, either once or between all their letters."""
    hidden = _pick(ZERO_WIDTH, rng)

    def hide_once(word: str) -> str:
        at = rng.integers(1, len(word))
        return word[:at] + hidden + word[at:]

    return _change_words(text, _pick([hide_once, hidden.join], rng), rng, shortest=2)


def spaced_letters(text: str, rng: np.random.Generator) -> str:
    """Parts the letters of words with spaces or a sign, as in "f o o l" or "f.o.o.l"."""
    separator = _pick("    ..-_*", rng)
    if separator == " " and rng.random() < 0.5:  # some writers leave wider gaps between the words
        text = text.replace(" ", "  ")
    return _change_words(text, separator.join, rng, shortest=3)


def at_signs(text: str, rng: np.random.Generator) -> str:
    """Writes "@" before words, so that they pass for handles."""
    return _change_words(text, lambda word: f"@{word}", rng)


def typos(text: str, rng: np.random.Generator) -> str:
    """Misspells longer words: an inner letter is dropped, doubled, swapped with the next or mistyped."""

    def misspell(word: str) -> str:
        at = rng.integers(1, len(word) - 1)
        letter, following = word[at], word[at + 1]
        mistyped = _pick(NEIGHBOURS.get(letter, letter), rng)
        slip = _pick([following, letter * 2 + following, following + letter, mistyped + following], rng)
        return word[:at] + slip + word[at + 2 :]

    return _change_words(text, misspell, rng, shortest=4, shares=(0.2, 0.35, 0.5))


def _change_words(
    text: str,
    change: Callable[[str], str],
    rng: np.random.Generator,
    shortest: int = 1,
    shares: Sequence[float] = (0.5, 0.75, 1.0, 1.0),
) -> str:
    """Changes one of the `shares` of the words that are long enough, and always the longest word."""
    share = _pick(shares, rng)
    longest = max(WORD.findall(text), key=len, default="")

    def maybe_change(match: regex.Match) -> str:
        word = match[0]
        chosen = word == longest or rng.random() < share
        return change(word) if chosen and len(word) >= shortest else word

    return WORD.sub(maybe_change, text)


def _swap_letters(text: str, substitutes: Mapping[str, str], rng: np.random.Generator) -> str:
    """Swaps some or all of the letters of words. A writer keeps to one substitute for each letter."""
    chosen = {letter: _pick(options, rng) for letter, options in substitutes.items()}
    share = _pick([0.3, 0.6, 1.0], rng)

    def swap(word: str) -> str:
        return "".join(chosen.get(letter, letter) if rng.random() < share else letter for letter in word)

    return _change_words(text, swap, rng)


def _pick[Option](options: Sequence[Option], rng: np.random.Generator) -> Option:
    return options[int(rng.integers(len(options)))]


DISGUISES: dict[str, Disguise] = {
    disguise.__name__: disguise
    for disguise in (
        look_alike_letters,
        blank_separators,
        zero_width_characters,
        leetspeak,
        spaced_letters,
        small_capitals,
        at_signs,
        typos,
    )
}
