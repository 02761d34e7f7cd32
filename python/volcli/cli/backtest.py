"""`volcli backtest`."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from volcli.cli.expansion import Group, lazily
from volcli.cli.groups import ChartOutput, ForModels, ForPicks
from volcli.cli.options import Data, DateOrder, First, Last, OtherModel, Symbol, Threads, option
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
    {
        "hold": Annotated[str, option("--hold", _HOLD, "N", _HOW)],
        "exit_days": Annotated[int, option("--exit-days", "Close at so many days to expiry.", "N", _HOW)],
        "hedge": Annotated[
            str,
            option(
                "--hedge",
                "When to hedge delta: daily, snapshot or none (default: daily for the screen, else none).",
                "WHEN",
                _HOW,
            ),
        ],
        "delay": Annotated[int, option("--delay", "Snapshots from a signal to its entry (default 1).", "N", _HOW)],
        "snapshots": Annotated[
            str, option("--snapshots", "Trade on all snapshots (default), or only at the close.", "WHICH", _HOW)
        ],
        "fee": Annotated[
            float, option("--fee", "The fee for a contract, each way (default 0.65 in the US).", "MONEY", _HOW)
        ],
        "hedge_cost": Annotated[
            float, option("--hedge-cost", "The cost of trading shares, in basis points (default 0.5).", "BP", _HOW)
        ],
    },
)


def command(
    *,
    first: First = None,
    last: Last = None,
    level: Annotated[
        str | None,
        option("--level", "The screen's list to trade: picks (default), strike, expiry or surface.", "NAME", _WHAT),
    ] = None,
    top: Annotated[
        int | None, option("--top", f"Rows of each screen to trade (default {defaults.BACKTEST_TOP}).", "N", _WHAT)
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
    output.show(result, lambda: backtest_view(result), result.table)
