"""What the commands share when they cover all the underlyings of a data set."""

import datetime as dt
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl

from volcli.core.checks import DateLike
from volcli.core.errors import DataError, FitError, VolcliError
from volcli.core.notes import Note
from volcli.core.watch import Watch
from volcli.market.filters import Filters
from volcli.market.snapshot import CHAIN_COLUMNS
from volcli.store.catalogue import Catalogue
from volcli.store.datasets import Dataset
from volcli.store.universe import Universe

Key = TypeVar("Key")
Result = TypeVar("Result")
_CARRY = ["implied_spot", "is_american", "on_futures"]
_UNREAD = ("date", "time", "expiry", "volume", "open_interest", "multiplier")
_FITTED = [*(name for name in CHAIN_COLUMNS if name not in _UNREAD), *_CARRY]


@dataclass(frozen=True)
class Market:
    """One snapshot of each underlying that has one at some moment."""

    universe: Universe
    snapshots: pl.DataFrame

    @classmethod
    def at(cls, catalogue: Catalogue, when: DateLike, filters: Filters | None = None) -> "Market":
        """The snapshots of a day, of a day and time, or the `latest`."""
        universe = Universe(catalogue, filters)
        return cls(universe, universe.at(when))

    @property
    def date(self) -> dt.date:
        """The last of the snapshots' days."""
        date: dt.date = self.snapshots.select(pl.max("date")).item()
        return date

    @property
    def stale(self) -> dict[str, dt.date]:
        """For each underlying whose quotes had ended by then, its last day."""
        is_quoted = pl.col("symbol").is_in(self.snapshots["symbol"].implode())
        ended = self.universe.catalogue.underlyings.filter(pl.col("last") < self.date, ~is_quoted)
        return dict(ended["symbol", "last"].rows())

    @property
    def notes(self) -> list[Note]:
        """A note on the stale underlyings, if there are any."""
        if not (stale := self.stale):
            return []
        symbol, last = max(stale.items(), key=lambda item: item[1])
        words = f"Left out as stale: {_among(symbol, len(stale))}, last quoted on {last}."
        return [Note(words, "stale underlyings", count=len(stale))]

    def each(
        self, job: Callable[[Dataset, DateLike], Result], task: str, watch: Watch
    ) -> tuple[dict[str, Result], dict[str, str]]:
        """The job's result for each underlying at the moment of its snapshot, and the cause wherever it fails."""
        moments = dict(self.snapshots.sort("symbol")["symbol", "time"].rows())

        def at_its_moment(dataset: Dataset) -> Result:
            return job(dataset, moments[dataset.symbol])

        return each_underlying(self.universe.catalogue, None, at_its_moment, task, watch, list(moments))

    def read_chain(self) -> pl.DataFrame:
        """Every quote with its `status`, in no order, and with what its snapshot says of carry."""
        universe, carries = self.universe, self.snapshots.select("symbol", *_CARRY)
        contents, parts = universe.catalogue.contents(self.snapshots), []
        for stored in (contents.kept, contents.rest):
            packed = replace(stored, expiries=stored.expiries.join(carries, on="symbol", maintain_order="left"))
            parts.append(packed.with_verdicts(universe.filters, is_grid=universe.settings.is_grid, columns=_FITTED))
        return pl.concat(parts)


def each_underlying(
    catalogue: Catalogue,
    filters: Filters | None,
    job: Callable[[Dataset], Result],
    task: str,
    watch: Watch,
    only: Sequence[str] | None = None,
) -> tuple[dict[str, Result], dict[str, str]]:
    """The job's result for each underlying, or `only` some, and the cause wherever it fails. One must succeed."""
    symbols = only or list(catalogue.venues)

    def in_turn() -> Iterator[str]:
        for done, symbol in enumerate(symbols):
            watch.report(task, done, len(symbols))
            yield symbol

    return each_that_works(in_turn(), lambda symbol: job(Dataset(catalogue, symbol, filters)))


def each_that_works(keys: Iterable[Key], job: Callable[[Key], Result]) -> tuple[dict[Key, Result], dict[Key, str]]:
    """The job's result for each key, and the cause wherever it fails. One must succeed."""
    results: dict[Key, Result] = {}
    failures: dict[Key, VolcliError] = {}
    for key in keys:
        try:
            results[key] = job(key)
        except (DataError, FitError) as error:
            failures[key] = error
    if not results:
        raise next(iter(failures.values()))
    return results, {key: error.cause for key, error in failures.items()}


def skipped_notes(skipped: dict[str, str]) -> list[Note]:
    """A note on the underlyings that a job failed on, if there are any."""
    if not skipped:
        return []
    symbol, cause = next(iter(skipped.items()))
    return [Note(f"Skipped: {_among(symbol, len(skipped))}. {cause}", "skipped underlyings")]


def _among(symbol: str, count: int) -> str:
    return symbol if count == 1 else f"{count:,} underlyings, such as {symbol}"
