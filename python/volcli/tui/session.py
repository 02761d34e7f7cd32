"""What the views share. Its methods may read the store, so only workers call them."""

import datetime as dt
import threading
from dataclasses import dataclass, field

from volcli.api.data import open_whole
from volcli.core.errors import DataError
from volcli.core.memo import Memo
from volcli.core.watch import Watch
from volcli.market.snapshot import Snapshot
from volcli.store.datasets import Dataset, Universe
from volcli.store.runs import Run, is_users_own
from volcli.store.series import stored_at
from volcli.training.replay import Replay
from volcli.tui.stored import Stored
from volcli.tui.when import When

Version = tuple[str, str | None, str, int]


def version(dataset: Dataset) -> Version:
    """What results are kept under, as the data set and the market series may change while the dashboard is open."""
    return dataset.name, dataset.symbol, dataset.catalogue.imported_at, stored_at()


@dataclass
class Session:
    data: str
    job: str | None
    """The job that the dashboard was opened on, or that it last started."""
    symbol: str | None = None
    when: When = field(default_factory=When)
    selected: str | None = None
    marked: list[str] = field(default_factory=list)
    _stored: Stored | None = None
    _reading: threading.Lock = field(default_factory=threading.Lock)
    _days: Memo[Snapshot] = field(default_factory=Memo)
    _replays: Memo[Replay] = field(default_factory=Memo)

    def dataset(self, watch: Watch) -> Dataset:
        """The chosen underlying, or else the one with the most quotes."""
        catalogue = open_whole(self.data, watch)
        if catalogue.covers_several(self.symbol):
            self.symbol = Universe(catalogue).at("latest").sort("sound", "symbol")["symbol"][-1]
        return Dataset(catalogue, self.symbol)

    def date(self, dataset: Dataset) -> dt.date:
        return self.when.among(dataset.dates())

    def day(self, dataset: Dataset) -> Snapshot:
        date = self.date(dataset)
        return self._days.get((version(dataset), date), lambda: dataset.snapshot(date))

    def stored(self) -> Stored:
        return self._stored or self._read()

    def poll(self) -> bool:
        """Reads the runs and jobs again, and says whether they may look different."""
        before = self._stored
        try:
            return self._read() != before
        except Exception:  # The next view to need them meets the same error, and shows it.
            self._stored = None
            return True

    def _read(self) -> Stored:
        with self._reading:
            self._stored = stored = (self._stored or Stored()).reread()
        return stored

    def shown_runs(self, *, any_data: bool = False) -> list[str]:
        """The marked runs, or else the selected one, or else the user's on this data set: in training, or the newest.

        A run that the user chose is kept even if it cannot be drawn, so that no other passes for it.
        """
        runs = self.stored().runs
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
            raise DataError(
                "There are no runs yet.", "Press n to train one; with no quotes imported it uses the simulated demo."
            )
        return names

    def replay(self, name: str) -> Replay:
        return self._replays.get(
            (name, version(Dataset((record := Run(name).record).dataset, record.symbol))), lambda: Replay(name)
        )
