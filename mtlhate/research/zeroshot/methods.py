"""From posts to a score for each label. Posts in a batch have one length, so nothing is ever padded."""

import copy
import inspect
from functools import partial
from itertools import permutations
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mtlhate.errors import ConfigError
from mtlhate.research.zeroshot.prompts import STAND_IN, Frame
from mtlhate.research.zeroshot.questions import Question

SPARE = 16  # tokens of the window, for the answer


class LabelEmbedding:
    """Section 4.4: the cosine between a post's vector and each label's, both from the last four layers."""

    name, column, lead = "label embedding", "cosine", ""

    def __init__(self, model: Any, tokenizer: Any, question: Question) -> None:
        self.model = model
        self.frame = Frame(tokenizer, model.config, str, specials=True, spare=2)  # RoBERTa reserves two positions
        wordings = self.frame.posts(list((question.labels | question.descriptions).values()), self.lead)
        self._labels = torch.cat([self._vectors([ids[: self.frame.room]]) for ids in wordings])

    def __call__(self, posts: list[list[int]]) -> Tensor:
        return self._vectors(posts) @ self._labels.T

    def _vectors(self, posts: list[list[int]]) -> Tensor:
        ids = torch.tensor([self.frame.prefix + post + self.frame.suffix for post in posts], device=self.model.device)
        layers = self.model(input_ids=ids, output_hidden_states=True).hidden_states[1:][-4:]
        return F.normalize(torch.stack([layer.float().mean(1) for layer in layers]).mean(0))


class Likelihood:
    """Section 4.3: the probability of each label's words as the prompt's answer, among the labels.

    All labels share one pass over the post. Where the words open a text, their capitalised form counts too.
    """

    name, column, lead = "prompt", "p", f"{STAND_IN} "

    def __init__(self, model: Any, tokenizer: Any, question: Question) -> None:
        self.model, self._two_part = model, model.config.is_encoder_decoder
        chat = bool(tokenizer.chat_template) and not self._two_part
        render = partial(_chat, tokenizer, question) if chat else partial(_plain, question)
        self.frame = Frame(tokenizer, model.config, render, specials=not chat, spare=0 if self._two_part else SPARE)
        spell = partial(tokenizer.encode, add_special_tokens=False) if self._two_part else self.frame.continuation
        opens = self._two_part or not question.answer
        self._answers = [
            sorted({tuple(spell(form)) for form in (words, words[0].upper() + words[1:] if opens else words)})
            for words in map(str.strip, question.labels.values())
        ]
        _require_distinct(dict(zip(question.labels, self._answers, strict=True)), tokenizer.unk_token_id)
        self._stems = sorted({form[:-1] for forms in self._answers for form in forms} - {()}) or [()]
        self._arguments = inspect.signature(model.forward).parameters
        if not self._two_part:
            self._shared = self._run([self.frame.prefix], None, {}, keep=1)[1]

    def __call__(self, posts: list[list[int]]) -> Tensor:
        if self._two_part:
            prompts = [self.frame.prefix + post + self.frame.suffix for post in posts]
            context = {"encoder_outputs": self.model.get_encoder()(torch.tensor(prompts, device=self.model.device))}
            rows, cache = [[self.model.generation_config.decoder_start_token_id]] * len(posts), None
        else:
            context, rows, cache = {}, [post + self.frame.suffix for post in posts], copy.deepcopy(self._shared)
            cache.batch_repeat_interleave(len(posts))
        if len(stems := self._stems) == 1:  # it can ride along with the post
            chances = {stems[0]: self._run([[*row, *stems[0]] for row in rows], cache, context, len(stems[0]) + 1)[0]}
        else:
            opening, cache = self._run(rows, cache, context, keep=1)
            later = (self._run([stem] * len(posts), copy.deepcopy(cache), context, len(stem))[0] for stem in stems)
            chances = {stem: torch.cat([opening, rest], 1) for stem, rest in zip(stems, later, strict=True)}

        def likelihood(answer: tuple[int, ...]) -> Tensor:
            return chances[answer[:-1] or stems[0]][:, range(len(answer)), list(answer)].sum(1)

        scores = [torch.stack([likelihood(form) for form in forms]).logsumexp(0) for forms in self._answers]
        return torch.stack(scores, 1).softmax(1)

    def _run(self, rows: list[Any], cache: Any, context: dict[str, Any], keep: int) -> tuple[Tensor, Any]:
        """The log-probabilities of the token after each of the last `keep`, and the grown cache."""
        ids = torch.tensor(rows, device=self.model.device)
        arguments = {"decoder_input_ids" if self._two_part else "input_ids": ids, "use_cache": True, **context}
        arguments["cache" if "cache" in self._arguments else "past_key_values"] = cache  # by Transformers' version
        if "logits_to_keep" in self._arguments:
            arguments["logits_to_keep"] = keep
        output = self.model(**arguments)
        return output.logits[:, -keep:].float().log_softmax(-1), output[
            "cache" if "cache" in output else "past_key_values"
        ]


def _plain(question: Question, post: str) -> str:
    return f"{question.asked_of(post)}\n\nAnswer: {question.answer}".rstrip()


def _chat(tokenizer: Any, question: Question, post: str) -> str:
    turn = [{"role": "user", "content": question.asked_of(post)}]
    opening = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    return (opening + question.answer).rstrip(" ")


def _require_distinct(answers: dict[str, list[tuple[int, ...]]], unknown: int | None) -> None:
    for label, forms in answers.items():
        if any(unknown in form or not 0 < len(form) <= SPARE for form in forms):
            raise ConfigError(f"The words for '{label}' must be 1 to {SPARE} tokens that this model knows.")
    for (label, forms), (other, longer) in permutations(answers.items(), 2):
        if any(long[: len(form)] == form for form in forms for long in longer):
            raise ConfigError(f"The words for '{other}' begin with those for '{label}', so they could never win.")
