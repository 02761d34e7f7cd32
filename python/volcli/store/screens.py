"""What screens keep in a data set's folder, so as not to judge a day twice. All of it can be made again.

A file is named by a checksum of all that it rests on, so none is ever read when it is out of date.
"""

import datetime as dt
import io
import zlib
from contextlib import suppress
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from volcli.core.atomic import replacing
from volcli.core.checks import DateLike, to_moment
from volcli.core.errors import StoreError
from volcli.core.memo import Memo
from volcli.core.notes import Note
from volcli.core.plain import from_bytes, to_bytes
from volcli.store.catalogue import DERIVED, Catalogue
from volcli.store.home import Format, checksum, home

_FORMAT = Format(7, "Delete it, and it is made again.")
"""The format of stored findings and gaps. Its version also rises when the definition of a gap changes."""
_ROOM = {"findings": 256 << 20, "gaps": 1 << 30}
"""The bytes of each kind of file that a data set keeps, beyond which the oldest give way."""
_IDENTITY = ["symbol", "time", "read", "sound", "digest", "spot", "implied_spot", "feed"]
"""The columns of a snapshot's row that change when its gaps may."""


@dataclass(frozen=True)
class Findings:
    """What a screen knows of one moment, of one underlying or of all, before any filter."""

    chain: pl.DataFrame
    """Every quote with its verdict, its `currency`, the date of its underlying's next `event`, and the
    `event_session` in which prices take that in."""
    expiries: pl.DataFrame
    surfaces: pl.DataFrame
    """The underlyings that can be ranked. Like the expiries, they are best first."""
    evidence: pl.DataFrame
    about: dict[str, Any]
    """The fields of a screen that say what was judged, and with what."""
    notes: list[Note]


@dataclass(frozen=True)
class Question:
    """All that some findings rest on."""

    version: str
    """A checksum that changes with the data set, and with the series and events that all data sets share."""
    symbol: str | None
    """The underlying as it is stored, or None for all."""
    when: dt.date | str
    """A day, which means its close; a day and time; or `latest`."""
    is_guided: bool
    """Whether the default network has a part."""

    @classmethod
    def of(cls, version: str, symbol: str | None, when: DateLike, *, is_guided: bool) -> "Question":
        """The question, with its moment in one spelling."""
        if when != "latest":
            date, time = to_moment(when)
            when = date if time is None else dt.datetime.combine(date, time)
        return cls(version, symbol, when, is_guided)

    @property
    def day(self) -> dt.date | None:
        """The day whose close is asked for, unless it is another moment."""
        return None if isinstance(self.when, str | dt.datetime) else self.when


_OPEN = Memo[Catalogue](4)
_TABLES = [field.name for field in fields(Findings) if field.type is pl.DataFrame]


def versioned(catalogue: Catalogue) -> tuple[Catalogue, str]:
    """A data set with the checksum of its version. While that stays, so does the object, with what it has read."""
    shared = {path.name: path.stat() for path in home().glob("[!.]*.parquet")}
    stamps = sorted((name, found.st_mtime_ns, found.st_size, found.st_ino) for name, found in shared.items())
    own = catalogue.folder, catalogue.imported_at, catalogue.parts, catalogue.tables, catalogue.settings
    version = checksum(own, stamps)
    return _OPEN.get(version, lambda: catalogue), version


def read_findings(catalogue: Catalogue, question: Question) -> Findings | None:
    """The findings that were stored for a question, unless they are damaged or their run has been removed."""
    with suppress(OSError, ValueError):
        content = _findings_path(catalogue, question).read_bytes()
        if zlib.crc32(memoryview(content)[:-4]).to_bytes(4) == content[-4:]:
            stored = from_bytes(content[:-4])
            found = Findings(**stored | {name: pl.read_ipc(stored[name].tobytes()) for name in _TABLES})
            run = found.about.get("run")
            return found if run is None or (home() / "runs" / run).exists() else None
    return None


def write_findings(catalogue: Catalogue, question: Question, found: Findings) -> None:
    """Stores findings. A store that cannot be written only makes the next call as slow as this one."""

    def packed(table: pl.DataFrame) -> np.ndarray:
        table.write_ipc(buffer := io.BytesIO(), compression="lz4")
        return np.frombuffer(buffer.getbuffer(), np.uint8)

    # Findings beyond the room would soon give way, and are not worth the memory that packing takes.
    if sum(getattr(found, name).estimated_size() for name in _TABLES) > _ROOM["findings"]:
        return
    path = _findings_path(catalogue, question)
    content = to_bytes(vars(found) | {name: packed(getattr(found, name)) for name in _TABLES})
    with suppress(StoreError, OSError):
        _evict(path.parent)
        with replacing(path) as draft:
            draft.write_bytes(content + zlib.crc32(content).to_bytes(4))


def read_gaps(catalogue: Catalogue, day: pl.DataFrame) -> pl.DataFrame | None:
    """The stored gaps of a day's snapshots, which are in order."""
    with suppress(StoreError):
        return _FORMAT.read_table(_gaps_path(catalogue, day))
    return None


def write_gaps(catalogue: Catalogue, day: pl.DataFrame, gaps: pl.DataFrame) -> None:
    """Stores the gaps of a day's snapshots, if the store can be written."""
    with suppress(StoreError):
        _FORMAT.write_table(_gaps_path(catalogue, day), gaps, bulky=True)


def _evict(folder: Path) -> None:
    for kind, room in _ROOM.items():
        used = 0
        for path in sorted(folder.glob(f"{kind}-*"), key=lambda path: -path.stat().st_mtime):
            used += path.stat().st_size
            if used > room:
                path.unlink()


def _findings_path(catalogue: Catalogue, question: Question) -> Path:
    return _folder(catalogue) / f"findings-{checksum(question)}"


def _gaps_path(catalogue: Catalogue, day: pl.DataFrame) -> Path:
    identity = [day[name].to_list() for name in _IDENTITY]
    return _folder(catalogue) / f"gaps-{day['date'][0]}-{checksum(identity, catalogue.settings)}.parquet"


def _folder(catalogue: Catalogue) -> Path:
    return catalogue.folder / DERIVED / f"screen-{_FORMAT.version}"
