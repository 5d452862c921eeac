"""From a raw post to the windows of token ids that the encoder reads."""

from collections.abc import Sequence
from functools import cached_property
from itertools import chain, pairwise

import numpy as np
import tokenizers

from mtlhate import hub
from mtlhate.config import ModelConfig
from mtlhate.data.alphabet import Alphabet
from mtlhate.data.cleaning import CLEANINGS, KEY_VERSIONS, NAME_EMOJI, Cleaner, Rule
from mtlhate.data.windowing import cut, find_sentence_ends

LONGEST_WORD = 100  # characters; WordPiece makes a longer word one unknown token
CONTEXT_CHARS = 5000  # from the end of a context; no window has room for more


class Tokenizer:
    """Cleans a post, turns it into token ids, and cuts a long one into windows of at most `window` tokens.

    It cuts after the tokens in `sentence_ends`. Without any, the windows of a long post are full ones that overlap.
    """

    def __init__(
        self,
        definition: str,
        rules: Sequence[Rule],
        window: int,
        key_version: int = 1,
        sentence_ends: Sequence[int] = (),
    ) -> None:
        self.definition, self.clean, self.window = definition, Cleaner(rules, key_version), window
        self.sentence_ends = list(sentence_ends)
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

    @classmethod
    def from_pretrained(cls, settings: ModelConfig) -> "Tokenizer":
        """Load the tokenizer of the encoder that the settings name."""
        config, tokenizer = hub.load_config_and_tokenizer(settings.encoder_path)
        window = hub.encoder_window(settings.encoder_path, config, settings.window)
        backend = hub.with_start_token(tokenizer)
        # Emoji reach the encoder by their names where its vocabulary cannot tell them apart.
        blind = backend.encode("\N{PILE OF POO}").ids == backend.encode("\N{ROSE}").ids
        rules = CLEANINGS[settings.cleaning] + (NAME_EMOJI if blind and settings.cleaning != "paper" else [])
        sentence_ends = find_sentence_ends(backend) if settings.by_sentence else []
        return cls(backend.to_str(), rules, window, KEY_VERSIONS[settings.cleaning], sentence_ends)

    @cached_property
    def separator(self) -> int:
        """The special token that stands between a context and its post."""
        return int(self.suffix[0] if len(self.suffix) else self.prefix[0])

    def __call__(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Clean raw posts, and return each one's token ids, without special tokens."""
        ids, offsets = self.encode([self.clean(text) for text in texts])
        return [ids[start:end] for start, end in pairwise(offsets)]

    def encode(self, cleaned: list[str]) -> tuple[np.ndarray, np.ndarray]:
        """Return the cleaned posts' ids end to end, without special tokens, and the offsets between posts."""
        posts = [encoding.ids for encoding in self._backend.encode_batch_fast(cleaned, add_special_tokens=False)]
        offsets = np.cumsum([0, *map(len, posts)], dtype=np.int32)
        return np.fromiter(chain.from_iterable(posts), np.int32, offsets[-1]), offsets

    def decode(self, window: np.ndarray) -> str:
        """Return the cleaned text that a window holds."""
        return self._backend.decode(window.tolist())

    def encode_with_offsets(self, cleaned: str) -> tokenizers.Encoding:
        """Return a cleaned post's tokens with their places in it, without special tokens."""
        return self._backend.encode(cleaned, add_special_tokens=False)

    def count_unknown_characters(self, cleaned: str) -> int:
        """Return how many of a cleaned post's characters become the unknown token."""
        if cleaned.isascii() and max(map(len, cleaned.split()), default=0) <= LONGEST_WORD:
            return 0
        encoding = self.encode_with_offsets(cleaned)
        tokens = zip(encoding.ids, encoding.offsets, strict=True)
        return sum(end - start for token, (start, end) in tokens if token in self._unknown_ids)

    def windows(self, ids: np.ndarray) -> list[np.ndarray]:
        """Return one window for a post that fits into one, and several for a longer post."""
        return [self.first_window(run) for run in cut(ids, self.room, self.sentence_ends)]

    def first_window(self, ids: np.ndarray) -> np.ndarray:
        """Return the start of a post, as much of it as fits, between the special tokens."""
        return np.concatenate([self.prefix, ids[: self.room], self.suffix])

    def context_ids(self, contexts: Sequence[str]) -> list[np.ndarray]:
        """Clean the ends of raw contexts, and return each one's token ids."""
        return self([context[-CONTEXT_CHARS:].encode(errors="replace").decode() for context in contexts])

    def with_context(self, windows: list[np.ndarray], context: np.ndarray) -> list[np.ndarray]:
        """Put as much of a context's end before the post as each window has room for. The post is never cut."""
        extended = []
        for window in windows:
            count = min(len(context), self.window - len(window) - 1)
            if count > 0:
                window = np.insert(window, len(self.prefix), [*context[-count:], self.separator])
            extended.append(window)
        return extended

    def post_ids(self, window: np.ndarray) -> np.ndarray:
        """Return the ids of the post in a window, without the special tokens and any context."""
        ids = window[len(self.prefix) : len(window) - len(self.suffix)]
        separators = np.flatnonzero(ids == self.separator)
        return ids[separators[-1] + 1 :] if len(separators) else ids

    def window_lengths(self, lengths: np.ndarray) -> np.ndarray:
        """Return the length of a window of each post, given the number of its token ids."""
        return np.minimum(lengths, self.room) + len(self.prefix) + len(self.suffix)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Tokenizer) and self.__reduce__() == other.__reduce__()

    def __reduce__(self) -> tuple[type, tuple[str, list[Rule], int, int, list[int]]]:
        return Tokenizer, (self.definition, self.clean.rules, self.window, self.clean.key_version, self.sentence_ends)
