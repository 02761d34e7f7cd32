"""The screen: quotes that are out of line by more than their spread and their error bar."""

import datetime as dt
import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import polars as pl

from volcli.analysis.bias import usual_bias
from volcli.analysis.picks import PickFilters
from volcli.analysis.screen import best_first, judge
from volcli.api.datasets import Paths, as_paths, open_dataset, resolve_day
from volcli.api.evaluation import outside_notes, transfer_notes
from volcli.api.result import FromData, origin, unlisted
from volcli.api.retraining import screening_cutoff
from volcli.api.training import screening_run
from volcli.data import dataset as store
from volcli.data.dataset import Dataset
from volcli.data.days import with_noise
from volcli.data.importing.options import ImportOptions
from volcli.data.past import Past
from volcli.domain.checks import DateLike, check_top
from volcli.domain.errors import DataError
from volcli.domain.greeks import FUTURES_NOTE, is_on_futures, with_greeks
from volcli.domain.machine import thread_count
from volcli.domain.units import DAYS_PER_YEAR
from volcli.domain.watch import UNWATCHED, Watch
from volcli.models.mlp.model import Mlp
from volcli.runs.run import Run
from volcli.storage.scratch import scratch_folder

PICK_COLUMNS = [
    "expiry", "strike", "right", "side", "root", "bid", "ask", "mid", "fair_price", "price_low", "price_high",
    "iv", "fair_iv", "fair_low", "fair_high", "edge", "edge_money", "error", "score",
    "gap", "day_move", "usual_bias", "left", "delta", "vega", "volume", "open_interest",
]  # fmt: skip
_LEAST_JUMP, _MOST_DEVIATIONS = 0.2, 6
"""A log move of the spot beyond both means another underlying, or a split."""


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
    notes: list[str]
    picks: pl.DataFrame
    chain: pl.DataFrame = unlisted()
    """Every quote with its verdict."""


def judge_days(quotes: pl.DataFrame, model: Mlp | None, past: Past, threads: int) -> pl.DataFrame:
    quotes = with_noise(quotes)
    if is_on_futures(past.dataset.settings.symbol):
        quotes = with_greeks(quotes, "iv", on_futures=True)
    if model:
        predicted, record = model.predict_with_record(past, quotes, threads)
        quotes = quotes.hstack(predicted)
        quotes = quotes.with_columns(usual_bias=usual_bias(quotes, record))
    return judge(quotes, threads)


def screen(
    date: DateLike,
    *,
    top: int = 12,
    run: str | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Screen:
    """A stored day, or `latest`. The model has seen only earlier days, and is trained if it is not stored."""
    choose = _chooser(top, filters)
    dataset = open_dataset(data, watch)
    return _screen(
        dataset, dataset.day(resolve_day(dataset, date)), Past(dataset), run, choose, thread_count(threads), watch
    )


def screen_file(
    paths: Paths,
    options: ImportOptions | None = None,
    *,
    top: int = 12,
    run: str | None = None,
    filters: PickFilters | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Screen:
    """The last day of a chain file, which is not stored. A data set of the same underlying lends its history."""
    from volcli.data.importing.importer import import_chains

    choose, threads = _chooser(top, filters), thread_count(threads)
    with scratch_folder() as scratch:
        report = import_chains(as_paths(paths), options or ImportOptions(), threads, watch, into=scratch / "file")
        chain = Dataset(scratch / "file")
        quotes, past = chain.day(report.last), Past(chain)
        history, notes = _history_for(chain, data), report.assumptions
        if history and (mismatch := _spot_mismatch(quotes, history)):
            if data is not None:
                raise DataError(mismatch, "Leave out --data, or name a data set of the same underlying.")
            history, notes = None, [f"{mismatch} Its history is not used.", *notes]
        if history:
            past = Past(history, unstored_close=(report.last, quotes["spot"][0]))
        result = _screen(chain, quotes, past, run, choose, threads, watch, may_train=history is not None)
    return replace(result, dataset=Path(as_paths(paths)[0]).name, notes=result.notes + notes)


def _history_for(chain: Dataset, name: str | None) -> Dataset | None:
    kind = chain.settings.symbol, chain.simulated
    if name is not None:
        named = open_dataset(name)
        if chain.settings.symbol and (named.settings.symbol, named.simulated) != kind:
            raise DataError(
                f"The file holds {kind[0]}, and data set {named.name!r} does not.", "Leave out --data, or name another."
            )
        return named
    same = [
        dataset
        for dataset in map(Dataset, store.names())
        if kind[0] and (dataset.settings.symbol, dataset.simulated) == kind
    ]
    return max(same, key=lambda dataset: dataset.imported_at, default=None)


def _spot_mismatch(quotes: pl.DataFrame, history: Dataset) -> str | None:
    """A file may name no symbol, so its spot has to vouch for it."""
    date, spot, vol = quotes.select(pl.first("date", "spot"), pl.median("iv")).row(0)
    closes = history.closes.filter(pl.col("date") <= date)
    if closes.is_empty():
        return None
    then, close = closes.select("date", "spot").row(-1)
    deviation = vol * math.sqrt((date - then).days / DAYS_PER_YEAR)
    if abs(math.log(spot / close)) <= max(_LEAST_JUMP, min(_MOST_DEVIATIONS * deviation, 1)):
        return None
    return f"The file's spot is {spot:,.2f}, and data set {history.name!r} has {close:,.2f} on {then}."


def _chooser(top: int, filters: PickFilters | None) -> Callable[[pl.DataFrame], pl.DataFrame]:
    check_top(top)
    checked = (filters or PickFilters()).checked()
    return lambda judged: best_first(checked.apply(judged)).head(top).select(PICK_COLUMNS)


def _screen(
    source: Dataset,
    quotes: pl.DataFrame,
    past: Past,
    run: str | None,
    choose: Callable[[pl.DataFrame], pl.DataFrame],
    threads: int,
    watch: Watch,
    may_train: bool = True,
) -> Screen:
    date, stored, judged = quotes["date"][0], None, None
    notes = ["There is no recent history, so quotes are judged against this day's own surface alone."]
    if run or (may_train and screening_cutoff(past.dataset.dates(), date)):
        try:
            stored = screening_run(past.dataset, date, run, threads, watch)
            judged = judge_days(quotes, stored.model(), past, threads)
            notes = transfer_notes(stored, past.dataset) + outside_notes(judged)
        except DataError as error:
            if run:
                raise
            stored, notes = None, [f"Judged against this day's own surface alone, without a model. {error}"]
    judged = judge_days(quotes, None, past, threads) if judged is None else judged
    if source.settings.prices != "bid and ask":
        notes.append("These quotes have no bid and ask, so edges are at mid, and a real spread could take all of one.")
    if is_on_futures(past.dataset.settings.symbol):
        notes.append(FUTURES_NOTE)
    if unjudged := judged["fair_iv"].null_count():
        notes.append(f"{unjudged:,} quotes have too few neighbours in their expiry to be judged.")
    iv = pl.col("iv")
    gap, above, below = judged.select(
        pl.median("gap"), above=(iv > pl.col("model_high")).mean(), below=(iv < pl.col("model_low")).mean()
    ).row(0)
    return Screen(
        **origin(source, stored),
        **_about(stored),
        date=date,
        spot=quotes["spot"][0],
        quotes=len(judged),
        flagged=int(judged["is_pick"].sum()),
        surface_gap=gap,
        above_interval=above,
        below_interval=below,
        notes=notes,
        picks=choose(judged),
        chain=judged,
    )


def _about(run: Run | None) -> dict[str, Any]:
    if run is None:
        return dict.fromkeys(("run", "trained_from", "trained_until", "reads"))
    return {
        "run": run.name,
        "trained_from": run.record.spec.since,
        "trained_until": run.record.trained_until,
        "reads": run.record.reads,
    }
