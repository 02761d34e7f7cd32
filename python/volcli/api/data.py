"""Opening, listing, reading, refiltering and removing data sets."""

import datetime as dt
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import polars as pl

from volcli.api.result import FromData, Result, unlisted
from volcli.core.checks import DateLike, date_range
from volcli.core.errors import DataError, StoreError
from volcli.core.watch import UNWATCHED, Watch
from volcli.market.filters import FilterOptions, Filters
from volcli.market.quotes import ALL_COLUMNS, IS_USABLE
from volcli.store import catalogue as store
from volcli.store.catalogue import DEMO, DEMO_STOCKS, DEMOS, Catalogue, open_catalogue, sole_symbol
from volcli.store.datasets import Dataset
from volcli.store.home import lock_for, locked
from volcli.store.universe import Universe

if TYPE_CHECKING:
    from volcli.store.run_record import Record

_EXPORTED_FIRST = ["date", "expiry", "strike", "right", "bid", "ask", "spot", "forward", "tau", "iv"]
_LISTED = {
    "name": str,
    "symbol": str,
    "symbols": int,
    "simulated": bool,
    "iv": str,
    "filters": str,
    "first": dt.date,
    "last": dt.date,
    "days": int,
    "quotes": int,
    "problem": str,
}


@dataclass(frozen=True)
class Listing(Result):
    """The stored data sets."""

    default: str
    """The data set that is used when none is named."""
    simulated: bool
    """Whether the default one is simulated."""
    datasets: pl.DataFrame
    """A row for each data set."""


@dataclass(frozen=True)
class Quotes(FromData):
    """The kept quotes of a data set."""

    quotes: int
    """The number of quotes."""
    table: pl.DataFrame = unlisted()
    """Each quote's `symbol`, `date`, `expiry`, `root`, `strike`, `right`, `bid`, `ask`, `mid`, `spot`, `forward`,
    `tau`, `rate`, `iv`, `iv_bid`, `iv_ask`, `volume`, `open_interest` and `multiplier`.
    """


@dataclass(frozen=True)
class Filtered(FromData):
    """A data set's filters, and the number of quotes that pass them."""

    filters: Filters
    """The filters now in force."""
    kept: int
    """The number of quotes that pass them."""


def dataset_name(name: str | None) -> str:
    """The name given, or else that of the last data set imported, or else the demo's."""
    return store.last_imported() if name is None else name.lower()


def _is_yet_to_be_made(name: str) -> bool:
    return name.lower() in DEMOS and not store.exists(name)


def require_dataset(name: str | None, symbol: str | None) -> None:
    """Refuses at once a name or a symbol that `open_dataset` would refuse later."""
    if (name or symbol) and not _is_yet_to_be_made(dataset_name(name)):
        catalogue = open_catalogue(dataset_name(name))
        if symbol:
            catalogue.underlying(symbol)


def open_whole(name: str | None = None, watch: Watch = UNWATCHED) -> Catalogue:
    """A data set with all its underlyings. The demo is made on first use."""
    name = dataset_name(name)
    if _is_yet_to_be_made(name):
        from volcli.api.data_import import make_demo

        with locked(lock_for("making-demo"), watch):
            if _is_yet_to_be_made(name):
                make_demo(stocks=name == DEMO_STOCKS, watch=watch)
    return open_catalogue(name)


def open_dataset(
    name: str | None = None,
    watch: Watch = UNWATCHED,
    *,
    symbol: str | None = None,
    filters: FilterOptions | None = None,
) -> Dataset:
    """One underlying of a data set, through the data set's filters with any changes. One alone needs no `symbol`."""
    catalogue = open_whole(name, watch)
    return Dataset(catalogue, symbol, catalogue.filters_with(filters))


def open_for_run(
    record: "Record", name: str | None, watch: Watch, symbol: str | None = None, filters: FilterOptions | None = None
) -> Dataset:
    """The underlying that a run is used on: by default its own, through the filters that it was trained with."""
    catalogue = open_whole(name or record.dataset, watch)
    if symbol is None and record.symbol in catalogue.venues:
        symbol = record.symbol
    own = record.filters if catalogue.name == record.dataset else None
    return Dataset(catalogue, symbol, (filters or FilterOptions()).applied_to(own or catalogue.settings.filters))


def resolve_day(dataset: Dataset, date: DateLike) -> dt.date:
    """The trading day that a date, or `latest`, means."""
    return dataset.dates()[-1] if date == "latest" and dataset.dates() else dataset.find(date)["date"][0]


def list_datasets() -> Listing:
    """Every stored data set. A damaged one is listed with its `problem`."""

    def row(name: str) -> dict[str, object]:
        try:
            catalogue = open_catalogue(name)
            usable, settings = catalogue.snapshots().filter(IS_USABLE), catalogue.settings
            symbols = list(catalogue.venues)
        except StoreError as error:
            return {"name": name, "problem": str(error)}
        return {
            "name": name,
            "symbol": sole_symbol(symbols),
            "symbols": len(symbols),
            "simulated": settings.simulated,
            "iv": settings.iv,
            "filters": settings.filters.preset,
            "first": usable["date"].min(),
            "last": usable["date"].max(),
            "days": usable["date"].n_unique(),
            "quotes": usable["kept"].cast(pl.Int64).sum(),
        }

    table, default = pl.DataFrame([row(name) for name in store.names()], _LISTED), store.last_imported()
    return Listing(default, default == DEMO or bool(table.filter(name=default)["simulated"].any()), table)


def quotes(
    data: str | None = None,
    *,
    first: DateLike | None = None,
    last: DateLike | None = None,
    symbol: str | None = None,
    filters: FilterOptions | None = None,
    watch: Watch = UNWATCHED,
) -> Quotes:
    """The kept quotes of each day's close, with their forwards and vols, for one underlying or for all.

    Simulated ones are marked, and so stay that if imported again.
    """
    catalogue, columns = open_whole(data, watch), [*ALL_COLUMNS, "symbol"]
    wanted = catalogue.filters_with(filters)
    if catalogue.covers_several(symbol):
        universe = Universe(catalogue, wanted)
        table = universe.kept_quotes(universe.closing(*date_range(first, last)), columns)
        if table.is_empty():
            raise DataError(f"Data set {catalogue.name!r} has no quotes in that range.", "See `dataset_info()`.")
    else:
        dataset = Dataset(catalogue, symbol, wanted)
        table = dataset.read(*dataset.span(*date_range(first, last)), columns=columns)
    table = table.select(*_EXPORTED_FIRST, pl.exclude(_EXPORTED_FIRST))
    if catalogue.settings.simulated:
        table = table.with_columns(simulated=True)
    return Quotes(catalogue.name, catalogue.settings.simulated, quotes=len(table), table=table)


def set_filters(data: str | None, filters: FilterOptions, *, watch: Watch = UNWATCHED) -> Filtered:
    """Changes the filters through which a data set is read by default. No quote is lost, and no file is read again."""
    from volcli.store.transaction import changing

    name = open_whole(data, watch).name
    with changing(name, watch) as change:
        stored = open_catalogue(name)  # It may have been removed while this waited for the lock.
        wanted = filters.applied_to(stored.settings.filters)
        if wanted != stored.settings.filters:
            change.imported_at, change.parts = stored.imported_at, []
            for part in stored.snapshots().partition_by("part"):
                watch.report("Filtering quotes", len(change.parts), len(stored.parts))
                contents = stored.contents(part).refiltered(wanted, is_grid=stored.settings.is_grid)
                change.parts.append(change.write_part(contents))
            change.commit(replace(stored.settings, filters=wanted), stored.underlyings.drop("venue"), stored.venues)
    kept = open_catalogue(name).snapshots()["kept"].cast(pl.Int64).sum()
    return Filtered(name, stored.settings.simulated, wanted, int(kept))


def remove_dataset(name: str) -> None:
    """Deletes a data set. Its runs stay, and can be scored on another."""
    store.remove(name)
