"""One change to a data set: new files first, and then the manifest that makes them count."""

import datetime as dt
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace

import polars as pl

from volcli.core.atomic import HIDDEN
from volcli.core.notes import Note
from volcli.core.watch import Watch
from volcli.market.filters import Settings
from volcli.market.quotes import IS_USABLE, SNAPSHOT_KEY
from volcli.market.venue import Venue
from volcli.store.catalogue import DERIVED, MANIFEST, Catalogue, exists, folder_of, format_of, lock_of, read_manifest
from volcli.store.home import locked
from volcli.store.parts import Contents, Part, write_part

_SMALL_PART = 400_000
"""The number of quotes under which a part costs more to open than to read."""
_MOST_SMALL_PARTS = 2


class Transaction:
    """The next version of a data set, which starts as a copy of the one `before`."""

    def __init__(self, name: str, before: Catalogue | None) -> None:
        self.folder, self.before = folder_of(name), before
        self.name, self.format = self.folder.name, format_of(self.folder.name)
        self.parts = list(before.parts) if before else []
        self.tables = dict(before.tables) if before else {}
        self.notes: list[Note] = list(before.notes) if before else []
        self.last_rates = dict(before.last_rates) if before else {}
        self.imported_at = dt.datetime.now(dt.UTC).isoformat(timespec="microseconds")

    def write_part(self, contents: Contents) -> Part:
        """Writes a part, which the caller may then add to `parts`. Several threads may do so at once."""
        return write_part(self.folder, self.format, contents)

    def write_table(self, kind: str, table: pl.DataFrame) -> str:
        """Writes a table under a new name, and returns that."""
        name = f"{secrets.token_hex(6)}.{kind}.parquet"
        self.format.write_table(self.folder / name, table)
        return name

    def forget(self, snapshots: pl.DataFrame) -> None:
        """Takes rows of `before.snapshots()` out of their parts' indexes. Their quotes go at the next merge."""
        assert self.before
        for (number,), gone in snapshots.partition_by("part", as_dict=True).items():
            part = self.before.parts[number]
            left = self.format.read_table(self.folder / part.snapshots).join(
                gone, on=SNAPSHOT_KEY, how="anti", maintain_order="left"
            )
            self.parts.remove(part)
            if len(left):
                quotes = int((left["kept_rows"] + left["rest_rows"]).sum())
                self.parts.append(replace(part, snapshots=self.write_table("snapshots", left), quotes=quotes))

    def commit(self, settings: Settings, underlyings: pl.DataFrame, venues: Mapping[str, Venue]) -> None:
        """Makes this the data set. `underlyings` has each one's `symbol`, and its `first` and `last` day."""
        numbers = {venue: number for number, venue in enumerate(dict.fromkeys(map(venues.get, underlyings["symbol"])))}
        of_symbols = pl.Series([numbers[venues[symbol]] for symbol in underlyings["symbol"]], dtype=pl.UInt32)
        self.tables["underlyings"] = self.write_table("underlyings", underlyings.with_columns(venue=of_symbols))
        manifest: dict[str, object] = {
            "settings": asdict(settings),
            "venues": [venue.as_record() for venue in numbers if venue],
            "tables": self.tables,
            "notes": [note.as_record() for note in self.notes],
            "rates": self.last_rates,
            "imported_at": self.imported_at,
        }
        self._compact(manifest)
        self.format.write_json(self.folder / MANIFEST, manifest | self._listed(self.parts))

    def _compact(self, manifest: dict[str, object]) -> None:
        """Merges the small parts that daily imports leave, once there are several."""
        small = [part for part in self.parts if part.quotes < _SMALL_PART]
        if len(small) > _MOST_SMALL_PARTS:
            draft = Catalogue(self.name, manifest | {"rates": {}} | self._listed(small))
            snapshots = draft.snapshots().sort("part", maintain_order=True)
            merged = self.write_part(Contents.merged([draft.contents(snapshots)]))
            self.parts = [*(part for part in self.parts if part not in small), merged]

    @staticmethod
    def _listed(parts: list[Part]) -> dict[str, object]:
        return {"parts": [asdict(part) for part in sorted(parts, key=lambda part: (part.first, part.last))]}


def delete_unused(name: str, before: Catalogue | None) -> None:
    """Deletes what no version needs. The one `before` the last stays, for readers that have it open."""
    folder = folder_of(name)
    if not exists(name):
        shutil.rmtree(folder, ignore_errors=True)
        return
    used = {MANIFEST, DERIVED}
    for version in filter(None, (before, Catalogue(name, read_manifest(name)))):
        used = used.union(version.tables.values(), *(part.files for part in version.parts))
    for path in folder.iterdir():
        if path.name not in used:
            path.unlink()
    # A reader that is still writing its draft loses only what it can make again.
    for draft in (folder / DERIVED).rglob(HIDDEN):
        with suppress(OSError):
            draft.unlink()


@contextmanager
def changing(name: str, watch: Watch) -> Iterator[Transaction]:
    """A transaction on a data set of the present format, or on a new one. Without a commit, nothing changes."""
    with locked(lock_of(name), watch):
        before = Catalogue(name, read_manifest(name)) if exists(name) else None
        try:
            yield Transaction(name, before)
        finally:
            delete_unused(name, before)


def spans_of(snapshots: pl.DataFrame) -> pl.DataFrame:
    """Each underlying's `symbol`, with its `first` and `last` day that has a sound quote."""
    usable = snapshots.filter(IS_USABLE)
    return usable.group_by("symbol").agg(first=pl.min("date"), last=pl.max("date")).sort("symbol")
