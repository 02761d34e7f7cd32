"""The screen, and one pick with its reason."""

from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl
from rich.console import Group, RenderableType

from volcli.api.screen import Screen
from volcli.charts.lines import LineChart, Series
from volcli.charts.palette import BLUE, GREY, ORANGE, PINK
from volcli.core.notes import counted
from volcli.core.units import DAYS_PER_YEAR, POINTS
from volcli.views.parts import Beside, Column, Rows, cell, facts, heading, line, moment, notes, page
from volcli.views.smiles import expiry_title, miss_chart, quote_dots

_PICK_COLUMNS = [
    Column("number", "#", spare=3),
    Column("side"),
    Column("contract"),
    Column("market", "bid/ask"),
    Column("fair", "fair (90%)"),
    Column("edge", "pts"),
    Column("edge_money"),
    Column("score", form=".1f", spare=2),
    Column("delta", form="+.2f", spare=1),
    Column("vega", spare=4),
    Column("volume", spare=5),
    Column("open_interest", "open int.", spare=6),
    Column("iv", "vol", "vol", 7),
    Column("fair_iv", "fair vol", "vol", 8),
]
_NEAR_STRIKES = 12


def pick_columns(result: Screen) -> list[Column]:
    """The columns of a table of picks, with money in the screen's currency."""
    money = [Column("edge_money", result.currency, _money_form(result))]
    if "," in result.currency:
        money = [Column("edge_money", "money", _money_form(result)), Column("currency", "")]
    return [shown for column in _PICK_COLUMNS for shown in (money if column.name == "edge_money" else [column])]


def _money_form(result: Screen) -> str:
    """Whole amounts for contracts, and cents where a contract is one unit or its size is unknown."""
    return ",.0f" if (result.picks["multiplier"].fill_null(1) >= 10).all() else ",.2f"


def _contract(row: dict[str, Any]) -> str:
    return f"{row['root'] or ''} {row['expiry']} {row['strike']:g}".lstrip()


def _margin(money: float) -> str:
    """A price's error bar. It is never zero, which would pass for certainty."""
    return f"{money:.2f}" if money >= 0.005 else f"{max(money, 0.001):.3f}"


def side_styles(picks: pl.DataFrame) -> list[str]:
    return [BLUE if side == "buy" else ORANGE for side in picks["side"]]


def pick_rows(picks: pl.DataFrame) -> pl.DataFrame:
    rows = picks.to_dicts()
    texts = {
        "contract": [_contract(row) + row["right"][0].upper() for row in rows],
        "market": [
            f"{cell(row['bid'])}/{row['ask']:.2f}" if row["ask"] is not None else cell(row["mid"]) for row in rows
        ],
        "fair": [f"{row['fair_price']:.2f} +-{_margin((row['price_high'] - row['price_low']) / 2)}" for row in rows],
    }
    return picks.with_row_index("number", 1).with_columns(
        pl.Series(name, values, pl.String) for name, values in texts.items()
    )


def surface_line(result: Screen) -> str:
    if result.verdict is None:
        return (
            "no network to say whether it is rich or cheap"
            if result.model
            else "no model to say whether it is rich or cheap"
        )
    beyond = f"{result.above_interval:.0%} over and {result.below_interval:.0%} under its interval"
    return f"{result.verdict}: {result.surface_gap:+.2f} points on the model, {beyond}"


def screen_header(result: Screen) -> RenderableType:
    model = result.model or "none"
    if result.trained_until:
        model = f"trained on {result.trained_from} to {result.trained_until} ({result.run or model})"
    holds = f"spot {result.spot:,.2f}" if result.spot else counted(result.symbols, "underlying")
    title = heading(
        f"Screen of {moment(result.symbol, result.date, result.time)}",
        f"{result.dataset}, {holds}, {result.flagged} of {counted(result.quotes, 'quote')} flagged",
        simulated=result.simulated,
    )
    about = {"model": model, "surface": surface_line(result)} if result.spot else {"model": model}
    return Group(title, facts(about), notes(result.notes))


def nothing_line(result: Screen) -> RenderableType:
    return line(
        "Nothing today that passes the filters."
        if result.flagged
        else "Nothing today: no quote is out of line by more than its spread and its error bar."
    )


def screen_view(result: Screen) -> RenderableType:
    if result.picks.is_empty():
        return page(screen_header(result), nothing_line(result))
    key = (
        "Edge after crossing the spread, in vol points and for a contract; "
        "score is the edge over its error bar. --pick N draws one."
    )
    return page(
        screen_header(result),
        Rows(pick_rows(result.picks), pick_columns(result), side_styles(result.picks)),
        line(key, "dim"),
    )


def chain_charts(result: Screen) -> tuple[LineChart, LineChart]:
    """The expiry nearest 30 days, for a day without picks."""
    distance = (pl.col("tau") - 30 / DAYS_PER_YEAR).abs()
    smile = result.chain.filter(distance == distance.min())
    return _smile_chart(smile, []), miss_chart(smile, "fair_iv", "fair")


def _smile_chart(smile: pl.DataFrame, marks: list[Series]) -> LineChart:
    curves = (("model", "model_iv", GREY), ("fair", "fair_iv", BLUE))
    lines = [
        Series(label, smile["strike"], POINTS * smile[name], colour=colour)
        for label, name, colour in curves
        if smile[name].count()
    ]
    return LineChart(expiry_title(smile), "strike", "vol %", [*lines, *quote_dots(smile), *marks], height=12)


def pick_charts(result: Screen, position: int) -> tuple[LineChart, LineChart]:
    pick = result.picks.row(position, named=True)
    smile = result.chain.filter(symbol=pick["symbol"], root=pick["root"], expiry=pick["expiry"])
    place = int(
        smile.select((pl.col("strike") == pick["strike"]) & (pl.col("right") == pick["right"])).to_series().arg_max()
        or 0
    )
    mark = Series("pick", [pick["strike"]], [POINTS * pick["iv"]], "marks", PINK)
    close_up = miss_chart(smile[max(place - _NEAR_STRIKES, 0) : place + _NEAR_STRIKES + 1], "fair_iv", "fair")
    return (
        _smile_chart(smile, [mark]),
        replace(close_up, series=[*close_up.series, replace(mark, y=np.array([pick["left"]]))]),
    )


def pick_reason(result: Screen, position: int) -> RenderableType:
    pick = result.picks.row(position, named=True)
    sells = pick["side"] == "sell"
    traded = ("bid" if sells else "ask") if pick["ask"] is not None else "mid"
    about = {
        "market": (
            f"{pick_rows(result.picks)['market'][position]}, vol {POINTS * pick['iv']:.2f}; "
            f"delta {pick['delta']:+.2f}, vega {pick['vega']:.2f}, volume {cell(pick['volume'])}, "
            f"open interest {cell(pick['open_interest'])}"
        ),
        "fair": (
            f"{pick['fair_price']:.2f} ({pick['price_low']:.2f} to {pick['price_high']:.2f}), "
            f"vol {POINTS * pick['fair_iv']:.2f}, from the other quotes of its expiry"
        ),
        "edge": (
            f"the {traded} is {pick['edge']:.2f} points {'above' if sells else 'below'} fair: "
            f"{pick['edge_money']:{_money_form(result)}} {pick.get('currency', result.currency)} "
            f"{'a contract' if pick['multiplier'] else 'a unit'}, {pick['score']:.1f} error bars"
        ),
    }
    if pick["gap"] is not None:
        about["gap"] = (
            f"{pick['gap']:+.2f} to the model = {pick['day_move']:+.2f} day's move "
            f"{pick['usual_bias']:+.2f} usual bias {pick['left']:+.2f} left"
        )
    title = f"{pick['side'].title()} {_contract(pick)} {pick['right']}"
    return Group(heading(title, f"on {result.date}", simulated=result.simulated), facts(about))


def pick_view(result: Screen, position: int) -> RenderableType:
    return page(pick_reason(result, position), Beside(pick_charts(result, position), 38))
