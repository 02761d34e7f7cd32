"""What the views share. Most of its methods may read the store, so only workers call those."""

import datetime as dt
import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from volcli.api.data import open_whole
from volcli.core.checks import DateLike
from volcli.core.errors import DataError, VolcliError
from volcli.core.memo import Memo
from volcli.core.watch import Watch
from volcli.market.quotes import IS_USABLE
from volcli.market.snapshot import Snapshot
from volcli.store.catalogue import DEMO_STOCKS, Catalogue, open_catalogue
from volcli.store.datasets import Dataset
from volcli.store.runs import Run, is_users_own
from volcli.store.universe import Universe
from volcli.training.replay import Replay
from volcli.tui.arrivals import Version
from volcli.tui.following import StoredData, StoredRuns
from volcli.tui.when import When


def version(dataset: Dataset) -> tuple[object, ...]:
    """What results on one underlying are kept under, as the store may change while the dashboard is open."""
    return Version.of(dataset.name), dataset.catalogue.imported_at, dataset.symbol, dataset.filters


@dataclass
class Session:
    """The data, the day and the runs that the user has chosen, and the store as it was last read."""

    data: str
    symbol: str | None = None
    """The chosen underlying. Without one, a view that can covers all."""
    job: str | None = None
    """The job that the dashboard was opened on, or that it last started."""
    when: When = field(default_factory=When)
    selected: str | None = None
    marked: list[str] = field(default_factory=list)
    stored_data: StoredData | None = None
    _runs: StoredRuns | None = None
    _reading: threading.Lock = field(default_factory=threading.Lock)
    _moving: threading.Lock = field(default_factory=threading.Lock)
    _catalogues: Memo[Catalogue] = field(default_factory=lambda: Memo(2))
    _datasets: Memo[Dataset] = field(default_factory=Memo)
    _dates: Memo[Sequence[dt.date]] = field(default_factory=Memo)
    _days: Memo[Snapshot] = field(default_factory=Memo)
    _replays: Memo[Replay] = field(default_factory=Memo)

    @property
    def subject(self) -> str:
        """The data set and the underlying, in words."""
        return f"{self.data} {self.symbol}" if self.symbol else self.data

    def has_several(self) -> bool:
        """Whether the data set is known to hold several underlyings."""
        with suppress(VolcliError):
            return self.data == DEMO_STOCKS or len(open_catalogue(self.data).underlyings) > 1
        return False

    def use(self, data: str) -> None:
        """Turns to another data set, at its latest day."""
        self.data, self.symbol, self.when, self.selected, self.marked = data, None, When(), None, []

    def find(self, symbol: str, watch: Watch) -> str | None:
        """The underlying that a symbol or a root stands for, or None for an empty one."""
        return Dataset(self.catalogue(watch), symbol).symbol if symbol else None

    def catalogue(self, watch: Watch) -> Catalogue:
        """The data set as it is now. A demo is made on first use."""
        name = self.data
        return self._catalogues.get(Version.of(name), lambda: open_whole(name, watch))

    def dataset(self, watch: Watch) -> Dataset:
        """The chosen underlying, or else the one with the most quotes."""
        catalogue, symbol = self.catalogue(watch), self.symbol

        def opened() -> Dataset:
            if catalogue.covers_several(symbol):
                return Dataset(catalogue, Universe(catalogue).at("latest").sort("sound", "symbol")["symbol"][-1])
            return Dataset(catalogue, symbol)

        return self._datasets.get((catalogue, symbol), opened)

    def move(self, days: int, months: int) -> None:
        with self._moving:
            self.when = self.when.moved(days, months)

    def date(self, dates: Sequence[dt.date]) -> dt.date:
        """The chosen day, among those that have quotes. A step to the last one follows new imports from then on."""
        with self._moving:
            date = self.when.among(dates)
            if self.when.moves:
                self.when = When() if date == dates[-1] else When(date)
        return date

    def moment(self, source: Dataset | Catalogue) -> DateLike:
        """The chosen day as the commands take it. On the last day that is the `latest` snapshot, not the close."""
        if self.when == When():
            return "latest"
        date = self.date(dates := self.quoted_dates(source))
        return "latest" if date == dates[-1] else date

    def quoted_dates(self, source: Dataset | Catalogue) -> Sequence[dt.date]:
        """The days on which one underlying, or any of a data set's, has a sound quote."""

        def read() -> Sequence[dt.date]:
            snapshots = source.index if isinstance(source, Dataset) else source.snapshots(columns=["sound"])
            return snapshots.filter(IS_USABLE)["date"].unique().sort().to_list()

        return self._dates.get(source, read)

    def day(self, dataset: Dataset) -> Snapshot:
        """The chosen day's snapshot, among those with quotes that pass the data set's filters."""
        quoted = self.quoted_dates(dataset)
        date = self.date(dataset.dates() or quoted)
        moment: DateLike = "latest" if date == quoted[-1] else date
        return self._days.get((version(dataset), moment), lambda: dataset.snapshot(moment))

    def runs(self) -> StoredRuns:
        return self._runs or self._read_runs()

    def poll(self) -> tuple[bool, bool]:
        """Reads the store again, and says whether the runs may look different, and whether the data may."""
        runs, data = self._runs, self.stored_data
        # The next view to need what cannot be read meets the same error, and shows it.
        try:
            self._read_runs()
        except Exception:
            self._runs = None
        with self._reading:
            try:
                known, name = self.stored_data, self.data
                is_same = known is not None and known.holdings.version.dataset == name
                self.stored_data = known.reread() if known and is_same else StoredData.read(name)
            except Exception:
                self.stored_data = None
        return self._runs != runs, self.stored_data is not data

    def _read_runs(self) -> StoredRuns:
        with self._reading:
            self._runs = runs = (self._runs or StoredRuns()).reread()
        return runs

    def shown_runs(self, *, any_data: bool = False) -> list[str]:
        """The marked runs, or else the selected one, or else the user's on this data set: in training, or the newest.

        A run that the user chose is kept even if it cannot be drawn, so that no other passes for it.
        """
        runs = self.runs().runs
        for choice in (self.marked, [self.selected or ""]):
            if chosen := [name for name in choice if name in runs]:
                return chosen
        own = [row for row in runs.values() if is_users_own(row["purpose"]) and row["epoch"]]
        rows = [row for row in own if row["dataset"] == self.data]
        if any_data and not rows:
            rows = own
        return [row["run"] for row in [row for row in rows if row["status"] == "running"] or rows[-1:]]

    def require_runs(self) -> list[str]:
        if not (names := self.shown_runs(any_data=True)):
            raise DataError("There are no runs yet.", f"Press n to train one on data set {self.data}.")
        return names

    def replay(self, name: str) -> Replay:
        return self._replays.get((name, Version.of(Run(name).record.dataset)), lambda: Replay(name))
