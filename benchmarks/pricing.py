"""Implied vols beside the fastest package, and a day's fits beside other libraries'."""

from collections.abc import Callable
from functools import partial

import numpy as np
import py_vollib_vectorized
import pyvolr

import volcli
from benchmarks import fit_peers
from benchmarks.measuring import REAL_DATA, beside, best_of, has_real_data, row, table, timer
from volcli.api.fit import DayFit


def implied_vols(count: int) -> None:
    generator = np.random.default_rng(0)
    tau, vols = generator.uniform(0.02, 1, count), generator.uniform(0.08, 0.8, count)
    distance = generator.uniform(-3, 3, count)
    strike, is_call = 100 * np.exp(0.03 * tau + distance * vols * np.sqrt(tau)), distance > 0
    contracts, flags = volcli.Contracts(strike, tau, is_call, 100.0, rate=0.03), np.where(is_call, "c", "p")
    prices = volcli.option_price(contracts, vols)
    jobs = (
        lambda: volcli.implied_vol(contracts, prices).iv,
        lambda: pyvolr.bs.implied_vol(prices, flags, 100.0, strike, tau, 0.03),
        lambda: py_vollib_vectorized.vectorized_implied_volatility(
            prices, 100.0, strike, tau, 0.03, flags, return_as="numpy"
        ),
    )
    ours, *theirs = best_of(*map(timer, jobs), rounds=9)
    row(
        f"{count:,}",
        *(1000 * taken for taken in (ours, *theirs)),
        f"{min(theirs) / ours:.1f}x",
        ", ".join(f"{np.abs(job() - vols).max():.0e}" for job in jobs),
    )


def fits(date: str) -> None:
    def fit(model: str) -> DayFit:
        return volcli.fit(date, model, min_days=7, max_days=365, threads=1)

    def our_outcome(model: str) -> fit_peers.Outcome:
        result = fit(model)
        return result.fit_seconds, result.rmse

    fitted = fit("heston").table.select("expiry", "strike", "right")
    day = fit_peers.Day.of(volcli.quotes(first=date, last=date).table.join(fitted, on=fitted.columns, how="semi"))
    hestons: dict[str, Callable[[fit_peers.Day], fit_peers.Outcome]] = {
        **{f"QuantLib, {nodes} nodes": partial(fit_peers.quantlib_heston, nodes=nodes) for nodes in (16, 24, 32)},
        "PyFENG with SciPy": fit_peers.pyfeng_heston,
    }
    svis = {"SciPy": fit_peers.scipy_svi, "stochastic-rs": fit_peers.stochastic_rs_svi}
    for model, rivals, target in (("heston", hestons, 3), ("svi", svis, None), ("mixture", svis, None)):
        rounds = [[our_outcome(model), *(rival(day) for rival in rivals.values())] for _ in range(5)]
        (ours, error), *outcomes = map(min, zip(*rounds, strict=True))
        for name, (theirs, their_error) in zip(rivals, outcomes, strict=True):
            ratio = beside(theirs / ours, target if their_error <= 1.01 * error else None)
            row(date, model, 1000 * ours, f"{error:.3f}", name, f"{1000 * theirs:,.0f}", f"{their_error:.3f}", *ratio)


def main() -> None:
    table(
        "Implied vols from arrays",
        "Options",
        "volcli, ms",
        "pyvolr, ms",
        "py_vollib_vectorized, ms",
        "Ratio",
        "Worst errors",
    )
    for count in (2_000, 1_000_000):
        implied_vols(count)
    if has_real_data():
        volcli.import_chains(REAL_DATA / "chains/spy_2023_10")
        title = "A full SPY day from a cold start: one thread each, best of five. Targets are for errors within 1%"
        table(title, "Day", "Model", "volcli, ms", "RMSE", "Peer", "Its ms", "Its RMSE", "Ratio", "Target")
        for date in ("2023-10-02", "2023-10-17"):
            fits(date)
