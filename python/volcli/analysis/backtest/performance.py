"""A backtest's trades in a few numbers, beside the controls that they have to beat.

A `clock` is `date`, or `time` for a backtest within the day.
"""

from typing import Any

import numpy as np
import polars as pl

from volcli.analysis.backtest.trades import LEFT_OUT
from volcli.core.units import DAYS_PER_YEAR
from volcli.market.quotes import CONTRACT

SCREEN_STRATEGIES = ("screen", "shuffled", "always_sell")
PLACE_IN_SNAPSHOT = pl.int_range(pl.len()).over("time")
_SIGNAL = ["date", "time", *CONTRACT, "side", "multiplier", "iv", "left", "score"]
_GAPS = ["left", "left_at_entry", "left_at_exit"]
_PROFIT, _AT_MID, _OUTCOME = pl.col("profit"), pl.col("profit_at_mid"), pl.col("outcome")


def _gap_closed(moment: str) -> pl.Expr:
    share = 1 - pl.col(f"left_at_{moment}") / pl.col("left")
    return share.filter(pl.col("strategy") == "screen", _PROFIT.is_not_null()).median()


_MEASURES = {
    "trades": _PROFIT.count(),
    **{name: _OUTCOME.eq(name).sum() for name in ("expired", "settled", *LEFT_OUT)},
    "marked": pl.col("marked").filter(_PROFIT.is_not_null()).sum(),
    "profit": _PROFIT.sum(),
    "profit_at_mid": _AT_MID.sum(),
    "per_trade": _PROFIT.mean(),
    "per_trade_at_mid": _AT_MID.mean(),
    "per_trade_closed": _PROFIT.filter(~pl.col("marked")).mean(),
    "win_rate": (_PROFIT > 0).mean(),
    "worst": _PROFIT.min(),
    **{name: pl.col(name).filter(_PROFIT.is_not_null()).mean() for name in ("spread_cost", "fees")},
    "closed_by_entry": _gap_closed("entry"),
    "closed_by_exit": _gap_closed("exit"),
}


def with_controls(picks: pl.DataFrame, judged: pl.DataFrame, seed: int) -> pl.DataFrame:
    """The signals: each pick, its side on a random quote of its snapshot, and a sale at the money at 30 days."""
    times, moments = judged["time"].to_numpy(), picks["time"].to_numpy()
    starts, ends = np.searchsorted(times, moments), np.searchsorted(times, moments, "right")
    draws = [
        np.random.default_rng([seed, time.toordinal(), time.hour, time.minute, time.second, rank]).random()
        for time, rank in picks.select("time", rank=PLACE_IN_SNAPSHOT).rows()
    ]
    shuffled = judged[starts + ((ends - starts) * np.array(draws)).astype(np.int64)].with_columns(picks["side"])
    central = at_the_money(judged, "time").with_columns(side=pl.lit("sell"))
    sold = picks.select("time").join(central, on="time", maintain_order="left")
    return pl.concat(
        rows.select(_SIGNAL).with_columns(strategy=pl.lit(name))
        for name, rows in zip(SCREEN_STRATEGIES, (picks, shuffled, sold), strict=True)
    )


def at_the_money(quotes: pl.DataFrame, *key: str) -> pl.DataFrame:
    """For each value of a key, the quote nearest the money in the expiry nearest 30 days."""
    distance = 100 * (pl.col("tau") * DAYS_PER_YEAR / 30).log().abs() + pl.col("k").abs()
    return quotes.filter(distance == distance.min().over(key)).unique(key, keep="first", maintain_order=True)


def with_later_gaps(legs: pl.DataFrame, gaps: pl.LazyFrame) -> pl.DataFrame:
    """The legs with `left_at_entry` and `left_at_exit`, from quotes with their `left`."""
    for moment in ("entry", "exit"):
        time, wanted = f"{moment}_time", legs.select(*CONTRACT, time=f"{moment}_time")
        later = gaps.join(wanted.lazy(), on=["time", *CONTRACT], how="semi").collect(engine="streaming")
        later = later.rename({"time": time, "left": f"left_at_{moment}"})
        legs = legs.join(later, on=[time, *CONTRACT], how="left", maintain_order="left")
    return legs


def whole_trades(legs: pl.DataFrame) -> pl.DataFrame:
    """A row for each trade, with the sums of its legs. One that is `settled` or `expired` in part counts as that."""
    legs = legs.with_columns(pl.lit(None, pl.Float64).alias(name) for name in _GAPS if name not in legs)
    return legs.group_by("strategy", "trade", maintain_order=True).agg(
        pl.first("date", *_GAPS),
        pl.min("entry_date", "entry_time"),
        pl.max("exit_date", "exit_time"),
        pl.max("outcome"),  # By the alphabet, `closed` gives way to `expired`, and that to `settled`.
        pl.col("marked").any(),
        pl.when(_PROFIT.count() > 0).then(pl.sum("profit", "profit_at_mid", "spread_cost", "fees")),
    )


def equity_of(gains: pl.DataFrame, clock: str) -> pl.DataFrame:
    """Each strategy's gains by the clock, with their running sums and the fall from the highest so far."""
    key = list(dict.fromkeys(["strategy", "date", clock]))
    curves = gains.group_by(key).agg(_PROFIT.sum(), _AT_MID.sum()).sort(key)
    for suffix in ("", "_at_mid"):
        equity = pl.col(f"profit{suffix}").cum_sum()
        columns = {f"equity{suffix}": equity, f"drawdown{suffix}": equity.cum_max().clip(0) - equity}
        curves = curves.with_columns(column.over("strategy").alias(name) for name, column in columns.items())
    return curves


def totals_of(trades: pl.DataFrame, equity: pl.DataFrame, clock: str) -> dict[str, Any]:
    """The totals of one strategy's whole trades, and the worst of its equity."""
    return {
        **trades.select(**_MEASURES).row(0, named=True),
        **equity.select(pl.max("drawdown", "drawdown_at_mid")).row(0, named=True),
        "standard_error": standard_error(trades, "profit", clock),
        "standard_error_at_mid": standard_error(trades, "profit_at_mid", clock),
    }


def by_year(trades: pl.DataFrame, clock: str) -> pl.DataFrame:
    """The totals of each strategy and year of signal, without the drawdown."""
    years = trades.group_by("strategy", year=pl.col("date").dt.year())
    errors = [(*key, standard_error(group, "profit", clock)) for key, group in years]
    schema = {"strategy": trades["strategy"].dtype, "year": pl.Int32(), "standard_error": pl.Float64()}
    return years.agg(**_MEASURES).join(pl.DataFrame(errors, schema, orient="row"), on=["strategy", "year"])


def standard_error(trades: pl.DataFrame, profit: str, clock: str) -> float | None:
    """The standard error of the mean profit, or None if most trades overlap.

    Trades that are open together share their luck, so the products of their surprises count (Hansen and Hodrick, 1980).
    """
    closed = trades.select(profit=profit, entry=f"entry_{clock}", exit=f"exit_{clock}").drop_nulls("profit")
    closed = closed.with_columns(_PROFIT - _PROFIT.mean())
    days = closed.group_by("entry").agg(_PROFIT.sum(), pl.max("exit")).sort("entry")
    surprises, count = days["profit"].to_numpy(), len(days)
    last_shared = days["entry"].search_sorted(days["exit"], "left").to_numpy().astype(np.int64) - 1
    last_shared = np.maximum(last_shared, np.arange(count))
    pairs = count + 2 * np.sum(last_shared - np.arange(count))
    if count < 2 or pairs > count**2 / 2:
        return None
    running = surprises.cumsum()
    alone, shared = surprises @ surprises, 2 * surprises @ (running[last_shared] - running)
    # Taking out the mean takes some of each pair's product with it. By chance the sum could also be negative.
    variance = max(alone / (1 - 1 / count), (alone + shared) / (1 - pairs / count**2))
    return float(np.sqrt(variance)) / len(closed)
