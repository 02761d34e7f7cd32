"""A day's figures: a page for one underlying, and a watch list for several."""

import math
from typing import Any

import polars as pl
from rich.console import Group, RenderableType
from rich.text import Text

from volcli.analysis.figures.columns import LEAST_FOR_A_FORECAST
from volcli.api.today import Today
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import GREY, SERIES
from volcli.core.units import POINTS
from volcli.views.events import SHORT_NAME
from volcli.views.parts import Column, Rows, by_sign, cell, heading, line, moment, notes
from volcli.views.screenful import GAP, Across, Screenful, Stretch, chart_row, if_room
from volcli.views.smiles import term_axis
from volcli.views.watch_list import watch_list_view

FIGURE_LINES = 8
"""The height of the tables of figures."""
EXPIRY_COLUMNS = [
    Column("expiry"),
    Column("days", form=",.0f"),
    Column("atm", "ATM", "vol"),
    Column("change", form="+vol", spare=1, tint=by_sign),
]
_EVENT_COLUMNS = [Column("name", "coming"), Column("date", "by"), Column("move", "priced", ".1%")]
_ABOVE_EXPIRIES = 3
"""The lines of a gap, a title and a header."""
_FIGURE_WIDTHS = (37, 41, 30)
_CHART_LINES, _LONGEST_DRAWN = 11, 400
_IMPLIED = {
    "atm_30": "30 days",
    "ex_events_30": "  without events",
    "atm_60": "60 days",
    "atm_90": "90 days",
    "forward_30_60": "30 to 60 days",
    "risk_reversal_30": "25d risk reversal",
    "butterfly_30": "25d butterfly",
}
_COMPARED = {
    "iv_rank": "30-day rank, 1 year",
    "iv_percentile": "  percentile",
    "variance_swap_30": "variance swap",
    "realized_20": "realized, 20 days",
    "realized_forecast_30": "forecast, 30 days",
    "variance_premium_30": "swap less forecast",
    "borrow_30": "borrow, %",
}


def today_view(result: Today, top: int | None = None) -> RenderableType:
    """The page or the watch list, with the `top` expiries or underlyings, or else with as many as there is room for.

    Where nothing meets the condition, one line says so.
    """
    if result.matched == 0:
        title = heading(f"Nothing meets {result.when} on {result.date}", result.dataset, simulated=result.simulated)
        return Group(title, notes(result.notes))
    if result.term is None:
        return watch_list_view(result, top)
    expiries, charts = expiry_rows(result), page_charts(result)

    def nearest(lines: int) -> Group:
        shown = expiries.head(lines - _ABOVE_EXPIRIES)
        about = f"the nearest {len(shown)} of {len(expiries)}; see --top" if len(shown) < len(expiries) else ""
        return Group(Text(), heading("Expiries", about), Rows(shown, EXPIRY_COLUMNS))

    return Screenful(
        page_title(result),
        Across(figure_tables(result), _FIGURE_WIDTHS),
        GAP,
        chart_row(charts, 9) if charts else line("No expiry has quotes near the money.", "dim"),
        nearest(top + _ABOVE_EXPIRIES) if top else if_room(Stretch(nearest, 6, len(expiries) + _ABOVE_EXPIRIES)),
        line(event_line(result)),
        line(lacking_line(result), "dim"),
        notes(result.notes),
    )


def page_title(result: Today) -> Text:
    """The heading of one underlying's page."""
    row = result.underlyings.row(0, named=True)
    about = f"spot {cell(row['spot'], ',.2f')}"
    if row["return"] is not None:
        about += f" ({cell(math.expm1(row['return']), '+.2%')})"
    # A day's last snapshot so far counts as its close, and may be of the morning.
    title = moment(row["symbol"], result.date, row["time"])
    return heading(title, f"{result.dataset}, {about}", simulated=result.simulated)


def figure_tables(result: Today) -> list[Rows]:
    """One underlying's implied vols, what they are compared with, and any events that they price."""
    row = result.underlyings.row(0, named=True)
    tables = [_figures(row, _IMPLIED, "implied"), _figures(row, _COMPARED, "context")]
    if result.events is not None and len(events := result.events.filter("is_priced")):
        tables.append(Rows(events.with_columns(SHORT_NAME).head(FIGURE_LINES - 1), _EVENT_COLUMNS))
    return tables


def page_charts(result: Today) -> list[LineChart]:
    """One underlying's term structure and its vol cone, where it has enough quotes and days for them."""
    assert result.term is not None and result.cone is not None
    return [chart for chart in (_term_chart(result.term), _cone_chart(result.cone)) if chart]


def expiry_rows(result: Today) -> pl.DataFrame:
    """One underlying's expiries, each with the `change` in its vol at the money since the close before."""
    assert result.term is not None
    term = result.term.with_columns(turn=pl.int_range(pl.len()).over("date", "expiry"))
    before = term.filter(pl.col("date") < result.date).select("expiry", "turn", before="atm")
    now = term.filter(date=result.date).join(before, on=["expiry", "turn"], how="left", maintain_order="left")
    return now.select("expiry", "days", "atm", change=pl.col("atm") - pl.col("before"))


def _figures(row: dict[str, Any], labels: dict[str, str], title: str) -> Rows:
    """Some figures in points, with their changes. A rank is in points already."""
    scales = {name: 1 if name.startswith("iv_") else POINTS for name in labels}
    table = pl.DataFrame(
        [(label, row[name], row[f"{name}_change"], scales[name]) for name, label in labels.items()],
        {"label": pl.String, "now": pl.Float64, "change": pl.Float64, "scale": pl.Float64},
        orient="row",
    )
    since = f"since {row['previous']:%m-%d}" if row["previous"] else "change"
    columns = [Column("label", title), Column("now"), Column("change", since, "+.2f", 1, tint=by_sign)]
    return Rows(table.with_columns(pl.col("now", "change") * pl.col("scale")), columns)


def _term_chart(term: pl.DataFrame) -> LineChart | None:
    near = term.filter(pl.col("days") <= _LONGEST_DRAWN)
    shown = near if len(near) else term
    series = [
        Series(str(date), day["days"], POINTS * day["atm"], "line" if len(day) > 1 else "dots")
        for (date,), day in shown.partition_by("date", as_dict=True).items()
    ]
    if not series:
        return None
    days = shown["days"].to_numpy()
    return LineChart(
        "Term structure", "days", "ATM vol %", series, height=_CHART_LINES, x_axis=term_axis(days.min(), days.max())
    )


def _cone_chart(cone: pl.DataFrame) -> LineChart | None:
    """The cone's edges and median in grey, under the realized and implied vols of now."""
    known = cone.drop_nulls("median")
    if len(known) < 2:
        return None
    edges = {"low": "range, median", "median": "", "high": ""}
    series = [Series(label, known["window"], POINTS * known[name], colour=GREY) for name, label in edges.items()]
    for name, colour in zip(("implied", "realized"), SERIES, strict=False):
        now = known.drop_nulls(name)
        series.append(Series(name, now["window"], POINTS * now[name], colour=colour))
    return LineChart("Vol cone", "sessions", "vol %, up to two years", series, height=_CHART_LINES)


def event_line(result: Today) -> str:
    """One underlying's next event, and the move that is priced for it."""
    if result.events is None or (events := result.events.filter("is_priced")).is_empty():
        return "No event before the last expiry stands out from ordinary days."
    event = events.with_columns(SHORT_NAME).sort("is_own", descending=True, maintain_order=True).row(0, named=True)
    day = f"from {event['after']} to {event['date']}" if event["after"] else f"on {event['date']} {event['when'] or ''}"
    priced = "its move cannot be told" if event["move"] is None else f"a move of {event['move']:.1%} is priced"
    return f"Next event: {event['name']} {day.strip()}; {priced}."


def lacking_line(result: Today) -> str:
    """The unit, and the history that one underlying's missing figures need."""
    row = result.underlyings.row(0, named=True)
    needs = {
        "realized_20": "20 for realized",
        "realized_forecast_30": f"{LEAST_FOR_A_FORECAST} for forecast",
        "iv_rank": "a year for rank",
    }
    lacking = [words for name, words in needs.items() if row[name] is None]
    return "Vols in %." + (f" Days needed: {', '.join(lacking)}." if lacking else "")
