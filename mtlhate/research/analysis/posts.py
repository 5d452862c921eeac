"""The posts to analyse, with their authors, groups and months."""

from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.errors import ConfigError, DataError
from mtlhate.scoring.detector import Detector
from mtlhate.tables import Column, Table
from mtlhate.tables.delimited import without_guard
from mtlhate.tables.posts import AUTHOR_COLUMNS

USUAL: dict[str, Column] = {"author": AUTHOR_COLUMNS, "group": "group", "date": ("date", "created_at", "timestamp")}
CHECKED = 1000
UNKNOWN = "(unknown)"
TWITTER = "%a %b %d %H:%M:%S %z %Y"


def read_posts(table: Table, named: dict[str, str | None], date_format: str | None) -> pd.DataFrame:
    """`text`, and those of `author`, `group`, `month` and `score` that the file has. `named` has the user's names."""
    posts = table.read(
        {"text": table.names[0]}
        | table.present({key: usual for key, usual in USUAL.items() if named[key] is None})
        | {key: name for key, name in named.items() if name}
        | table.present({"score": "problematic_score"})
    )
    posts["text"] = without_guard(posts["text"])
    for column in posts.columns.intersection(["author", "group"]):
        names = without_guard(posts[column]).str.strip()
        posts[column] = names.groupby(names.str.casefold()).transform("first").replace("", UNKNOWN)
    if "date" in posts:
        posts["month"] = months(posts.pop("date").str.strip(), date_format, table.path)
    return posts


def verdicts(detector: Detector, posts: pd.DataFrame) -> pd.DataFrame:
    """A file that `predict` scored with this model is not scored again. A sample shows whether it was."""
    scores = pd.to_numeric(posts.get("score", pd.Series([""])), errors="coerce").astype(float)
    if scores.between(0, 1).all():
        sample = posts["text"].sample(min(len(posts), CHECKED), random_state=0)
        fresh = detector.score(detector.prepare(sample.tolist()))["problematic_score"]
        if np.allclose(fresh, scores[sample.index], rtol=1e-4, atol=0):
            unreadable = posts["text"].map(detector.model.tokenizer.alphabet.cannot_read).astype(bool)
            flagged = scores >= detector.threshold
            return pd.DataFrame({"problematic": flagged, "problematic_score": scores, "unreadable": unreadable})
    return detector.predict(posts["text"])


def months(dates: pd.Series, form: str | None, path: Path) -> pd.Series:
    """As 2019-03. Day and month in either order are told apart by a day above 12, and never guessed."""
    if form:
        try:
            parsed = pd.to_datetime(dates, format=form, errors="coerce", utc=True)
        except ValueError as error:
            raise ConfigError(f"Bad --date-format: {error}") from None
        year, month = parsed.dt.year, parsed.dt.month
    else:
        year, month = _numbers(dates, r"^(\d{4})[-/.](\d{1,2})\b")
        first, second, last = _numbers(dates, r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})\b")
        if first.ne(second)[first.notna()].any() and (first.max() > 12) == (second.max() > 12):
            example = dates[first.notna() & first.ne(second)].iloc[0][:40]
            raise DataError(f"{path}: the date {example!r} may have its day or its month first. Give --date-format.")
        if first.max() > 12 and dates[first.notna()].str.match(r"\d\d[-/.]\d\d[-/.]([0-2]\d|3[01])\b").all():
            example = dates[first.notna()].iloc[0][:40]
            raise DataError(f"{path}: the date {example!r} may have its day or its year first. Give --date-format.")
        century = np.where(last >= 100, 0, np.where(last < 69, 2000, 1900))
        year, month = year.fillna(last + century), month.fillna(second if first.max() > 12 else first)
        (seconds,) = _numbers(dates, r"^(\d{9,10})(?:\d{3})?(?:\.\d+)?$")  # since 1970, maybe with milliseconds
        parsed = pd.to_datetime(seconds, unit="s", utc=True, errors="coerce")
        parsed = parsed.fillna(pd.to_datetime(dates, format=TWITTER, errors="coerce", utc=True))
        year, month = year.fillna(parsed.dt.year), month.fillna(parsed.dt.month)
    known = month.between(1, 12)
    if (bad := (dates != "") & ~known).any():
        found = f"{path}: {bad.sum():,} dates cannot be read, such as {dates[bad].iloc[0][:40]!r}."
        if bad.sum() >= known.sum():
            raise DataError(f"{found} Give their form, such as --date-format '%d %b %Y', or --date-column '' to skip.")
        log.warning("%s Their month counts as unknown.", found)
    stamps = (year * 100 + month).where(known)
    return stamps.map(
        {stamp: f"{int(stamp) // 100}-{int(stamp) % 100:02}" for stamp in stamps.dropna().unique()}
    ).fillna(UNKNOWN)


def _numbers(dates: pd.Series, pattern: str) -> list[pd.Series]:
    return [part.astype(float) for _, part in dates.astype(object).str.extract(pattern).items()]
