"""Which of a day's quotes a model is shown."""

import numpy as np

from volcli.core.units import DAYS_PER_YEAR, Flags
from volcli.market.snapshot import Snapshot

HIDING = {
    "none": "every quote shown and scored",
    "half": "half of the quotes hidden and scored",
    "expiry": "one expiry hidden and scored",
    "nine": "nine quotes shown, and the rest scored",
}


def visible_quotes(day: Snapshot, hide: str, seed: int) -> Flags:
    """Whether each quote is shown, which is the same for every model and every range of days."""
    generator, tau = np.random.default_rng([seed, day.date.toordinal()]), day.column("tau")
    if hide == "half":
        return np.asarray(generator.permutation(len(tau)) % 2 == 0)
    if hide == "expiry":
        expiries = day.quotes["expiry"].to_numpy()
        return np.asarray((expiries != generator.choice(np.unique(expiries))) | (expiries == expiries[0]).all())
    visible = np.full(len(tau), hide == "none")
    if hide == "nine":
        left, delta, k = list(np.unique(tau)), day.column("delta"), day.column("k")
        for days in (7, 30, 90)[: len(left)]:
            nearest = left.pop(int(np.argmin(np.abs(np.log(np.array(left) * DAYS_PER_YEAR / days)))))
            for distance in (np.abs(k), np.abs(delta + 0.25), np.abs(delta - 0.25)):
                visible[
                    np.argmin(np.where((tau == nearest) & ~visible, distance, np.where(tau == nearest, 1e9, np.inf)))
                ] = True
    return visible
