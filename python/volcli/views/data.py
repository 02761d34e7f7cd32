"""Imports, data sets and market series."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.data import Listing
from volcli.api.data_info import Info
from volcli.ingest.cleaning.report import ImportReport
from volcli.views.parts import Beside, Column, Rows, count, facts, heading, line, notes, page

_MOST_GAPS = 6


def _tally(read: int, kept: int, dropped: dict[str, int]) -> Rows:
    names = ["read", "kept", *(f"dropped: {reason}" for reason in dropped)]
    frame = pl.DataFrame({"what": names, "quotes": [read, kept, *dropped.values()]}).with_columns(
        share=pl.col("quotes") / read
    )
    return Rows(
        frame, [Column("what", ""), Column("quotes"), Column("share", form=".1%")], ["", "bold", *[""] * len(dropped)]
    )


def import_view(report: ImportReport) -> RenderableType:
    changes = {"new": report.new_days, "replaced": report.replaced_days, "already there": report.unchanged_days}
    about = f"{count(report.days, 'day')}, {report.first} to {report.last}: " + ", ".join(
        f"{days:,} {what}" for what, days in changes.items() if days
    )
    return page(
        Group(heading(f"Data set {report.dataset}", report.symbol or "", simulated=report.simulated), line(about)),
        _tally(report.read, report.kept, report.dropped),
        notes(report.assumptions, "dim"),
    )


def listing_view(listing: Listing) -> RenderableType:
    if listing.datasets.is_empty():
        return line(
            "No data sets yet, so commands use a simulated demo. Add real quotes with `volcli data import PATH`."
        )
    frame = listing.datasets.with_columns(
        default=pl.when(pl.col("name") == listing.default).then(pl.lit("*")).otherwise(pl.lit("")),
        symbol=pl.when("simulated").then(pl.lit("simulated")).otherwise("symbol"),
    )
    columns = [
        Column("default", ""),
        *map(Column, ("name", "symbol", "first", "last", "days", "quotes")),
        Column("iv", spare=1),
        Column("filters", spare=2),
    ]
    return Group(
        Rows(frame, columns),
        line("* is the default; --data picks another.", "dim"),
        notes(frame["problem"].drop_nulls()),
    )


def info_view(info: Info) -> RenderableType:
    settings = info.settings
    commonest = sorted(info.dropped, key=lambda reason: -info.dropped[reason])
    columns = [
        Column("year", form="d"),
        *map(Column, ("days", "missing", "read", "kept")),
        *(Column(reason, spare=rank) for rank, reason in enumerate(commonest, 1)),
    ]
    gaps = Group(
        heading(f"{count(len(info.gaps), 'gap')}", "the longest" * (len(info.gaps) > _MOST_GAPS)),
        Rows(
            info.gaps.sort("sessions", descending=True, maintain_order=True).head(_MOST_GAPS),
            list(map(Column, info.gaps.columns)),
        ),
    )
    about = {
        "days": f"{info.days:,}, {info.first} to {info.last}",
        "vols": f"{settings.iv}, {settings.exercise.title()} exercise",
        "filters": str(settings.filters),
    }
    return page(
        Group(heading(f"Data set {info.dataset}", settings.symbol or "", simulated=info.simulated), facts(about)),
        Rows(info.years, columns),
        Beside([_tally(info.read, info.kept, info.dropped), gaps if len(info.gaps) else line("No gaps.")], 44),
        notes(info.assumptions, "dim"),
    )


def series_view(series: pl.DataFrame, missing: list[str]) -> RenderableType:
    if series.is_empty():
        return line(
            "No market series are loaded. Add them with `volcli data market PATH` or `volcli data fetch market`."
        )
    verdict = (
        f"The classic state still lacks {', '.join(missing)}."
        if missing
        else "All 13 of the classic state series can be built."
    )
    return Group(Rows(series, list(map(Column, series.columns))), line(verdict, "dim"))
