"""`heston`: the surface of five given parameters."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from volcli.api.result import Result, unlisted
from volcli.core import defaults
from volcli.core.checks import within
from volcli.core.units import DAYS_PER_YEAR
from volcli.market.carry import Carry
from volcli.market.surface import Surface
from volcli.models.heston import NAMES, HestonParameters


@dataclass(frozen=True)
class HestonSurface(Result):
    """A Heston surface over a forward of 1, and what each parameter does to it."""

    simulated: bool
    """Whether it is simulated, which it always is, as it rests on no market."""
    parameters: dict[str, Any]
    """The five parameters, and whether they meet the `feller` condition."""
    days: int
    """The days to expiry of the smile in `moves`."""
    moves: pl.DataFrame
    """The smile at `days` with each parameter in turn at a lower and a higher `value`."""
    table: pl.DataFrame = unlisted()
    """The `iv` at each of several `days` and `moneyness`."""
    surface: Surface = unlisted()
    """The surface, which gives the vols, prices and Greeks of any contracts."""
    typical_vol: float = unlisted()
    """The vol that scales the range of strikes."""


def heston_surface(parameters: HestonParameters | None = None, *, days: int = defaults.HESTON_DAYS) -> HestonSurface:
    """The surface of five given parameters, and how each of them moves one smile."""
    model = (parameters or HestonParameters()).checked()
    within("days", days, 1, 3650)

    def smile(model: HestonParameters, days: int, width: float) -> pl.DataFrame:
        k = np.linspace(-2.2, 1.4, 37) * width * np.sqrt(days / DAYS_PER_YEAR)
        return pl.DataFrame(
            {"days": days, "moneyness": np.exp(k), "iv": model.values(k, np.full(len(k), days / DAYS_PER_YEAR))}
        )

    def variants(name: str) -> list[float]:
        value = getattr(model, name)
        if name == "rho":
            return [max(value - 0.25, -0.99), value, min(value + 0.25, 0.99)]
        return [value / 2, value, value * 2]

    width = max(model.v0, model.theta) ** 0.5
    moves = pl.concat(
        smile(replace(model, **{name: value}), days, width).select(
            pl.lit(name).alias("parameter"), pl.lit(value, pl.Float64).alias("value"), "moneyness", "iv"
        )
        for name in NAMES
        for value in variants(name)
    )
    table = pl.concat(smile(model, term, width) for term in (7, 14, 30, 60, 90, 180, 365))
    ones = np.ones(1)
    flat = Carry(1.0, ones, 0 * ones, ones, 0 * ones, [], is_american=False, on_futures=False)
    surface = Surface(model, flat, parameters=model.described())
    return HestonSurface(True, model.described(), days, moves, table, surface, width)
