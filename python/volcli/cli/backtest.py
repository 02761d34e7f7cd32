"""`volcli backtest`."""

from typing import Annotated

from volcli.cli import options as o
from volcli.cli.options import option
from volcli.cli.output import Output


def backtest(
    first: o.First = None,
    last: o.Last = None,
    top: Annotated[int, option("--top", "Picks to trade each day (default 5).", "N")] = 5,
    hold: Annotated[int, option("--hold", "Days with quotes to hold (default 5).", "N")] = 5,
    fee: Annotated[float, option("--fee", "For a contract, each way (default 0.65).", "MONEY")] = 0.65,
    hedge_cost: Annotated[float, option("--hedge-cost", "Basis points of shares traded (default 0.5).", "BP")] = 0.5,
    every: Annotated[
        str, option("--every", "Retrain each year (default), or each month as the screen does.", "PERIOD")
    ] = "year",
    min_days: o.MinDays = None,
    max_days: o.MaxDays = None,
    min_delta: o.MinDelta = None,
    max_delta: o.MaxDelta = None,
    min_volume: o.MinVolume = None,
    min_open_interest: o.MinOpenInterest = None,
    max_spread: o.MaxSpread = None,
    min_edge: o.MinEdge = None,
    side: o.Side = None,
    seed: o.Seed = 0,
    data: o.Data = None,
    threads: o.Threads = None,
    table: o.Table = None,
    plot: o.Plot = None,
    json: o.Json = False,
) -> None:
    """Trade the screen's picks through history, across the spread.

    \b
    volcli backtest --from 2020-01-01
    volcli backtest --hold 2 --min-edge 0.3 -o trades.csv
    """
    output = Output(json, table, plot, threads)
    from volcli.analysis.picks import PickFilters
    from volcli.analysis.trades import Rules
    from volcli.api import backtesting
    from volcli.views.backtest import backtest_view

    filters = PickFilters(
        min_days, max_days, min_delta, max_delta, min_volume, min_open_interest, max_spread, min_edge, side
    )
    with output.watching() as watch:
        result = backtesting.backtest(
            Rules(hold, fee, hedge_cost),
            first=first,
            last=last,
            top=top,
            every=every,
            filters=filters,
            seed=seed,
            data=data,
            threads=threads,
            watch=watch,
        )
    output.show(result, lambda: backtest_view(result), result.table)
