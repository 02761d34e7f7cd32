"""What each expiry of a snapshot says, read from the arbitrage-free fit. Any number of snapshots go in one call."""

import math

import numpy as np
import polars as pl

from volcli.analysis.figures.cboe import cboe_variances
from volcli.core.units import POINTS, Floats
from volcli.market.pricing import Options
from volcli.market.quotes import SNAPSHOT_KEY
from volcli.market.snapshot import CHAIN_COLUMNS
from volcli.models.mixture import Fits, fit_chains
from volcli.store.datasets import Universe

_QUARTER_DELTA = 0.6744897501960817
"""The d1 of a put whose delta is -0.25."""
_SECANT_STEPS = 5
_SAME_STRIKE = 1e-9
_ATM_REACH, _WING_REACH = 1.0, 0.25
"""The deviations by which the nearest quote may fall short of the forward, and of a 25-delta strike."""
_LEAST_FOR_WINGS = 3
_PRICED_FORWARDS = ["parity", "file"]


def measure_smiles(universe: Universe, snapshots: pl.DataFrame, threads: int) -> pl.DataFrame:
    """A row for each expiry that has quotes near the money, with its snapshot's key, in order of `tau`.

    The vols are `atm` with its `atm_error`, the 25-delta `put` and `call`, the `variance_swap`, and `cboe`, by Cboe's
    formula. `borrow` is a yearly rate, and `quotes` a count. What the quotes do not reach is null.
    """
    snapshots = snapshots.with_row_index("snapshot")
    carries = snapshots.select(
        pl.col("symbol").cast(pl.Categorical), "date", "time", "snapshot", "implied_spot", "is_american", "on_futures"
    )
    # The fit takes each snapshot as an underlying of its own.
    chain = universe.all_quotes(snapshots, CHAIN_COLUMNS).join(carries, on=SNAPSHOT_KEY, maintain_order="left")
    chain = chain.with_columns(symbol="snapshot").sort("symbol", "tau", maintain_order=True)
    fits = fit_chains(chain, threads, checked=False)
    quoted = _over_the_quotes(fits.quotes.filter(pl.col("iv").is_not_null(), ~pl.col("contradicted")))
    smiles = _fitted_smiles(fits, threads).join(quoted, on=["symbol", "tau"]).rename({"symbol": "snapshot"})
    deviation = pl.col("atm") * pl.col("tau").sqrt()
    has_shape = pl.col("quotes") >= _LEAST_FOR_WINGS
    has_put = has_shape & (pl.col("low") <= pl.col("put_k") + _WING_REACH * deviation)
    has_call = has_shape & (pl.col("high") >= pl.col("call_k") - _WING_REACH * deviation)
    smiles = smiles.filter(pl.max_horizontal("low", -pl.col("high")) <= _ATM_REACH * deviation).with_columns(
        put=pl.when(has_put).then("put"),
        call=pl.when(has_call).then("call"),
        variance_swap=pl.when(has_put & has_call).then("variance_swap"),
    )
    listed = _with_borrow(universe.catalogue.expiries(snapshots), snapshots).unique(["snapshot", "tau"], keep="first")
    cboe = cboe_variances(chain.filter(pl.col("status") != "crossed"), ["snapshot", "tau", "root"])
    cboe = cboe.sort("root").unique(["snapshot", "tau"], keep="first").with_columns(cboe=pl.col("variance").sqrt())
    table = smiles.join(listed, on=["snapshot", "tau"]).join(cboe, on=["snapshot", "tau"], how="left")
    vols = pl.col("atm", "atm_error", "put", "call", "variance_swap", "cboe", "borrow").fill_nan(None)
    return table.sort("snapshot", "tau").select(*SNAPSHOT_KEY, "expiry", "tau", "quotes", vols)


def _over_the_quotes(quotes: pl.DataFrame) -> pl.DataFrame:
    """Each expiry's number of `quotes`, their `low` and `high` k, and the vol of its `variance_swap`.

    A swap's variance is the mean of the implied variance when -d2 is standard normal (Fukasawa, 2012). It is taken as
    linear between the quoted strikes and flat beyond them, as the fit's far tails rest on no price.
    """
    z, variance, expiry = pl.col("z"), pl.col("model_iv") ** 2, ["symbol", "tau"]
    deviation = pl.col("model_iv") * pl.col("tau").sqrt()
    quotes = quotes.with_columns(z=pl.col("k") / deviation + deviation / 2).sort(*expiry, "z")
    # Each stretch adds its slope times the difference of two ramps, each of which has the mean of (Z - z)+.
    ramp = (-(z**2) / 2).exp() / math.sqrt(math.tau) - z * (z / math.sqrt(2)).erfc() / 2
    is_between = (pl.struct(expiry).rle_id().diff() == 0) & (z.diff() > _SAME_STRIKE)
    quotes = quotes.with_columns(added=pl.when(is_between).then(-variance.diff() * ramp.diff() / z.diff()))
    return quotes.group_by(expiry).agg(
        quotes=pl.len(), low=pl.min("k"), high=pl.max("k"), variance_swap=(variance.first() + pl.sum("added")).sqrt()
    )


def _fitted_smiles(fits: Fits, threads: int) -> pl.DataFrame:
    """Each fitted expiry's vols, with the log-moneyness of its 25-delta strikes as `put_k` and `call_k`."""
    expiries, lognormals = fits.expiries, _Lognormals(fits, threads)
    root_tau = np.sqrt(expiries["tau"].to_numpy())
    at_the_money = expiries["atm"].to_numpy() * root_tau
    wings: dict[str, Floats] = {}
    for name, d1 in (("put", _QUARTER_DELTA), ("call", -_QUARTER_DELTA)):
        k, deviation = lognormals.strikes_at(d1, at_the_money)
        wings |= {name: deviation / root_tau, f"{name}_k": k}
    return expiries.select("symbol", "tau", "atm", pl.col("atm_error") / POINTS, **wings)


class _Lognormals:
    """The mixtures of many expiries. Each method takes and gives one value for each expiry."""

    def __init__(self, fits: Fits, threads: int) -> None:
        self._kernels, self._threads = fits.expiries["kernel"].to_numpy(), threads
        self._owners = np.repeat(np.arange(len(self._kernels)), fits.expiries["count"].to_numpy())
        self._means, self._weights = (fits.lognormals[name].to_numpy() for name in ("value", "weight"))

    def strikes_at(self, d1: float, at_the_money: Floats) -> tuple[Floats, Floats]:
        """The `k` that has this d1 at its own vol, and the deviation there, by the secant method."""
        k, deviation = np.zeros(len(at_the_money)), at_the_money
        slope = np.zeros(len(k))
        for _ in range(_SECANT_STEPS):
            step = (deviation**2 / 2 - d1 * deviation - k) / (1 - (deviation - d1) * slope).clip(0.3, 3)
            k, before = k + step, deviation
            deviation = self._deviations(k)
            slope = np.divide(deviation - before, step, out=slope, where=np.abs(step) > 1e-9)
        return k, deviation

    def _deviations(self, k: Floats) -> Floats:
        strikes, are_calls, owners = np.exp(k), k >= 0, self._owners
        parts = Options(strikes[owners], are_calls[owners], 1.0, self._means)
        prices = self._mean_of(parts.prices(self._kernels[owners], self._threads))
        return Options(strikes, are_calls, 1.0, 1.0).implied_vols(prices, self._threads)[0]

    def _mean_of(self, values: Floats) -> Floats:
        return np.bincount(self._owners, self._weights * values, len(self._kernels)).astype(np.float64)


def _with_borrow(expiries: pl.DataFrame, snapshots: pl.DataFrame) -> pl.DataFrame:
    """The expiries with the yield that their forwards hold beyond the dividends, where prices gave those forwards."""
    carries = snapshots.select(*SNAPSHOT_KEY, "snapshot", "implied_spot", "on_futures", "^dividend_(times|amounts)$")
    expiries = expiries.join(carries, on=SNAPSHOT_KEY, maintain_order="left").with_row_index()
    time, tau, rate = pl.col("dividend_times"), pl.col("tau"), pl.col("rate")
    paid = (
        expiries.select("index", "tau", "rate", "dividend_times", "dividend_amounts")
        .explode("dividend_times", "dividend_amounts")
        .filter(time <= tau)
        .group_by("index")
        .agg(paid=(pl.col("dividend_amounts") * (-rate * time).exp()).sum())
    )
    escrowed = pl.col("implied_spot") - pl.col("paid").fill_null(0)
    is_priced = pl.col("forward_source").is_in(_PRICED_FORWARDS) & ~pl.col("on_futures")
    borrow = pl.when(is_priced).then(rate + (escrowed / pl.col("forward")).log() / tau)
    expiries = expiries.join(paid, on="index", how="left", maintain_order="left")
    return expiries.select(*SNAPSHOT_KEY, "snapshot", "expiry", "tau", borrow=borrow)
