"""Figures at constant maturities, and the events that a snapshot prices, each from that snapshot's smiles alone."""

import datetime as dt
from collections.abc import Mapping

import numpy as np
import polars as pl

from volcli.analysis.figures.columns import IS_PRICED, TENORS
from volcli.core.units import DAYS_PER_YEAR, Floats
from volcli.market.clock import SETTLES
from volcli.market.events import FED_DECISION, next_own_events, scheduled_events
from volcli.market.implied_events import STEP, implied_events
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.venue import Venue, symbols_by_venue

_EVENT_FIELDS = ["event_date", "when", "name", "is_own", "after", "at", "move", "error"]
_LATEST_FIRST, _EARLIEST_LAST = 1.5, 0.9
"""How late the first expiry and how early the last may be, as shares of a tenor that it has to stand in for."""
_LATEST_PAIRED = 4.0
"""How late an expiry may be, in the same terms, for the tenor to be interpolated up to it."""
_LEAST_TOLD, _LEAST_QUOTES = 0.25, 3
"""What an underlying's own event needs for a move: its variance in standard errors, and the quotes of its expiry."""
_LONGEST_STEP = dt.timedelta(days=45)
"""The span between two expiries beyond which an unlisted step may as well be a change in the level of vol."""
_FURTHEST_STEP = dt.timedelta(days=365)
"""The time beyond which no one knows the date of a company's news, and a step is a fault of thin quotes."""
_ROUNDING_DAYS = 0.1


def with_tenors(
    rows: pl.DataFrame, smiles: pl.DataFrame, wanted: Mapping[str, tuple[str, int]], *, strict: bool = True
) -> pl.DataFrame:
    """The rows, one for each snapshot, with each `wanted` figure: a column of its smiles at so many days.

    A snapshot's smiles are together, in order of `tau`. A vol is linear in total variance between two expiries, and
    `borrow` in its product with time. Outside the expiries the nearest stands in, but if `strict` only a close one.
    """
    owner = smiles.select(pl.struct(SNAPSHOT_KEY).rle_id()).to_series()
    keys = smiles.select(SNAPSHOT_KEY).filter(owner.is_first_distinct())
    owners, taus, figures = owner.to_numpy(), smiles["tau"].to_numpy(), {}
    for figure, (name, days) in wanted.items():
        power, tenor = 1 if name == "borrow" else 2, days / DAYS_PER_YEAR
        totals = smiles[name].to_numpy() ** power * taus
        # Each snapshot's last known expiry up to the tenor and its first after, with NaN where it has none.
        before, after = np.full((2, 2, len(keys)), np.nan)
        for side, is_on_it, step in ((before, taus <= tenor, 1), (after, taus > tenor, -1)):
            known = np.flatnonzero(is_on_it & ~np.isnan(totals))[::step]
            known = known[np.diff(owners[known], append=-1) != 0]
            side[:, owners[known]] = taus[known], totals[known]
        figures[figure] = _yearly(before, after, tenor, strict=strict) ** (1 / power)
    values = keys.hstack(pl.DataFrame(figures, nan_to_null=True))
    return rows.drop(wanted, strict=False).join(values, on=SNAPSHOT_KEY, how="left", maintain_order="left")


def _yearly(before: Floats, after: Floats, tenor: float, *, strict: bool) -> Floats:
    """A total over its time at a tenor, from the time and the total of the expiries on each side of it."""
    (tau, total), (later, later_total) = before, after
    between = (total + (later_total - total) * (tenor - tau) / (later - tau)) / tenor
    last, first = total / tau, later_total / later
    if strict:
        slack = _ROUNDING_DAYS / DAYS_PER_YEAR
        between = np.where(later <= _LATEST_PAIRED * tenor, between, np.nan)
        last = np.where(tau >= _EARLIEST_LAST * tenor - slack, last, np.nan)
        first = np.where(later <= _LATEST_FIRST * tenor + slack, first, np.nan)
    return np.where(np.isnan(between), np.where(np.isnan(last), first, last), between)


def smile_figures(rows: pl.DataFrame, smiles: pl.DataFrame, *, strict: bool = True) -> pl.DataFrame:
    """The rows, one for each snapshot, with what their smiles give at constant maturities."""
    wanted = {f"atm_{days}": ("atm", days) for days in TENORS}
    wanted |= {f"{name}_30": (name, 30) for name in ("atm_error", "put", "call", "variance_swap", "cboe", "borrow")}
    rows = with_tenors(rows, smiles, wanted, strict=strict)
    # The wings may come from other expiries than the vol at the money, so a butterfly takes its body from their own.
    paired = {f"paired_{name}": (name, 30) for name in ("put", "call", "atm")}
    rows = with_tenors(rows, smiles.drop_nulls(["put", "call"]), paired, strict=strict)
    put, call, body = map(pl.col, paired)
    return rows.with_columns(
        risk_reversal_30=call - put,
        butterfly_30=(call + put) / 2 - body,
        forward_30_60=_forward_vol(30, 60),
        forward_60_90=_forward_vol(60, 90),
    ).drop(paired)


def event_figures(
    rows: pl.DataFrame, smiles: pl.DataFrame, calendar: pl.DataFrame, venues: dict[str, Venue]
) -> pl.DataFrame:
    """The rows with their vols without events, the list of their `events`, and the columns of the next one.

    That is the underlying's own next event, also beyond its expiries, or else the market's next that is priced.
    """
    implied = implied_events(smiles.select(*SNAPSHOT_KEY, "expiry", "tau", "atm"), calendar, venues)
    rows = with_tenors(rows, implied.term, {f"ex_events_{days}": ("ordinary", days) for days in (30, 60, 90)})
    events = _believable(_with_listed_causes(implied.events, calendar, venues), smiles)
    lists = events.group_by(SNAPSHOT_KEY).agg(events=pl.struct(_EVENT_FIELDS))
    listed = next_own_events(rows, calendar, venues).with_columns(is_own=True)
    coming = pl.concat([events.filter(IS_PRICED), listed], how="diagonal_relaxed")
    nearest = coming.sort(~pl.col("is_own"), "at", "name", maintain_order=True).unique(SNAPSHOT_KEY, keep="first")
    earliest = pl.when(pl.col("after") < pl.col("at")).then(pl.col("after").dt.date()).otherwise("event_date")
    nearest = nearest.select(
        *SNAPSHOT_KEY,
        "event_date",
        event_name="name",
        event_days=(pl.col("event_date") - pl.col("date")).dt.total_days(),
        event_days_least=(earliest - pl.col("date")).dt.total_days().clip(0),
        event_move="move",
    )
    for more in (lists, nearest):
        rows = rows.join(more, on=SNAPSHOT_KEY, how="left", maintain_order="left")
    return rows


def _believable(events: pl.DataFrame, smiles: pl.DataFrame) -> pl.DataFrame:
    """The events, each with its expiry's error added to its own, and without the moves that are lost in that."""
    expiries = smiles.select(
        *SNAPSHOT_KEY,
        "quotes",
        settles=SETTLES,
        noise=2 * pl.col("atm") * pl.col("atm_error").fill_null(0) * pl.col("tau"),
    )
    events = events.filter(pl.col("at") - pl.col("after") <= _LONGEST_STEP).join_asof(
        expiries, left_on="at", right_on="settles", by=SNAPSHOT_KEY, strategy="forward", check_sortedness=False
    )
    events = events.with_columns((pl.col("error") ** 2 + pl.col("noise") ** 2).sqrt())
    is_lost = (pl.col("variance") < _LEAST_TOLD * pl.col("error")) | (pl.col("quotes") < _LEAST_QUOTES)
    is_step = pl.col("name") == STEP
    is_far = pl.col("after") - pl.col("time") > _FURTHEST_STEP
    events = events.filter(~(is_step & (is_lost | is_far)))
    return events.with_columns(move=pl.when(~(is_lost & pl.col("is_own"))).then("move"))


def _with_listed_causes(events: pl.DataFrame, calendar: pl.DataFrame, venues: dict[str, Venue]) -> pl.DataFrame:
    """The events, where a step that holds just one loaded event without a symbol takes that one's date.

    Such a step is too large for news of the whole market, as where a file of earnings does not name its company.
    """
    events, loaded = events.with_row_index(), calendar.filter(pl.col("name") != FED_DECISION)
    steps = events.filter(name=STEP).select("index", "symbol", start="after", end="at")
    for venue, is_on_it in symbols_by_venue(steps["symbol"], venues).items():
        listed = scheduled_events(loaded, venue, []).select("when", "name", "at", event_date="date", after="at")
        held = steps.filter(is_on_it).join_where(listed, pl.col("start") < pl.col("at"), pl.col("at") <= pl.col("end"))
        held = held.filter(pl.col("index").is_unique()).with_columns(pl.col("name") + " or unlisted news")
        events = events.update(held, on="index", maintain_order="left")
    return events


def _forward_vol(start: int, end: int) -> pl.Expr:
    """The vol between two tenors. Where each expiry has its own future, the variance can fall, and there is none."""
    added = end * pl.col(f"atm_{end}") ** 2 - start * pl.col(f"atm_{start}") ** 2
    return pl.when(added >= 0).then((added / (end - start)).sqrt())
