"""The model card: what a saved model learned from, on which terms, and how well it did."""

from collections.abc import Mapping, Sequence
from typing import Any

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.splits import TRAIN
from mtlhate.model.folder import Model
from mtlhate.model.sharing import shareable
from mtlhate.training.chance import chance_warning

CARD = """# Hate-speech detector

Trained with mtlhate from `{encoder}`, with seed {seed}. {verdict}

```python
from mtlhate import Detector

Detector.load("path/to/this/folder").predict(["some post"])
```

## Data and metrics

Each dataset is measured on its test split, by macro-F1 unless another metric is named. The datasets' terms, and the
encoder's, also bind this model.{earlier}

| Dataset | Source | Language | Terms | Training posts | Test posts | Own labels | Verdict |
|---|---|---|---|--:|--:|--:|--:|
{rows}
{warning}
## Limits

Expect much lower figures on posts from elsewhere: measure it on your own with `mtlhate evaluate`. It reads one post
without its context, and has its datasets' definitions and biases. It may flag dialect, reclaimed words, or posts that
quote or oppose hate. A score is no judgement of a person; keep people in any decision.
"""
ADAPTED = """
## Adapted to another policy

This overrides the above. {posts:,} labelled posts changed {changed}. A post is flagged where the `{verdict}`
verdict's score reaches {threshold:.3f}. Macro-F1 on {before[posts]:,} of those posts, {measured}:
{before[macro_f1]:.3f} before, {after[macro_f1]:.3f} after.

`examples.safetensors` keeps the encoder's vectors of those posts for further rounds of `mtlhate adapt`. It holds no
text, but a vector tells much of what a post said. Scoring does not need the file.
"""


def model_card(model: Model, datasets: Sequence[DatasetModule], test: Mapping[str, Any]) -> str:
    """Write the card of a model, given its datasets and their test metrics."""
    verdict = next(iter(model.verdicts), None)
    rule = "All its tasks are auxiliary, so it gives no verdict."
    if verdict:
        rule = (
            f"A post is flagged where the `{verdict}` verdict's score reaches {model.verdicts[verdict].threshold:.3f}."
        )
    encoder = model.training["encoder"] or "an earlier model"
    earlier = ", ".join(f"`{name}`" for name in model.training["datasets"] if name not in test)
    warning = chance_warning(test, verdict)
    return CARD.format(
        encoder=shareable(encoder),
        seed=model.training["seed"],
        verdict=rule,
        earlier=f" So do those of the model that it continues, which trained on {earlier}." if earlier else "",
        rows="\n".join(_row(dataset, test[dataset.name], verdict) for dataset in datasets),
        warning=f"\n**{warning}**\n" if warning else "",
    )


def adaptation_section(result: Mapping[str, Any], verdict: str, posts: int) -> str:
    """Write what a round of `adapt` adds to the card, given its result."""
    return ADAPTED.format(verdict=verdict, posts=posts, **result)


def _row(dataset: DatasetModule, metrics: Mapping[str, Any], verdict: str | None) -> str:
    about = [text or "Not stated" for text in (dataset.citation, dataset.language, dataset.terms)]
    sizes = [f"{count:,}" for count in (len(dataset.rows(TRAIN)), metrics["posts"])]
    main = dataset.task.main_metric
    own = _number(metrics.get(main)) + ("" if main == "macro_f1" else f" ({main})")
    judged = _number(metrics["verdicts"].get(verdict, {}).get("macro_f1"))
    return f"| {' | '.join([f'`{dataset.name}`', *about, *sizes, own, judged])} |"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
