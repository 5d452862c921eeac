"""Which posts to label: those that a model flags, and as many harmless ones by the same authors."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.data import labels
from mtlhate.errors import DataError
from mtlhate.files import as_path
from mtlhate.research.annotation.items import identifiers, require_unique
from mtlhate.tables import check_output, write_table
from mtlhate.tables.posts import AUTHOR_COLUMNS, extended, open_posts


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
    encoding: str = "utf-8",
    quoted: bool = True,
) -> dict[str, Any]:
    """Write the chosen rows, with `item` and `selection_chance`. Without a model, `predict` scored the file."""
    detector = None
    if model:
        from mtlhate.scoring.detector import Detector

        detector = Detector.load(model, device=device)
    trained = detector.model.datasets.values() if detector else ()
    table = open_posts(file, {"text": text_column}, encoding, quoted, trained)
    check_output(output := as_path(output), table.path)
    author = {"author": author_column} if author_column else table.present({"author": AUTHOR_COLUMNS})
    if not model and not table.present({"problematic": "problematic"}):
        raise DataError(
            f"{file} has no column 'problematic'. Name a --model, or score it with 'mtlhate predict' first."
        )
    posts = table.read(
        {"text": table.names[0]}
        | author
        | table.present({"item": "item"})
        | ({} if model else {"problematic": "problematic"})
    )
    if "item" in posts:
        require_unique(identifiers(posts["item"]), table.path)
    if detector:
        added = detector.predict(posts["text"])
        flagged = added["problematic"].to_numpy()
    else:
        added, flagged = posts[[]], labels.yes_or_no(posts["problematic"], f"{file}, column 'problematic'")
    if not author:
        log.warning("%s has no author column, so all posts count as one author's. See --author-column.", file)
    authors = posts["author"].str.strip().str.casefold() if author else pd.Series("", posts.index)
    filled = (posts["text"].str.strip() != "").to_numpy(bool)
    if not (flagged := flagged & filled).any():
        raise DataError(f"No post of {file} is flagged, so there is nothing to select.")

    strata = 2 * pd.factorize(authors)[0] + flagged
    chances = _chances(strata, filled, budget)
    chosen = _draw(chances, strata, np.random.default_rng(seed))
    added = added.assign(**{} if "item" in posts else {"item": posts.index + 1}, selection_chance=chances)
    write_table(output, extended(table, added, chosen), source=table.path)
    return {
        "posts": len(posts),
        "flagged": int(flagged.sum()),
        "selected_flagged": int((chosen & flagged).sum()),
        "selected_harmless": int((chosen & ~flagged).sum()),
        "without_a_chance": int((chances == 0).sum()),
    }


def _chances(strata: np.ndarray, eligible: np.ndarray, budget: int | None) -> np.ndarray:
    sizes = np.bincount(strata[eligible], minlength=(strata.max() | 1) + 1).reshape(-1, 2)
    wanted = np.minimum(sizes, sizes[:, 1:])
    share = min((budget or np.inf) / wanted.sum(), 1)
    return (share * wanted / np.maximum(sizes, 1)).ravel()[strata] * eligible


def _draw(chances: np.ndarray, strata: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Systematic sampling: each post has exactly its chance, and each stratum gets its share to within one post."""
    order = np.lexsort((random.random(len(strata)), strata))
    marks = np.floor(np.cumsum(np.concatenate([[random.random()], chances[order]])))
    return np.diff(marks)[np.argsort(order)] > 0
