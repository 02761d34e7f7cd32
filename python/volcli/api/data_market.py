"""Loading market series."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from volcli.api.result import Result
from volcli.core.checks import as_names, one_of, within
from volcli.core.errors import DataError, UsageError
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.files.dates import DATE_ORDERS
from volcli.ingest.files.sources import Source
from volcli.ingest.series import read_series
from volcli.market.series import PUBLICATIONS
from volcli.models.built_in import MODELS
from volcli.models.mlp.classic import CLASSIC_SERIES
from volcli.store.home import checked_name, scratch_folder
from volcli.store.series import check_same_series, load_series, update_series


@dataclass(frozen=True)
class MarketSeries(Result):
    """The market series that are loaded."""

    simulated: bool
    """Always false."""
    series: pl.DataFrame
    """The `name`, the `first` and `last` date, and the count of `values` of each."""
    missing: list[str]
    """What the classic recipe's 13 state series still lack."""
    notes: list[Note]
    """What was assumed, and what the reader should know."""


def market_series() -> MarketSeries:
    """The series that are loaded, and their dates."""
    table = load_series().group_by(name="series").agg(first=pl.min("date"), last=pl.max("date"), values=pl.len())
    order = pl.col("name").replace_strict(
        {name: rank for rank, name in enumerate(PUBLICATIONS)}, default=len(PUBLICATIONS)
    )
    return MarketSeries(
        False, table.sort(order, "name"), [name for name in CLASSIC_SERIES if name not in table["name"]], []
    )


def load_market(
    source: Source,
    *,
    name: str | None = None,
    lag: int | None = None,
    date_order: str | None = None,
    remove: Sequence[str] = (),
    watch: Watch = UNWATCHED,
) -> MarketSeries:
    """Reads the publishers' files, or with `name` a date,value file or frame, which joins that series or adds one.

    `lag` is the business days from a value's date to its publication, if not the series' usual one.
    The series in `remove` are forgotten in the same write, and so stay if the reading fails.
    """
    name = name and checked_name("series", name)
    if name and any(name in kind.input_names for kind in MODELS.values()):
        raise UsageError(f"{name!r} is the name of one of the models' own inputs.", "Give the series another name.")
    within("lag", lag or 0, 0, 250)
    date_order = date_order and one_of("date_order", date_order, DATE_ORDERS)
    forgotten = _loaded(remove)
    notes: list[Note] = []
    with scratch_folder() as scratch:
        added = read_series(source, scratch, notes, name, lag, date_order, watch)
    check_same_series(pl.concat(added).filter(~pl.col("series").is_in(forgotten)))
    update_series(added, forgotten, watch)
    return replace(market_series(), notes=notes)


def remove_series(names: Sequence[str]) -> MarketSeries:
    """Forgets market series."""
    update_series([], _loaded(names), UNWATCHED)
    return market_series()


def _loaded(names: Sequence[str]) -> list[str]:
    """The names as they are stored. One that is not stored is refused."""
    names = [name.lower() for name in as_names(names)]
    if unknown := sorted(set(names) - set(load_series()["series"])):
        raise DataError(f"There is no series {unknown[0]!r}.", "See `market_series()`.")
    return names
