"""The publishers' files, and users' own date,value files, as rows of series."""

import re
from pathlib import Path

import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.files.dated import DATE_NAMES, DatedTable
from volcli.ingest.files.formats import read_tables
from volcli.ingest.files.sources import Source
from volcli.ingest.files.table import Table, WrongTable, plain
from volcli.ingest.underlying import CLOSE_NAMES
from volcli.market.series import INDICES, PUBLICATIONS, TENORS, with_public_dates

_PUBLISHERS_NAMES = r"\d+ (Mo|Yr)|Friday_of_Week|CLOSE|VVIX|SKEW"
"""Columns as the Treasury, the Chicago Fed and Cboe spell them. All three write the month before the day."""


def read_series(
    source: Source,
    scratch: Path,
    notes: list[Note],
    name: str | None = None,
    lag: int | None = None,
    date_order: str | None = None,
    watch: Watch = UNWATCHED,
) -> list[pl.DataFrame]:
    """The series of each table in the source. The files that are passed over are named in `notes`."""

    def knows(cell: str) -> bool:
        return plain(cell) in DATE_NAMES + CLOSE_NAMES

    return list(read_tables(source, knows, lambda table: _read(table, name, lag, date_order), scratch, notes, watch))


def _read(table: Table, name: str | None, lag: int | None, date_order: str | None) -> pl.DataFrame:
    """Every known series in the table, or its one column of values under `name`."""
    is_publishers = any(re.fullmatch(_PUBLISHERS_NAMES, cell) for cell in table.header)
    dated = DatedTable(table, date_order, "mdy" if is_publishers else None)
    header = dated.table.header
    columns = {series: position for position in range(len(header)) if (series := _series_of_column(header, position))}
    # Cboe's files of opens and closes say what they hold only in their names.
    if not name and not columns:
        name = next((word for word in re.split(r"[^a-z0-9]+", table.stem.lower()) if word in PUBLICATIONS), None)
    if name:
        columns = {name: dated.value_column((plain(name), *CLOSE_NAMES), "value")}
    if not columns:
        raise WrongTable(
            f"Cannot tell which series {table.name} holds; its columns are {', '.join(header[:12])}.",
            "Name it, as in `name='vix'` or `name='credit'`.",
        )
    values = dated.read(columns)
    for series, middle in values.group_by("series").agg(pl.median("value")).sort("series").rows():
        if (series in INDICES and not 3 < middle < 500) or (series in TENORS and middle > 30):
            raise DataError(
                f"{table.name} gives {series} values around {middle:.3g}.",
                "Give them in percent, as their publisher does: 18.5 for VIX, 4.25 for a yield.",
            )
    _check_percent(values.filter(pl.col("series").is_in(list(TENORS))), table.name)
    return with_public_dates(values.filter(~pl.col("series").is_in(INDICES) | (pl.col("value") > 0)), lag)


def _check_percent(yields: pl.DataFrame, file: str) -> None:
    """Refuses yields that are decimals.

    Bills have paid 0.05%, but five-year notes never under 0.19%, and yields in percent have few decimals.
    """
    if yields.is_empty() or (yields["value"] >= 0.18).any():
        return
    thousandths = 1000 * yields["value"]
    if any(TENORS[name] >= 5 for name in yields["series"].unique()) or (
        ((thousandths - thousandths.round()).abs() > 0.01).any()
    ):
        raise DataError(
            f"{file} gives yields such as {yields['value'][-1]:g}, which look like decimals.",
            "Give them in percent, as their publisher does: 4.25 for 4.25%.",
        )


def _series_of_column(header: list[str], position: int) -> str | None:
    """The known series that a column's name spells."""
    name = plain(header[position])
    tenor = re.fullmatch(r"riflgfc(?P<unit>[my])0?(?P<count>\d+)nb", name) or re.fullmatch(
        r"(?:yield|dgs)?(?P<count>\d+)(?P<unit>mo|months?|m|yr|years?|y)", name
    )
    if tenor and "." not in header[position].removesuffix(".B").removesuffix(".b"):
        name = f"yield_{tenor['count']}{tenor['unit'][0]}"
    # The Chicago Fed's file has a `Credit` column too, which is something else.
    if name in ("credit", "funding") and "nfci" in map(plain, header):
        return None
    return name if name in PUBLICATIONS else None
