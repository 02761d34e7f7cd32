"""What each expiry of a snapshot says, read from the arbitrage-free fit. Any number of snapshots go in one call."""

import numpy as np
import polars as pl

from volcli.analysis.figures.cboe import cboe_variances
from volcli.analysis.figures.reading import QUOTED, Reading, read_for_figures
from volcli.core.units import POINTS, Flags, Floats
from volcli.market.quotes import SNAPSHOT_KEY, STATUS, PackedQuotes
from volcli.models.bounds import CARRIED_SPOT, bounds_among
from volcli.models.mixture import Fits, fit_many, to_fit
from volcli.store.universe import Universe

_QUARTER_DELTA = 0.6744897501960817
"""The d1 of a put whose delta is -0.25."""
_ATM_REACH, _WING_REACH = 1.0, 0.25
"""The deviations by which the nearest quote may fall short of the forward, and of a 25-delta strike."""
_LEAST_FOR_WINGS = 3
_EXPIRY = ["snapshot", "tau"]
_CROSSED = STATUS.categories.index_of("crossed")


def measure_smiles(universe: Universe, snapshots: pl.DataFrame, threads: int) -> pl.DataFrame:
    """A row for each expiry that has quotes near the money, with its snapshot's key, in order of `tau`.

    The vols are `atm` with its `atm_error`, the 25-delta `put` and `call`, the `variance_swap`, and `cboe`, by Cboe's
    formula. `borrow` is a yearly rate, and `quotes` a count. What the quotes do not reach is null, and so
    are the wings of a dense expiry that is not next to 30 days.
    """
    reading = read_for_figures(universe, snapshots)
    fits = _fitted(reading, threads)
    listed = reading.expiries.select(*SNAPSHOT_KEY, *_EXPIRY, "expiry", "borrow", "is_whole")
    smiles = fits.expiries.join(listed.unique(_EXPIRY, keep="first"), on=_EXPIRY, maintain_order="left")
    smiles = smiles.with_columns(**_over_the_quotes(fits, smiles["is_whole"].to_numpy(), threads))
    deviation = pl.col("atm") * pl.col("tau").sqrt()
    has_shape = pl.col("is_whole") & (pl.col("quotes") >= _LEAST_FOR_WINGS)
    has_put = has_shape & (pl.col("low") <= pl.col("put_k") + _WING_REACH * deviation)
    has_call = has_shape & (pl.col("high") >= pl.col("call_k") - _WING_REACH * deviation)
    is_reached = (pl.col("quotes") > 0) & (pl.max_horizontal("low", -pl.col("high")) <= _ATM_REACH * deviation)
    smiles = smiles.filter(is_reached).with_columns(
        pl.col("atm_error") / POINTS,
        put=pl.when(has_put).then("put"),
        call=pl.when(has_call).then("call"),
        variance_swap=pl.when(has_put & has_call).then("variance_swap"),
    )
    smiles = smiles.join(_cboe_vols(reading.whole), on=_EXPIRY, how="left", maintain_order="left")
    vols = pl.col("atm", "atm_error", "put", "call", "variance_swap", "cboe", "borrow").fill_nan(None)
    return smiles.select(*SNAPSHOT_KEY, "expiry", "tau", pl.col("quotes").cast(pl.UInt32), vols)


def _fitted(reading: Reading, threads: int) -> Fits:
    sound, whole = reading.sound, reading.whole
    # Numbers are unpacked several times faster than words and flags.
    plain = sound.expiries.with_columns(pl.col("root").rank("dense"), pl.col("on_futures").cast(pl.UInt8))
    columns = [*_EXPIRY, *QUOTED, "root", "spot", "forward", "rate", "on_futures"]
    quotes = to_fit(PackedQuotes(plain, sound.quotes).unpacked(columns), "snapshot")
    carried = PackedQuotes(whole.expiries.with_columns(spot=CARRIED_SPOT), whole.quotes)
    return fit_many(quotes, bounds_among(carried, threads, "snapshot"), threads, by="snapshot", checked=False)


def _over_the_quotes(fits: Fits, has_wings: Flags, threads: int) -> dict[str, pl.Series]:
    """For each fitted expiry: the number of `quotes` that it rests on, and their `low` and `high` k.

    One that `has_wings` has its `variance_swap` too, and the 25-delta `put` and `call` at `put_k` and `call_k`.
    """
    snapshot, tau, k, iv = (fits.quotes[name].to_numpy() for name in (*_EXPIRY, "k", "iv"))
    is_counted = np.isfinite(iv) & ~fits.quotes["contradicted"].to_numpy()
    is_first = np.ones(len(k), np.bool_)
    is_first[1:] = (tau[1:] != tau[:-1]) | (snapshot[1:] != snapshot[:-1])
    counts, k = np.add.reduceat(is_counted, np.flatnonzero(is_first), dtype=np.int64), k[is_counted]
    ends, padded, mixtures = counts.cumsum(), np.append(k, np.nan), fits.mixtures(has_wings)
    (put_k, call_k), (put, call) = mixtures.at_d1([_QUARTER_DELTA, -_QUARTER_DELTA], threads)
    swaps = mixtures.swap_vols(counts[has_wings], k[np.repeat(has_wings, counts)], threads)

    def of_all(values: Floats) -> Floats:
        spread = np.full(len(has_wings), np.nan)
        spread[has_wings] = values
        return spread

    wings = {"put": put, "call": call, "put_k": put_k, "call_k": call_k, "variance_swap": swaps}
    columns = {"quotes": counts, "low": padded[ends - counts], "high": padded[ends - 1]}
    return pl.DataFrame(columns | {name: of_all(values) for name, values in wings.items()}).to_dict()


def _cboe_vols(whole: PackedQuotes) -> pl.DataFrame:
    """The vol `cboe` of each expiry that has one, from the first of its roots that does."""
    prices = PackedQuotes(whole.expiries, whole.quotes.drop("^iv.*$"))
    variances = cboe_variances(prices.only(whole.quotes["status"].to_numpy() != _CROSSED))
    expiries = whole.expiries.select(*_EXPIRY, cboe=pl.Series(variances, nan_to_null=True).sqrt())
    return expiries.drop_nulls("cboe").unique(_EXPIRY, keep="first")
