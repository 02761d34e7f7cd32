"""Market series: when each value becomes public, and the rates that they give."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from volcli.core.units import Floats
from volcli.market.venue import last_sessions, sessions

INDICES = ("vix", "vix3m", "vix6m", "vix9d", "vvix", "skew")
TENORS = {f"yield_{count}m": count / 12 for count in (1, 2, 3, 4, 6)} | {
    f"yield_{count}y": float(count) for count in (1, 2, 3, 5, 7, 10, 20, 30)
}

SERIES_SCHEMA = pl.Schema({"series": pl.String, "date": pl.Date, "public": pl.Date, "value": pl.Float64})
"""`public` is the first day on whose close the value could be known. Values are in the publisher's units."""


@dataclass(frozen=True)
class Timing:
    lag: int
    """Business days from a value's date to its publication."""
    stale_after: int
    """Calendar days for which a value may stand in for a missing one."""


TIMINGS = (
    dict.fromkeys(INDICES, Timing(0, 5))
    | dict.fromkeys(TENORS, Timing(1, 35))
    | dict.fromkeys(("credit", "funding"), Timing(2, 14))
    # From a Friday, that is the next Wednesday, or the Thursday in a week with a holiday.
    | {"nfci": Timing(3, 21)}
)
OWN_SERIES = Timing(1, 45)


def with_public_dates(values: pl.DataFrame, lag: int | None = None) -> pl.DataFrame:
    """Adds `public` to `series`, `date` and `value`."""
    dates = values["date"].to_numpy()
    lags = (
        values["series"]
        .replace_strict({name: timing.lag for name, timing in TIMINGS.items()}, default=OWN_SERIES.lag)
        .to_numpy()
    )
    lags = lags if lag is None else np.full_like(lags, lag)
    business = sessions("federal", dates.min().item(), dates.max().item())
    public = np.where(lags == 0, dates, np.busday_offset(dates, lags, "backward", busdaycal=business))
    return values.with_columns(public=public).select(SERIES_SCHEMA.names())


def as_known_on(dates: pl.Series, series: pl.DataFrame, names: Sequence[str]) -> pl.DataFrame:
    """For each name, the latest value that was public on each date, or null if there is none or it is stale."""
    by_name = series.filter(pl.col("series").is_in(names)).partition_by("series", as_dict=True)
    days = dates.to_numpy()
    values = {name: _latest(days, by_name.get((name,)), TIMINGS.get(name, OWN_SERIES)) for name in names}
    return pl.DataFrame(values, nan_to_null=True)


def _latest(days: np.ndarray, known: pl.DataFrame | None, timing: Timing) -> Floats:
    if known is None:
        return np.full(len(days), np.nan)
    order = np.lexsort([known[name].to_physical().to_numpy() for name in ("date", "public")])
    public, values = (known[name].to_numpy()[order] for name in ("public", "value"))
    latest = np.searchsorted(public, days, "right") - 1
    holds = (latest >= 0) & (days - public[latest] <= np.timedelta64(timing.stale_after, "D"))
    if timing.lag == 0 and holds.any():
        # An index moves with the market, so its value stands in only while its own exchange is shut.
        holds &= public[latest] >= last_sessions(days, sessions("nyse", days.min().item(), days.max().item()))
    return np.where(holds, values[latest], np.nan)


def with_rates(expiries: pl.DataFrame, given: float | None, series: pl.DataFrame) -> pl.DataFrame:
    """Adds `rate`, continuously compounded, and `rate_source`. The rate is NaN where the chain must imply it."""
    if given is not None:
        return expiries.with_columns(rate=pl.lit(given), rate_source=pl.lit("given"))
    days = expiries["date"].rle().struct.unnest()
    # Treasury quotes bond-equivalent yields, compounded twice a year. Up to a few years they pass for zero rates.
    curves = 2 * np.log1p(as_known_on(days["value"], series, list(TENORS)).to_numpy() / 200)
    tenors, rates = np.array(list(TENORS.values())), []
    for curve, taus in zip(
        curves, np.split(expiries["tau"].to_numpy(), days["len"].cum_sum().to_numpy()[:-1]), strict=True
    ):
        known = np.isfinite(curve)
        has_short_end = known[tenors <= 1].any()
        rates.append(np.interp(taus, tenors[known], curve[known]) if has_short_end else np.full(len(taus), np.nan))
    source = pl.when(pl.col("rate").is_nan()).then(pl.lit("chain")).otherwise(pl.lit("treasury"))
    expiries = expiries.with_columns(rate=np.concatenate(rates)).with_columns(rate_source=source)
    if "stated_rate" not in expiries:
        return expiries
    stated = pl.col("stated_rate").is_between(-0.5, 1).fill_null(False).all().over("date")
    return expiries.with_columns(
        rate=pl.when(stated).then("stated_rate").otherwise("rate"),
        rate_source=pl.when(stated).then(pl.lit("file")).otherwise("rate_source"),
    )
