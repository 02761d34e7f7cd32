"""`volcli backtest`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from volcli.cli.filter_options import ForPicks
from volcli.cli.model_options import ForModels
from volcli.cli.options import (
    Data,
    DateOrder,
    Details,
    First,
    Group,
    OtherModel,
    Symbol,
    Threads,
    lazily,
    option,
    options_under,
)
from volcli.cli.output import ChartOutput
from volcli.core import defaults

if TYPE_CHECKING:
    from volcli.analysis.backtest.trades import Rules

_WHAT, _HOW = "What to trade", "How to trade it"
_HOLD = f"How long to hold: a number of snapshots, or expiry (default {defaults.BACKTEST_HOLD}; with --legs, expiry)."
_EVERY = (
    "With --legs, open after each trade (default), or each day, week or month. "
    "With the screen, retrain each year (default) or month."
)
_RULES = Group(
    lazily("volcli.analysis.backtest.trades:Rules"),
    options_under(
        _HOW,
        hold=(str, "N", _HOLD),
        exit_days=(int, "N", "Close at so many days to expiry."),
        hedge=(str, "WHEN", "When to hedge delta: daily, snapshot or none (default: daily for the screen, else none)."),
        delay=(int, "N", "Snapshots from a signal to its entry (default 1)."),
        snapshots=(str, "WHICH", "Trade on all snapshots (default), or only at the close."),
        fee=(float, "MONEY", "The fee for a contract, each way (default 0.65 in the US)."),
        hedge_cost=(float, "BP", "The cost of trading shares, in basis points (default 0.5)."),
    ),
)


def command(
    *,
    first: First = None,
    last: Annotated[
        str | None, option("--to", "The last day of signals, whose trades then run on (default: the latest).", "DATE")
    ] = None,
    level: Annotated[
        str | None,
        option("--level", "The screen's list to trade: picks (default), strike, expiry or surface.", "NAME", _WHAT),
    ] = None,
    top: Annotated[
        int | None,
        option("--top", f"Picks to trade, or rows on each side (default {defaults.BACKTEST_TOP}).", "N", _WHAT),
    ] = None,
    legs: Annotated[str | None, option("--legs", 'Your own rule, as "-1 25dP, -1 25dC".', "LEGS", _WHAT)] = None,
    days: Annotated[
        int | None, option("--days", f"With --legs, the days to expiry (default {defaults.BACKTEST_DAYS}).", "N", _WHAT)
    ] = None,
    when: Annotated[
        str | None,
        option("--when", 'With --legs, a condition on the columns of today, as "iv_rank > 50".', "TEST", _WHAT),
    ] = None,
    every: Annotated[str | None, option("--every", _EVERY, "PERIOD", _WHAT)] = None,
    trades: Annotated[
        str | None,
        option(
            "--trades", "Your own trades, with columns entry, exit, expiry, strike, right, quantity.", "FILE", _WHAT
        ),
    ] = None,
    date_order: DateOrder = None,
    rules: Annotated["Rules", _RULES],
    model: OtherModel = None,
    options: ForModels,
    filters: ForPicks,
    data: Data = None,
    symbol: Symbol = None,
    threads: Threads = None,
    details: Details = False,
    output: ChartOutput,
) -> None:
    """Test the screen, your own rule or a file of trades on history.

    \b
    volcli backtest --from 2020-01-01
    volcli backtest --legs "-1 25dP, -1 25dC" --days 30 --when "iv_rank > 50"
    volcli backtest --trades trades.csv --hedge daily -o result.csv
    """
    from volcli.api.backtest import backtest
    from volcli.views.backtest import backtest_view

    output.check_spares(trades)
    with output.watching() as watch:
        result = backtest(
            rules,
            first=first,
            last=last,
            level=level,
            top=top,
            legs=legs,
            days=days,
            when=when,
            every=every,
            trades=trades,
            date_order=date_order,
            model=model,
            options=replace(options, seed=0),
            filters=filters,
            seed=options.seed,
            data=data,
            symbol=symbol,
            threads=threads,
            watch=watch,
        )
    output.show(
        result,
        lambda: backtest_view(result, details=details),
        result.table,
        lambda: backtest_view(result, details=True),
    )
