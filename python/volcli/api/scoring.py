"""A model's vols beside quotes, and what to know before trusting them."""

import polars as pl

from volcli.core.watch import Watch
from volcli.features.history import Past
from volcli.models.mlp.model import Mlp
from volcli.store.datasets import Dataset
from volcli.store.runs import Run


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
    if not record.is_of_the_market(dataset):
        source = "simulated data" if record.simulated else record.symbol or "another underlying"
        return [f"The run was trained on {source}, in data set {record.dataset!r}."]
    if dataset.name == record.dataset and not record.is_unchanged(dataset):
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
