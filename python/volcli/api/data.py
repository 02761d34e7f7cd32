"""Opening, listing, reading and removing data sets."""

import datetime as dt
from dataclasses import dataclass

import polars as pl

from volcli.api.data_import import make_demo
from volcli.api.result import FromData, origin, unlisted
from volcli.core.checks import DateLike, date_range, to_date
from volcli.core.errors import StoreError
from volcli.core.watch import UNWATCHED, Watch
from volcli.store import datasets as store
from volcli.store.datasets import DEMO, Dataset
from volcli.store.home import lock_for, locked

_EXPORTED_FIRST = ["date", "expiry", "strike", "right", "bid", "ask", "spot", "forward", "tau", "iv"]


@dataclass(frozen=True)
class Listing:
    default: str
    simulated: bool
    datasets: pl.DataFrame


@dataclass(frozen=True)
class Quotes(FromData):
    quotes: int
    table: pl.DataFrame = unlisted()


def dataset_name(name: str | None) -> str:
    """By default the last one imported, or else the demo."""
    return store.last_imported() if name is None else name.lower()


def _is_yet_to_be_made(name: str) -> bool:
    return name.lower() == DEMO and not store.exists(DEMO)


def require_dataset(name: str | None) -> None:
    """Refuses at once a name that `open_dataset` would refuse later."""
    if name is not None and not _is_yet_to_be_made(name):
        Dataset(name)


def open_dataset(name: str | None = None, watch: Watch = UNWATCHED) -> Dataset:
    """The demo is made on first use."""
    name = dataset_name(name)
    if _is_yet_to_be_made(name):
        with locked(lock_for("making-demo"), watch):
            if _is_yet_to_be_made(name):
                make_demo(watch=watch)
    return Dataset(name)


def resolve_day(dataset: Dataset, date: DateLike) -> dt.date:
    return dataset.dates()[-1] if date == "latest" else to_date(date)


def list_datasets() -> Listing:
    """Every stored data set. A damaged one is listed with its `problem`."""

    def row(name: str) -> dict[str, object]:
        try:
            dataset = Dataset(name)
            days, settings = dataset.counts(), dataset.settings
        except StoreError as error:
            return {"name": name, "problem": str(error)}
        about = {
            "symbol": settings.symbol,
            "simulated": settings.simulated,
            "iv": settings.iv,
            "filters": settings.filters.preset,
        }
        return {
            "name": name,
            **about,
            "first": days["date"][0],
            "last": days["date"][-1],
            "days": len(days),
            "quotes": days["kept"].sum(),
        }

    schema = {
        "name": str,
        "symbol": str,
        "simulated": bool,
        "iv": str,
        "filters": str,
        "first": dt.date,
        "last": dt.date,
        "days": int,
        "quotes": int,
        "problem": str,
    }
    table, default = pl.DataFrame([row(name) for name in store.names()], schema), store.last_imported()
    return Listing(default, default == DEMO or bool(table.filter(name=default)["simulated"].any()), table)


def quotes(
    data: str | None = None, *, first: DateLike | None = None, last: DateLike | None = None, watch: Watch = UNWATCHED
) -> Quotes:
    """The kept quotes, with their forwards and vols. Simulated ones are marked, and so stay that if imported again."""
    dataset = open_dataset(data, watch)
    table = dataset.read(*dataset.span(*date_range(first, last)))
    table = table.with_columns(simulated=True) if dataset.simulated else table
    return Quotes(
        **origin(dataset), quotes=len(table), table=table.select(*_EXPORTED_FIRST, pl.exclude(_EXPORTED_FIRST))
    )


def remove_dataset(name: str) -> None:
    """Deletes a data set. Its runs stay, and can be scored on another."""
    store.remove(name)
