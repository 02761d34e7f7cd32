"""Fits that are shown only some of a day's quotes, so that they can be scored on the others."""

import time

import numpy as np
import polars as pl

from volcli.core.units import DAYS_PER_YEAR, Flags
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface, with_model_vols
from volcli.models.protocol import failed
from volcli.training.trained import Trained

HIDING = {
    "none": "every quote shown and scored",
    "half": "half of the quotes hidden and scored",
    "expiry": "one expiry hidden and scored",
    "nine": "nine quotes shown, and the rest scored",
}
AT_RANDOM = ("half", "expiry")
"""The ways of hiding that read the seed."""


def visible_quotes(day: Snapshot, hide: str, seed: int) -> Flags:
    """Whether each quote is shown, which is the same for every model and every range of days."""
    generator, tau = np.random.default_rng([seed, day.date.toordinal()]), day.column("tau")
    if hide == "half":
        return np.asarray(generator.permutation(len(tau)) % 2 == 0)
    if hide == "expiry":
        expiries = day.quotes["expiry"].to_numpy()
        return np.asarray((expiries != generator.choice(np.unique(expiries))) | (expiries == expiries[0]).all())
    return _nine_quotes(day) if hide == "nine" else np.ones(len(tau), np.bool_)


def _nine_quotes(day: Snapshot) -> Flags:
    """The quotes at the money and at 25 delta on each side, in the expiries nearest a week, a month and a quarter."""
    tau, delta, k = day.column("tau"), day.column("delta"), day.column("k")
    visible, left = np.zeros(len(tau), np.bool_), list(np.unique(tau))
    for days in (7, 30, 90)[: len(left)]:
        nearest = left.pop(int(np.argmin(np.abs(np.log(np.array(left) * DAYS_PER_YEAR / days)))))
        for distance in (np.abs(k), np.abs(delta + 0.25), np.abs(delta - 0.25)):
            if len(rows := np.flatnonzero((tau == nearest) & ~visible)):
                visible[rows[np.argmin(distance[rows])]] = True
    return visible


def calibrated(model: Trained, day: Snapshot, hide: str, seed: int) -> tuple[Surface, pl.DataFrame, float]:
    """The surface, every quote with `model_iv` and whether it is `scored`, and the seconds that the fit took."""
    visible = visible_quotes(day, hide, seed)
    shown, start = day.showing(visible), time.perf_counter()
    surface = model.calibrate(shown)
    seconds = time.perf_counter() - start
    table = with_model_vols(day, surface).with_columns(scored=visible if hide == "none" else ~visible)
    if not (table["model_iv"].is_finite() & (table["model_iv"] >= 0)).all():
        raise failed(model.name, day, "its surface has no vol at some quotes")
    return surface, table, seconds
