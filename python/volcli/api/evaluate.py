"""`evaluate`: a stored run's errors."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.api.data import open_for_run
from volcli.api.result import FromData, origin, unlisted
from volcli.core.checks import DateLike, date_range
from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import History
from volcli.market.filters import FilterOptions
from volcli.market.regions import COARSE, FINE
from volcli.store.histories import history_of
from volcli.store.run_record import Record
from volcli.store.run_writer import note_test_scored
from volcli.store.runs import Run, find_run
from volcli.training.forecasts import SCORED_COLUMNS, days_not_forecast, forecast_only, with_predictions
from volcli.training.trained import Trained
from volcli.training.vol_errors import IS_COVERED, Errors, by_region


@dataclass(frozen=True)
class Evaluation(FromData):
    """A run's errors on some quotes, in vol points."""

    run: str
    """The run's name."""
    model: str
    """The model's name."""
    split: str
    """The run's split: `time`, `days` or `random`."""
    scored: str
    """What was scored: `test part` or `range`."""
    first: dt.date
    """The first day."""
    last: dt.date
    """The last day."""
    quotes: int
    """The number of quotes scored."""
    rmse: float
    """The root mean square error."""
    mae: float
    """The mean absolute error."""
    bias: float
    """The mean of model less market."""
    coverage: float | None
    """The share of quotes inside their 90% intervals, if the model gives any."""
    outside: float | None
    """The share whose contract or state lay outside the training data, if the model says."""
    days_trained_on: int
    """The number of the scored days that the run was trained on."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    regions: pl.DataFrame
    """The errors in each region of moneyness and term."""
    table: pl.DataFrame = unlisted()
    """Each quote's `date`, `expiry`, `strike`, `right` and `iv`, with the forecast `model_iv`.

    `model_low` and `model_high` are its 90% interval, and `outside` names whatever lies beyond the training data.
    """


def evaluate(
    run: str,
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    data: str | None = None,
    symbol: str | None = None,
    filters: FilterOptions | None = None,
    fine: bool = False,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Evaluation:
    """Scores every kept quote in a range, or else the run's test part.

    On another data set, all of it is the default. A model that calibrates forecasts each day from the one before.
    """
    start, end = date_range(first, last)
    stored = find_run(run)
    loaded, record, days = stored.load(), stored.record, stored.days()
    on_pool = record.pool and symbol is None and data in (None, record.dataset)
    dataset = open_for_run(record, data, watch, record.shown_symbol if on_pool else symbol, filters)
    history = history_of(dataset, pooled_with=record.pool)
    history = history.pooled() if on_pool else history
    is_own = (history.name, history.symbol) == (record.dataset, record.symbol)
    whole_range = first is not None or last is not None or not is_own or filters not in (None, FilterOptions())
    quotes = (
        history.quotes(*history.span(start, end), SCORED_COLUMNS) if whole_range else _test_part(stored, history, days)
    )
    trained = Trained.of_run(stored, history, loaded)
    table = forecast_only(with_predictions(trained, quotes, threads, watch), trained.name)

    same_market = is_own or record.is_of_the_market(history)
    shared = days.join(table.select("date").unique(), on="date", how="semi").filter(same_market)
    trained_on = int((shared["train"] > 0).sum())
    notes = trained.transfer_notes() + trained.stale_notes(table["date"].unique(maintain_order=True))
    if missed := quotes["date"].n_unique() - table["date"].n_unique():
        notes.append(days_not_forecast(missed))
    if trained_on:
        what = "Some of these quotes were" if whole_range else "These quotes were held out, but their days were"
        words = f"{what} trained on ({trained_on:,} of the days), so this is no forecast error."
        notes.append(Note(words, "trained on", days=trained_on))
    if whole_range:
        notes += _hindsight_notes(record, history, shared, table["date"])
    if shared["test"].sum():
        if earlier := stored.events("test scored"):
            words = (
                f"The test part was first scored on {earlier[0]['at'][:10]}. "
                "Choosing among runs by it makes it a validation part."
            )
            notes.append(Note(words, "test scored before"))
        note_test_scored(stored)
    errors = Errors.of(table)
    return Evaluation(
        **origin(dataset, stored),
        run=stored.name,
        model=record.model,
        split=record.split,
        scored="range" if whole_range else "test part",
        first=table["date"][0],
        last=table["date"][-1],
        **vars(errors),
        coverage=table.select(IS_COVERED.mean()).item(),
        outside=table["outside"].count() / len(table) if trained.forecaster else None,
        days_trained_on=trained_on,
        notes=notes,
        regions=by_region(table, FINE if fine else COARSE),
        table=table.drop("spot", "tau"),
    )


def _hindsight_notes(record: Record, history: History, shared: pl.DataFrame, dates: pl.Series) -> list[Note]:
    """Notes on the scored dates that the run had seen. `shared` has its own days among them."""
    notes = []
    if validated := int(((shared["validation"] > 0) & (shared["train"] == 0)).sum()):
        notes.append(Note(f"{validated:,} of the days were the run's validation part.", "validated on", days=validated))
    if earlier_days := dates.filter(record.is_hindsight(history, dates)).n_unique():
        words = (
            f"The run has seen quotes up to {record.trained_until}, so on {earlier_days:,} of these days "
            "its vols are hindsight."
        )
        notes.append(Note(words, "hindsight", days=earlier_days))
    return notes


def _test_part(run: Run, history: History, days: pl.DataFrame) -> pl.DataFrame:
    held = days.filter(pl.col("test") > 0)
    if held.is_empty():
        raise DataError(
            f"Run {run.name} has no test part.",
            f"Score later days with `first={run.record.trained_until + dt.timedelta(days=1)}`.",
        )
    if not run.record.is_unchanged(history):
        raise DataError(
            f"Data set {history.name!r} has changed since the run was trained, so its test part is gone.",
            "Train again, or give `first` and `last`.",
        )
    if run.record.split != "random":
        return history.quotes_on(held["date"], SCORED_COLUMNS)
    rows = days.select("test_rows", start=pl.col("kept").cum_sum() - pl.col("kept")).explode(
        "test_rows", empty_as_null=False
    )
    return history.take(
        days["date"][0], days["date"][-1], (rows["start"] + rows["test_rows"]).to_numpy(), SCORED_COLUMNS
    )
