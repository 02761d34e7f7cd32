"""A book's risk. Its sums come last, where they stay on a small screen."""

import polars as pl
from rich.console import Group, RenderableType
from rich.text import Text

from volcli.analysis.risk import PARTS
from volcli.api.risk import Risk
from volcli.charts.lines import LineChart, Series
from volcli.core.notes import counted
from volcli.core.units import POINTS
from volcli.views.parts import (
    Beside,
    Column,
    Rows,
    bid_and_ask,
    by_sign,
    cell,
    even_form,
    heading,
    line,
    notes,
    price_form,
)
from volcli.views.screenful import GAP, Screenful, Stretch, chart_row, if_room

_LEAST_ROWS, _MOST_NAMED, _MOST_SHOCKS = 3, 3, 9
_SMILES = {"strike": "each strike keeps its vol", "moneyness": "the smile moves with the spot"}
_MONEY = [Column("value", form=",.0f")]
_DECAY = [Column("vega", form="+,.0f"), Column("theta", form="+,.0f")]
_DELTA = Column("delta", form="+,.2f")


def risk_title(result: Risk) -> Text:
    """The number of positions, the day, and where the marks come from."""
    title = f"{counted(result.positions, 'position')} on {result.date}"
    return heading(title, f"{result.dataset}, {result.model} model", simulated=result.simulated)


def position_rows(result: Risk) -> Rows:
    """Each position with its market, its value and its Greeks."""
    form = price_form(result.underlyings["spot"].to_numpy().min())
    bid, ask = bid_and_ask(form, 3)
    market = [bid, Column("price", form=form), ask]
    columns = [Column("position"), Column("quantity", "held", "+,.10g"), *market, *_MONEY, _DELTA]
    spare = [Column("gamma", form=even_form(result.table["gamma"], 4), spare=4), Column("vega", form="+,.0f", spare=1)]
    return Rows(result.table, [*columns, *spare, Column("theta", form="+,.0f", spare=2), *_profit(result.table)])


def _profit(rows: pl.DataFrame) -> list[Column]:
    return [Column("profit", form="+,.0f", tint=by_sign)] if "profit" in rows else []


def group_rows(result: Risk, room: int) -> Rows:
    """Sums by expiry, or by underlying where there are several and too many expiries."""
    is_by_expiry = len(result.underlyings) == 1 or len(result.expiries) <= room
    rows = result.expiries if is_by_expiry else result.underlyings
    columns = [Column("symbol", spare=0 if rows["symbol"].count() else 9)]
    if is_by_expiry:
        rows = rows.with_columns(pl.col("expiry").cast(pl.String).fill_null("underlying"))
        columns.append(Column("expiry"))
    if len(result.totals) > 1:
        columns.append(Column("currency", ""))
    gamma = Column("gamma", form=even_form(rows["gamma"], 4), spare=1)
    return Rows(rows, [*columns, *_MONEY, _DELTA, gamma, *_DECAY, *_profit(rows)])


def _by_group(result: Risk, room: int) -> Group:
    """The sums that there is room for. Those with most vega stay."""
    whole = group_rows(result, room)
    rows, columns = whole.frame, whole.columns
    if len(rows) <= room:
        return Group(Rows(rows, columns))
    shown = rows.filter(pl.col("vega").abs().rank("ordinal", descending=True) < room)
    more = f"And {len(rows) - len(shown):,} more with less vega: --json has all, and -o each position."
    return Group(Rows(shown, columns), line(more, "dim"))


def _shocks(scenarios: pl.DataFrame) -> Rows:
    wide = scenarios.pivot("spot_shock", index="vol_shock", values="profit")
    is_crowded = len(wide.columns) > _MOST_SHOCKS
    moves = [
        Column(name, f"{100 * float(name):+.4g}%", "+,.0f", place % 2 if is_crowded else 0, tint=by_sign)
        for place, name in enumerate(wide.columns[1:])
    ]
    shifts = Column("vol_shock", "vol \\ spot", "+.4g")
    return Rows(wide.with_columns(pl.col("vol_shock") * POINTS), [shifts, *moves])


def shock_tables(result: Risk) -> list[RenderableType]:
    """A caption, and each currency's profits under the shocks."""
    currencies = " and then ".join(name or "money" for name in result.scenarios["currency"].unique(maintain_order=True))
    caption = line(f"Profit at once in {currencies}, where {_SMILES[result.smile]}:", "dim")
    return [caption, *map(_shocks, result.scenarios.partition_by("currency", maintain_order=True))]


def left_out(result: Risk, most: int | None = None) -> list[str]:
    """A sentence on each position that is not in the sums, or on the first few."""
    return [
        f"Left out: {cell(quantity, '+,.10g')} {name}: {problem.rstrip('.')}."
        for name, quantity, problem in result.unpriced[:most].rows()
    ]


def total_lines(result: Risk) -> list[RenderableType]:
    """The sums of each currency."""
    lines: list[RenderableType] = []
    for total in result.totals.iter_rows(named=True):
        figures = {name: cell(total[name], "+,.0f") for name in total if name != "currency"}
        value = "Incomplete value" if result.table["price"].has_nulls() else "Value"
        profit = "Profit" if result.complete else "Incomplete profit"
        lines += [
            Text.assemble(
                line(f"{value} {cell(total['value'], ',.0f')} {total['currency']}".strip(), "bold"),
                f", vega {figures['vega']} a point, theta {figures['theta']} a day",
            ),
            line(
                ("" if result.delta is None else f"Delta {cell(result.delta, '+,.2f')}. ")
                + f"Cash delta {figures['cash_delta']}, cash gamma {figures['cash_gamma']} for 1%"
            ),
        ]
        if "profit" in total:
            lines += [
                line(f"{profit} since {result.since}: {figures['profit']} {total['currency']}".strip(), "bold"),
                line("From " + ", ".join(f"{part} {figures[f'{part}_profit']}" for part in PARTS)),
            ]
    return lines


def risk_view(result: Risk, *, each: bool = False) -> RenderableType:
    """The sums by expiry, or `each` position, above the shocks and the totals."""
    named = left_out(result, None if each else _MOST_NAMED)
    if others := len(result.unpriced) - len(named):
        named.append(f"Left out: {others:,} more, which --positions names.")
    sums = Stretch(lambda lines: _by_group(result, lines - 1), _LEAST_ROWS + 1, len(result.expiries) + 1)
    charts = chart_row(profit_charts(result), 12)
    return Screenful(
        risk_title(result),
        position_rows(result) if each else sums,
        GAP,
        if_room(Stretch(lambda lines: Group(charts.draw(lines - 1), Text()), charts.least + 1, charts.most + 1)),
        *shock_tables(result),
        GAP,
        *total_lines(result),
        notes([*named, *result.notes]),
    )


def profit_charts(result: Risk) -> list[LineChart]:
    """Each currency's profit by the spot, for each shock to vol."""
    charts = []
    for grid in result.scenarios.partition_by("currency", maintain_order=True):
        series = [
            Series(f"vol {POINTS * rows['vol_shock'][0]:+g}", 100 * rows["spot_shock"], rows["profit"])
            for rows in grid.partition_by("vol_shock", maintain_order=True)
        ]
        title = f"Profit where {_SMILES[result.smile]}" + ("" if result.complete else ", incomplete")
        charts.append(LineChart(title, "spot %", grid["currency"][0], series))
    return charts


def risk_charts(result: Risk) -> RenderableType:
    """The charts under the title."""
    return Group(risk_title(result), Beside(profit_charts(result)))
