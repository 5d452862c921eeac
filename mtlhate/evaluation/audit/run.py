"""An audit from start to end: read the sets, score them, and write the report."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from mtlhate.console import log
from mtlhate.errors import ConfigError, DataError
from mtlhate.evaluation.audit.report import write_report
from mtlhate.evaluation.audit.sets import AuditPosts, Sampling, find_sets, read_set
from mtlhate.evaluation.audit.survival import survival
from mtlhate.evaluation.rates import available, flags_for, rates, rates_by
from mtlhate.files import as_path, require_writable
from mtlhate.scoring.classifier import Scorer, TransformersClassifier, load_scorer

# HateCheck's cases that are disguised already, and those that are abusive or profane though not hateful.
UNFIT_FOR_SURVIVAL = r"spell_|target_|profanity_nh"


def audit(
    model: Scorer | str | Path,
    *,
    output: str | Path | None = None,
    title: str = "Audit",
    data_dir: str | Path | None = None,
    scale: float = 1.0,
    seed: int = 0,
) -> dict[str, Any]:
    """Measures where a model fails: by kind of hate, identity term and dialect, and on disguised or buried posts.

    Args:
        model: A `Detector` or a `TransformersClassifier`, or the folder or hub id of either.
        output: An HTML file to write the report to.
        title: The report's heading.
        data_dir: Where the audit sets lie. Those that are absent are listed under `missing`.
        scale: The factor by which every sample is larger than usual.
        seed: For the samples and the disguises.

    Returns:
        The object that `mtlhate audit --json` prints.

    Example:
        >>> result = audit("runs/open", output="audit.html")
        >>> result["sets"]["identity_templates"]["by"]["term"]["gay"]["false_positive_rate"]
    """
    if output:
        _check_output(as_path(output))
    if not 0 < scale <= 1000:
        raise ConfigError(f"--scale must be above 0 and at most 1,000, not {scale}.")
    sampling = Sampling(seed, scale)
    datasets, missing = find_sets(data_dir)
    if not datasets:
        raise DataError(f"No audit set is on disk. Run 'mtlhate datasets fetch {' '.join(_fetchable(missing))}'.")
    sets = {dataset.name: read_set(dataset, sampling) for dataset in datasets}
    scorer = load_scorer(model)
    predictions = {}
    for name, posts in sets.items():
        log.info("Scoring %s posts of %s.", f"{len(posts.texts):,}", name)
        predictions[name] = scorer.predict(posts.texts)
    result = {
        "seed": seed,
        "scale": scale,
        "outputs": scorer.outputs if isinstance(scorer, TransformersClassifier) else None,
        "sets": {name: _judge(posts, predictions[name]) for name, posts in sets.items()},
        "survival": None,
        "missing": missing,
    }
    if (source := "hatecheck") in sets:
        log.info("Disguising and burying posts of %s.", source)
        posts = _survival_posts(source, sets[source], predictions[source])
        result["survival"] = {"source": source} | survival(scorer, posts, sampling)
    if output:
        write_report(result, as_path(output), title)
    return result


def _fetchable(missing: Mapping[str, str]) -> list[str]:
    return [name for name, remedy in missing.items() if "datasets fetch" in remedy]


def _check_output(output: Path) -> None:
    if output.suffix.lower() != ".html" or output.is_dir():
        raise ConfigError(f"The report is one page, so --output must be a file that ends in .html, not {output}.")
    require_writable(output)


def _judge(posts: AuditPosts, predicted: pd.DataFrame) -> dict[str, Any]:
    category = available(posts.category, predicted)
    flagged = flags_for(predicted, category)
    return {
        "judged_by": category,
        "sampled_from": posts.sampled_from,
        **rates(flagged, posts.truth),
        "unreadable": int(predicted["unreadable"].sum()),
        "by": {column: rates_by(groups, flagged, posts.truth) for column, groups in posts.groups.items()},
        **posts.facts,
    }


def _survival_posts(name: str, posts: AuditPosts, predicted: pd.DataFrame) -> pd.DataFrame:
    """Where posts have no labels, the verdict on the post as written stands for the truth."""
    flagged = predicted["problematic"]
    truth = flagged if posts.truth is None else posts.truth
    table = pd.DataFrame({"text": posts.texts, "problematic": truth, "flagged": flagged})
    return table[~posts.groups["functionality"].str.match(UNFIT_FOR_SURVIVAL)] if name == "hatecheck" else table
