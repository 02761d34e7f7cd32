"""Scoring a stored run."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.analysis.metrics import Errors, by_region
from volcli.api.datasets import open_dataset
from volcli.api.result import FromData, origin, unlisted
from volcli.data.dataset import Dataset
from volcli.data.importing.expiries import years_to
from volcli.data.past import Past
from volcli.domain.checks import DateLike, check_years, date_range
from volcli.domain.errors import DataError, UsageError
from volcli.domain.regions import COARSE, FINE
from volcli.domain.watch import UNWATCHED, Watch
from volcli.models.mlp.model import Mlp
from volcli.runs.run import Run, find_run
from volcli.runs.writer import note_test_scored

_READ = ["date", "expiry", "strike", "right", "iv", "spot", "tau"]
COVERED = pl.col("iv").is_between("model_low", "model_high").mean()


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

    notes = transfer_notes(stored, dataset)
    same_market = dataset.name == record.dataset or (dataset.settings.symbol, dataset.simulated) == (
        record.symbol,
        record.simulated,
    )
    shared = days.join(table.select("date").unique(), on="date", how="semi").filter(same_market)
    trained_on = int((shared["train"] > 0).sum())
    if trained_on:
        what = "Some of these quotes were" if whole_range else "These quotes were held out, but their days were"
        notes.append(f"{what} trained on ({trained_on:,} of the days), so this is no forecast error.")
    if whole_range and (validated := int(((shared["validation"] > 0) & (shared["train"] == 0)).sum())):
        notes.append(f"{validated:,} of the days were the run's validation part.")
    earlier_days = table["date"].filter(table["date"] <= record.trained_until).n_unique()
    if whole_range and earlier_days and record.simulated == dataset.simulated:
        notes.append(
            f"The run has seen quotes up to {record.trained_until}, so on {earlier_days:,} of these days "
            "its vols are hindsight."
        )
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


def predict(run: str, points: pl.DataFrame, *, data: str | None = None, threads: int | None = None) -> pl.DataFrame:
    """A run's vols for any contracts, in the order given.

    `points` has `date`, `strike`, and `expiry` or `tau`. Each date's spot and earlier quotes come from the data set,
    by default the run's own. The result adds `model_iv`, its 90% interval `model_low` to `model_high`, and `outside`.
    """
    stored = find_run(run)
    model, dataset = stored.model(), open_dataset(data or stored.record.dataset)
    if points.is_empty() or not ({"date", "strike"} <= set(points.columns) and {"expiry", "tau"} & set(points.columns)):
        raise UsageError("The points need rows with a date, a strike, and an expiry or tau.", "Add what is missing.")
    rows = pl.DataFrame([_read_column(points, "date", pl.Date), _read_column(points, "strike", pl.Float64)])
    tau = (
        _read_column(points, "tau", pl.Float64)
        if "tau" in points
        else years_to(rows["date"], _read_column(points, "expiry", pl.Date), dataset.settings)
    )
    rows = rows.with_columns(tau=tau).with_row_index().join(dataset.closes, on="date", how="left").sort("date", "index")
    if len(unknown := rows.filter(pl.col("spot").is_null())):
        raise DataError(
            f"Data set {dataset.name!r} has no spot on {unknown['date'][0]}.", "Import that day, or leave it out."
        )
    if not rows.select(
        pl.all_horizontal(pl.col("strike", "tau").is_between(0, 1e12, "none").fill_null(False)).all()
    ).item():
        raise UsageError("Every strike must be positive, and every expiry after its date.", "Correct the points.")
    check_years(rows["tau"].to_numpy().max())
    found = model.predict(Past(dataset), rows, threads)[rows["index"].arg_sort()]
    return points.with_columns(found)


def _read_column(points: pl.DataFrame, name: str, kind: type[pl.DataType]) -> pl.Series:
    column = points[name]
    try:
        return column.str.to_date("%Y-%m-%d") if column.dtype == pl.String and kind is pl.Date else column.cast(kind)
    except pl.exceptions.PolarsError:
        raise UsageError(
            f"The points' {name} cannot be read.", "Give dates as year-month-day, and strike and tau as numbers."
        ) from None


def score(model: Mlp, past: Past, quotes: pl.DataFrame, threads: int | None, watch: Watch) -> pl.DataFrame:
    """The quotes with the model's vols beside them, a year at a time."""
    years = quotes.with_columns(year=pl.col("date").dt.year()).partition_by("year", include_key=False)
    scored: list[pl.DataFrame] = []
    for year in years:
        watch.report("Scoring", len(scored), len(years))
        scored.append(year.hstack(model.predict(past, year, threads)))
    return pl.concat(scored)


def transfer_notes(run: Run, dataset: Dataset) -> list[str]:
    """What to know before trusting a run on this data set."""
    record = run.record
    if record.simulated != dataset.simulated or record.symbol != dataset.settings.symbol:
        source = "simulated data" if record.simulated else record.symbol or "another underlying"
        return [f"The run was trained on {source}, in data set {record.dataset!r}."]
    if dataset.name == record.dataset and not is_unchanged(run, dataset):
        return ["The data set's quotes have changed since the run was trained."]
    return []


def outside_notes(scored: pl.DataFrame) -> list[str]:
    counts = dict(scored["outside"].drop_nulls().cast(pl.String).value_counts().rows())
    contracts = counts.pop("contract", 0)
    notes = [
        f"The day lies outside what the model has seen, in its input {name!r}."
        for name in counts
        if name != "previous day"
    ]
    notes += ["There is no recent day of quotes to anchor the model on."] * ("previous day" in counts)
    return notes + [f"{contracts:,} contracts lie further out than any that the model has seen."] * bool(contracts)


def is_unchanged(run: Run, dataset: Dataset) -> bool:
    return dataset.fingerprint(*date_range(run.record.spec.since, run.record.spec.until)) == run.record.fingerprint


def _test_part(run: Run, dataset: Dataset, days: pl.DataFrame) -> pl.DataFrame:
    held = days.filter(pl.col("test") > 0)
    if held.is_empty():
        raise DataError(
            f"Run {run.name} has no test part.",
            f"Score later days with --from {run.record.trained_until + dt.timedelta(days=1)}.",
        )
    if not is_unchanged(run, dataset):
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
