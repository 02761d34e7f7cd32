"""The timing illustration: long the 30-day vol while it is below a model of it, and short while above."""

import datetime as dt
from dataclasses import replace

import polars as pl

from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.features.shapes import daily_shapes
from volcli.models.mlp.inputs import encode
from volcli.models.mlp.model import InformedMlp
from volcli.models.mlp.plugin import Mlp
from volcli.models.mlp.recipe import TrainSpec
from volcli.training.retraining import Trainer
from volcli.training.trained import Trained
from volcli.training.walks import Walk, walk

_TAU = 30 / DAYS_PER_YEAR
MEASURES = [
    pl.sum("gain", "always_short"),
    (pl.col("gain") > 0).filter(pl.col("position") != 0).mean().fill_null(0).alias("hit_rate"),
]


def time_the_market(trainer: Trainer, expiries: pl.DataFrame, span: tuple[dt.date, dt.date]) -> Walk:
    """Each day's `market` and `model` vol, `position`, and `gain` beside that of being `always_short`."""
    history, spot = trainer.history, pl.col("spot")
    nearest = expiries.sort((pl.col("tau") - _TAU).abs(), maintain_order=True).unique("date", keep="first")
    forwards = nearest.select("date", "spot", strike=spot * (pl.col("forward") / spot) ** (_TAU / pl.col("tau")))

    def vols(trained: Trained, dates: pl.Series) -> pl.DataFrame:
        assert isinstance(trained.fitted, InformedMlp)
        network = trained.fitted.model
        days = daily_shapes(history, dates[0], dates[-1]).filter(pl.col("date").is_in(dates.implode()))
        points = days.join(forwards, on="date", maintain_order="left").with_columns(tau=_TAU)
        encoded = encode(network.recipe, history, points, trainer.threads)
        return points.select("date", market="atm_30", model=network.vols(encoded))

    # Without history, which would teach the model any gap within days.
    walked = walk(trainer, Mlp(TrainSpec(features="state")), span, vols, task="Timing")
    position, change = pl.col("position"), POINTS * pl.col("market").diff()
    # Opened a day after the signal: at once, it would also collect the noise in the quotes that gave the signal.
    table = walked.table.with_columns(position=(pl.col("model") - pl.col("market")).sign().shift(2).fill_null(0))
    table = table.with_columns(
        gain=(position * change).fill_null(0), always_short=(-position.abs() * change).fill_null(0)
    )
    return replace(walked, table=table)
