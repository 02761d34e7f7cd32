"""The backtest."""

import polars as pl
from rich.console import Group, RenderableType
from rich.text import Text

from volcli.api.backtest import Backtest
from volcli.charts.lines import LineChart, Series
from volcli.core.notes import counted
from volcli.views.parts import Column, Rows, by_sign, heading, line, notes, page
from volcli.views.screenful import GAP, Screenful, Stretch, chart_row

_TOTALS = [
    Column("strategy"),
    Column("trades"),
    Column("unfilled", spare=7),
    Column("marked", spare=3),
    Column("profit_at_mid", "at mid", "+,.0f"),
    Column("profit", "net", "+,.0f", tint=by_sign),
    Column("per_trade", "a trade", "+,.2f"),
    Column("standard_error", "+-", ",.2f", 1),
    Column("drawdown", form=",.0f"),
    Column("win_rate", "wins", ".0%", 1),
    Column("worst", form="+,.0f", spare=4),
    Column("per_trade_closed", "quoted only", "+,.2f", 6),
    Column("spread_cost", "spread", spare=5),
    Column("fees", spare=8),
]
_YEARS = [
    Column("year", form="d"),
    Column("trades"),
    Column("profit_at_mid", "at mid", "+,.0f"),
    Column("profit", "net", "+,.0f", tint=by_sign),
    Column("per_trade", "a trade", "+,.2f", 2),
    Column("closed_by_entry", "gap closed: entry", ".0%", 1),
    Column("closed_by_exit", "exit", ".0%", 3),
]
_LEAST_CHART_LINES, _CHART_LINES, _MOST_CHART_LINES = 7, 9, 36
_HEDGES = {"daily": "delta-hedged daily", "snapshot": "delta-hedged at each snapshot", "none": "unhedged"}
_NOTHING = {"screen": "The screen found nothing to trade.", "legs": "The rule opened nothing."}


def backtest_view(result: Backtest, *, details: bool = False) -> RenderableType:
    """The totals of the whole test, under the equity curve and each year's as far as they fit, or all `details`."""
    holds = f"{result.symbols:,} underlyings" if result.symbols > 1 else result.symbol or ""
    source = result.dataset if holds.lower() in ("", result.dataset.lower()) else f"{result.dataset}, {holds}"
    count = result.totals[result.strategy]["trades"]
    left_out = f", and {result.picks - count:,} left out" if result.picks > count else ""
    # Trades that were opened on the last day of a range are followed beyond it.
    last = max([result.last, *result.equity["date"]])
    title = heading(
        f"Backtest of {counted(count, 'pick' if result.level == 'picks' else 'trade')}{left_out}",
        f"{result.first} to {last}, on {source}",
        simulated=result.simulated,
    )
    if result.table.is_empty():
        hint = " --level strike trades its best rows, picks or not." if result.level == "picks" else ""
        return page(title, line(_NOTHING[result.strategy] + hint), notes(result.notes))
    totals = pl.DataFrame([{"strategy": _spelt(name), **row} for name, row in result.totals.items()])
    styles = ["bold" if name == result.strategy else "" for name in result.totals]
    chart, years = _chart(result), _years(result)
    above = [chart_row([chart], _CHART_LINES, _MOST_CHART_LINES) if chart else None, GAP if years else None, years, GAP]
    if not details:
        above = [_as_fits(chart, years)]
    return Screenful(
        title,
        None if result.picks else line(_NOTHING[result.strategy]),
        *above,
        Group(Rows(totals, _TOTALS, styles), line(_method(result), "dim"), notes(result.notes)),
    )


def _as_fits(chart: LineChart | None, years: Rows | None) -> Stretch:
    """The chart and then the years, each if there is room, and a line that names what is left out."""
    year_lines = len(years.frame) + 2 if years else 0

    def draw(lines: int) -> Group:
        has_chart = bool(chart) and lines > _LEAST_CHART_LINES
        has_years = lines > year_lines + (_LEAST_CHART_LINES if has_chart else 0)
        blocks: list[RenderableType] = []
        if chart and has_chart:
            room = lines - 1 - (year_lines if has_years else 0)
            blocks.append(chart_row([chart]).draw(min(room, _MOST_CHART_LINES)))
        if years and has_years:
            blocks += [Text(), years]
        wanted = (("the chart", chart, has_chart), ("each year's totals", years, has_years))
        lacking = " and ".join(name for name, block, is_shown in wanted if block and not is_shown)
        return Group(*blocks, line(f"--details has {lacking}.", "dim") if lacking else Text())

    return Stretch(draw, 1, _MOST_CHART_LINES + year_lines + 1)


def _spelt(strategy: str) -> str:
    return strategy.replace("_", " ")


def _chart(result: Backtest) -> LineChart | None:
    series = []
    for name in result.totals:
        curve = result.equity.filter(strategy=name)
        # Within the day, nights and weekends would take up most of the axis.
        x = result.equity["time"].unique().sort().search_sorted(curve["time"]) if result.is_intraday else curve["date"]
        if len(curve):
            series.append(Series("net" if name == result.strategy else _spelt(name), x, curve["equity"]))
        if len(curve) and name == result.strategy:
            series.append(Series("at mid", x, curve["equity_at_mid"]))
    axis = "snapshot" if result.is_intraday else ""
    return LineChart("Equity", axis, result.currency, series) if series else None


def _years(result: Backtest) -> Rows | None:
    """Each year's totals, beside the controls' profits, unless they would only repeat the totals."""
    years = result.years.filter(strategy=result.strategy)
    if len(years) < 2:
        return None
    profits = result.years.pivot("strategy", index="year", values="profit")
    controls = [Column(name, form="+,.0f") for name in result.totals if name != result.strategy]
    return Rows(years.join(profits, on="year", maintain_order="left"), [*_YEARS, *controls])


def _method(result: Backtest) -> str:
    rules, step = result.rules, "snapshot" if result.is_intraday else "day"
    terms = [_HEDGES[rules.hedge or "none"]]
    if result.strategy == "screen":
        terms.insert(0, "one contract a trade")
    options = result.table.filter(strategy=result.strategy).drop_nulls(["expiry", "profit"])
    if result.strategy == "legs" and len(options):
        days = sorted((options["expiry"] - options["entry_date"]).dt.total_days())
        shortest = f"{days[0]} to " if days[0] < days[-1] else ""
        terms.insert(0, f"terms of {shortest}{counted(days[-1], 'day')}")
    if rules.delay:
        terms.append(f"opened {counted(rules.delay, step)} after the signal")
    ends = [f"for {counted(rules.hold, step)}"] if isinstance(rules.hold, int) else []
    if rules.exit_days is not None:
        ends.append(f"until {counted(rules.exit_days, 'day')} before expiry")
    if rules.hold:
        terms.append(f"held {' or '.join(ends) or 'to expiry'}")
    fee = "the venue's fees" if rules.fee is None else f"{rules.fee:g} a contract each way"
    words = f"{result.currency}, {', '.join(terms)}. Net is after the spread and {fee}."
    match result.years.filter(strategy=result.strategy).select("closed_by_entry", "closed_by_exit").rows():
        case [(float(by_entry), float(by_exit))]:
            sooner = f"{by_entry:.0%} by the entry and " if rules.delay else ""
            words += f" Gaps closed {sooner}{by_exit:.0%} by the exit."
    if any(row["trades"] > 1 and row["standard_error"] is None for row in result.totals.values()):
        words += " There is no +- where most trades were open together."
    return f"{words} Simulated quotes." if result.simulated else words
