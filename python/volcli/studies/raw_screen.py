"""The classic screen, which ranks by market vol less model vol, and the month-ends on which the article tries it."""

import datetime as dt

import polars as pl

from volcli.core.notes import Note
from volcli.core.units import POINTS
from volcli.core.watch import Watch
from volcli.features.history import POINT_COLUMNS, History
from volcli.market.greeks import FUTURES_NOTE, with_greeks
from volcli.models.registry import default_model
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of
from volcli.store.runs import Run, find_run
from volcli.training.forecasts import forecast_only, with_predictions
from volcli.training.retraining import Trainer
from volcli.training.trained import Trained

_QUOTED = ["expiry", "root", "right", "bid", "ask", "mid", "rate", "volume", "open_interest"]
_COLUMNS = [
    "date", "expiry", "strike", "right", "side", "root", "bid", "ask", "mid", "iv", "model_iv", "gap", "edge", "delta",
    "volume", "open_interest", "outside",
]  # fmt: skip
_GAP = pl.col("gap")
GAP_MEASURES = {
    "quotes": pl.len(),
    "mean_gap": _GAP.mean(),
    "rmse": (_GAP**2).mean().sqrt(),
    "cheap": (_GAP < 0).mean(),
}


def month_ends_of(history: History, first: dt.date, last: dt.date) -> pl.Series:
    """The last day with quotes of each month in a range."""
    dates = history.dates(*history.span(first, last))
    return dates.filter(dates.dt.truncate("1mo").is_last_distinct())


def ranked_by_gap(trained: Trained, dates: pl.Series, threads: int, watch: Watch) -> pl.DataFrame:
    """Each date's quotes with their `gap` to the model's forecast and its size as `edge`, the widest first."""
    history = trained.history
    assert history
    quotes = history.quotes_on(dates, [*POINT_COLUMNS, *_QUOTED])
    scored = forecast_only(with_predictions(trained, quotes, threads, watch), trained.name)
    gap = POINTS * (pl.col("iv") - pl.col("model_iv"))
    side = pl.when(gap > 0).then(pl.lit("sell")).otherwise(pl.lit("buy"))
    rows = with_greeks(scored, "iv", history.venue.on_futures).with_columns(gap=gap, edge=gap.abs(), side=side)
    return rows.sort("date", "edge", descending=[False, True], maintain_order=True).select(_COLUMNS)


def raw_ranking(
    dataset: Dataset, day: dt.date, run: str | None, threads: int, watch: Watch
) -> tuple[pl.DataFrame, Run, list[Note]]:
    """A day's quotes ranked by their gap to a run, or else to the screen's own network, with that run and its notes."""
    history = history_of(dataset, None, find_run(run).record.pool if run else None)
    trainer, dates = Trainer(history, "screen", threads, watch), pl.Series("date", [day])
    trained = trainer.named(run, day) if run else trainer.for_screen(default_model(), day)
    assert trained.run
    ranked = ranked_by_gap(trained, dates, threads, watch.quietly())
    notes = trained.transfer_notes() + trained.stale_notes(dates) + trained.outside_notes(ranked["outside"])
    return ranked, trained.run, [*notes, FUTURES_NOTE] if dataset.venue.on_futures else notes
