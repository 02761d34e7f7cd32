"""Formats, archives, folders and frames: one chain reads the same from each."""

import base64
import bz2
import datetime as dt
import gzip
import io
import lzma
import pickle
import sqlite3
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import pandas as pd
import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from reading import CHAIN, CLOSE, DAY, as_quotes, only, quotes_of, read
from volcli import DataError
from volcli.ingest.files import sources
from volcli.ingest.underlying import read_closes

TEXT = CHAIN.write_csv().encode()
PANDAS = pd.read_csv(io.BytesIO(TEXT))


def write_tar(path):
    Path("inner.csv").write_bytes(TEXT)
    with tarfile.open(path, "w:gz") as archive:
        archive.add("inner.csv")


def write_zip_of_gzip(path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("../inner.csv.gz", gzip.compress(TEXT))


WRITERS = {
    "a.csv.gz": lambda path: path.write_bytes(gzip.compress(TEXT)),
    "a.csv.bz2": lambda path: path.write_bytes(bz2.compress(TEXT)),
    "a.csv.xz": lambda path: path.write_bytes(lzma.compress(TEXT)),
    "a.csv.zst": lambda path: path.write_bytes(sources.zstd.compress(TEXT)),
    "a.tar.gz": write_tar,
    "a.zip": write_zip_of_gzip,
    "a.xlsx": CHAIN.write_excel,
    "a.feather": lambda path: CHAIN.write_ipc(path, compression="zstd"),
    "a.arrows": CHAIN.write_ipc_stream,
    "padded.parquet": CHAIN.select(pl.all().cast(pl.String) + " ").write_parquet,
    "lines.json": CHAIN.write_ndjson,
    "by_date": lambda path: CHAIN.write_parquet(path, partition_by="date"),
    **{
        f"{orient}.json": lambda path, orient=orient: PANDAS.to_json(path, orient=orient)
        for orient in ("columns", "index", "split", "records", "table")
    },
}


@pytest.mark.parametrize("name", WRITERS)
def test_each_form_reads_like_the_plain_file(name):
    WRITERS[name](Path(name))
    assert_frame_equal(quotes_of(name), as_quotes())


@pytest.mark.parametrize("name", ["a.csv.gz", "a.csv.bz2", "a.csv.xz", "a.csv.zst", "a.zip", "a.xlsx", "a.feather"])
def test_half_a_file_is_refused(name):
    WRITERS[name](path := Path(name))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(DataError, match=f"{name} cannot be"):
        read(name)


def test_partitions_supply_the_columns_that_their_files_leave_out():
    for (right, expiry), rows in CHAIN.group_by("right", "expiry"):
        (folder := Path(f"set/date={DAY}/right={right}/expiry={expiry}")).mkdir(parents=True)
        rows.drop("date", "right", "expiry").write_parquet(folder / "part-0.parquet")
    assert_frame_equal(quotes_of("set"), as_quotes())


@pytest.mark.parametrize("content", [TEXT, gzip.compress(TEXT)], ids=["plain", "gzip"])
def test_standard_input(content, monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content)))
    assert_frame_equal(quotes_of("-"), as_quotes())


def test_frames_of_polars_and_pandas():
    stamped = pd.to_datetime(PANDAS["date"] + " 16:00").dt.tz_localize("America/New_York")
    typed = PANDAS.assign(
        date=stamped, expiry=pd.to_datetime(PANDAS["expiry"]), right=PANDAS["right"].astype("category")
    )
    for frame in (CHAIN, CHAIN.lazy(), PANDAS, typed.set_index(["date", "expiry"]), typed.convert_dtypes()):
        assert_frame_equal(quotes_of(frame), as_quotes())
    assert only(read(typed)[1], "hour", "utc_offset") == (16, -4)


def test_a_workbook_with_titles_and_a_sheet_for_each_expiry():
    with xlsxwriter.Workbook("book.xlsx") as book:
        book.add_worksheet("About").write_row(0, 0, ["Saved by", "me"])
        for (expiry,), rows in CHAIN.group_by("expiry"):
            sheet = book.add_worksheet(f"exp {expiry}")
            sheet.write_row(0, 0, ["Date", str(DAY), "Spot", 4500])
            rows.drop("date", "expiry", "spot").write_excel(book, sheet, position="A3")
    file, quotes = read("book.xlsx")
    assert_frame_equal(quotes.select(as_quotes().columns), as_quotes())
    assert only(quotes, "spot") == (4500,)
    assert "sheet About" in file.notes[-1]


def test_a_folder_gives_every_chain_and_names_every_other_file():
    days = [CHAIN.with_columns(date=DAY - dt.timedelta(back)) for back in range(3)]
    Path("all").mkdir()
    days[0].write_csv("all/a.csv")
    days[1].write_ipc("all/b.feather")
    Path("all/c.csv.zst").write_bytes(sources.zstd.compress(days[2].write_csv().encode()))
    others = {
        "README.txt": "strike,bid",
        "old.pkl": "",
        "closes.csv": "Date,Close\n01/02/2023,4500\n",
        "holiday.csv": CHAIN.head(0).write_csv(),
        "zz_error.json": '{"error": "over the limit"}',
        ".hidden.csv": TEXT.decode(),
    }
    for name, text in others.items():
        Path("all", name).write_text(text)
    file, quotes = read("all")
    assert_frame_equal(quotes.select(as_quotes().columns), as_quotes(pl.concat(days)))
    assert file.notes[-1].facts["files"] == sorted(f"all/{name}" for name in others)
    assert all(name in file.notes[-1] for name in others)
    with pytest.raises(DataError, match=r"closes\.csv has no column"):
        read(["all/a.csv", "all/closes.csv"])


def test_a_damaged_chain_in_a_folder_stops_the_import():
    Path("all").mkdir()
    CHAIN.write_csv("all/a.csv")
    CHAIN.drop("ask").write_csv("all/b.csv")
    with pytest.raises(DataError, match=r"b\.csv has no column that volcli knows as ask"):
        read("all")


def test_a_form_that_is_not_read_is_refused_by_its_name():
    with closing(sqlite3.connect("a.db")) as database:
        database.execute("create table quotes (strike)")
    Path("a.pkl").write_bytes(pickle.dumps(PANDAS))
    Path("wide.csv").write_text(TEXT.decode(), encoding="utf-16")
    Path("page.csv").write_text("<!DOCTYPE html><html>Sign in, please</html>")
    for name, form in {"a.db": "SQLite", "a.pkl": "pickle", "wide.csv": "UTF-16", "page.csv": "web page"}.items():
        with pytest.raises(DataError, match=form):
            read(name)


def test_files_and_archives_past_the_limits_are_refused(monkeypatch):
    with gzip.open("bomb.csv.gz", "wb") as packed:
        packed.write(b"0" * 2**27)
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.csv", b"0" * 2**27)
    Path("a.csv").write_bytes(TEXT)
    for name in ("bomb.csv.gz", "bomb.zip", "a.csv"):
        if name == "a.csv":
            monkeypatch.setattr(sources, "MOST_FILE_BYTES", 100)
        with pytest.raises(DataError, match="over the limit"):
            read(name)


@pytest.mark.parametrize(
    ("stamp", "hour", "offset"),
    [
        ("2023-08-31 13:00:00 PDT", 13, -7),
        ("2023-08-31 13:00:00-07", 13, -7),
        ("2023-08-31T15:30:00+05:30", 15.5, 5.5),
        ("2023-08-31T20:00:00.000000000Z", 20, 0),
        ("31 août 2023 à 16:00 UTC\u22124", 16, -4),
        ("August 31, 2023 at 4:00 p.m. EST", 16, -4),
        ("Thu Aug 31 2023 22:00:00 GMT+0200 (CEST)", 22, 2),
        ("31.08.2023 22:00 Europe/Zurich", 22, 2),
        ("1693512000000", 20, 0),
        ("20230831T200000Z", 20, 0),
        ("Thu Aug 31 16:00:00 EDT 2023", 16, -4),
        ("31. August 2023, 22:00 Uhr MESZ", 22, 2),
    ],
)
def test_a_stamp_keeps_its_zone(stamp, hour, offset):
    assert only(read(CHAIN.with_columns(date=pl.lit(stamp)))[1], "date", "hour", "utc_offset") == (DAY, hour, offset)


@pytest.mark.parametrize(("stamp", "doubt"), [("2023-08-31 13:00 XYT", "zone XYT"), ("23253", "SAS")])
def test_a_stamp_in_doubt_is_refused(stamp, doubt):
    with pytest.raises(DataError, match=doubt):
        read(CHAIN.with_columns(date=pl.lit(stamp)))


@pytest.mark.parametrize("zone", ["Europe/London", "Asia/Tokyo", "Asia/Kolkata", "America/New_York"])
def test_midnights_written_in_utc_are_plain_dates(zone):
    in_utc = pl.col("date", "expiry").cast(pl.Datetime).dt.replace_time_zone(zone).dt.convert_time_zone("UTC")
    quotes = read(CHAIN.with_columns(in_utc))[1]
    assert_frame_equal(quotes.select(as_quotes().columns), as_quotes())
    assert not {"hour", "expiry_hour"} & set(quotes.columns)


def test_a_close_in_utc_is_not_taken_for_a_midnight_elsewhere():
    at_four = pl.col("date", "expiry").dt.strftime("%Y-%m-%dT16:00:00Z")
    assert_frame_equal(quotes_of(CHAIN.with_columns(at_four)), as_quotes())


@pytest.mark.parametrize(
    "time", ["15:45", "3:45 PM", "15.75", "1545", "154500", "56700000", "0.65625", dt.time(15, 45)]
)
def test_a_column_of_times(time):
    assert only(read(CHAIN.with_columns(time=pl.lit(time)))[1], "date", "hour") == (DAY, 15.75)


def test_two_columns_of_one_name_must_agree():
    Path("a.csv").write_text(CHAIN.with_columns(again="strike").write_csv().replace("again", "strike"))
    assert_frame_equal(quotes_of("a.csv"), as_quotes())
    Path("a.csv").write_text(CHAIN.with_columns(again=1).write_csv().replace("again", "strike"))
    with pytest.raises(DataError, match="two columns named 'strike'"):
        read("a.csv")


def test_totals_futures_and_repeated_headers_are_no_quotes():
    header, *rows = CHAIN.select("date", "expiry", "strike", "right", "bid", "ask").write_csv().splitlines()
    others = [header, f"{DAY},2023-09-15,,,4510,4511", f"{DAY},2023-09-15,0,XX,4510,4511", "Total,,90000,,1,2"]
    Path("a.csv").write_text("\n".join([header, *rows, *others]))
    assert_frame_equal(quotes_of("a.csv"), as_quotes())


def test_closes_of_many_underlyings_from_tickers_or_the_files_names():
    Path("all.csv").write_text("date,ticker,close\n2023-08-31,^GSPC,4500\n2023-08-31,ibm,140\n2023-08-31,XYZ,1\n")
    Path("each").mkdir()
    for ticker, close in {"^GSPC": 4500, "IBM": 140, "XYZ": 1}.items():
        Path(f"each/{ticker}.csv").write_text(f"Date,Close\n2023-08-31,{close}\n")
    for path in ("all.csv", "each"):
        closes = read_closes(Path(path), ["SPX", "IBM", "KO"], lambda name: name.replace("GSPC", "SPX"), None)
        assert closes.rows() == [("IBM", DAY, 140), ("SPX", DAY, 4500)]
    with pytest.raises(DataError, match="XYZ"):
        read_closes(Path("each/XYZ.csv"), ["SPX", "IBM"], str, None)


def test_a_parquet_column_that_is_not_wanted_is_never_decoded():
    CHAIN.with_columns(remark=pl.lit("@@@@")).write_parquet("a.parquet", compression="uncompressed", statistics=False)
    Path("a.parquet").write_bytes(Path("a.parquet").read_bytes().replace(b"@@@@", b"\xff\xff\xff\xff"))
    with pytest.raises(pl.exceptions.PolarsError):
        pl.read_parquet("a.parquet")
    assert_frame_equal(quotes_of("a.parquet"), quotes_of(CHAIN))


def test_a_header_of_numbers_is_found_under_a_title_by_its_mapping():
    numbered = CHAIN.rename({name: str(101 + at) for at, name in enumerate(CHAIN.columns)})
    Path("a.csv").write_text("Option chain,Symbol\n" + numbered.write_csv())
    mapping = dict(zip(CHAIN.columns, numbered.columns, strict=True))
    assert_frame_equal(quotes_of("a.csv", mapping=mapping), quotes_of(CHAIN))


def write_stamped(path, column, zone):
    """The chain with 10:00 UTC in a zone of six characters, which pandas can save and Polars cannot."""
    chain = CHAIN.with_columns(pl.lit(1000 * (CLOSE - 10 * 3600)).cast(pl.Datetime("ms", "Poland")).alias(column))
    if path.endswith("feather"):
        Path(path).write_bytes(chain.write_ipc(None).getvalue().replace(b"Poland", zone.encode()))
        return
    chain.write_parquet(path)
    schema = base64.b64decode(pl.read_parquet_metadata(path)["ARROW:schema"]).replace(b"Poland", zone.encode())
    chain.write_parquet(path, metadata={"ARROW:schema": base64.b64encode(schema).decode()})


@pytest.mark.parametrize(("zone", "clock", "hours"), [("+05:30", "15:30", 5.5), ("-03:30", "06:30", -3.5)])
@pytest.mark.parametrize("path", ["a.parquet", "a.feather"])
def test_stamps_whose_zone_is_a_fixed_offset_are_read_as_their_text_is(path, zone, clock, hours):
    CHAIN.with_columns(date=pl.lit(f"{DAY} {clock}:00{zone}")).write_csv("a.csv")
    write_stamped(path, "date", zone)
    assert_frame_equal(quotes := read(path)[1], read("a.csv")[1])
    assert only(quotes, "date", "hour", "utc_offset") == (DAY, 10 + hours, hours)


def test_a_zone_that_does_not_exist_is_refused_by_name_unless_its_column_is_not_used():
    write_stamped("a.parquet", "saved", "Phobos")
    assert_frame_equal(quotes_of("a.parquet"), as_quotes())
    write_stamped("a.parquet", "date", "Phobos")
    with pytest.raises(DataError, match="Phobos"):
        quotes_of("a.parquet")


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_chain_that_is_cut_off_between_the_first_and_last_cells_of_a_row_is_refused(line_end):
    text = CHAIN.write_csv(line_terminator=line_end).rstrip()
    for length in range(text.index(",", text.rindex("\n")) + 1, text.rindex(",") + 1):
        Path("a.csv").write_text(text[:length], newline="")
        with pytest.raises(DataError, match=r"a\.csv ends in the middle of a row"):
            quotes_of("a.csv")


@pytest.mark.parametrize(
    "end",
    ["", "\n", "\nDownloaded March 14, 2023", "\n72 rows, 0 errors", "\n2023-03-14,Delayed 15 minutes", "\nTotal,7"],
)
def test_a_footer_without_a_line_break_is_no_cut(end):
    Path("a.csv").write_text(TEXT.decode().rstrip() + end)
    assert quotes_of("a.csv").drop_nulls().equals(as_quotes())


def test_closes_that_are_cut_off_are_refused_and_a_file_that_is_not_wanted_is_passed_over():
    Path("closes.csv").write_text("Date,Close,Volume\n2023-08-30,451.25,1000\n2023-08-31,45")
    with pytest.raises(DataError, match="cut off"):
        read_closes(Path("closes.csv"), ["SPY"], str, None)
    Path("folder").mkdir()
    Path("folder/a.csv").write_bytes(TEXT)
    Path("folder/log.csv").write_text("host,load,memory\na1,1,2\na2,1")
    assert_frame_equal(quotes_of("folder"), as_quotes())
