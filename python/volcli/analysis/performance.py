"""A backtest's trades in a few numbers."""

from typing import Any

import polars as pl

from volcli.domain.quotes import CONTRACT, QUOTE_KEY

_PROFIT = pl.col("profit")
# Trades of one day share its luck, so the standard error is taken over days.
_RUNNING = (_PROFIT - _PROFIT.mean()).fill_null(0).cum_sum().filter(pl.col("date").is_last_distinct())
_DAYS = pl.col("date").filter(_PROFIT.is_not_null()).n_unique().cast(pl.Float64)
_VARIANCE = ((_RUNNING - _RUNNING.shift(fill_value=0)) ** 2).sum() * _DAYS / (_DAYS - 1)


def _gap_closed(moment: str) -> pl.Expr:
    share = 1 - pl.col(f"left_at_{moment}") / pl.col("left")
    return share.filter(pl.col("strategy") == "screen", _PROFIT.is_not_null()).median()


_MEASURES = {
    "trades": _PROFIT.count(),
    **{name: (pl.col("outcome") == name).sum() for name in ("unfilled", "settled", "split", "cut_short", "too_late")},
    "profit": _PROFIT.sum(),
    "per_trade": _PROFIT.mean(),
    "per_trade_closed": _PROFIT.filter(pl.col("outcome") == "closed").mean(),
    "standard_error": pl.when(_DAYS > 1).then(_VARIANCE.sqrt() / _PROFIT.count()),
    "win_rate": (_PROFIT > 0).mean(),
    **{name: pl.col(name).filter(_PROFIT.is_not_null()).mean() for name in ("spread_cost", "fees")},
    "closed_by_entry": _gap_closed("entry"),
    "closed_by_exit": _gap_closed("exit"),
}


def with_later_gaps(trades: pl.DataFrame, gaps: list[pl.DataFrame]) -> pl.DataFrame:
    """Adds `left_at_entry` and `left_at_exit`, from blocks of quotes with their `left`."""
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
    """Of one strategy's trades, in order of date."""
    return trades.select(**_MEASURES).row(0, named=True)


def by_year(trades: pl.DataFrame) -> pl.DataFrame:
    return trades.group_by("strategy", year=pl.col("date").dt.year()).agg(**_MEASURES)
