"""Market series: when each value becomes public, and the rates that they give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.units import Floats
from volcli.market.venue import last_sessions, sessions

INDICES = ("vix", "vix3m", "vix6m", "vix9d", "vvix", "skew")
INDICES_VENUE = "us"
"""The venue at whose close the indices are taken."""
TENORS = {f"yield_{count}m": count / 12 for count in (1, 2, 3, 4, 6)} | {
    f"yield_{count}y": float(count) for count in (1, 2, 3, 5, 7, 10, 20, 30)
}
TREASURY_CURRENCY = "USD"
"""The currency whose rates the `TENORS` give."""

SERIES_SCHEMA = pl.Schema({"series": pl.String, "date": pl.Date, "public": pl.Date, "value": pl.Float64})
"""The columns of series, in the publishers' units. `public` is the first day on whose close a value could be known."""


@dataclass(frozen=True)
class Publication:
    """When the values of a series become public, and how long they last."""

    lag: int
    """Business days from a value's date to its publication."""
    stale_after: int
    """Calendar days for which a value may stand in for a missing one."""
    exchange: str | None = None
    """The calendar of the exchange that it moves with. A value stands in for a later one only while that is shut."""


PUBLICATIONS = (
    dict.fromkeys(INDICES, Publication(0, 5, "nyse"))
    | dict.fromkeys(TENORS, Publication(1, 35))
    | dict.fromkeys(("credit", "funding"), Publication(2, 14))
    # From a Friday, that is the next Wednesday, or the Thursday in a week with a holiday.
    | {"nfci": Publication(3, 21)}
)
OWN_SERIES = Publication(1, 45)


def with_public_dates(values: pl.DataFrame, lag: int | None = None) -> pl.DataFrame:
    """The values, which have `series`, `date` and `value`, with the day on which each became `public`."""
    dates = values["date"].to_numpy()
    lags = (
        values["series"]
        .replace_strict({name: publication.lag for name, publication in PUBLICATIONS.items()}, default=OWN_SERIES.lag)
        .to_numpy()
    )
    lags = lags if lag is None else np.full_like(lags, lag)
    business = sessions("federal", dates.min().item(), dates.max().item())
    public = np.where(lags == 0, dates, np.busday_offset(dates, lags, "backward", busdaycal=business))
    return values.with_columns(public=public).select(SERIES_SCHEMA.names())


def as_known_on(dates: pl.Series, series: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """The latest value of each name that was public on each date, or null if there is none or it is stale."""
    publications, days = {name: PUBLICATIONS.get(name, OWN_SERIES) for name in names}, dates.to_numpy()
    longest = pl.duration(days=max((publication.stale_after for publication in publications.values()), default=0))
    is_in_reach = pl.col("public").is_between(pl.lit(dates.min(), pl.Date) - longest, pl.lit(dates.max(), pl.Date))
    known = series.filter(is_in_reach, pl.col("series").is_in(names)).sort("public", "date", maintain_order=True)
    by_name = known.partition_by("series", as_dict=True)
    values = {name: _latest(days, by_name.get((name,)), publications[name]) for name in names}
    return pl.DataFrame(values, nan_to_null=True)


def _latest(days: np.ndarray, known: pl.DataFrame | None, publication: Publication) -> Floats:
    if known is None:
        return np.full(len(days), np.nan)
    public, values = known["public"].to_numpy(), known["value"].to_numpy()
    latest = np.searchsorted(public, days, "right") - 1
    holds = (latest >= 0) & (days - public[latest] <= np.timedelta64(publication.stale_after, "D"))
    if publication.exchange and holds.any():
        holds &= public[latest] >= last_sessions(
            days, sessions(publication.exchange, days.min().item(), days.max().item())
        )
    return np.where(holds, values[latest], np.nan)


def treasury_rates(dates: pl.Series, taus: Floats, series: pl.DataFrame) -> Floats:
    """The continuous rate to each time, from the Treasury curve that was public on its date. NaN where none was."""
    days = dates.unique().sort()
    # Treasury quotes bond-equivalent yields, compounded twice a year. Up to a few years they pass for zero rates.
    curves = 2 * np.log1p(as_known_on(days, series, list(TENORS)).to_numpy() / 200)
    tenors, day = np.array(list(TENORS.values())), days.search_sorted(dates).to_numpy()
    rates = np.full(len(taus), np.nan)
    # Days differ in which tenors they have, but a history holds only a few such sets.
    sets, set_of_day = np.unique(np.isfinite(curves), axis=0, return_inverse=True)
    for number, known in enumerate(sets):
        if known[tenors <= 1].any():
            rows, own = np.flatnonzero(set_of_day[day] == number), curves[:, known]
            place = np.interp(taus[rows], tenors[known], np.arange(known.sum()))
            below = np.floor(np.nan_to_num(place)).astype(np.intp)
            low, high = own[day[rows], below], own[day[rows], np.minimum(below + 1, known.sum() - 1)]
            rates[rows] = low + (place - below) * (high - low)
    return rates
