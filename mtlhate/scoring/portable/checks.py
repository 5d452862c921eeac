"""What an export is checked with before it is kept, and the test vectors with which its users check their own code."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import tokenizers

from mtlhate.errors import ModelError
from mtlhate.files import write_json
from mtlhate.model.folder import Model
from mtlhate.scoring.detector import Detector
from mtlhate.tasks.categories import HEAD

Batch = dict[str, np.ndarray]

TOLERANCE = 1e-4
# Made-up posts, each of which a port could get wrong in another way.
TEST_POSTS = [
    "The bus was late again.",
    "Zorblins are all liars, and they should leave!!!",
    "  Spaces,\ttabs and\nnew lines  ",
    "What a day \N{FACE WITH TEARS OF JOY}\N{PILE OF POO}",
    "Well done \N{THUMBS UP SIGN}\U0001f3fd \N{HEAVY BLACK HEART}\ufe0f \U0001f469\u200d\U0001f680",
    "Salt &amp; pepper &lt;3 &#8220;twice&#8221; &amp;lt; &#128514; R&D",
    "Ask @zorblin_fan42 or see https://example.org/page?id=7",
    "Ｗｉｄｅ letters, a ﬁne café and a nai\u0308ve guest",
    "Blank\u2800signs and hid\u200bden ones",
    "The words [SEP] and </s> are plain text here",
]
EMPTY_AND_LONG_POSTS = ["", "The bus was late again, so we walked home. " * 60 + "Zorblins are all liars."]


def random_batch(model: Model, lengths: list[int]) -> tuple[list[np.ndarray], Batch]:
    """Return random windows, and the same as a padded batch."""
    vocabulary = model.encoder.model.get_input_embeddings().num_embeddings
    mask = np.arange(max(lengths)) < np.array(lengths)[:, None]
    ids = np.random.default_rng(0).integers(vocabulary // 2, vocabulary * 3 // 4, mask.shape) * mask
    windows = [row[:length] for row, length in zip(ids, lengths, strict=True)]
    return windows, {"input_ids": ids, "attention_mask": mask.astype(np.int64)}


def require_same_scores(detector: Detector, exported: Callable[[Batch], np.ndarray]) -> None:
    """Refuse an export whose scores are not the library's. It gives a column for the verdict, then each category."""
    model = detector.model
    for lengths in ([3], [model.tokenizer.window, 6]):
        windows, batch = random_batch(model, lengths)
        logits = detector.logits(windows)
        expected = [model.scores(logits, detector.verdict)]
        if detector.categories:
            by_category = model.heads.categories.scores(logits[HEAD], np.ones(len(windows), np.int64))
            expected += [by_category[name] for name in detector.categories]
        difference = np.abs(exported(batch) - np.stack(expected, axis=1)).max()
        if not difference <= TOLERANCE:
            raise ModelError(f"The export's scores are {difference:.2g} off the library's, so it was not kept.")


def write_test_vectors(detector: Detector, posts: list[str], folder: Path) -> None:
    """Write the library's token ids and scores for some posts, once the folder's tokenizer has given the same ids."""
    exported = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    columns = detector.score(detector.prepare(posts))
    vectors = []
    for row, (post, ids) in enumerate(zip(posts, detector.model.tokenizer(posts), strict=True)):
        if exported.encode(post, add_special_tokens=False).ids != ids.tolist():
            raise ModelError(f"The exported tokenizer reads {post[:60]!r} otherwise than the library. It was not kept.")
        scores = {label: float(columns[f"{label}_score"][row]) for label in ("problematic", *detector.categories)}
        vectors.append({"text": post, "token_ids": ids.tolist(), "scores": scores})
    write_json(folder / "test-vectors.json", vectors)
