"""Files and frames opened as tables. A file's first bytes tell its format, and a library reads it."""

import csv
import datetime as dt
import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

import numpy as np
import polars as pl

from volcli.core.errors import DataError, UsageError
from volcli.core.machine import map_ahead
from volcli.core.notes import Note, first_few
from volcli.core.watch import UNWATCHED, Watch
from volcli.ingest.files.records import next_page, parse_documents, to_columns
from volcli.ingest.files.sources import GIB, File, Frame, Source, Unpacker
from volcli.ingest.files.table import OVERFLOW, Knows, Table, WrongTable, plain, reading

MOST_JSON_BYTES = GIB // 4
"""The bytes of a JSON file, which is read whole, at about ten times its size in memory."""
MOST_COLUMNS = 1000
"""The columns of a file."""
NEXT_PAGE = "next page"
"""The key, in a table's metadata, of the field that points to more of the reply."""

_HEAD_CHARACTERS = 2**16
_HEAD_LINES = 60
_MOST_NAMED = 20
_UNREAD_FORMS = {
    rb"\xff\xfe|\xfe\xff": "UTF-16 text",
    rb"7z\xbc\xaf": "a 7-Zip archive",
    rb"Rar!": "a RAR archive",
    rb"\x04\x22\x4d\x18": "compressed with LZ4",
    rb"%PDF": "a PDF document",
    rb"SQLite format": "an SQLite database",
    rb".{8}DUCK": "a DuckDB database",
    rb"\x89HDF": "an HDF5 file",
    rb"\x80[\x02-\x05]": "a Python pickle",
    rb"\x93NUMPY": "a NumPy array",
    rb"MATLAB": "a MATLAB file",
    rb"<stata_dta>": "a Stata file",
    rb"\x00{12}\xc2\xea\x81\x60": "a SAS file",
    rb"RD[XA]\d\n|X\n\x00\x00": "an R data file",
    rb"DBN[\x01-\x09]": "in Databento's binary encoding",
    rb"FEA1": "in the first Feather format",
    rb"ORC[\x00-\x1f]": "an ORC file",
    rb"Obj\x01": "an Avro file",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|table|\?xml)": "a web page or XML",
    rb"[^\n]*\x00": "not UTF-8 text, nor in another format that volcli knows",
}

Read = TypeVar("Read")

# Without this, Polars panics at stamps that pandas saved with an offset such as India's +05:30, even unused ones.
os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")


def read_tables(
    source: Source,
    knows: Knows,
    read: Callable[[Table], Read],
    scratch: Path,
    notes: list[Note],
    watch: Watch = UNWATCHED,
) -> Iterator[Read]:
    """What `read` makes of each table in the source. An unpacked table lasts until the next is asked for.

    What a folder, an archive or a workbook holds beside the tables wanted is named in `notes`, before the last comes.
    """
    if not isinstance(source, str | os.PathLike | Sequence | File):
        yield read(_open_frame(source))
        return
    unpacker, refusals = Unpacker(scratch, watch), list[WrongTable]()
    held: tuple[File, Read] | None = None
    # Another thread opens the next file, unless Polars is held to one.
    ahead = 1 if pl.thread_pool_size() > 1 else 0
    opened = map_ahead(lambda file: (file, _read_each(file, knows, read)), unpacker.files(source), 1, ahead)
    for file, (outcomes, refused) in opened:
        refusals += refused.values()
        unpacker.passed_over += refused
        for outcome in outcomes:
            if held:
                yield held[1]
                held[0].discard()
            held = file, outcome
    if held is None:
        raise refusals[0]
    notes += passed_over_notes(unpacker.passed_over)
    yield held[1]
    held[0].discard()


def passed_over_notes(names: list[str]) -> list[Note]:
    """A note on the files that are not read, if there are any."""
    names = sorted(names)
    text = f"Passed over, as volcli finds no such data there: {first_few(names, _MOST_NAMED)}."
    return [Note(text, "passed over", files=names)] if names else []


def _read_each(file: File, knows: Knows, read: Callable[[Table], Read]) -> tuple[list[Read], dict[str, WrongTable]]:
    """What is read from a file's tables, and why each other one is passed over. A file named by the user never is."""
    outcomes, refused = list[Read](), dict[str, WrongTable]()
    try:
        tables = open_tables(file, knows)
    except WrongTable as refusal:
        tables, refused = [], {file.name: refusal}
    for table in tables:
        try:
            outcomes.append(read(table))
        except WrongTable as refusal:
            refused[table.name] = refusal
    if not (outcomes or file.was_found):
        raise next(iter(refused.values()))
    return outcomes, refused


def open_tables(file: File, knows: Knows) -> list[Table]:
    """The table in a plain file, or those of a workbook's sheets."""
    start = file.start()
    with reading(file.name):
        if start.startswith((b"PK\3\4", b"\xd0\xcf\x11\xe0")):
            tables = _open_workbook(file, knows)
        elif start.startswith(b"PAR1"):
            tables = [_open_parquet(file, knows)]
        elif start.startswith(b"ARROW1"):
            tables = [_of_frame(file.name, pl.scan_ipc(file.path, glob=False, hive_partitioning=False))]
        elif start.startswith(b"\xff\xff\xff\xff"):
            tables = [_of_frame(file.name, pl.read_ipc_stream(file.path).lazy())]
        elif re.match(rb"(\xef\xbb\xbf)?\s*(\{|\[\s*[{\[\]])", start):
            tables = [_open_json(file, knows)]
        elif form := next((form for signature, form in _UNREAD_FORMS.items() if re.match(signature, start)), None):
            raise DataError(f"{file.name} is {form}.", "Save it as CSV in UTF-8, or as parquet.")
        else:
            tables = [_open_text(file, knows)]
    folder = file.folders[-1] if file.folders else ""
    return [
        _with_partitions(replace(table, stem=f"{file.stem} {table.stem}".strip(), folder=folder), file, knows)
        for table in tables
    ]


def _of_frame(name: str, frame: pl.LazyFrame) -> Table:
    schema = frame.collect_schema()
    frame = frame.rename({column: str(at) for at, column in enumerate(schema)})
    for at, kind in enumerate(schema.dtypes()):
        zone = kind.time_zone if isinstance(kind, pl.Datetime) else None
        if zone and re.fullmatch(r"[-+]\d\d:\d\d", zone):
            # Polars can load a column whose zone is an offset, but not work with it.
            offset = dt.datetime.strptime(zone, "%z").utcoffset()
            local = pl.col(str(at)).dt.convert_time_zone("UTC").dt.replace_time_zone(None) + offset
            frame = frame.with_columns(local.dt.to_string(f"%F %T{zone}"))
    return Table(name, schema.names(), frame)


def _open_frame(frame: Any) -> Table:  # noqa: ANN401
    """A polars frame, or a pandas frame with its index as columns."""
    name = "The frame"
    with reading(name):
        if isinstance(frame, pl.DataFrame | pl.LazyFrame):
            return _of_frame(name, frame.lazy())
        if not hasattr(frame, "reset_index"):
            raise UsageError(
                f"`source` cannot be a {type(frame).__name__}.", "Give paths, or a polars or pandas frame."
            )
        flat = frame.reset_index(allow_duplicates=True)
        # Column by column, since `pl.from_pandas` needs pyarrow, and fails on a column of mixed types.
        columns = [
            pl.Series(str(at), column.to_numpy(), nan_to_null=True)
            if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf"
            else pl.Series(str(at), column.astype("string").to_numpy(object, na_value=None).tolist(), pl.String)
            for at, (_, column) in enumerate(flat.items())
        ]
        return Table(name, list(map(str, flat.columns)), pl.LazyFrame(columns))


def as_polars(frame: Frame) -> pl.DataFrame:
    """A polars or pandas frame as a polars one. A pandas index becomes a column if it has a name."""
    table = _open_frame(frame)
    whole = table.frame.collect().rename({str(at): name for at, name in enumerate(table.header)})
    return whole.drop("index") if "index" in whole and "index" not in getattr(frame, "columns", ["index"]) else whole


def _open_parquet(file: File, knows: Knows) -> Table:
    table = _of_frame(file.name, pl.scan_parquet(file.path, glob=False, hive_partitioning=False))
    with file.path.open("rb") as content:
        metadata = pl.read_parquet_metadata(content)
    known = [position for position, cell in enumerate(table.header) if knows(cell)]
    return replace(table, metadata=metadata, is_parquet=True, known=known, is_seekable=not file.is_copy)


def _with_partitions(table: Table, file: File, knows: Knows) -> Table:
    """The table with a column for each folder on its way that is named like `date=2023-03-14`."""
    for key, _, value in (unquote(folder).partition("=") for folder in file.folders if "=" in folder):
        if knows(key) and plain(key) not in map(plain, table.header):
            cell = pl.lit(None if value == "__HIVE_DEFAULT_PARTITION__" else value, pl.String)
            frame = table.frame.with_columns(cell.alias(str(len(table.header))))
            table = replace(table, header=[*table.header, key], frame=frame)
    return table


def _open_json(file: File, knows: Knows) -> Table:
    if file.path.stat().st_size > MOST_JSON_BYTES:
        raise DataError(f"{file.name} is over the limit of 256 MiB for JSON.", "Split it, or save it as CSV.")
    documents = parse_documents(file.path.read_text(encoding="utf-8-sig", errors="replace"))
    if not (columns := to_columns(documents, knows, MOST_COLUMNS)):
        raise WrongTable(f"{file.name} holds no list of records.", "Check that it is data and not an error reply.")
    table = _of_frame(file.name, pl.LazyFrame(columns, dict.fromkeys(columns, pl.String)))
    return replace(table, metadata={NEXT_PAGE: key}) if (key := next_page(documents[-1])) else table


def _open_workbook(file: File, knows: Knows) -> list[Table]:
    import fastexcel

    with reading(file.name, fastexcel.FastExcelError):
        book = fastexcel.read_excel(file.path.read_bytes())
        sheets = {
            name: book.load_sheet(name, header_row=None, dtypes="string").to_polars() for name in book.sheet_names
        }
    sheets = {name: cells for name, cells in sheets.items() if len(cells)}
    if not sheets:
        raise WrongTable(f"{file.name} has only empty sheets.", "Check the workbook.")
    tables = []
    for sheet, cells in sheets.items():
        rows = [[(cell or "").strip() for cell in row] for row in cells.head(_HEAD_LINES).rows()]
        position = max(range(len(rows)), key=lambda row: _merit(rows[row], knows))
        name, stem = (f"{file.name}, sheet {sheet}", sheet) if len(sheets) > 1 else (file.name, "")
        body, last_line = _of_frame(name, cells.slice(position + 1).lazy()), ",".join(filter(None, cells.row(-1)))
        tables.append(replace(body, header=rows[position], preamble=rows[:position], last_line=last_line, stem=stem))
    return tables


def _open_text(file: File, knows: Knows) -> Table:
    with file.path.open(encoding="utf-8-sig", errors="replace") as text:
        lines = text.read(_HEAD_CHARACTERS).split("\n")[:_HEAD_LINES]
        line_end = "\r" if text.newlines == "\r" else "\n"
    separators = [",", *(other for other in ";\t|" if any(other in line for line in lines))]
    splits = {separator: [_cells(line, separator) for line in lines] for separator in separators}
    separator, position = max(
        ((separator, row) for row in range(len(lines)) for separator in splits),
        key=lambda choice: _merit(splits[choice[0]][choice[1]], knows),
    )
    header = splits[separator][position]
    if len(header) > MOST_COLUMNS or (len(header) < 2 and not any(map(knows, header))):
        raise WrongTable(
            f"{file.name} holds no table with a header.",
            "Give a CSV (with commas, semicolons, tabs or bars), parquet, Arrow, JSON or workbook file.",
        )
    frame = pl.scan_csv(
        file.path,
        glob=False,
        has_header=False,
        skip_lines=position + 1,
        separator=separator,
        eol_char=line_end,
        encoding="utf8-lossy",
        schema=dict.fromkeys([*map(str, range(len(header))), OVERFLOW], pl.String),
        truncate_ragged_lines=True,
        missing_columns="insert",
        raise_if_empty=False,
    )
    end = _end_of(file.path)
    return Table(
        file.name,
        header,
        frame,
        preamble=splits[separator][:position],
        last_line=end.strip(' \t\r\n,;"').rpartition("\n")[2],
        is_cut_off=_stops_inside_a_row(end, separator, len(header)),
    )


def _stops_inside_a_row(end: str, separator: str, width: int) -> bool:
    """Whether a text stops, with no line break, at the start of a row like the one before. A footer is unlike it."""
    *lines, last = re.split(r"\r\n?|\n", end)
    before, cells = _cells(lines[-1] if lines else "", separator), _cells(last, separator)
    if not 1 < len(cells) < width <= len(before):
        return False
    *whole, (cut, above) = [
        (_kinds_of_text(cell), _kinds_of_text(other)) for cell, other in zip(cells, before, strict=False)
    ]
    return all(own == other or not (own and other) for own, other in whole) and (cut <= above or not above)


def _kinds_of_text(cell: str) -> set[str]:
    return {kind for kind in (r"\d", r"[^\W\d]", r"\s") if re.search(kind, cell)}


def _merit(cells: list[str], knows: Knows) -> tuple[int, int]:
    """How well a line would serve as the header: its known names, and then its filled cells."""
    return sum(map(knows, cells)), sum(map(bool, cells))


def _cells(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])]


def _end_of(path: Path) -> str:
    with path.open("rb") as content:
        content.seek(max(0, path.stat().st_size - 4096))
        return content.read().decode(errors="replace")
