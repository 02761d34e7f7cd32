"""The screen: a verdict at each level, the ranking of one level, and what such gaps were worth before."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import polars as pl
from rich.console import Group, RenderableType
from rich.text import Text

from volcli.api.screen import Screen
from volcli.charts.palette import AMBER, STEEL
from volcli.core.notes import counted
from volcli.views.parts import Column, Rows, cell, facts, heading, line, moment, notes, price_form
from volcli.views.screenful import GAP, SPARE_GAP, Screenful, Stretch, if_room

_FEWEST_ROWS = 3
"""The rows of each side that are shown however low the terminal is."""
_FEWEST_CASES = 20
_LEAST_GAP = 0.005
"""The vol points under which a gap would be shown as zero."""
_COLOURS = {"buy": STEEL, "cheap": STEEL, "sell": AMBER, "rich": AMBER}


def _by_side(word: str) -> str:
    return f"bold {_COLOURS[word]}" if word in _COLOURS else ""


def _by_gap(figure: str) -> str:
    return _COLOURS["cheap" if figure.startswith("-") else "rich"]


SIDE, GAP_COLUMN = Column("side", tint=_by_side), Column("gap", form="+.2f", tint=_by_gap)
EARNS = Column("earns", form=".0%", spare=1)
_SIZE, _COST, _VERDICT = Column("size", "x usual", ".1f"), Column("cost"), Column("verdict", tint=_by_side)
_EXPIRY_COLUMNS = [
    Column("number", "#"),
    Column("symbol", spare=1),
    Column("expiry"),
    Column("atm", "vol", "vol"),
    Column("fair_atm", "fair", "vol", 2),
    GAP_COLUMN,
    _SIZE,
    _COST,
    _VERDICT,
    EARNS,
]
_SURFACE_COLUMNS = [
    Column("number", "#"),
    Column("symbol", spare=1),
    _VERDICT,
    Column("signed_size", "x usual", "+.1f"),
    Column("level", "vol", ".1f"),
    Column("usual_level", "mean vol", ".1f"),
    Column("premium", "margin", "+.1f"),
    Column("usual_premium", "mean margin", "+.1f"),
    Column("event", spare=3),
    Column("iv_rank", form=".0f", spare=4),
]
_TITLES = {
    "strike": "Strikes against their smile",
    "expiry": "Expiries against their term structure, after events",
    "surface": "30-day vol without events, and the margin of vol over forecast realized vol",
}
_NOTHING = {
    "expiry": "No expiry within the filters is off by more than an event or a slope can explain.",
    "surface": "No underlying within the filters has five earlier closes with a 30-day vol.",
}
_KEYS = {
    "strike": "In vol points. --pick N proposes a spread. Also --level expiry or surface.",
    "expiry": "Gaps and costs are in vol points. --pick N proposes a calendar.",
    "surface": "Means are of up to 60 closes. x usual averages both gaps: 2 is rich, -2 cheap.",
}
_MEANINGS = "x usual is the gap over its usual size. Earns is the share of it to expect."
_KINDS = {"strike": ["strike"], "expiry": ["expiry"], "surface": ["history", "forecast"]}


def money_form(result: Screen) -> str:
    """Whole amounts for contracts, and cents where a contract is one unit or its size is unknown."""
    return ",.0f" if (result.ranking["multiplier"].fill_null(1) >= 10).all() else ",.2f"


def prices_form(result: Screen) -> str:
    """The format of a screen's prices: its underlying's, or cents for several."""
    return price_form(result.spot) if result.spot else ".2f"


def strike_columns(result: Screen) -> list[Column]:
    """The columns of a table of strikes, with money in the screen's currency."""
    form = prices_form(result)
    money = [Column("gap_money", result.currency, f"+{money_form(result)}")]
    if "," in result.currency:
        money = [Column("gap_money", "money", f"+{money_form(result)}"), Column("currency", "")]
    return [
        Column("label", "#"),
        SIDE,
        Column("contract", wraps=False),
        Column("touch", "price", form),
        Column("limit", form=form),
        replace(GAP_COLUMN, name="left", title="gap"),
        *money,
        _SIZE,
        _COST,
        EARNS,
        Column("delta", form="+.2f", spare=2),
        Column("market", "bid/ask", spare=3),
        Column("fair_price", "fair", form, 4),
        Column("volume", spare=5),
        Column("open_interest", "open int.", spare=6),
        Column("iv", "vol", "vol", 7),
        Column("vega", spare=8),
    ]


def strike_of(row: dict[str, Any]) -> str:
    """A strike with its right, such as `2050P`."""
    return f"{row['strike']:.8g}{row['right'][0].upper()}"


def contract_of(row: dict[str, Any]) -> str:
    """A contract's name, such as `SPXW 2016-05-06 2050P`."""
    return f"{row['root'] or row['symbol'] or ''} {row['expiry']} {strike_of(row)}".lstrip()


def market_of(row: dict[str, Any], form: str) -> str:
    """A quote's bid and ask, or its mid where it has no more."""
    return cell(row["mid"], form) if row["ask"] is None else f"{cell(row['bid'], form)}/{cell(row['ask'], form)}"


def strike_rows(ranked: pl.DataFrame, form: str) -> pl.DataFrame:
    """Ranked strikes with the texts that their table shows. `touch` is the price that would be paid or had."""
    rows = ranked.to_dicts()
    return ranked.with_columns(
        label=pl.format("{}{}", "number", pl.when("is_pick").then(pl.lit("*")).otherwise(pl.lit(""))),
        contract=pl.Series(map(contract_of, rows), dtype=pl.String),
        market=pl.Series([market_of(row, form) for row in rows], dtype=pl.String),
        touch=pl.when(side="buy").then("ask").otherwise("bid").fill_null(pl.col("mid")),
    )


def pick_styles(rows: pl.DataFrame) -> list[str]:
    """The style of each row of a ranking. One that clears all costs is bold."""
    return ["bold" if is_pick else "" for is_pick in rows["is_pick"]] if "is_pick" in rows else []


def _one_surface(result: Screen) -> Iterator[tuple[str, str]]:
    if result.verdict:
        gap = f"{result.verdict}: {cell(result.surface_gap, '+.2f')} points"
        if result.run:
            yield "network", f"{gap} to its fair value for this day"
        else:
            yield "day before", f"{gap} to its fit by {result.model}, carried over"
    for row in result.surfaces.to_dicts():
        if verdict := row["history_verdict"]:
            yield (
                "history",
                f"{verdict}: 30-day vol without events is {row['level']:.1f}, lately {row['usual_level']:.1f}",
            )
        if verdict := row["forecast_verdict"]:
            premium = f"{row['premium']:+.1f} points to forecast realized vol, lately {row['usual_premium']:+.1f}"
            yield "forecast", f"{verdict}: {premium}"


def _extremes(rows: pl.DataFrame, name: pl.Expr) -> str:
    """The first row of each side."""
    firsts = rows.unique("side", keep="first", maintain_order=True).sort("side").select("side", "size", name=name)
    words = {"buy": "cheapest", "sell": "richest"}
    return ", ".join(f"{words[side]} {name} ({size:.1f}x)" for side, size, name in firsts.rows())


def screen_header(result: Screen) -> RenderableType:
    """The title, a verdict for each measure of the levels above a strike, and the notes."""
    holds = f"spot {result.spot:,.2f}" if result.spot else counted(result.symbols, "underlying")
    title = heading(
        f"Screen of {moment(result.symbol, result.date, result.instant)}",
        f"{result.dataset}, {holds}",
        simulated=result.simulated,
    )
    about = {}
    if result.trained_until:
        about["model"] = f"trained on {result.trained_from} to {result.trained_until} ({result.run or result.model})"
    elif result.model:
        about["model"] = result.model
    expiry = pl.col("expiry").cast(pl.String)
    if result.spot:
        about |= _one_surface(result)
    else:
        expiry = pl.format("{} {}", "symbol", expiry)
        if len(result.surfaces):
            about["surfaces"] = f"against their own past: {_extremes(result.surfaces, pl.col('symbol'))}"
    if len(off := result.expiries.filter(pl.col("verdict") != "in line")):
        about["expiries"] = _extremes(off, expiry)
    elif not result.expiries_off and result.chain["tau", "fair_iv"].drop_nulls()["tau"].n_unique() > 2:
        about["expiries"] = "in line with their term structure, after events"
    return Group(title, facts(about), notes(result.notes))


def _fate(closed: float | None) -> str:
    """What became of gaps, from the share of them that closed."""
    if closed is None:
        return "unknown"
    if closed > 1:
        return "overshot"
    return f"shrank {closed:.0%}" if closed >= 0 else f"grew {-closed:.0%}"


def evidence_lines(result: Screen, level: str) -> Iterator[RenderableType]:
    """For each kind of gap at a level, what became of those over their usual size on earlier days."""
    for row in result.evidence.filter(pl.col("kind").is_in(_KINDS[level])).to_dicts():
        gaps = f"earlier {row['kind']} gap"
        if row["cases_next"] < _FEWEST_CASES:
            yield line(f"No edge is shown: there are too few {gaps}s to tell ({row['cases_next']}).")
            continue
        soon, later = _fate(row["closed_next"]), _fate(row["closed_five"])
        closed = f"{soon} by the next snapshot"
        if row["closed_five"] is not None:
            closed += f", {later.removeprefix('shrank ') if soon.startswith('shrank') else later} in five"
        made = ", ".join(
            f"{cell(row[name + '_next'], '+.2f')} {words}"
            for name, words in (("mid", "at mid"), ("net", "after costs"))
        )
        verdict = "An edge" if row["has_edge"] else "No edge"
        yield line(f"{counted(row['cases_next'], gaps)}: {closed}.")
        in_five = "" if row["net_five"] is None else f" ({cell(row['net_five'], '+.2f')} in five)"
        yield Text.assemble((verdict, "bold"), f": they made {made}{in_five}.")


def nothing_line(result: Screen, level: str) -> RenderableType:
    """Why a level's list is empty."""
    if level == "surface" and result.snapshot:
        return line(
            "A surface is ranked against its own past. Import earlier days, or name their data set with --data."
        )
    if level != "strike":
        return line(_NOTHING[level])
    if len(result.cheap) or len(result.rich):
        return line("Nothing is cheap or rich: the gaps are all under 0.01 vol points.")
    return line("Nothing to rank: no quote passes the filters." if result.chain["left"].count() else "Nothing to rank.")


def level_title(result: Screen, level: str) -> Text:
    """What a level ranks. For strikes, the count of picks explains their mark."""
    costs = "all costs" if result.chain["ask"].count() else "the fees, at mid"
    picks = f"* {result.flagged:,} of {counted(result.quotes, 'quote')} clear {costs}"
    return heading(_TITLES[level], picks if level == "strike" else "")


def level_rows(result: Screen, level: str) -> tuple[pl.DataFrame, list[Column]]:
    """A level's cheap and rich rows, and their columns."""
    if level == "strike":
        ranked = pl.concat([result.cheap, result.rich]).filter(pl.col("is_pick") | (pl.col("left").abs() >= _LEAST_GAP))
        return strike_rows(ranked, prices_form(result)), strike_columns(result)
    if level == "expiry":
        return result.expiries, _EXPIRY_COLUMNS
    signed_size = pl.when(side="buy").then(-pl.col("size")).otherwise("size")
    return result.surfaces.with_columns(signed_size=signed_size), _SURFACE_COLUMNS


def screen_view(result: Screen, level: str = "strike", *, fits: bool = False) -> RenderableType:
    """The screen with one level's ranking. If it `fits` the terminal, it shows only the rows that there is room for."""
    rows, columns = level_rows(result, level)
    place_in_side = pl.int_range(pl.len()).over("side")

    def table(lines: int) -> RenderableType:
        # The sides take turns, so that a short one leaves its lines to the other.
        shown = (
            rows.sort(place_in_side, "number").head(lines - 1).sort(*(["side"] if level == "strike" else []), "number")
        )
        return Rows(shown, columns, pick_styles(shown))

    whole = len(rows) + 1
    ranking = Stretch(table, 2 * _FEWEST_ROWS + 1, whole) if fits else table(whole)
    return Screenful(
        screen_header(result),
        GAP,
        level_title(result, level),
        ranking if len(rows) else nothing_line(result, level),
        SPARE_GAP,
        *evidence_lines(result, level),
        None if level == "surface" else if_room(Stretch(lambda _: line(_MEANINGS, "dim"), 1, 1)),
        line(_KEYS[level], "dim"),
    )
