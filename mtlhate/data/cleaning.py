"""Cleaning as a list of rules. A model stores its list, so scoring applies exactly what training applied."""

import html
import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import regex

from mtlhate.data import robust
from mtlhate.data.respelling import Respeller
from mtlhate.data.tracing import Trace
from mtlhate.errors import DataError

MAX_POST_CHARS = 100_000

Rule = dict[str, Any]

URL = r"[Hh][Tt][Tt][Pp][Ss]?://\S+|www\.\S+|pic\.twitter\.com/\S+"
MENTION = r"@(?<![\w$*#!]@)\w+"
BARE_LINK = r"\b(?:[\w-]{1,63}\.){1,4}(?:com|org|net|gov|edu|info|io|ly|co|tv|me|be|us|uk)\b(?:/\S*)?"
SHORT_LINK = r"\b(?:[a-z0-9-]{1,30}\.){1,3}[a-z]{2,4}/[!-~]+"
CREDIT = r"\b(?:rt|mt|via|cc|h/t)\W{0,3}?@\w+"
EMAIL = r"[\w.+-]{1,64}@[\w-]{1,63}(?:\.[\w-]{1,63}){0,3}\.[A-Za-z]{2,}"
EMOJI = r"[\p{Extended_Pictographic}\p{Regional_Indicator}]"
EMOJI_GLUE = r"[\p{Emoji_Modifier}\p{Variation_Selector}\u200d\u20e3]"

_ENTITY = re.compile(r"&(?:#[0-9]+;?|#[xX][0-9a-fA-F]+;?|[^\t\n\f <&#;]{1,32};?)")  # all that HTML may take for one
_BEYOND_ASCII, _SPACES, _GRAPHEME = re.compile(r"[^\0-\x7f]"), re.compile(r"\s+"), regex.compile(r"\X")


def _replace(pattern: str, replacement: str) -> Rule:
    return {"rule": "replace", "pattern": pattern, "with": replacement}


def _beyond_ascii(rule: Rule) -> Rule:
    """Marks a rule that changes no ASCII text, so that such text can skip it."""
    return rule | {"skip_ascii": True}


_UNESCAPE: Rule = {"rule": "unescape_html"}
_CUT_ACCENTS = _replace(r"(\p{M}{30})\p{M}+", r"\1")  # normalising a stack of accents takes quadratic time
_NORMALIZE: Rule = {"rule": "normalize", "form": "NFKC"}
_DECODE = [_UNESCAPE, _CUT_ACCENTS, _NORMALIZE]
_SQUEEZE: Rule = {"rule": "squeeze_spaces"}

CLEANINGS: dict[str, list[Rule]] = {
    "robust": [
        _replace(robust.BARE_AMPERSAND, "&amp;"),
        _UNESCAPE,
        _beyond_ascii(_CUT_ACCENTS),
        _NORMALIZE,
        _beyond_ascii(_replace(robust.BLANKS, " ")),
        _beyond_ascii(_replace(robust.DECORATIONS, "")),
        _replace(robust.LINK, "http "),
        {"rule": "respell", "patterns": robust.PATTERNS, "hints": robust.HINTS},
        _beyond_ascii(_replace(robust.HIDDEN, "")),
        _replace(MENTION, "@user"),
        _SQUEEZE,
    ],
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
KEY_VERSIONS = {"robust": 2, "light": 1, "paper": 1}  # the older cleanings keep the splits that they have always had
NAME_EMOJI: list[Rule] = [
    _beyond_ascii(_replace(EMOJI_GLUE, "")),
    _beyond_ascii({"rule": "name_characters", "pattern": EMOJI}),
    _SQUEEZE,
]


def _compile(rule: Rule) -> Callable[[str], str]:
    match rule["rule"]:
        case "unescape_html":
            return _unescape
        case "normalize":
            return partial(unicodedata.normalize, rule["form"])
        case "lower":
            return str.lower
        case "squeeze_spaces":
            return lambda text: " ".join(text.split())
        case "replace":
            return partial(regex.compile(rule["pattern"]).sub, rule["with"])
        case "respell":
            return Respeller(rule)
        case "name_characters":
            return partial(regex.compile(rule["pattern"]).sub, _name)
    raise ValueError(f"unknown cleaning rule '{rule['rule']}'")


def _follow(rule: Rule, step: Any, trace: Trace) -> None:
    """Applies a rule piece by piece, so that the trace knows where each came from. `step` is its compiled form."""
    match rule["rule"]:
        case "unescape_html":
            trace.replace(_ENTITY, lambda entity: step(entity[0]))
        case "normalize":  # takes each character apart, and then puts together what belongs together
            trace.replace(_BEYOND_ASCII, lambda one: unicodedata.normalize(rule["form"].replace("C", "D"), one[0]))
            trace.replace(_GRAPHEME, lambda grapheme: step(grapheme[0]))
        case "lower":
            trace.replace(_BEYOND_ASCII, lambda one: one[0].lower() if len(one[0].lower()) > 1 else one[0])
            trace.text = step(trace.text)  # which now keeps its length
        case "squeeze_spaces":
            trace.replace(_SPACES, lambda run: "" if run.start() == 0 or run.end() == len(run.string) else " ")
        case "replace":
            trace.replace(regex.compile(rule["pattern"]), rule["with"])
        case "respell":
            step(trace.text, lambda pattern, replacement, _: trace.replace(pattern, replacement, by_letter=True))
        case "name_characters":
            trace.replace(regex.compile(rule["pattern"]), _name)


def _name(character: regex.Match) -> str:
    return f" {unicodedata.name(character[0], '').lower()} "


def _completed(rule: Rule) -> Rule:
    """Gives a new `respell` rule its tables, which are slow to make. A stored rule has its own."""
    if rule["rule"] == "respell" and "words" not in rule:
        return rule | robust.tables()
    return rule


def _unescape(text: str) -> str:
    try:
        return html.unescape(text)
    except ValueError:  # a character reference of thousands of digits
        return text


class Cleaner:
    """Applies a list of rules to a post. Its `rules` are plain data, from which the same cleaner can be made again.

    `key_version` says by which of the `FINGERPRINTS` near-copies are told among the posts that it cleans.
    """

    def __init__(self, rules: Sequence[Rule], key_version: int = 1) -> None:
        self.rules, self.key_version = [_completed(rule) for rule in rules], key_version
        self._steps = [(_compile(rule), rule.get("skip_ascii", False)) for rule in self.rules]

    def __call__(self, text: str) -> str:
        for step, skip_ascii in self._steps:
            if not (skip_ascii and text.isascii()):
                text = step(text)
        return text

    def trace(self, text: str) -> Trace:
        """Cleans a post as a call does, and also says where each character of the result came from."""
        trace = Trace(text)
        for rule, (step, skip_ascii) in zip(self.rules, self._steps, strict=True):
            if not (skip_ascii and trace.text.isascii()) and step(trace.text) != trace.text:
                _follow(rule, step, trace)
        return trace

    def __reduce__(self) -> tuple[type, tuple[list[Rule], int]]:
        return Cleaner, (self.rules, self.key_version)


# What two copies of a post share when they differ in case, punctuation, links, handles or a retweet mark.
# Key version 2 also drops credits such as "via @name", and links without "http". See `copies` for their use.
_INCIDENTAL = rf"^\W*rt\b|{URL}|{MENTION}|{EMOJI_GLUE}|[^\w@]+|@"
fingerprint = Cleaner([*_DECODE, {"rule": "lower"}, _replace(_INCIDENTAL, "")])
FINGERPRINTS = {
    1: fingerprint,
    2: Cleaner([*_DECODE, {"rule": "lower"}, _replace(f"{CREDIT}|{SHORT_LINK}|{_INCIDENTAL}", "")]),
}

# For people to read: nothing that leads to a person or a page.
masked = Cleaner(
    [
        _UNESCAPE,
        _replace(URL, "[link]"),
        _replace(EMAIL, "[email]"),
        _replace(BARE_LINK, "[link]"),
        _replace(MENTION, "@user"),
        _SQUEEZE,
    ]
)


def refuse_overlong(length: int, where: str) -> None:
    """Refuse a post of more than `MAX_POST_CHARS` characters. `where` names it."""
    if length > MAX_POST_CHARS:
        raise DataError(f"{where} has {length:,} characters; the limit for a post is {MAX_POST_CHARS:,}.")
