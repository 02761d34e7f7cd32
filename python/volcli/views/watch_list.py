"""The watch list: a row of figures for each underlying."""

from dataclasses import replace

import polars as pl
from rich.console import RenderableType

from volcli.api.today import Today
from volcli.core.notes import counted
from volcli.views.events import SHORT_NAME
from volcli.views.parts import Column, Rows, by_sign, heading, line, notes
from volcli.views.screenful import GAP, Screenful, Stretch

WATCHED = [
    Column("symbol"),
    Column("spot", form=",.2f", spare=4),
    Column("return", "move", "+.1%", 3, tint=by_sign),
    Column("atm_30", "30d", "vol"),
    Column("atm_30_change", "change", "+vol", 1, tint=by_sign),
    Column("iv_rank", "rank", ".0f", 1),
    Column("risk_reversal_30", "skew", "vol", 5),
    Column("realized_20", "realized", "vol", 2),
    Column("variance_premium_30", "premium", "vol", 6),
    Column("event_days", "event in", "d", 2),
    Column("event_move", "priced", ".1%", 2),
]
"""The main columns."""
_MORE = {
    "atm_30_change": [Column("ex_events_30", "ex events", "vol", 9), Column("atm_90", "90d", "vol", 8)],
    "risk_reversal_30": [Column("butterfly_30", "fly", "vol", 11)],
    "realized_20": [Column("realized_forecast_30", "forecast", "vol", 12)],
    "event_move": [
        Column("event_name", "event", spare=10),
        Column("borrow_30", "borrow", ".1%", 13),
        Column("quotes", spare=7),
    ],
}
"""The columns that a wide terminal has room for, by the main one that they follow."""
COLUMNS = [shown for column in WATCHED for shown in (column, *_MORE.get(column.name, ()))]
UNITS = "Vols in %, at 30 days. Events in days."


def watched_rows(result: Today) -> pl.DataFrame:
    """The rows as they are shown: a move as a share of the close before, and an unlisted event's days as a span."""
    least, most = pl.col("event_days_least"), pl.col("event_days")
    return result.underlyings.with_columns(
        pl.col("return").exp() - 1,
        SHORT_NAME,
        event_days=pl.when(least < most).then(pl.format("{} to {}", least, most)).otherwise(most.cast(pl.String)),
    )


def watch_list_view(result: Today, top: int | None) -> RenderableType:
    """The `top` rows, or as many as there is room for. The column that they are sorted by comes first."""
    rows, columns = watched_rows(result), COLUMNS
    if result.sort is None:
        rows = rows.sort("quotes", descending=True, maintain_order=True)
    elif result.sort not in ("symbol", "atm_30"):
        unlisted = Column(result.sort, form=".4g" if rows.schema[result.sort].is_float() else "")
        sorted_by = next((column for column in columns if column.name == result.sort), unlisted)
        symbol, *others = (column for column in columns if column != sorted_by)
        columns = [symbol, replace(sorted_by, spare=0), *others]
    name = counted(result.symbols, "underlying")
    if result.when is not None:
        name = f"{result.matched:,} of {name} with {result.when}"
    order = f"by {result.sort}" if result.sort else "the most quoted first"

    def table(lines: int) -> Rows:
        return Rows(rows.head(lines - 1), columns)

    return Screenful(
        heading(f"{name} on {result.date}", f"{result.dataset}, {order}", simulated=result.simulated),
        GAP,
        table(top + 1) if top else Stretch(table, 6, len(rows) + 1),
        line(f"{UNITS} --top sets the rows; --symbol is a page.", "dim"),
        notes(result.notes),
    )
