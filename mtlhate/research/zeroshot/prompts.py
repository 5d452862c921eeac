"""Prompts as token ids: a fixed frame around each post, which stays plain text."""

import re
from collections.abc import Callable, Sequence
from typing import Any

import tokenizers

from mtlhate.data.alphabet import Alphabet
from mtlhate.errors import ConfigError

MAX_WINDOW = 2048
MIN_POST_TOKENS = 8
STAND_IN = "the"  # Both stand-ins for a post are one token in any vocabulary.
OTHER_STAND_IN = "of"
TEMPLATE_MARK = re.compile(r"<<?[^\s<>]+>>?|\[[^\s\[\]]+\]")  # such as <<SYS>> and [INST], which have no token


class PromptFrame:
    """The token ids that go before and after every post, as `prefix` and `suffix`.

    Posts are tokenised on their own, so that nothing in them can pass for a part of the prompt.

    Args:
        tokenizer: The model's tokenizer.
        config: The model's config, which gives its window.
        render: Returns the prompt's whole text for a post. It is only ever given stand-ins.
        add_special_tokens: Whether the tokenizer adds its special tokens. A chat template has written them already.
        post_follows_text: Whether a space precedes the post, which can change its first token.
        reserved: How many positions of the window the prompt must leave free.
    """

    def __init__(
        self,
        tokenizer: Any,
        config: Any,
        render: Callable[[str], str],
        *,
        add_special_tokens: bool = True,
        post_follows_text: bool = False,
        reserved: int = 0,
    ) -> None:
        self._tokenizer = tokenizer
        self._prompt = render(STAND_IN)
        self._lead = STAND_IN if post_follows_text else ""
        one, other = (
            tokenizer.encode(render(post), add_special_tokens=add_special_tokens, verbose=False)
            for post in (STAND_IN, OTHER_STAND_IN)
        )
        self.prefix = _common_prefix(one, other)
        self.suffix = _common_prefix(one[::-1], other[::-1])[::-1]
        window = _window(config, tokenizer)
        self.max_post_tokens = window - len(self.prefix) - len(self.suffix) - reserved
        if self.max_post_tokens < MIN_POST_TOKENS:
            raise ConfigError(f"The prompt leaves no room for a post in this model's {window} tokens. Shorten it.")

        self._backend = tokenizers.Tokenizer.from_str(tokenizer.backend_tokenizer.to_str())
        self._backend.no_padding()
        self._backend.no_truncation()
        self.alphabet = Alphabet(self._backend)
        added = self._backend.get_added_tokens_decoder()
        self._control_ids = {index for index, token in added.items() if token.special} - {tokenizer.unk_token_id}
        marks = {token.content for token in added.values()} | set(TEMPLATE_MARK.findall(self._prompt))
        self._inside_marks = _after_first_character(marks)

    def encode_posts(self, texts: Sequence[str]) -> list[list[int]]:
        """Return the ids of whole posts. A space breaks up any control token or template mark in them."""
        disarmed = [self._inside_marks.sub(" ", text) for text in texts]
        in_context = [f"{self._lead} {text}".strip() for text in disarmed]
        lead, *encodings = self._backend.encode_batch_fast([self._lead, *in_context], add_special_tokens=False)
        posts = (encoding.ids[len(lead) :] for encoding in encodings)
        return [[token for token in post if token not in self._control_ids] for post in posts]

    def encode_answer(self, words: str) -> list[int]:
        """Return the ids that words have when they follow the prompt."""
        separator = "" if self._prompt.endswith("\n") else " "
        prompt = self._tokenizer.encode(self._prompt, add_special_tokens=False)
        answered = self._tokenizer.encode(self._prompt + separator + words, add_special_tokens=False)
        return answered[len(prompt) :]


def _window(config: Any, tokenizer: Any) -> int:
    limits = [getattr(config, name, None) for name in ("max_position_embeddings", "max_seq_len", "n_positions")]
    return min(limit for limit in (*limits, tokenizer.model_max_length, MAX_WINDOW) if limit)


def _common_prefix(one: list[int], other: list[int]) -> list[int]:
    for length, (token, other_token) in enumerate(zip(one, other, strict=False)):
        if token != other_token:
            return one[:length]
    return one[:1]  # The vocabulary knows neither stand-in, which leaves the one special token that opens the text.


def _after_first_character(marks: set[str]) -> re.Pattern[str]:
    """Build a pattern for the gap after the first character of each mark. Added tokens that are words are spared."""
    gaps = [
        f"(?<={re.escape(mark[0])})(?={re.escape(mark[1:])})"
        for mark in marks
        if len(mark.strip()) > 1 and not mark[0].isalnum()
    ]
    return re.compile("|".join(gaps) or "(?!)")  # The latter never matches.
