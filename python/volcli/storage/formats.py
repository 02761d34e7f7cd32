"""Stored documents and tables. Each format has a version, and damage is reported with its cure."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl

from volcli.domain.errors import StoreError
from volcli.storage.atomic import replacing


@dataclass(frozen=True)
class Format:
    version: int
    cure: str
    """What to do about a damaged file."""

    def check(self, path: Path, found: int) -> None:
        if found > self.version:
            raise StoreError(
                f"{path} has format {found}, and this volcli reads up to format {self.version}.", "Upgrade volcli."
            )

    @contextmanager
    def reading(self, path: Path) -> Iterator[None]:
        """Turns whatever a damaged file makes a reader raise into an error that names the file."""
        try:
            yield
        except FileNotFoundError as error:
            raise StoreError(f"{path} is missing.", self.cure) from error
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            pl.exceptions.PolarsError,
            pl.exceptions.PanicException,
        ) as error:
            raise StoreError(f"{path} is damaged.", self.cure) from error

    def write_json(self, path: Path, document: Mapping[str, Any]) -> None:
        with replacing(path) as draft:
            draft.write_text(json.dumps({"format": self.version, **document}, indent=1, default=str), encoding="utf-8")

    def read_json(self, path: Path) -> dict[str, Any]:
        with self.reading(path):
            document: dict[str, Any] = json.loads(path.read_bytes())
            self.check(path, document["format"])
            del document["format"]
        return document

    def write_table(self, path: Path, table: pl.DataFrame, *, bulky: bool = False) -> None:
        """A `bulky` table is not compressed: prices would only halve, for a fifth of an import's time."""
        with replacing(path, pl.exceptions.ComputeError) as draft:
            table.write_parquet(
                draft,
                compression="uncompressed" if bulky else "lz4",
                statistics=False,
                row_group_size=65_536,
                metadata={"format": str(self.version)},
            )

    def read_table(self, path: Path) -> pl.DataFrame:
        with self.reading(path):
            content = path.read_bytes()
            self.check(path, int(pl.read_parquet_metadata(content)["format"]))
            return pl.read_parquet(content)
