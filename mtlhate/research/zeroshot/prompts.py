"""Prompts as token ids: a fixed frame around each post, which stays plain text."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import tokenizers

from mtlhate.data.alphabet import Alphabet
from mtlhate.errors import ConfigError

LONGEST, LEAST_ROOM = 2048, 8
STAND_IN = "the"  # one token in any vocabulary
TEMPLATE_MARK = re.compile(r"<<?[^\s<>]+>>?|\[[^\s\[\]]+\]")  # such as <<SYS>> and [INST], which have no token


class Frame:
    """`render` gives the whole text for a post. It only ever sees stand-ins: posts are tokenised on their own."""

    def __init__(
        self, tokenizer: Any, config: Any, render: Callable[[str], str], specials: bool, spare: int = 0
    ) -> None:
        self._tokenizer, self._render, self._specials = tokenizer, render, specials
        one, other = self._whole(STAND_IN), self._whole("of")
        self.prefix, self.suffix = _shared_start(one, other), _shared_start(one[::-1], other[::-1])[::-1]
        limits = [getattr(config, key, None) for key in ("max_position_embeddings", "max_seq_len", "n_positions")]
        window = min(limit for limit in (*limits, tokenizer.model_max_length, LONGEST) if limit)
        self.room = window - len(self.prefix) - len(self.suffix) - spare
        if self.room < LEAST_ROOM:
            raise ConfigError(f"The prompt leaves no room for a post in this model's {window} tokens. Shorten it.")

        self._backend = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self.alphabet = Alphabet(self._backend)
        added = self._backend.get_added_tokens_decoder()
        self._control = {index for index, token in added.items() if token.special} - {tokenizer.unk_token_id}
        marks = {token.content for token in added.values()} | set(TEMPLATE_MARK.findall(render(STAND_IN)))
        marks = {mark for mark in marks if len(mark.strip()) > 1 and not mark[0].isalnum()}
        self._marks = re.compile("|".join(f"(?<={re.escape(m[0])})(?={re.escape(m[1:])})" for m in marks) or "(?!)")

    def posts(self, texts: Sequence[str], lead: str) -> list[list[int]]:
        """The ids of whole posts as they read after the text `lead`. A space breaks up any control token in them."""
        plain = [(lead + self._marks.sub(" ", text)).strip() for text in texts]
        start, *encodings = self._backend.encode_batch_fast([lead.strip(), *plain], add_special_tokens=False)
        return [[token for token in e.ids[len(start) :] if token not in self._control] for e in encodings]

    def continuation(self, words: str) -> list[int]:
        """The ids of words that follow the prompt."""
        prompt = self._render(STAND_IN)
        whole = prompt + words if prompt.endswith("\n") else f"{prompt} {words}"
        before, after = (self._tokenizer.encode(text, add_special_tokens=False) for text in (prompt, whole))
        return after[len(before) :]

    def _whole(self, post: str) -> list[int]:
        return self._tokenizer.encode(self._render(post), add_special_tokens=self._specials, verbose=False)


def _shared_start(one: list[int], other: list[int]) -> list[int]:
    return one[: next((place for place, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), 1)]
