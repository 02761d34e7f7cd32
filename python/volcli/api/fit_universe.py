"""`fit` for all the underlyings of a data set at once."""

import datetime as dt
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import polars as pl

from volcli.api.result import FromData, unlisted
from volcli.api.universe import Market, each_underlying, skipped_notes
from volcli.core.checks import DateLike
from volcli.core.errors import FitError
from volcli.core.notes import Note
from volcli.core.units import DAYS_PER_YEAR
from volcli.core.watch import Watch
from volcli.market.contradictions import contradiction_notes, is_contradicted
from volcli.market.filters import Filters
from volcli.models.mixture import fit_chains
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset

if TYPE_CHECKING:
    from volcli.api.fit import DayFit

_FROM_A_MONTH = (DAYS_PER_YEAR * pl.col("tau") / 30).log().abs()
_MEASURES = ["symbol", "quotes", "rmse", "inside_spread", "calendar", "butterfly"]


@dataclass(frozen=True)
class UniverseFit(FromData):
    """The surfaces of many underlyings, with their errors in vol points."""

    date: dt.date
    model: str
    symbols: int
    """The number of underlyings that were fitted."""
    quotes: int
    contradicted: int
    """The number of quotes left out of the fits, as other strikes contradict them."""
    rmse: float
    """The error over all their quotes, and `median_rmse` that of the typical underlying."""
    median_rmse: float
    inside_spread: float | None
    fit_seconds: float
    arbitrage: dict[str, int]
    """The points of all their grids that allow a `calendar` or a `butterfly` arbitrage."""
    skipped: dict[str, str]
    """For each underlying that could not be fitted, the reason."""
    stale: dict[str, dt.date]
    """For each underlying whose quotes had ended by then, its last day."""
    notes: list[Note]
    table: pl.DataFrame = unlisted()
    """A row for each underlying. `atm` is its vol at the expiry nearest 30 days, and `atm_error` how sure that is."""


def fit_mixtures(catalogue: Catalogue, when: DateLike, filters: Filters, threads: int, watch: Watch) -> UniverseFit:
    """The default fit of every underlying, in one call of the core."""
    watch.report("Reading the market")
    market = Market.at(catalogue, when, filters)
    chain = market.read_chain()
    marks = is_contradicted(chain)
    contradicted, chain = int((marks & (chain["status"] == "kept")).sum()), chain.filter(~marks)
    watch.report("Fitting surfaces")
    start = time.perf_counter()
    fits = fit_chains(chain, threads)
    seconds = time.perf_counter() - start
    typical = fits.expiries.sort(_FROM_A_MONTH, "tau").unique("symbol", keep="first")
    table = fits.underlyings.select(_MEASURES).join(typical.select("symbol", "atm", "atm_error"), on="symbol")
    table = table.cast({"symbol": pl.String}).sort("symbol")
    if catalogue.settings.prices != "bid and ask":
        table = table.with_columns(inside_spread=pl.lit(None, pl.Float64))
    unquoted = sorted(set(market.snapshots["symbol"]) - set(chain.filter(status="kept")["symbol"].unique()))
    skipped = dict.fromkeys(unquoted, "No quote passes the filters and agrees with the others.")
    skipped |= {symbol: f"The fit failed: {reason}." for symbol, reason in fits.failures.rows()}
    return _summed(catalogue, market, "mixture", table, seconds, skipped, contradicted)


def fit_each(
    catalogue: Catalogue, when: DateLike, filters: Filters, fit: "Callable[[Dataset, DateLike], DayFit]", watch: Watch
) -> UniverseFit:
    """Any other fit of every underlying, one after another."""
    market = Market.at(catalogue, when, filters)
    moments = dict(market.snapshots["symbol", "time"].rows())

    def measured(dataset: Dataset) -> dict[str, object] | None:
        if dataset.symbol not in moments:
            return None
        found = fit(dataset, moments[dataset.symbol])
        nearest = found.expiries.sort(_FROM_A_MONTH, "tau")
        row = {**vars(found), **vars(found.arbitrage), "atm": nearest["atm"][0], "atm_error": None}
        return {name: row[name] for name in (*_MEASURES, "atm", "atm_error", "model", "fit_seconds", "contradicted")}

    rows, skipped = each_underlying(catalogue, None, measured, "Fitting surfaces", watch)
    table = pl.DataFrame(
        list(filter(None, rows.values())), schema_overrides={"atm_error": pl.Float64}, infer_schema_length=None
    )
    if table.is_empty():
        return _summed(catalogue, market, "", table, 0.0, skipped, 0)
    model, seconds, contradicted = table.select(pl.first("model"), pl.sum("fit_seconds", "contradicted")).row(0)
    table = table.drop("model", "fit_seconds", "contradicted")
    return _summed(catalogue, market, model, table, seconds, skipped, contradicted)


def _summed(
    catalogue: Catalogue,
    market: Market,
    model: str,
    table: pl.DataFrame,
    seconds: float,
    skipped: dict[str, str],
    contradicted: int,
) -> UniverseFit:
    if table.is_empty():
        raise FitError(
            f"No underlying could be fitted on {market.date}. {next(iter(skipped.values()))}", "Try another day."
        )
    quotes, inside = pl.col("quotes"), pl.col("inside_spread").cast(pl.Float64)
    sums = table.select(
        quotes.sum(),
        ((pl.col("rmse") ** 2 * quotes).sum() / quotes.sum()).sqrt(),
        ((inside * quotes).sum() / quotes.filter(inside.is_not_null()).sum()).fill_nan(None),
        median_rmse=pl.median("rmse"),
    )
    return UniverseFit(
        catalogue.name,
        catalogue.settings.simulated,
        date=market.date,
        model=model,
        symbols=len(table),
        **sums.row(0, named=True),
        contradicted=contradicted,
        fit_seconds=seconds,
        arbitrage=table.select(pl.sum("calendar", "butterfly")).row(0, named=True),
        skipped=skipped,
        stale=market.stale,
        notes=[*contradiction_notes(contradicted), *skipped_notes(skipped), *market.notes],
        table=table,
    )
