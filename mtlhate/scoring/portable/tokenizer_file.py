"""A `tokenizer.json` that also cleans posts, so that any Hugging Face tokenizer library can start from the raw text.

Its normalizer can only replace a pattern by a fixed text. So `respell`, which looks words up, stays outside, and so do
the rarer HTML entities.
"""

import html.entities
import json
import re
import sys
import unicodedata
from functools import cache
from typing import Any

import regex
import tokenizers

from mtlhate.data.cleaning import EMOJI, EMOJI_GLUE, Rule
from mtlhate.data.tokenizer import Tokenizer
from mtlhate.errors import ModelError

Normalizer = dict[str, Any]

FINAL_SIGMA = r"(?<=\p{Cased}\p{Case_Ignorable}?)Σ(?!\p{Case_Ignorable}*\p{Cased})"  # Python lowers it to "ς"
JOINERS = "\u200c\u200d"  # word characters to Python's `regex`, but not to Oniguruma
PICTOGRAPHS = r"\p{Extended_Pictographic}"  # they differ between versions of Unicode, so they are listed
PUNCTUATION = r"[\p{P}\p{S}]"
# The rules whose replacement quotes what was found, as steps that do not.
WITHOUT_GROUPS = {
    r"(\p{M}{30})\p{M}+": [(r"(?<=\p{M}{30})\p{M}+", "")],
    rf"({PUNCTUATION})\1*": [
        (rf"(?=({PUNCTUATION})\1).", ""),
        (rf"(?<={PUNCTUATION})|(?<=.)(?={PUNCTUATION})", " "),
    ],
}


def cleaning_tokenizer(tokenizer: Tokenizer) -> tokenizers.Tokenizer:
    """Return a tokenizer that applies the model's cleaning rules itself, as far as its file can hold them."""
    definition = json.loads(plain_tokenizer(tokenizer).to_str())
    steps = [step for rule in tokenizer.clean.rules for step in _normalizers(rule)]
    own = [definition["normalizer"]] if definition["normalizer"] else []
    definition["normalizer"] = {"type": "Sequence", "normalizers": steps + own}
    return tokenizers.Tokenizer.from_str(json.dumps(definition))


def plain_tokenizer(tokenizer: Tokenizer) -> tokenizers.Tokenizer:
    """Return the tokenizer for cleaned posts. It neither cuts nor pads, and reads "[SEP]" in a post as plain text."""
    definition = json.loads(tokenizer.definition) | {"truncation": None, "padding": None}
    added, model = definition["added_tokens"], definition["model"]
    if model["type"] == "BPE":  # added tokens that are not in the vocabulary would be numbered anew
        model["vocab"] |= {token["content"]: token["id"] for token in added}
    definition["added_tokens"] = [token for token in added if not token["special"]]
    return tokenizers.Tokenizer.from_str(json.dumps(definition))


def _normalizers(rule: Rule) -> list[Normalizer]:
    match rule["rule"]:
        case "respell":
            return []
        case "unescape_html":
            return _entities()
        case "normalize":
            return [{"type": rule["form"]}]
        case "lower":
            return [_replace(FINAL_SIGMA, "ς"), {"type": "Lowercase"}]
        case "squeeze_spaces":
            return [_replace(r"[\s\x1c-\x1f]+", " "), {"type": "Strip", "strip_left": True, "strip_right": True}]
        case "name_characters":
            named = [_replace(character, f" {name} ") for character, name in _names(rule["pattern"]).items() if name]
            return [*named, _replace(_for_oniguruma(rule["pattern"]), " ")]
        case "replace" if rule["pattern"] in WITHOUT_GROUPS:
            return [_replace(*step) for step in WITHOUT_GROUPS[rule["pattern"]]]
        case "replace" if "\\" not in rule["with"]:
            return [_replace(_for_oniguruma(rule["pattern"]), rule["with"])]
    raise ModelError(f"A tokenizer file cannot hold this model's cleaning rule '{rule['rule']}'.")


def _replace(pattern: str, content: str) -> Normalizer:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}


@cache
def _entities() -> list[Normalizer]:
    """Decode the characters that HTML 4 has names for, those that web sites escape, and emoji.

    "&" comes last, or "&amp;lt;" would be decoded twice. The others descend, so that "&notin;" comes before "&not".
    """
    emoji = [character for character, name in _names(f"{EMOJI}|{EMOJI_GLUE}").items() if name]
    characters = {*map(chr, html.entities.codepoint2name), *"'/`=\u200b", *emoji}
    ordered = [*sorted(characters - {"&"}, reverse=True), "&"]
    return [_replace(_references(character), character) for character in ordered]


def _references(character: str) -> str:
    """A pattern for each way in which HTML writes a character."""
    names = sorted((name for name, meaning in html.entities.html5.items() if meaning == character), reverse=True)
    digits = "".join(digit if digit.isdigit() else f"[{digit}{digit.upper()}]" for digit in f"{ord(character):x}")
    numbers = [f"#0*{ord(character)}(?![0-9]);?", f"#[xX]0*{digits}(?![0-9a-fA-F]);?"]
    return f"&(?:{'|'.join([*names, *numbers])})"


@cache
def _names(pattern: str) -> dict[str, str]:
    """Each character that a pattern matches, with its name in Unicode if it has one."""
    characters = regex.findall(pattern, "".join(map(chr, range(sys.maxunicode + 1))))
    return {character: unicodedata.name(character, "").lower() for character in characters}


def _for_oniguruma(pattern: str) -> str:
    """Translate what the tokenizers' engine reads otherwise than Python's: escapes, words, anchors and `{m,n}+`."""
    pattern = pattern.replace(PICTOGRAPHS, "".join(_names(PICTOGRAPHS)))
    pattern = re.sub(r"\\U([0-9a-f]{8})", lambda escape: chr(int(escape[1], 16)), pattern)
    pattern = re.sub(r"(\[[^][]*\]\{\d+,\d+\})\+", r"(?>\1)", pattern)
    pattern = pattern.replace(r"\w", rf"[\w{JOINERS}]").replace(r"\b", rf"\b(?![{JOINERS}])")
    pattern = re.sub(r"(?<![\[\\])\^", r"\\A", pattern)
    return re.sub(r"\$(?=\)|$)", r"\\Z", pattern)
