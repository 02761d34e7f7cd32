"""The table of figures."""

import polars as pl
from rich.console import Group, RenderableType

from volcli.api.history import VolHistory
from volcli.charts.lines import LineChart, Series
from volcli.core.notes import counted
from volcli.core.units import POINTS
from volcli.views.parts import Column, Rows, heading, line
from volcli.views.screenful import GAP, Screenful, Stretch, chart_row

_MOST_DAYS = 15
_DRAWN = {"atm_30": "30-day implied", "realized_20": "20-day realized", "realized_forecast_30": "forecast"}
_FIGURES = [
    Column("spot", form=",.2f", spare=3),
    Column("atm_30", "30d", "vol"),
    Column("atm_60", "60d", "vol", 7),
    Column("atm_90", "90d", "vol", 4),
    Column("risk_reversal_30", "skew", "vol", 1),
    Column("butterfly_30", "fly", "vol", 6),
    Column("variance_swap_30", "swap", "vol", 5),
    Column("realized_20", "realized", "vol", 1),
    Column("realized_forecast_30", "forecast", "vol", 2),
    Column("iv_rank", "rank", ".0f", 1),
]


def history_view(result: VolHistory) -> RenderableType:
    """One underlying's vols as a chart with its last rows, or the last row of each of several."""
    table, span = result.table, f"{result.first} to {result.last}"
    name = counted(result.symbols, "underlying") if result.symbols > 1 else table["symbol"][0] or result.dataset
    title = heading(f"History of {name}", f"{result.dataset}, {span}", simulated=result.simulated)
    if result.symbols > 1:
        last = table.unique("symbol", keep="last", maintain_order=True)
        columns = [Column("symbol"), Column("date"), *_FIGURES]
        words = f"Each one's last day, in vol points. -o writes all {len(table):,} rows; --symbol draws one."
        rows = Stretch(lambda lines: Rows(last.head(lines - 1), columns), 4, len(last) + 1)
        return Screenful(title, GAP, rows, line(words, "dim"))
    when = Column("time", form="%Y-%m-%d %H:%M") if table["date"].is_duplicated().any() else Column("date")
    words = (
        f"Vol points. Skew and fly are at 25 delta. -o writes {counted(len(table), 'row')} of {table.width} columns."
    )
    return Screenful(
        title,
        chart_row([history_chart(table)], 12, 28),
        GAP,
        Stretch(lambda lines: Rows(table.tail(lines - 1), [when, *_FIGURES]), 4, min(len(table), _MOST_DAYS) + 1),
        line(words, "dim"),
    )


def history_chart(table: pl.DataFrame) -> RenderableType:
    """One underlying's implied, realized and forecast vols at each close."""
    closes, series = table.filter("is_close"), []
    for name, label in _DRAWN.items():
        if len(known := closes.drop_nulls(name)):
            series.append(Series(label, known["date"], POINTS * known[name], "line" if len(known) > 1 else "dots"))
    return LineChart("Vol", "", "%", series, height=12) if series else Group()
