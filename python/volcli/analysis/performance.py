"""A backtest's trades in a few numbers, beside the controls that they have to beat."""

from typing import Any

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR
from volcli.market.quotes import CONTRACT, PLACE_IN_DAY, QUOTE_KEY

STRATEGIES = ("screen", "shuffled", "always_sell")
_SIGNAL = [*QUOTE_KEY, "side", "spot", "forward", "tau", "rate", "multiplier", "iv", "left", "score"]
_PROFIT = pl.col("profit")


def _gap_closed(moment: str) -> pl.Expr:
    share = 1 - pl.col(f"left_at_{moment}") / pl.col("left")
    return share.filter(pl.col("strategy") == "screen", _PROFIT.is_not_null()).median()


_MEASURES = {
    "trades": _PROFIT.count(),
    **{name: (pl.col("outcome") == name).sum() for name in ("unfilled", "settled", "split", "cut_short", "too_late")},
    "profit": _PROFIT.sum(),
    "per_trade": _PROFIT.mean(),
    "per_trade_closed": _PROFIT.filter(pl.col("outcome") == "closed").mean(),
    "win_rate": (_PROFIT > 0).mean(),
    **{name: pl.col(name).filter(_PROFIT.is_not_null()).mean() for name in ("spread_cost", "fees")},
    "closed_by_entry": _gap_closed("entry"),
    "closed_by_exit": _gap_closed("exit"),
}


def with_controls(picks: pl.DataFrame, judged: pl.DataFrame, seed: int) -> pl.DataFrame:
    """The signals: each pick, its side on a random quote of its day, and a sale at the money at 30 days."""
    dates, days = judged["date"].to_numpy(), picks["date"].to_numpy()
    starts, ends = np.searchsorted(dates, days), np.searchsorted(dates, days, "right")
    draws = [
        np.random.default_rng([seed, day.toordinal(), rank]).random()
        for day, rank in picks.select("date", rank=PLACE_IN_DAY).rows()
    ]
    shuffled = judged[starts + ((ends - starts) * np.array(draws)).astype(np.int64)].with_columns(picks["side"])
    distance = 100 * (pl.col("tau") * DAYS_PER_YEAR / 30).log().abs() + pl.col("k").abs()
    central = (
        judged.filter(distance == distance.min().over("date"))
        .unique("date", keep="first")
        .with_columns(side=pl.lit("sell"))
    )
    sold = picks.select("date").join(central, on="date", maintain_order="left")
    return pl.concat(
        rows.select(_SIGNAL).with_columns(strategy=pl.lit(name))
        for name, rows in zip(STRATEGIES, (picks, shuffled, sold), strict=True)
    )


def with_later_gaps(trades: pl.DataFrame, gaps: list[pl.DataFrame]) -> pl.DataFrame:
    """The trades with `left_at_entry` and `left_at_exit`, from blocks of quotes with their `left`."""
    for moment in ("entry", "exit"):
        date, wanted = f"{moment}_date", trades.select(*CONTRACT, date=f"{moment}_date")
        later = pl.concat(gap.join(wanted, on=QUOTE_KEY, how="semi") for gap in gaps)
        later = later.rename({"date": date, "left": f"left_at_{moment}"})
        trades = trades.join(later, on=[date, *CONTRACT], how="left", maintain_order="left")
    return trades


def equity_of(trades: pl.DataFrame) -> pl.DataFrame:
    daily = trades.drop_nulls("profit").group_by("strategy", date="exit_date").agg(_PROFIT.sum())
    return daily.sort("strategy", "date").with_columns(equity=_PROFIT.cum_sum().over("strategy"))


def totals_of(trades: pl.DataFrame) -> dict[str, Any]:
    """The totals of one strategy's trades."""
    return trades.select(**_MEASURES).row(0, named=True) | {"standard_error": _standard_error(trades)}


def by_year(trades: pl.DataFrame) -> pl.DataFrame:
    years = trades.group_by("strategy", year=pl.col("date").dt.year())
    errors = [(*key, _standard_error(group)) for key, group in years]
    schema = {"strategy": trades["strategy"].dtype, "year": pl.Int32(), "standard_error": pl.Float64()}
    return years.agg(**_MEASURES).join(pl.DataFrame(errors, schema, orient="row"), on=["strategy", "year"])


def _standard_error(trades: pl.DataFrame) -> float | None:
    """The standard error of the mean profit, or None if most trades overlap.

    Trades that are open together share their luck, so the products of their surprises count (Hansen and Hodrick, 1980).
    """
    closed = trades.drop_nulls("profit").with_columns(_PROFIT - _PROFIT.mean())
    days = closed.group_by("entry_date").agg(_PROFIT.sum(), pl.max("exit_date")).sort("entry_date")
    surprises, count = days["profit"].to_numpy(), len(days)
    last_shared = days["entry_date"].search_sorted(days["exit_date"], "left").to_numpy().astype(np.int64) - 1
    pairs = count + 2 * np.sum(last_shared - np.arange(count))
    if count < 2 or pairs > count**2 / 2:
        return None
    running = surprises.cumsum()
    alone, shared = surprises @ surprises, 2 * surprises @ (running[last_shared] - running)
    # Taking out the mean takes some of each pair's product with it. By chance the sum could also be negative.
    variance = max(alone / (1 - 1 / count), (alone + shared) / (1 - pairs / count**2))
    return float(np.sqrt(variance)) / len(closed)
