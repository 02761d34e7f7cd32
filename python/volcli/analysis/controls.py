"""What the screen's picks have to beat in a backtest."""

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR
from volcli.market.quotes import PLACE_IN_DAY, QUOTE_KEY

STRATEGIES = ("screen", "shuffled", "always_sell")
_SIGNAL = [*QUOTE_KEY, "side", "spot", "forward", "tau", "rate", "iv", "left", "score"]


def with_controls(picks: pl.DataFrame, judged: pl.DataFrame, seed: int) -> pl.DataFrame:
    """For each pick: its side on a random quote of the same day, and a sale of the option nearest the money at
    30 days.
    """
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
