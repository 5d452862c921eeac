"""From a raw post to the windows of token ids that the encoder reads."""

from collections.abc import Sequence
from itertools import chain, pairwise

import numpy as np
import tokenizers

from mtlhate import hub
from mtlhate.config import ModelConfig
from mtlhate.data.alphabet import Alphabet
from mtlhate.data.cleaning import CLEANINGS, KEY_VERSIONS, NAME_EMOJI, Cleaner, Rule

LONGEST_WORD = 100  # characters; WordPiece makes a longer word one unknown token


class Tokenizer:
    """Cleans a post, turns it into token ids, and cuts a long one into windows of at most `window` tokens."""

    def __init__(self, definition: str, rules: Sequence[Rule], window: int, key_version: int = 1) -> None:
        self.definition, self.clean, self.window = definition, Cleaner(rules, key_version), window
        self._backend = tokenizers.Tokenizer.from_str(definition)
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True  # "[SEP]" in a post is plain text
        self.alphabet = Alphabet(self._backend)
        self._unknown_ids = {self._backend.token_to_id(token) for token in ("[UNK]", "<unk>")}
        probe = self._backend.encode("a")
        ids, ordinary = np.array(probe.ids, np.int32), np.flatnonzero(np.array(probe.special_tokens_mask) == 0)
        self.prefix, self.suffix = ids[: ordinary[0]], ids[ordinary[-1] + 1 :]
        self.room = window - len(self.prefix) - len(self.suffix)
        self.stride = self.room - self.room // 4

    @classmethod
    def from_pretrained(cls, settings: ModelConfig) -> "Tokenizer":
        """Load the tokenizer of the encoder that the settings name."""
        config, tokenizer = hub.load_config_and_tokenizer(settings.encoder_path)
        window = hub.encoder_window(settings.encoder_path, config, settings.window)
        return cls.for_vocabulary(hub.with_start_token(tokenizer), settings.cleaning, window)

    @classmethod
    def for_vocabulary(cls, backend: tokenizers.Tokenizer, cleaning: str, window: int) -> "Tokenizer":
        """Wrap a tokenizer. Emoji reach the encoder by their names where its vocabulary cannot tell them apart."""
        blind = backend.encode("\N{PILE OF POO}").ids == backend.encode("\N{ROSE}").ids
        naming = NAME_EMOJI if blind and cleaning != "paper" else []
        return cls(backend.to_str(), CLEANINGS[cleaning] + naming, window, KEY_VERSIONS[cleaning])

    def __call__(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Clean raw posts, and return each one's token ids, without special tokens."""
        ids, offsets = self.encode([self.clean(text) for text in texts])
        return [ids[start:end] for start, end in pairwise(offsets)]

    def encode(self, cleaned: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the cleaned posts' ids end to end, without special tokens, and the offsets between posts."""
        posts = [encoding.ids for encoding in self._backend.encode_batch_fast(cleaned, add_special_tokens=False)]
        offsets = np.cumsum([0, *map(len, posts)], dtype=np.int32)
        return np.fromiter(chain.from_iterable(posts), np.int32, offsets[-1]), offsets

    def count_unknown_characters(self, cleaned: str) -> int:
        """Return how many of a cleaned post's characters become the unknown token."""
        if cleaned.isascii() and max(map(len, cleaned.split()), default=0) <= LONGEST_WORD:
            return 0
        encoding = self._backend.encode(cleaned, add_special_tokens=False)
        tokens = zip(encoding.ids, encoding.offsets, strict=True)
        return sum(end - start for token, (start, end) in tokens if token in self._unknown_ids)

    def windows(self, ids: np.ndarray) -> list[np.ndarray]:
        """Return one window, or for a long post several full ones that overlap by at least a quarter."""
        last = max(len(ids) - self.room, 0)
        starts = [*range(0, last, self.stride), last]
        return [np.concatenate([self.prefix, ids[start : start + self.room], self.suffix]) for start in starts]

    def without_special_tokens(self, window: np.ndarray) -> np.ndarray:
        """Return the ids that a window holds between its special tokens."""
        return window[len(self.prefix) : len(window) - len(self.suffix)]

    def window_lengths(self, lengths: np.ndarray) -> np.ndarray:
        """Return the length of a window of each post, given the number of its token ids."""
        return np.minimum(lengths, self.room) + len(self.prefix) + len(self.suffix)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.__reduce__() == other.__reduce__()

    def __reduce__(self) -> tuple[type, tuple[str, list[Rule], int, int]]:
        return Tokenizer, (self.definition, self.clean.rules, self.window, self.clean.key_version)
