"""A model as a folder that Transformers' `pipeline("text-classification")` loads without mtlhate."""

from pathlib import Path

import torch
import transformers
from huggingface_hub import ModelCard

from mtlhate.files import write_json
from mtlhate.hub import load_weights, quietly
from mtlhate.scoring.detector import Detector
from mtlhate.scoring.portable.checks import TEST_POSTS, Batch, require_same_scores, write_test_vectors
from mtlhate.scoring.portable.linear_heads import LinearHeads
from mtlhate.scoring.portable.stock_classifier import stock_classifier
from mtlhate.scoring.portable.tokenizer_file import cleaning_tokenizer

CARD = """---
{metadata}
---
# Hate-speech detector for Transformers

```python
from transformers import pipeline

classify = pipeline("text-classification", "path/to/this/folder", top_k=None, truncation=True)
classify(["some post"])
```

Each label has a probability of its own. It applies from its threshold, which `config.json` also holds: {thresholds}.

- It reads the first {window} tokens of a post, and does not undo disguised spellings such as "f00l".
- Run it in fp32. Its last weights were constructed to give mtlhate's scores, so it cannot be fine-tuned or run in fp16.
- `test-vectors.json` has mtlhate's token ids and scores for some posts.

The card of the mtlhate model from which it was exported follows.

{original}"""


@torch.no_grad()
def write_transformers(detector: Detector, folder: Path) -> None:
    """Write the classifier, its tokenizer and its card, and check what Transformers loads against the library."""
    model, thresholds = detector.model, {"problematic": detector.threshold, **detector.categories}
    classifier = stock_classifier(model.encoder, LinearHeads.of(detector), list(thresholds))
    classifier.config.thresholds = thresholds
    with quietly():
        classifier.save_pretrained(folder)
    loaded = load_weights(str(folder), transformers.AutoModelForSequenceClassification, torch.float32, with_pooler=True)

    def scores(batch: Batch) -> torch.Tensor:
        return loaded(**{name: torch.from_numpy(values) for name, values in batch.items()}).logits.sigmoid()

    require_same_scores(detector, lambda batch: scores(batch).numpy())
    _write_tokenizer(detector, folder)
    lengths = map(len, model.tokenizer(TEST_POSTS))
    short_posts = [post for post, length in zip(TEST_POSTS, lengths, strict=True) if length <= model.tokenizer.room]
    write_test_vectors(detector, short_posts, folder)
    _write_card(detector, thresholds, folder)


def _write_tokenizer(detector: Detector, folder: Path) -> None:
    """It names the general class, as the class of a family would put its own normalizer in the place of ours."""
    tokenizer = cleaning_tokenizer(detector.model.tokenizer)
    tokenizer.save(str(folder / "tokenizer.json"), pretty=False)
    settings = {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": detector.model.tokenizer.window,
        "model_input_names": ["input_ids", "attention_mask"],
        "pad_token": tokenizer.id_to_token(detector.model.encoder.model.config.pad_token_id or 0),
        "split_special_tokens": True,
    }
    write_json(folder / "tokenizer_config.json", settings)


def _write_card(detector: Detector, thresholds: dict[str, float], folder: Path) -> None:
    """The original's test results are those of heads that the export lacks, so they leave the metadata."""
    content = detector.model.card
    original = ModelCard(
        content if content.startswith("---") else f"---\n{{}}\n---\n{content}", ignore_metadata_errors=True
    )
    metadata = original.data
    metadata["library_name"], metadata["pipeline_tag"] = "transformers", "text-classification"
    metadata["eval_results"] = None
    card = CARD.format(
        metadata=metadata.to_yaml(),
        thresholds=", ".join(f"`{label}` {threshold:.3f}" for label, threshold in thresholds.items()),
        window=detector.model.tokenizer.window,
        original=original.text.lstrip(),
    )
    (folder / "README.md").write_text(card, encoding="utf-8")
