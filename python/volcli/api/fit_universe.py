"""`fit` for all the underlyings of a data set at once."""

import datetime as dt
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from volcli.analysis.universe import Market, skipped_notes
from volcli.api.result import FromData, unlisted
from volcli.core.checks import DateLike
from volcli.core.errors import FitError
from volcli.core.notes import Note, one_of_each_kind
from volcli.core.units import DAYS_PER_YEAR
from volcli.core.watch import Watch
from volcli.market.contradictions import contradiction_notes
from volcli.market.filters import Filters
from volcli.models.mixture import Mixture, fit_chains
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.training.trained import missing_input_notes

if TYPE_CHECKING:
    from volcli.api.fit import DayFit

_FROM_A_MONTH = (DAYS_PER_YEAR * pl.col("tau") / 30).log().abs()
_MEASURES = ["symbol", "quotes", "rmse", "inside_spread", "calendar", "butterfly", "contradicted", "inside_spread_all"]


@dataclass(frozen=True)
class UniverseFit(FromData):
    """The surfaces of many underlyings, with their errors in vol points."""

    date: dt.date
    """The trading day."""
    model: str
    """The model's name."""
    symbols: int
    """The number of underlyings that were fitted."""
    quotes: int
    """The number of quotes scored."""
    contradicted: int
    """The number of them that no surface free of arbitrage can pass through together with the rest."""
    rmse: float
    """The root mean square error over all their quotes."""
    median_rmse: float
    """The median of the underlyings' errors."""
    inside_spread: float | None
    """The share of the uncontradicted ones whose spread the surface passes through."""
    inside_spread_all: float | None
    """The share of all scored quotes whose spread the surface passes through."""
    fit_seconds: float
    """The time that fitting took."""
    arbitrage: dict[str, int]
    """The points of all their grids that allow a `calendar` or a `butterfly` arbitrage."""
    skipped: dict[str, str]
    """For each underlying that could not be fitted, the reason."""
    stale: dict[str, dt.date]
    """For each underlying whose quotes had ended by then, its last day."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""
    table: pl.DataFrame = unlisted()
    """A row for each underlying. `atm` is its vol at the expiry nearest 30 days, and `atm_error` how sure that is."""


def fit_mixtures(catalogue: Catalogue, when: DateLike, filters: Filters, threads: int, watch: Watch) -> UniverseFit:
    """The default fit of every underlying, in one call of the core."""
    watch.report("Reading the market")
    market = Market.at(catalogue, when, filters)
    chain = market.read_chain()
    watch.report("Fitting surfaces")
    start = time.perf_counter()
    fits = fit_chains(chain, threads)
    seconds = time.perf_counter() - start
    typical = fits.expiries.sort(_FROM_A_MONTH, "tau").unique("symbol", keep="first")
    table = fits.surfaces.select(_MEASURES).join(typical.select("symbol", "atm", "atm_error"), on="symbol")
    table = table.cast({"symbol": pl.String}).sort("symbol")
    if catalogue.settings.prices != "bid and ask":
        table = table.with_columns(inside_spread=None, inside_spread_all=None)
    unquoted = sorted(set(market.snapshots["symbol"]) - set(fits.surfaces["symbol"]))
    skipped = dict.fromkeys(unquoted, "No quote passes the filters.")
    skipped |= {symbol: f"The fit failed: {reason}." for symbol, reason in fits.failures.rows()}
    return _summed(catalogue, market, Mixture.name, table, seconds, skipped)


def fit_each(
    catalogue: Catalogue, when: DateLike, filters: Filters, fit: "Callable[[Dataset, DateLike], DayFit]", watch: Watch
) -> UniverseFit:
    """Any other fit of every underlying, one after another."""
    market, notes = Market.at(catalogue, when, filters), list[Note]()

    def measured(dataset: Dataset, moment: DateLike) -> dict[str, object]:
        found = fit(dataset, moment)
        notes.extend(missing_input_notes(found.surface))
        nearest = found.expiries.sort(_FROM_A_MONTH, "tau")
        row = {**vars(found), **vars(found.arbitrage), "atm": nearest["atm"][0], "atm_error": None}
        return {name: row[name] for name in (*_MEASURES, "atm", "atm_error", "model", "fit_seconds")}

    rows, skipped = market.each(measured, "Fitting surfaces", watch)
    table = pl.DataFrame(list(rows.values()), schema_overrides={"atm_error": pl.Float64}, infer_schema_length=None)
    model, seconds = table.select(pl.first("model"), pl.sum("fit_seconds")).row(0)
    summed = _summed(catalogue, market, model, table.drop("model", "fit_seconds"), seconds, skipped)
    return replace(summed, notes=[*one_of_each_kind(sorted(notes)), *summed.notes])


def _summed(
    catalogue: Catalogue,
    market: Market,
    model: str,
    table: pl.DataFrame,
    seconds: float,
    skipped: dict[str, str],
) -> UniverseFit:
    if table.is_empty():
        raise FitError(
            f"No underlying could be fitted on {market.date}. {next(iter(skipped.values()))}", "Try another day."
        )
    table = table.cast(dict.fromkeys(("inside_spread", "inside_spread_all"), pl.Float64))

    def mean(values: pl.Expr, weights: pl.Expr) -> pl.Expr:
        return ((values * weights).sum() / weights.filter(values.is_not_null()).sum()).fill_nan(None)

    quotes = pl.col("quotes")
    sums = table.select(
        pl.sum("quotes", "contradicted"),
        mean(pl.col("rmse") ** 2, quotes).sqrt(),
        mean(pl.col("inside_spread"), quotes - pl.col("contradicted")),
        mean(pl.col("inside_spread_all"), quotes),
        median_rmse=pl.median("rmse"),
    ).row(0, named=True)
    return UniverseFit(
        catalogue.name,
        catalogue.settings.simulated,
        date=market.date,
        model=model,
        symbols=len(table),
        **sums,
        fit_seconds=seconds,
        arbitrage=table.select(pl.sum("calendar", "butterfly")).row(0, named=True),
        skipped=skipped,
        stale=market.stale,
        notes=[*contradiction_notes(sums["contradicted"]), *skipped_notes(skipped), *market.notes],
        table=table,
    )
