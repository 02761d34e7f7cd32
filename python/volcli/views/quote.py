"""The call and the put of one strike of a chain."""

from dataclasses import replace

import numpy as np
import polars as pl
from rich.table import Table
from rich.text import Text

from volcli.api.chain import Chain
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import PINK
from volcli.views.chain import by_strike
from volcli.views.parts import Column, Rows, cell, heading, line, moment, price_form, time_left
from volcli.views.smiles import SmileWindow, miss_chart, smile_chart

_FIGURES = {
    "iv_bid": ("vol of bid", "vol"),
    "iv": ("vol of mid", "vol"),
    "iv_ask": ("vol of ask", "vol"),
    "model_iv": ("fair vol", "vol"),
    "delta": ("delta", "+.3f"),
    "gamma": ("gamma", ".4g"),
    "vega": ("vega, a point", ".4f"),
    "theta": ("theta, a day", "+.4f"),
    "rho": ("rho, for 1%", "+.4f"),
    "volume": ("volume", ",.0f"),
    "open_interest": ("open interest", ",.0f"),
}


def quote_title(result: Chain, strike: float) -> Text:
    """The contract's name, with its term and the snapshot."""
    name = f"{result.root or result.symbol or ''} {result.expiry} {strike:.8g}, {time_left(result.tau, 1)}".lstrip()
    return heading(name, f"{moment(None, result.date, result.instant)}, {result.dataset}", simulated=result.simulated)


def quote_table(result: Chain, strike: float) -> Table:
    """A column for each right that is quoted, with its market, its fair value and its Greeks."""
    quotes, form = result.table.filter(strike=strike).sort("right"), price_form(result.forward)
    prices = {"bid": ("bid", form), "mid": ("mid", form), "ask": ("ask", form), "price": ("fair value", form)}
    table = Table(box=None, pad_edge=False, header_style="bold")
    table.add_column(line(result.currency, "dim"), style="dim", no_wrap=True)
    for right in quotes["right"]:
        table.add_column(line(right), justify="right", min_width=8, overflow="fold")
    for name, (label, own) in (prices | _FIGURES).items():
        if quotes[name].count():
            cells = (line(cell(value, own)) for value in quotes[name])
            table.add_row(line(label), *cells, style="bold" if name in ("price", "model_iv") else None)
    table.add_row(line("in the fit"), *(line("yes" if status == "kept" else status) for status in quotes["status"]))
    return table


def neighbour_rows(result: Chain, strike: float, count: int) -> Rows:
    """The vols of so many strikes around one, which is in bold."""
    strikes = by_strike(result)
    first = min(strikes["strike"].search_sorted(strike) - count // 2, len(strikes) - count)
    near = strikes.slice(max(first, 0), count).with_columns(miss=pl.col("iv") - pl.col("model_iv"))
    columns = [
        Column("strike", form=".8g"),
        Column("iv", "mid vol", "vol"),
        Column("model_iv", "fair vol", "vol"),
        Column("miss", "gap", "+vol"),
    ]
    return Rows(near, columns, ["bold" if other == strike else "" for other in near["strike"]])


def strike_charts(result: Chain, strike: float, window: SmileWindow) -> list[LineChart]:
    """The smile with a strike marked, and the quotes' distances from it. An expiry that was not fitted has neither."""
    kept = result.table.filter(pl.col("status") == "kept")
    if result.tau not in result.day.quotes["tau"] or kept.is_empty():
        return []
    smile = replace(smile_chart(result.day, result.surface, result.tau, result.model, window), title="Smile")
    kept = kept.drop_nulls(["model_iv", "iv"]).sort("strike")
    misses = miss_chart(kept, "model_iv", result.model, window)
    return [_marked(smile, result.day.quotes.filter(tau=result.tau), strike), _marked(misses, kept, strike)]


def _marked(chart: LineChart, quotes: pl.DataFrame, strike: float) -> LineChart:
    """A chart of these quotes, with a mark midway between the dots of one strike."""
    dots = np.array([series.numbers() for series in chart.series if series.kind == "dots"])
    own = np.ma.masked_invalid(dots[:, :, (quotes["strike"] == strike).to_numpy()])
    x, y = own.mean(axis=0).filled(np.nan)
    return replace(chart, series=[*chart.series, Series(f"{strike:.8g}", x, y, "marks", PINK)])
