"""The levels above a strike: an expiry against its term structure, and a whole surface against its own past."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from volcli.analysis.screen import ABSURD, LEAST_SCORE
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.market.clock import at_the_money, session_years
from volcli.market.events import scheduled_events
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.venue import Venue, symbols_by_venue

CLOSES_RECALLED = 60
"""The closes against which a surface is measured."""
FIGURES = ["ex_events_30", "atm_30", "realized_forecast_30", "iv_rank", "is_close"]
"""The columns of the table of figures that `surface_gaps` reads."""
_LEAST_CLOSES = 5
_SURFACE_SCORE = 2.0
"""The usual sizes by which a surface must be off to be called cheap or rich."""
_CALM = 1.4
"""The ratio of two spans' variances a year beyond which one may hold an event."""
_TERM_ERROR, _BEND_ERROR, _LEAST_DRIFT = 0.007, 0.15, 0.02
"""What an expiry is usually off by, as shares of its vol and of its neighbours' difference; and the least that a
surface is, as a share of its vol."""


def _side(gap: pl.Expr) -> pl.Expr:
    return pl.when(gap > 0).then(pl.lit("sell")).when(gap < 0).then(pl.lit("buy"))


def _verdict(gap: pl.Expr, is_off: pl.Expr) -> pl.Expr:
    return (
        pl.when(~is_off).then(pl.lit("in line")).when(gap > 0).then(pl.lit("rich")).when(gap < 0).then(pl.lit("cheap"))
    )


def expiry_gaps(judged: pl.DataFrame, venues: Mapping[str, Venue]) -> pl.DataFrame:
    """Each expiry that has one on either side, with the `gap` of its vol at the money to theirs, in vol points.

    An event, listed or not, only adds variance to the span between two expiries. So an expiry is rich only as far as
    the span after it has too little, and cheap only as far as the span before it has. Spans are in session time.
    """
    live = judged.filter(~pl.col("is_stale").any().over(*SNAPSHOT_KEY, "tau")).drop_nulls("fair_iv")
    live = live.select(*SNAPSHOT_KEY, "expiry", "tau", "strike", "forward", "k", "cost", "noise", iv="fair_iv")
    nearest = live.group_by(*SNAPSHOT_KEY, "tau").agg(pl.col("cost", "noise").get(pl.col("k").abs().arg_min()))
    term = at_the_money(live).join(
        nearest.cast({"symbol": pl.String}), on=[*SNAPSHOT_KEY, "tau"], maintain_order="left"
    )
    term = _with_sessions(term, venues).with_columns(total=pl.col("atm") ** 2 * pl.col("tau"))
    term = term.with_columns(snapshot=pl.struct(SNAPSHOT_KEY).rle_id())

    def at(name: str, step: int) -> pl.Expr:
        return pl.when(pl.col("snapshot").shift(-step) == pl.col("snapshot")).then(pl.col(name).shift(-step))

    term = term.with_columns(
        span=(pl.col("years") - at("years", -1).fill_null(0)).clip(1e-6),
        added=pl.col("total") - at("total", -1).fill_null(0),
    ).with_columns(rate=pl.col("added") / pl.col("span"))
    between = (pl.col("added") + at("added", 1)) / (pl.col("span") + at("span", 1))
    nearby = pl.concat_list(at("rate", step) for step in (-2, -1, 2, 3)).list.median()
    lower, higher = (extreme(at("rate", -1), at("rate", 2)) for extreme in (pl.min_horizontal, pl.max_horizontal))
    # The two spans about an expiry are ordinary on average if they fit in with those that flank them. Otherwise some
    # hold events, and a span is low only as far as it is under them all.
    is_calm = between.is_between(lower, higher) & (higher < _CALM * lower)
    ordinary = pl.when(is_calm).then(between).otherwise(pl.min_horizontal(between, nearby, lower))
    term = term.with_columns(
        rich=(ordinary * at("span", 1) - at("added", 1)).clip(0),
        cheap=(ordinary * pl.col("span") - pl.col("added")).clip(0),
        neighbours=(at("atm", 1) - at("atm", -1)).abs(),
    ).with_columns(pl.when(pl.col("neighbours").is_not_null()).then(pl.col("rich", "cheap")).otherwise(0))
    # The expiries at both ends of a low span claim it, and it goes to the one that explains more of it.
    excess = pl.when(pl.col("rich") > at("cheap", 1)).then("rich").otherwise(0)
    lack = pl.when(pl.col("cheap") >= at("rich", -1)).then("cheap").otherwise(0)
    usual = (
        (_TERM_ERROR * pl.col("atm")) ** 2 + (_BEND_ERROR * pl.col("neighbours")) ** 2 + (pl.col("noise") / 3) ** 2
    ).sqrt()
    term = term.with_columns(
        fair_atm=((pl.col("total") - excess + lack).clip(0) / pl.col("tau")).sqrt(), usual=POINTS * usual
    )
    gap = pl.col("gap")
    term = term.drop_nulls("usual").with_columns(gap=(POINTS * (pl.col("atm") - pl.col("fair_atm"))).round(9))
    # So far off, it is or borders on an expiry that is frozen whole.
    term = term.filter((pl.col("atm") / pl.col("fair_atm")).is_between(1 / ABSURD, ABSURD))
    return term.select(
        *SNAPSHOT_KEY, "expiry", "tau", "atm", "fair_atm", "gap", "usual", "cost",
        size=gap.abs() / pl.col("usual"),
        side=_side(gap),
        verdict=_verdict(gap, gap.abs() >= pl.max_horizontal(LEAST_SCORE * pl.col("usual"), "cost")),
    )  # fmt: skip


def _with_sessions(term: pl.DataFrame, venues: Mapping[str, Venue]) -> pl.DataFrame:
    """The term structures with the session `years` to each expiry."""
    settles = pl.col("time") + pl.duration(seconds=(pl.col("tau") * DAYS_PER_YEAR * 86_400).round(), time_unit="ms")
    starts, ends = (column.to_numpy() for column in term.select("time", settles=settles))
    years = np.zeros(len(term))
    for venue, is_own in symbols_by_venue(term["symbol"], venues).items():
        own = term.select(is_own).to_series().to_numpy()
        years[own] = session_years(venue, starts[own], ends[own])
    return term.with_columns(years=years)


def surface_gaps(figures: pl.DataFrame) -> pl.DataFrame:
    """Each snapshot's 30-day vol against the closes before its day, from rows of the table of figures.

    `history_gap` is that of the vol without events to its mean. `forecast_gap` is that of the `premium`, the vol less
    forecast realized vol, to its own mean. Each has its usual size and a verdict, and all are in vol points.
    """
    measures = {"history": "level", "forecast": "premium"}
    rows = figures.sort(SNAPSHOT_KEY).with_columns(
        level=POINTS * pl.col("ex_events_30"), premium=POINTS * (pl.col("atm_30") - pl.col("realized_forecast_30"))
    )
    values = pl.col(*measures.values())
    past = rows.filter("is_close").select(
        "symbol",
        "date",
        values.rolling_mean(CLOSES_RECALLED, min_samples=_LEAST_CLOSES).over("symbol").name.prefix("usual_"),
        values.rolling_std(CLOSES_RECALLED, min_samples=_LEAST_CLOSES).over("symbol").name.suffix("_deviation"),
    )
    rows = rows.join_asof(past, on="date", by="symbol", allow_exact_matches=False, check_sortedness=False)
    for kind, name in measures.items():
        gap = pl.col(name) - pl.col(f"usual_{name}")
        usual = pl.col(f"{name}_deviation").clip(_LEAST_DRIFT * pl.col("usual_level"))
        verdict = _verdict(gap, gap.abs() >= _SURFACE_SCORE * usual)
        rows = rows.with_columns(**{f"{kind}_gap": gap, f"{kind}_usual": usual, f"{kind}_verdict": verdict})
    size = pl.mean_horizontal(pl.col(f"{kind}_gap") / pl.col(f"{kind}_usual") for kind in measures)
    return rows.with_columns(size=size.abs(), side=_side(size)).drop("^.*_deviation$", "is_close", "ex_events_30")


def next_events(snapshots: pl.DataFrame, calendar: pl.DataFrame, venues: Mapping[str, Venue]) -> pl.DataFrame:
    """The snapshots, each with the day whose prices take in the next scheduled `event` of its underlying's own."""
    own, found = calendar.drop_nulls("symbol"), []
    for venue, is_own in symbols_by_venue(snapshots["symbol"], venues).items():
        found.append(scheduled_events(own, venue, snapshots.filter(is_own)["symbol"].to_list()).select("symbol", "at"))
    coming = snapshots.join(pl.concat(found), on="symbol").filter(pl.col("at") > pl.col("time"))
    first = coming.group_by("symbol").agg(event=pl.min("at").dt.date())
    return snapshots.join(first, on="symbol", how="left", maintain_order="left")
