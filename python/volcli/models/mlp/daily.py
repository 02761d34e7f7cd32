"""The trained network as a model of days. It binds the day's state, and reads none of its quotes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from volcli.core.units import Floats
from volcli.features.history import Past
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Fit, Surface
from volcli.models.mlp.model import Mlp


def points_on(day: Snapshot, k: Floats, tau: Floats) -> pl.DataFrame:
    return pl.DataFrame({"strike": day.carry.forward(tau) * np.exp(k), "tau": tau}).with_columns(
        date=day.date, spot=day.spot
    )


@dataclass(frozen=True)
class DailyMlp:
    model: Mlp
    past: Past
    about: dict[str, Any]

    def calibrate(self, day: Snapshot) -> Surface:
        return Fit(
            lambda k, tau: self.model.vols(self.model.recipe.encode(self.past, points_on(day, k, tau))), self.about
        )
