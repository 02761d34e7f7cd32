"""Time stamps as trading days and hours on the venue's clock, and whether quotes stamped out of hours are live."""

import datetime as dt
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR
from volcli.ingest.vendors.hints import Hints
from volcli.ingest.vendors.reader import ChainFile
from volcli.market.pricing import Options
from volcli.market.venue import Venue, hour_of, last_sessions, symbols_by_venue

_EVENING = 17.0
"""The hour from which a session of the next day can have begun, on any venue."""
_NEAR = 0.125
"""How near a sign of the time left must be to one reading, as a share of the gap between the two."""
_LEAST_CARRY = 0.005
"""The yearly growth of a forward under which it tells no time."""

_OVERNIGHT_MOVE, _MOST_CARRY = 0.005, 0.06
"""The gap between an index and its nearest forward, beyond a yearly carry, that closing quotes do not reach."""
_PRE_MARKET = dt.timedelta(hours=3)

Carrying = Callable[[str, dt.date], tuple[float | None, float | None]]
"""A function from a symbol and a day to the spot given and the short rate, as far as they are known."""


@dataclass
class Sessions:
    """The placing of one file's quotes in their venues' sessions."""

    file: ChainFile
    hints: Hints
    venues: Mapping[str, Venue]
    carrying: Carrying
    has_one_day: bool | None = None
    """Whether the file holds one day, or None until the first chunk tells."""
    notes: list[Note] = field(default_factory=list)
    _days: dict[tuple[str, dt.date], dt.date] = field(default_factory=dict)

    def placed(self, quotes: pl.DataFrame) -> pl.DataFrame:
        """The quotes with their trading day as `date`. An `hour` counts from its midnight, so it can be negative."""
        if not ({"hour", "expiry_hour"} & set(quotes.columns) or self.file.is_dated_by_title):
            return quotes
        groups = symbols_by_venue(quotes.select(pl.col("symbol").unique()).to_series(), self.venues)
        for names in (("date", "hour", "utc_offset"), ("expiry", "expiry_hour", "expiry_utc_offset")):
            if names[2] in quotes:
                quotes = _on_local_clocks(quotes, groups, *names)
        if self.file.minutes_before_close:
            return _before_the_close(quotes, groups, self.file.minutes_before_close)
        if self.has_one_day is None:
            self.has_one_day = quotes["date"].n_unique() == 1
        if "hour" not in quotes:
            quotes = quotes.with_columns(hour=pl.lit(None, pl.Float64))
        for venue, is_own in groups.items():
            if not venue.never_stops:
                place = self._in_its_session if self.has_one_day else self._in_a_history
                quotes = place(quotes, venue, is_own)
        return quotes

    def _in_a_history(self, quotes: pl.DataFrame, venue: Venue, is_own: pl.Expr) -> pl.DataFrame:
        """The quotes without the hours of days that end before the open, which are most often midnight elsewhere."""
        opens = hour_of(venue.opens) if venue.opens < venue.ends else 0
        if not quotes.select(pl.min("hour") < opens).item():
            return quotes
        is_early = is_own & (pl.col("hour").filter(is_own).max().over("date") < opens)
        if quotes.select(is_early.any()).item():
            words = "Where every time stamp of a day is before the open, it is taken as the close of its own date."
            self.notes.append(Note(words, "stamped before the open"))
        return quotes.with_columns(hour=pl.when(~is_early).then("hour"))

    def _in_its_session(self, quotes: pl.DataFrame, venue: Venue, is_own: pl.Expr) -> pl.DataFrame:
        own = quotes.filter(is_own)
        date, hour = own.select(pl.max("date"), pl.col("hour").fill_nan(None).max()).row(0)
        # One decision serves the whole exchange, as an index and a stock in one file are of the same moment.
        if (venue.name, date) not in self._days:
            self._days[venue.name, date] = self._trading_day(own, venue, date, hour)
        day = self._days[venue.name, date]
        if day == date:
            return quotes
        moved = pl.col("hour") - 24 * (day - date).days if day > date else pl.lit(None)
        is_moved = is_own & (pl.col("date") == date)
        return quotes.with_columns(
            date=pl.when(is_moved).then(day).otherwise("date"), hour=pl.when(is_moved).then(moved).otherwise("hour")
        )

    def _trading_day(self, quotes: pl.DataFrame, venue: Venue, date: dt.date, hour: float | None) -> dt.date:
        calendar, day = venue.sessions(date, date), np.array([date], "datetime64[D]")
        is_open, next_is_open = np.is_busday(np.append(day, day + 1), busdaycal=calendar)
        stamp = dt.datetime.combine(date, dt.time()) + dt.timedelta(hours=hour or 0)
        is_early = bool(hour and is_open and np.datetime64(stamp) < venue.open_of(day)[0])
        is_late = bool(hour and next_is_open and hour >= max(_EVENING, hour_of(venue.ends) + 1))
        last: dt.date = last_sessions(day - 1 if is_early else day, calendar)[0].item()
        if not (is_early or is_late):
            # A page shows the last close for as long as the market is shut. A vendor's rows of a holiday are junk.
            return self._as_close(stamp, last) if not is_open and self.file.is_dated_by_title else date
        coming = date + dt.timedelta(days=1) if is_late else date
        if self.hints.date:
            return coming if self.hints.time and (not is_open or venue.opens > venue.ends) else date
        look = self._look(quotes, venue, last, stamp, needs_both=bool(is_open and is_late))
        if look == "live":
            words = f"Quotes stamped {stamp:%Y-%m-%d %H:%M} are taken as live, going by their prices."
            self.notes.append(Note(words, "live out of hours", "date", stamp=str(stamp)))
            return coming
        if last == date:
            return date
        # Options on a stock are quoted only while the stock itself trades, which it does not in the small hours.
        opens = venue.open_of(np.array([coming], "datetime64[D]"))[0].item()
        if look == "unclear" and not (venue.is_american and not venue.on_futures and opens - stamp > _PRE_MARKET):
            raise DataError(
                f"{self.file.name} is stamped {stamp:%Y-%m-%d %H:%M}, outside regular hours, and its prices do not "
                f"show whether they are live or the close of {last}.",
                f"Say which with `date='{stamp:%Y-%m-%d %H:%M}'` or `date='{last}'`.",
            )
        return self._as_close(stamp, last)

    def _as_close(self, stamp: dt.datetime, session: dt.date) -> dt.date:
        words = f"Quotes stamped {stamp:%Y-%m-%d %H:%M}, when the market was shut, are taken as the close of {session}."
        self.notes.append(Note(words, "close of the session before", "date", stamp=str(stamp), date=str(session)))
        return session

    def _look(
        self, quotes: pl.DataFrame, venue: Venue, last: dt.date, stamp: dt.datetime, *, needs_both: bool
    ) -> Literal["live", "closed", "unclear"]:
        """Whether the prices hold the time left from the stamp, or from the `last` close."""
        symbol = str(quotes["symbol"].mode().cast(pl.String).min())
        chain = quotes.filter(symbol=symbol)
        spot, rate = self.carrying(symbol, last)
        if spot is None and "spot" in chain:
            spot = chain.select(pl.col("spot").fill_nan(None).median()).item()
        straddles = _straddles(chain.filter(pl.col("expiry") > stamp.date()), symbol, venue, stamp, rate or 0.0)
        if straddles.is_empty():
            return "unclear"
        # An index stands still out of hours, so options that have moved away from it are trading.
        is_index = not (venue.is_american or venue.on_futures)
        if spot and is_index and not needs_both:
            moved = abs(np.log(straddles["forward"][0] / spot)) - _MOST_CARRY * straddles["tau"][0]
            if moved > _OVERNIGHT_MOVE:
                return "live"
        if (chain["expiry"] == last).any():
            return "closed"
        live, variances = straddles["tau"].to_numpy(), straddles["variance"].to_numpy()
        closed = venue.end_of(np.array([last], "datetime64[D]"))[0].item()
        gap = (stamp - closed) / dt.timedelta(days=DAYS_PER_YEAR)
        # Two signs of the nearest expiry's time left: the carry in its forward, and where its variance would end.
        signs, forwards = [], straddles["forward"].to_numpy()
        growth = np.log(forwards[1] / forwards[0]) / (live[1] - live[0]) if len(live) > 1 else rate
        if spot and growth and abs(growth) > _LEAST_CARRY and not venue.on_futures:
            signs.append(np.log(forwards[0] / spot) / growth)
        if len(live) > 1 and variances[1] > variances[0]:
            signs.append(variances[0] * (live[1] - live[0]) / (variances[1] - variances[0]))
        elapsed = (np.array(signs) - live[0]) / gap
        if (
            len(signs) >= (2 if needs_both and not venue.on_futures else 1)
            and (abs(elapsed) < _NEAR * len(signs)).all()
        ):
            return "live"
        # Most quotes that are saved out of hours are the last close, so for that one sign is enough.
        return "closed" if (abs(elapsed - 1) < _NEAR).any() and not (abs(elapsed) < _NEAR).any() else "unclear"


def _straddles(chain: pl.DataFrame, symbol: str, venue: Venue, stamp: dt.datetime, rate: float) -> pl.DataFrame:
    """The `tau` from the stamp, the `forward` and the total `variance` at the money of the two nearest expiries."""
    if not ({"strike", "is_call"} <= set(chain.columns) and {"ask", "mid"} & set(chain.columns)):
        return pl.DataFrame()
    price = (pl.col("bid") + pl.col("ask")) / 2 if "ask" in chain else pl.col("mid")
    is_listed = pl.col("root").is_in(venue.roots) if "root" in chain and venue.roots else pl.lit(False)
    root = pl.when(is_listed).then(pl.col("root").cast(pl.String)) if "root" in chain else pl.lit(None, pl.String)
    pairs = (
        chain.with_columns(price=price.fill_nan(None), root=root.fill_null(symbol))
        .filter(pl.col("price") > 0)
        .group_by("expiry", "root", "strike")
        .agg(call=pl.col("price").filter("is_call").first(), put=pl.col("price").filter(~pl.col("is_call")).first())
        .drop_nulls()
        .sort("expiry", (pl.col("call") - pl.col("put")).abs(), "strike", "root")
        .unique("expiry", keep="first", maintain_order=True)
        .head(2)
    )
    if pairs.is_empty():
        return pairs
    settles = venue.settlement_of(pairs["expiry"].to_numpy(), pairs["root"].to_numpy())
    tau = (settles - np.datetime64(stamp)) / np.timedelta64(1, "D") / DAYS_PER_YEAR
    strike, call, put = (pairs[name].to_numpy() for name in ("strike", "call", "put"))
    forward = strike + np.exp(rate * tau) * (call - put)
    vol, _ = Options(strike, True, tau, forward, rate).implied_vols(call)
    return pl.DataFrame({"tau": tau, "forward": forward, "variance": vol**2 * tau})


def _on_local_clocks(
    quotes: pl.DataFrame, groups: Mapping[Venue, pl.Expr], date: str, hour: str, offset: str
) -> pl.DataFrame:
    """The quotes with a date and its hour moved from their own zone, if they have one, to the venue's."""
    since_midnight = ((pl.col(hour) - pl.col(offset)) * 3.6e6).round().cast(pl.Int64, strict=False)
    in_utc = pl.col(date).cast(pl.Datetime("ms", "UTC")) + pl.duration(milliseconds=since_midnight, time_unit="ms")
    local = pl.coalesce(
        pl.when(is_own).then(in_utc.dt.convert_time_zone(venue.zone).dt.replace_time_zone(None))
        for venue, is_own in groups.items()
    )
    quotes = quotes.with_columns(local=local)
    moved = {date: pl.col("local").dt.date(), hour: pl.col("local").dt.time().cast(pl.Int64) / 3.6e12}
    return quotes.with_columns(value.fill_null(pl.col(name)).alias(name) for name, value in moved.items()).drop(
        "local", offset
    )


def _before_the_close(quotes: pl.DataFrame, groups: Mapping[Venue, pl.Expr], minutes: int) -> pl.DataFrame:
    days = quotes["date"].unique()
    hours = []
    for venue, is_own in groups.items():
        closes = (venue.close_of(days.to_numpy()) - days.to_numpy()) / np.timedelta64(1, "h")
        hours.append(pl.when(is_own).then(pl.col("date").replace_strict(days, pl.Series(closes - minutes / 60))))
    return quotes.with_columns(hour=pl.coalesce(hours))
