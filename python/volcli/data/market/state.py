"""The market's state on each day, from what was public by its close."""

import datetime as dt
from collections.abc import Sequence

import polars as pl

from volcli.data.market.catalogue import TIMINGS, as_known_on
from volcli.data.past import Past
from volcli.data.shape import daily_shapes
from volcli.domain.errors import DataError

CLASSIC_SERIES = (
    "vix",
    "vix3m",
    "yield_3m",
    "yield_2y",
    "yield_5y",
    "yield_10y",
    "yield_30y",
    "credit",
    "nfci",
    "funding",
)
LONGEST_MEMORY = dt.timedelta(days=35)
"""Quotes older than this say little about today."""


def own_series(past: Past) -> list[str]:
    """The series that the user added under names of their own."""
    return sorted(set(past.series["series"].unique()) - set(TIMINGS))


def known_series(
    past: Past, dates: pl.Series, required: Sequence[str] = (), optional: Sequence[str] = (), way_out: str = ""
) -> pl.DataFrame:
    """A column for each series.

    A required one must cover every date. An optional one may start late, but not end early.
    """
    names = [*required, *optional]
    table = dates.to_frame("date").with_columns(as_known_on(dates, past.series, names))
    spans = (
        past.series.group_by("series").agg(first=pl.min("date"), last=pl.max("date")).rows_by_key("series", unique=True)
    )
    if absent := [name for name in names if name not in spans]:
        raise DataError(
            f"The market series {', '.join(absent)} {'is' if len(absent) == 1 else 'are'} missing.", _cure(way_out)
        )
    for name in filter(lambda name: table[name].has_nulls(), names):
        first, last = spans[name]
        lacking = dates.filter(table[name].is_null() & ((dates > last) | (name in required)))
        if len(lacking):
            span = f"{lacking[0]}" if len(lacking) == 1 else f"{len(lacking):,} days from {lacking[0]} to {lacking[-1]}"
            raise DataError(
                f"The market series {name} is missing or stale on {span}; it runs from {first} to {last}.",
                _cure(way_out),
            )
    return table


def _cure(way_out: str) -> str:
    return f"Load newer files with `volcli data market PATH` or `volcli data fetch market`{way_out}."


def underlying_state(past: Past, dates: pl.Series) -> pl.DataFrame:
    """`realized` vol, the `previous` day with quotes, and `move`, the log return since then."""
    closes = past.closes.select("date", "unsplit", "realized")
    before = (
        past.dates()
        .to_frame("previous")
        .join(closes.select(previous="date", before="unsplit"), on="previous", maintain_order="left")
    )
    table = dates.to_frame("date").join(closes, on="date", how="left", maintain_order="left")
    table = table.join_asof(
        before, left_on="date", right_on="previous", allow_exact_matches=False, tolerance=LONGEST_MEMORY, coalesce=False
    )
    return table.select("date", "realized", "previous", move=(pl.col("unsplit") / pl.col("before")).log())


def chain_shapes(past: Past, days: pl.Series) -> pl.DataFrame:
    """The shape of the chain on each of the days, in their order; null where a day is."""
    known = days.drop_nulls()
    shapes = daily_shapes(past, known[0], known[-1]) if len(known) else daily_shapes(past, dt.date.max, dt.date.max)
    return days.to_frame("date").join(shapes, on="date", how="left", maintain_order="left").drop("date")
