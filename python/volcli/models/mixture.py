"""The default fit: mixtures of lognormals in convex order, which cannot hold a static arbitrage."""

from dataclasses import dataclass, fields
from types import SimpleNamespace
from typing import Any

import numpy as np
import numpy.typing as npt
import polars as pl

from volcli import _core
from volcli.core.machine import simd_level
from volcli.core.notes import Note
from volcli.core.units import POINTS, Flags, Floats, Ints
from volcli.market.contradictions import SMILE_COLUMNS, batch_of, contradiction_notes, marks_of, smile_columns
from volcli.market.quotes import rmse_of
from volcli.market.snapshot import Snapshot, with_noise
from volcli.market.surface import Shape, Surface
from volcli.models.bounds import CARRIED_SPOT, bounds_in, bounds_of
from volcli.models.protocol import Model, failed

_IS_INSIDE = pl.col("model_iv").is_between("iv_bid", "iv_ask")
SCORES = {
    "quotes": pl.len(),
    "contradicted": pl.sum("contradicted"),
    "rmse": rmse_of("model_iv"),
    "inside_spread": pl.when(~pl.col("contradicted")).then(_IS_INSIDE).mean().fill_null(_IS_INSIDE.mean()),
    "inside_spread_all": _IS_INSIDE.mean(),
}
"""How closely a surface follows some quotes. All of them count, but in `inside_spread` only those not contradicted."""
_LITTLE_TRUST = 0.1
_PROBED_DEVIATIONS = np.sinh(np.linspace(-3.5, 2.5, 49))
"""Where another model's smile is read, in standard deviations at the money."""
_LATER_EXPIRIES = (1, 2, 4)
"""The expiries, counted from its own, whose total variance that smile may not exceed."""
_SHAPE_NOISE, _SHAPE_PRICE_NOISE = 0.005, 1e-6
"""How far the mixture may stray from that smile: a share of the vol, and a share of the forward in price."""


@dataclass(frozen=True)
class Mixtures:
    """Fitted distributions over their forwards, one for each expiry, as plain arrays."""

    taus: Floats
    """The time to each expiry, in order."""
    kernels: Floats
    """The deviation that each expiry's lognormals share."""
    counts: npt.NDArray[np.uint32]
    """The number of lognormals in each expiry."""
    values: Floats
    """The mean of each lognormal, expiry after expiry."""
    weights: Floats
    """The probability of each lognormal."""

    def vols(self, k: Floats, tau: Floats, threads: int = 1) -> Floats:
        """The implied vols of one surface at any points, given as two vectors of one length."""
        return _core.mixture_vols(self, k, tau, simd_level(), threads)

    __call__ = vols

    def at_d1(self, d1s: list[float], threads: int = 1) -> tuple[Floats, Floats]:
        """For each of Black's `d1s`, a row of the `k` at which each expiry has it, and likewise of the vols there."""
        ks, vols = _core.mixtures_at_d1(self, d1s, simd_level(), threads)
        return ks.reshape(-1, len(d1s)).T, vols.reshape(-1, len(d1s)).T

    def swap_vols(self, sizes: Ints, k: Floats, threads: int = 1) -> Floats:
        """The vol of each expiry's variance swap, whose smile is flat beyond its own run of `k`, of so many `sizes`."""
        return _core.mixture_swap_vols(self, sizes.astype(np.uint32), k, simd_level(), threads)


@dataclass(frozen=True)
class Fits:
    """Many surfaces. Each table but `lognormals` has the column that tells them apart.

    Vols are decimals, and `rmse` and the standard errors are in vol points.
    """

    surfaces: pl.DataFrame
    """A row for each one fitted. If they were checked, it has `SCORES`, in which bounds do not count, and `calendar`
    and `butterfly`, the numbers of its grid's `checked` points that allow an arbitrage."""
    failures: pl.DataFrame
    """A row for each of the others, with its `reason`."""
    expiries: pl.DataFrame
    """`tau`, the vol `atm` with its `atm_error`, and the `kernel` and `count` of the lognormals."""
    lognormals: pl.DataFrame
    """`value` and `weight`, expiry after expiry."""
    quotes: pl.DataFrame
    """The quotes and bounds of those fitted, with the `trust` that each kept and `contradicted`.

    If they were checked, it has `model_iv` too.
    """

    def mixtures(self, wanted: Flags) -> Mixtures:
        """The distributions of the `expiries` that are `wanted`."""
        lognormals = self.lognormals.filter(np.repeat(wanted, self.expiries["count"].to_numpy()))
        columns = (*self.expiries.filter(wanted)["tau", "kernel", "count"], *lognormals)
        return Mixtures(*(column.to_numpy() for column in columns))


def fit_many(
    quotes: pl.DataFrame,
    bounds: pl.DataFrame | None = None,
    threads: int = 1,
    *,
    by: str = "symbol",
    checked: bool = True,
) -> Fits:
    """Fits a surface for each value of the column `by`, of which a failure stops no other.

    Each may be `checked` against its quotes and for arbitrage.
    `quotes` also has `tau`, `k`, `iv`, `noise`, `iv_bid`, `iv_ask` and `on_futures`. A row whose `iv` is null is a
    bound, of which either side may be null too. `bounds` are more such rows, as `bounds_in` gives them. Without them,
    each surface's rows must be together, in order of `tau` and `k`.
    """
    if bounds is not None:
        quotes = pl.concat([quotes, bounds], how="diagonal_relaxed").sort(by, "tau", "k", maintain_order=True)
    runs = quotes[by].rle().struct.unnest().rename({"value": by})
    sizes = runs["len"].to_numpy()
    batch = batch_of(smile_columns(quotes), sizes, quotes["on_futures"].gather(np.cumsum(sizes) - sizes))
    found = _core.fit_mixtures(batch, checked, simd_level(), threads)
    runs = runs.with_columns(reason=pl.Series(found["failure"], dtype=pl.String))
    is_fitted = runs["reason"].is_null().to_numpy()
    keys = runs[by].filter(is_fitted)
    quotes = quotes.filter(np.repeat(is_fitted, sizes))
    quotes = quotes.with_columns(trust=found["trust"], contradicted=marks_of(smile_columns(quotes), found["excesses"]))
    surfaces = keys.to_frame()
    if checked:
        quotes = quotes.with_columns(model_iv=found["vols"])
        scored = quotes.select(by, "iv", "iv_bid", "iv_ask", "model_iv", "contradicted").drop_nulls("iv")
        surfaces = surfaces.with_columns(**{name: found[name] for name in ("calendar", "butterfly", "checked")})
        surfaces = surfaces.join(scored.group_by(by).agg(**SCORES), on=by, how="left", maintain_order="left")
    expiries = {
        by: keys.gather(np.repeat(np.arange(len(keys)), found["expiries"])),
        "tau": found["taus"],
        "atm": found["atm_vols"],
        "atm_error": POINTS * found["atm_vols"] * found["atm_errors"],
        "kernel": found["kernels"],
        "count": found["counts"],
    }
    return Fits(
        surfaces=surfaces,
        failures=runs.filter(~is_fitted).select(by, "reason"),
        expiries=pl.DataFrame(expiries),
        lognormals=pl.DataFrame({"value": found["values"], "weight": found["weights"]}),
        quotes=quotes,
    )


def fit_chains(chain: pl.DataFrame, threads: int = 1) -> Fits:
    """Fits and checks each symbol's surface from all its quotes, in any order, with `status` and carry."""
    quotes = to_fit(chain.filter(status="kept"), "symbol")
    is_quoted = pl.col("symbol").is_in(quotes["symbol"].unique().implode())
    return fit_many(quotes, bounds_in(chain.with_columns(spot=CARRIED_SPOT), threads).filter(is_quoted), threads)


def to_fit(kept: pl.DataFrame, by: str) -> pl.DataFrame:
    """Kept quotes as `fit_many` takes them."""
    # Delta is not read here, so it does not matter what it is measured against.
    return with_noise(kept, on_futures=False).select(by, *SMILE_COLUMNS, "on_futures")


@dataclass(frozen=True)
class Mixture(Model):
    """Mixtures of lognormals in convex order, free of static arbitrage at every strike and time.

    Beyond the quotes its tails are power laws, and it cannot follow an arbitrage in the market itself.
    """

    threads: int = 1

    def calibrate(self, snapshot: Snapshot) -> Surface:
        batch = _with_bounds(snapshot, self.threads)
        mixtures, found = _fit_one(batch, self.name, snapshot, self.threads)
        marks = marks_of(vars(batch), found["excesses"])
        trust, notes = found["trust"][np.isfinite(batch.iv) & ~marks], contradiction_notes(int(marks.sum()))
        if distrusted := int(np.sum(trust < _LITTLE_TRUST)):
            text = f"Given little weight, as out of line with the rest: {distrusted:,} of {len(trust):,} quotes."
            notes.append(Note(text, "outliers", outliers=distrusted, quotes=len(trust)))
        errors = POINTS * found["atm_errors"] * found["atm_vols"]
        return Surface.of(snapshot, mixtures, {"expiries": _described(snapshot, mixtures, errors)}, notes)


def contradicted_quotes(snapshot: Snapshot) -> Flags:
    """For each of the snapshot's `quotes`, whether it is one of those that the fit sets aside as contradicted."""
    batch = _with_bounds(snapshot, 1)
    return marks_of(vars(batch), _core.quote_excesses(batch, 1))[np.isfinite(batch.iv)]


def _with_bounds(snapshot: Snapshot, threads: int) -> SimpleNamespace:
    """The snapshot's quotes, with its bounds among them, as the core takes them."""
    quotes, bounds = smile_columns(snapshot.quotes), bounds_of(snapshot, threads)
    missing = np.full(len(bounds["k"]), np.nan)
    rows = {name: np.append(column, bounds.get(name, missing)) for name, column in quotes.items()}
    order = np.lexsort((rows["k"], rows["tau"]))
    return batch_of({name: column[order] for name, column in rows.items()}, [len(order)], [snapshot.carry.on_futures])


def _fit_one(batch: SimpleNamespace, model: str, snapshot: Snapshot, threads: int) -> tuple[Mixtures, dict[str, Any]]:
    """The mixtures of a batch of one underlying, and all that the core found."""
    found = _core.fit_mixtures(batch, False, simd_level(), threads)
    if reason := found["failure"][0]:
        raise failed(model, snapshot, reason)
    return Mixtures(**{field.name: found[field.name] for field in fields(Mixtures)}), found


def _described(snapshot: Snapshot, mixtures: Mixtures, atm_errors: Floats) -> list[dict[str, Any]]:
    """Each expiry's parameters."""
    dates = dict(zip(snapshot.expiries["tau"], snapshot.expiries["expiry"], strict=True))
    values, weights = mixtures.values.tolist(), mixtures.weights.tolist()
    columns = (mixtures.taus, mixtures.kernels, mixtures.counts, np.cumsum(mixtures.counts), atm_errors)
    return [
        {
            "expiry": dates[tau],
            "tau": tau,
            "lognormals": count,
            "deviation": kernel,
            "atm_error": error,
            "means": values[end - count : end],
            "weights": weights[end - count : end],
        }
        for tau, kernel, count, end, error in zip(*(column.tolist() for column in columns), strict=True)
    ]


def without_arbitrage(snapshot: Snapshot, shape: Shape, model: str) -> Mixtures:
    """The mixtures nearest to a model's shape at the snapshot's expiries. None of its quotes is read."""
    taus = snapshot.expiries["tau"].filter(snapshot.expiries["tau"] > 0).unique().sort().to_numpy()
    deviations = shape(np.zeros(len(taus)), taus) * np.sqrt(taus)
    k, tau = np.outer(deviations, _PROBED_DEVIATIONS).clip(-4, 4).ravel(), np.repeat(taus, len(_PROBED_DEVIATIONS))
    vols = shape(k, tau)
    # Each expiry is a floor for the next, so a poor guess at one that expires in days would lift all that follow.
    for step in () if snapshot.carry.on_futures else _LATER_EXPIRIES:
        later = taus[(taus.searchsorted(tau) + step).clip(max=len(taus) - 1)]
        vols = np.fmin(vols, shape(k, later) * np.sqrt(later / tau))
    total = vols * np.sqrt(tau)
    vega = np.sqrt(tau / (2 * np.pi)) * np.exp(-0.5 * (k / total - total / 2) ** 2)
    # Where an option is worth next to nothing, a model's vol means little.
    noise = _SHAPE_NOISE * vols + _SHAPE_PRICE_NOISE / np.maximum(vega, 1e-12)
    probed = (noise < vols / 5) & (np.abs(k) < 4)
    points = {"tau": tau, "k": k, "iv": vols, "noise": noise, "iv_bid": vols - noise, "iv_ask": vols + noise}
    rows = {name: column[probed] for name, column in points.items()}
    return _fit_one(batch_of(rows, [probed.sum()], [snapshot.carry.on_futures]), model, snapshot, 1)[0]
