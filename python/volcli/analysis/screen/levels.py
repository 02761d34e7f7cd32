"""The levels above a strike: an expiry against its term structure, and a whole surface against its own past."""

import datetime as dt
import warnings
from collections.abc import Mapping

import numpy as np
import polars as pl

from volcli.analysis.screen.edges import LEAST_SCORE
from volcli.analysis.screen.ranking import gains_of, traits_of
from volcli.analysis.screen.smiles import ABSURD
from volcli.core.units import POINTS
from volcli.market.clock import SETTLES, session_years, term_structure
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.venue import Venue, symbols_by_venue

CLOSES_RECALLED, LONGEST_RECALL = 60, dt.timedelta(days=365)
"""The closes against which a surface is measured, and how old they may be."""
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
_END_ERROR, _LONGEST_REACH = 1.5, 10
"""For an expiry with others on one side only: the factor on its usual size, and the most that their difference is
stretched to reach it."""
_LAST_CLAIM = 0.8
"""The weight of the last expiry's claim to a low span, which no span after it bears out."""


def _side(gap: pl.Expr) -> pl.Expr:
    return pl.when(gap > 0).then(pl.lit("sell")).when(gap < 0).then(pl.lit("buy"))


def _verdict(gap: pl.Expr, is_off: pl.Expr) -> pl.Expr:
    return (
        pl.when(~is_off).then(pl.lit("in line")).when(gap > 0).then(pl.lit("rich")).when(gap < 0).then(pl.lit("cheap"))
    )


def expiry_gaps(judged: pl.DataFrame, venues: Mapping[str, Venue]) -> pl.DataFrame:
    """Each expiry that others can judge, with the `gap` of its vol at the money to theirs, in vol points.

    An event, listed or not, only adds variance to the span between two expiries. So an expiry is rich only as far as
    the span after it has too little, and cheap only as far as the span before it has. Spans are in session time.
    The first and last are judged by the trend of the three beside them, and the last can never be told to be rich.
    """
    columns = ("expiry", "tau", "strike", "forward", "k", "cost", "noise", "is_stale")
    live = judged.select(*SNAPSHOT_KEY, *columns, iv="fair_iv")
    if live["is_stale"].any():
        live = live.filter(~pl.col("is_stale").any().over("symbol", "time", "tau"))
    live = live.drop_nulls("iv")
    nearest = live.group_by(*SNAPSHOT_KEY, "tau").agg(pl.col("cost", "noise").get(pl.col("k").abs().arg_min()))
    term = term_structure(live).join(
        nearest.cast({"symbol": pl.String}), on=[*SNAPSHOT_KEY, "tau"], maintain_order="left"
    )
    term = _with_sessions(term, venues).with_columns(total=pl.col("atm") ** 2 * pl.col("tau"))
    term = term.with_columns(snapshot=pl.struct(SNAPSHOT_KEY).rle_id())
    # The first span is short, and so may look low only because of the clock that it is read on.
    term, by_calendar = _with_claims(term), _with_claims(term.with_columns(years="tau"))
    term = term.with_columns(
        pl.when("is_end").then(pl.min_horizontal(name, by_calendar[name])).otherwise(name).alias(name)
        for name in ("rich", "cheap")
    )
    # The expiries at both ends of a low span claim it, and it goes to the one that explains more of it.
    weight = pl.when(_at("atm", 1).is_null()).then(_LAST_CLAIM).otherwise(1)
    term = term.with_columns(claim=weight * pl.col("cheap"))
    excess = pl.when(pl.col("rich") > _at("claim", 1)).then("rich").otherwise(0)
    lack = pl.when(pl.col("claim") >= _at("rich", -1).fill_null(0)).then("cheap").otherwise(0)
    usual = (
        (_TERM_ERROR * pl.col("atm")) ** 2 + (_BEND_ERROR * pl.col("neighbours")) ** 2 + (pl.col("noise") / 3) ** 2
    ).sqrt()
    term = term.with_columns(
        fair_atm=((pl.col("total") - excess + lack).clip(0) / pl.col("tau")).sqrt(),
        usual=POINTS * usual * pl.when("is_end").then(_END_ERROR).otherwise(1),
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


def _at(name: str, step: int) -> pl.Expr:
    """A column at the expiry so many later in the same snapshot."""
    return pl.when(pl.col("snapshot").shift(-step) == pl.col("snapshot")).then(pl.col(name).shift(-step))


def _with_claims(term: pl.DataFrame) -> pl.DataFrame:
    """The expiries with the variance by which each would be `rich` or `cheap`, and how far its `neighbours` differ."""
    term = term.with_columns(
        span=(pl.col("years") - _at("years", -1).fill_null(0)).clip(1e-6),
        added=pl.col("total") - _at("total", -1).fill_null(0),
    ).with_columns(
        rate=pl.col("added") / pl.col("span"), middle=(pl.col("years") - pl.col("span") / 2).clip(1e-6).log()
    )
    between = (pl.col("added") + _at("added", 1)) / (pl.col("span") + _at("span", 1))
    nearby = pl.concat_list(_at("rate", step) for step in (-2, -1, 2, 3)).list.median()
    flanks = _at("rate", -1), pl.coalesce(_at("rate", 2), _at("rate", -2))
    lower, higher = (extreme(flanks) for extreme in (pl.min_horizontal, pl.max_horizontal))
    # The two spans about an expiry are ordinary on average if they fit in with those that flank them. Otherwise some
    # hold events, and a span is low only as far as it is under them all.
    is_calm = between.is_between(lower, higher) & (higher < _CALM * lower)
    ordinary = pl.when(is_calm).then(between).otherwise(pl.min_horizontal(between, nearby, lower))

    def trend(near: int, far: int, step: int) -> pl.Expr:
        """A span's rate by the line through two others' in log time, but no more than either's, nor than `between`."""
        slope = (_at("rate", far) - _at("rate", near)) / (_at("middle", far) - _at("middle", near))
        line = _at("rate", near) + slope * (_at("middle", step) - _at("middle", near))
        return pl.min_horizontal(line.fill_nan(0), between, *(_at("rate", one) for one in (near, far, 2 * far - near)))

    def slant(side: int) -> pl.Expr:
        """The change in vol over twice the distance to the next expiry, at the slope just beyond that one."""
        reach = (_at("tau", side) / pl.col("tau")).log() / (_at("tau", 2 * side) / _at("tau", side)).log()
        return 2 * (_at("atm", 2 * side) - _at("atm", side)).abs() * reach.clip(1, _LONGEST_REACH)

    is_first = _at("atm", -1).is_null() & _at("atm", 3).is_not_null()
    is_last = _at("atm", 1).is_null() & _at("atm", -3).is_not_null()
    after = pl.when(is_first).then(trend(2, 3, 1)).otherwise(ordinary)
    before = pl.when(is_first).then(trend(2, 3, 0)).when(is_last).then(trend(-1, -2, 0)).otherwise(ordinary)
    across = (_at("atm", 1) - _at("atm", -1)).abs()
    term = term.with_columns(
        rich=(after * _at("span", 1) - _at("added", 1)).clip(0).fill_null(0),
        cheap=(before * pl.col("span") - pl.col("added")).clip(0),
        neighbours=pl.when(is_first).then(slant(1)).when(is_last).then(slant(-1)).otherwise(across),
        is_end=is_first | is_last,
    )
    return term.with_columns(pl.when(pl.col("neighbours").is_not_null()).then(pl.col("rich", "cheap")).otherwise(0))


def ranked_expiries(expiries: pl.DataFrame, evidence: pl.DataFrame) -> pl.DataFrame:
    """One moment's expiries that have a gap, with their gains: those with a verdict first, and then by `worth`."""
    gap, usual, cost, size, tau = (expiries[name].to_numpy() for name in ("gap", "usual", "cost", "size", "tau"))
    gains = gains_of(gap, usual, cost, traits_of(size, tau), evidence, "expiry")
    order = np.lexsort((-gains["worth"], expiries["verdict"].to_numpy() == "in line"))
    columns = [column for column in expiries if column.name not in ("date", "time")]
    return pl.DataFrame([*columns, *(pl.Series(*gain) for gain in gains.items())])[order[gap[order] != 0]]


def _with_sessions(term: pl.DataFrame, venues: Mapping[str, Venue]) -> pl.DataFrame:
    """The term structures with the session `years` to each expiry."""
    starts, ends = (column.to_numpy() for column in term.select("time", settles=SETTLES))
    years = np.zeros(len(term))
    for venue, is_own in symbols_by_venue(term["symbol"], venues).items():
        own = term.select(is_own).to_series().to_numpy()
        years[own] = session_years(venue, starts[own], ends[own])
    return term.with_columns(years=years)


def surface_gaps(figures: pl.DataFrame) -> pl.DataFrame:
    """Each snapshot's 30-day vol against the closes before its day, from rows of the table of figures.

    `history_gap` is that of the vol without events to its mean. `forecast_gap` is that of the `premium`, the vol less
    forecast realized vol, to its own mean. Each has its usual size and a verdict, and all are in vol points.
    `size`, `side` and `verdict` are of the two together.
    """
    measures = {"history": "level", "forecast": "premium"}
    rows = figures.sort(SNAPSHOT_KEY).with_columns(
        level=POINTS * pl.col("ex_events_30"), premium=POINTS * (pl.col("atm_30") - pl.col("realized_forecast_30"))
    )
    rows = rows.with_columns(**_earlier_closes(rows, list(measures.values())))
    for kind, name in measures.items():
        gap = pl.col(name) - pl.col(f"usual_{name}")
        usual = pl.col(f"{name}_deviation").clip(_LEAST_DRIFT * pl.col("usual_level"))
        verdict = _verdict(gap, gap.abs() >= _SURFACE_SCORE * usual)
        rows = rows.with_columns(**{f"{kind}_gap": gap, f"{kind}_usual": usual, f"{kind}_verdict": verdict})
    size = pl.mean_horizontal(pl.col(f"{kind}_gap") / pl.col(f"{kind}_usual") for kind in measures)
    rows = rows.with_columns(size=size.abs(), side=_side(size), verdict=_verdict(size, size.abs() >= _SURFACE_SCORE))
    return rows.drop("^.*_deviation$", "is_close", "ex_events_30")


def _earlier_closes(rows: pl.DataFrame, names: list[str]) -> dict[str, pl.Series]:
    """For rows in order, the mean of some columns over the closes before each one's day, and their deviation.

    Each window is added up afresh, so that its last bit does not depend on where the rows start.
    """
    day = pl.col("symbol").rle_id().cast(pl.Int64) * 10**6 + pl.col("date").cast(pl.Int64)
    days, is_close = rows.select(day).to_series().to_numpy(), rows["is_close"].to_numpy()
    starts, ends = (np.searchsorted(days[is_close], days - back) for back in (LONGEST_RECALL.days, 0))
    places = ends[:, None] - np.arange(1, CLOSES_RECALLED + 1)
    places[places < starts[:, None]] = -1
    found = {}
    for name in names:
        window = np.append(rows[name].to_numpy()[is_close], np.nan)[places]
        window[np.isfinite(window).sum(axis=1) < _LEAST_CLOSES] = np.nan
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # A window may hold nothing but NaN.
            found[f"usual_{name}"] = np.nanmean(window, axis=1)
            found[f"{name}_deviation"] = np.nanstd(window, axis=1, ddof=1)
    return {name: pl.Series(values, nan_to_null=True) for name, values in found.items()}


def no_figures(snapshots: pl.DataFrame) -> pl.DataFrame:
    """Rows for `surface_gaps` of snapshots of which no figure is known."""
    unknown = dict.fromkeys(FIGURES, pl.lit(None, pl.Float64))
    return snapshots.select(SNAPSHOT_KEY).with_columns(**unknown | {"is_close": False})
