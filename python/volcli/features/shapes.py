"""The shape of each day's chain, as a network's inputs: its level, term structure, skew and curvature.

The vols that users see are those of `analysis.figures`, from the arbitrage-free fit. These parabolas remain because
stored networks rest on them, and because they read only the quotes that a network is shown.
"""

import datetime as dt

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, Floats
from volcli.features.history import History
from volcli.market.quotes import FORWARD_MONEYNESS
from volcli.market.venue import Dates

SHAPE_SCHEMA = pl.Schema(
    {"date": pl.Date} | dict.fromkeys(("atm_30", "atm_90", "skew", "curvature", "mean_vol"), pl.Float64)
)
_RIDGE = np.diag([1e-9, 1e-3, 3e-2])
"""The penalty that keeps the slope and the curvature tame where an expiry has only a few strikes."""


def daily_shapes(history: History, first: dt.date, last: dt.date) -> pl.DataFrame:
    """The shape of the chain on each day of a range."""
    return pl.concat(
        [SHAPE_SCHEMA.to_frame(), *(shapes_of(history.quotes(*block)) for block in history.blocks(first, last))]
    )


def shapes_of(quotes: pl.DataFrame) -> pl.DataFrame:
    """Each day's shape, from a parabola near the money in each expiry, in standard deviations.

    At 30 days, `skew` is the vol one deviation below the forward less that one above, and `curvature`
    is their mean less the vol at the money.
    """
    if quotes.is_empty():
        return SHAPE_SCHEMA.to_frame()
    expiry = ["date", "tau"]
    scale = pl.col("iv").gather(FORWARD_MONEYNESS.abs().arg_min()).first().over(expiry)
    z = pl.col("z")
    # A vol several times its expiry's lowest, near the money, is a vendor's junk.
    is_plausible = pl.col("iv") < 3 * pl.col("iv").min().over(expiry)
    weight = ((-0.5 * z**2).exp() + 1e-9) * pl.when(is_plausible).then(1).otherwise(1e-6)
    sums = (
        quotes.with_columns(z=(FORWARD_MONEYNESS / (scale * pl.col("tau").sqrt())).clip(-6, 6))
        .with_columns(weight=weight)
        .group_by(expiry, maintain_order=True)
        .agg(
            *((pl.col("weight") * z**power).sum().alias(f"z{power}") for power in range(5)),
            *((pl.col("weight") * z**power * pl.col("iv")).sum().alias(f"y{power}") for power in range(3)),
            low=pl.min("iv"),
            high=pl.max("iv"),
        )
        .sort(expiry)
    )
    moments = sums.select(f"z{power}" for power in range(5)).to_numpy()[:, np.add.outer(range(3), range(3))]
    targets = sums.select("y0", "y1", "y2").to_numpy()[..., None]
    terms = np.linalg.solve(moments + _RIDGE * moments[:, :1, :1], targets)[..., 0]
    terms[:, 0] = terms[:, 0].clip(0.9 * sums["low"].to_numpy(), sums["high"].to_numpy())
    days = sums["date"].rle().struct.unnest()
    bounds = days["len"].cum_sum().to_numpy()[:-1]
    roots = np.sqrt(np.array([30, 90]) / DAYS_PER_YEAR)
    rows = []
    for root_taus, support, day in zip(
        *(np.split(array, bounds) for array in (sums["tau"].sqrt().to_numpy(), sums["z0"].to_numpy(), terms)),
        strict=True,
    ):
        sure = support >= min(0.5, support.max())
        level, slope, bend = (np.interp(roots, root_taus[sure], day[sure, power]) for power in range(3))
        rows.append((level[0], level[1], -2 * slope[0], bend[0]))
    shapes = pl.DataFrame(np.array(rows), ["atm_30", "atm_90", "skew", "curvature"], orient="row").with_columns(
        date=days["value"]
    )
    means = quotes.group_by("date").agg(mean_vol=pl.mean("iv"))
    return shapes.join(means, on="date", maintain_order="left").select(SHAPE_SCHEMA.names())


def chain_shapes(history: History, dates: Dates) -> dict[str, Floats]:
    """The shape of the chain on each of some sorted dates, with NaN where there is no date or no chain to read."""
    known = dates[dates <= np.datetime64(history.last)]
    shapes = SHAPE_SCHEMA.to_frame()
    if len(known):
        shapes = history.covering("shapes", known[0].item(), known[-1].item(), daily_shapes)
    days = shapes["date"].to_numpy()
    rows = np.searchsorted(days, dates)
    rows[(np.append(days, np.datetime64("NaT"))[rows] != dates) | ~np.isin(dates, known)] = -1
    return {column.name: np.append(column.to_numpy(), np.nan)[rows] for column in shapes.drop("date")}
