"""An audit from start to end: read the sets, score them, and write the report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from mtlhate.config import DatasetConfig
from mtlhate.console import log
from mtlhate.data.cache import identities
from mtlhate.data.copies import is_among
from mtlhate.errors import ConfigError, DataError
from mtlhate.evaluation.audit.report import write_report
from mtlhate.evaluation.audit.sets import AuditPosts, Sampling, find_sets, read_own, read_set
from mtlhate.evaluation.audit.survival import survival
from mtlhate.evaluation.categories import flags_for, require_category
from mtlhate.evaluation.labelled import dataset_for, path_or_frame
from mtlhate.evaluation.rates import rates, rates_by
from mtlhate.files import as_path
from mtlhate.reports.pages import require_page
from mtlhate.scoring.classifier import Scorer, TransformersClassifier, load_scorer, model_of
from mtlhate.scoring.detector import Detector
from mtlhate.tasks import labels

# HateCheck's cases that are disguised already, and those that are abusive or profane though not hateful.
UNFIT_FOR_SURVIVAL = r"spell_|target_|profanity_nh"


def audit(
    model: Scorer | str | Path,
    file: str | Path | pd.DataFrame | None = None,
    *,
    output: str | Path | None = None,
    title: str = "Audit",
    data_dir: str | Path | None = None,
    scale: float = 1.0,
    seed: int = 0,
    sets: bool = True,
    by: Sequence[str] = (),
    text_column: str | None = None,
    label_column: str | None = None,
    problematic: Sequence[str] = (),
    harmless: Sequence[str] = (),
    category: str | None = None,
    flag_on: Sequence[str] = (),
    verdict: str | None = None,
    policy: Sequence[str] = (),
    precision: str = "auto",
    device: str = "auto",
    trust_code: bool = False,
    **table_options: Any,
) -> dict[str, Any]:
    """Measure where a model fails: by kind of hate, identity term and dialect, and on disguised or buried posts.

    Args:
        model: A `Detector` or a `TransformersClassifier`, or the folder or hub id of either.
        file: Your own labelled posts, as a file, a DataFrame or a dataset's name. They get disguised and buried.
        output: An HTML file to write the report to.
        title: The report's heading.
        data_dir: Where the audit sets lie. Those that are absent are listed under `missing`.
        scale: The factor by which every sample is larger than usual.
        seed: For the samples and the disguises.
        sets: Whether to run the audit sets beside `file`.
        by: The file's columns of groups, each of which gets its error rates.
        text_column: The file's column with the posts, if it has no usual name.
        label_column: The file's column with the labels, if it is not `label`.
        problematic: The file's problematic labels.
        harmless: The file's harmless labels, with "" for a blank. With both sides named, others are left out.
        category: The model's category by which `file` is judged. A file's default is the verdict, `problematic`.
        flag_on: For a Transformers classifier, the outputs that make a post problematic.
        verdict: The verdict rule. The default is the model's first.
        policy: The categories that make a post problematic, instead of the model's own verdict rule.
        precision: The number format of a model that is given by its folder or hub id, as for `Detector.load`.
        device: Where such a model runs: `auto`, `cpu`, `cuda` or `cuda:N`.
        trust_code: Whether to run code that an mtlhate model's folder names.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Returns:
        The object that `mtlhate audit --json` prints.

    Example:
        >>> result = audit("runs/open", output="audit.html")
        >>> result["sets"]["identity_templates"]["by"]["term"]["gay"]["false_positive_rate"]
    """
    if output:
        require_page(as_path(output))
    if not 0 < scale <= 1000:
        raise ConfigError(f"--scale must be above 0 and at most 1,000, not {scale}.")
    if file is None and (by or category or text_column or label_column or problematic or harmless or not sets):
        raise ConfigError("--by, --category, --no-sets and the options for columns and labels need a FILE of your own.")
    datasets, missing = find_sets(data_dir) if sets else ([], {})
    if file is None and not datasets:
        fetchable = [name for name, remedy in missing.items() if "datasets fetch" in remedy]
        raise DataError(f"No audit set is on disk. Run 'mtlhate datasets fetch {' '.join(fetchable)}', or give a FILE.")

    scorer = load_scorer(
        model,
        flag_on=flag_on,
        verdict=verdict,
        policy=policy,
        precision=precision,
        device=device,
        trust_code=trust_code,
    )
    sampling = Sampling(seed, scale)
    if isinstance(scorer, Detector):
        scorer.require_verdict()
    require_category(category, scorer)
    posts, source = {}, "hatecheck"
    if file is not None:
        given = DatasetConfig(path_or_frame(file), text=text_column, label=label_column, **table_options)
        own = dataset_for(model_of(scorer), given, problematic, harmless, data_dir, trust_code)
        source = own.name
        posts[source] = read_own(own, scorer, labels.listed(by), category, relabels=not labels.listed(problematic))
    posts |= {dataset.name: read_set(dataset, scorer, sampling) for dataset in datasets if dataset.name not in posts}
    result = _measure(scorer, posts, source, sampling) | {"missing": missing}
    if output:
        write_report(result, as_path(output), title)
    return result


def _measure(scorer: Scorer, sets: Mapping[str, AuditPosts], source: str, sampling: Sampling) -> dict[str, Any]:
    """`source` names the set whose posts are disguised and buried."""
    result: dict[str, Any] = {
        "seed": sampling.seed,
        "scale": sampling.scale,
        "outputs": scorer.outputs if isinstance(scorer, TransformersClassifier) else None,
        "sets": {},
        "survival": None,
    }
    for name, posts in sets.items():
        log.info("Scoring %s posts of %s.", f"{len(posts.texts):,}", name)
        predicted = scorer.predict(posts.texts)
        result["sets"][name] = _judge(posts, predicted) | {"seen_in_training": _count_seen(scorer, posts.texts)}
        if name == source and posts.truth is not None:
            log.info("Scoring some of those posts again, in disguise and among harmless words.")
            result["survival"] = {"source": name} | survival(scorer, _survival_posts(name, posts, predicted), sampling)
    return result


def _count_seen(scorer: Scorer, texts: pd.Series) -> int | None:
    model = model_of(scorer)
    return int(is_among(identities(texts, model.tokenizer.clean), model.seen).sum()) if model else None


def _judge(posts: AuditPosts, predicted: pd.DataFrame) -> dict[str, Any]:
    flagged = flags_for(predicted, posts.category)
    return {
        "judged_by": posts.category,
        "sampled_from": posts.sampled_from,
        **rates(flagged, posts.truth),
        "unreadable": int(predicted["unreadable"].sum()),
        "by": {column: rates_by(groups, flagged, posts.truth) for column, groups in posts.groups.items()},
        **posts.row_counts,
    }


def _survival_posts(name: str, posts: AuditPosts, predicted: pd.DataFrame) -> pd.DataFrame:
    table = pd.DataFrame({"text": posts.texts, "problematic": posts.truth, "flagged": predicted["problematic"]})
    if name == "hatecheck" and "functionality" in posts.groups:
        return table[~posts.groups["functionality"].str.match(UNFIT_FOR_SURVIVAL)]
    return table
