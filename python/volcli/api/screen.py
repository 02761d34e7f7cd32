"""The screen: quotes that are out of line by more than their spread and their error bar."""

import datetime as dt
from dataclasses import dataclass
from typing import Any

import polars as pl

from volcli.analysis.picks import PickFilters
from volcli.analysis.screen import best_first, judge_alone, judge_days
from volcli.api.data import open_dataset
from volcli.api.earlier_runs import judged_with_fallback, screening_run
from volcli.api.result import FromData, unlisted
from volcli.api.retraining import screening_cutoff
from volcli.api.scoring import outside_notes, transfer_notes
from volcli.core import defaults
from volcli.core.checks import DateLike, check_top
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.market.pricing import FUTURES_NOTE
from volcli.market.snapshot import Snapshot
from volcli.store.datasets import Dataset
from volcli.store.runs import Run

_PICK_FIELDS = [
    "expiry", "strike", "right", "side", "root", "bid", "ask", "mid", "fair_price", "price_low", "price_high",
    "iv", "fair_iv", "fair_low", "fair_high", "edge", "edge_money", "error", "score",
    "gap", "day_move", "usual_bias", "left", "delta", "vega", "volume", "open_interest",
]  # fmt: skip
_SHARE_FOR_A_VERDICT = 0.35
"""Of the quotes, beyond one end of the model's interval, where 5% are expected."""


@dataclass(frozen=True)
class Screen(FromData):
    date: dt.date
    spot: float
    run: str | None
    trained_from: dt.date | None
    trained_until: dt.date | None
    reads: str | None
    quotes: int
    flagged: int
    """Before the filters and `top`."""
    surface_gap: float | None
    """The median of market less model, in vol points."""
    above_interval: float | None
    below_interval: float | None
    """The shares of quotes beyond the model's 90% interval."""
    verdict: str | None
    """The whole surface is `rich`, `cheap` or `in line`. None without a model."""
    notes: list[str]
    picks: pl.DataFrame
    chain: pl.DataFrame = unlisted()
    """Every quote with its verdict."""


@dataclass(frozen=True)
class Request:
    """What is asked of a screen, wherever its quotes come from."""

    top: int
    run: str | None
    filters: PickFilters
    threads: int

    @classmethod
    def checked(cls, top: int, run: str | None, filters: PickFilters | None, threads: int | None) -> "Request":
        check_top(top)
        return cls(top, run, (filters or PickFilters()).checked(), thread_count(threads))


def screen(
    date: DateLike,
    *,
    top: int = defaults.SCREEN_TOP,
    run: str | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Screen:
    """A stored day, or `latest`. The model has seen only earlier days, and is trained if it is not stored."""
    request = Request.checked(top, run, filters, threads)
    dataset = open_dataset(data, watch)
    snapshot = dataset.through(dataset.filters.every_sound_quote()).snapshot(date)
    return screen_snapshot(snapshot, dataset, request, watch, dataset.name, dataset.simulated)


def screen_snapshot(
    snapshot: Snapshot, dataset: Dataset | None, request: Request, watch: Watch, name: str, simulated: bool
) -> Screen:
    """The screen of a snapshot that need not be stored, with the history of a data set."""
    date, threads, quotes = snapshot.date, request.threads, snapshot.chain.filter(status="kept").drop("status")
    past = dataset and Past(dataset, unstored_close=(date, snapshot.spot))
    judge: Run | str
    if not past:
        judged, judge = judge_alone(quotes, snapshot.venue.on_futures, threads), "There is no recent history."
    elif request.run:
        judge = screening_run(past, date, request.run, threads, watch)
        judged = judge_days(quotes, judge.model(), past, threads)
    else:
        cutoff = screening_cutoff(past.dataset.dates(), date)
        judged, judge = judged_with_fallback(quotes, past, cutoff, threads, watch)
    if past and isinstance(judge, Run):
        stored, notes = judge, transfer_notes(judge, past.dataset) + outside_notes(judged)
    else:
        stored, notes = None, [f"Judged against this day's own surface alone, without a model. {judge}"]
    if not quotes["ask"].count():
        notes.append("These quotes have no bid and ask, so edges are at mid, and a real spread could take all of one.")
    if snapshot.venue.on_futures:
        notes.append(FUTURES_NOTE)
    if unjudged := judged["fair_iv"].null_count():
        notes.append(f"{unjudged:,} quotes have too few neighbours in their expiry to be judged.")
    iv = pl.col("iv")
    gap, above, below = judged.select(
        pl.median("gap"), above=(iv > pl.col("model_high")).mean(), below=(iv < pl.col("model_low")).mean()
    ).row(0)
    return Screen(
        dataset=name,
        simulated=simulated or bool(stored and stored.record.simulated),
        **_about(stored),
        date=date,
        spot=quotes["spot"][0],
        quotes=len(judged),
        flagged=int(judged["is_pick"].sum()),
        surface_gap=gap,
        above_interval=above,
        below_interval=below,
        verdict=_verdict(above, below),
        notes=notes,
        picks=best_first(request.filters.apply(judged)).head(request.top).select(_PICK_FIELDS),
        chain=judged,
    )


def _verdict(above: float | None, below: float | None) -> str | None:
    if above is None or below is None:
        return None
    return "rich" if above > _SHARE_FOR_A_VERDICT else "cheap" if below > _SHARE_FOR_A_VERDICT else "in line"


def _about(run: Run | None) -> dict[str, Any]:
    if run is None:
        return dict.fromkeys(("run", "trained_from", "trained_until", "reads"))
    return {
        "run": run.name,
        "trained_from": run.record.spec.since,
        "trained_until": run.record.trained_until,
        "reads": run.record.reads,
    }
