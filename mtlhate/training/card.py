"""The model card: what a saved model learned from, on which terms, and how well it did."""

from collections.abc import Mapping, Sequence
from typing import Any

from mtlhate.config import Config
from mtlhate.data.dataset import DatasetModule
from mtlhate.data.splits import TRAIN
from mtlhate.files import as_path
from mtlhate.model.folder import Model

CARD = """# Hate-speech detector

Trained with mtlhate from `{encoder}`, with the {config.recipe} recipe and seed {config.seed}. A post is flagged where
the `{verdict}` verdict's score reaches {threshold:.3f}.

```python
from mtlhate import Detector

Detector.load("path/to/this/folder").predict(["some post"])
```

## Data and figures

Macro-F1 on each dataset's test split. The datasets' terms, and the encoder's, also bind this model.

| Dataset | Source | Language | Terms | Training posts | Test posts | Own labels | Verdict |
|---|---|---|---|--:|--:|--:|--:|
{rows}

## Limits

Expect much lower figures on posts from elsewhere: measure it on your own with `mtlhate evaluate`. It reads one post
without its context, and has its datasets' definitions and biases. It may flag dialect, reclaimed words, or posts that
quote or oppose hate. A score is no judgement of a person; keep people in any decision.
"""


def model_card(model: Model, config: Config, datasets: Sequence[DatasetModule], test: Mapping[str, Any]) -> str:
    verdict, rows = next(iter(model.verdicts)), []
    for dataset in datasets:
        figures = test[dataset.name]
        about = [text or "Not stated" for text in (dataset.citation, dataset.language, dataset.terms)]
        sizes = [f"{count:,}" for count in (len(dataset.rows(TRAIN)), figures["posts"])]
        scores = [f"{part['macro_f1']:.3f}" if part else "" for part in (figures, figures["verdicts"].get(verdict))]
        rows.append(f"| {' | '.join([f'`{dataset.name}`', *about, *sizes, *scores])} |")
    source = as_path(config.model.encoder)
    return CARD.format(
        encoder=source.name if source.exists() else config.model.encoder,
        config=config,
        verdict=verdict,
        threshold=model.verdicts[verdict].threshold,
        rows="\n".join(rows),
    )
