"""`correlate`: the correlation map."""

import datetime as dt
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.analysis.correlation import (
    FEATURES,
    daily_features,
    daily_rows,
    reach_notes,
    rolling_correlations,
    tightness,
)
from volcli.analysis.figures.table import Figures
from volcli.api.data import open_dataset, resolve_day
from volcli.api.result import FromData, origin, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, date_range, within
from volcli.core.errors import DataError
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.units import Floats
from volcli.core.watch import UNWATCHED, Watch


class TooFewDays(DataError):
    """A history with fewer days than the window."""


@dataclass(frozen=True)
class Map:
    """The correlations over the window that ends on a date."""

    date: dt.date
    tightness: float
    matrix: Floats


@dataclass(frozen=True)
class Correlations(FromData):
    """The map on a date, and those of the months before."""

    date: dt.date
    """The last day of the window."""
    window: int
    """The number of days with quotes in a window."""
    features: tuple[str, ...]
    """The names of the daily features, in the order of `matrix`."""
    matrix: Floats
    """The features' Pearson correlations."""
    tightness: float
    """The mean absolute correlation between different features."""
    months: list[Map]
    """The map on each month's last day, up to `date`."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    table: pl.DataFrame = unlisted()
    """Each day's features and tightness."""


def correlate(
    date: DateLike = "latest",
    *,
    window: int = defaults.CORRELATION_WINDOW,
    first: DateLike | None = None,
    data: str | None = None,
    symbol: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Correlations:
    """Correlations of the eight daily features over the `window` days with quotes that end on the date."""
    within("window", window, 5, 1000)
    dataset = open_dataset(data, watch, symbol=symbol)
    start, day = date_range(first, resolve_day(dataset, date))
    figures = Figures(dataset.catalogue, dataset.symbol or "", thread_count(threads), watch, with_events=False)
    rows = daily_rows(figures, start, day, window - 1)
    features = daily_features(rows)
    if len(features) < window:
        raise TooFewDays(
            f"A map needs {window} days of features, and there are {len(features)} up to {day}.",
            "Choose a later date, or a shorter `window`.",
        )
    matrices = rolling_correlations(features.select(FEATURES).to_numpy(), window)
    tight, dates = tightness(matrices), features["date"][window - 1 :]
    months = [
        Map(dates[row], float(tight[row]), matrices[row])
        for row in dates.dt.truncate("1mo").is_last_distinct().arg_true()
    ]
    table = features.with_columns(tightness=pl.Series(np.append(np.full(window - 1, np.nan), tight)).fill_nan(None))
    return Correlations(
        **origin(dataset),
        date=day,
        window=window,
        features=FEATURES,
        matrix=matrices[-1],
        tightness=float(tight[-1]),
        months=months,
        notes=reach_notes(rows),
        table=table,
    )
