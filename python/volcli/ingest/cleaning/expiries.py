"""What holds for all the quotes of one expiry in one snapshot: the instant, the time left, the spot and the terms."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from volcli.ingest.cleaning.contracts import changes, series_key
from volcli.ingest.cleaning.reasons import first_that_applies
from volcli.market.venue import Times, Venue, since_midnight, symbols_by_venue

_STATED = {
    "hour": pl.Float64,
    "expiry_hour": pl.Float64,
    "in_the_morning": pl.Boolean,
    "is_adjusted": pl.Boolean,
    "is_weekly": pl.Boolean,
    "tau": pl.Float64,
    "spot": pl.Float64,
    "own_spot": pl.Float64,
    "forward": pl.Float64,
    "rate": pl.Float64,
    "multiplier": pl.Float64,
}
"""What a file may say of an expiry."""
_SPOT = pl.col("spot")


def find_expiries(quotes: pl.DataFrame, venues: Mapping[str, Venue]) -> pl.DataFrame:
    """A row for each expiry of the sorted quotes, with its `size`, and the `reason` to drop it whole.

    `snapshot` numbers the snapshots from 0.
    """
    snapshot_key = [name for name in ("symbol", "date", "place") if name in quotes]
    key = [*snapshot_key, *series_key(quotes)]
    starts = quotes.select(changes(key).arg_true()).to_series()
    ends = starts.shift(-1, fill_value=len(quotes))
    expiries = quotes.select(name for name in dict.fromkeys([*key, *_STATED]) if name in quotes)[starts]
    expiries = expiries.with_columns(
        pl.lit(None, kind).alias(name) for name, kind in _STATED.items() if name not in quotes
    )
    symbol = pl.col("symbol").cast(pl.String)
    expiries = expiries.with_columns(
        pl.col(pl.Float64).fill_nan(None),
        symbol,
        root=pl.col("root").cast(pl.String).fill_null(symbol) if "root" in quotes else symbol,
        snapshot=changes(snapshot_key).cum_sum() - 1,
        size=ends - starts,
        lowest=quotes["strike"].gather(starts),
        highest=quotes["strike"].gather(ends - 1),
        spot_gap=(quotes["spot"].gather(ends - 1) / quotes["spot"].gather(starts)).log().abs(),
    )
    if "hour" in quotes and quotes.select(pl.n_unique("hour")).item() > 1:
        latest = np.fmax.reduceat(quotes["hour"].to_numpy(), starts.to_numpy())
        expiries = expiries.with_columns(hour=pl.Series(latest, nan_to_null=True))
    expiries = expiries.with_columns(pl.max("hour").over("snapshot")).with_row_index()
    parts = [
        _on_venue(expiries.filter(is_own), venue)
        for venue, is_own in symbols_by_venue(expiries["symbol"], venues).items()
    ]
    tests = {
        "market closed": pl.col("is_closed"),
        "adjusted contract": pl.col("is_adjusted"),
        "no spot": _SPOT.is_null() & ~pl.col("on_futures"),
        "expired": pl.col("tau") <= 0,
    }
    expiries = pl.concat(parts).sort("index").with_columns(reason=first_that_applies(tests))
    return expiries.drop("index", "hour", "expiry_hour", "is_closed", "is_adjusted", "is_weekly", "place", strict=False)


def _on_venue(expiries: pl.DataFrame, venue: Venue) -> pl.DataFrame:
    """The expiries with their times and terms."""
    dates = expiries["date"].to_numpy()
    is_stamped = expiries["hour"].is_not_null().to_numpy()
    times = np.where(is_stamped, dates + _as_duration(expiries["hour"]), venue.close_of(dates))
    expiries = _with_flagged_roots(expiries, venue)
    settles = _settlements(expiries, venue)
    # Only a time stamp can say that an option had any of its last day left.
    settles = venue.with_late_trading(settles, dates, is_live=is_stamped & (times <= settles))
    calendar = venue.sessions(dates.min().item(), dates.max().item())
    return expiries.with_columns(
        **_prices_of_underlying(venue),
        time=pl.Series(times).cast(pl.Datetime("ms")),
        tau=pl.col("tau").fill_null(pl.Series(venue.years_to(dates, times, settles))),
        stated_rate="rate",
        multiplier=pl.when(pl.col("multiplier") > 0).then("multiplier").otherwise(pl.lit(venue.multiplier, pl.Float64)),
        least_strike=pl.when(pl.col("multiplier") > 0).then(0.0).otherwise(venue.least_strike),
        currency=pl.lit(venue.currency),
        is_american=venue.is_american,
        is_european_root=pl.col("root").is_in(list(venue.european_roots)) & venue.on_futures,
        on_futures=venue.on_futures,
        may_be_coin=venue.prices == "coin",
        is_closed=~np.is_busday(dates, busdaycal=calendar),
        is_intraday=times < venue.close_of(dates),
        settles_early=settles < venue.close_of(settles.astype("datetime64[D]")),
    ).drop("forward", "rate", "in_the_morning")


def _with_flagged_roots(expiries: pl.DataFrame, venue: Venue) -> pl.DataFrame:
    """The expiries, with the evening's own root where a vendor tells SPX from SPXW by a flag alone."""
    if not (venue.roots and any(rule.roots for rule in venue.settlement)):
        return expiries
    is_evening = (~pl.col("in_the_morning")).fill_null(pl.col("is_weekly")) & (pl.col("root") == pl.col("symbol"))
    return expiries.with_columns(root=pl.when(is_evening).then(pl.lit(venue.roots[0])).otherwise("root"))


def _settlements(expiries: pl.DataFrame, venue: Venue) -> Times:
    """The moment of each settlement: by the vendor's flag, else the venue's rules, else the expiry's own time."""
    root = pl.when(pl.col("root").is_in(venue.roots)).then("root").otherwise("symbol")
    is_root = expiries.select(root).to_series()
    settles = venue.settlement_of(expiries["expiry"].to_numpy(), is_root.to_numpy() if venue.settlement else "")
    days = settles.astype("datetime64[D]")
    if expiries["expiry_hour"].count():
        # Vendors fill in any hour, such as 23:59, so only one at which the venue trades is believed.
        stamped = expiries["expiry"].to_numpy() + _as_duration(expiries["expiry_hour"])
        in_hours = (stamped >= venue.open_of(days)) & (stamped <= venue.end_of(days))
        is_believed = expiries["expiry_hour"].is_not_null().to_numpy() & in_hours & (settles == venue.close_of(days))
        settles = np.where(is_believed, stamped, settles)
    if expiries["in_the_morning"].count():
        is_morning, is_evening = (expiries["in_the_morning"].eq_missing(flag).to_numpy() for flag in (True, False))
        morning = days + since_midnight(venue.settlement[0].at if venue.settlement else venue.opens)
        settles = np.select([is_morning, is_evening], [morning, venue.close_of(days)], settles)
    return settles


def _prices_of_underlying(venue: Venue) -> dict[str, pl.Expr]:
    """The snapshot's `spot`, and each expiry's `stated_forward`."""
    if venue.underlying != "futures":
        return {"spot": _SPOT.quantile(0.5, "lower").over("snapshot"), "stated_forward": pl.col("forward")}
    # One price for several expiries is that of one future at most, and nothing says of which.
    is_own = ((_SPOT.min() != _SPOT.max()) | (pl.len() == 1)).over("snapshot")
    future = pl.coalesce("forward", pl.when(is_own).then(_SPOT))
    return {"spot": _SPOT.drop_nulls().first().over("snapshot"), "stated_forward": future}


def _as_duration(hours: pl.Series) -> np.ndarray:
    return (hours.fill_null(0) * 3600).round().cast(pl.Int64).to_numpy() * np.timedelta64(1000, "ms")
