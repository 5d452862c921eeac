"""Zero-shot labels from a prompted language model, as in section 4.3 of "OffensEval 2023"."""

import copy
import inspect
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import permutations
from typing import Any

import torch
from torch import Tensor

from mtlhate.errors import ConfigError
from mtlhate.research.zeroshot.prompts import PromptFrame
from mtlhate.research.zeroshot.questions import Question

MAX_ANSWER_TOKENS = 16
Tokens = tuple[int, ...]


class AnswerLikelihood:
    """Scores each label by the probability of its words as the prompt's answer, normalised over the labels.

    All labels share one pass over the post. An answer's stem is all its tokens but the last. To feed the model a
    stem gives the probability of every answer that has it.
    """

    name = "prompt"
    score_name = "p"

    def __init__(self, model: Any, tokenizer: Any, question: Question) -> None:
        self.model = model
        self._is_seq2seq = model.config.is_encoder_decoder
        self._forward_parameters = inspect.signature(model.forward).parameters
        is_chat = bool(tokenizer.chat_template) and not self._is_seq2seq
        self.frame = PromptFrame(
            tokenizer,
            model.config,
            partial(_chat_prompt, tokenizer, question) if is_chat else partial(_plain_prompt, question),
            add_special_tokens=not is_chat,
            post_follows_text=True,
            reserved=0 if self._is_seq2seq else MAX_ANSWER_TOKENS,
        )
        self._answers = {
            label: self._spellings(words.strip(), tokenizer, question) for label, words in question.labels.items()
        }
        _require_distinct(self._answers, tokenizer.unk_token_id)
        stems = {answer[:-1] for spellings in self._answers.values() for answer in spellings if len(answer) > 1}
        self._stems = sorted(stems) or [()]
        if not self._is_seq2seq:
            _, self._prefix_cache = self._forward([self.frame.prefix], cache=None, encoded={}, keep=1)

    def __call__(self, posts: list[list[int]]) -> Tensor:
        """Return a probability for each post and label. The posts are token ids, all of one length."""
        log_probabilities = self._log_probabilities_by_stem(posts)

        def log_likelihood(answer: Tokens) -> Tensor:
            stem = answer[:-1] or self._stems[0]  # Every stem's pass also predicts the first token.
            return log_probabilities[stem][:, range(len(answer)), list(answer)].sum(dim=1)

        scores = [
            torch.stack([log_likelihood(answer) for answer in spellings]).logsumexp(dim=0)
            for spellings in self._answers.values()
        ]
        return torch.stack(scores, dim=1).softmax(dim=1)

    def _spellings(self, words: str, tokenizer: Any, question: Question) -> list[Tokens]:
        """Tokenise a label's words. Where they open the model's output, their capitalised form counts too."""
        forms = [words]
        if self._is_seq2seq or not question.answer:
            forms.append(words[0].upper() + words[1:])
        if self._is_seq2seq:
            return sorted({tuple(tokenizer.encode(form, add_special_tokens=False)) for form in forms})
        return sorted({tuple(self.frame.encode_answer(form)) for form in forms})

    def _log_probabilities_by_stem(self, posts: list[list[int]]) -> dict[Tokens, Tensor]:
        """For each stem, return the next token's log-probabilities after the prompt and after each of its tokens."""
        rows, cache, encoded = self._decoder_inputs(posts)
        if len(self._stems) == 1:  # A single stem can go into the same pass as the post.
            (stem,) = self._stems
            log_probabilities, _ = self._forward([[*row, *stem] for row in rows], cache, encoded, keep=len(stem) + 1)
            return {stem: log_probabilities}
        after_prompt, cache = self._forward(rows, cache, encoded, keep=1)
        by_stem = {}
        for stem in self._stems:
            after_stem, _ = self._forward([stem] * len(posts), copy.deepcopy(cache), encoded, keep=len(stem))
            by_stem[stem] = torch.cat([after_prompt, after_stem], dim=1)
        return by_stem

    def _decoder_inputs(self, posts: list[list[int]]) -> tuple[list[list[int]], Any, dict[str, Any]]:
        """Return the tokens that the decoder has yet to read, its cache, and the encoder's output if there is one."""
        if self._is_seq2seq:
            prompts = [self.frame.prefix + post + self.frame.suffix for post in posts]
            encoder_outputs = self.model.get_encoder()(torch.tensor(prompts, device=self.model.device))
            start = [self.model.generation_config.decoder_start_token_id]
            return [start] * len(posts), None, {"encoder_outputs": encoder_outputs}
        cache = copy.deepcopy(self._prefix_cache)
        cache.batch_repeat_interleave(len(posts))
        return [post + self.frame.suffix for post in posts], cache, {}

    def _forward(
        self, rows: Sequence[Sequence[int]], cache: Any, encoded: dict[str, Any], keep: int
    ) -> tuple[Tensor, Any]:
        """Return the next token's log-probabilities at each of the last `keep` positions, and the grown cache."""
        ids_name = "decoder_input_ids" if self._is_seq2seq else "input_ids"
        cache_name = "cache" if "cache" in self._forward_parameters else "past_key_values"  # by Transformers' version
        arguments = {ids_name: torch.tensor(rows, device=self.model.device), cache_name: cache, **encoded}
        if "logits_to_keep" in self._forward_parameters:
            arguments["logits_to_keep"] = keep
        output = self.model(**arguments, use_cache=True)
        grown_cache = output["cache" if "cache" in output else "past_key_values"]
        return output.logits[:, -keep:].float().log_softmax(dim=-1), grown_cache


def _plain_prompt(question: Question, post: str) -> str:
    return f"{question.ask_about(post)}\n\nAnswer: {question.answer}".rstrip()


def _chat_prompt(tokenizer: Any, question: Question, post: str) -> str:
    """The answer's first words open the assistant's turn, so that the template decides what comes before them."""
    user = {"role": "user", "content": question.ask_about(post)}
    if answer := question.answer.strip():
        messages = [user, {"role": "assistant", "content": answer}]
        with suppress(ValueError):  # Some templates write the user's turn alone.
            return tokenizer.apply_chat_template(messages, tokenize=False, continue_final_message=True)
    opening = tokenizer.apply_chat_template([user], tokenize=False, add_generation_prompt=True)
    return (opening + answer).rstrip(" ")


def _require_distinct(answers: dict[str, list[Tokens]], unknown_token: int | None) -> None:
    for label, spellings in answers.items():
        if any(unknown_token in answer or not 0 < len(answer) <= MAX_ANSWER_TOKENS for answer in spellings):
            raise ConfigError(f"The words for '{label}' must be 1 to {MAX_ANSWER_TOKENS} tokens that this model knows.")
    for label, other in permutations(answers, 2):
        if any(longer[: len(answer)] == answer for answer in answers[label] for longer in answers[other]):
            raise ConfigError(f"The words for '{other}' begin with those for '{label}', so they could never win.")
