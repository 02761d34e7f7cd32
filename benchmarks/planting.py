"""How often the screen finds quotes that were moved on purpose."""

from dataclasses import replace

import numpy as np
import polars as pl

from volcli.analysis.screen.files import snapshot_findings
from volcli.analysis.screen.request import Request
from volcli.core.watch import UNWATCHED
from volcli.store.datasets import Dataset
from volcli.store.histories import history_of

MOVED, POINTS, TOP = 8, 0.5, 12


def share_found(name: str, trials_a_day: int) -> float:
    """A liquid quote has a bid of 0.20 or more and a spread under 0.4 vol points. The first two days have no model."""
    dataset, generator, shares = Dataset(name), np.random.default_rng(0), []
    history, request = history_of(dataset), Request.checked(TOP, None, None, None)
    for day in history.snapshots():
        quotes = day.quotes
        liquid = np.flatnonzero((quotes["iv_ask"] - quotes["iv_bid"] < 0.004) & (quotes["bid"] >= 0.2))
        for _ in range(trials_a_day):
            points = np.zeros(len(quotes))
            points[generator.choice(liquid, MOVED, replace=False)] = generator.choice([-POINTS, POINTS], MOVED)
            moved = quotes.with_columns(
                pl.col("iv", "iv_bid", "iv_ask") + pl.Series(points / 100),
                pl.col("bid", "ask", "mid") + points * day.column("vega"),
                moved=points != 0,
            )
            chain = snapshot_findings(replace(day, quotes=moved), history, request, UNWATCHED, name, False).chain
            shares.append(chain.filter("is_pick").top_k(TOP, by="score")["moved"].sum() / MOVED)
    return float(np.mean(shares))
