"""The market's state on each day, from what was public by its close."""

import datetime as dt
from collections.abc import Sequence

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.units import DAYS_PER_YEAR
from volcli.features.history import Past
from volcli.market.quotes import FORWARD_MONEYNESS
from volcli.market.series import TIMINGS, as_known_on

SHAPE_SCHEMA = pl.Schema(
    {"date": pl.Date} | dict.fromkeys(("atm_30", "atm_90", "skew", "curvature", "mean_vol"), pl.Float64)
)
_RIDGE = np.diag([1e-9, 1e-3, 3e-2])
"""Keeps the slope and the curvature tame where an expiry has only a few strikes."""


def daily_shapes(past: Past, first: dt.date, last: dt.date) -> pl.DataFrame:
    return pl.concat([SHAPE_SCHEMA.to_frame(), *(shapes_of(past.quotes(*block)) for block in past.blocks(first, last))])


def shapes_of(quotes: pl.DataFrame) -> pl.DataFrame:
    """Each expiry gets a parabola near the money, in standard deviations, and the expiries are interpolated.

    At 30 days, `skew` is the vol one deviation below the forward less that one above, and `curvature`
    is their mean less the vol at the money.
    """
    if quotes.is_empty():
        return SHAPE_SCHEMA.to_frame()
    expiry = ["date", "tau"]
    scale = pl.col("iv").gather(FORWARD_MONEYNESS.abs().arg_min()).first().over(expiry)
    z = pl.col("z")
    # A vol several times its expiry's lowest, near the money, is a vendor's junk.
    weight = ((-0.5 * z**2).exp() + 1e-9) * pl.when(pl.col("iv") < 3 * pl.col("iv").min().over(expiry)).then(
        1
    ).otherwise(1e-6)
    sums = (
        quotes.with_columns(z=(FORWARD_MONEYNESS / (scale * pl.col("tau").sqrt())).clip(-6, 6))
        .with_columns(weight=weight)
        .group_by(expiry, maintain_order=True)
        .agg(
            *((pl.col("weight") * z**power).sum().alias(f"z{power}") for power in range(5)),
            *((pl.col("weight") * z**power * pl.col("iv")).sum().alias(f"y{power}") for power in range(3)),
            low=pl.min("iv"),
            high=pl.max("iv"),
        )
        .sort(expiry)
    )
    moments = sums.select(f"z{power}" for power in range(5)).to_numpy()[:, np.add.outer(range(3), range(3))]
    terms = np.linalg.solve(moments + _RIDGE * moments[:, :1, :1], sums.select("y0", "y1", "y2").to_numpy()[..., None])[
        ..., 0
    ]
    terms[:, 0] = terms[:, 0].clip(0.9 * sums["low"].to_numpy(), sums["high"].to_numpy())
    days = sums["date"].rle().struct.unnest()
    bounds = days["len"].cum_sum().to_numpy()[:-1]
    roots = np.sqrt(np.array([30, 90]) / DAYS_PER_YEAR)
    rows = []
    for root_taus, support, day in zip(
        *(np.split(array, bounds) for array in (sums["tau"].sqrt().to_numpy(), sums["z0"].to_numpy(), terms)),
        strict=True,
    ):
        sure = support >= min(0.5, support.max())
        level, slope, bend = (np.interp(roots, root_taus[sure], day[sure, power]) for power in range(3))
        rows.append((level[0], level[1], -2 * slope[0], bend[0]))
    shapes = pl.DataFrame(np.array(rows), ["atm_30", "atm_90", "skew", "curvature"], orient="row").with_columns(
        date=days["value"]
    )
    means = quotes.group_by("date").agg(mean_vol=pl.mean("iv"))
    return shapes.join(means, on="date", maintain_order="left").select(SHAPE_SCHEMA.names())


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
