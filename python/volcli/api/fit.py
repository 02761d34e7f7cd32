"""One day's surface."""

import datetime as dt
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.arbitrage import MarketArbitrage, Violations, check_market, check_surface
from volcli.analysis.hiding import HIDING, visible_quotes
from volcli.analysis.metrics import MAE, RMSE, Errors
from volcli.api.data import open_dataset
from volcli.api.models import LEARNERS, MODELS, history_for, options_for
from volcli.api.result import FromData, origin, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, one_of
from volcli.core.errors import UsageError
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface, with_model_vols
from volcli.models.interface import Model, ModelOptions, failed
from volcli.store.datasets import Dataset

INSIDE = (
    pl.col("model_iv").is_between("iv_bid", "iv_ask").filter(pl.col("ask").is_not_null()).mean().alias("inside_spread")
)
_COLUMNS = [
    "date", "expiry", "strike", "right", "bid", "ask", "spot", "forward", "tau", "iv", "iv_bid", "iv_ask", "model_iv",
    "scored",
]  # fmt: skip


@dataclass(frozen=True)
class DayFit(FromData):
    date: dt.date
    model: str
    hide: str
    spot: float
    quotes: int
    """Those scored: all of them, or the hidden ones."""
    rmse: float
    mae: float
    inside_spread: float | None
    fit_seconds: float
    parameters: dict[str, Any]
    arbitrage: Violations
    market_arbitrage: MarketArbitrage
    expiries: pl.DataFrame
    notes: list[str]
    table: pl.DataFrame = unlisted()
    day: Snapshot = unlisted()
    surface: Surface = unlisted()
    """`surface.iv(k, tau)` gives the vol anywhere, with `k` = ln(strike / `day.carry.forward(tau)`)."""


def open_day(dataset: Dataset, date: DateLike) -> Snapshot:
    return dataset.snapshot(date)


def fit_notes(surface: Surface, market: MarketArbitrage) -> list[str]:
    return [*surface.notes] + [
        f"The market itself has a calendar arbitrage: {far} is cheaper at the money than {near}."
        for near, far in market.calendar_pairs
    ]


def model_for(
    dataset: Dataset, date: dt.date, name: str, options: ModelOptions | None, threads: int | None, watch: Watch
) -> Model:
    trainer = MODELS[one_of("model", name, MODELS)]
    return trainer(history_for(dataset, date, date), options_for([name.lower()], options), thread_count(threads), watch)


def calibrated(model: Model, name: str, day: Snapshot, hide: str, seed: int) -> tuple[Surface, pl.DataFrame, float]:
    """The surface, every quote with `model_iv` and whether it is `scored`, and the seconds that the fit took."""
    visible = visible_quotes(day, hide, seed)
    shown, start = day.showing(visible), time.perf_counter()
    surface = model.calibrate(shown)
    seconds = time.perf_counter() - start
    table = with_model_vols(day, surface).with_columns(scored=visible if hide == "none" else ~visible)
    if not table["model_iv"].is_finite().all():
        raise failed(name, day, "its surface has no vol at some quotes")
    return surface, table, seconds


def fit_day(dataset: Dataset, day: Snapshot, model: Model, name: str, hide: str = "none", seed: int = 0) -> DayFit:
    surface, table, seconds = calibrated(model, name, day, hide, seed)
    scored, market = table.filter("scored"), check_market(day)
    if scored.is_empty():
        raise UsageError(
            f"--hide {hide} leaves nothing to score on {day.date}.", "Hide fewer quotes, or choose a fuller day."
        )
    errors = Errors.of(scored)
    expiries = scored.group_by("expiry", "tau", maintain_order=True).agg(
        pl.first("forward"), pl.len().alias("quotes"), RMSE, MAE, INSIDE
    )
    taus = expiries["tau"].to_numpy()
    return DayFit(
        **origin(dataset),
        date=day.date,
        model=name,
        hide=hide,
        spot=day.spot,
        quotes=errors.quotes,
        rmse=errors.rmse,
        mae=errors.mae,
        inside_spread=scored.select(INSIDE).item(),
        fit_seconds=seconds,
        parameters=surface.parameters,
        arbitrage=check_surface(surface, day),
        market_arbitrage=market,
        expiries=expiries.with_columns(atm=surface.iv(np.zeros(len(taus)), taus)),
        notes=fit_notes(surface, market),
        table=table.select(_COLUMNS),
        day=day,
        surface=surface,
    )


def fit(
    date: DateLike,
    model: str = defaults.MODEL,
    options: ModelOptions | None = None,
    *,
    hide: str = defaults.FIT_HIDE,
    data: str | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> DayFit:
    """Fits a day's surface, and checks it and the market for arbitrage.

    A model that learns does so from earlier days.
    """
    model, hide, dataset = one_of("model", model, MODELS), one_of("hide", hide, HIDING), open_dataset(data, watch)
    day = open_day(dataset if model in LEARNERS else dataset.through(dataset.filters.every_sound_quote()), date)
    trained = model_for(dataset, day.date, model, options, threads, watch)
    return fit_day(dataset, day, trained, model, hide, options.seed if options else 0)
