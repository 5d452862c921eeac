"""Zero-shot labels from an encoder, as in section 4.4 of "OffensEval 2023"."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from mtlhate.research.zeroshot.prompts import PromptFrame
from mtlhate.research.zeroshot.questions import Question

POOLED_LAYERS = 4
RESERVED_POSITIONS = 2  # RoBERTa's positions start at 2.


class LabelEmbedding:
    """Scores each label by the cosine between its vector and the post's. Both are means over the last four layers."""

    name = "label embedding"
    score_name = "cosine"

    def __init__(self, model: Any, tokenizer: Any, question: Question) -> None:
        self.model = model
        self.frame = PromptFrame(tokenizer, model.config, lambda post: post, reserved=RESERVED_POSITIONS)
        wordings = self.frame.encode_posts(list((question.labels | question.descriptions).values()))
        self._label_vectors = torch.cat([self._embed([ids[: self.frame.max_post_tokens]]) for ids in wordings])

    def __call__(self, posts: list[list[int]]) -> Tensor:
        """Return a score for each post and label. The posts are token ids, all of one length."""
        return self._embed(posts) @ self._label_vectors.T

    def _embed(self, posts: list[list[int]]) -> Tensor:
        ids = torch.tensor([self.frame.prefix + post + self.frame.suffix for post in posts], device=self.model.device)
        _embeddings, *layers = self.model(input_ids=ids, output_hidden_states=True).hidden_states
        layer_means = [layer.float().mean(dim=1) for layer in layers[-POOLED_LAYERS:]]
        return F.normalize(torch.stack(layer_means).mean(dim=0))
