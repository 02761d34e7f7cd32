"""The publishers' files, and users' own date,value files, as rows of series."""

import re

import polars as pl

from volcli.core.errors import DataError
from volcli.ingest.files.dated import DATE_NAMES, DatedTable
from volcli.ingest.files.sources import File
from volcli.ingest.files.table import open_table, plain
from volcli.ingest.underlying import CLOSE_NAMES
from volcli.market.series import INDICES, TENORS, TIMINGS, with_public_dates


def read_series(
    file: File, name: str | None = None, lag: int | None = None, date_order: str | None = None
) -> pl.DataFrame:
    """Every known series in the file, or its one column of values under `name`."""
    dated = DatedTable(open_table(file, lambda cell: plain(cell) in DATE_NAMES + CLOSE_NAMES), date_order)
    header = dated.table.header
    columns = {series: position for position in range(len(header)) if (series := series_of_column(header, position))}
    # Cboe's files of opens and closes say what they hold only in their names.
    name = name or (
        None
        if columns
        else next((word for word in re.split(r"[^a-z0-9]+", file.stem.lower()) if word in TIMINGS), None)
    )
    if name:
        columns = {name: dated.value_column((plain(name), *CLOSE_NAMES), "value")}
    if not columns:
        raise DataError(
            f"Cannot tell which series {file.name} holds; its columns are {', '.join(header[:12])}.",
            "Name it with --as, such as --as vix or --as credit.",
        )
    values = dated.read(columns)
    for series, middle in values.group_by("series").agg(pl.median("value")).sort("series").rows():
        if (series in INDICES and not 3 < middle < 500) or (series in TENORS and middle > 30):
            raise DataError(
                f"{file.name} gives {series} values around {middle:.3g}.",
                "Give them in percent, as their publisher does: 18.5 for VIX, 4.25 for a yield.",
            )
    _check_percent(values.filter(pl.col("series").is_in(list(TENORS))), file.name)
    return with_public_dates(values.filter(~pl.col("series").is_in(INDICES) | (pl.col("value") > 0)), lag)


def _check_percent(yields: pl.DataFrame, file: str) -> None:
    """Bills have paid 0.05%, but five-year notes never under 0.19%, and yields in percent have few decimals."""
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


def series_of_column(header: list[str], position: int) -> str | None:
    name = plain(header[position])
    tenor = re.fullmatch(r"riflgfc(?P<unit>[my])0?(?P<count>\d+)nb", name) or re.fullmatch(
        r"(?:yield|dgs)?(?P<count>\d+)(?P<unit>mo|months?|m|yr|years?|y)", name
    )
    if tenor and "." not in header[position].removesuffix(".B").removesuffix(".b"):
        name = f"yield_{tenor['count']}{tenor['unit'][0]}"
    # The Chicago Fed's file has a `Credit` column too, which is something else.
    if name in ("credit", "funding") and "nfci" in map(plain, header):
        return None
    return name if name in TIMINGS else None
