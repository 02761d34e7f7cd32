"""Which model serves which day. The answer for a day rests only on what was known on it."""

import datetime as dt
from bisect import bisect_left
from collections.abc import Sequence
from itertools import groupby

import polars as pl

from volcli.features.history import Past
from volcli.features.state import CLASSIC_SERIES, LONGEST_MEMORY, own_series
from volcli.market.series import as_known_on
from volcli.models.mlp.anchors import wanted_series
from volcli.models.mlp.spec import TrainSpec
from volcli.store.datasets import Dataset

PERIODS = {"year": "1y", "month": "1mo"}
DAYS_FOR_A_PERIOD = 60
"""A model that is to last a month or a year needs this many days before it."""
_DAYS_FOR_A_DAY = 2

DateRange = tuple[dt.date, dt.date]


def opening_of(date: dt.date, every: str) -> dt.date:
    return date.replace(day=1, month=1 if every == "year" else date.month)


def screening_cutoff(dates: Sequence[dt.date], date: dt.date, every: str = "month") -> dt.date | None:
    """The day before which the screen's model is trained, or None where there is too little recent history for one.

    It is the start of the period, or while the history is short, of the month, or else the date itself.
    """
    earlier = bisect_left(dates, date)
    if earlier < _DAYS_FOR_A_DAY or date - dates[earlier - 1] > LONGEST_MEMORY:
        return None
    openings = (opening_of(date, period) for period in (every, "month"))
    return next((opening for opening in openings if bisect_left(dates, opening) >= DAYS_FOR_A_PERIOD), date)


def periods(dataset: Dataset, first: dt.date, last: dt.date, every: str, least_days: int = 0) -> list[DateRange]:
    """The first and last day in the range of each year or month that has enough days before it."""
    days = dataset.counts().with_row_index().with_columns(period=pl.col("date").dt.truncate(PERIODS[every]))
    days = days.filter(pl.min("index").over("period") >= least_days).filter(pl.col("date").is_between(first, last))
    spans = days.group_by("period", maintain_order=True).agg(first=pl.min("date"), last=pl.max("date"))
    return spans.drop("period").rows()


def fresh_series(past: Past, spec: TrainSpec, cutoff: dt.date, dates: Sequence[dt.date]) -> list[list[str]]:
    """For each date, the series still fresh on it, of those that a model trained before `cutoff` might read."""
    spec = spec.completed()
    last = cutoff - dt.timedelta(days=1)
    classic = spec.recipe == "classic"
    names = [*CLASSIC_SERIES, *own_series(past)] if classic else ["vix", *wanted_series(past, spec, last)[1]]
    values = as_known_on(pl.Series(dates), past.series, sorted(past.series_begun_by(last).intersection(names)))
    known = {column.name: column.is_not_null().to_list() for column in values}
    return [[name for name, flags in known.items() if flags[row]] for row in range(len(dates))]


def stretches(past: Past, spec: TrainSpec, cutoff: dt.date, first: dt.date, last: dt.date) -> list[DateRange]:
    """The range, cut wherever a series goes stale or comes back, so that one model serves each piece."""
    dates = past.dataset.dates(first, last)
    days = zip(dates, fresh_series(past, spec, cutoff, dates), strict=True)
    pieces = ([date for date, _ in piece] for _, piece in groupby(days, lambda day: day[1]))
    return [(piece[0], piece[-1]) for piece in pieces]
