"""The month of each post, from dates in the forms that exports have."""

from pathlib import Path

import numpy as np
import pandas as pd

from mtlhate.console import log
from mtlhate.errors import ConfigError, DataError

UNKNOWN = "(unknown)"
YEAR_FIRST = r"^(\d{4})[-/.](\d{1,2})\b"
YEAR_LAST = r"^(\d{1,2})[-/.](\d{1,2})[-/.](\d{4}|\d{2})\b"
COULD_END_IN_A_DAY = r"\d\d[-/.]\d\d[-/.]([0-2]\d|3[01])\b"
UNIX_SECONDS = r"^(\d{9,10})(?:\d{3})?(?:\.\d+)?$"  # Milliseconds may follow.
TWITTER_FORMAT = "%a %b %d %H:%M:%S %z %Y"
CENTURY_PIVOT = 69  # As in strptime, 68 is 2068 and 69 is 1969.


def months(dates: pd.Series, date_format: str | None, path: Path) -> pd.Series:
    """Return each date's month, such as "2019-03", or UNKNOWN. The order of day and month is never guessed."""
    if date_format:
        parsed = _parse(dates, date_format)
    else:
        parsed = _extract(dates, YEAR_FIRST).set_axis(["year", "month"], axis=1)
        parsed = parsed.fillna(_parse_year_last(dates, path))
        parsed = parsed.fillna(_parse_unix_time(dates))
        parsed = parsed.fillna(_parse(dates, TWITTER_FORMAT))
    known = parsed["month"].between(1, 12)
    _report_unreadable(dates[~known & (dates != "")], int(known.sum()), path)
    years, month_numbers = (parsed[part][known].astype(int).astype(str) for part in ("year", "month"))
    return (years + "-" + month_numbers.str.zfill(2)).reindex(dates.index, fill_value=UNKNOWN)


def _parse(dates: pd.Series, date_format: str) -> pd.DataFrame:
    try:
        return _year_and_month(pd.to_datetime(dates, format=date_format, errors="coerce", utc=True))
    except ValueError as error:
        raise ConfigError(f"Bad --date-format: {error}") from None


def _parse_unix_time(dates: pd.Series) -> pd.DataFrame:
    seconds = _extract(dates, UNIX_SECONDS)[0]
    return _year_and_month(pd.to_datetime(seconds, unit="s", utc=True, errors="coerce"))


def _parse_year_last(dates: pd.Series, path: Path) -> pd.DataFrame:
    """Parse dates such as 14.03.2019 and 3/14/19. A number above 12 shows in which place the day stands."""
    numbers = _extract(dates, YEAR_LAST).dropna()
    first, second, year = numbers[0], numbers[1], numbers[2]
    matching = dates[numbers.index]
    day_is_first = first.max() > 12
    day_is_second = second.max() > 12
    order_matters = first != second
    if order_matters.any() and day_is_first == day_is_second:
        example = matching[order_matters].iloc[0][:40]
        raise DataError(f"{path}: the date {example!r} may have its day or its month first. Give --date-format.")
    if day_is_first and matching.str.match(COULD_END_IN_A_DAY).all():
        example = matching.iloc[0][:40]
        raise DataError(f"{path}: the date {example!r} may have its day or its year first. Give --date-format.")
    century = np.select([year >= 100, year < CENTURY_PIVOT], [0, 2000], default=1900)
    return pd.DataFrame({"year": year + century, "month": second if day_is_first else first})


def _report_unreadable(unreadable: pd.Series, num_known: int, path: Path) -> None:
    if unreadable.empty:
        return
    problem = f"{path}: {len(unreadable):,} dates cannot be read, such as {unreadable.iloc[0][:40]!r}."
    if len(unreadable) >= num_known:
        raise DataError(f"{problem} Give their form, such as --date-format '%d %b %Y', or --date-column '' to skip.")
    log.warning("%s Their month counts as unknown.", problem)


def _extract(dates: pd.Series, pattern: str) -> pd.DataFrame:
    return dates.astype(object).str.extract(pattern).astype(float)


def _year_and_month(timestamps: pd.Series) -> pd.DataFrame:
    return pd.DataFrame({"year": timestamps.dt.year, "month": timestamps.dt.month})
