"""One day's Heston and SVI fits by other libraries, on one thread, on a forward of one and with zero rates."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl
import pyfeng
import pyvolr
import QuantLib as ql
import stochastic_rs
from scipy.optimize import least_squares

from benchmarks.measuring import seconds
from volcli import _core
from volcli.core.units import POINTS, Floats
from volcli.models.heston import HestonParameters

Outcome = tuple[float, float]
"""A fit's seconds, and its RMSE in vol points."""
_START = (0.03, 2.0, 0.04, 0.6, -0.7)
"""Heston's v0, kappa, theta, sigma and rho."""
_TOLERANCE = 1e-3
"""The share of the squares that a step must gain. It is loose, so that no peer runs on after its error is reached."""


@dataclass(frozen=True)
class Day:
    """A day's quotes, in order of expiry. Strikes are over the forward."""

    strikes: Floats
    taus: Floats
    vols: Floats

    @classmethod
    def of(cls, quotes: pl.DataFrame) -> "Day":
        columns = quotes.sort("tau", "strike").select(pl.col("strike") / pl.col("forward"), "tau", "iv")
        return cls(*(column.to_numpy() for column in columns))

    def smiles(self) -> list[tuple[Floats, float, Floats]]:
        """Each expiry's strikes, time and vols."""
        return [(self.strikes[self.taus == tau], tau, self.vols[self.taus == tau]) for tau in np.unique(self.taus)]

    def rmse(self, vols: Floats) -> float:
        return POINTS * float(np.sqrt(np.mean((vols - self.vols) ** 2)))

    def heston_rmse(self, *parameters: float) -> float:
        """The true error of some parameters, which a peer's coarse integral could misjudge."""
        return self.rmse(HestonParameters(*parameters)(np.log(self.strikes), self.taus))


def quantlib_heston(day: Day, nodes: int) -> Outcome:
    """A calibration in implied vol, with that many Gauss-Laguerre nodes."""
    flat = ql.YieldTermStructureHandle(ql.FlatForward(ql.Settings.instance().evaluationDate, 0.0, ql.Actual365Fixed()))
    model = ql.HestonModel(ql.HestonProcess(flat, flat, ql.QuoteHandle(ql.SimpleQuote(1)), *_START))
    engine, helpers = ql.AnalyticHestonEngine(model, nodes), []
    for strike, tau, vol in zip(day.strikes, day.taus, day.vols, strict=True):
        term, quote = ql.Period(round(365 * tau), ql.Days), ql.QuoteHandle(ql.SimpleQuote(vol))
        error = ql.BlackCalibrationHelper.ImpliedVolError
        helpers.append(ql.HestonModelHelper(term, ql.NullCalendar(), 1, strike, quote, flat, flat, error))
        helpers[-1].setPricingEngine(engine)
    criteria = ql.EndCriteria(400, 40, _TOLERANCE, _TOLERANCE, 1e-8)
    taken = seconds(lambda: model.calibrate(helpers, ql.LevenbergMarquardt(), criteria))
    return taken, day.heston_rmse(model.v0(), model.kappa(), model.theta(), model.sigma(), model.rho())


def pyfeng_heston(day: Day) -> Outcome:
    """PyFENG has no calibration, so this is its fastest pricer, by FFT, under SciPy's least squares."""
    smiles, rights, found = day.smiles(), np.where(day.strikes >= 1, "c", "p"), []

    def misses(parameters: Floats) -> Floats:
        v0, kappa, theta, sigma, rho = parameters
        model = pyfeng.HestonFft(v0, vov=sigma, rho=rho, mr=kappa, theta=theta)
        prices = np.concatenate(
            [model.price(strikes, 1.0, tau, np.where(strikes >= 1, 1, -1)) for strikes, tau, _ in smiles]
        )
        vols = pyvolr.bs.implied_vol(prices.clip(1e-12), rights, 1.0, day.strikes, day.taus, 0.0)
        return np.nan_to_num(vols) - day.vols

    bounds = np.transpose(_core.HESTON_BOUNDS)
    taken = seconds(
        lambda: found.extend(least_squares(misses, _START, bounds=bounds, x_scale="jac", ftol=_TOLERANCE).x)
    )
    return taken, day.heston_rmse(*found)


def _by_expiry(day: Day, fit: Callable[[Floats, Floats], Callable[[Floats], Floats]]) -> Outcome:
    """The outcome of `fit`, which goes from an expiry's log strikes and total variances to a curve through them."""
    smiles = [(np.log(strikes), vols**2 * tau) for strikes, tau, vols in day.smiles()]
    curves: list[Callable[[Floats], Floats]] = []
    taken = seconds(lambda: curves.extend(fit(*smile) for smile in smiles))
    variances = np.concatenate([curve(k) for curve, (k, _) in zip(curves, smiles, strict=True)])
    return taken, day.rmse(np.sqrt(variances.clip(0) / day.taus))


def stochastic_rs_svi(day: Day) -> Outcome:
    return _by_expiry(
        day, lambda k, w: np.vectorize(stochastic_rs.SviCalibrator(k.tolist(), w.tolist()).total_variance)
    )


def scipy_svi(day: Day) -> Outcome:
    """MINPACK with exact gradients, from one start and without bounds."""

    def variances(parameters: Floats, k: Floats) -> Floats:
        a, b, rho, m, sigma = parameters
        return a + b * (rho * (k - m) + np.hypot(k - m, sigma))

    def fit(k: Floats, w: Floats) -> Callable[[Floats], Floats]:
        def gradients(parameters: Floats) -> Floats:
            _, b, rho, m, sigma = parameters
            shift, root = k - m, np.hypot(k - m, sigma)
            return np.column_stack(
                [np.ones_like(k), rho * shift + root, b * shift, -b * (rho + shift / root), b * sigma / root]
            )

        start = [w.min() / 2, w.min() ** 0.5 / 2, -0.3, 0, w.min() ** 0.5]
        found = least_squares(
            lambda parameters: variances(parameters, k) - w, start, gradients, method="lm", max_nfev=100
        ).x
        return lambda k: variances(found, k)

    return _by_expiry(day, fit)
