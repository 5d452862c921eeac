"""Which posts to label: those that a model flags, and as many harmless ones by the same authors."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.data.posts import AUTHOR_COLUMNS, cut_to_the_limit, extended, open_posts
from mtlhate.errors import ConfigError, DataError
from mtlhate.files import as_path
from mtlhate.research.annotation.items import normalize_ids, require_unique
from mtlhate.tables import Table, TableOptions, check_output, write_table
from mtlhate.tasks import labels


def select(
    file: str | Path,
    output: str | Path,
    *,
    model: str | Path | None = None,
    budget: int | None = None,
    seed: int = 0,
    text_column: str | None = None,
    author_column: str | None = None,
    device: str = "auto",
    trust_code: bool = False,
    **table_options: Any,
) -> dict[str, Any]:
    """Choose posts to label: every flagged one, and for each author as many harmless ones.

    Args:
        file: The posts. Without a `model`, it needs the column `problematic` that `mtlhate predict` adds.
        output: The table to write. It has the chosen rows, with `item` and `selection_chance` added.
        model: The model folder that flags the posts.
        budget: The most posts to choose. Every post's probability is scaled down alike to meet it.
        seed: The seed for the sample.
        text_column: The column with the posts, if it has no usual name.
        author_column: The column with the authors, if it has no usual name.
        device: Where the model runs: auto, cpu, cuda or cuda:N.
        trust_code: Whether to run the code of the model's custom task or head.
        **table_options: `encoding`, `quoted`, `header` and `sheet`, as for `read_columns`.

    Returns:
        The numbers of posts that were read, empty, flagged and selected, and of those that could not be selected.

    Example:
        >>> select("posts.csv", "selected.csv", model="runs/open/model", budget=5000)
    """
    if budget is not None and budget < 1:
        raise ConfigError("--budget must be 1 or more.")
    detector = None
    if model:
        from mtlhate.scoring.detector import Detector

        detector = Detector.load(model, device=device, trust_code=trust_code)
        detector.require_verdict()
    trained = detector.model.datasets.values() if detector else ()
    table = open_posts(file, {"text": text_column}, TableOptions(**table_options), trained)
    output = as_path(output)
    check_output(output, table.path)
    posts = _read_posts(table, author_column, is_scored=detector is None)

    if detector:
        added = detector.predict(cut_to_the_limit(posts["text"]))
        flagged = added["problematic"].to_numpy()
    else:
        added = pd.DataFrame(index=posts.index)
        flagged = labels.yes_or_no(posts["problematic"], f"{file}, column 'problematic'")
    empty = (posts["text"].str.strip() == "").to_numpy(bool)
    flagged = flagged & ~empty
    if not flagged.any():
        raise DataError(f"No post of {file} is flagged, so there is nothing to select.")

    authors, _ = pd.factorize(posts["author"].str.strip().str.casefold())
    probabilities = _inclusion_probabilities(authors, flagged, ~flagged & ~empty, budget)
    chosen = _systematic_sample(probabilities, [authors, flagged], np.random.default_rng(seed))
    if "item" not in posts:
        added["item"] = posts.index + 1
    added["selection_chance"] = probabilities
    write_table(output, extended(table, added, chosen), source=table.path)
    return {
        "posts": len(posts),
        "empty": int(empty.sum()),
        "flagged": int(flagged.sum()),
        "selected_flagged": int(np.count_nonzero(chosen & flagged)),
        "selected_harmless": int(np.count_nonzero(chosen & ~flagged)),
        "without_a_chance": int(np.count_nonzero(probabilities == 0)),
    }


def _read_posts(table: Table, author_column: str | None, is_scored: bool) -> pd.DataFrame:
    columns = {"text": table.names[0]} | table.present({"item": "item", "author": AUTHOR_COLUMNS})
    if author_column:
        columns["author"] = author_column
    if is_scored:
        if not table.present({"problematic": "problematic"}):
            remedy = "Name a --model, or score it with 'mtlhate predict' first."
            raise DataError(f"{table.path} has no column 'problematic'. {remedy}")
        columns["problematic"] = "problematic"
    posts = table.read(columns)
    if "item" in posts:
        require_unique(normalize_ids(posts["item"]), table.path)
    if "author" not in posts:
        log.warning("%s has no author column, so all posts count as one author's. See --author-column.", table.path)
        posts["author"] = ""
    return posts


def _inclusion_probabilities(
    authors: np.ndarray, flagged: np.ndarray, harmless: np.ndarray, budget: int | None
) -> np.ndarray:
    """Return the probability with which each post is selected."""
    num_authors = authors.max() + 1
    num_flagged = np.bincount(authors[flagged], minlength=num_authors)
    num_harmless = np.bincount(authors[harmless], minlength=num_authors)
    harmless_wanted = np.minimum(num_flagged, num_harmless)
    harmless_rate = harmless_wanted / np.maximum(num_harmless, 1)
    probabilities = np.select([flagged, harmless], [1, harmless_rate[authors]], default=0)

    total_wanted = num_flagged.sum() + harmless_wanted.sum()
    if budget is not None and budget < total_wanted:
        return probabilities * budget / total_wanted
    return probabilities


def _systematic_sample(probabilities: np.ndarray, strata: list[np.ndarray], rng: np.random.Generator) -> np.ndarray:
    """Select each post with exactly its probability, and from each stratum its expected number to within one post."""
    order = np.lexsort([rng.random(len(probabilities)), *reversed(strata)])
    cumulative = np.cumsum(np.concatenate([[rng.random()], probabilities[order]]))
    chosen = np.empty(len(order), dtype=bool)
    chosen[order] = np.diff(np.floor(cumulative)) > 0
    return chosen
