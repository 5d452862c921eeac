"""The patterns and tables of the `robust` cleaning. No pattern takes more than linear time."""

import string
import unicodedata
from collections import Counter
from functools import cache
from itertools import chain
from typing import Any

ENCLOSED = r"\U0001f130-\U0001f189\U0001f1e6-\U0001f1ff"  # letters in squares and circles
ALPHABETIC = rf"\p{{Latin}}\p{{Greek}}\p{{Cyrillic}}\p{{Armenian}}!-~’{ENCLOSED}"  # these need no joiners or marks
INVISIBLE = r"[\p{Default_Ignorable_Code_Point}\p{Cf}]"

BARE_AMPERSAND = r"&(?=[a-zA-Z])(?!\w{2,8};|(?:amp|lt|gt|quot)\b)"  # HTML would read "&parasites" as "¶sites"
BLANKS = r"[\u115f\u1160\u2800\U0001d159]"  # NFKC turns the other Hangul fillers into these
HIDDEN = rf"{INVISIBLE}(?<=(?:[ {ALPHABETIC}]|^).){INVISIBLE}*"
# Accents that NFKC could not join to their letter, stacks of accents, and lines through or under a letter.
DECORATIONS = rf"\p{{M}}(?:(?<=[ -~].)|(?<=[ {ALPHABETIC}].)(?:\p{{M}}|(?<=[\u0305\u0332-\u0338\u0489])))\p{{M}}*"

# A link may be a post in disguise. Its words stay if they take the place of the host, or if it is nearly all the post.
SCHEME = r"[Hh][Tt][Tt][Pp][Ss]?://"
WWW = r"www\.(?<!\wwww\.)"
LINKED_WORD = r"\p{Latin}[\p{Latin}'’,.!?]{0,30}+"
WORDY_HOST = rf"(?=(?:{LINKED_WORD}[-_+]){{2}}\p{{Latin}}|(?:\p{{Latin}}{{1,30}}\.){{4}}\p{{Latin}})"
WORDY_PATH = rf"(?<=^.{{0,40}})[\w./-]{{1,100}}?/(?=(?:{LINKED_WORD}[-_+]){{3}}\p{{Latin}})(?=\S*+.{{0,20}}$)"
IN_LINK = r"[!-~\p{Latin}]"
LINK = (
    rf"(?=[Hhwp])(?:(?:{SCHEME}(?:www\.)?+|{WWW})(?:{WORDY_HOST}|{WORDY_PATH})"
    rf"|(?:{SCHEME}|{WWW}[\w-]{{1,63}}\.(?=\w)|pic\.twitter\.com/){IN_LINK}+)"
)

LETTER = rf"[\p{{L}}0-9@$€£¢¥∂{ENCLOSED}]"  # or whatever may stand for one
SIGN = r"(?:[^\w\s'’@$]|_)"
WORD_START, WORD_END = r"(?<![\p{L}\p{N}'’])", r"(?![\p{L}\p{N}])"
# The scripts whose letters are seldom in one word with Latin ones, and the phonetic alphabets' small capitals.
UNUSUAL = r"[\p{Greek}\p{Cyrillic}\p{Armenian}\p{Cherokee}\p{Coptic}\p{Phonetic_Extensions}ʙɢʜɪʟɴʀʏꜰꜱɡɑ]"


def _spaced(repeats: str) -> str:
    """Matches single characters with the same sign, any signs, or spaces between them, as often as `repeats` says."""
    letter, visible = rf"(?<character>{LETTER}|['’])", r"(?<character>\S)"
    same_sign = rf"{letter}(?=(?<gap> ?{SIGN}{{1,2}} ?))(?:\g<gap>{letter}){repeats}"
    any_signs = rf"{letter}(?:{SIGN}{letter}){repeats}"
    spaces = rf"{visible}(?=(?<gap>\s\s?))(?:\g<gap>{visible}){repeats}(?!{SIGN}{LETTER}{WORD_END})"
    return rf"{WORD_START}(?:{same_sign}|{any_signs}|{spaces}){WORD_END}"


PATTERNS = {
    # A word, however it is spelt. An exclamation mark at its end is punctuation.
    "word": rf"[!|]?{LETTER}(?:[!|+]{{0,3}}{LETTER})*+(?:!?\|{{1,2}})?(?:['’]{LETTER}++)?|(?<!\S)!(?:'\w++|(?= \w))",
    "latin": r"\p{Latin}",
    # A word that needs no restoring: it has only ASCII letters and no "I" that passes for "l", or it is a handle.
    "plain": r"(?:[a-zA-Z'’](?<![a-z]I))++|@.+",
    # A word that is no sign of a disguise, though it may be part of one: it is very short, a number, a price or a
    # measure, a short word of another script, or has one accent.
    "innocent": (
        r".{1,2}|[0-9@$€£¢¥!|+'’]+"
        r"|(?i:[$€£¢¥]?\d+(?:st|nd|rd|th|'?s|[ap]m|[kmb]n?|ft|lbs?|[mgt]b|[ckm]m|yrs?|hrs?)|US\$\d+)"
        r"|\P{Latin}{3}|[a-zA-Z]*+[^\P{Latin}\x00-\xbfıøØłđ\u0180-\uffff][a-zA-Z]*+"
    ),
    # A word that is disguised, whether or not it is in the list.
    "telltale": (
        rf"(?=.{{3,30}}$)(?=(?:\P{{Latin}}*+\p{{Latin}}){{2}})(?=.*{UNUSUAL}).+"
        r"|(?=.{5,20}$)(?:[a-zA-Z]+[013$]{1,2}|[a-zA-Z]{1,2}4)(?:[a-z]+[0134@$]{1,2})*[a-z]+"
    ),
    "handle": rf"@(?<![\w$*#!]@)(?!@|(?i:user)\b)((?:{LETTER}|_)++(?:['’]\p{{L}}++)?)",
    "only_handles": r"(?:\P{L}*?@\p{L}++(?:['’]\p{L}++)?(?!\w)){2,}+\P{L}*+",
    "spaced": _spaced("{2,}"),
    "spaced_pair": _spaced("{1}"),
    # Three strings or more with invisible characters between them, which may stand for spaces.
    "glued": rf"(?<![{ALPHABETIC}])(?<word>[{ALPHABETIC}]++)(?:{INVISIBLE}++(?<word>[{ALPHABETIC}]++)){{2,}}+",
    # Four words or more with the same sign between them, outside handles.
    "chained": (
        r"@\w{1,15}\b(*SKIP)(*FAIL)|"
        rf"{WORD_START}(?<word>{LINKED_WORD})(?=(?<gap>[-_+*|~&/]))"
        rf"(?:\g<gap>(?<word>{LINKED_WORD}|\d{{1,3}}(?=\g<gap>\p{{Latin}}))){{3,}}+"
    ),
}

# Quick tests, in the syntax of the standard library's `re`, that spare ordinary posts the patterns above.
HINTS = {
    "glued": r"[\xad\u034f\u061c\u180e\u200b-\u200f\u202a-\u202e\u2060-\u206f\ufe00-\ufeff\U000e0000-\U000e0fff]\S",
    "spaced": r"[^a-zA-Z0-9][\w@$'’🄰-🇿][^a-zA-Z0-9]{1,4}[\w@$'’!🄰-🇿](?![a-zA-Z0-9])",
    "chained": r"([-_+*|~&/])[^\s_+*|~&/-]{1,31}\1[^\s_+*|~&/-]{1,31}\1",
    "substitute": (
        r"[0-9$@!|+I\x80-\u2000\u20a0-\U0001f1ff]"
        r"(?:(?<=[a-z]I)|(?<=[a-zA-Z][0-9$@])|(?<![I@])[a-zA-Z]|(?<=[^\x00-\x7f]))"
    ),
}

LEET = {"a": "4@", "b": "86", "e": "3", "g": "96", "i": "1!I", "l": "1!|I", "o": "0@", "s": "5$", "t": "7+"}
SECOND_READINGS = {"l": "ӏΙІι", "n": "нν", "q": "ǫ", "u": "νи"}

# Common online, but rare in the film subtitles from which the word list comes.
ONLINE_WORDS = """
    u ur ppl im dont cant didnt doesnt isnt aint thats youre theyre yall cuz bro lol lmao omg wtf stfu smh idk kys
    trans lgbt lgbtq migrants immigrants refugees muslims
"""


@cache
def tables() -> dict[str, Any]:
    """Returns the word list and the look-alike letters of today's libraries, for a new model to store."""
    return {"words": " ".join(_common_words()), "substitutes": _substitutes()}


def _common_words() -> list[str]:
    """Returns English words, the commonest first. Rare short ones would be found in any string, so are left out."""
    from spellchecker import SpellChecker

    ranked = Counter(SpellChecker(language="en").word_frequency.dictionary).most_common()[:60_000]
    last_rank = {1: 3_000, 2: 3_000, 3: 25_000}
    words = [
        word
        for rank, (word, _) in enumerate(ranked)
        if word.isascii() and not word.endswith("'s") and rank < last_rank.get(len(word), len(ranked))
    ]
    return list(dict.fromkeys([*words[:3_000], *ONLINE_WORDS.split(), *words[3_000:]]))


def _substitutes() -> dict[str, str]:
    """Returns, for each letter, the characters that people write in its place."""
    import decancer_py

    substitutes = {letter: LEET.get(letter, "") + SECOND_READINGS.get(letter, "") for letter in string.ascii_lowercase}
    for character in map(chr, chain(range(0x80, 0xAC00), range(0x1F130, 0x1F200))):
        letter = str(decancer_py.parse(unicodedata.normalize("NFD", character)[0]))  # accents go first: "ó" is no "p"
        is_kept = unicodedata.is_normalized("NFKC", character) and unicodedata.category(character)[0] in "LS"
        if is_kept and letter in substitutes:
            substitutes[letter] += character
    return substitutes
