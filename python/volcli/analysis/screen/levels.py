"""The levels above a strike: an expiry against its term structure, and a whole surface against its own past."""

import datetime as dt
import warnings
from collections.abc import Mapping

import numpy as np
import polars as pl

from volcli.analysis.screen.edges import LEAST_SCORE
from volcli.analysis.screen.ranking import gains_of, traits_of
from volcli.analysis.screen.smiles import ABSURD
from volcli.core.units import POINTS, Floats, Ints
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
    term = term.hstack(_fair_vols(term, _session_years(term, venues))).drop_nulls("usual")
    gap = pl.col("gap")
    term = term.with_columns(gap=(POINTS * (pl.col("atm") - pl.col("fair_atm"))).round(9))
    # So far off, it is or borders on an expiry that is frozen whole.
    term = term.filter((pl.col("atm") / pl.col("fair_atm")).is_between(1 / ABSURD, ABSURD))
    return term.select(
        *SNAPSHOT_KEY, "expiry", "tau", "atm", "fair_atm", "gap", "usual", "cost",
        size=gap.abs() / pl.col("usual"),
        side=_side(gap),
        verdict=_verdict(gap, gap.abs() >= pl.max_horizontal(LEAST_SCORE * pl.col("usual"), "cost")),
    )  # fmt: skip


def _fair_vols(term: pl.DataFrame, years: Floats) -> list[pl.Series]:
    """The `fair_atm` of each expiry of some term structures in order, and the `usual` size of its gap."""
    tau, vol, noise = (term[name].to_numpy() for name in ("tau", "atm", "noise"))
    terms = _Terms(term.select(pl.struct(SNAPSHOT_KEY).rle_id()).to_series().to_numpy(), tau, vol)
    is_end = terms.is_first | terms.is_last
    with np.errstate(divide="ignore", invalid="ignore"):
        # The first span is short, and so may look low only because of the clock that it is read on.
        rich, cheap = (
            np.where(is_end, np.fmin(by_sessions, by_calendar), by_sessions)
            for by_sessions, by_calendar in zip(terms.claims(years), terms.claims(tau), strict=True)
        )
        bend = terms.bend()
    rich, cheap = (np.where(np.isnan(bend), 0, claim) for claim in (rich, cheap))
    # The expiries at both ends of a low span claim it, and it goes to the one that explains more of it.
    claim = np.where(np.isnan(terms.at(vol, 1)), _LAST_CLAIM, 1) * cheap
    excess = np.where(rich > terms.at(claim, 1), rich, 0)
    lack = np.where(claim >= np.nan_to_num(terms.at(rich, -1)), cheap, 0)
    fair = np.sqrt((vol**2 * tau - excess + lack).clip(0) / tau)
    usual = np.sqrt((_TERM_ERROR * vol) ** 2 + (_BEND_ERROR * bend) ** 2 + (noise / 3) ** 2)
    usual = POINTS * usual * np.where(is_end, _END_ERROR, 1)
    return [pl.Series("fair_atm", fair), pl.Series("usual", usual, nan_to_null=True)]


class _Terms:
    """Term structures end to end: each expiry's numbered snapshot, its term, and its vol at the money."""

    def __init__(self, snapshot: Ints, tau: Floats, vol: Floats) -> None:
        self.snapshot, self.tau, self.vol = snapshot, tau, vol
        # An end can be judged only by the trend of three others.
        self.is_first = np.isnan(self.at(vol, -1)) & ~np.isnan(self.at(vol, 3))
        self.is_last = np.isnan(self.at(vol, 1)) & ~np.isnan(self.at(vol, -3))

    def at(self, values: Floats, step: int) -> Floats:
        """The values of the expiry so many later in the same snapshot, or NaN where there is none."""
        rows = np.arange(len(values)) + step
        nearest = rows.clip(0, len(values) - 1)
        return np.where((rows == nearest) & (self.snapshot[nearest] == self.snapshot), values[nearest], np.nan)

    def claims(self, years: Floats) -> tuple[Floats, Floats]:
        """The variance by which each expiry would be rich, and cheap, on a clock that has so many `years` to each."""
        at, total = self.at, self.vol**2 * self.tau
        span, added = (years - np.nan_to_num(at(years, -1))).clip(1e-6), total - np.nan_to_num(at(total, -1))
        rate, middle = added / span, np.log((years - span / 2).clip(1e-6))
        between = (added + at(added, 1)) / (span + at(span, 1))
        others = np.sort([at(rate, step) for step in (-2, -1, 2, 3)], axis=0)
        count, columns = np.isfinite(others).sum(axis=0), np.arange(len(rate))
        median = (others[(count - 1) // 2, columns] + others[count // 2, columns]) / 2
        flanks = at(rate, -1), np.where(np.isnan(at(rate, 2)), at(rate, -2), at(rate, 2))
        lower, higher = np.fmin(*flanks), np.fmax(*flanks)
        # The two spans about an expiry are ordinary on average if they fit in with those that flank them. Otherwise
        # some hold events, and a span is low only as far as it is under them all.
        is_calm = (lower <= between) & (between <= higher) & (higher < _CALM * lower)
        ordinary = np.where(is_calm, between, np.fmin.reduce([between, median, lower]))

        def trend(near: int, far: int, step: int) -> Floats:
            """A span's rate by the line through two others' in log time, but no more than theirs, nor `between`."""
            slope = (at(rate, far) - at(rate, near)) / (at(middle, far) - at(middle, near))
            line = np.nan_to_num(at(rate, near) + slope * (at(middle, step) - at(middle, near)))
            return np.asarray(np.fmin.reduce([line, between, *(at(rate, one) for one in (near, far, 2 * far - near))]))

        after = np.where(self.is_first, trend(2, 3, 1), ordinary)
        before = np.select([self.is_first, self.is_last], [trend(2, 3, 0), trend(-1, -2, 0)], ordinary)
        return np.nan_to_num((after * at(span, 1) - at(added, 1)).clip(0)), (before * span - added).clip(0)

    def bend(self) -> Floats:
        """How far the vols on the two sides of each expiry differ. At an end, that is by the slope just beyond."""
        at, tau, vol = self.at, self.tau, self.vol

        def slant(side: int) -> Floats:
            reach = np.log(at(tau, side) / tau) / np.log(at(tau, 2 * side) / at(tau, side))
            return np.asarray(2 * np.abs(at(vol, 2 * side) - at(vol, side)) * reach.clip(1, _LONGEST_REACH))

        return np.select([self.is_first, self.is_last], [slant(1), slant(-1)], np.abs(at(vol, 1) - at(vol, -1)))


def ranked_expiries(expiries: pl.DataFrame, evidence: pl.DataFrame) -> pl.DataFrame:
    """One moment's expiries that have a gap, with their gains: those with a verdict first, and then by `worth`."""
    gap, usual, cost, size, tau = (expiries[name].to_numpy() for name in ("gap", "usual", "cost", "size", "tau"))
    gains = gains_of(gap, usual, cost, traits_of(size, tau), evidence, "expiry")
    order = np.lexsort((-gains["worth"], expiries["verdict"].to_numpy() == "in line"))
    columns = [column for column in expiries if column.name not in ("date", "time")]
    return pl.DataFrame([*columns, *(pl.Series(*gain) for gain in gains.items())])[order[gap[order] != 0]]


def _session_years(term: pl.DataFrame, venues: Mapping[str, Venue]) -> Floats:
    """The session time to each expiry of some term structures."""
    starts, ends = (column.to_numpy() for column in term.select("time", settles=SETTLES))
    years = np.zeros(len(term))
    for venue, is_own in symbols_by_venue(term["symbol"], venues).items():
        own = term.select(is_own).to_series().to_numpy()
        years[own] = session_years(venue, starts[own], ends[own])
    return years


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
