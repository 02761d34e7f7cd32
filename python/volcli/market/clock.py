"""The variance clock: time that passes with a venue's sessions, and the term structure that runs on it."""

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, SECONDS_PER_YEAR, Floats
from volcli.market.quotes import FORWARD_MONEYNESS, SNAPSHOT_KEY
from volcli.market.venue import Times, Venue

_NIGHT = 0.2
"""The share of a session's variance that falls between the close before it and its open."""
_CLOSED_DAY = 0.15
"""The variance of a day without trading, in sessions."""
SETTLES = pl.col("time") + pl.duration(seconds=(pl.col("tau") * SECONDS_PER_YEAR).round(), time_unit="ms")
"""The moment at which a quote's option settles."""


def hours_of(venue: Venue) -> tuple[object, ...]:
    """What venues share if one clock serves them."""
    return venue.zone, venue.calendar, venue.opens, venue.closes, venue.ends, venue.currency


def session_years(venue: Venue, starts: Times, ends: Times) -> Floats:
    """The session time between moments on the venue's clock, in years: 1 over a year, and little over a weekend."""
    if venue.never_stops or not len(starts):
        return (ends - starts) / np.timedelta64(1, "D") / DAYS_PER_YEAR
    # A month's margin reaches past any closure.
    days = np.arange(starts.min().astype("datetime64[D]") - 31, ends.max().astype("datetime64[D]") + 31)
    sessions = days[np.is_busday(days, busdaycal=venue.sessions(days[0].item(), days[-1].item()))]
    knots = np.column_stack([venue.open_of(sessions), venue.close_of(sessions)]).ravel().astype(np.int64)
    closed = np.diff(sessions, prepend=sessions[0] - 1).astype(np.int64) - 1
    # Whole hundredths add up exactly, so that a span's length does not depend on the others asked for with it.
    steps = np.rint(100 * np.column_stack([_NIGHT + _CLOSED_DAY * closed, np.full(len(closed), 1 - _NIGHT)])).ravel()
    elapsed = np.cumsum(steps)

    def placed(moments: Times) -> tuple[Floats, Floats]:
        at = moments.astype("datetime64[ms]").astype(np.int64)
        after = np.searchsorted(knots, at)
        return elapsed[after], steps[after] * (knots[after] - at) / (knots[after] - knots[after - 1])

    (start, before_start), (end, before_end) = placed(starts), placed(ends)
    open_days = venue.sessions_a_year
    return ((end - start) + (before_start - before_end)) / (
        100 * (open_days + _CLOSED_DAY * (DAYS_PER_YEAR - open_days))
    )


def quoted_at(rows: pl.DataFrame, venue: Venue) -> pl.Expr:
    """The moment that each row's quotes are of: its `time`, or the end of its day's trading if that came first."""
    return pl.min_horizontal("time", pl.Series(venue.end_of(rows["date"].to_numpy())))


def term_structure(quotes: pl.DataFrame) -> pl.DataFrame:
    """The term structure of quotes: `symbol`, `date`, `time`, `expiry`, `tau` and `atm`, the vol at the forward.

    It is interpolated between the nearest strikes. An expiry without a strike within one deviation is left out.
    The screen judges one expiry against the others by it. The fitted vols of the figures would not do for that, since
    the fit sets aside an expiry that is out of line.
    """
    k, vol = pl.col("k"), pl.col("iv")
    keyed = quotes.with_columns(pl.col("symbol").cast(pl.String), k=FORWARD_MONEYNESS)
    near = keyed.filter(k.abs() < vol * pl.col("tau").sqrt() + 0.01).sort("k", "iv")
    sides = near.group_by(*SNAPSHOT_KEY, "expiry", "tau").agg(
        k_low=k.filter(k <= 0).last(),
        low=vol.filter(k <= 0).last(),
        k_high=k.filter(k > 0).first(),
        high=vol.filter(k > 0).first(),
    )
    share = pl.col("k_low") / (pl.col("k_low") - pl.col("k_high"))
    atm = pl.coalesce(pl.col("low") + share * (pl.col("high") - pl.col("low")), "low", "high")
    return sides.select(*SNAPSHOT_KEY, "expiry", "tau", atm=atm).sort(*SNAPSHOT_KEY, "tau")
