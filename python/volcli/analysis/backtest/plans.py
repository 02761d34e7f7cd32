"""The legs that a backtest trades, from signals, from a rule, or from a user's list."""

import datetime as dt
from collections.abc import Sequence

import numpy as np
import polars as pl

from volcli.analysis.backtest.paths import IS_OPTION
from volcli.analysis.backtest.timeline import SERIES, TAKES_LAST_MARK, Timeline
from volcli.analysis.backtest.trades import Rules
from volcli.analysis.legs import Leg, best_contracts
from volcli.analysis.marks import days_in, term_range, terms_of
from volcli.core.checks import to_date
from volcli.market.quotes import RIGHT
from volcli.market.venue import last_sessions

OPENINGS = {"trade": None, "day": "1d", "week": "1w", "month": "1mo"}
"""How often a rule may open a position: when its last `trade` has ended, or once in a period."""
_LONGEST_WAIT = dt.timedelta(days=7)
_POSITION = [*SERIES, "strike", "right", "quantity", "multiplier"]
_PLAN = ["step", "place", *_POSITION]
_STEP = pl.col("step")


def of_signals(signals: pl.DataFrame, timeline: Timeline, rules: Rules) -> pl.DataFrame:
    """Legs from quotes with a `time` and a `side`: one contract of each, traded later.

    Unless it is held to expiry, a position is closed before its last session, or within a day before it settles.
    """
    legs = signals.join(timeline.steps["time", "step"], on="time", maintain_order="left")
    legs = legs.with_columns(
        timeline.named_root,
        quantity=pl.when(side="buy").then(1.0).otherwise(-1.0),
        opens=_after_delay(timeline, rules),
    )
    legs = legs.join(timeline.settlements(legs), on=SERIES, how="left", maintain_order="left")
    closes = _planned_exit(timeline, rules)
    if isinstance(rules.hold, int):
        closes = pl.min_horizontal(closes, _last_step_to_close(legs, timeline))
    legs = legs.with_columns(closes=closes)
    is_pointless = (pl.col("closes") <= pl.col("opens")) & (pl.col("opens") < len(timeline))
    opens = pl.when(~is_pointless.fill_null(False)).then("opens")
    return legs.select(*signals.columns, "quantity", "closes", opens=opens, since="date")


def contracts_for(
    legs: Sequence[Leg], days: int, root: str | None, steps: pl.Series, timeline: Timeline
) -> pl.DataFrame:
    """The listed contracts that stand for the legs, at each of the steps where all have a sound quote to open on.

    Each has its `place` among the legs. A leg without an expiry of its own takes the nearest such to `days`.
    """
    listed = timeline.expiries.filter(_STEP.is_in(steps.implode()), pl.col("root") == root if root else True)
    terms = {place: leg.expiry or f"{days}d" for place, leg in enumerate(legs) if leg.right}
    wanted = pl.concat(
        _expiries_for(term, listed, timeline).with_columns(
            place=place,
            term=pl.lit(term),
            together=list(terms.values()).count(term),
            quantity=pl.lit(legs[place].quantity, pl.Float64),
            right=pl.lit(legs[place].right, RIGHT),
            wanted_strike=pl.lit(legs[place].strike, pl.Float64),
            wanted_delta=pl.lit(legs[place].delta, pl.Float64),
        )
        for place, term in terms.items()
    )
    # The nearest expiry nearly always serves, so the others are read only where it does not.
    nearest = _first_that_serve(wanted.filter(choice=0), timeline)
    others = wanted.filter(pl.col("choice") > 0).join(nearest, on=["step", "place"], how="anti")
    options = pl.concat([nearest, _first_that_serve(others, timeline)]).filter(pl.len().over("step") == len(terms))
    shares = [
        options.select(_STEP.unique(), place=place, quantity=pl.lit(leg.quantity, pl.Float64), multiplier=1.0)
        for place, leg in enumerate(legs)
        if not leg.right and len(options)
    ]
    return pl.concat([options, *shares], how="diagonal").sort("step", "place")


def of_rule(
    contracts: pl.DataFrame, signals: pl.DataFrame, every: str, timeline: Timeline, rules: Rules
) -> pl.DataFrame:
    """Legs that are opened, as often as `every` lets them, after the `step` of each signal.

    All of a trade's legs end with the first to expire, if not before.
    """
    entries = signals.select("step", "date", "time").with_columns(opens=_after_delay(timeline, rules))
    legs = contracts.rename({"step": "opens"}).join(entries, on="opens")
    legs = legs.join(timeline.settlements(legs), on=SERIES, how="left").sort("opens", "place")
    final = pl.when(TAKES_LAST_MARK).then("last_alive").otherwise("final").min().over("opens")
    planned = _planned_exit(timeline, rules).min().over("opens")
    expires = (pl.col("settles") == pl.min("settles").over("opens")) & (planned.is_null() | (planned > final))
    legs = legs.with_columns(ends=pl.min_horizontal(planned, final), expires=expires.fill_null(False))
    legs = legs.filter(((pl.col("ends") > pl.col("opens")) | pl.col("expires")).any().over("opens"))
    trades = legs.unique("opens", keep="first", maintain_order=True)
    if period := OPENINGS[every]:
        dates = timeline.steps["date"].gather(trades["opens"])
        chosen = trades["opens"].filter(dates.dt.truncate(period).is_first_distinct()).to_list()
    else:
        chosen, free_from = [], 0
        for opens, ends in trades["opens", "ends"].rows():
            if opens >= free_from:
                chosen.append(opens)
                free_from = ends
    return legs.filter(pl.col("opens").is_in(chosen)).select(
        "date",
        "time",
        *_POSITION,
        "opens",
        # The contracts are chosen at entry, so a split just after the signal changes nothing.
        since=pl.lit(timeline.steps["date"]).gather("opens"),
        closes=pl.when(~pl.col("expires")).then("ends"),
        trade=pl.col("opens").rle_id(),
    )


def of_list(trades: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """Legs from rows such as `checked_trades` gives. A day means its close, and a time the last snapshot by then.

    A trade is not opened on a day without quotes. Its exit from such a day moves to the next close, and `is_postponed`.
    """
    closes = timeline.steps.filter("is_close")
    later = pl.lit(closes["step"].append(pl.Series([len(timeline)])))
    next_close = later.gather(pl.lit(closes["date"]).search_sorted(pl.col("exit")))
    legs = trades.with_columns(opens=_steps_at(trades, "entry", timeline), closes=_steps_at(trades, "exit", timeline))
    is_due = pl.when(pl.col("exit_moment").is_null()).then(pl.col("exit") >= pl.col("last_session"))
    expires = pl.col("exit").is_null() | is_due.otherwise(pl.col("exit_moment") >= pl.col("settles")).fill_null(False)
    legs = _with_terms(_as_listed(legs, timeline), timeline).with_columns(
        timeline.named_root, _on_venue_clock("exit", timeline)
    )
    legs = legs.join(timeline.settlements(legs), on=SERIES, how="left", maintain_order="left")
    legs = legs.with_columns(last_session=pl.col("settles").dt.date())
    beyond = pl.when(pl.col("entry") > timeline.steps["date"][-1]).then(len(timeline))
    return legs.select(
        "trade",
        *_POSITION,
        date="entry",
        since="entry",
        opens=pl.coalesce("opens", beyond),
        closes=pl.when(~expires).then(pl.max_horizontal("opens", pl.coalesce("closes", next_close))),
        is_postponed=~expires & pl.col("closes").is_null(),
    )


def _after_delay(timeline: Timeline, rules: Rules) -> pl.Expr:
    """The step at which a signal of some `step` and `date` is traded, or null if that is too long after it."""
    opens = _STEP + (rules.delay or 0)
    wait = pl.lit(timeline.steps["date"]).gather(opens.clip(0, len(timeline) - 1)) - pl.col("date")
    return pl.when(wait <= _LONGEST_WAIT * max(rules.delay or 0, 1)).then(opens)


def _planned_exit(timeline: Timeline, rules: Rules) -> pl.Expr:
    """The step at which `hold` or `exit_days` closes a leg, which is null if neither does."""
    exits = [pl.lit(None, pl.Int64)]
    if isinstance(rules.hold, int):
        exits.append(pl.col("opens") + rules.hold)
    if rules.exit_days is not None:
        day = pl.col("expiry") - dt.timedelta(rules.exit_days)
        step = pl.lit(timeline.steps["date"]).search_sorted(day).cast(pl.Int64)
        exits.append(pl.when(day.is_not_null()).then(step))
    return pl.min_horizontal(exits)


def _last_step_to_close(legs: pl.DataFrame, timeline: Timeline) -> pl.Expr:
    """The last step before each leg's last session, or within a day its settlement. Null if that is yet to come."""
    if timeline.is_intraday:
        return pl.when(pl.col("final") < len(timeline)).then("last_alive")
    dates = timeline.steps["date"]
    calendar = timeline.venue.sessions(dates[0], max([dates[-1], *legs["expiry"].unique()]))
    sessions = last_sessions(legs["expiry"].to_numpy(), calendar)
    lives_on = np.busday_count(dates[-1] + dt.timedelta(days=1), sessions, busdaycal=calendar) > 0
    return pl.when(pl.Series(~lives_on)).then(pl.Series(np.searchsorted(dates.to_numpy(), sessions) - 1))


def _expiries_for(wanted: str, listed: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """For each step, the expiries of a date or near a term, numbered by `choice`: the underlying's own root first."""
    days, term = (pl.col("expiry") - pl.col("date")).dt.total_days(), days_in(wanted)
    if term is None:
        listed, term = listed.filter(expiry=to_date(wanted)), 0
    else:
        listed = listed.filter(days.is_between(*term_range(term)))
    ranked = listed.sort("step", (days - term).abs(), "expiry", pl.col("root") != (timeline.dataset.symbol or ""))
    return ranked.with_columns(choice=pl.int_range(pl.len()).over("step"))


def _first_that_serve(wanted: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """The contracts of each step and `term`, in the first `choice` of expiry where all its legs can be opened."""
    found = [wanted.clear().with_columns(strike=pl.lit(None, pl.Float64)).select(_PLAN)]
    for quotes in timeline.quotes(wanted):
        whole = _strikes_for(wanted, quotes).filter(pl.len().over("step", "term", "choice") == pl.col("together"))
        found.append(whole.filter(choice=pl.min("choice").over("step", "term")).select(_PLAN))
    return pl.concat(found)


def _strikes_for(wanted: pl.DataFrame, quotes: pl.DataFrame) -> pl.DataFrame:
    """The quote that stands for each wanted leg, where there is one that it can be opened on."""
    key = ["step", "place", "choice"]
    rows = quotes.join(wanted.rename({"right": "wanted_right"}), on=["step", *SERIES]).sort(*key, "strike")
    vol = pl.col("iv").interpolate().forward_fill().backward_fill().over(*key, "right")
    rows = rows.with_columns(vol.fill_null(np.nan), is_own=pl.col("right") == pl.col("wanted_right"))
    can_open = pl.col("is_sound") & ((pl.col("quantity") > 0) | (pl.col("bid") > 0))
    is_named = (pl.col("strike") == pl.col("wanted_strike")).fill_null(True)
    rows = rows.filter(pl.col("wanted_delta").is_null() | can_open, is_named)
    return best_contracts(rows, *key).filter(can_open, "stands_for")


def _on_venue_clock(field: str, timeline: Timeline) -> pl.Expr:
    """The moment of an `entry` or `exit` that has a time of day, as `entry_moment` or `exit_moment`."""
    written = pl.col(field).cast(pl.Datetime("ms")) + pl.duration(seconds=(3600 * pl.col(f"{field}_hour")).round())
    in_utc = written - pl.duration(minutes=(60 * pl.col(f"{field}_offset")).round())
    local = in_utc.dt.replace_time_zone("UTC").dt.convert_time_zone(timeline.venue.zone).dt.replace_time_zone(None)
    return pl.coalesce(local, written).cast(pl.Datetime("ms")).alias(f"{field}_moment")


def _steps_at(trades: pl.DataFrame, field: str, timeline: Timeline) -> pl.Series:
    """The step of each `entry` or `exit`, which is null on a day without quotes.

    Where no snapshot of the day had been taken by its time, it is the day's first.
    """
    moment, steps = pl.col(f"{field}_moment"), timeline.steps
    rows = trades.select(_on_venue_clock(field, timeline), date=field)
    rows = rows.with_columns(date=pl.coalesce(moment.dt.date(), "date"))
    days = steps.group_by("date").agg(first=_STEP.min(), last=_STEP.max(), close=_STEP.filter("is_close").first())
    by_then = pl.lit(steps["time"]).search_sorted(moment, "right").cast(pl.Int64) - 1
    step = (
        pl.when(moment.is_null()).then("close").when(pl.col("first").is_not_null()).then(by_then.clip("first", "last"))
    )
    return rows.join(days, on="date", how="left", maintain_order="left").select(step).to_series()


def _as_listed(legs: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """The legs with each expiry dated as the quotes date it, which for a Friday's options may be the Saturday."""
    listed = timeline.expiries["expiry"].unique().sort()
    written = legs["expiry"].drop_nulls().unique()
    written = written.filter(~written.is_in(listed.implode()))
    calendar = timeline.venue.sessions(listed[0], listed[-1])
    sessions, own = (last_sessions(dates.to_numpy(), calendar).tolist() for dates in (listed, written))
    by_session = dict(zip(sessions, listed, strict=True))
    dated = [by_session.get(session, expiry) for session, expiry in zip(own, written, strict=True)]
    return legs.with_columns(pl.col("expiry").replace(written, pl.Series(dated, dtype=pl.Date)))


def _with_terms(legs: pl.DataFrame, timeline: Timeline) -> pl.DataFrame:
    """The legs with the root and the multiplier that their day of entry lists, where they give none."""
    series = legs.filter(IS_OPTION).drop_nulls("opens").select("opens", *SERIES).unique()
    by_step, rows = series.partition_by("opens", as_dict=True, include_key=False), []
    for step, day in timeline.snapshots(series["opens"]):
        pairs = by_step[step,].rows()
        rows += [
            (step, *pair, terms.root, terms.multiplier) for pair, terms in zip(pairs, terms_of(day, pairs), strict=True)
        ]
    found = pl.DataFrame(rows, {**series.schema, "listed_root": pl.String, "size": pl.Float64}, orient="row")
    legs = legs.join(found, on=["opens", *SERIES], how="left", nulls_equal=True, maintain_order="left")
    size = pl.coalesce("multiplier", "size", pl.lit(timeline.venue.multiplier, pl.Float64))
    return legs.with_columns(root="listed_root", multiplier=pl.when(IS_OPTION).then(size).otherwise(1.0))
