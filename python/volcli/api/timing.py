"""The timing illustration: the 30-day vol against a model of it."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.api.data import open_dataset
from volcli.api.result import FromData, origin, unlisted
from volcli.api.walkforward import walk
from volcli.core.checks import DateLike, date_range
from volcli.core.machine import thread_count
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.core.watch import UNWATCHED, Watch
from volcli.features.history import Past
from volcli.features.state import daily_shapes
from volcli.models.mlp.model import encode
from volcli.models.mlp.spec import TrainSpec
from volcli.store.runs import Run

CAVEAT = (
    "An illustration, not a track record: nobody can trade a constant 30-day vol, "
    "and it pays no spread and no time decay."
)


@dataclass(frozen=True)
class Timing(FromData):
    """Gains are in vol points."""

    caveat: str
    first: dt.date
    last: dt.date
    gain: float
    always_short: float
    hit_rate: float
    years: pl.DataFrame
    notes: list[str]
    table: pl.DataFrame = unlisted()


def timing(
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> Timing:
    """Long the 30-day at-the-money vol while it is below a model from before its year, and short while above."""
    dataset, threads = open_dataset(data, watch), thread_count(threads)
    past = Past(dataset)

    def vols(run: Run, start: dt.date, end: dt.date) -> pl.DataFrame:
        days = daily_shapes(past, start, end).join(
            dataset.days.select("date", "spot"), on="date", maintain_order="left"
        )
        near = (
            dataset.expiries(start, end)
            .sort((pl.col("tau") * DAYS_PER_YEAR - 30).abs(), maintain_order=True)
            .unique("date", keep="first")
        )
        forward = pl.col("spot") * (pl.col("forward") / pl.col("spot")) ** (30 / DAYS_PER_YEAR / pl.col("tau"))
        points = days.join(near.select("date", strike=forward), on="date", maintain_order="left").with_columns(
            tau=30 / DAYS_PER_YEAR
        )
        model = run.model()
        return points.select("date", market="atm_30", model=model.vols(encode(model.recipe, past, points, threads)))

    # Without history, which would teach the model any gap within days.
    spec = TrainSpec(features="state")
    years, _, notes = walk(past, spec, *date_range(first, last), vols, threads=threads, watch=watch, task="Timing")
    change = POINTS * pl.col("market").diff()
    # Opened a day after the signal: at once, it would also collect the noise in the quotes that gave the signal.
    table = pl.concat(years).with_columns(position=(pl.col("model") - pl.col("market")).sign().shift(2).fill_null(0))
    table = table.with_columns(
        gain=(pl.col("position") * change).fill_null(0), always_short=(-pl.col("position").abs() * change).fill_null(0)
    )
    measures = [
        pl.sum("gain", "always_short"),
        (pl.col("gain") > 0).filter(pl.col("position") != 0).mean().fill_null(0).alias("hit_rate"),
    ]
    return Timing(
        **origin(dataset),
        caveat=CAVEAT,
        first=table["date"][0],
        last=table["date"][-1],
        **table.select(measures).row(0, named=True),
        years=table.group_by(year=pl.col("date").dt.year())
        .agg(pl.len().alias("days"), *measures, long=(pl.col("position") > 0).mean())
        .sort("year"),
        notes=notes,
        table=table,
    )
