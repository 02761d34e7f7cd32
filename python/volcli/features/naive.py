"""The naive forecasts that a model has to beat."""

from collections.abc import Callable
from typing import Literal

import numpy as np
import polars as pl

from volcli import _core
from volcli.core.units import Floats, Ints
from volcli.features.chains import Smiles, at
from volcli.features.history import LONGEST_MEMORY, ONE_DAY, History
from volcli.market.quotes import SPOT_MONEYNESS, values_of
from volcli.market.series import as_known_on


def naive_vols(history: History, points: pl.DataFrame) -> pl.DataFrame:
    """Forecasts for points in order of date, which in a pool have their `symbol`.

    `yesterday` is the previous day's vol at the same strike over spot and term, as `Slices` reads it, and
    `yesterday_vix` is that scaled by VIX's change.
    """
    first, last = points["date"][0], points["date"][-1]
    symbol = pl.col("symbol").to_physical() if history.is_pool else pl.lit(0)
    start = first - LONGEST_MEMORY if history.is_pool else history.days_before(first, 1)
    earlier = history.quotes(start, last - ONE_DAY).select("date", "tau", "iv", symbol=symbol, k=SPOT_MONEYNESS)
    earlier = earlier.sort("date", "symbol", "tau", "k", maintain_order=True)
    earlier = earlier.filter(_changes("date", "symbol", "tau", "k"))
    starts = np.flatnonzero(values_of(earlier, _changes("date", "symbol", "tau")))
    term = earlier[starts].with_row_index("smile").select("symbol", "smile", "tau", before="date")
    rows = points.select("date", "tau", symbol=symbol, k=SPOT_MONEYNESS)
    is_first = rows.select(_changes("date", "symbol", "tau")).to_series().to_numpy()
    asked, expiry = rows.filter(is_first).with_row_index(), np.cumsum(is_first, dtype=np.int64) - 1
    asked = asked.join_asof(
        term.select("symbol", "before").unique(maintain_order=True),
        left_on="date",
        right_on="before",
        by="symbol",
        allow_exact_matches=False,
        tolerance=LONGEST_MEMORY,
        coalesce=False,
        check_sortedness=False,
    )

    def neighbour(strategy: Literal["forward", "backward"]) -> pl.Series:
        found = asked.sort("tau").join_asof(
            term.sort("tau"), on="tau", by=["symbol", "before"], strategy=strategy, check_sortedness=False
        )
        return found.sort("index")["smile"].cast(pl.Int64)

    low, high, taus = neighbour("backward"), neighbour("forward"), term["tau"].to_numpy()
    sooner, later = (one.fill_null(other).fill_null(-1).to_numpy()[expiry] for one, other in ((low, high), (high, low)))
    k, tau, (begin, end) = rows["k"].to_numpy(), rows["tau"].to_numpy(), (at(taus, sooner), at(taus, later))
    share = np.where(end > begin, (tau - begin) / np.where(end > begin, end - begin, 1), tau / end)
    read = _polylines(earlier, starts)
    variance = share * read(later, k * np.sqrt(end / tau))
    variance += np.where(end > begin, (1 - share) * read(sooner, k * np.sqrt(begin / tau)), 0)
    dates = pl.concat([asked["date"], asked["before"].fill_null(asked["date"])])
    now, before = as_known_on(dates, history.series, ["vix"])["vix"].to_numpy().reshape(2, -1)
    vols = np.sqrt(variance.clip(0) / tau)
    return pl.DataFrame({"yesterday": vols, "yesterday_vix": vols * (now / before)[expiry]}).fill_nan(None)


def _changes(*names: str) -> pl.Expr:
    """Whether a row differs from the one before it in any of the columns."""
    return pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift()) for name in names)


def _polylines(quotes: pl.DataFrame, starts: Ints) -> Callable[[Ints, Floats], Floats]:
    """A function from smiles and points in them to total variance, as each one's `Polyline` gives it."""
    k, variance = quotes["k"].to_numpy(), values_of(quotes, pl.col("iv") ** 2 * pl.col("tau"))
    edges = np.append(starts, len(k))
    smiles, lasts = Smiles(edges.astype(np.uint32), k, variance, np.ones(len(k))), edges[1:] - 1
    reach = np.minimum(np.maximum(np.diff(edges) // 5, 1), lasts - starts)
    left, right = (
        ((variance[ends] - variance[inner]) / np.abs(k[ends] - k[inner]).clip(1e-300)).clip(0, _core.STEEPEST_WING)
        for ends, inner in ((starts, starts + reach), (lasts, lasts - reach))
    )

    def read(smile: Ints, points: Floats) -> Floats:
        reading = smiles.read(smile, points, np.ones(len(points)))
        return reading.quoted + np.where(reading.beyond > 0, at(right, smile), -at(left, smile)) * reading.beyond

    return read
