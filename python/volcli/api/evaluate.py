"""Scoring a stored run."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.metrics import COVERED, Errors, by_region
from volcli.api.data import open_dataset
from volcli.api.result import FromData, origin, unlisted
from volcli.api.scoring import score, transfer_notes
from volcli.core.checks import DateLike, date_range
from volcli.core.errors import DataError
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.market.regions import COARSE, FINE
from volcli.store.datasets import Dataset
from volcli.store.run_writer import note_test_scored
from volcli.store.runs import Record, Run, find_run

_READ = ["date", "expiry", "strike", "right", "iv", "spot", "tau"]


@dataclass(frozen=True)
class Evaluation(FromData):
    run: str
    split: str
    scored: str
    """`test part` or `range`."""
    first: dt.date
    last: dt.date
    quotes: int
    rmse: float
    mae: float
    bias: float
    coverage: float
    """The share of quotes inside their 90% intervals."""
    outside: float
    """The share whose contract or state lay outside the training data."""
    days_trained_on: int
    notes: list[str]
    regions: pl.DataFrame
    table: pl.DataFrame = unlisted()


def evaluate(
    run: str,
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    data: str | None = None,
    fine: bool = False,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Evaluation:
    """Scores every kept quote in a range, or else the run's test part.

    On another data set, all of it is the default.
    """
    start, end = date_range(first, last)
    stored = find_run(run)
    model, record, days = stored.model(), stored.record, stored.days()
    dataset = open_dataset(data or record.dataset, watch)
    whole_range = first is not None or last is not None or dataset.name != record.dataset
    quotes = (
        dataset.read(*dataset.span(start, end), columns=_READ) if whole_range else _test_part(stored, dataset, days)
    )
    table = score(model, Past(dataset), quotes, threads, watch)

    same_market = dataset.name == record.dataset or record.is_of_the_market(dataset)
    shared = days.join(table.select("date").unique(), on="date", how="semi").filter(same_market)
    trained_on = int((shared["train"] > 0).sum())
    notes = transfer_notes(stored, dataset)
    if trained_on:
        what = "Some of these quotes were" if whole_range else "These quotes were held out, but their days were"
        notes.append(f"{what} trained on ({trained_on:,} of the days), so this is no forecast error.")
    if whole_range:
        notes += _hindsight_notes(record, dataset, shared, table["date"])
    if shared["test"].sum():
        if earlier := stored.events("test scored"):
            notes.append(
                f"The test part was first scored on {earlier[0]['at'][:10]}. "
                "Choosing among runs by it makes it a validation part."
            )
        note_test_scored(stored)
    errors = Errors.of(table)
    return Evaluation(
        **origin(dataset, stored),
        run=stored.name,
        split=record.spec.split,
        scored="range" if whole_range else "test part",
        first=table["date"][0],
        last=table["date"][-1],
        **vars(errors),
        coverage=table.select(COVERED).item(),
        outside=table["outside"].count() / len(table),
        days_trained_on=trained_on,
        notes=notes,
        regions=by_region(table, FINE if fine else COARSE),
        table=table.drop("spot", "tau"),
    )


def _hindsight_notes(record: Record, dataset: Dataset, shared: pl.DataFrame, dates: pl.Series) -> list[str]:
    """`shared` has the run's own days among the `dates` scored."""
    notes = []
    if validated := int(((shared["validation"] > 0) & (shared["train"] == 0)).sum()):
        notes.append(f"{validated:,} of the days were the run's validation part.")
    earlier_days = dates.filter(dates <= record.trained_until).n_unique()
    if earlier_days and record.simulated == dataset.simulated:
        notes.append(
            f"The run has seen quotes up to {record.trained_until}, so on {earlier_days:,} of these days "
            "its vols are hindsight."
        )
    return notes


def _test_part(run: Run, dataset: Dataset, days: pl.DataFrame) -> pl.DataFrame:
    held = days.filter(pl.col("test") > 0)
    if held.is_empty():
        raise DataError(
            f"Run {run.name} has no test part.",
            f"Score later days with --from {run.record.trained_until + dt.timedelta(days=1)}.",
        )
    if not run.record.is_unchanged(dataset):
        raise DataError(
            f"Data set {dataset.name!r} has changed since the run was trained, so its test part is gone.",
            "Train again, or give --from and --to.",
        )
    if run.record.spec.split != "random":
        return dataset.read(held["date"][0], held["date"][-1], columns=_READ, only=held["date"])
    rows = days.select("test_rows", start=pl.col("kept").cum_sum() - pl.col("kept")).explode(
        "test_rows", empty_as_null=False
    )
    return Past(dataset).take(days["date"][0], days["date"][-1], (rows["start"] + rows["test_rows"]).to_numpy(), _READ)
