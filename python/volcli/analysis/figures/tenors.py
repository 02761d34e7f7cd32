"""Figures at constant maturities, and the events that a snapshot prices, each from that snapshot's smiles alone."""

import datetime as dt

import polars as pl

from volcli.analysis.figures.columns import IS_PRICED, TENORS
from volcli.core.units import DAYS_PER_YEAR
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
_ROUNDING_DAYS = 0.1


def at_tenor(smiles: pl.DataFrame, name: str, days: int, *, is_vol: bool = True, strict: bool = True) -> pl.DataFrame:
    """Each snapshot's key with `value`, a column of its smiles at so many days.

    A vol is linear in total variance between two expiries, and a rate in its product with time. Outside the expiries
    the nearest stands in, but if `strict` only when it is close. A snapshot without a value is left out.
    """
    tau, wanted, power = pl.col("tau"), days / DAYS_PER_YEAR, 2 if is_vol else 1
    known = smiles.select(*SNAPSHOT_KEY, "tau", total=pl.col(name) ** power * tau).drop_nulls()
    sides = (known.filter(tau <= wanted), "last"), (known.filter(tau > wanted), "first")
    before, after = (rows.unique(SNAPSHOT_KEY, keep=keep, maintain_order=True) for rows, keep in sides)  # type: ignore[arg-type]
    pairs = before.join(after, on=SNAPSHOT_KEY, how="full", coalesce=True, suffix="_after")
    total, later, later_total = pl.col("total"), pl.col("tau_after"), pl.col("total_after")
    between = (total + (later_total - total) * (wanted - tau) / (later - tau)) / wanted
    last, first = total / tau, later_total / later
    if strict:
        slack = _ROUNDING_DAYS / DAYS_PER_YEAR
        between = pl.when(later <= _LATEST_PAIRED * wanted).then(between)
        last = pl.when(tau >= _EARLIEST_LAST * wanted - slack).then(last)
        first = pl.when(later <= _LATEST_FIRST * wanted + slack).then(first)
    return pairs.select(*SNAPSHOT_KEY, value=pl.coalesce(between, last, first) ** (1 / power)).drop_nulls()


def smile_figures(rows: pl.DataFrame, smiles: pl.DataFrame, *, strict: bool = True) -> pl.DataFrame:
    """The rows, one for each snapshot, with what their smiles give at constant maturities."""
    wanted = {f"atm_{days}": ("atm", days) for days in TENORS}
    wanted |= {f"{name}_30": (name, 30) for name in ("atm_error", "put", "call", "variance_swap", "cboe", "borrow")}
    for figure, (name, days) in wanted.items():
        values = at_tenor(smiles, name, days, is_vol=name != "borrow", strict=strict)
        rows = _with_figure(rows, figure, values)
    # The wings may come from other expiries than the vol at the money, so a butterfly takes its body from their own.
    both = smiles.drop_nulls(["put", "call"])
    for name in ("put", "call", "atm"):
        rows = _with_figure(rows, f"paired_{name}", at_tenor(both, name, 30, strict=strict))
    put, call, body = pl.col("paired_put"), pl.col("paired_call"), pl.col("paired_atm")
    return rows.with_columns(
        risk_reversal_30=call - put,
        butterfly_30=(call + put) / 2 - body,
        forward_30_60=_forward_vol(30, 60),
        forward_60_90=_forward_vol(60, 90),
    ).drop("^paired_.*$")


def event_figures(
    rows: pl.DataFrame, smiles: pl.DataFrame, calendar: pl.DataFrame, venues: dict[str, Venue]
) -> pl.DataFrame:
    """The rows with their vols without events, the list of their `events`, and the columns of the next one.

    That is the underlying's own next event, also beyond its expiries, or else the market's next that is priced.
    """
    implied = implied_events(smiles.select(*SNAPSHOT_KEY, "expiry", "tau", "atm"), calendar, venues)
    for days in (30, 60, 90):
        rows = _with_figure(rows, f"ex_events_{days}", at_tenor(implied.term, "ordinary", days))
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
    return events.filter(~(is_lost & is_step)).with_columns(move=pl.when(~(is_lost & pl.col("is_own"))).then("move"))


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


def _with_figure(rows: pl.DataFrame, name: str, values: pl.DataFrame) -> pl.DataFrame:
    values = values.rename({"value": name})
    return rows.drop(name, strict=False).join(values, on=SNAPSHOT_KEY, how="left", maintain_order="left")


def _forward_vol(start: int, end: int) -> pl.Expr:
    """The vol between two tenors. Where each expiry has its own future, the variance can fall, and there is none."""
    added = end * pl.col(f"atm_{end}") ** 2 - start * pl.col(f"atm_{start}") ** 2
    return pl.when(added >= 0).then((added / (end - start)).sqrt())
