"""A surface on a grid of tenors, with its carry, prices, density and local vol at each point."""

import numpy as np
import polars as pl

from volcli.analysis.local_vol import Slopes, local_vols
from volcli.analysis.marks import is_extrapolated
from volcli.core.notes import Note, counted
from volcli.core.units import DAYS_PER_YEAR, Floats
from volcli.market.greeks import forward_delta
from volcli.market.pricing import Options
from volcli.market.snapshot import Snapshot
from volcli.market.surface import Surface

_TENORS = np.array([7.0, 14, 30, 60, 90, 180, 365, 730])


def usual_tenors(day: Snapshot) -> Floats:
    """The round tenors among the quoted expiries, or where there is none, the expiries' own."""
    quoted = np.unique(np.maximum((day.quoted_expiries()["tau"].to_numpy() * DAYS_PER_YEAR).round(), 1))
    among = _TENORS[(quoted[0] <= _TENORS) & (quoted[-1] >= _TENORS)]
    return among if len(among) else quoted


def grid_table(day: Snapshot, fitted: Surface, tenors: Floats, axis: str, points: Floats) -> pl.DataFrame:
    """A row for each tenor, in days, and each point on an axis of `delta`, `moneyness` or `strike`."""
    days, across = np.repeat(tenors, len(points)), np.tile(points, len(tenors))
    tau = days / DAYS_PER_YEAR
    forward, rate = fitted.carry.forward(tau), fitted.carry.rate(tau)
    if axis == "delta":
        strike = fitted.strike_at_delta(across, tau)
    else:
        strike = across * forward if axis == "moneyness" else across
    k = np.log(strike / forward)
    vols, slopes = fitted.iv(k, tau), Slopes.at(fitted, k, tau)
    contracts = {"strike": strike, "right": np.where(k >= 0, "call", "put"), "tau": tau, "forward": forward, "iv": vols}
    deltas = across if axis == "delta" else pl.DataFrame(contracts).select(forward_delta("iv")).to_series()
    table = pl.DataFrame(
        {
            "days": days.astype(np.int64) if (tenors % 1 == 0).all() else days,
            "tau": tau,
            "forward": forward,
            "rate": rate,
            "strike": strike,
            "delta": deltas,
            "iv": vols,
            "local_vol": local_vols(fitted, k.reshape(len(tenors), -1), tenors).ravel(),
            "density": slopes.density() / strike,
            "probability_below": slopes.probability_below(),
            "moneyness": across if axis == "moneyness" else strike / forward,
            "call": Options(strike, True, tau, forward, rate).prices(vols),
            "put": Options(strike, False, tau, forward, rate).prices(vols),
            "extrapolated": is_extrapolated(day, k, tau),
        }
    )
    return table.fill_nan(None).with_columns(spot=day.spot, date=day.date, symbol=pl.lit(day.symbol, pl.String))


def grid_notes(day: Snapshot, table: pl.DataFrame) -> list[Note]:
    """Notes on the points of a grid that are guessed or missing."""
    notes = []
    if beyond := int(table["extrapolated"].sum()):
        words = f"Extrapolated beyond the quoted strikes or expiries, and printed with a *: {counted(beyond, 'point')}."
        notes.append(Note(words, "extrapolated", points=beyond))
    if count := table["local_vol"].null_count():
        words = f"Without a local vol, as the surface has an arbitrage there: {counted(count, 'point')}."
        notes.append(Note(words, "no local vol", points=count))
    if day.carry.on_futures:
        words = "Each expiry has its own future, and local vol treats them as one that rolls."
        notes.append(Note(words, "local vol on futures"))
    return notes
