"""Calendars of earnings and other events, as rows of `EVENT_SCHEMA`."""

from pathlib import Path

import polars as pl

from volcli.core.errors import DataError
from volcli.core.notes import Note, first_few
from volcli.core.watch import Watch
from volcli.ingest.cleaning.venues import HOME
from volcli.ingest.files.dated import DATE_NAMES, DatedTable
from volcli.ingest.files.dates import DateReader
from volcli.ingest.files.formats import read_tables
from volcli.ingest.files.numbers import require_readable
from volcli.ingest.files.sources import Source
from volcli.ingest.files.table import Table, WrongTable, plain
from volcli.ingest.files.times import as_plain_dates
from volcli.ingest.vendors.fields import NAMES
from volcli.market.events import (
    AFTER_CLOSE,
    BEFORE_OPEN,
    EVENT_KIND,
    EVENT_SCHEMA,
    FED_DECISION,
    IS_EARNINGS,
    MOVED_WITHIN,
    as_calendar,
    fed_decisions,
)
from volcli.market.venue import clean_symbol

_COLUMNS = {
    "date": ("eventdate", "earningsdate", "reportdate", "reporteddate", "releasedate", "announcementdate", *DATE_NAMES),
    "symbol": NAMES["symbol"],
    "when": ("when", "timeofday", "timeoftheday", "reporttime", "timing", "hour", "time", "earningscalltime"),
    "name": ("event", "eventname", "name"),
    "scheduled": ("scheduled",),
}
_WHEN = {
    BEFORE_OPEN: r"before|^bmo$|^bto$|pre.?(market|open)|^(pre|am|morning)$",
    AFTER_CLOSE: r"after|^amc$|post.?(market|close)|^(post|pm|evening)$",
    "12:00": r"during|^dmh$|^dmt$|intraday",
}
"""How calendars spell a time of day."""
_UNKNOWN = r"^(-*|n/?a|nan|none|null|unknown|tb[ad]|tns|tas)$|not.?supplied"
_LEAST_DAILY = 10
"""The dates from which an event that comes day after day is taken for a file of prices."""
_US_TICKER, _MOSTLY = r"^[A-Z]{1,5}([-./ ][A-Z]{1,2})?$", 0.8
_TRUTH = dict.fromkeys(("true", "yes", "y", "1", ""), True) | dict.fromkeys(("false", "no", "n", "0"), False)


def read_events(
    source: Source, scratch: Path, notes: list[Note], symbol: str | None, date_order: str | None, watch: Watch
) -> pl.DataFrame:
    """The events of every table in the source. `symbol` is that of the rows that name none."""

    def knows(cell: str) -> bool:
        return any(plain(cell) in names for names in _COLUMNS.values())

    tables = read_tables(source, knows, lambda table: _read(table, symbol, date_order), scratch, notes, watch)
    events = _each_once(pl.concat(tables), notes)
    is_fed = pl.col("symbol").is_null() & pl.col("name").str.contains(r"(?i)\b(fomc|fed)\b")
    is_built_in = is_fed & pl.col("date").is_in(fed_decisions()["date"].implode())
    if count := len(events.filter(is_built_in)):
        notes.append(Note(f"{count:,} of these are built in, each as a {FED_DECISION}.", "built in", events=count))
    return events.filter(~is_built_in)


def on_venue(events: pl.DataFrame, venue: str | None, notes: list[Note]) -> pl.DataFrame:
    """The events with their `venue`. Without one, the earnings of what look like US tickers are theirs alone."""
    if venue:
        return events.with_columns(venue=pl.lit(venue))
    share = events.filter(IS_EARNINGS).select(pl.col("symbol").unique().str.contains(_US_TICKER).mean()).item()
    if (share or 0) < _MOSTLY:
        return events
    notes.append(Note(f"These earnings are taken as those of stocks on venue {HOME}.", "venue of events", "venue"))
    return events.with_columns(venue=pl.when(IS_EARNINGS).then(pl.lit(HOME)))


def _each_once(events: pl.DataFrame, notes: list[Note]) -> pl.DataFrame:
    """The events without repeats, also of a report on nearby dates. Two would each take half of its move."""
    date, kind = pl.col("date"), ["symbol", "kind", "scheduled"]
    events = events.sort("date", maintain_order=True).with_columns(EVENT_KIND)
    events = events.with_columns(run=(date.diff() > MOVED_WITHIN).fill_null(True).cum_sum().over(kind))
    first, last = date.min().over(*kind, "run"), date.max().over(*kind, "run")
    is_moved = IS_EARNINGS & (first < last) & (last - first <= MOVED_WITHIN)
    if symbols := events.filter(is_moved)["symbol"].unique().sort().to_list():
        named = first_few(symbols, 8)
        words = f"One report has several dates for {named}. The last with a time of day is kept, or else the last."
        notes.append(Note(words, "several dates", symbols=symbols))
    events = events.with_columns(first_date=pl.when(is_moved).then(first).otherwise(date))
    # Calendars give the hour once a company has confirmed its date, and reports are more often put off than advanced.
    ranked = events.sort(pl.col("when").is_not_null(), maintain_order=True)
    kept = ranked.unique(["symbol", "kind", "first_date"], keep="last", maintain_order=True)
    return kept.select(EVENT_SCHEMA.names())


def _read(table: Table, symbol: str | None, date_order: str | None) -> pl.DataFrame:
    found = {field: at for field, names in _COLUMNS.items() if (at := DatedTable(table).find(names)) is not None}
    if "date" not in found:
        raise WrongTable(
            f"{table.name} has no date column; it has {', '.join(filter(None, table.header[:12]))}.",
            "Give a file with a header such as symbol,date,when.",
        )
    if DatedTable(table).find(NAMES["strike"]) is not None:
        raise WrongTable(f"{table.name} has strikes, so it is no calendar.", "Read chains with `import_chains()`.")
    if found.get("when") == found["date"]:
        del found["when"]
    if not (chunks := list(table.chunks(list(found.values())))):
        raise DataError(f"{table.name} has no rows.", "Check the file.")
    cells, reader = pl.concat(chunks), DateReader(table.name, date_order)

    def text(field: str) -> pl.Series:
        written = cells[str(found[field])] if field in found else pl.repeat("", len(cells), eager=True)
        return written.cast(pl.String).str.strip_chars().fill_null("")

    stamps = as_plain_dates([reader.stamps(cells[str(found["date"])])])[0]
    where = table.where(found["date"])
    require_readable(cells[str(found["date"])], stamps["date"], where, "date", can_map=False)
    if len(undated := text("date").filter(stamps["date"].is_null() & text("date").str.contains(r"\d"))):
        raise DataError(f"{table.name} has an event dated {undated[0]!r}, which is not a date.", "Correct that row.")
    if len(strange := text("scheduled").filter(~text("scheduled").str.to_lowercase().is_in(list(_TRUTH)))):
        raise DataError(f"{table.where(found['scheduled'])} holds {strange[0]!r}.", "Write true or false.")
    tickers = text("symbol").replace("", symbol or "")
    events = _timed(stamps, text("when").str.to_lowercase(), reader, table.name).with_columns(
        symbol=tickers.replace({ticker: clean_symbol(ticker) for ticker in tickers.unique()}).replace("", None),
        name=text("name").replace("", None),
        scheduled=text("scheduled").str.to_lowercase().replace_strict(_TRUTH, return_dtype=pl.Boolean),
    )
    usual_name = pl.when(pl.col("symbol").is_null()).then(pl.lit(table.stem or "event")).otherwise(pl.lit("earnings"))
    events = events.with_columns(pl.col("name").fill_null(usual_name)).drop_nulls("date")
    if events.is_empty():
        raise DataError(f"{table.name} has no dated events.", "Check the file.")
    days = pl.col("date").unique().sort()
    is_daily = (days.len() >= _LEAST_DAILY) & (days.diff().dt.total_days().median() == 1)
    if events.group_by("symbol", "name").agg(is_daily)["date"].any():
        raise WrongTable(
            f"{table.name} has a row for nearly every day, so it is no calendar.",
            "List only the days of events, or load a series with `load_market()`.",
        )
    is_announced = ~pl.col("name").str.contains("(?i)unscheduled|emergency")
    return as_calendar(events.with_columns(pl.col("scheduled") & is_announced))


def _timed(stamps: pl.DataFrame, words: pl.Series, reader: DateReader, file: str) -> pl.DataFrame:
    """Each event's `date`, `when` and `zone`, from its stamp and the lower-case words for its time of day."""
    when = pl.lit(None, pl.String)
    for meaning, spellings in _WHEN.items():
        when = pl.when(pl.lit(words).str.contains(spellings)).then(pl.lit(meaning)).otherwise(when)
    named = stamps.select("date", when=when)
    is_clock = named["when"].is_null() & ~words.str.contains(_UNKNOWN)
    if len(strange := words.filter(is_clock & ~words.str.contains(r"\d:\d\d"))):
        raise DataError(
            f"{file} gives an event's time as {strange[0]!r}.",
            "Write `before open`, `after close` or a time such as 14:00, or leave it blank.",
        )
    clocks = reader.times(words.set(~is_clock, None), stamps["date"]) if is_clock.any() else stamps
    clocks = clocks.with_columns(clocks.get_column("date", default=stamps["date"]))
    as_named = pl.struct("date", "when", zone=pl.lit(None, pl.String))
    timed = pl.when(is_clock).then(_as_time(clocks)).otherwise(_as_time(stamps))
    return named.select(pl.when(pl.col("when").is_not_null()).then(as_named).otherwise(timed).struct.unnest())


def _as_time(stamps: pl.DataFrame) -> pl.Series:
    """Stamps as `date`, `when` and `zone`. Those that name a zone are given in UTC."""
    stamps = stamps.with_columns(
        pl.lit(None, pl.Float64).alias(name) for name in ("hour", "utc_offset") if name not in stamps
    )
    minutes = (60 * (pl.col("hour") - pl.col("utc_offset").fill_null(0))).round()
    moment = pl.col("date").cast(pl.Datetime("ms")) + pl.duration(minutes=minutes)
    zone = pl.when(pl.col("utc_offset").is_not_null()).then(pl.lit("UTC"))
    timed = pl.struct(date=pl.coalesce(moment.dt.date(), "date"), when=moment.dt.strftime("%H:%M"), zone=zone)
    return stamps.select(timed).to_series()
