"""`fit`: one day's surface."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.arbitrage import MarketArbitrage, Violations, check_market, check_surface
from volcli.analysis.hiding import AT_RANDOM, HIDING, calibrated
from volcli.api.data import open_whole
from volcli.api.fit_universe import UniverseFit, fit_each, fit_mixtures
from volcli.api.result import FromSnapshot, snapshot_fields, unlisted
from volcli.core import defaults
from volcli.core.checks import DateLike, one_of
from volcli.core.errors import UsageError
from volcli.core.machine import thread_count
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.filters import FilterOptions
from volcli.market.quotes import checked_root
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface
from volcli.models.mixture import SCORES, Mixture, contradicted_quotes
from volcli.models.protocol import ModelLike, ModelOptions
from volcli.models.registry import models_for
from volcli.store.datasets import Dataset
from volcli.training.retraining import day_and_model
from volcli.training.trained import Trained
from volcli.training.vol_errors import MAE

_COLUMNS = [
    "date", "expiry", "strike", "right", "bid", "ask", "spot", "forward", "tau", "iv", "iv_bid", "iv_ask", "model_iv",
    "scored", "root", "symbol", "contradicted",
]  # fmt: skip


@dataclass(frozen=True)
class DayFit(FromSnapshot):
    """A day's surface, with its errors in vol points and its arbitrage."""

    hide: str
    """The quotes that were hidden from the fit and scored: `none`, `half`, `expiry` or `nine`."""
    spot: float
    """The underlying's price."""
    quotes: int
    """The number of quotes scored: all of them, or the hidden ones."""
    contradicted: int
    """The number of them that no surface free of arbitrage can pass through together with the rest."""
    rmse: float
    """The root mean square error."""
    mae: float
    """The mean absolute error."""
    inside_spread: float | None
    """The share of the uncontradicted ones whose spread the surface passes through."""
    inside_spread_all: float | None
    """The share of all scored quotes whose spread the surface passes through."""
    fit_seconds: float
    """The time that fitting took."""
    parameters: dict[str, Any]
    """What the model found."""
    arbitrage: Violations
    """The calendar and butterfly arbitrage in the surface."""
    market_arbitrage: MarketArbitrage
    """The arbitrage in the quotes themselves."""
    expiries: pl.DataFrame
    """Each expiry's forward, errors and `atm` vol."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    table: pl.DataFrame = unlisted()
    """Each quote, with its own `iv`, the fitted `model_iv`, and whether it was `scored` and is `contradicted`."""
    day: Snapshot = unlisted()
    """The snapshot that was fitted."""
    surface: Surface = unlisted()
    """The surface, which gives the vols, prices and Greeks of any contracts."""


def fit_notes(surface: Surface, market: MarketArbitrage) -> list[Note]:
    """The model's notes on its fit, and those on the market's own calendar arbitrage."""
    notes = [note if isinstance(note, Note) else Note(note) for note in surface.notes]
    for near, far in market.calendar_pairs:
        words = f"The market itself has a calendar arbitrage: {far} is cheaper at the money than {near}."
        notes.append(Note(words, "calendar arbitrage", near=near, far=far))
    return notes


def with_skew(expiries: pl.DataFrame, surface: Surface) -> pl.DataFrame:
    """Some of a fit's `expiries` with their `days`, and the 25-delta risk reversal (`skew`) and `butterfly`."""
    taus = expiries["tau"].to_numpy()
    put, call = surface.iv_at_delta(np.array([[-0.25], [0.25]]), taus)
    butterfly = (put + call) / 2 - expiries["atm"].to_numpy()
    return expiries.with_columns(days=DAYS_PER_YEAR * taus, skew=call - put, butterfly=butterfly)


def fit_day(dataset: Dataset, day: Snapshot, model: Trained, hide: str = "none", seed: int = 0) -> DayFit:
    """A trained model's fit of a snapshot."""
    surface, table, seconds = calibrated(model, day, hide, seed)
    table = table.with_columns(contradicted=contradicted_quotes(day))
    # A mid alone has no spread to be inside.
    sides = {name: pl.when(pl.col("ask").is_not_null()).then(name) for name in ("iv_bid", "iv_ask")}
    scored, market = table.filter("scored").with_columns(**sides), check_market(day)
    if scored.is_empty():
        raise UsageError(
            f"`hide={hide!r}` leaves nothing to score on {day.date}.", "Hide fewer quotes, or choose a fuller day."
        )
    expiries = scored.group_by("expiry", "root", "tau", maintain_order=True).agg(pl.first("forward"), MAE, **SCORES)
    taus = expiries["tau"].to_numpy()
    return DayFit(
        **snapshot_fields(dataset, day, model),
        hide=hide,
        spot=day.spot,
        **scored.select(MAE, **SCORES).row(0, named=True),
        fit_seconds=seconds,
        parameters=surface.parameters,
        arbitrage=check_surface(surface, day),
        market_arbitrage=market,
        expiries=expiries.with_columns(atm=surface.iv(np.zeros(len(taus)), taus)),
        notes=fit_notes(surface, market) + day.carry.notes(),
        table=table.select(_COLUMNS),
        day=day,
        surface=surface,
    )


def fit(
    date: DateLike,
    model: ModelLike = defaults.MODEL,
    options: ModelOptions | None = None,
    *,
    hide: str = defaults.FIT_HIDE,
    root: str | None = None,
    data: str | None = None,
    symbol: str | None = None,
    min_days: int | None = None,
    max_days: int | None = None,
    threads: int | None = None,
    watch: Watch = UNWATCHED,
) -> DayFit | UniverseFit:
    """Fits a snapshot's surface, and checks it and the market for arbitrage. Without a `symbol`, it fits them all.

    A model that learns does so from earlier days. All roots are fitted together, unless `root` names one.
    """
    hide, catalogue = one_of("hide", hide, HIDING), open_whole(data, watch)
    days = FilterOptions(min_days=min_days, max_days=max_days)

    def fit_one(dataset: Dataset, when: DateLike) -> DayFit:
        day, trained = day_and_model(
            dataset,
            when,
            model,
            options,
            threads,
            watch.quietly() if several else watch,
            days,
            job_draws=hide in AT_RANDOM,
        )
        if root:
            day = day.showing((day.quotes["root"] == checked_root(root, day.quotes["root"])).to_numpy())
        found = fit_day(dataset, day, trained, hide, options.seed if options else 0)
        return replace(found, notes=[*dataset.stale_notes(when), *found.notes])

    if not (several := catalogue.covers_several(symbol)):
        return fit_one(Dataset(catalogue, symbol), date)
    if root:
        raise UsageError("`root` is a series of one underlying.", "Give its `symbol` too.")
    filters = days.applied_to(catalogue.settings.filters.every_sound_quote())
    [chosen] = models_for([model], options, thread_count(threads), watch, job_draws=hide in AT_RANDOM)
    if isinstance(chosen, Mixture) and hide == "none":
        return fit_mixtures(catalogue, date, filters, thread_count(threads), watch)
    return fit_each(catalogue, date, filters, fit_one, watch)
