"""The timing illustration: long the 30-day vol while it is below a model of it, and short while above."""

import datetime as dt
from dataclasses import replace

import numpy as np
import polars as pl

from volcli.analysis.figures.columns import unnested
from volcli.analysis.figures.table import Figures
from volcli.analysis.figures.tenors import with_tenors
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.models.mlp.inputs import encode
from volcli.models.mlp.model import InformedMlp
from volcli.models.mlp.plugin import Mlp
from volcli.models.mlp.recipe import TrainSpec
from volcli.store.datasets import Dataset
from volcli.training.retraining import Trainer
from volcli.training.trained import Trained
from volcli.training.walks import Walk, walk

_TAU = 30 / DAYS_PER_YEAR
MEASURES = [
    pl.sum("gain", "always_short"),
    (pl.col("gain") > 0).filter(pl.col("position") != 0).mean().fill_null(0).alias("hit_rate"),
]


def time_the_market(trainer: Trainer, dataset: Dataset, span: tuple[dt.date, dt.date]) -> Walk:
    """Each day's `market` and `model` vol, `position`, and `gain` beside that of being `always_short`."""
    market = _market_vols(trainer, dataset, span)

    def vols(trained: Trained, dates: pl.Series) -> pl.DataFrame:
        assert isinstance(trained.fitted, InformedMlp)
        network, days = trained.fitted.model, market.filter(pl.col("date").is_in(dates.implode()))
        encoded = encode(network.recipe, trainer.history, days.with_columns(tau=_TAU), trainer.threads)
        return days.select("date", "market", model=network.vols(encoded))

    # Without history, which would teach the model any gap within days.
    walked = walk(trainer, Mlp(TrainSpec(features="state")), span, vols, task="Timing")
    position, change = pl.col("position"), POINTS * pl.col("market").diff()
    # Opened a day after the signal: at once, it would also collect the noise in the quotes that gave the signal.
    table = walked.table.with_columns(position=(pl.col("model") - pl.col("market")).sign().shift(2).fill_null(0))
    table = table.with_columns(
        gain=(position * change).fill_null(0), always_short=(-position.abs() * change).fill_null(0)
    )
    return replace(walked, table=table)


def _market_vols(trainer: Trainer, dataset: Dataset, span: tuple[dt.date, dt.date]) -> pl.DataFrame:
    """Each day's `spot`, its 30-day forward as `strike`, and the `market`'s vol there, as `correlate` reads it."""
    symbol, days = dataset.symbol or "", dataset.span(*span)
    figures = Figures(dataset.catalogue, symbol, trainer.threads, trainer.watch, days, with_events=False)
    rows = figures.rows(pl.col("is_close") & pl.col("date").is_between(*span), [*SNAPSHOT_KEY, "spot", "smiles"])
    rows = with_tenors(rows, unnested(rows, "smiles"), {"market": ("atm", 30)}, strict=False).drop_nulls("market")
    carries = dataset.carries(*span)
    return rows.select("date", "spot", "market", strike=np.array([carries[day].forward(_TAU) for day in rows["date"]]))
