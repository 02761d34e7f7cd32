"""How often the screen finds quotes that were moved on purpose."""

import numpy as np
import polars as pl

from volcli.analysis.screen import best_first, judge_days
from volcli.api.earlier_runs import screening_run
from volcli.core.machine import thread_count
from volcli.core.watch import UNWATCHED
from volcli.features.history import Past
from volcli.market.snapshot import with_noise
from volcli.store.datasets import Dataset

MOVED, POINTS, TOP = 8, 0.5, 12


def share_found(name: str, trials_a_day: int) -> float:
    """A liquid quote has a bid of 0.20 or more and a spread under 0.4 vol points. The first two days have no model."""
    dataset, generator, threads, shares = Dataset(name), np.random.default_rng(0), thread_count(), []
    for number, date in enumerate(dataset.dates()):
        model = screening_run(Past(dataset), date, None, threads, UNWATCHED).model() if number >= 2 else None
        quotes = dataset.read(date, date)
        liquid = np.flatnonzero((quotes["iv_ask"] - quotes["iv_bid"] < 0.004) & (quotes["bid"] >= 0.2))
        for _ in range(trials_a_day):
            points = np.zeros(len(quotes))
            points[generator.choice(liquid, MOVED, replace=False)] = generator.choice([-POINTS, POINTS], MOVED)
            moved = quotes.with_columns(
                pl.col("iv", "iv_bid", "iv_ask") + pl.Series(points / 100),
                pl.col("bid", "ask", "mid") + points * with_noise(quotes, on_futures=False)["vega"].to_numpy(),
                moved=points != 0,
            )
            shares.append(best_first(judge_days(moved, model, Past(dataset), threads)).head(TOP)["moved"].sum() / MOVED)
    return float(np.mean(shares))
