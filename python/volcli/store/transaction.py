"""One change to a data set: new files first, and then the manifest that makes them count."""

import datetime as dt
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import polars as pl

from volcli.core.watch import Watch
from volcli.store import datasets as dataset
from volcli.store.datasets import MANIFEST, Dataset, Settings
from volcli.store.home import locked
from volcli.store.parts import PART_KINDS


class Transaction:
    def __init__(self, name: str | Path) -> None:
        self.folder = dataset.folder_of(name)
        self.before = Dataset(name) if dataset.exists(name) else None
        self._format = dataset.format_of(self.folder.name)

    def write_part(self, tables: Mapping[str, pl.DataFrame]) -> str:
        part = secrets.token_hex(6)
        for kind in PART_KINDS:
            self._format.write_table(self.folder / f"{part}.{kind}.parquet", tables[kind], bulky=kind != "expiries")
        return part

    def commit(self, settings: Settings, tables: Mapping[str, pl.DataFrame], assumptions: list[str]) -> None:
        """Tables that are not given stay as they were."""
        files = dict(self.before.tables) if self.before else {}
        for kind, table in tables.items():
            files[kind] = f"{secrets.token_hex(6)}.{kind}.parquet"
            self._format.write_table(self.folder / files[kind], table)
        now = dt.datetime.now(dt.UTC).isoformat(timespec="microseconds")
        manifest = {"settings": asdict(settings), "tables": files, "assumptions": assumptions, "imported_at": now}
        self._format.write_json(self.folder / MANIFEST, manifest)

    def sweep(self) -> None:
        """Deletes what a failed import left. The version before the last stays, for readers that have it open."""
        if not dataset.exists(self.folder):
            shutil.rmtree(self.folder, ignore_errors=True)
            return
        used = {MANIFEST}.union(*(_files_of(version) for version in (self.before, Dataset(self.folder)) if version))
        for path in self.folder.iterdir():
            if path.name not in used:
                path.unlink()


def _files_of(version: Dataset) -> set[str]:
    parts = {f"{part}.{kind}.parquet" for part in version.days["part"].unique() for kind in PART_KINDS}
    return parts | set(version.tables.values())


@contextmanager
def changing(name: str | Path, watch: Watch) -> Iterator[Transaction]:
    with locked(dataset.lock_of(name), watch):
        transaction = Transaction(name)
        try:
            yield transaction
        finally:
            transaction.sweep()
