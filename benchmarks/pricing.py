"""Implied vols beside the fastest package, and a day's fits beside QuantLib."""

from typing import Any

import numpy as np
import py_vollib_vectorized
import pyvolr

import volcli
from benchmarks import peers
from benchmarks.measuring import REAL_DATA, best_of, has_real_data, row, table, timer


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
        table(
            "A full SPY day from a cold start",
            "Day",
            "Model",
            "volcli, ms",
            "QuantLib's Heston, ms",
            "Ratio",
            "RMSE",
            "QuantLib's",
        )
        for date in ("2023-10-02", "2023-10-17"):
            terms: dict[str, Any] = {"min_days": 7, "max_days": 365}
            fitted = volcli.fit(date, **terms).table.select("expiry", "strike", "right")
            quotes = volcli.quotes(first=date, last=date).table.join(fitted, on=fitted.columns, how="semi")
            theirs, their_error = peers.quantlib_heston(quotes)
            for model in ("heston", "mixture"):
                fit = min((volcli.fit(date, model, **terms) for _ in range(5)), key=lambda fit: fit.fit_seconds)
                row(
                    date,
                    model,
                    1000 * fit.fit_seconds,
                    f"{1000 * theirs:,.0f}",
                    f"{theirs / fit.fit_seconds:.0f}x",
                    f"{fit.rmse:.3f}",
                    f"{their_error:.3f}",
                )
