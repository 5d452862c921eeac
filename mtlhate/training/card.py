"""The model card: what a saved model learned from, on which terms, and how well it did."""

from collections.abc import Mapping, Sequence
from pathlib import PurePath
from typing import Any

from huggingface_hub import EvalResult, ModelCardData, RepoCard

from mtlhate.data.dataset import DatasetModule
from mtlhate.data.splits import TRAIN
from mtlhate.hub import is_hub_id
from mtlhate.model.folder import Model
from mtlhate.training.chance import chance_warning

HUB_LANGUAGES = {"iw": "he", "jw": "jv", "zh-Hant": "zh"}  # where the language detector's codes are not ISO 639's
CARD = """---
{metadata}
---
# Hate-speech detector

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
{context}, and has its datasets' definitions and biases. It may flag dialect, reclaimed words, or posts that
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
DISTILLED = """---
{metadata}
---
# Distilled hate-speech detector

This model is made from `{encoder}`, and its number of layers is {layers}. It learned to imitate a larger one, on
{posts:,} posts. On {held_out:,} other posts it gave the teacher's verdict {same:.1%} of the time.

**The rest of this card is the teacher's.** Its terms and limits also hold for this model, but its figures do not, and
this model has no `examples.safetensors`.

{teacher}"""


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
        metadata=_metadata(model, datasets, test).to_yaml(),
        encoder=_hub_id(encoder) or PurePath(encoder).name,
        seed=model.training["seed"],
        verdict=rule,
        context="with the end of any context that it is given" if model.heads.reads_context else "without its context",
        earlier=f" So do those of the model that it continues, which trained on {earlier}." if earlier else "",
        rows="\n".join(_row(dataset, test[dataset.name], verdict) for dataset in datasets),
        warning=f"\n**{warning}**\n" if warning else "",
    )


def adaptation_section(result: Mapping[str, Any], verdict: str, posts: int) -> str:
    """Write what a round of `adapt` adds to the card, given its result."""
    return ADAPTED.format(verdict=verdict, posts=posts, **result)


def distilled_card(student: Model, teachers_card: str, result: Mapping[str, Any]) -> str:
    """Write the card of a student, given the result of `distill`."""
    encoder = student.training.get("encoder") or "an earlier model"
    return DISTILLED.format(
        metadata=_metadata(student, [], {}).to_yaml(),
        layers=student.encoder.model.config.num_hidden_layers,
        encoder=_hub_id(encoder) or PurePath(encoder).name,
        same=result["agreement"]["problematic"]["same_verdict"],
        teacher=RepoCard(teachers_card).text if teachers_card.startswith("---") else teachers_card,
        **result,
    )


def _metadata(model: Model, datasets: Sequence[DatasetModule], test: Mapping[str, Any]) -> ModelCardData:
    """What the Hugging Face hub reads from a card. It names no licence, as that follows from the datasets' terms."""
    on_hub = [_hub_id(settings.get("huggingface")) for settings in model.training["datasets"].values()]
    languages = [HUB_LANGUAGES.get(code, code) for code in model.training.get("languages") or ()]
    results = [
        EvalResult(
            task_type="text-classification",
            dataset_type=_hub_id(dataset.settings.huggingface) or dataset.name,
            dataset_name=dataset.name,
            dataset_split="test",
            metric_type=dataset.task.main_metric,
            metric_value=round(float(value), 4),
        )
        for dataset in datasets
        if (value := test[dataset.name].get(dataset.task.main_metric)) is not None
    ]
    return ModelCardData(
        model_name="Hate-speech detector",
        library_name="mtlhate",
        pipeline_tag="text-classification",
        tags=["mtlhate", "hate-speech", "content-moderation"],
        language=list(dict.fromkeys(languages)) or None,
        base_model=_hub_id(model.training.get("encoder")),
        datasets=list(dict.fromkeys(filter(None, on_hub))) or None,
        eval_results=results or None,
    )


def _hub_id(name: str | None) -> str | None:
    """The name of a model or dataset, if it has the hub's form `owner/name` and is no local path."""
    return name if name and is_hub_id(name) else None


def _row(dataset: DatasetModule, metrics: Mapping[str, Any], verdict: str | None) -> str:
    about = [text or "Not stated" for text in (dataset.citation, dataset.language, dataset.terms)]
    sizes = [f"{count:,}" for count in (len(dataset.rows(TRAIN)), metrics["posts"])]
    main = dataset.task.main_metric
    own = _number(metrics.get(main)) + ("" if main == "macro_f1" else f" ({main})")
    judged = _number(metrics["verdicts"].get(verdict, {}).get("macro_f1"))
    return f"| {' | '.join([f'`{dataset.name}`', *about, *sizes, own, judged])} |"


def _number(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"
