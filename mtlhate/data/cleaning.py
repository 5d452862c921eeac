"""Cleaning as a list of rules. A model stores its list, so scoring applies exactly what training applied."""

import html
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial

import regex

from mtlhate.errors import DataError

MAX_POST_CHARS = 100_000

Rule = dict[str, str]

URL = r"[Hh][Tt][Tt][Pp][Ss]?://\S+|www\.\S+|pic\.twitter\.com/\S+"
MENTION = r"@(?<![\w$*#!]@)\w+"
BARE_LINK = r"\b(?:[\w-]{1,63}\.){1,4}(?:com|org|net|gov|edu|info|io|ly|co|tv|me|be|us|uk)\b(?:/\S*)?"
EMAIL = r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,3}\.[A-Za-z]{2,}"
EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}]"
EMOJI_GLUE = r"[\p{Emoji_Modifier}\p{Variation_Selector}\u200d\u20e3]"


def _replace(pattern: str, replacement: str) -> Rule:
    return {"rule": "replace", "pattern": pattern, "with": replacement}


_DECODE: list[Rule] = [
    {"rule": "unescape_html"},
    _replace(r"(\p{M}{30})\p{M}+", r"\1"),  # normalising a stack of accents takes quadratic time
    {"rule": "normalize", "form": "NFKC"},
]
_SQUEEZE: Rule = {"rule": "squeeze_spaces"}

CLEANINGS: dict[str, list[Rule]] = {
    "light": [*_DECODE, _replace(URL, "http"), _replace(MENTION, "@user"), _SQUEEZE],
    "paper": [
        *_DECODE,
        {"rule": "lower"},
        _replace(f"{URL}|{EMOJI}|{EMOJI_GLUE}", " "),
        _replace(r"([\p{P}\p{S}])\1*", r" \1 "),
        _SQUEEZE,
        _replace(r"^rt$", ""),
    ],
}
NAME_EMOJI: list[Rule] = [_replace(EMOJI_GLUE, ""), {"rule": "name_characters", "pattern": EMOJI}, _SQUEEZE]


def _compile(rule: Rule) -> Callable[[str], str]:
    match rule["rule"]:
        case "unescape_html":
            return _unescape
        case "normalize":
            return partial(unicodedata.normalize, rule["form"])  # type: ignore[arg-type]
        case "lower":
            return str.lower
        case "squeeze_spaces":
            return lambda text: " ".join(text.split())
        case "replace":
            return partial(regex.compile(rule["pattern"]).sub, rule["with"])
        case "name_characters":
            return partial(regex.compile(rule["pattern"]).sub, lambda m: f" {unicodedata.name(m[0], '').lower()} ")
    raise ValueError(f"unknown cleaning rule '{rule['rule']}'")


def _unescape(text: str) -> str:
    try:
        return html.unescape(text)
    except ValueError:  # a character reference of thousands of digits
        return text


class Cleaner:
    def __init__(self, rules: Sequence[Rule]) -> None:
        self.rules = list(rules)
        self._steps = [_compile(rule) for rule in rules]

    def __call__(self, text: str) -> str:
        for step in self._steps:
            text = step(text)
        return text

    def __reduce__(self) -> tuple[type, tuple[list[Rule]]]:
        return Cleaner, (self.rules,)


# What two copies of a post share when they differ in case, punctuation, links, handles or a retweet mark.
# Saved models hold hashes of it, so a change here needs a new model format.
essence = Cleaner([*_DECODE, {"rule": "lower"}, _replace(rf"^\W*rt\b|{URL}|{MENTION}|{EMOJI_GLUE}|[^\w@]+|@", "")])

# For people to read: nothing that leads to a person or a page.
masked = Cleaner(
    [
        {"rule": "unescape_html"},
        _replace(URL, "[link]"),
        _replace(EMAIL, "[email]"),
        _replace(BARE_LINK, "[link]"),
        _replace(MENTION, "@user"),
        _SQUEEZE,
    ]
)


def refuse_overlong(length: int, where: str) -> None:
    if length > MAX_POST_CHARS:
        raise DataError(f"{where} has {length:,} characters; the limit for a post is {MAX_POST_CHARS:,}.")
