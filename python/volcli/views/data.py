"""Imports, data sets and market series."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import polars as pl
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.table import Table
from rich.text import Text

from volcli.api.data import Filtered, Listing
from volcli.api.data_info import Info
from volcli.core.notes import counted
from volcli.ingest.report import ImportReport
from volcli.views.parts import Beside, Column, Rows, facts, heading, line, notes, page
from volcli.views.screenful import GAP, HALF, Screenful, Stretch

if TYPE_CHECKING:
    from volcli.api.data_events import EventCalendar
    from volcli.api.data_market import MarketSeries

_MOST_GAPS, _MOST_NAMED, _MOST_KINDS = 6, 6, 20
_FEWEST_YEARS = 2


def _tally(tallied: ImportReport | Info) -> Group:
    """The quotes that were read and kept, and those left out for each reason, the commonest first."""
    words = Text.assemble((f"{tallied.kept:,} quotes kept", "bold"), f" of {tallied.read:,} read.")
    if tallied.sound != tallied.kept:
        words += line(f" fit, price and screen use {tallied.sound:,}.", "dim")
    if not tallied.dropped:
        return Group(words)
    frame = pl.DataFrame({"reason": list(tallied.dropped), "quotes": list(tallied.dropped.values())})
    frame = frame.with_columns(share=pl.col("quotes") / tallied.read).sort("quotes", descending=True)
    columns = [Column("reason", "left out"), Column("quotes"), Column("share", form=".1%")]
    return Group(words, _in_halves(frame, columns))


def _in_halves(frame: pl.DataFrame, columns: list[Column]) -> RenderableType:
    """A long and narrow table, as two that stand side by side."""
    middle = (len(frame) + 1) // 2 if len(frame) > 4 else len(frame)
    halves = [Rows(part, columns) for part in (frame[:middle], frame[middle:]) if len(part)]
    return Constrain(Beside(halves, HALF), 2 * HALF + 4)


def _assumptions(assumptions: Sequence[str]) -> RenderableType | None:
    """A list whose wrapped lines are indented, so that each sentence can be found."""
    grid = Table.grid(padding=(0, 1))
    grid.add_column()
    grid.add_column(overflow="fold")
    for words in assumptions:
        grid.add_row(line("-", "dim"), notes([words], ""))
    return Group(heading("Assumed"), grid) if assumptions else None


def _skipped(skipped: dict[str, str]) -> Group:
    if not skipped:
        return Group()
    more = ", of which --json lists all" if len(skipped) > _MOST_NAMED else ""
    named = (f"{symbol}: {reason}" for symbol, reason in list(skipped.items())[:_MOST_NAMED])
    return Group(heading(f"{counted(len(skipped), 'underlying')} skipped{more}"), notes(named))


def import_view(report: ImportReport) -> RenderableType:
    """What an import read, kept and assumed."""
    changes = {
        "new": report.new_days,
        "replaced": report.replaced_days,
        "added to": report.extended_days,
        "already there": report.unchanged_days,
    }
    about = f"{counted(report.days, 'day')}, {report.first} to {report.last}: " + ", ".join(
        f"{days:,} {what}" for what, days in changes.items() if days
    )
    if report.snapshots > report.days:
        about += f"; {report.snapshots:,} snapshots"
    holds = counted(report.symbols, "underlying") if report.symbols > 1 else report.symbol
    title = ", ".join(filter(None, [holds, f"venue {report.venue}"]))
    return page(
        Group(heading(f"Data set {report.dataset}", title, simulated=report.simulated), line(about)),
        _tally(report),
        _skipped(report.skipped),
        _assumptions(report.assumptions),
    )


def listing_view(listing: Listing) -> RenderableType:
    """A row for each data set."""
    if listing.datasets.is_empty():
        return line(
            "No data sets yet, so commands use a simulated demo.\nAdd real quotes with `volcli data import PATH`."
        )
    frame = listing.datasets.with_columns(
        default=pl.when(pl.col("name") == listing.default).then(pl.lit("*")).otherwise(pl.lit("")),
        symbol=pl.when("simulated")
        .then(pl.lit("simulated"))
        .when(pl.col("symbols") > 1)
        .then(pl.Series([counted(count or 0, "symbol") for count in listing.datasets["symbols"]]))
        .otherwise("symbol"),
    )
    columns = [
        Column("default", ""),
        *map(Column, ("name", "symbol", "first", "last", "days", "quotes")),
        Column("iv", "vols", spare=1),
        Column("filters", spare=2),
    ]
    return Group(
        Rows(frame, columns),
        line("* is the default; --data picks another.", "dim"),
        notes(frame["problem"].drop_nulls()),
    )


def info_view(info: Info) -> RenderableType:
    """A data set's terms, its latest years, and what its imports left out."""

    def years(lines: int) -> Rows:
        return _years(info, info.years.tail(lines - 1))

    more = {
        "year": len(info.years) if len(info.years) > _FEWEST_YEARS else 0,
        "gap": len(info.gaps),
        "skipped underlying": len(info.skipped),
    }
    counts = ", ".join(counted(count, noun) for noun, count in more.items() if count)
    assumed = counted(len(info.assumptions), "assumption")
    return Screenful(
        _about(info),
        GAP,
        Stretch(years, _FEWEST_YEARS + 1, len(info.years) + 1),
        GAP,
        _tally(info),
        GAP,
        line(f"--details has {counts} and {assumed}." if counts else f"--details has {assumed}.", "dim"),
    )


def info_details(info: Info) -> RenderableType:
    """A data set's terms, its coverage by year, its gaps, and what its imports left out and assumed."""
    gaps = Group(
        heading(f"{counted(len(info.gaps), 'gap')}", "the longest" if len(info.gaps) > _MOST_GAPS else ""),
        Rows(
            info.gaps.sort("sessions", descending=True, maintain_order=True).head(_MOST_GAPS),
            list(map(Column, info.gaps.columns)),
        ),
    )
    return page(
        _about(info),
        _years(info, info.years),
        _tally(info),
        gaps if len(info.gaps) else None,
        _skipped(info.skipped),
        _assumptions(info.assumptions),
    )


def _about(info: Info) -> Group:
    settings = info.settings
    days = f"{info.days:,}, {info.first} to {info.last}" + ("" if len(info.gaps) else ", with no gaps")
    if (most := max(info.times.group_by("symbol", "date").len()["len"])) > 1:
        days += f"; {info.snapshots:,} snapshots, up to {most:,} a day"
    about = {"days": days, **_terms(info), "vols": settings.iv, "filters": str(settings.filters)}
    return Group(heading(f"Data set {info.dataset}", settings.symbol or "", simulated=info.simulated), facts(about))


def _years(info: Info, years: pl.DataFrame) -> Rows:
    commonest = sorted(info.dropped, key=lambda reason: -info.dropped[reason])
    reasons = [Column(reason, spare=rank) for rank, reason in enumerate(commonest, 1)]
    return Rows(years, [Column("year", form="d"), *map(Column, ("days", "missing", "read", "kept")), *reasons])


def _terms(info: Info) -> dict[str, str]:
    if venue := info.venue:
        size = f"{venue.multiplier:,g} {venue.currency} a point" if venue.multiplier else venue.currency
        kind = "futures" if venue.on_futures else "a spot"
        terms = [venue.name, venue.zone, f"{venue.exercise.title()} options on {kind}", size]
        return {"venue": ", ".join(filter(None, terms))}
    table = info.underlyings
    venues = ", ".join(f"{number:,} on {name}" for name, number in table["venue"].value_counts(sort=True).rows())
    stale = table.filter("stale").sort("last", "symbol", descending=[True, False])
    named = ", ".join(f"{symbol} since {last}" for symbol, last in stale.select("symbol", "last").head(3).rows())
    return {"underlyings": venues, "stale": f"{len(stale):,}, such as {named}" if len(stale) else "none"}


def filters_view(result: Filtered) -> RenderableType:
    """A data set's filters, and what they keep."""
    about = {"filters": str(result.filters), "kept": counted(result.kept, "quote")}
    return Group(heading(f"Data set {result.dataset}", simulated=result.simulated), facts(about))


def calendar_view(result: "EventCalendar") -> RenderableType:
    """The most frequent kinds of event in the calendar."""
    kinds, others = result.kinds.head(_MOST_KINDS), len(result.kinds) - _MOST_KINDS
    more = [line(f"And {others:,} more names.", "dim")] if others > 0 else []
    title = heading("Calendar", f"{counted(result.loaded, 'event')} from your files")
    return Group(title, Rows(kinds, list(map(Column, kinds.columns))), *more, notes(result.notes))


def series_view(result: "MarketSeries", *below: RenderableType) -> RenderableType:
    """The market series that are loaded, and those that the classic recipe lacks."""
    series = result.series
    if series.is_empty():
        words = "No market series are loaded.\nAdd them with `volcli data market PATH` or `volcli data fetch market`."
        return Group(line(words), *below)
    columns = [Column("name"), Column("first"), Column("last"), Column("values", spare=1)]

    def table(lines: int) -> RenderableType:
        return Rows(series, columns) if lines > len(series) else _in_halves(series, columns)

    verdict = "The classic recipe has all the series that it reads."
    if result.missing:
        verdict = f"The classic recipe still lacks {', '.join(result.missing)}."
    return Screenful(
        heading(f"{len(series):,} market series"),
        Stretch(table, (len(series) + 1) // 2 + 1, len(series) + 1),
        line(verdict, "dim"),
        *below,
    )
