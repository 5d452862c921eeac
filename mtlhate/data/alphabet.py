"""Whether a vocabulary can read a post's script."""

from collections import Counter
from functools import cached_property

import regex
import tokenizers

from mtlhate.data.cleaning import fingerprint

LETTER = regex.compile(r"\p{L}")
FOREIGN = regex.compile(r"[^\P{L}a-zA-Z]")
SYLLABLE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul_Syllables}]")
LEAST_PIECES, LEAST_SYLLABLES = 5, 2000


class Alphabet:
    """A letter counts as known where the vocabulary has pieces of words with it.

    Unknown tokens alone would not tell: English vocabularies spell out Arabic or Greek letter by letter, or in bytes.
    """

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._backend = backend

    def cannot_read(self, text: str) -> bool:
        """Whether most of the letters are unknown, outside links and handles."""
        if text.isascii() or not FOREIGN.search(text):
            return False
        letters = LETTER.findall(fingerprint(text))
        foreign = [letter for letter in letters if not letter.isascii()]
        if 2 * len(foreign) <= len(letters):  # spares building `_known`
            return False
        return 2 * sum(letter not in self._known for letter in foreign) > len(letters)

    @cached_property
    def _known(self) -> set[str]:
        pieces = self._backend.decode_batch([[index] for index in range(self._backend.get_vocab_size())])
        words = [LETTER.findall(piece.lower()) for piece in pieces if not piece.isascii()]
        counts = Counter(letter for word in words if len(word) >= 3 for letter in set(word))
        syllables = {letter for word in words for letter in word if SYLLABLE.match(letter)}  # these are pieces alone
        known = {letter for letter, count in counts.items() if count >= LEAST_PIECES}
        return known | (syllables if len(syllables) >= LEAST_SYLLABLES else set())
