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
from volcli.core.units import POINTS, Flags, Floats
from volcli.market.snapshot import Snapshot, with_noise
from volcli.market.surface import Shape, Surface
from volcli.models.bounds import bounds_in, bounds_of
from volcli.models.protocol import Model, failed

_LITTLE_TRUST = 0.1
_PROBED_DEVIATIONS = np.sinh(np.linspace(-3.5, 2.5, 49))
"""Where another model's smile is read, in standard deviations at the money."""
_SHAPE_NOISE, _SHAPE_PRICE_NOISE = 0.005, 1e-6
"""How far the mixture may stray from it: a share of the vol, and a share of the forward in price."""
_NUMBERS = ["tau", "k", "iv", "noise", "iv_bid", "iv_ask"]


@dataclass(frozen=True)
class Mixtures:
    """One underlying's fitted distributions over its forward, as plain arrays."""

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
        """The implied vols at any points, given as two vectors of one length."""
        return _core.mixture_vols(self, k, tau, simd_level(), threads)

    __call__ = vols


@dataclass(frozen=True)
class Fits:
    """The surfaces of many underlyings. Vols are decimals, and `rmse` and the standard errors are in vol points."""

    underlyings: pl.DataFrame
    """A row for each one fitted: `symbol`, `quotes`, `rmse`, `inside_spread`, and `calendar` and `butterfly`, the
    numbers of its grid's `checked` points that allow an arbitrage. Bounds count in none of the first three."""
    failures: pl.DataFrame
    """A row for each of the others: `symbol` and `reason`."""
    expiries: pl.DataFrame
    """`symbol`, `tau`, the vol `atm` with its `atm_error`, and the `kernel` and `count` of the lognormals."""
    lognormals: pl.DataFrame
    """`value` and `weight`, expiry after expiry."""
    quotes: pl.DataFrame
    """The quotes and bounds of those fitted, with `model_iv`, its `model_error`, and the `trust` that each kept."""

    def mixtures(self, symbol: str) -> Mixtures:
        """The surface of one underlying that was fitted."""
        expiries = self.expiries.with_columns(end=pl.col("count").cum_sum()).filter(symbol=symbol)
        lognormals = self.lognormals[expiries["end"][0] - expiries["count"][0] : expiries["end"][-1]]
        return Mixtures(*(column.to_numpy() for column in (*expiries["tau", "kernel", "count"], *lognormals)))


def fit_many(quotes: pl.DataFrame, bounds: pl.DataFrame | None = None, threads: int = 1) -> Fits:
    """Fits each underlying's surface, and checks it for arbitrage. One that fails does not stop the others.

    `quotes` has `symbol`, `tau`, `k`, `iv`, `noise`, `iv_bid`, `iv_ask` and `on_futures`. Each symbol's rows are
    together, in order of `tau` and `k`. A row whose `iv` is null is a bound, of which either side may be null too.
    `bounds` are more such rows, in any order, as `bounds_in` gives them.
    """
    if bounds is not None:
        quotes = pl.concat([quotes, bounds], how="diagonal_relaxed").sort("symbol", "tau", "k", maintain_order=True)
    runs = quotes["symbol"].rle().struct.unnest().rename({"value": "symbol"})
    sizes = runs["len"].to_numpy()
    found = _fit(
        _numbers(quotes), sizes, quotes["on_futures"].gather(np.cumsum(sizes) - sizes).to_numpy(), True, threads
    )
    runs = runs.with_columns(reason=pl.Series(found["failure"], dtype=pl.String))
    is_fitted = runs["reason"].is_null().to_numpy()
    symbols = runs["symbol"].filter(is_fitted)
    quotes = quotes.filter(np.repeat(is_fitted, sizes)).with_columns(
        model_iv=found["vols"], model_error=POINTS * found["vols"] * found["errors"], trust=found["trust"]
    )
    checks = {name: found[name] for name in ("calendar", "butterfly", "checked")}
    expiries = {
        "symbol": symbols.gather(np.repeat(np.arange(len(symbols)), found["expiries"])),
        "tau": found["taus"],
        "atm": found["atm_vols"],
        "atm_error": POINTS * found["atm_vols"] * found["atm_errors"],
        "kernel": found["kernels"],
        "count": found["counts"],
    }
    return Fits(
        underlyings=_scores(quotes).with_columns(**checks),
        failures=runs.filter(~is_fitted).select("symbol", "reason"),
        expiries=pl.DataFrame(expiries),
        lognormals=pl.DataFrame({"value": found["values"], "weight": found["weights"]}),
        quotes=quotes,
    )


def fit_chains(chain: pl.DataFrame, threads: int = 1) -> Fits:
    """The same from every quote with its `status` and its snapshot's carry, in order of `symbol` and `tau`."""
    # Delta is not read here, so it does not matter what it is measured against.
    quotes = with_noise(chain.filter(status="kept"), on_futures=False, threads=threads)
    quoted = chain.filter(pl.col("symbol").is_in(quotes["symbol"].unique().implode()))
    bounds = bounds_in(quoted.with_columns(spot=pl.when("on_futures").then("spot").otherwise("implied_spot")), threads)
    return fit_many(quotes.select("symbol", *_NUMBERS, "on_futures"), bounds, threads)


@dataclass(frozen=True)
class Mixture(Model):
    """Mixtures of lognormals in convex order, free of static arbitrage at every strike and time.

    Beyond the quotes its tails are power laws, and it cannot follow an arbitrage in the market itself.
    """

    is_clocked = True
    threads: int = 1

    def calibrate(self, snapshot: Snapshot) -> Surface:
        quotes, bounds = _numbers(snapshot.quotes), bounds_of(snapshot, self.threads)
        missing = np.full(len(bounds["k"]), np.nan)
        quotes = {name: np.append(column, bounds.get(name, missing)) for name, column in quotes.items()}
        order = np.lexsort((quotes["k"], quotes["tau"]))
        quotes = {name: column[order] for name, column in quotes.items()}
        sizes, on_futures = np.array([len(order)], np.uint32), np.array([snapshot.carry.on_futures])
        found = _fit(quotes, sizes, on_futures, False, self.threads)
        if reason := found["failure"][0]:
            raise failed("mixture", snapshot, reason)
        mixtures = Mixtures(**{field.name: found[field.name] for field in fields(Mixtures)})
        trust = found["trust"][np.isfinite(quotes["iv"])]
        notes = []
        if distrusted := int(np.sum(trust < _LITTLE_TRUST)):
            text = (
                f"{distrusted} of {len(trust):,} quotes are out of line with their neighbours, and carry little weight."
            )
            notes.append(Note(text, "outliers", outliers=distrusted, quotes=len(trust)))
        return Surface.of(snapshot, mixtures, {"expiries": _described(snapshot, mixtures, found["atm_errors"])}, notes)


def _numbers(quotes: pl.DataFrame) -> dict[str, Floats]:
    """The columns that the core reads, with NaN for null."""
    return {name: np.asarray(quotes[name].to_numpy(), np.float64) for name in _NUMBERS}


def _fit(
    quotes: dict[str, Floats], sizes: npt.NDArray[np.uint32], on_futures: Flags, reviewed: bool, threads: int
) -> dict[str, Any]:
    """The core's results, for underlyings that are runs of `sizes` rows."""
    batch = SimpleNamespace(sizes=sizes, on_futures=on_futures, **quotes)
    return _core.fit_mixtures(batch, reviewed, simd_level(), threads)


def _scores(quotes: pl.DataFrame) -> pl.DataFrame:
    """How closely each underlying's surface follows its quotes."""
    vol, is_inside = pl.col("iv").fill_nan(None), pl.col("model_iv").is_between("iv_bid", "iv_ask")
    scored = quotes.select(
        "symbol",
        square=(POINTS * (pl.col("model_iv") - vol)) ** 2,
        is_inside=pl.when(vol.is_not_null()).then(is_inside),
    )
    return scored.group_by("symbol", maintain_order=True).agg(
        quotes=pl.count("square"), rmse=pl.mean("square").sqrt(), inside_spread=pl.mean("is_inside")
    )


def _described(snapshot: Snapshot, mixtures: Mixtures, errors: Floats) -> list[dict[str, Any]]:
    """Each expiry's parameters. `errors` are those of the vols at the money, as shares of them."""
    dates = dict(zip(snapshot.expiries["tau"], snapshot.expiries["expiry"], strict=True))
    atm_errors = POINTS * errors * mixtures.vols(np.zeros(len(errors)), mixtures.taus)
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
    total = vols * np.sqrt(tau)
    vega = np.sqrt(tau / (2 * np.pi)) * np.exp(-0.5 * (k / total - total / 2) ** 2)
    # Where an option is worth next to nothing, a model's vol means little.
    noise = _SHAPE_NOISE * vols + _SHAPE_PRICE_NOISE / np.maximum(vega, 1e-12)
    probed = (noise < vols / 5) & (np.abs(k) < 4)
    points = {"tau": tau, "k": k, "iv": vols, "noise": noise, "iv_bid": vols - noise, "iv_ask": vols + noise}
    sizes, on_futures = np.array([probed.sum()], np.uint32), np.array([snapshot.carry.on_futures])
    found = _fit({name: column[probed] for name, column in points.items()}, sizes, on_futures, False, 1)
    if reason := found["failure"][0]:
        raise failed(model, snapshot, reason)
    return Mixtures(**{field.name: found[field.name] for field in fields(Mixtures)})
