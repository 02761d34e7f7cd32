"""Figures that look back: realized vol, its forecast, and the rank of implied vol.

A snapshot reads the closes of the days before its own, and then its own spot and vol, as if it were the day's close.
"""

import datetime as dt
import warnings
from collections.abc import Iterator

import numpy as np
import polars as pl

from volcli.analysis.figures.columns import LEAST_FOR_A_FORECAST, WINDOWS, unnested, with_last_before
from volcli.core.rows import first_and_last
from volcli.core.units import Floats, Ints
from volcli.features.spots import realized_vol
from volcli.market.events import scheduled_events
from volcli.market.venue import Venue

TRAILING = r"^(realized_.*|.*_rank|.*_percentile|variance_premium_30|return|sessions)$"
"""A pattern for the names of these figures."""
_FORECAST_WEIGHTS = (0.15, 0.4, 0.15, 0.3)
"""The weights of the mean squared returns of 5, 20 and 60 sessions and of a year (Corsi, 2009), fitted once to the
S&P 500 of 1953 to 2002."""
_SPARSEST = 2
"""The sessions that there may be for each close in a window."""
_FRESH_SESSIONS = 10
"""For how long an unlisted event is expected after the quotes last showed it."""
_RECENT_RETURNS, _STANDS_OUT = 10, 3.0
"""An event's jump is so many times the recent returns. In a crash, when the quotes show steps too, none is."""
_ROWS_AT_ONCE = 10_000
_RANKED = {"atm_30": "iv", "ex_events_30": "ex_events"}


def trailing_figures(rows: pl.DataFrame, closes: pl.DataFrame, venue: Venue, calendar: pl.DataFrame) -> pl.DataFrame:
    """The rows of underlyings that keep one venue's hours, with the figures that read earlier days.

    `closes` has `symbol`, `date` and `spot`. `rows` has `is_close`, and `split`, the log of the strikes' ratio at a
    split since the last day with quotes: 0 without one, and NaN where it is unknown. For a future it is the roll.
    """
    per_year = venue.sessions_a_year
    first, last = first_and_last(closes)
    sessions = venue.sessions(first, last)

    def numbered(table: pl.DataFrame) -> pl.DataFrame:
        return table.with_columns(session=np.busday_count(first, table["date"].to_numpy(), busdaycal=sessions))

    events = _event_days(calendar, venue, rows["symbol"].unique(), sessions).filter(
        pl.col("date").is_between(first, last)
    )
    events, rows = numbered(events), numbered(rows)
    days = numbered(closes.filter(np.is_busday(closes["date"].to_numpy(), busdaycal=sessions))).sort("symbol", "date")
    days = days.join(
        rows.filter("is_close").select("symbol", "date", *_RANKED),
        on=["symbol", "date"],
        how="left",
        maintain_order="left",
    )
    days = _with_splits(days, rows).with_row_index("day")
    unlisted = _unlisted_events(rows, venue, sessions)
    rows = _left_of_split(rows, days, venue)
    days, rows = (_with_returns(table, days, events, unlisted) for table in (days, rows))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A window may hold nothing but NaN.
        figures = pl.concat(_looking_back(block, days, per_year) for block in rows.iter_slices(_ROWS_AT_ONCE))
    event_variance = (pl.col("atm_30") ** 2 - pl.col("ex_events_30") ** 2).clip(0).fill_null(0)
    rows = rows.hstack(figures.fill_nan(None))
    rows = rows.with_columns(realized_forecast_30=(pl.col("ordinary_forecast") + event_variance).sqrt())
    return rows.with_columns(variance_premium_30=pl.col("variance_swap_30") - pl.col("realized_forecast_30"))


def _event_days(calendar: pl.DataFrame, venue: Venue, symbols: pl.Series, sessions: np.busdaycalendar) -> pl.DataFrame:
    """The `symbol`, null for all, and the `date` of each close that takes in a scheduled event, or may."""
    events = scheduled_events(calendar, venue, symbols.to_list())
    events = events.with_columns(date=venue.closing_days(events["at"]))
    vague = events.filter("is_vague")
    sooner = np.busday_offset(vague["date"].to_numpy(), -1, "forward", busdaycal=sessions)
    return pl.concat([events, vague.with_columns(date=pl.Series(sooner, dtype=pl.Date))]).select("symbol", "date")


def _unlisted_events(rows: pl.DataFrame, venue: Venue, sessions: np.busdaycalendar) -> pl.DataFrame:
    """Each `symbol` and `suspect` session in which the quotes of an earlier day placed an event that no calendar lists.

    `least_jump` is the return beyond which that session more likely held the event than that another of its span does.
    """
    steps = unnested(rows.filter("is_close"), "events", "session", "ex_events_30")
    steps = steps.filter(pl.col("after") < pl.col("at"), pl.col("move") > 0, pl.col("ex_events_30") > 0)

    def session_of(moments: pl.Series) -> pl.Expr:
        ahead = np.busday_count(steps["date"].to_numpy(), venue.closing_days(moments).to_numpy(), busdaycal=sessions)
        return pl.col("session") + pl.Series(ahead, dtype=pl.Int64)

    # A span that starts at a close starts with the next session.
    first = session_of(steps["after"] + dt.timedelta(milliseconds=1)).clip(pl.col("session") + 1)
    steps = steps.with_columns(first=first, last=session_of(steps["at"]))
    ordinary, event = pl.col("ex_events_30") ** 2 / venue.sessions_a_year, pl.col("move") ** 2
    log_odds = 2 * (pl.col("last") - pl.col("first")).clip(1).log() + (event / ordinary).log1p()
    suspects = steps.select(
        "symbol",
        suspect=pl.int_ranges("first", pl.col("last").clip(upper_bound=pl.col("session") + _FRESH_SESSIONS) + 1),
        least_jump=(log_odds * ordinary * (1 + ordinary / event)).sqrt(),
    )
    return suspects.explode("suspect").drop_nulls().unique(["symbol", "suspect"], keep="last").sort("suspect")


def _with_splits(days: pl.DataFrame, rows: pl.DataFrame) -> pl.DataFrame:
    """The closes with `ratio`, a split's log ratio. Between two days with quotes it falls on the greatest move."""
    splits = rows.filter("is_close").select("symbol", "date", "split", quoted="date").sort("symbol", "date")
    days = days.join_asof(splits, on="date", by="symbol", strategy="forward", check_sortedness=False)
    size = pl.col("spot").log().diff().abs().over("symbol")
    days = days.with_columns(size=size).with_columns(
        is_greatest=pl.col("size") == pl.max("size").over("symbol", "quoted")
    )
    return days.with_columns(ratio=pl.when("is_greatest").then("split").fill_null(0)).drop(
        "size", "is_greatest", "split"
    )


def _left_of_split(rows: pl.DataFrame, days: pl.DataFrame, venue: Venue) -> pl.DataFrame:
    """The rows with `ratio`, that of a split since the close before. A future's roll is each snapshot's own."""
    ratios = days.select("symbol", "date", "ratio")
    rows = rows.join(ratios, on=["symbol", "date"], how="left", maintain_order="left")
    is_own = ~pl.col("is_close") & venue.on_futures
    return rows.with_columns(ratio=pl.when(is_own).then("split").otherwise("ratio").fill_null(0))


def _with_returns(rows: pl.DataFrame, days: pl.DataFrame, events: pl.DataFrame, unlisted: pl.DataFrame) -> pl.DataFrame:
    """The rows with the place of the close `before` them among the days, and the log `return` since that one.

    It spans so many `sessions`. `ordinary` is the same, unless it holds a listed event or an unlisted one's jump.
    """
    start = pl.min("day").over("symbol")
    squares = (pl.col("spot").log().diff() - pl.col("ratio")).fill_nan(None) ** 2
    recent = squares.rolling_mean(_RECENT_RETURNS, min_samples=1).sqrt().over("symbol")
    earlier = days.select(
        "symbol", start=start, before="day", earlier_session="session", earlier_spot="spot", recent=recent
    )
    rows = with_last_before(rows, earlier, "session", "earlier_session")
    own = events.drop_nulls("symbol").select("symbol", own_event="session").sort("own_event")
    rows = rows.join_asof(own, left_on="session", right_on="own_event", by="symbol", check_sortedness=False)
    shared = events.filter(pl.col("symbol").is_null())["session"].sort().to_numpy()
    passed = [np.searchsorted(shared, rows[name].to_numpy(), "right") for name in ("earlier_session", "session")]
    has_event = (pl.col("own_event") > pl.col("earlier_session")).fill_null(False) | pl.Series(passed[1] > passed[0])
    move = ((pl.col("spot") / pl.col("earlier_spot")).log() - pl.col("ratio")).fill_nan(None)
    sessions = pl.col("session") - pl.col("earlier_session")
    rows = rows.join_asof(unlisted, left_on="session", right_on="suspect", by="symbol", check_sortedness=False)
    least = pl.max_horizontal("least_jump", _STANDS_OUT * pl.col("recent")) * sessions.sqrt()
    is_jump = (pl.col("suspect") > pl.col("earlier_session")) & (move.abs() > least)
    ordinary = pl.when(~has_event & ~is_jump.fill_null(False)).then(move)
    return rows.with_columns(move.alias("return"), sessions=sessions, ordinary=ordinary)


def _looking_back(rows: pl.DataFrame, days: pl.DataFrame, per_year: int) -> pl.DataFrame:
    """The figures of some rows, from a matrix of each one's own value and those of the closes before, latest first."""
    before, start = (
        rows[name].cast(pl.Int64).fill_null(fill).to_numpy() for name, fill in (("before", -1), ("start", 0))
    )
    places: Ints = before[:, None] - np.arange(per_year - 1)

    def window(name: str) -> Floats:
        own, earlier = (table[name].cast(pl.Float64).to_numpy() for table in (rows, days))
        return np.column_stack([own, np.where(places >= start[:, None], earlier[places.clip(0)], np.nan)])

    age = window("session")[:, :1] - window("session")
    returns, spans = window("return"), window("sessions")
    figures = dict(_realized(returns, spans, age, per_year))
    figures["ordinary_forecast"] = per_year * _forecast(window("ordinary"), returns, spans, age, per_year)
    for name, prefix in _RANKED.items():
        began = days.select(pl.when(pl.col(name).is_not_null()).then("session").min().over("symbol")).to_series()
        has_a_year = rows["session"].to_numpy() - began.to_numpy()[start] >= per_year - 1
        rank, percentile = _ranks(np.where((age < per_year) & has_a_year[:, None], window(name), np.nan))
        figures |= {f"{prefix}_rank": rank, f"{prefix}_percentile": percentile}
    return pl.DataFrame(figures)


def _within(size: int, returns: Floats, spans: Floats, age: Floats) -> tuple[Floats, Floats]:
    """The known returns that lie wholly in the last so many sessions, and their `spans`. Any other has zeros."""
    returns, spans, age = returns[:, :size], spans[:, :size], age[:, :size]
    is_inside = np.isfinite(returns) & (age + spans <= size)
    return np.where(is_inside, returns, 0), np.where(is_inside, spans, 0)


def _realized(returns: Floats, spans: Floats, age: Floats, per_year: int) -> Iterator[tuple[str, Floats]]:
    """The realized vol of each window that has enough returns. One across a gap counts for its sessions."""
    history = np.nanmax(age + spans, axis=1)
    for size in WINDOWS:
        moves, weights = _within(size, returns, spans, age)
        is_told = (history >= size) & (_SPARSEST * (weights > 0).sum(axis=1) >= size)
        yield f"realized_{size}", np.where(is_told, realized_vol(moves, weights, per_year), np.nan)


def _forecast(ordinary: Floats, returns: Floats, spans: Floats, age: Floats, per_year: int) -> Floats:
    """The variance of an ordinary day in the coming month. A window of which a part is known stands for all of it."""
    total, weights = np.zeros(len(age)), np.zeros(len(age))
    for size, weight in zip((5, 20, 60, per_year), _FORECAST_WEIGHTS, strict=True):
        moves, covered = _within(size, ordinary, spans, age)
        mean = (moves**2).sum(axis=1) / covered.sum(axis=1)
        total, weights = total + weight * np.nan_to_num(mean), weights + weight * np.isfinite(mean)
    recent = (np.isfinite(returns) & (age < _SPARSEST * LEAST_FOR_A_FORECAST)).sum(axis=1)
    return np.where(recent >= LEAST_FOR_A_FORECAST, total / weights, np.nan)


def _ranks(year: Floats) -> tuple[Floats, Floats]:
    """Where the first column lies between each row's least and greatest, and the share of the others below it."""
    now, low, high = year[:, 0], np.nanmin(year, axis=1), np.nanmax(year, axis=1)
    count = np.isfinite(year).sum(axis=1)
    is_told = np.isfinite(now) & (_SPARSEST * count >= year.shape[1])
    below = (year < now[:, None]).sum(axis=1)
    return np.where(is_told, 100 * (now - low) / (high - low), np.nan), np.where(
        is_told, 100 * below / (count - 1), np.nan
    )
